//! The MQTT sink, against a broker that lets everyone in and answers no report.

use std::sync::Arc;

use muster_model::{DeviceAddress, simulation::TwinLogin};
use muster_simulator::{
    Progress, Surroundings, Workers,
    sinks::{Endpoint, MqttSink},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{fleet::boiler, support::*};

const CONNACK: [u8; 4] = [0x20, 2, 0, 0];

async fn listen(mut client: TcpStream, heard: Arc<Mutex<Vec<String>>>, place: usize) -> Option<()> {
    client.write_all(&CONNACK).await.ok()?;
    let mut buffer = [0; 4_096];
    loop {
        let length = client.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
        heard.lock()[place] += &String::from_utf8_lossy(&buffer[..length]);
    }
}

#[tokio::test]
async fn only_so_many_records_wait_for_their_answer() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut endpoint = Endpoint::plain("127.0.0.1", listener.local_addr().unwrap().port());
    endpoint.records_in_flight = 3;
    let mut trial = Trial::of("fleet", json!({"twins": 10, "hours": 1}));
    trial.products = vec![boiler()];
    let (prepared, progress) = (trial.prepare().await.unwrap(), Arc::<Progress>::default());
    let login = |number: u8| {
        let username = DeviceAddress::new("boiler", &number.to_string()).unwrap();
        TwinLogin {
            devices: vec![username.clone()],
            username,
            password: "any".into(),
            secret: None,
        }
    };
    let sink = MqttSink::new(
        endpoint,
        (0..10).map(login).collect(),
        prepared.plan.clone(),
        progress.clone(),
    );
    let surroundings = Surroundings { workers: Workers::new(1).unwrap(), redis: None, progress };
    tokio::spawn(prepared.run(Box::new(sink), surroundings));

    let heard = Arc::new(Mutex::new(vec![String::new(); 10]));
    for place in 0..10 {
        tokio::spawn(listen(listener.accept().await.unwrap().0, heard.clone(), place));
    }
    let count = |topic: &str| heard.lock().iter().filter(|bytes| bytes.contains(topic)).count();
    // A report that may go is queued together with the subscription.
    until((10, 3), || (count("cmd/set"), count("data/report"))).await;
    assert_eq!(count("data/report"), 3);
}
