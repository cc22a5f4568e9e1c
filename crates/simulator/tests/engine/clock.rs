//! The barrier, the bound on outside calls, the pace, and stopping.

use std::{sync::Arc, time::Instant};

use crate::support::*;

#[tokio::test]
async fn time_waits_for_the_slowest_twin_and_then_for_the_sink() {
    let (mut trial, gate) =
        (Trial::of("counter", json!({"twins": 1_000, "hours": 3})), Gate::shut_for("-01000"));
    trial.helpers.warmer = Some(gate.clone());
    trial.allowed_ticks = 1;
    let run = trial.start().await;
    // All chunks but the last, whose last twin has no state yet.
    until(768, || run.history().len()).await;
    assert_eq!((run.steps(), run.figures().ticks_done), (768, 0));

    gate.open.send_replace(true);
    until(2_000, || run.history().len()).await;
    assert_eq!((run.steps(), run.figures().ticks_done), (2_000, 1));

    let history = run.finished().await.history();
    assert_eq!(history.len(), 3_000);
    for (place, event) in history.iter().enumerate() {
        let (hour, number) = (place / 1_000, place % 1_000 + 1);
        let expected = json!({
            "user_id": format!("twin-{number:05}"), "process_id": "trial", "virtual_time": format!("2030-01-01T0{hour}:00:00+00:00"),
            "action": if number % 2 == 1 { "ACT" } else { "IDLE" }, "metrics": {"count": hour + 1},
        });
        assert_eq!(*event, expected);
    }
}

#[tokio::test]
async fn outside_calls_reach_their_bound_and_never_pass_it() {
    for (concurrency, bound, twins) in [(json!(7), 7, 600), (Json::Null, 5_000, 6_000)] {
        let (mut trial, gate) = (
            Trial::of("counter", json!({"twins": twins, "hours": 1, "concurrency": concurrency})),
            Gate::shut_for(""),
        );
        trial.helpers.warmer = Some(gate.clone());
        let run = trial.start().await;
        until(bound, || gate.inside()).await;
        gate.open.send_replace(true);
        assert_eq!((run.finished().await.figures().states.warmer, gate.most()), (twins, bound));
    }
    let (mut trial, gate) = (
        Trial::of("counter", json!({"twins": 600, "hours": 2, "concurrency": 7})),
        Gate::shut_for(""),
    );
    trial.helpers.executor = Some(gate.clone());
    let run = trial.start().await;
    until(7, || gate.inside()).await;
    gate.open.send_replace(true);
    run.finished().await;
    assert_eq!(gate.most(), 7);
}

#[tokio::test]
async fn stopping_ends_calls_that_hang_and_every_worker() {
    for is_warmer in [true, false] {
        let (mut trial, gate) =
            (Trial::of("counter", json!({"twins": 3_000, "hours": 744})), Gate::shut_for(""));
        match is_warmer {
            true => trial.helpers.warmer = Some(gate.clone()),
            false => trial.helpers.executor = Some(gate.clone()),
        }
        let run = trial.start().await;
        until(true, || gate.inside() > 100).await;
        run.task.abort();
        until((0, 1), || (gate.inside(), Arc::strong_count(&run.progress))).await;
    }
    let run = Trial::of("household", json!({"twins": 50_000, "hours": 744})).start().await;
    until(true, || run.steps() > 0).await;
    run.task.abort();
    let steps = run.steps();
    // Each chunk in flight holds the progress, so nothing is left that could compute.
    until(1, || Arc::strong_count(&run.progress)).await;
    assert!(run.steps() <= steps + 4 * 256, "{steps} steps became {}", run.steps());
}

#[tokio::test]
async fn a_paced_run_is_never_ahead_of_its_clock() {
    let started = Instant::now();
    let run = Trial::of("counter", json!({"twins": 2, "hours": 3, "speed": 36_000})).start().await;
    until(3, || {
        let done = run.figures().ticks_done;
        assert!(u128::from(done.saturating_sub(1)) * 100 <= started.elapsed().as_millis());
        done
    })
    .await;
    run.finished().await;
}

#[tokio::test]
async fn a_process_that_panics_fails_its_run_alone() {
    let mut trial = Trial::of("counter", json!({"twins": 1, "hours": 1}));
    let (client, url) =
        serve(axum::Router::new().fallback(async || axum::Json(json!({"count": u64::MAX})))).await;
    trial.helpers.warmer = Some(Arc::new(muster_simulator::http::HttpWarmer { client, url }));
    assert_eq!(
        trial.start().await.task.await.unwrap().unwrap_err().message,
        "the process panicked"
    );
}

#[tokio::test]
async fn a_start_in_any_spelling_keeps_its_offset() {
    for (start, spelt) in [
        ("2031-03-04T05:06:07+05:30", "2031-03-04T05:06:07+05:30"),
        (" 2031-03-04 05:06z", "2031-03-04T05:06:00+00:00"),
        ("2031-03-04", "2031-03-04T00:00:00+00:00"),
    ] {
        let run =
            Trial::of("counter", json!({"twins": 1, "hours": 0.5, "start": start})).run().await;
        assert_eq!(
            Vec::from_iter(run.history().iter().map(|event| event["virtual_time"].clone())),
            [spelt]
        );
    }
}
