//! Aggregates against a calculation that shares nothing with Muster's: it asks jiff for each
//! window's edges, and goes through the plain list of readings.

use std::collections::BTreeMap;

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

type Readings = BTreeMap<i64, f64>;

async fn send(api: &Api, readings: &Readings) {
    let record =
        |(time, value): (&i64, &f64)| json!({"timestamp": time, "properties": {"temp": value}});
    let answer =
        report(api, "d1", json!({"records": Vec::from_iter(readings.iter().map(record))})).await;
    assert_eq!(answer.expect(200)["acks"], json!([]));
}

async fn until_rolled_up(api: &Api) {
    // An hour is listed before history takes its records.
    until(0, async || api.metric("muster_history_lag_entries").await).await;
    until(0, async || api.system().await["hoursToRollUp"].as_i64().unwrap()).await;
}

/// The last time that Berlin's clocks changed, at least ten days ago.
fn clock_change(now_ms: i64) -> i64 {
    let before = Timestamp::from_millisecond(now_ms - 10 * DAY_MS).unwrap();
    TimeZone::get("Europe/Berlin")
        .unwrap()
        .preceding(before)
        .next()
        .unwrap()
        .timestamp()
        .as_millisecond()
}

fn edges(zone: &str, every: &str, [from, to]: [i64; 2]) -> Vec<i64> {
    let start =
        Timestamp::from_millisecond(from).unwrap().to_zoned_datetime(TimeZone::get(zone).unwrap());
    let step = match every {
        "1d" => 1.day(),
        "1h" => 1.hour(),
        _ => 5.minutes(),
    };
    let times =
        std::iter::successors(start.start_of_day().ok(), |time| time.checked_add(step).ok());
    times
        .map(|time| time.timestamp().as_millisecond())
        .take_while(|time| *time < to + 2 * DAY_MS)
        .collect()
}

fn expected(
    readings: &Readings,
    agg: &str,
    edges: &[i64],
    [from, to]: [i64; 2],
) -> Vec<(i64, f64)> {
    let window = |pair: &[i64]| {
        let (start, end) = (pair[0].max(from), pair[1].min(to));
        let inside = Vec::from_iter(
            readings.range(start.min(end)..end).map(|(time, value)| (*time, *value)),
        );
        let values = || inside.iter().map(|(_, value)| *value);
        let value = match agg {
            "twa" => {
                let before = readings
                    .range(..start)
                    .next_back()
                    .filter(|_| start < end)
                    .map(|(_, value)| (start, *value));
                let steps =
                    Vec::from_iter(before.into_iter().chain(inside.clone()).chain([(end, 0.0)]));
                let area: f64 =
                    steps.windows(2).map(|pair| pair[0].1 * (pair[1].0 - pair[0].0) as f64).sum();
                (steps.len() > 1).then(|| area / (end - steps[0].0) as f64)?
            }
            _ if inside.is_empty() => return None,
            "mean" => values().sum::<f64>() / inside.len() as f64,
            "sum" => values().sum(),
            "count" => inside.len() as f64,
            "min" => values().fold(f64::MAX, f64::min),
            "max" => values().fold(f64::MIN, f64::max),
            _ => values().next_back()?,
        };
        Some((pair[0], value))
    };
    edges.windows(2).filter_map(window).collect()
}

async fn assert_agreement(api: &Api, readings: &Readings, period: [i64; 2], stage: &str) {
    for (zone, every) in [
        ("Europe/Berlin", "1d"),
        ("Europe/Berlin", "1h"),
        ("Asia/Kolkata", "1d"),
        ("UTC", "1d"),
        ("Asia/Kathmandu", "5m"),
    ] {
        let ([from, to], edges) = (period, edges(zone, every, period));
        for agg in ["mean", "twa", "min", "max", "sum", "count", "last"] {
            let query =
                format!("temp&from={from}&to={to}&every={every}&agg={agg}&tz={zone}&limit=500");
            let (found, expected) =
                (api.points(D1, &query).await, expected(readings, agg, &edges, period));
            assert_eq!(found.len(), expected.len(), "{stage}: {query}");
            for ((time, value), (start, wanted)) in found.into_iter().zip(expected) {
                assert!(
                    time == start && (value.as_f64().unwrap() - wanted).abs() < 1e-7,
                    "{stage}: {query} gave {value} at {time}, not {wanted} at {start}"
                );
            }
        }
    }
}

async fn aggregates_agree_with_a_plain_calculation_also_after_readings_expire(on: On) {
    let retention = |raw_days| json!({"retention": {"rawDays": raw_days, "minuteDays": 400}});
    let (app, _) = on.with_product(retention(300)).await;
    let (change, mut random) = (clock_change(app.now()), StdRng::seed_from_u64(5));
    let mut draw = |count| -> Readings {
        let mut one = || {
            // Cubed, so that there are bursts within a minute and hours with nothing.
            let offset = random.random_range(-1.0..1.0_f64).powi(3) * 2.0 * DAY_MS as f64;
            (change + offset as i64, f64::from(random.random_range(-4_000..12_000)) / 100.0)
        };
        (0..count).map(|_| one()).collect()
    };
    let (mut readings, late) = (draw(900), draw(60));
    let whole_minutes =
        [change - 41 * HOUR_MS - 7 * MINUTE_MS, change + 40 * HOUR_MS + 11 * MINUTE_MS];
    send(&app.api, &readings).await;
    until_rolled_up(&app.api).await;
    assert_agreement(
        &app.api,
        &readings,
        [change - 20_123, change + 30 * HOUR_MS + 4_567],
        "rolled up",
    )
    .await;

    send(&app.api, &late).await;
    send(&app.api, &readings).await;
    readings.extend(late);
    assert_agreement(&app.api, &readings, whole_minutes, "with late data and a replay").await;
    until_rolled_up(&app.api).await;

    let mut model = thermostat();
    model["retention"] = retention(1)["retention"].clone();
    app.api.put("/products/thermo", model).await.expect(200);
    let app = app.restart().await;
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
    assert_agreement(&app.api, &readings, whole_minutes, "expired").await;
    let chart = app
        .api
        .get(&format!("{D1}/chart?property=temp&from={}", app.now() - 365 * DAY_MS))
        .await
        .expect(200);
    let highest =
        chart["points"].as_array().unwrap().iter().map(|point| point["max"].as_f64().unwrap());
    assert_eq!(
        (&chart["windowMs"], highest.fold(f64::MIN, f64::max)),
        (&json!(DAY_MS), readings.values().copied().fold(f64::MIN, f64::max))
    );
}

async fn rollups_keep_each_type_exactly_and_end_at_their_own_retention(on: On) {
    let (app, _) = on
        .with_product(json!({"retention": {"rawDays": 3, "minuteDays": 10, "hourDays": 20}}))
        .await;
    let hour = (app.now() - DAY_MS) / HOUR_MS * HOUR_MS;
    let counter = (1_i64 << 60) + 1;
    let record = |after, count, valve| json!({"timestamp": hour + after, "properties": {"count": count, "valve": valve, "hum": 1e308, "note": "x"}});
    let old = json!({"timestamp": hour - 3 * DAY_MS, "properties": {"count": 1}});
    let answer = report(
        &app.api,
        "d1",
        json!({"records": [record(0, counter, "open"), record(9, 2, "closed"), old]}),
    )
    .await;
    assert_mentions(&answer.expect(200)["acks"][0]["rejected"][0]["reason"], "retention");
    until_rolled_up(&app.api).await;
    app.clock.advance(5 * DAY_MS);
    for (query, expected) in [
        ("count", json!([])),
        ("count&every=1m&agg=sum", json!([counter + 2])),
        ("count&every=1d&agg=max", json!([counter])),
        ("valve&every=1h&agg=last", json!(["closed"])),
        ("hum&every=1h", json!([1e308])),
        ("note&every=1h&agg=count", json!([])),
    ] {
        assert_eq!(app.api.values(D1, query).await, expected, "{query}");
    }
    for (days, kept) in [(6, [0, 1, 1]), (10, [0, 0, 1])] {
        app.clock.advance(days * DAY_MS);
        for (every, windows) in ["1m", "1h", "1d"].into_iter().zip(kept) {
            assert_eq!(
                app.api.points(D1, &format!("count&every={every}&tz=Asia/Tokyo")).await.len(),
                windows,
                "{every}"
            );
        }
    }
}

async fn stored_rows(app: &TestApp, table: &str) -> i64 {
    let file =
        sqlx::sqlite::SqliteConnectOptions::new().filename(app.folder.path().join("history.db"));
    let count = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
    sqlx::query_scalar(count)
        .fetch_one(&mut sqlx::ConnectOptions::connect(&file).await.unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_window_is_never_made_again_from_what_expiry_has_left() {
    let (app, _) = TestApp::with_product(json!({"retention": {"rawDays": 2}})).await;
    let hour = (app.now() - DAY_MS) / HOUR_MS * HOUR_MS;
    send(&app.api, &[(hour, 1.0), (hour + 1, 2.0)].into()).await;
    until_rolled_up(&app.api).await;
    let app = app.restart().await;
    app.clock.advance(3 * DAY_MS);
    until(0, async || stored_rows(&app, "chunks").await).await;

    let mut model = thermostat();
    assert_eq!(
        app.api.put("/products/thermo", model.clone()).await.expect(200)["retention"]["rawDays"],
        2
    );
    model["retention"] = json!({});
    app.api.put("/products/thermo", model).await.expect(200);
    // The readings that a chart of ten minutes is drawn from have not come back with the longer retention.
    let chart = format!("{D1}/chart?property=temp&from={hour}&to={}", hour + 10 * MINUTE_MS);
    assert_eq!(app.api.get(&chart).await.expect(200)["points"][0]["mean"], 1.5);
    send(&app.api, &[(hour + 2, 4.0), (hour + MINUTE_MS, 8.0)].into()).await;
    until_rolled_up(&app.api).await;
    assert_eq!(app.api.values(D1, "temp&every=1m&agg=sum").await, json!([3.0, 8.0]));
    assert_eq!(app.api.values(D1, "temp&every=1d&agg=sum").await, json!([11.0]));
    app.api.delete(D1).await.expect(204);
    assert_eq!(stored_rows(&app.restart().await, "rollups").await, 0);
}

#[tokio::test]
async fn history_from_before_rollups_is_rolled_up_and_moves_to_influxdb_with_them() {
    let (app, _) = TestApp::with_device().await;
    let hour = app.now() / HOUR_MS * HOUR_MS;
    send(&app.api, &[(hour, 1.0), (hour + 1, 2.0)].into()).await;
    let mut database = app.database().await;
    let as_migrated =
        "DELETE FROM unrolled_hours; INSERT INTO unrolled_hours SELECT id, -1, 0 FROM devices";
    let app = app
        .restart_after(async |_| {
            sqlx::Executor::execute(&mut database, as_migrated).await.unwrap();
        })
        .await;
    assert_eq!(app.api.values(D1, "temp&every=1d&agg=sum").await, json!([3.0]));
    app.clock.advance(40 * DAY_MS);
    until_rolled_up(&app.api).await;

    let influx = Service::influx("").unwrap();
    let app =
        app.restart_after(async |options| options.influx_url = Some(influx.url.clone())).await;
    until(json!([3.0]), async || app.api.values(D1, "temp&every=1h&agg=sum").await).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
}

on_both_stacks!(
    aggregates_agree_with_a_plain_calculation_also_after_readings_expire,
    rollups_keep_each_type_exactly_and_end_at_their_own_retention,
);
