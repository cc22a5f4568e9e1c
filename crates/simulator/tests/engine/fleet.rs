use muster_model::thing::ThingModel;
use proptest::{option, prelude::*, test_runner::RngSeed};

use crate::support::*;

pub fn boiler() -> ThingModel {
    let properties = json!({"heat": {"type": "float", "unit": "°C", "scale": 0.1}, "on": {"type": "bool", "writable": true}});
    serde_json::from_value(json!({"key": "boiler", "properties": properties})).unwrap()
}

async fn run(model: ThingModel, request: Json) -> Running {
    let mut trial = Trial::of("fleet", request);
    trial.products = vec![model];
    trial.run().await
}

fn records_of(run: &Running, twin: usize) -> Vec<Json> {
    let messages = run.output.lock().messages.clone().into_iter();
    messages
        .filter(|message| message.twin == twin && ["record", "twice"].contains(&message.kind))
        .map(|message| message.body)
        .collect()
}

#[tokio::test]
async fn a_number_has_its_daily_cycle_its_drift_and_its_noise() {
    let shape =
        json!({"heat": {"mean": 60, "swing": 10, "peak_hour": 6, "drift_per_day": 3, "noise": 1}});
    let run =
        run(boiler(), json!({"twins": 200, "hours": 48, "settings": {"properties": shape}})).await;
    let plots = run.progress.plots();
    for (hour, expected) in [(6, 70.75), (18, 52.25), (30, 73.75), (42, 55.25)] {
        assert!((plots[hour].metrics["heat"] - expected).abs() < 0.7, "{hour}: {:?}", plots[hour]);
    }
    // It reports in tenths, as its model says.
    let (event, record) = (&run.history()[0], &records_of(&run, 0)[0]);
    assert_eq!(
        (event["metrics"]["heat"].as_f64().unwrap() * 10.0).round(),
        record["properties"]["heat"]
    );

    let still = json!({"heat": {"mean": 60, "swing": 0, "drift_per_day": 0, "noise": 1}});
    let run =
        self::run(boiler(), json!({"twins": 1, "hours": 200, "settings": {"properties": still}}))
            .await;
    let offsets = Vec::from_iter(
        run.history().iter().map(|event| event["metrics"]["heat"].as_f64().unwrap() - 60.0),
    );
    assert!(
        offsets.iter().all(|offset| offset.abs() <= 1.0)
            && offsets.iter().any(|offset| offset.abs() > 0.9)
    );
}

#[tokio::test]
async fn faults_come_in_the_shares_that_were_ordered() {
    let faults = json!({"dropouts": 0.2, "bad_clocks": 0.1, "repeats": 0.05});
    let run =
        run(boiler(), json!({"twins": 500, "hours": 10, "settings": {"faults": faults}})).await;
    let (history, records) =
        (run.history(), Vec::from_iter((0..500).map(|twin| records_of(&run, twin))));
    let count = |action: &str| history.iter().filter(|event| event["action"] == action).count();
    let repeats =
        run.output.lock().messages.iter().filter(|message| message.kind == "twice").count();
    let bad_clocks =
        records.iter().filter(|own| own[0]["timestamp"].as_i64().unwrap() < 86_400).count();
    assert!(
        (900..1_100).contains(&count("IDLE"))
            && (150..250).contains(&repeats)
            && (30..70).contains(&bad_clocks)
    );
    assert_eq!((count("REPEAT"), records.concat().len()), (repeats, 5_000 - count("IDLE")));
}

#[tokio::test]
async fn after_a_gateway_outage_every_record_follows_in_order() {
    let request = |faults: Json| json!({"twins": 1, "hours": 100, "settings": {"faults": faults}});
    let cut =
        run(boiler(), request(json!({"gateway_outage": {"after_hours": 10, "hours": 70}}))).await;
    let actions = Vec::from_iter(
        cut.history().iter().map(|event| event["action"].as_str().unwrap().to_owned()),
    );
    let stretches =
        Vec::from_iter(actions.chunk_by(|a, b| a == b).map(|same| (same[0].as_str(), same.len())));
    assert_eq!(stretches, [("REPORT", 10), ("QUEUE", 70), ("REPLAY", 3), ("REPORT", 17)]);
    let content = |run: &Running| {
        Vec::from_iter(
            records_of(run, 0)
                .iter()
                .map(|record| json!([record["seq"], record["timestamp"], record["properties"]])),
        )
    };
    assert_eq!(content(&cut), content(&run(boiler(), request(json!({}))).await));
    assert_eq!(records_of(&cut, 0).iter().filter(|record| record["replayed"] == true).count(), 72);
}

#[tokio::test]
async fn a_device_whose_state_the_cache_has_lost_begins_a_new_generation() {
    let redis = muster_testbed::Service::redis().unwrap();
    let (mut trial, cache) =
        (Trial::of("fleet", json!({"twins": 1, "hours": 4})), crate::states::cache_in(&redis));
    (trial.products, trial.redis, trial.allowed_ticks) = (vec![boiler()], cache.clone(), 1);
    let run = trial.start().await;
    until(2, || run.history().len()).await;
    cache.unwrap().clear().await.unwrap();
    let records = records_of(&run.finished().await, 0);
    assert_eq!(
        Json::from_iter(records.iter().map(|record| record["seq"].clone())),
        json!([1, 2, 1, 2])
    );
    assert_eq!(records.chunk_by(|a, b| a["generation"] == b["generation"]).count(), 2);
}

fn any_property() -> impl Strategy<Value = Json> {
    let bound = prop_oneof![-5.0..5.0, -1e4..1e4, Just(0.0), Just(1e12)];
    let number = (
        prop::sample::select(vec!["float", "int"]),
        option::of(bound),
        option::of(prop_oneof![1.0..3.0, 10.0..1e6, Just(1e300)]),
        option::of(prop::sample::select(vec![0.1, 0.01, -2.0, 0.0625, 3.0])),
        option::of(prop::sample::select(vec!["°C", "W", "%", "kWh", "Hz", "furlongs"])),
    );
    let number = number.prop_map(|(kind, min, span, scale, unit): (_, Option<f64>, Option<f64>, _, _)| {
        json!({"type": kind, "min": min, "max": span.map(|span| min.unwrap_or(-20.0) + span), "scale": scale, "unit": unit})
    });
    let others = ["bool", "string", "json"].map(|kind| json!({"type": kind})).into_iter();
    let choices = [json!(["only"]), json!(["Off", "On"]), json!(["a", "b", "c"])]
        .map(|values| json!({"type": "enum", "values": values}));
    (
        prop_oneof![number, prop::sample::select(Vec::from_iter(others.chain(choices)))],
        any::<bool>(),
    )
        .prop_map(|(mut property, writable)| {
            property["writable"] = writable.into();
            property
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_reading_fits_the_model_that_it_was_made_from(properties in prop::collection::btree_map("[a-z]{3}", any_property(), 1..8)) {
        let model: ThingModel = serde_json::from_value(json!({"key": "any", "properties": properties})).unwrap();
        model.validate().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let run = runtime.block_on(run(model.clone(), json!({"twins": 2, "hours": 24})));
        for record in records_of(&run, 1) {
            for (name, property) in &model.properties {
                prop_assert_eq!(property.read(&record["properties"][name], None).err(), None, "{:?}", property);
            }
        }
    }
}
