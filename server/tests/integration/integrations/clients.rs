//! Real clients and checkers, which know only a consumer's documents.

use tokio::process::Command;

use super::*;

async fn output(command: &mut Command) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = command
        .current_dir(&folder)
        .env("NO_PROXY", "*")
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    text
}

async fn furnished(app: &TestApp) -> Consumer {
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"temp": 21.5}})).await.expect(200);
    let settings = json!({"scope": {"write": true}, "limits": {"requestsPerMinute": 1_000_000, "timeoutSeconds": 120}});
    let (erp, d1) =
        (Consumer::new(app, "erp", settings).await, json!({"product": "thermo", "name": "d1"}));
    for (name, trial) in [
        ("equipmentState", json!({})),
        ("currentValues", json!({"parameters": d1})),
        (
            "hourlyMeans",
            json!({"parameters": {"product": "thermo", "name": "d1", "property": "temp"}}),
        ),
        (
            "createDevices",
            json!({"parameters": {"product": "thermo"}, "body": r#"[{"name": "new"}]"#}),
        ),
        (
            "submitReadings",
            json!({"parameters": {"product": "thermo"}, "body": r#"[{"name": "d1", "property": "temp", "value": 1}]"#}),
        ),
        ("setTarget", json!({"parameters": d1, "body": r#"{"target": 1}"#})),
    ] {
        erp.publish_tried(name, template(name), trial).await;
    }
    let mut typed = program("$params");
    typed["method"] = "DELETE".into();
    typed["path"] = "/devices/{kind}".into();
    typed["parameters"] = json!([
        {"name": "kind", "values": ["a<", "b"]}, {"name": "ids", "type": "integer", "list": true},
        {"name": "since", "type": "time", "description": "<&>"}, {"name": "X-Full", "in": "header", "type": "boolean"},
    ]);
    erp.publish_tried("typed", typed, json!({"parameters": {"kind": "b", "ids": "1", "since": "2026-01-01T00:00:00Z", "X-Full": "1"}})).await;
    erp.publish("untried", program("\"text\"")).await;
    erp
}

#[tokio::test]
async fn zeep_calls_each_kind_of_operation_in_both_versions() {
    let app = started().await;
    let erp = furnished(&app).await;
    // The answer gains a field that its WSDL lacks.
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"hum": 40}})).await.expect(200);
    for (port, sender) in [("Soap11", "soap:Client"), ("Soap12", "soap:Sender")] {
        let calls = json!([
            [port, "currentValues", {"product": "thermo", "name": "d1"}],
            [port, "createDevices", {"product": "thermo", "body": [{"name": port, "label": "<é>", "tags": ["a", "b"]}]}],
            [port, "equipmentState", {"line": "a"}],
            [port, "typed", {"kind": "a<", "ids": [1, 2], "since": "2026-01-01T01:00:00+01:00", "X-Full": false}],
            [port, "untried", {}],
            [port, "currentValues", {"product": "thermo", "name": "d2"}],
            [port, "hourlyMeans", {"product": "thermo", "name": "d1", "property": "temp", "hours": 0}],
        ]);
        let script =
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/integrations/soap_client.py");
        let results = output(Command::new("python3").args([
            script,
            &format!("{}/soap?wsdl", erp.url),
            &erp.key,
            &calls.to_string(),
        ]))
        .await;
        let results: Json = results.parse().unwrap();
        assert_eq!(results[0], json!({"device": "d1", "temp": 21.5}));
        assert_eq!(results[1][0]["username"], format!("thermo.{port}"));
        assert_eq!(results[2][0]["equipment"][0]["label"], "<é>");
        assert_eq!(
            results[3],
            json!({"kind": "a<", "ids": [1, 2], "since": "2026-01-01T00:00:00+00:00", "X-Full": false})
        );
        assert_eq!(results[4], "text");
        assert_eq!(
            results[5],
            json!({"fault": sender, "message": "there is no device \"thermo.d2\"", "status": 404})
        );
        assert_mentions(&results[6]["message"], "the parameter hours");
    }
}

#[tokio::test]
async fn faults_are_as_each_version_of_soap_has_them() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    erp.publish("broken", program("error")).await;
    erp.publish("fine", program("1")).await;
    let versions = [
        ("text/xml", "http://schemas.xmlsoap.org/soap/envelope/"),
        ("application/soap+xml; action=\"a\"", "http://www.w3.org/2003/05/soap-envelope"),
    ];
    for (version, (content_type, namespace)) in versions.into_iter().enumerate() {
        let envelope = |inside: &str| {
            format!(
                "\u{FEFF}<E:Envelope xmlns:E='{namespace}' xmlns:o='urn:muster:erp'>\r\n{inside}</E:Envelope>"
            )
        };
        let senders = [(500, "soap:Client<"), (400, "soap:Sender<")];
        for (request, expected) in [
            (
                envelope("<E:Header><o:trace/></E:Header><E:Body><o:fine/></E:Body>"),
                [(200, "<result>1</result>"); 2],
            ),
            (
                envelope("<E:Body><o:broken/></E:Body>"),
                [(500, "soap:Server<"), (500, "soap:Receiver<")],
            ),
            (envelope("<E:Body><o:other/></E:Body>"), senders),
            (envelope("<E:Body><o:fine><o:extra>1</o:extra></o:fine></E:Body>"), senders),
            (envelope("<E:Body/>"), senders),
            ("not XML".into(), senders),
            (
                envelope(
                    "<E:Header><o:Security E:mustUnderstand='1'/></E:Header><E:Body><o:fine/></E:Body>",
                ),
                [(500, "soap:MustUnderstand<"); 2],
            ),
            ("<Envelope xmlns='urn:other'/>".into(), [(500, "soap:VersionMismatch<"); 2]),
        ] {
            let (reply, (status, mentions)) =
                (erp.send("/soap", content_type, request.clone()).await, expected[version]);
            assert!(
                reply.status == status
                    && reply.text.contains(mentions)
                    && reply.text.contains(namespace),
                "{request} gave {}: {}",
                reply.status,
                reply.text
            );
            assert!(
                reply.header("content-type").starts_with(content_type.split(';').next().unwrap())
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_openapi_document_validates_and_schemathesis_finds_no_crash() {
    let app = started().await;
    let (erp, file) =
        (furnished(&app).await, tempfile::NamedTempFile::with_suffix(".json").unwrap());
    std::fs::write(&file, erp.get("/openapi.json").await.text).unwrap();
    output(Command::new("openapi-spec-validator").arg(file.path())).await;
    let mut command = Command::new("schemathesis");
    command.arg("run").arg(file.path()).args([
        "--url",
        &erp.url,
        "--header",
        &format!("X-API-Key: {}", erp.key),
        "--seed",
        "1",
        "--max-examples",
        "25",
    ]);
    command.args(["--checks", "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"]);
    output(command.args([
        "--phases",
        "coverage,fuzzing",
        "--suppress-health-check",
        "all",
        "--request-timeout",
        "120",
    ]))
    .await;
    assert!(erp.log("limit=1").await[0]["id"].as_u64().unwrap() > 200);
}
