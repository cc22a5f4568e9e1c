//! What only the production stack has, against real servers unless a file says otherwise.

mod accounts;
mod bridge;
mod doctor;
mod emqx;
mod inbox;
mod influx;
mod influx_versions;
mod outages;
mod servers;
mod settings;

use redis::Commands;
use reqwest::Client;

use crate::harness::*;

/// `None` while Redis is down, or has no such shadow.
fn shadow_in_redis(url: &str, login: &str) -> Option<Json> {
    let mut redis = redis::Client::open(url).unwrap().get_connection().ok()?;
    serde_json::from_str(&redis.get::<_, String>(format!("device:shadow:{login}")).ok()?).ok()
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

/// The first result of a statement, as InfluxDB's admin.
async fn influxql(url: &str, statement: &str) -> Json {
    let request =
        client().post(format!("{url}/query")).query(&[("db", "muster"), ("q", statement)]);
    Reply::to(request).await.expect(200)["results"][0].clone()
}
