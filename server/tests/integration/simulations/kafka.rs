use std::collections::{BTreeMap, BTreeSet};

use muster::Options;

use super::*;

pub fn using(kafka: &Kafka) -> Options {
    Options {
        kafka_url: Some(kafka.url.clone()),
        kafka_ca: kafka.authority.clone(),
        ..Options::default()
    }
}

/// Those of the run with this seed, by twin, with what was sent again left out.
async fn by_twin(kafka: &Kafka, topic: &str, start: &str) -> BTreeMap<String, Vec<Json>> {
    let mut twins = BTreeMap::<_, Vec<_>>::new();
    for (_, key, event) in kafka.read(topic).await {
        assert_eq!(event["user_id"], key);
        if event["virtual_time"].as_str().unwrap().starts_with(start)
            && !twins.entry(key.clone()).or_default().contains(&event)
        {
            twins.entry(key).or_default().push(event);
        }
    }
    twins
}

#[tokio::test]
async fn kcat_reads_both_topics_whole_although_kafka_was_away() {
    let kafka = Kafka::guarded().await;
    let app = TestApp::with_options(using(&kafka)).await;
    let mut request = json!({"twins": 30, "hours": 24, "start": "2030-06-01"});
    kafka.state.send_replace(Cluster::DownAfterStoring);
    assert_eq!(try_start(&app.api, request.clone()).await.expect(202)["sink"], "kafka");
    until(true, async || {
        read(&app.api).await["waiting"].as_str().is_some_and(|cause| cause.starts_with("Kafka"))
    })
    .await;
    assert_eq!(read(&app.api).await["ticks_done"], 0);
    kafka.state.send_replace(Cluster::Up);
    assert_eq!(ended(&app.api).await["state"], "finished");
    app.api.get("/simulations/run/events").await.expect_problem(409, "sink is a file");
    app.api
        .get("/simulations/run/story?user_id=twin-00011")
        .await
        .expect_problem(404, "that it follows");

    request["sink"] = "file".into();
    finish(&app.api, request).await;
    for (topic, fields) in [
        (
            "twin-history-events",
            &["action", "metrics", "process_id", "user_id", "virtual_time"][..],
        ),
        ("agent-intents", &["action_type", "process_id", "user_id", "virtual_time"]),
    ] {
        let mut expected = BTreeMap::<_, Vec<_>>::new();
        for event in download(&app.api, topic).await {
            assert_eq!(
                Vec::from_iter(BTreeSet::from_iter(event.as_object().unwrap().keys())),
                fields
            );
            expected.entry(event["user_id"].as_str().unwrap().to_owned()).or_default().push(event);
        }
        assert_eq!((expected.len(), by_twin(&kafka, topic, "2030-06").await), (30, expected));
    }

    let places = async |topic| {
        BTreeSet::from_iter(
            kafka.read(topic).await.into_iter().map(|(partition, key, _)| (key, partition)),
        )
    };
    let own = places("twin-history-events").await;
    kafka.write_keys("by-java", own.iter().map(|(key, _)| key)).await;
    assert_eq!(own, places("by-java").await);
}

#[tokio::test]
async fn a_wrong_login_or_an_unknown_certificate_is_named_and_can_be_stopped() {
    let (kafka, other) = (Kafka::guarded().await, Kafka::guarded().await);
    for (options, cause) in [
        (
            Options { kafka_url: Some(kafka.url.replace("loop", "wrong")), ..using(&kafka) },
            "SaslAuthenticationFailed",
        ),
        (Options { kafka_ca: other.authority.clone(), ..using(&kafka) }, "certificate"),
    ] {
        let (app, mut printed) = (TestApp::with_options(options).await, Vec::new());
        try_start(&app.api, json!({})).await.expect(202);
        until(true, async || read(&app.api).await["waiting"].is_string()).await;
        assert_mentions(&read(&app.api).await["waiting"], cause);
        assert_eq!(
            app.api.post("/simulations/stop", json!({"process_id": "run"})).await.expect(200)["state"],
            "stopped"
        );
        muster::doctor::examine(&app.options, &app.clock, &mut printed).await.unwrap_err();
        let printed = String::from_utf8(printed).unwrap();
        assert!(
            printed.contains("FAULT  Kafka")
                && printed.contains(cause)
                && !printed.contains("back"),
            "{printed}"
        );
    }
}
