//! Reports on a gateway that is a bare client, so that a test decides exactly what it says.

mod register;
mod reports;

use std::path::Path;

use reqwest::Method;

use crate::harness::*;

pub const GW: &str = "/products/thermo/devices/gw";

impl Api {
    /// A batch from the gateway `gw`.
    pub async fn tell(&self, batch: Json) -> Json {
        self.post(&format!("{GW}/reports"), batch).await.expect(200)
    }

    pub async fn report(&self, query: &str) -> Json {
        self.get(&format!("{GW}/reconciliation?{query}")).await.expect(200)
    }

    pub async fn verify(&self, query: &str, register: impl Into<Vec<u8>>) -> Reply {
        let path = format!("{GW}/reconciliation/verify?{query}");
        Reply::to(self.request(Method::POST, &path).body(register.into())).await
    }
}

/// Of the child `a`, in the generation `g1`.
fn of_a(mut item: Json) -> Json {
    item["deviceId"] = "a".into();
    item.as_object_mut().unwrap().entry("generation").or_insert("g1".into());
    item
}

fn record(seq: i64, time_ms: i64) -> Json {
    of_a(
        json!({"seq": seq, "timestamp": time_ms, "properties": {"temp": seq as f64 + 0.5, "count": 1_000 * seq}}),
    )
}

/// Each as its kind, seqs and line.
pub fn findings(report: &Json) -> Json {
    let found = report["verification"]["findings"].as_array().unwrap().iter();
    found.map(|finding| json!([finding["kind"], finding["seqs"], finding["line"]])).collect()
}

pub fn assert_holds(whole: &Json, part: Json) {
    for (key, value) in part.as_object().unwrap() {
        assert_eq!(&whole[key], value, "{key} of {whole}");
    }
}

/// A restart leaves what came before it in a row of its own, which is what local history can lose.
pub async fn remove_from_history(folder: &Path, influx: Option<&str>, time_ms: i64) {
    match influx {
        Some(url) => {
            let statement = format!(
                "DELETE FROM thermo WHERE time >= {time_ms}ms AND time < {}ms",
                time_ms + 1
            );
            let request =
                reqwest::Client::builder().no_proxy().build().unwrap().post(format!("{url}/query"));
            Reply::to(request.query(&[("db", "muster"), ("q", &statement)])).await.expect(200);
        }
        None => {
            let options =
                sqlx::sqlite::SqliteConnectOptions::new().filename(folder.join("history.db"));
            let mut history = sqlx::ConnectOptions::connect(&options).await.unwrap();
            let removal = sqlx::query("DELETE FROM chunks WHERE first_ms = $1").bind(time_ms);
            assert_eq!(removal.execute(&mut history).await.unwrap().rows_affected(), 1);
        }
    }
}
