use muster_model::limits;

use crate::harness::*;

fn record(seq: u64, temp: i64) -> Json {
    json!({"generation": "g1", "seq": seq, "properties": {"temp": temp}})
}

fn of_child(name: &str, mut record: Json) -> Json {
    record["deviceId"] = name.into();
    record
}

async fn each_seq_of_a_batch_is_answered_in_one_list_and_accounted_for(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    device.ask(json!({"records": [record(1, 1), record(2, 2)]})).await;
    let partly = json!({"generation": "g1", "seq": 7, "properties": {"temp": 7, "colour": "red"}});
    let batch = json!({
        "id": "b-41",
        "records": [record(1, 1), record(2, 99), partly, record(9, 999), "junk"],
        "losses": [{"generation": "g1", "from": 3, "to": 7, "reason": "overflow"}],
        "streams": [{"generation": "g1", "accepted": 13, "queued": [[9, 12]]}],
    });
    let reply = device.ask(batch).await;
    let ack = &reply["acks"][0];
    assert_eq!(
        [&reply["id"], &ack["productKey"], &ack["deviceId"], &ack["generation"]],
        ["b-41", "thermo", "d1", "g1"]
    );
    assert_eq!([&ack["committed"], &ack["lost"]], [&json!([[1, 1], [7, 7]]), &json!([[3, 6]])]);
    assert_eq!(
        [
            &ack["rejected"][0]["seq"],
            &ack["conflicts"][0]["seq"],
            &reply["acks"][1]["rejected"][0]["index"]
        ],
        [9, 2, 4]
    );
    assert_ne!(ack["conflicts"][0]["storedHash"], ack["conflicts"][0]["receivedHash"]);

    let account = json!({
        "generation": "g1", "accepted": 13, "committed": [[1, 2], [7, 7]], "rejected": [[9, 9]], "lost": [[3, 6]],
        "queued": [[10, 12]], "unexplained": [[8, 8], [13, 13]], "duplicates": 1, "conflicts": 1, "partial": 1,
    });
    assert_eq!(app.api.list(D1, "streams").await, [account]);
    assert_eq!(app.api.values(D1, "temp").await, json!([1.0, 2.0, 7.0]));
}

async fn content_is_compared_in_canonical_form_and_across_restarts(on: On) {
    let (app, login) = on.with_device().await;
    app.connect(&login)
        .await
        .report(r#"{"generation": "g", "seq": 1, "properties": {"temp": 20, "hum": 50}}"#)
        .await;
    let app = app.restart().await;
    let mut device = app.connect(&login).await;
    let same = device.ask(r#"{"properties": {"hum": 5e1, "temp": 20.0}, "replayed": true, "seq": 1, "generation": "g"}"#).await;
    assert_eq!(same["acks"][0]["committed"], json!([[1, 1]]));
    let other = device.ask(r#"{"generation": "g", "seq": 1, "properties": {"temp": 21}}"#).await;
    assert_eq!(
        (&other["acks"][0]["committed"], &other["acks"][0]["conflicts"][0]["seq"]),
        (&json!([]), &json!(1))
    );
    device.report(r#"{"generation": "h", "seq": 1, "properties": {"temp": 22}}"#).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0, 22.0]));
}

async fn of_two_snapshots_the_later_sent_wins_and_accepted_never_falls(on: On) {
    let (app, login) = on.with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    for (sent_at, accepted) in [(now, 9), (now - 1_000, 5)] {
        device.report(json!({"sentAt": sent_at, "streams": [{"generation": "g", "accepted": accepted, "queued": [[2, accepted]]}]})).await;
    }
    let stream = &app.api.list(D1, "streams").await[0];
    assert_eq!((&stream["accepted"], &stream["queued"]), (&json!(9), &json!([[2, 9]])));
}

async fn a_gateway_speaks_only_for_its_children_and_former_children(on: On) {
    let (app, plain) = on.with_device().await;
    let mut gateway = app.connect(&app.add_gateway().await).await;
    app.add_device(json!({"name": "gw2", "gateway": true})).await;
    app.api.patch("/products/thermo/devices/b", json!({"via": "thermo.gw2"})).await.expect(200);

    let batch =
        json!({"records": (["a", "b", "d1", "nobody"].map(|name| of_child(name, record(1, 20))))});
    let acks = gateway.ask(&batch).await["acks"].clone();
    assert_eq!([&acks[0]["committed"], &acks[1]["committed"]], [&json!([[1, 1]]); 2]);
    assert_eq!([&acks[2]["error"]["retryable"], &acks[3]["error"]["retryable"]], [true; 2]);
    assert!(app.api.list(D1, "streams").await.is_empty());
    assert_mentions(
        &app.api.list("/products/thermo/devices/gw", "rejections").await[0]["reason"],
        "thermo.nobody",
    );

    let reply =
        app.connect(&plain).await.ask(json!({"records": [of_child("a", record(2, 66))]})).await;
    assert_eq!(reply["acks"][0]["error"]["code"], "not_a_gateway");
    assert_eq!(app.api.values("/products/thermo/devices/a", "temp").await, json!([20.0]));
}

async fn a_childs_refused_record_shows_on_the_child(on: On) {
    let (app, _) = on.with_device().await;
    let bad = of_child("b", record(1, 500));
    app.connect(&app.add_gateway().await)
        .await
        .report(json!({"records": [of_child("a", record(1, 20)), bad]}))
        .await;
    let rejection = &app.api.list("/products/thermo/devices/b", "rejections").await[0];
    assert_eq!(
        (&rejection["payload"], &rejection["partial"]),
        (&json!(json!([bad]).to_string()), &json!(false))
    );
    assert!(app.api.list("/products/thermo/devices/a", "rejections").await.is_empty());
}

async fn past_a_streams_limit_of_ranges_records_are_still_stored_with_a_warning(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    let losses: Vec<Json> = (1..=limits::RANGES_PER_STREAM)
        .map(|gap| json!({"generation": "g1", "from": 2 * gap, "to": 2 * gap}))
        .collect();
    for losses in losses.chunks(limits::RECORDS_PER_MESSAGE) {
        device.ask(json!({"losses": losses})).await;
    }
    assert_mentions(&device.ask(record(101, 19)).await["warnings"][0], "start a new generation");
    assert_eq!(app.api.values(D1, "temp").await, json!([19.0]));
    assert_eq!(app.api.list(D1, "streams").await[0]["committed"], json!([]));
    device.ask(json!({"losses": [{"generation": "g1", "from": 2, "to": 100}]})).await;
    assert_eq!(device.ask(record(1, 20)).await["warnings"], Json::Null);
    assert_eq!(app.api.list(D1, "streams").await[0]["committed"], json!([[1, 1]]));
}

on_both_stacks!(
    each_seq_of_a_batch_is_answered_in_one_list_and_accounted_for,
    content_is_compared_in_canonical_form_and_across_restarts,
    of_two_snapshots_the_later_sent_wins_and_accepted_never_falls,
    a_gateway_speaks_only_for_its_children_and_former_children,
    a_childs_refused_record_shows_on_the_child,
    past_a_streams_limit_of_ranges_records_are_still_stored_with_a_warning,
);
