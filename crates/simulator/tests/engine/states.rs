//! The three sources of a twin's state, with the cache in memory and in a real Redis.

use std::sync::Arc;

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use muster_model::simulation::StateCounts;
use muster_simulator::{RedisCache, http::HttpWarmer};
use muster_testbed::Service;

use crate::support::*;

pub fn cache_in(redis: &Service) -> Option<Arc<RedisCache>> {
    Some(RedisCache::new(&redis.url.parse().unwrap(), "trial").unwrap().into())
}

/// It knows the first twin, and fails each of the other five in another way.
async fn with_warmer(hours: u32) -> Trial {
    let answer = async |Path(twin): Path<String>| match twin.as_str() {
        "twin-00001" => (StatusCode::OK, r#"{"count": 100, "other": 1}"#.to_owned()),
        "twin-00002" => (StatusCode::INTERNAL_SERVER_ERROR, r#"{"count": 100}"#.into()),
        "twin-00003" => (StatusCode::OK, "<html>".into()),
        "twin-00004" => (StatusCode::OK, r#"{"count": "many"}"#.into()),
        "twin-00005" => (StatusCode::OK, r#"{"error": "unknown"}"#.into()),
        _ => (StatusCode::OK, json!({"count": 100, "padding": "x".repeat(70_000)}).to_string()),
    };
    let (client, origin) = serve(Router::new().route("/states/{twin}", get(answer))).await;
    let mut trial = Trial::of("counter", json!({"twins": 6, "hours": hours}));
    trial.helpers.warmer =
        Some(Arc::new(HttpWarmer { client, url: origin.join("/states/{user_id}").unwrap() }));
    trial
}

fn last_counts(run: &Running) -> Json {
    run.history()
        .iter()
        .rev()
        .take(6)
        .rev()
        .map(|event| event["metrics"]["count"].clone())
        .collect()
}

#[tokio::test]
async fn a_state_comes_from_the_cache_or_else_the_warmer_or_else_the_default() {
    let redis = Service::redis().unwrap();
    for cache in [None, cache_in(&redis)] {
        let mut trial = with_warmer(3).await;
        trial.redis = cache;
        let run = trial.run().await;
        assert_eq!(last_counts(&run), json!([103, 3, 3, 3, 3, 3]));
        assert_eq!(
            run.figures().states,
            StateCounts { cache: 12, warmer: 1, default: 5, warmer_failures: 5 }
        );
        assert_eq!(run.figures().last_fault.unwrap(), "the warmer: its answer is over 64 KiB");
    }
}

#[tokio::test]
async fn a_warmer_that_is_not_there_leaves_every_twin_its_default() {
    let mut trial = Trial::of("counter", json!({"twins": 300, "hours": 2}));
    let url =
        format!("http://127.0.0.1:{}/?token=secret", muster_testbed::free_port()).parse().unwrap();
    trial.helpers.warmer = Some(Arc::new(HttpWarmer { client: serve(Router::new()).await.0, url }));
    let figures = trial.run().await.figures();
    assert_eq!(
        figures.states,
        StateCounts { cache: 300, warmer: 0, default: 300, warmer_failures: 300 }
    );
    assert!(
        figures
            .last_fault
            .is_some_and(|fault| fault.contains("refused") && !fault.contains("secret"))
    );
}

#[tokio::test]
async fn the_run_waits_for_redis_and_warms_again_what_it_has_lost() {
    let (mut redis, mut trial) = (Service::redis().unwrap(), with_warmer(4).await);
    (trial.redis, trial.allowed_ticks) = (cache_in(&redis), 1);
    let run = trial.start().await;
    until(12, || run.history().len()).await;
    redis.kill();
    run.allowed_ticks.send_replace(4);
    until(true, || run.figures().waiting.is_some_and(|cause| cause.starts_with("Redis"))).await;
    assert_eq!(run.figures().ticks_done, 2);

    redis.start().unwrap();
    let run = run.finished().await;
    assert_eq!(last_counts(&run), json!([102, 2, 2, 2, 2, 2]));
    assert_eq!(
        run.figures().states,
        StateCounts { cache: 12, warmer: 2, default: 10, warmer_failures: 10 }
    );
    assert_eq!(run.figures().waiting, None);
}
