use std::fs;

use tokio::process::Command;

use super::*;

/// Whether it succeeded, and all that it printed.
async fn simulate(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_muster"))
        .arg("simulate")
        .args(arguments)
        .env_clear()
        .output()
        .await
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn it_writes_the_events_that_a_server_would() {
    let (app, folder) = (TestApp::start().await, tempfile::tempdir().unwrap());
    let out = folder.path().to_str().unwrap();
    let (is_done, said) = simulate(&[
        "household",
        "--id",
        "run",
        "--seed",
        "3",
        "--start",
        "2030-01-01",
        "--threads",
        "1",
        "--out",
        out,
    ])
    .await;
    assert!(is_done && said.starts_with("2,400 events and "), "{said}");
    finish(&app.api, json!({"hours": 24, "seed": 3, "start": "2030-01-01"})).await;
    for topic in ["twin-history-events", "agent-intents"] {
        let written = fs::read_to_string(folder.path().join(format!("{topic}.jsonl"))).unwrap();
        assert!(
            written == app.api.get(&format!("/simulations/run/events?topic={topic}")).await.text
        );
    }
    for (process, cause) in [("zoo", "one of household, fleet"), ("fleet", "--model")] {
        let (is_done, said) = simulate(&[process, "--out", out]).await;
        assert!(!is_done && said.contains(cause), "{said}");
    }
}

#[tokio::test]
async fn it_loads_a_server_over_mqtt_and_clears_up() {
    let (app, _) = TestApp::with_device().await;
    let (broker, key) = (format!("mqtt://{}", app.mqtt), app.api.key.as_deref().unwrap());
    let server = ["--url", &app.api.origin, "--key", key, "--broker", &broker];
    let load = [
        &["fleet", "--product", "thermo", "--twins", "20", "--hours", "0.25", "--speed", "0"],
        &server[..],
    ]
    .concat();
    let (is_done, said) = simulate(&load).await;
    assert!(
        is_done
            && said.starts_with("1,800 records stored in ")
            && said.ends_with("over 20 connections\n"),
        "{said}"
    );
    assert_eq!(app.api.list("", "devices").await.len(), 1);

    assert!(simulate(&[&load[..], &["--keep"]].concat()).await.0);
    assert_eq!(app.api.points("/products/thermo/devices/fleet-00020", "temp").await.len(), 90);
    let (is_done, said) = simulate(&load).await;
    assert!(!is_done && said.contains("remove it, or choose another id"), "{said}");
    app.api.delete("/simulations/fleet").await.expect(204);
    assert_eq!(app.api.list("", "devices").await.len(), 1);
}
