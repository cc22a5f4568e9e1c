//! The platform's own records, on their way to Kafka.

use std::collections::BTreeSet;

use muster::Options;

use super::{kafka::using, *};

on_both_stacks!(the_output_misses_nothing_over_a_cut_and_a_restart);

/// With a topic that no other test has.
fn with_output(kafka: &Kafka) -> (Options, String) {
    let topic = format!("records-{:x}", rand::random::<u64>());
    (Options { kafka_output: Some(topic.clone()), ..using(kafka) }, topic)
}

async fn report(app: &TestApp, seq: u64, properties: Json) {
    let record = json!({"generation": "g", "seq": seq, "properties": properties});
    app.api.post(&format!("{D1}/reports"), record).await.expect(200);
}

async fn caught_up(app: &TestApp) {
    until(0, async || app.api.metric("muster_kafka_lag_entries").await).await;
}

/// In the order of their first arrival.
async fn seqs(kafka: &Kafka, topic: &str) -> Vec<u64> {
    let mut seen = BTreeSet::new();
    kafka
        .read(topic)
        .await
        .iter()
        .filter_map(|(.., value)| value["seq"].as_u64())
        .filter(|seq| seen.insert(*seq))
        .collect()
}

async fn the_output_misses_nothing_over_a_cut_and_a_restart(on: On) {
    let kafka = Kafka::start().await;
    let (options, topic) = with_output(&kafka);
    let (app, login) = on.start_with(options).await.furnished(json!({})).await;
    let (mut device, time_ms) = (app.connect(&login).await, app.now() - 1_000);
    let events = json!([{"type": "opened", "description": "by hand"}]);
    device.ask(json!({"generation": "g", "seq": 1, "timestamp": time_ms, "properties": {"temp": 21.5, "note": "a\nb"}, "events": events})).await;
    caught_up(&app).await;
    let read = kafka.read(&topic).await;
    let (key, received_ms) = (&read[0].1, &read[0].2["receivedAt"]);
    let with_origin = |mut message: Json| {
        let origin = json!({"tenant": 1, "productKey": "thermo", "deviceId": "d1", "simulated": false, "timestamp": time_ms, "receivedAt": received_ms, "late": false});
        message.as_object_mut().unwrap().extend(origin.as_object().unwrap().clone());
        (read[0].0, "thermo.d1".to_owned(), message)
    };
    let record = json!({"position": 1, "generation": "g", "seq": 1, "badClock": false, "properties": {"temp": 21.5, "note": "a\nb"}});
    assert_eq!(
        read,
        [with_origin(record), with_origin(json!({"position": 2, "events": events}))],
        "{key}"
    );

    kafka.state.send_replace(Cluster::DownAfterStoring);
    for seq in 2..=30 {
        report(&app, seq, json!({"count": seq})).await;
    }
    until(false, async || app.api.is_up("output").await).await;
    // A stop trims the journal behind all that have their work on disk.
    let app = app.restart().await;
    for seq in 31..=40 {
        report(&app, seq, json!({"count": seq})).await;
    }
    assert_eq!(app.api.metric("muster_kafka_lag_entries").await, 39);
    kafka.state.send_replace(Cluster::Up);
    caught_up(&app).await;
    assert_eq!(seqs(&kafka, &topic).await, Vec::from_iter(1..=40));
    assert_eq!(app.api.system().await["outputGaps"], json!([]));
}

#[tokio::test]
async fn an_output_too_far_behind_is_detached_with_its_gap_on_record() {
    let kafka = Kafka::start().await;
    let (options, topic) = with_output(&kafka);
    let options = Options { journal_quota_mib: Some(1.try_into().unwrap()), ..options };
    let (app, _) = TestApp::with_options(options).await.furnished(json!({})).await;
    report(&app, 1, json!({"count": 1})).await;
    caught_up(&app).await;
    kafka.state.send_replace(Cluster::Down);
    // The ninth takes its backlog past half of the quota.
    for seq in 2..=10 {
        report(&app, seq, json!({"note": "x".repeat(60_000)})).await;
    }
    let gaps = async |app: &TestApp| {
        Json::from_iter(
            app.api.system().await["outputGaps"]
                .as_array()
                .unwrap()
                .iter()
                .map(|gap| json!([gap["firstPosition"], gap["lastPosition"]])),
        )
    };
    until(json!([[2, 10]]), async || gaps(&app).await).await;
    kafka.state.send_replace(Cluster::Up);
    report(&app, 11, json!({"count": 11})).await;
    caught_up(&app).await;

    // So is what came while the server ran without it.
    let app = app.restart_after(async |options| options.kafka_output = None).await;
    report(&app, 12, json!({"count": 12})).await;
    let app = app.restart_after(async |options| options.kafka_output = Some(topic.clone())).await;
    report(&app, 13, json!({"count": 13})).await;
    caught_up(&app).await;
    assert_eq!(
        (seqs(&kafka, &topic).await, gaps(&app).await),
        (vec![1, 11, 13], json!([[12, 12], [2, 10]]))
    );
    assert_eq!(app.api.metric("muster_output_entries_skipped").await, 10);
}

#[tokio::test]
async fn a_record_too_large_for_one_message_goes_in_several() {
    let kafka = Kafka::start().await;
    let (options, topic) = with_output(&kafka);
    let each =
        |value: Json| Json::from_iter((0..16).map(|number| (format!("p{number}"), value.clone())));
    let (app, _) = TestApp::with_options(options)
        .await
        .furnished(json!({"properties": each(json!({"type": "string"}))}))
        .await;
    let properties = each("x".repeat(65_000).into());
    report(&app, 1, properties.clone()).await;
    caught_up(&app).await;
    let parts = kafka.read(&topic).await;
    let joined =
        parts.iter().flat_map(|(.., part)| part["properties"].as_object().unwrap().clone());
    assert!(parts.len() == 3 && Json::from_iter(joined) == properties);
}
