use muster_model::time::{DAY_MS, HOUR_MS, rfc3339};
use reqwest::Method;

use crate::harness::*;

on_both_stacks!(history_that_is_imported_twice_is_stored_once_and_sets_nothing_off);

async fn post(api: &Api, query: &str, file: &str) -> Reply {
    let path = format!("/products/thermo/history-imports?{query}");
    Reply::to(api.request(Method::POST, &path).body(file.to_owned())).await
}

async fn finished(api: &Api, import: &Json) -> Json {
    let read = async || api.get(&format!("/history-imports/{}", import["id"])).await.expect(200);
    until(json!(["finished", null]), async || {
        let now = read().await;
        json!([now["state"], now["reason"]])
    })
    .await;
    read().await
}

async fn history_that_is_imported_twice_is_stored_once_and_sets_nothing_off(on: On) {
    let (app, _) = on.with_device().await;
    let (api, now) = (&app.api, app.now());
    api.post(
        "/rules",
        json!({"name": "Hot", "productKey": "thermo", "property": "temp", "above": 30}),
    )
    .await
    .expect(201);
    let live = json!({"timestamp": now - 2 * HOUR_MS, "properties": {"temp": 20}});
    api.post(&format!("{D1}/reports"), live).await.expect(200);
    api.desire(D1, json!({"target": 5})).await;
    let [last_year, ancient] = [400, 4_000].map(|days| (now / DAY_MS - days) * DAY_MS);
    let rows = [
        (now - 2 * HOUR_MS, "20,,"),
        (now - 1_000, "35,5,hello"),
        (last_year, "10,,old"),
        (last_year + HOUR_MS, "14,,"),
        (ancient, "1,,"),
    ];
    let file = "time,temp,target,note\n".to_owned()
        + &String::from_iter(rows.map(|(time, rest)| format!("{},{rest}\n", rfc3339(time))));

    let preview = post(api, "device=d1&preview=true", &file).await.expect(202);
    let counts = ["rows", "oldRows", "raw", "rolledUp", "tooOld"].map(|key| &preview[key]);
    assert_eq!(json!(counts), json!([5, 3, 4, 2, 2]));
    assert_eq!(api.values(D1, "temp").await, json!([20.0]));
    api.post("/history-imports/1/start", Json::Null).await.expect(202);
    assert_eq!(finished(api, &preview).await["alreadyStored"], 1);
    api.post("/history-imports/1/start", Json::Null).await.expect_problem(409, "already");
    let again = finished(api, &post(api, "device=d1", &file).await.expect(202)).await;
    assert_eq!(json!([again["done"], again["alreadyStored"]]), json!([6, 4]));

    assert_eq!(api.values(D1, "temp").await, json!([20.0, 35.0]));
    let old = format!("temp&from={last_year}&to={}&every=1d", last_year + DAY_MS);
    assert_eq!(api.values(D1, &format!("{old}&agg=count")).await, json!([2]));
    assert_eq!(api.values(D1, &format!("{old}&agg=max")).await, json!([14.0]));
    // An hour whose minutes are no longer kept takes later readings, once.
    let later = format!("time,temp\n{0},50\n{0},50", last_year + 60_000);
    for _ in 0..2 {
        assert_eq!(
            finished(api, &post(api, "device=d1", &later).await.expect(202)).await["repeated"],
            1
        );
        assert_eq!(api.values(D1, &format!("{old}&agg=count")).await, json!([3]));
    }
    assert_eq!(api.shadow(D1).await["reported"], json!({"temp": 20.0}));
    assert_eq!(api.statuses(D1).await, json!(["queued"]));
    // Rules have passed the import by the time this one has fired.
    api.post(
        "/rules",
        json!({"name": "Damp", "productKey": "thermo", "property": "hum", "above": 30}),
    )
    .await
    .expect(201);
    api.post(&format!("{D1}/reports"), json!({"properties": {"hum": 40}})).await.expect(200);
    until(json!(["Damp"]), async || {
        Json::from_iter(api.list("", "alerts").await.iter().map(|alert| alert["ruleName"].clone()))
    })
    .await;
}

#[tokio::test]
async fn a_file_as_people_save_it_is_read_as_a_clean_one() {
    let (app, _) = TestApp::with_product(
        json!({"timeZone": "Europe/Berlin", "retention": {"dayDays": 36_500}}),
    )
    .await;
    let value = |timestamp: i64, value: f64| json!({"device": "d1", "timestamp": timestamp, "property": "temp", "value": value});
    for file in [
        "time,device,temp\n2024-01-31T14:05:00Z,d1,21.5\n2024-02-01T14:05:00Z,d1,-1.25",
        "\u{FEFF}Export;;\r\n\r\nTimestamp;Device Name;TEMP (°C)\r\n31.01.2024 15:05;d1;21,5\r\n;;\r\n01.02.2024 15:05;d1;-1,250\r\n",
        "Date\tTime\tDevice\tTemp\n1/31/2024\t3:05 PM\td1\t21.5\n2/1/2024\t3:05 PM\td1\t'-1.25",
        "Date,Time (UTC),device,,temp\n01.31.2024,14:05,d1,x,21.5\n02.01.2024,14:05,d1,y,-1.250",
        "entity_name,key,ts,value,unit\nd1,temp,1706709900000,\"21,5\",C\nd1,Temp,1706796300,\"-1,25\",C",
    ] {
        let preview = post(&app.api, "preview=true", file).await.expect(202);
        assert_eq!(
            preview["sample"],
            json!([value(1_706_709_900_000, 21.5), value(1_706_796_300_000, -1.25)]),
            "{file}: {preview}"
        );
    }
}

#[tokio::test]
async fn what_is_wrong_or_could_mean_two_things_is_named_and_stores_nothing() {
    let (app, _) = TestApp::with_device().await;
    let now = app.now();
    for (file, cause) in [
        ("device,temp\nd1,1".into(), "no header with a time column"),
        (format!("time,temp\n{now},1"), "say which device"),
        (format!("time,device,lux\n{now},d1,1"), "none of the file's properties: \"lux\""),
        (format!("time,device,temp,Temp\n{now},d1,1,2"), "mean the same"),
        (
            format!("time,device,temp\n{now},d1,1\n{now},d2,1"),
            "line 3: the product has no device \"d2\"",
        ),
        (format!("time;device;count\n{now};d1;1.500"), "could be 1.500 or 1500"),
        (format!("time,device,temp\n{now},d1,1,5"), "more cells than the header"),
        (format!("time,device,temp\n{now},d1,10.0.0.100"), "not a number"),
        (format!("time,device,temp\n{now},d1,1 2"), "not a number"),
        (format!("time,device,temp\n{now},d1,\"21,125\""), "could be"),
        (format!("time,device,temp\n{now},d1,1.250\n{now},d1,\"21,5\""), "could be"),
        (format!("time,device,count\n{now},d1,12.000"), "could be"),
        (
            format!("time,device,temp,hum\n{now},d1,1,2\ntime,device,hum,temp"),
            "line 3 is a second header",
        ),
        ("time,device,temp\n24-12-13 10:00Z,d1,1".into(), "the year or the day"),
        (format!("time,device,temp\n{},d1,1", now + DAY_MS), "in the future"),
        ("time,device,temp\n01/02/2024 10:00Z,d1,1".into(), "the day or the month"),
        ("time,device,temp\n2024-01-02 10:00,d1,1".into(), "has no offset"),
    ] {
        post(&app.api, "", &file).await.expect_problem(400, cause);
    }
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
    let mixed = format!("time,device,temp\n{now},d1,1\n{now},d1,2\nTotal,,3");
    finished(&app.api, &post(&app.api, "skipErrors=true", &mixed).await.expect(202)).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([1.0, 2.0]));
}

#[tokio::test]
async fn a_long_file_is_stored_whole_and_a_product_that_learns_takes_its_keys() {
    let (app, _) = TestApp::with_product(json!({"learn": true})).await;
    let name = muster_model::allowed_device_name("Pump #2");
    app.add_device(json!({"name": name})).await;
    let row = |number: i64| {
        format!(
            "{},{},Flow rate,{number}\n",
            app.now() - 100_000 - number * 1_000,
            ["d1", "Pump #2"][usize::from(number % 5 == 0)]
        )
    };
    let file = format!("ts,device,key,value\n{}", String::from_iter((0..15_000).map(row)));
    let import = finished(&app.api, &post(&app.api, "", &file).await.expect(202)).await;
    let property = import["newProperties"][0].as_str().unwrap();
    assert_eq!(
        app.api.get("/products/thermo").await.expect(200)["properties"][property]["label"],
        "Flow rate"
    );
    for (device, count) in [("d1", 12_000), (&name, 3_000)] {
        let days = app
            .api
            .points(
                &format!("/products/thermo/devices/{device}"),
                &format!("{property}&every=1d&agg=count"),
            )
            .await;
        assert_eq!(days.iter().map(|(_, count)| count.as_i64().unwrap()).sum::<i64>(), count);
    }
}

#[tokio::test]
async fn an_export_that_is_imported_again_adds_nothing() {
    let (app, _) = TestApp::with_device().await;
    for note in ["=1+1", " padded\n", "two\r\nlines"] {
        let report = json!({"properties": {"note": note, "temp": 1.125, "count": 1_000}});
        app.api.post(&format!("{D1}/reports"), report).await.expect(200);
    }
    let export = app.api.get(&format!("{D1}/history.csv")).await.text;
    let import = finished(&app.api, &post(&app.api, "device=d1", &export).await.expect(202)).await;
    assert_eq!(import["alreadyStored"], import["raw"]);
    assert_eq!(app.api.points(D1, "note").await.len(), 3);
}

#[tokio::test]
async fn an_export_by_influxdbs_client_is_read_without_its_measurement() {
    let (app, _) = TestApp::with_product(json!({"learn": true})).await;
    let file = format!("name,time,device,temp\nclimate,{},d1,21.5\n", rfc3339(app.now() - HOUR_MS));
    assert_eq!(finished(&app.api, &post(&app.api, "", &file).await.expect(202)).await["done"], 1);
    assert_eq!(app.api.values(D1, "temp").await, json!([21.5]));
}
