//! InfluxDB 2 and 3, as stand-ins. Each keeps its version's documented rules in front of a real 1.x,
//! which parses and stores what they let through. A broken rule is on record, and fails the test.

use std::{collections::HashMap, io::Read, num::NonZeroU32, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use muster::Options;
use tokio::sync::Mutex;

use super::{client, influxql};
use crate::harness::*;

const TOKEN: &str = "the-token";
const ORG_ID: &str = "0123456789abcdef";
/// A line with this in it stands for one that breaks a limit of the schema.
const UNWELCOME: &str = "unwelcome";

struct StandIn {
    major: u8,
    store: Service,
    /// Each bucket or database by name, as it was asked for.
    made: HashMap<String, Json>,
    violations: Vec<String>,
}

type Parameters = HashMap<String, String>;
type Answer = (u16, Json);

impl StandIn {
    async fn start(major: u8) -> (Arc<Mutex<Self>>, Options) {
        let stand_in = Arc::new(Mutex::new(Self {
            major,
            store: Service::influx("").unwrap(),
            made: HashMap::new(),
            violations: Vec::new(),
        }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let influx_url = Some(format!("http://{}", listener.local_addr().unwrap()));
        let router = Router::new()
            .fallback(serve)
            .layer(DefaultBodyLimit::disable())
            .with_state(stand_in.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        (stand_in, Options { influx_url, influx_token: Some(TOKEN.into()), ..Options::default() })
    }

    fn violation(&mut self, status: u16, what: String) -> Answer {
        self.violations.push(what.clone());
        (status, json!({"error": what}))
    }

    async fn answer(
        &mut self,
        call: &str,
        parameters: &Parameters,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Answer {
        let schemes: &[&str] = if self.major == 2 { &["Token"] } else { &["Token", "Bearer"] };
        if !schemes.iter().any(|scheme| {
            headers.get("authorization").is_some_and(|given| *given == format!("{scheme} {TOKEN}"))
        }) {
            return self.violation(401, format!("{call} has no token"));
        }
        let sent: Json = serde_json::from_slice(&body).unwrap_or_default();
        let name = sent["name"].as_str().or(sent["db"].as_str()).unwrap_or_default().to_owned();
        match (self.major, call) {
            (_, "GET /ping") => (200, Json::Null),
            (_, "POST /write") => self.write(parameters, headers, &body).await,
            (_, "GET /query" | "POST /query") => self.query(parameters).await,
            (2, "GET /api/v2/orgs") => (200, json!({"orgs": [{"id": ORG_ID, "name": "plant"}]})),
            (2, "GET /api/v2/buckets") => match self.made.get(&parameters["name"]) {
                Some(bucket) => (200, json!({"buckets": [bucket]})),
                _ => (404, json!({"code": "not found", "message": "bucket not found"})),
            },
            (2, "POST /api/v2/buckets")
                if !self.made.contains_key(&name)
                    && sent["orgID"] == ORG_ID
                    && sent["retentionRules"][0]["type"] == "expire" =>
            {
                let made = self.make(&name, sent).await;
                (made["id"], made["labels"]) = (json!(format!("id-{name}")), json!([]));
                (201, made.clone())
            }
            (2, "PATCH /api/v2/buckets/id-muster") => {
                let bucket = self.made.get_mut("muster").unwrap();
                bucket["retentionRules"] = sent["retentionRules"].clone();
                (200, bucket.clone())
            }
            (3, "POST /api/v3/configure/database") if self.made.contains_key(&name) => {
                (409, json!({"error": "already exists"}))
            }
            // A period of zero would expire everything at once.
            (3, "POST /api/v3/configure/database")
                if sent["retention_period"]
                    .as_str()
                    .is_some_and(|period| !period.starts_with('0')) =>
            {
                self.make(&name, sent).await;
                (200, Json::Null)
            }
            _ => {
                self.violation(404, format!("{call} with {sent} is not in version {}", self.major))
            }
        }
    }

    async fn make(&mut self, name: &str, asked: Json) -> &mut Json {
        influxql(&self.store.url, &format!("CREATE DATABASE {name}")).await;
        self.made.entry(name.into()).or_insert(asked)
    }

    async fn write(&mut self, parameters: &Parameters, headers: &HeaderMap, body: &[u8]) -> Answer {
        // On 3 a write would make the database, with no retention. A policy or precision differs between versions.
        if !self.made.contains_key(&parameters["db"])
            || parameters.keys().ne(["db"])
            || headers.get("content-encoding").is_none_or(|encoding| encoding != "gzip")
        {
            return self.violation(404, format!("a write with {parameters:?}, to {:?}", self.made));
        }
        let mut text = String::new();
        flate2::read::GzDecoder::new(body).read_to_string(&mut text).unwrap();
        let has_reserved_name = |line: &str| {
            line.split('"')
                .next()
                .unwrap()
                .split([' ', ','])
                .any(|part| part.starts_with('_') || part.starts_with("time="))
        };
        if text.len() > 10 << 20
            || text.lines().any(|line| {
                has_reserved_name(line) || line.rsplit(' ').next().unwrap().parse::<i64>().is_err()
            })
        {
            return self.violation(
                400,
                "a write is too large, or has a reserved name or a line break in a text".into(),
            );
        }
        let (refused, rest): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.contains(UNWELCOME));
        if self.major == 2 || refused.is_empty() {
            let stored = Reply::to(
                client()
                    .post(format!("{}/write", self.store.url))
                    .query(parameters)
                    .body(rest.join("\n")),
            )
            .await;
            if stored.status != 204 {
                return self.violation(400, stored.text);
            }
        }
        match self.major {
            _ if refused.is_empty() => (204, Json::Null),
            2 => (
                422,
                json!({"code": "unprocessable entity", "message": "partial write: over a limit"}),
            ),
            _ => (400, json!({"error": "parsing failed: over a limit", "data": null})),
        }
    }

    async fn query(&mut self, parameters: &Parameters) -> Answer {
        let statement = &parameters["q"];
        match statement.split(' ').next().unwrap() {
            _ if parameters.contains_key("params") || parameters.contains_key("rp") => {
                self.violation(400, format!("not portable: {parameters:?}"))
            }
            "SELECT" if self.major == 3 && hours_with_data(statement) > 72 => {
                self.violation(500, format!("over the file limit: {statement}"))
            }
            "DELETE" if self.major == 3 => {
                (200, json!({"results": [{"statement_id": 0, "error": "not implemented: DELETE"}]}))
            }
            "SELECT" | "SHOW" | "DELETE" => (
                200,
                Reply::to(client().post(format!("{}/query", self.store.url)).query(parameters))
                    .await
                    .expect(200),
            ),
            _ => self.violation(400, format!("not implemented: {statement}")),
        }
    }
}

/// As if the database had data for all of the last 7 days.
fn hours_with_data(statement: &str) -> i64 {
    let bound_ms = |mark: &str| {
        statement.split_once(mark).unwrap().1.split(' ').next().unwrap().parse::<i64>().unwrap()
            / 1_000_000
    };
    let now_ms = muster_platform::Clock::default().now_ms();
    (bound_ms("time < ").min(now_ms) - bound_ms("time >= ").max(now_ms - 7 * 86_400_000))
        / 3_600_000
}

async fn serve(
    State(stand_in): State<Arc<Mutex<StandIn>>>,
    method: Method,
    uri: Uri,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let stand_in = &mut *stand_in.lock().await;
    let (status, answer) =
        stand_in.answer(&format!("{method} {}", uri.path()), &parameters, &headers, body).await;
    let version = [("x-influxdb-version", if stand_in.major == 2 { "v2.7.12" } else { "3.2.1" })];
    (StatusCode::from_u16(status).unwrap(), version, axum::Json(answer)).into_response()
}

/// Stores and reads awkward names and texts, on any version.
async fn store_and_read(options: Options) -> TestApp {
    let app = TestApp::with_options(options).await;
    let model = json!({"key": "_plant", "properties": {"time": {"type": "float"}, "_raw": {"type": "int"}, "note": {"type": "string"}}});
    app.api.post("/products", model).await.expect(201);
    app.api.post("/products/_plant/devices", json!({"name": "d1"})).await.expect(201);
    let (device, properties) = (
        "/products/_plant/devices/d1",
        json!({"time": 1e-7, "_raw": i64::MAX, "note": "one\r\n\"two\" \\"}),
    );
    app.api.post(&format!("{device}/reports"), json!({"properties": properties})).await.expect(200);
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    for (name, value) in properties.as_object().unwrap() {
        assert_eq!(app.api.values(device, name).await, json!([value]));
    }
    app.api.delete(device).await.expect(204);
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    app
}

async fn keeps_the_contract(major: u8) -> Json {
    let (stand_in, options) = StandIn::start(major).await;
    let (app, _) = store_and_read(options).await.furnished(json!({})).await;
    let record = |count: i64| json!({"properties": {"count": count, "note": if count == 13 { UNWELCOME.into() } else { "x".repeat(60_000) }}});
    for batch in Vec::from_iter(1..=200).chunks(10) {
        app.api
            .post(
                &format!("{D1}/reports"),
                json!({"records": batch.iter().copied().map(record).collect::<Json>()}),
            )
            .await
            .expect(200);
    }
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    let app = app.restart_after(async |options| options.retention_days = NonZeroU32::new(7)).await;
    app.api.post(&format!("{D1}/reports"), record(201)).await.expect(200);
    until((1..=201).filter(|count| *count != 13).collect::<Json>(), async || {
        app.api.values(D1, "count").await
    })
    .await;
    for days in [5, 3] {
        let report =
            json!({"timestamp": app.now() - days * 86_400_000, "properties": {"temp": days}});
        app.api.post(&format!("{D1}/reports"), report).await.expect(200);
    }
    until(json!([5.0, 3.0]), async || app.api.values(D1, "temp&limit=1").await).await;
    assert_eq!(
        app.api.values(D1, &format!("temp&every=1d&agg=twa&from={}", app.now() - 60_000)).await[0],
        3.0
    );
    assert_mentions(&app.api.list("/system", "set-aside").await[0]["reason"], "over a limit");
    app.api.delete("/system/set-aside").await.expect(204);
    assert_eq!(app.api.system().await["setAside"], 0);
    until(0, async || app.api.system().await["hoursToRollUp"].clone()).await;
    assert_eq!(app.api.values(D1, "temp&every=1d").await, json!([5.0, 3.0]));
    let stand_in = stand_in.lock().await;
    assert_eq!(stand_in.violations, Vec::<String>::new());
    assert!(stand_in.made.contains_key("muster_rollups"));
    stand_in.made["muster"].clone()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn version_2_gets_a_bucket_whose_retention_follows_the_setting() {
    let bucket = keeps_the_contract(2).await;
    assert_eq!(
        (&bucket["name"], &bucket["retentionRules"][0]["everySeconds"]),
        (&json!("muster"), &json!(7 * 86_400))
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn version_3_gets_a_database_with_a_retention_period() {
    assert_eq!(keeps_the_contract(3).await, json!({"db": "muster", "retention_period": "30d"}));
}

/// `MUSTER_TEST_INFLUX_URL` and `MUSTER_TEST_INFLUX_TOKEN` point it at a real server of any version.
#[tokio::test]
async fn awkward_names_and_texts_read_back_from_a_real_server() {
    let (own, [url, influx_token]) = (
        Service::influx("").unwrap(),
        ["URL", "TOKEN"].map(|name| std::env::var(format!("MUSTER_TEST_INFLUX_{name}")).ok()),
    );
    store_and_read(Options {
        influx_url: url.or(Some(own.url.clone())),
        influx_token,
        influx_database: Some("muster-test".into()),
        ..Options::default()
    })
    .await;
}
