use super::*;

async fn import(api: &Api, key: &str, file: impl Into<Vec<u8>>) -> Reply {
    Reply::to(
        api.request(reqwest::Method::POST, &format!("/product-imports?key={key}"))
            .body(file.into()),
    )
    .await
}

#[tokio::test]
async fn every_template_makes_a_product() {
    let app = TestApp::start().await;
    let templates = app.api.list("", "product-templates").await;
    assert!(templates.len() >= 5);
    for template in templates {
        app.api.post("/products", template).await.expect(201);
    }
}

#[tokio::test]
async fn a_model_as_people_save_it_gives_the_same_product() {
    let app = TestApp::start().await;
    let properties = json!({
        "temp": {"type": "float", "unit": "°C", "min": -40.5},
        "valve": {"type": "enum", "values": ["open", "closed"], "writable": true},
    });
    let exported =
        serde_json::to_string_pretty(&json!({"key": "other", "properties": properties})).unwrap();
    let in_utf16 = |text: &str| {
        Vec::from_iter(
            "\u{FEFF}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes),
        )
    };
    let files: [Vec<u8>; 6] = [
        exported.clone().into(),
        format!("\u{FEFF}\r\n{}", exported.replace('\n', "\r\n")).into(),
        in_utf16(&exported),
        "name,type,unit,min,values,writable\ntemp,float,°C,-40.5,,\nvalve,enum,,,\"open, closed\",true\n".into(),
        "Thermostat model;;\r\n\r\nProperty;TYPE;Unit;Minimum;Values;Writable\r\ntemp;Float;°C;-40,5;;no\r\n;;;\r\nvalve;ENUM;;;open,closed;Yes".into(),
        in_utf16("Type\tName\tUnit\tMin\tValues\tWritable\rfloat\ttemp\t°C\t-40.5\renum\tvalve\t\t\topen|closed\tx\r"),
    ];
    for (place, file) in files.into_iter().enumerate() {
        assert_eq!(
            import(&app.api, &format!("p{place}"), file).await.expect(200)["properties"],
            properties,
            "{place}"
        );
    }
}

#[tokio::test]
async fn a_models_other_numbers_say_which_mark_sets_off_thousands() {
    let app = TestApp::start().await;
    for file in [
        "name;type;max;scale\na;float;100.000;0,125",
        "name;type;max;scale\na;float;100,000;0.125",
        "name,type,max,scale\na,float,100000.000,0.125",
    ] {
        let model = import(&app.api, "p", file).await.expect(200);
        assert_eq!(
            model["properties"]["a"],
            json!({"type": "float", "max": 1e5, "scale": 0.125}),
            "{file}"
        );
    }
}

#[tokio::test]
async fn a_bad_model_names_its_cause_and_changes_nothing() {
    let (app, _) = TestApp::with_device().await;
    for (file, cause) in [
        (&b"{\"properties\": {\n\"a\": {\"type\": \"int\"},\n}}"[..], "line 3"),
        (b"{\"properties\": {\"a\": {\"type\": \"Float\"}}}", "expected one of `float`"),
        (b"name,type\na,number", "line 2: the type is \"number\""),
        (b"name;type;max\na;int;1,500", "thousands"),
        (b"name;type;max\na;int;1.500", "thousands"),
        (b"name,type,colour\na,int,red", "\"colour\""),
        (b"name,type\na,int\na,int", "line 3"),
        (b"name,type,unit\na,int,\xB0C", "UTF-8"),
        (b"name,label\na,b", "name and type columns"),
    ] {
        import(&app.api, "thermo", file).await.expect_problem(400, cause);
    }
    import(&app.api, "thermo&new=true", "name,type\na,int").await.expect_problem(409, "taken");
    assert_eq!(
        app.api.get("/products/thermo").await.expect(200)["properties"]["count"]["type"],
        "int"
    );
    let replaced = import(&app.api, "thermo", "name,type\na,int").await.expect(200);
    assert_eq!(
        (&replaced["name"], &replaced["properties"]),
        (&json!("Thermostat"), &json!({"a": {"type": "int"}}))
    );
}
