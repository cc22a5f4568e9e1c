//! What the shipped processes give, and that it is the same each time.

use std::{collections::BTreeSet, sync::Arc};

use muster_simulator::Twin;
use muster_testbed::Service;

use crate::{fleet::boiler, states::cache_in, support::*};

#[tokio::test]
async fn the_seed_alone_decides_the_events() {
    let redis = Service::redis().unwrap();
    let faults = json!({"faults": {"dropouts": 0.1, "repeats": 0.1, "gateway_outage": {"after_hours": 2, "hours": 3}}});
    for (process, settings) in [("household", json!({})), ("fleet", faults)] {
        let output = async |seed: u64,
                            threads,
                            cache: Option<Arc<muster_simulator::RedisCache>>| {
            let mut trial = Trial::of(
                process,
                json!({"twins": 700, "hours": 16, "seed": seed, "settings": settings}),
            );
            (trial.products, trial.threads, trial.redis) = (vec![boiler()], threads, cache.clone());
            let run = trial.run().await;
            if let Some(cache) = cache {
                cache.clear().await.unwrap();
            }
            let output = run.output.lock();
            (output.history.clone(), output.intents.clone(), run.progress.plots())
        };
        let on_one = output(7, 1, None).await;
        assert!(on_one == output(7, 2, None).await, "{process} differs on two threads");
        assert!(on_one == output(7, 2, cache_in(&redis)).await, "{process} differs with Redis");
        assert!(on_one.0 != output(8, 1, None).await.0, "{process} ignores the seed");
    }
}

#[tokio::test]
async fn a_household_cooks_from_its_fridge_and_shops_to_fill_it() {
    let run = Trial::of("household", json!({"twins": 30, "hours": 744})).run().await;
    let history = run.history();
    let actions =
        BTreeSet::from_iter(history.iter().map(|event| event["action"].as_str().unwrap()));
    assert_eq!(Vec::from_iter(actions), ["COOK", "EAT", "IDLE", "ORDER_IN", "SHOP"]);
    for (before, event) in history.iter().zip(&history[30..]) {
        let metric = |event: &Json, name: &str| event["metrics"][name].as_f64().unwrap();
        let change = metric(event, "fridge_portions") + metric(event, "spoiled_portions")
            - metric(before, "fridge_portions");
        match event["action"].as_str().unwrap() {
            "COOK" => assert!(change < 0.0 && metric(event, "hunger") == 0.0, "{event}"),
            "SHOP" => assert!(change > 0.0, "{event}"),
            _ => assert_eq!(change, 0.0, "{event}"),
        }
        assert!(
            ["hunger", "stress"].iter().all(|name| (0.0..=100.0).contains(&metric(event, name)))
        );
        assert!(
            !event["virtual_time"].as_str().unwrap().contains("T03:") || event["action"] == "IDLE"
        );
    }
    let story = serde_json::to_value(run.progress.story("twin-00002").unwrap()).unwrap();
    assert_eq!(story, Json::from_iter(history.into_iter().skip(1).step_by(30)));
}

#[tokio::test]
async fn what_is_kept_of_a_long_run_stays_small_and_spans_it() {
    let run = Trial::of("counter", json!({"twins": 2, "hours": 4_000})).run().await;
    let (plots, story) = (run.progress.plots(), run.progress.story("twin-00001").unwrap());
    assert_eq!((plots.len(), plots[499].timestamp), (500, NOW_MS + 3_992 * 3_600_000));
    assert_eq!((plots[499].metrics["count"], plots[499].actions["ACT"]), (3_996.5, 1.0));
    assert!((744..4_000).contains(&story.len()) && story.last().unwrap().metrics["count"] == 4_000);
}

#[tokio::test]
async fn given_parameters_count_in_any_spelling_and_a_bad_one_is_named() {
    let with = |parameters: Json| {
        let mut trial = Trial::of("household", json!({"hours": 24}));
        let twin = Twin {
            user_id: "a \"quoted\"\nname".into(),
            parameters: serde_json::from_value(parameters).unwrap(),
            index: 0,
        };
        trial.helpers.loader = Some(Arc::new(vec![twin]));
        trial
    };
    let clean = with(json!({"people": 9})).run().await.history();
    assert_eq!(clean[0]["user_id"], "a \"quoted\"\nname");
    assert_eq!(
        clean,
        with(json!({"People": " 9 ", "appetite": "", "workload": null, "town": "x"}))
            .run()
            .await
            .history()
    );
    assert_ne!(clean, with(json!({})).run().await.history());
    let refusal = with(json!({"people": "many"})).prepare().await.err().unwrap();
    assert!(
        refusal.message.ends_with(r#"name": people is "many": use a number from 1 to 100"#),
        "{refusal}"
    );
}
