//! A body as other systems write it gives the same result, or a message that names the cause.

use super::*;

const CSV: &str = "text/csv";
const XML: &str = "application/xml";
const JSON: &str = "application/json";

async fn checking(app: &TestApp) -> Consumer {
    let erp = Consumer::new(app, "erp", json!({})).await;
    let fields = json!([
        {"name": "lotId", "required": true}, {"name": "weight", "type": "number", "maximum": 5000}, {"name": "held", "type": "boolean", "default": "no"},
        {"name": "tags", "list": true}, {"name": "made", "type": "time"}, {"name": "site", "type": "object", "fields": [{"name": "name"}]},
    ]);
    erp.publish("lots", json!({"method": "POST", "steps": [{"name": "checked", "type": "validate", "list": true, "fields": fields}]})).await;
    erp
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

#[tokio::test]
async fn every_spelling_gives_the_same_result() {
    let app = started().await;
    let erp = checking(&app).await;
    let expected = json!([
        {"lotId": "007", "weight": 1200.5, "held": true, "tags": ["a", "b"], "made": "2026-03-01T08:00:00Z", "site": {"name": "Köln & Co"}},
        {"lotId": "8", "weight": 3, "held": false, "tags": null, "made": null, "site": null},
    ]);
    let csv = "lotId,weight,held,tags,made,site.name\n007,1200.5,true,\"a,b\",2026-03-01T08:00:00Z,Köln & Co\n8,3,,,,\n";
    let xml = "<lots>\n <lot><lotId>007</lotId><weight>1200.5</weight><held>true</held><tags>a</tags><tags>b</tags>\
               <made>2026-03-01T09:00:00+01:00</made><site><name>Köln &amp; Co</name></site></lot>\n <lot><lotId>8</lotId><weight>3</weight></lot>\n</lots>";
    let prefixed = r#"<?xml version="1.0"?><!DOCTYPE n:Lots SYSTEM "lots.dtd"><!-- export --><n:Lots xmlns:n="urn:erp" xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:schemaLocation="urn:erp lots.xsd">
        <n:Lot LOT_ID="007" n:Weight="1200.50" Held="1"><n:Tags><n:Tag>a</n:Tag><n:Tag> b </n:Tag></n:Tags><n:Made>1772352000</n:Made><n:Site><n:Name>K&#246;ln <![CDATA[&]]> Co</n:Name></n:Site></n:Lot>
        <n:Lot LOT_ID="8"><n:Weight i:type="n:kg">3</n:Weight><n:Made i:nil="true"/><n:Site/></n:Lot></n:Lots>"#;
    let spellings: Vec<(&str, Vec<u8>)> = vec![
        (JSON, expected.to_string().into()),
        (JSON, format!("\u{FEFF}{:#}", json!({"lots": expected})).replace('\n', "\r\n").into()),
        ("application/x-www-form-urlencoded", expected.to_string().replace("\"8\"", "8").replace("1200.5", "\"1200.5\"").into()),
        (CSV, csv.into()),
        (CSV, format!("\u{FEFF}{}", csv.replace('\n', "\r\n")).into()),
        (CSV, csv.replace('\n', "\r").into()),
        (CSV, utf16(csv)),
        ("text/csv; charset=ISO-8859-1", latin1(csv)),
        ("application/vnd.ms-excel", "Lots of March;;\n\nLot ID;WEIGHT;Held;Tags;Made;Site.Name\n007;1.200,5;YES;a|b;2026-03-01 08:00:00Z;Köln & Co\n;;;;;\n8;3\n\n".into()),
        ("text/tab-separated-values", "site.name\tlot_id\tweight\theld\ttags\tmade\nKöln & Co\t007\t1,200.5\tx\ta; b\t1772352000000\n\t8\t3\t0\t\t".into()),
        (XML, xml.into()),
        ("text/xml", format!("\u{FEFF}\r\n<?xml version='1.0' encoding='utf-16'?>{}", xml.replace('\n', "\r\n")).into()),
        (XML, utf16(xml)),
        (XML, latin1(&format!("<?xml version='1.0' encoding='ISO-8859-1'?>{xml}"))),
        (XML, xml.replace("<lots>", "<lots xmlns='urn:erp'>").replace("lot>", "item>").into()),
        (XML, prefixed.into()),
        (XML, xml.replace("<lots>", "<lots count='2'>").replace("<weight>", "<weight unit='kg'>").replace("<tags>", "<tags lang='en'>").into()),
        (JSON, json!({"total": 2, "lots": expected}).to_string().into()),
    ];
    for (content_type, body) in spellings {
        let (shown, reply) = (
            String::from_utf8_lossy(&body).into_owned(),
            erp.send("/lots", content_type, body).await,
        );
        assert_eq!(reply.text.parse::<Json>().unwrap(), expected, "{content_type}: {shown}");
    }
    for (content_type, one) in [
        (XML, "<lots><lot><lotId>8</lotId><weight>3</weight></lot></lots>"),
        (XML, "<lot lotId='8' weight='3'/>"),
        (JSON, r#"{"lotId": 8, "weight": 3}"#),
    ] {
        assert_eq!(erp.send("/lots", content_type, one).await.expect(200), json!([expected[1]]));
    }
    for (content_type, none) in [(XML, "<lots/>"), (CSV, "lotId,weight\n"), (JSON, "[]")] {
        assert_eq!(erp.send("/lots", content_type, none).await.expect(200), json!([]), "{none}");
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_with_its_cause() {
    let app = started().await;
    let (erp, upstream) = (checking(&app).await, Upstream::obliging().await);
    let external =
        format!("<!DOCTYPE l [<!ENTITY x SYSTEM '{}/x'>]><l><lotId>&x;</lotId></l>", upstream.url);
    let cases: Vec<(&str, Vec<u8>, &str)> = vec![
        (JSON, "".into(), "the body is required"),
        (JSON, "lotId\n1".into(), "if it is XML or CSV, say so"),
        (JSON, "[".repeat(100_000).into(), "recursion limit"),
        (
            JSON,
            r#"[{"lotId": 1}, {"weight": 2}]"#.into(),
            "lotId in item 2 of the body is required",
        ),
        (
            JSON,
            r#"[{"lotId": 1, "weight": 5001}]"#.into(),
            "weight in item 1 of the body is \"5001\": use 5000 or less",
        ),
        (
            JSON,
            r#"[{"lotId": 1, "disabled": true}]"#.into(),
            "has the field \"disabled\", which is none of lotId, weight",
        ),
        (JSON, r#"[{"lotId": 1, "LOT_ID": 2}]"#.into(), "which mean the same"),
        (CSV, "lotId;weight\n1;1.200\n".into(), "decimals or for thousands"),
        (CSV, "lotId,weight\n1,2,3\n".into(), "line 2 of the body: it has more cells"),
        (
            CSV,
            "lotId,made\n1,2026-03-01 08:00\n".into(),
            "has no offset, and the consumer has no timeZone",
        ),
        (CSV, "lotId\n\"open\n".into(), "never closed"),
        (CSV, "1,2\n3,4\n".into(), "no header with any of lotId"),
        (CSV, latin1("lotId\nKöln\n"), "not UTF-8 text: name its charset"),
        (XML, "<l>\n<lotId>1</l>".into(), "on line 2"),
        (XML, "<l><lotId>1</lotId>".into(), "<l> is never closed"),
        (XML, "<a>".repeat(100_000).into(), "nested over 64 deep"),
        (XML, "<l><lotId>&nbsp;</lotId></l>".into(), "the entity \"nbsp\""),
        (
            XML,
            "<!DOCTYPE l [<!ENTITY a 'aa'><!ENTITY b '&a;&a;'>]><l><lotId>&b;</lotId></l>".into(),
            "entities, which are never expanded",
        ),
        (
            XML,
            "<l><lotId>1</lotId><weight decimals='1'/></l>".into(),
            "weight in item 1 of the body",
        ),
        (CSV, "lotId,made\n1,20260105\n".into(), "not in this century"),
        (CSV, "lotId,made\n1,20260105103000\n".into(), "not in this century"),
        (CSV, "lotId,made\n1,46027.5\n".into(), "not in this century"),
        (XML, external.into(), "entities, which are never expanded"),
    ];
    for (content_type, body, mentions) in cases {
        erp.send("/lots", content_type, body).await.expect_problem(400, mentions);
    }
    assert!(upstream.take_uris().is_empty());
}

#[tokio::test]
async fn fields_and_texts_reach_their_stated_limits() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let nested = |depth| {
        let inside = |inner, _| json!({"name": "a", "type": "object", "fields": [inner]});
        let field = (1..depth).fold(json!({"name": "a"}), inside);
        json!({"method": "POST", "steps": [{"name": "only", "type": "validate", "fields": [field]}]})
    };
    erp.publish("deep", nested(8)).await;
    erp.try_to_publish("deeper", nested(9)).await.expect_problem(400, "nested 8 deep");

    let stop =
        json!({"name": "only", "type": "stop", "status": 410, "message": "No {$params.lot}"});
    erp.publish("lot", json!({"parameters": [{"name": "lot"}], "steps": [stop]})).await;
    let asking = async |bytes| erp.get(&format!("/lot?lot={}", "x".repeat(bytes))).await;
    asking(4_096).await.expect_problem(410, "No xx");
    asking(4_097).await.expect_problem(400, "longer than 4096 bytes");
}

#[tokio::test]
async fn an_answer_is_in_the_format_that_is_asked_for_or_set() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let mut endpoint =
        program(r#"[{name: "=1+1", level: -2.5, "in use": null}, {name: "a<b;c", tags: ["x"]}]"#);
    endpoint["answer"] = json!({"root": "tanks", "item": "tank", "separator": ";"});
    erp.publish("tanks", endpoint.clone()).await;
    let asking = |accept| Reply::to(erp.request(Method::GET, "/tanks").header("accept", accept));
    assert_eq!(
        asking("*/*").await.text,
        r#"[{"name":"=1+1","level":-2.5,"in use":null},{"name":"a<b;c","tags":["x"]}]"#
    );
    let csv = "name;level;in use;tags\r\n'=1+1;-2.5;;\r\n\"a<b;c\";;;x\r\n";
    assert_eq!(asking(CSV).await.text, csv);
    assert_eq!(erp.get("/tanks?format=csv").await.text, csv);
    let xml = asking(XML).await;
    assert_eq!(xml.header("content-type"), "application/xml; charset=utf-8");
    let inside = r#"<tank><name>=1+1</name><level>-2.5</level><in_x0020_use xsi:nil="true"></in_x0020_use></tank><tank><name>a&lt;b;c</name><tags><tank>x</tank></tags></tank></tanks>"#;
    assert!(xml.text.trim_end().ends_with(inside), "{}", xml.text);
    endpoint["answer"]["format"] = "csv".into();
    erp.publish("tanks", endpoint).await;
    assert_eq!(asking(JSON).await.text, csv);
}

#[tokio::test]
async fn only_a_cell_is_split_into_a_list_and_a_foreign_item_is_not_ignored() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let fields =
        json!([{"name": "names", "list": true}, {"name": "sizes", "type": "number", "list": true}]);
    erp.publish("lists", json!({"method": "POST", "steps": [{"name": "checked", "type": "validate", "ignoreOthers": true, "fields": fields}]})).await;
    for (content_type, body, expected) in [
        (
            XML,
            "<r><names>Yeast, dry</names><more/></r>",
            json!({"names": ["Yeast, dry"], "sizes": null}),
        ),
        (CSV, "names;sizes\na, b;1,5", json!({"names": ["a", "b"], "sizes": [1.5]})),
    ] {
        assert_eq!(erp.send("/lists", content_type, body).await.expect(200), expected);
    }
    erp.post("/lists", json!({"other": 1})).await.expect_problem(400, "none of names, sizes");
}
