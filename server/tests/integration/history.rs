use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS, rfc3339};

use crate::harness::*;

/// Reports `temp` at so many minutes after a midnight in UTC, which it returns.
async fn with_readings(on: On, readings: &[(i64, i64)]) -> (TestApp, i64) {
    let (app, login) = on.with_device().await;
    let midnight = (app.now() / DAY_MS - 3) * DAY_MS;
    let record = |(minute, temp): &(i64, i64)| json!({"timestamp": midnight + minute * MINUTE_MS, "properties": {"temp": temp, "count": temp}});
    app.connect(&login)
        .await
        .report(json!({"records": readings.iter().map(record).collect::<Json>()}))
        .await;
    (app, midnight)
}

async fn from_is_inclusive_and_to_is_exclusive(on: On) {
    let (app, midnight) = with_readings(on, &[(0, 1), (1, 2), (2, 3), (3, 4)]).await;
    let query = format!(
        "temp&from={}&to={}&limit=1",
        (midnight + MINUTE_MS) / 1_000,
        rfc3339(midnight + 3 * MINUTE_MS)
    );
    assert_eq!(app.api.values(D1, &query).await, json!([2.0, 3.0]));
}

async fn each_aggregate_gives_its_value_on_one_page_or_many(on: On) {
    let (app, midnight) = with_readings(on, &[(0, 10), (45, 30), (50, 20), (150, 40)]).await;
    for (aggregate, expected) in [
        ("mean", json!([20.0, 40.0])),
        ("min", json!([10, 40])),
        ("max", json!([30, 40])),
        ("sum", json!([60, 40])),
        ("count", json!([3, 1])),
        ("last", json!([20, 40])),
        ("twa", json!([(10.0 * 45.0 + 30.0 * 5.0 + 20.0 * 10.0) / 60.0, 20.0, 30.0])),
    ] {
        for limit in [1, 100] {
            let query = format!(
                "count&every=1h&agg={aggregate}&to={}&limit={limit}",
                midnight + 3 * HOUR_MS
            );
            assert_eq!(
                app.api.values(D1, &query).await,
                expected,
                "{aggregate} in pages of {limit}"
            );
        }
    }
}

async fn days_follow_the_zone_that_is_asked_for(on: On) {
    let (app, midnight) = with_readings(on, &[(14 * 60, 1), (16 * 60, 2)]).await;
    assert_eq!(app.api.points(D1, "temp&every=1d&agg=count").await, [(midnight, json!(2))]);
    let in_tokyo = [(midnight - 9 * HOUR_MS, json!(1)), (midnight + 15 * HOUR_MS, json!(1))];
    assert_eq!(app.api.points(D1, "temp&every=1d&agg=count&tz=Asia/Tokyo").await, in_tokyo);
}

async fn history_ends_at_retention(on: On) {
    let (app, _) = with_readings(on, &[(0, 1), (2 * 24 * 60, 2)]).await;
    app.clock.advance(28 * DAY_MS);
    assert_eq!(app.api.values(D1, "temp").await, json!([2.0]));
}

async fn a_bad_query_names_its_cause(on: On) {
    let (app, _) = with_readings(on, &[(0, 1)]).await;
    for (query, status, cause) in [
        ("", 400, "property"),
        ("property=colour", 404, "no property \"colour\""),
        ("property=temp&from=yesterday", 400, "from is \"yesterday\""),
        ("property=temp&from=2&to=1", 400, "from is after to"),
        ("property=temp&limit=100001", 400, "100000"),
        ("property=temp&every=7m", 400, "divides a day"),
        ("property=temp&every=1h&agg=median", 400, "median"),
        ("property=temp&every=1h&tz=Mars", 400, "IANA"),
        ("property=note&every=1h", 400, "not a number"),
        ("property=temp&cursor=x", 400, "cursor"),
    ] {
        app.api.get(&format!("{D1}/history?{query}")).await.expect_problem(status, cause);
    }
    let extremes =
        format!("temp&every=1d&agg=twa&tz=Europe/Berlin&from={}&to={}", i64::MIN, i64::MAX);
    assert!(app.api.points(D1, &extremes).await.iter().all(|(_, mean)| *mean == 1.0));
}

on_both_stacks!(
    from_is_inclusive_and_to_is_exclusive,
    each_aggregate_gives_its_value_on_one_page_or_many,
    days_follow_the_zone_that_is_asked_for,
    history_ends_at_retention,
    a_bad_query_names_its_cause,
);
