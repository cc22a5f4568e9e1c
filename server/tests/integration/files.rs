//! Importing and exporting CSV.

use muster_model::{people::Role, time::HOUR_MS};
use reqwest::Method;

use crate::harness::*;

async fn import(api: &Api, query: &str, file: impl Into<Vec<u8>>) -> Reply {
    Reply::to(
        api.request(Method::POST, &format!("/products/thermo/devices/import?{query}"))
            .body(file.into()),
    )
    .await
}

async fn fleet(api: &Api) -> Json {
    let devices = api.list("", "devices").await.into_iter();
    devices
        .map(|device| json!([device["name"], device["label"], device["tags"], device["via"]]))
        .collect()
}

async fn an_import_creates_and_updates_all_or_nothing_and_its_credentials_work(on: On) {
    let (app, _) = on.with_device().await;
    let good = "name,label,tags,gateway,via,colour\n0042,Hall,\"a, b\",,thermo.gw,red\n42,,,,\ngw,Roof,,yes,\nd1,Old,,,thermo.gw\n";
    let bad = format!("{good}Pump #2\n42\nx,,,,thermo.42\ny,,,maybe\n");
    let preview = import(&app.api, "preview=true", bad.clone()).await.expect(200);
    let errors = preview["errors"].as_array().unwrap();
    for (place, cause) in
        ["use only letters", "on line 3 too", "via names thermo.42", "write true or false"]
            .into_iter()
            .enumerate()
    {
        assert_eq!(errors[place]["line"], place + 6);
        assert_mentions(&errors[place]["message"], cause);
    }
    assert_eq!(
        (&preview["devices"][0]["credentials"], &preview["ignoredColumns"]),
        (&Json::Null, &json!(["colour"]))
    );
    import(&app.api, "", bad).await.expect_problem(400, "nothing was imported: line 6");
    assert_eq!(fleet(&app.api).await, json!([["d1", "", [], null]]));

    let done = import(&app.api, "", good).await.expect(200);
    assert_eq!([&done["created"], &done["updated"], &done["unchanged"]], [3, 1, 0]);
    let expected = json!([
        ["0042", "Hall", ["a", "b"], "thermo.gw"],
        ["42", "", [], null],
        ["d1", "Old", [], "thermo.gw"],
        ["gw", "Roof", [], null]
    ]);
    assert_eq!(fleet(&app.api).await, expected);
    assert_eq!(app.api.list("", "devices?search=hall").await.len(), 1);

    // A gateway may still deliver the backlog of a child that an import has moved.
    import(&app.api, "", "name,via\nd1,\n").await.expect(200);
    let mut issued = done["devices"][2]["credentials"].clone();
    (issued["productKey"], issued["name"]) = ("thermo".into(), "gw".into());
    let mut gateway = app.connect(&Login::from(issued)).await;
    gateway
        .ask(json!({"id": 1, "records": [{"deviceId": "d1", "properties": {"temp": 20}}]}))
        .await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
}

async fn an_export_of_many_devices_imports_again_with_no_change(on: On) {
    let (app, _) = on.with_device().await;
    app.api
        .patch(D1, json!({"label": "=cmd|' /c calc'!A1", "tags": ["a,b", "ü\"x"]}))
        .await
        .expect(200);
    let names = (0..1_100).map(|number| format!("n{number}\n"));
    assert_eq!(
        import(&app.api, "preview=true", format!("name\n{}", String::from_iter(names)))
            .await
            .expect(200)["created"],
        1_100
    );
    import(&app.api, "", "name\n-x\n").await.expect(200);
    let file = app.api.get("/devices.csv").await.text;
    let rows = "thermo,'-x,,,false,,offline,\nthermo,d1,'=cmd|' /c calc'!A1,\"a,b, ü\"\"x\",false,,offline,\n";
    assert_eq!(
        file,
        format!("\u{FEFF}product,name,label,tags,gateway,via,status,lastSeen\n{rows}")
    );
    assert_eq!(import(&app.api, "", file).await.expect(200)["unchanged"], 2);
}

async fn history_exports_whole_with_explicit_offsets_and_text_as_text(on: On) {
    let (app, _) = on.with_device().await;
    let first_ms = app.now() / HOUR_MS * HOUR_MS - HOUR_MS;
    let first = json!({"timestamp": first_ms, "properties": {"temp": -5.5, "note": "=1+1\n\"x\"", "config": {"a": 1}}});
    app.api.post(&format!("{D1}/reports"), first).await.expect(200);
    for start in (1..20_001).step_by(5_000) {
        let records = (start..start + 5_000).map(
            |count| json!({"timestamp": first_ms + count / 3 + 1, "properties": {"count": count}}),
        );
        app.api
            .post(&format!("{D1}/reports"), json!({"records": Json::from_iter(records)}))
            .await
            .expect(200);
    }
    until(0, async || app.api.metric("muster_history_lag_entries").await).await;
    let export = async |query: String| app.api.get(&format!("{D1}/history.csv?{query}")).await;
    let header = "\u{FEFF}time,config,count,hum,limit,note,target,temp,valve\n";
    for (zone, hours) in [("UTC", 0), ("Asia/Tokyo", 9)] {
        let time = muster_model::time::rfc3339(first_ms + hours * HOUR_MS)
            .replace('Z', &format!(".000+0{hours}:00"));
        let row = format!("{time},\"{{\"\"a\"\":1}}\",,,,\"'=1+1\n\"\"x\"\"\",,-5.5,\n");
        assert_eq!(
            export(format!("to={}&tz={zone}", first_ms + 1)).await.text,
            format!("{header}{row}")
        );
    }
    let rest = export(format!("from={}", first_ms + 1)).await.text;
    let mut counts = Vec::from_iter(
        rest.lines().skip(1).map(|row| row.split(',').nth(2).unwrap().parse::<i64>().unwrap()),
    );
    counts.sort_unstable();
    assert!(counts.into_iter().eq(1..=20_000));
    export("tz=Mars".into()).await.expect_problem(400, "IANA");
}

on_both_stacks!(
    an_import_creates_and_updates_all_or_nothing_and_its_credentials_work,
    an_export_of_many_devices_imports_again_with_no_change,
    history_exports_whole_with_explicit_offsets_and_text_as_text,
);

#[tokio::test]
async fn a_device_list_gives_the_same_result_however_it_was_saved() {
    let (app, _) = TestApp::with_device().await;
    for file in [
        "name,label,tags\nk1,Küche,\"a,b\"\n",
        "\u{FEFF}sep=;\r\nDevice\r\nName;Site A\r\n\r\nDEVICE NAME; Label ;TAGS\r\n;;\r\nk1;Küche;a, b\r\n",
        "Tags\tlabel\tDevice ID\ra|b\tKüche\tk1",
    ] {
        let device = &import(&app.api, "preview=true", file).await.expect(200)["devices"];
        assert_eq!(
            json!([device[0]["name"], device[0]["label"], device[0]["tags"], device[1]]),
            json!(["k1", "Küche", ["a", "b"], null])
        );
    }
    let many = format!("name\n{}", "x\n".repeat(10_001));
    import(&app.api, "", "name,gateway,via\nc,,thermo.g2\ng1,true,\ng2,true,thermo.g1\ng3,true,\n")
        .await
        .expect(200);
    assert_eq!(import(&app.api, "", "name,label,via\nc\n").await.expect(200)["unchanged"], 1);
    let cases: [(&[u8], &str); 7] = [
        (b"name,gateway,via\ng3,false,thermo.g1\nc,,thermo.g3\n", "line 2: it must stay a gateway"),
        (b"name,notes\na,\"north wall\nb,x\n", "line 2 of the file opens a quote"),
        (b"k1,Hall\n", "no header with a name"),
        (b"name\nK\xFCche\n", "UTF-8"),
        (b"", "empty"),
        (b"name,device\na,b\n", "mean the same"),
        (many.as_bytes(), "split it"),
    ];
    for (file, cause) in cases {
        import(&app.api, "", file).await.expect_problem(400, cause);
    }
}

#[tokio::test]
async fn an_export_has_every_page_of_the_list_and_the_web_apps_files_need_their_roles() {
    let (app, _) = TestApp::with_device().await;
    import(
        &app.api,
        "",
        format!("name\n{}", String::from_iter((0..2_100).map(|number| format!("n{number}\n")))),
    )
    .await
    .expect(200);
    assert_eq!(app.api.get("/devices.csv?search=n").await.text.lines().count(), 2_101);
    let (viewer, operator) = (
        Browser::signed_in(&app, Role::Viewer).await,
        Browser::signed_in(&app, Role::Operator).await,
    );
    for (browser, exported, imported) in
        [(Browser::new(&app), 401, 401), (viewer, 200, 403), (operator, 200, 200)]
    {
        browser.open("/ui/devices.csv").await.expect(exported);
        browser.open("/ui/history.csv?device=thermo.d1").await.expect(exported);
        let upload = browser
            .request(Method::POST, "/ui/import?product=thermo")
            .header("origin", &app.api.origin);
        Reply::to(upload.body("name\nk1\n")).await.expect(imported);
    }
}
