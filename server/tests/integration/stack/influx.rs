//! What someone who queries InfluxDB 1.x finds there.

use std::{num::NonZeroU32, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, Uri},
};
use muster::Options;
use muster_model::{people::Role, time::DAY_MS};
use tokio::sync::{Barrier, OnceCell};

use super::{client, influxql};
use crate::harness::*;

async fn on_influx(influx: &Service) -> TestApp {
    TestApp::with_options(Options { influx_url: Some(influx.url.clone()), ..Options::default() })
        .await
        .furnished(json!({}))
        .await
        .0
}

async fn write_foreign_text(influx: &Service) {
    let request = client().post(format!("{}/write?db=muster", influx.url));
    Reply::to(request.body(r#"thermo hum="by another program""#)).await.expect(204);
}

async fn report(app: &TestApp, properties: Json) {
    app.api.post(&format!("{D1}/reports"), json!({"properties": properties})).await.expect(200);
}

#[tokio::test]
async fn a_product_is_a_measurement_and_a_property_a_field_in_a_database_with_musters_retention() {
    let influx = Service::influx("").unwrap();
    let app = on_influx(&influx).await;
    report(&app, json!({"temp": 21, "count": 3, "note": "a\nthermo,deviceId=forged temp=1\n"}))
        .await;
    assert_eq!(app.api.values(D1, "temp").await, json!([21.0]));
    let found = influxql(
        &influx.url,
        r#"SELECT "temp", "count" FROM thermo WHERE productKey = 'thermo' GROUP BY *"#,
    )
    .await;
    let [series] = &found["series"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        (&series["tags"]["deviceId"], &series["values"][0][1], &series["values"][0][2]),
        (&json!("d1"), &json!(21), &json!(3))
    );
    assert_mentions(&series["tags"]["internalId"], "1-");

    let retention = async || {
        influxql(&influx.url, "SHOW RETENTION POLICIES").await["series"][0]["values"][0][1].clone()
    };
    assert_eq!(retention().await, "720h0m0s");
    let app = app.restart_after(async |options| options.retention_days = NonZeroU32::new(7)).await;
    until("168h0m0s", retention).await;
    app.api.delete(D1).await.expect(204);
    until(Json::Null, async || {
        influxql(&influx.url, "SELECT * FROM thermo").await["series"].clone()
    })
    .await;
}

#[tokio::test]
async fn a_refused_point_is_set_aside_blocks_nothing_and_can_be_tried_again() {
    let influx = Service::influx("").unwrap();
    influxql(&influx.url, "CREATE DATABASE muster").await;
    let app = on_influx(&influx).await;
    report(&app, json!({"hum": 1})).await;
    assert_eq!(app.api.points(D1, "hum").await.len(), 1);
    influxql(&influx.url, "DROP MEASUREMENT thermo").await;
    write_foreign_text(&influx).await;
    let record = |count: i64| json!({"properties": if count % 10 == 0 { json!({"count": count, "hum": 40}) } else { json!({"count": count}) }});
    app.api
        .post(&format!("{D1}/reports"), json!({"records": (1..=100).map(record).collect::<Json>()}))
        .await
        .expect(200);
    assert_eq!(
        app.api.values(D1, "count").await,
        (1..=100).filter(|count| count % 10 != 0).collect::<Json>()
    );
    assert_eq!(app.api.system().await["setAside"], 10);
    assert_mentions(
        &app.api.list("/system", "set-aside").await[0]["reason"],
        "field type conflict",
    );
    assert_mentions(
        &Browser::signed_in(&app, Role::Admin).await.open("/system").await.expect(200),
        "Points set aside",
    );
    assert_eq!(
        app.api.post("/system/set-aside/retry", json!({})).await.expect(200),
        json!({"stored": 0, "refused": 10})
    );
    // A database that Muster did not make keeps its retention.
    assert_eq!(
        influxql(&influx.url, "SHOW RETENTION POLICIES").await["series"][0]["values"][0][1],
        "0s"
    );

    influxql(&influx.url, "DROP MEASUREMENT thermo").await;
    assert_eq!(
        app.api.post("/system/set-aside/retry", json!({})).await.expect(200),
        json!({"stored": 10, "refused": 0})
    );
    assert_eq!(app.api.points(D1, "hum").await.len(), 10);
    assert_eq!(app.api.system().await["setAside"], 0);
}

#[tokio::test]
async fn a_server_with_small_limits_still_takes_and_gives_every_point() {
    let influx = Service::influx("max-body-size = 2000\nmax-row-limit = 7").unwrap();
    let app = on_influx(&influx).await;
    let records: Json = (1..=500).map(|count| json!({"properties": {"count": count}})).collect();
    app.api.post(&format!("{D1}/reports"), json!({"records": records})).await.expect(200);
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    assert_eq!(app.api.values(D1, "count").await, (1..=500).collect::<Json>());
}

#[tokio::test]
async fn local_history_moves_into_influxdb_and_is_there_again_on_the_way_back() {
    let (influx, (app, _)) = (Service::influx("").unwrap(), TestApp::with_device().await);
    report(&app, json!({"count": 1})).await;
    let app =
        app.restart_after(async |options| options.influx_url = Some(influx.url.clone())).await;
    report(&app, json!({"count": 2})).await;
    until(json!([1, 2]), async || app.api.values(D1, "count").await).await;
    let app = app.restart_after(async |options| options.influx_url = None).await;
    report(&app, json!({"count": 3})).await;
    assert_eq!(app.api.values(D1, "count").await, json!([1, 3]));
    let app =
        app.restart_after(async |options| options.influx_url = Some(influx.url.clone())).await;
    until(json!([1, 2, 3]), async || app.api.values(D1, "count").await).await;
}

#[tokio::test]
async fn a_wrong_password_holds_history_back_and_sets_nothing_aside() {
    let influx = Service::influx("").unwrap();
    let app = on_influx(&influx)
        .await
        .restart_after(async |options| {
            options.influx_url = Some(influx.url.replace("loop", "wrong"))
        })
        .await;
    report(&app, json!({"count": 1})).await;
    until(false, async || app.api.is_up("history").await).await;
    let system = app.api.system().await;
    assert_mentions(&system["services"][3]["fault"], "401");
    assert!(system["setAside"] == 0 && !system.to_string().contains("wrong"));
    let app =
        app.restart_after(async |options| options.influx_url = Some(influx.url.clone())).await;
    until(json!([1]), async || app.api.values(D1, "count").await).await;
}
#[tokio::test]
async fn in_someone_elses_database_a_taken_name_is_avoided_and_what_is_too_old_is_set_aside() {
    let influx = Service::influx("").unwrap();
    influxql(&influx.url, "CREATE DATABASE muster WITH DURATION 1d").await;
    write_foreign_text(&influx).await;
    let app = on_influx(&influx).await;
    let now = app.now();
    let record = |place: i64| json!({"timestamp": now - place - place % 2 * 5 * 86_400_000, "properties": {"hum": 40}});
    app.api
        .post(
            &format!("{D1}/reports"),
            json!({"records": (0..4_000).map(record).collect::<Json>()}),
        )
        .await
        .expect(200);
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    assert_eq!(
        (app.api.points(D1, "hum").await.len(), &app.api.system().await["setAside"]),
        (2_000, &json!(2_000))
    );
    assert_mentions(&app.api.list("/system", "set-aside").await[0]["reason"], "retention");
}

/// The URL of a way to InfluxDB on which the first change meets `gate` twice: when it has come, and to go on.
async fn with_changes_held(influx: &Service, gate: Arc<Barrier>) -> String {
    let (url, first) = (influx.url.clone(), Arc::new(OnceCell::new()));
    let pass_on = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
        if method == Method::POST && uri.path() == "/query" {
            first.get_or_init(async || (gate.wait().await, gate.wait().await)).await;
        }
        let request = client().request(method, format!("{url}{uri}")).headers(headers).body(body);
        let answer = request.send().await.unwrap();
        let mut headers = answer.headers().clone();
        headers.remove("transfer-encoding");
        (answer.status(), headers, answer.bytes().await.unwrap())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(pass_on)).into_future());
    format!("http://{address}")
}

#[tokio::test]
async fn a_retention_that_is_raised_during_the_set_up_holds_for_what_has_gathered() {
    let (influx, gate) = (Service::influx("").unwrap(), Arc::new(Barrier::new(2)));
    let influx_url = Some(with_changes_held(&influx, gate.clone()).await);
    let app = TestApp::with_options(Options { influx_url, ..Options::default() }).await;
    let meet = async || tokio::time::timeout(PATIENCE, gate.wait()).await.unwrap();
    meet().await;
    let (app, _) = app.furnished(json!({"retention": {"rawDays": 300}})).await;
    let old = json!({"timestamp": app.now() - 100 * DAY_MS, "properties": {"count": 1}});
    app.api.post(&format!("{D1}/reports"), old).await.expect(200);
    until(1, async || app.api.system().await["hoursToRollUp"].clone()).await;
    meet().await;
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    assert_eq!(app.api.system().await["setAside"], 0);
    assert_eq!(app.api.values(D1, "count").await, json!([1]));
}
