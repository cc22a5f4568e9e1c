use std::sync::Arc;

use axum::{Router, extract::Path, http::StatusCode, routing::post};
use muster_model::simulation::IntentCounts;
use muster_simulator::http::HttpExecutor;
use muster_testbed::Service;
use parking_lot::Mutex;

use crate::{states::cache_in, support::*};

type Calls = Arc<Mutex<Vec<(String, Json)>>>;

/// Three services, of which the second refuses the first twin.
async fn with_services(trial: &mut Trial) -> Calls {
    let calls = Calls::default();
    let noted = calls.clone();
    let answer = async move |Path(service): Path<String>, axum::Json(body): axum::Json<Json>| {
        noted.lock().push((service.clone(), body.clone()));
        let refuses = service == "b" && body["user_id"] == "twin-00001";
        (
            if refuses { StatusCode::CONFLICT } else { StatusCode::OK },
            axum::Json(json!({"from": service, "for": body["user_id"]})),
        )
    };
    let (client, origin) = serve(Router::new().route("/{service}", post(answer))).await;
    let urls = ["a", "b", "c"].map(|service| origin.join(service).unwrap()).into();
    trial.helpers.executor = Some(Arc::new(HttpExecutor { client, urls }));
    calls
}

fn time_of(intent: &Json) -> &str {
    intent["virtual_time"].as_str().unwrap()
}

#[tokio::test]
async fn each_intent_is_executed_once_in_time_order_when_the_clock_reaches_it() {
    let redis = Service::redis().unwrap();
    for cache in [None, cache_in(&redis)] {
        let mut trial = Trial::of("counter", json!({"twins": 40, "hours": 5}));
        let calls = with_services(&mut trial).await;
        (trial.redis, trial.allowed_ticks) = (cache, 2);
        let run = trial.start().await;
        until(120, || run.history().len()).await;
        // The clock stands at two, and later intents have been made.
        assert_eq!(
            calls.lock().last().map(|(_, body)| time_of(body).to_owned()).unwrap(),
            "2030-01-01T02:00:00+00:00"
        );

        let run = run.finished().await;
        let (calls, made) = (calls.lock().clone(), run.intents());
        assert_eq!(
            made.len(),
            run.history().iter().filter(|event| event["action"] != "IDLE").count()
        );
        assert!(calls.is_sorted_by_key(|(_, body)| time_of(body)));
        let sorted = |intents: Vec<&Json>| {
            let mut texts = Vec::from_iter(intents.into_iter().map(Json::to_string));
            texts.sort();
            texts
        };
        let due = Vec::from_iter(
            made.iter().filter(|intent| time_of(intent) <= "2030-01-01T05:00:00+00:00"),
        );
        let failed = due.iter().filter(|intent| intent["user_id"] == "twin-00001").count() as u64;
        assert!(due.len() < made.len() && failed > 0);
        assert_eq!(
            run.figures().intents,
            IntentCounts { made: 100, executed: due.len() as u64 - failed, failed }
        );
        let to = |name: &str| {
            Vec::from_iter(
                calls.iter().filter(|(service, _)| service == name).map(|(_, body)| body),
            )
        };
        assert_eq!((to("b").len(), to("c").len()), (due.len(), due.len() - failed as usize));
        assert_eq!(sorted(to("a")), sorted(due));
        for (service, before) in [("b", "a"), ("c", "b")] {
            assert!(to(service).iter().all(|body| body["previous"] == json!({"from": before, "for": body["user_id"]})));
        }
        assert_eq!(
            run.figures().last_fault.unwrap(),
            "the executor: service 2: it answers 409 Conflict"
        );
    }
}
