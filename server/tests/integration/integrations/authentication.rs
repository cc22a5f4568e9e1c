use std::process::Stdio;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::*;

const AUDIENCE: &str = "urn:muster:erp";

/// `oidc-provider`, in Node.js.
struct Issuer {
    url: String,
    lines: Lines<BufReader<ChildStdout>>,
    process: Child,
}

impl Issuer {
    async fn start() -> Self {
        let mut command = Command::new("node");
        command
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../end2end/support/issuer.mjs"))
            .kill_on_drop(true);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut issuer = Self {
            url: String::new(),
            lines: BufReader::new(process.stdout.take().unwrap()).lines(),
            process,
        };
        issuer.until_ready().await;
        issuer
    }

    async fn until_ready(&mut self) {
        while let Some(line) = self.lines.next_line().await.unwrap() {
            if let Some(url) = line.strip_prefix("ready ") {
                return self.url = url.into();
            }
        }
        panic!("oidc-provider did not start");
    }

    async fn rotate(&mut self, how: &str) {
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{how}\n").as_bytes())
            .await
            .unwrap();
        self.until_ready().await;
    }

    async fn token(&self, audience: &str, scope: &str) -> String {
        let request = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap()
            .post(format!("{}/token", self.url));
        let form = [("grant_type", "client_credentials"), ("resource", audience), ("scope", scope)];
        Reply::to(request.basic_auth("erp", Some("secret")).form(&form)).await.expect(200)["access_token"].as_str().unwrap().into()
    }
}

async fn trusting(app: &TestApp, issuer: &Issuer, upstreams: Json) -> Consumer {
    let oauth = json!({"issuer": issuer.url, "audience": AUDIENCE, "scopes": ["stock"]});
    let erp = Consumer::new(
        app,
        "erp",
        json!({"authentication": {"oauth": oauth}, "upstreams": upstreams}),
    )
    .await;
    erp.publish("who", program("[$caller.by, $caller.name, $caller.claims.scope]")).await;
    erp
}

impl Consumer {
    async fn with_token(&self, path: &str, token: &str) -> Reply {
        Reply::to(self.anonymous(Method::GET, path).bearer_auth(token)).await
    }
}

#[tokio::test]
async fn tokens_of_the_issuer_work_and_expired_foreign_and_unsigned_ones_do_not() {
    let (app, (issuer, stranger)) =
        (started().await, tokio::join!(Issuer::start(), Issuer::start()));
    let (erp, token) =
        (trusting(&app, &issuer, json!([])).await, issuer.token(AUDIENCE, "stock other").await);
    assert_eq!(
        erp.with_token("/who", &token).await.expect(200),
        json!(["token", "erp", "stock other"])
    );

    let [head, claims, signature] = Vec::from_iter(token.split('.'))[..] else { panic!("{token}") };
    let changed = |part: &str, key: &str, value: &str| {
        let mut json: Json = serde_json::from_slice(&BASE64.decode(part).unwrap()).unwrap();
        json[key] = value.into();
        BASE64.encode(json.to_string())
    };
    let foreign = stranger.token(AUDIENCE, "stock").await;
    for (bad, mentions) in [
        (foreign.clone(), "not signed by the issuer"),
        (format!("{head}.{}", foreign.split_once('.').unwrap().1), "not signed by the issuer"),
        (issuer.token("urn:another", "stock").await, "not for the audience"),
        (format!("{}.{claims}.", changed(head, "alg", "none")), "not a signed JWT"),
        (format!("{head}.{claims}."), "not signed by the issuer"),
        (
            format!("{}.{claims}.{signature}", changed(head, "alg", "HS256")),
            "not signed by the issuer",
        ),
        (
            format!("{head}.{}.{signature}", changed(claims, "sub", "admin")),
            "not signed by the issuer",
        ),
        ("opaque".into(), "not a signed JWT"),
    ] {
        let refused = erp.with_token("/who", &bad).await;
        assert_eq!(refused.header("www-authenticate"), "Bearer error=\"invalid_token\"");
        refused.expect_problem(401, mentions);
    }
    erp.with_token("/who", &issuer.token(AUDIENCE, "other").await)
        .await
        .expect_problem(403, "lacks the scope \"stock\"");
    app.clock.advance(3_700_000);
    erp.with_token("/who", &token).await.expect_problem(401, "has expired");
}

#[tokio::test]
async fn keys_rotate_and_outlast_the_issuers_downtime() {
    let (app, mut issuer) = (started().await, Issuer::start().await);
    let (erp, old) =
        (trusting(&app, &issuer, json!([])).await, issuer.token(AUDIENCE, "stock").await);
    erp.with_token("/who", &old).await.expect(200);
    issuer.rotate("add").await;
    app.clock.advance(5_000);
    erp.with_token("/who", &issuer.token(AUDIENCE, "stock").await).await.expect(200);
    erp.with_token("/who", &old).await.expect(200);

    issuer.rotate("replace").await;
    let new = issuer.token(AUDIENCE, "stock").await;
    app.clock.advance(300_000);
    erp.with_token("/who", &old).await.expect(401);
    issuer.process.kill().await.unwrap();
    app.api.post("/consumers/erp/keys", json!({"name": "spare"})).await.expect(201);
    app.clock.advance(300_000);
    erp.with_token("/who", &new).await.expect(200);
    erp.with_token("/who", &old).await.expect_problem(503, "cannot be fetched");
}

#[tokio::test]
async fn a_token_is_passed_only_where_that_is_set_and_a_key_never() {
    let (app, issuer, upstream) =
        (started().await, Issuer::start().await, Upstream::obliging().await);
    let upstreams = json!([{"name": "trusted", "url": upstream.url, "passToken": true}, {"name": "plain", "url": upstream.url}]);
    let (erp, token) =
        (trusting(&app, &issuer, upstreams).await, issuer.token(AUDIENCE, "stock").await);
    erp.publish("both", json!({"steps": (["trusted", "plain"].map(|name| json!({"name": name, "type": "call", "upstream": name})))})).await;
    erp.with_token("/both", &token).await.expect(200);
    erp.with_token("/both", &erp.key).await.expect(200);
    let sent = Vec::from_iter(
        upstream.take_calls().iter().map(|call| call.headers.get("authorization").cloned()),
    );
    assert_eq!(sent, [Some(format!("Bearer {token}").parse().unwrap()), None, None, None]);
}

#[tokio::test]
async fn keys_in_each_mode() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    erp.publish("who", program("$caller.name")).await;
    let who = || erp.anonymous(Method::GET, "/who");
    for (mode, expected) in [
        ("required", json!(["main", "main", "main", 401, 401, 401, 401])),
        ("optional", json!(["main", "main", "main", null, 401, 401, 200])),
        ("none", json!([null, null, null, null, null, null, 200])),
    ] {
        app.api.put(&erp.path, json!({"authentication": {"mode": mode}})).await.expect(200);
        let good = [
            who().header("x-api-key", &erp.key),
            who().bearer_auth(&erp.key),
            who().basic_auth("any", Some(&erp.key)),
        ];
        let mut found = Vec::new();
        for request in good.into_iter().chain([
            who(),
            who().header("x-api-key", "mx_wrong"),
            who().bearer_auth("other"),
        ]) {
            let reply = Reply::to(request).await;
            found.push(if reply.status == 200 { reply.expect(200) } else { reply.status.into() });
        }
        found.push(Reply::to(erp.anonymous(Method::GET, "/openapi.json")).await.status.into());
        assert_eq!(json!(found), expected, "{mode}");
    }
    app.api.put(&erp.path, json!({"authentication": {"openDocs": true}})).await.expect(200);
    for path in ["/openapi.json", "/docs", "/soap?wsdl"] {
        Reply::to(erp.anonymous(Method::GET, path)).await.expect(200);
    }
    Reply::to(erp.anonymous(Method::POST, "/soap")).await.expect(401);
    app.api.delete("/consumers/erp/keys/1").await.expect(204);
    erp.get("/who").await.expect_problem(401, "revoked");
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = named(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
async fn client_certificates_in_the_optional_and_the_required_mode() {
    let (folder, plant, stranger) =
        (tempfile::tempdir().unwrap(), authority("plant"), authority("stranger"));
    let file = |name: &str| folder.path().join(name);
    let mut expired = named("mes-1");
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (name, params, issuer) in [
        ("server", named("localhost"), &plant),
        ("good", named("mes-1"), &plant),
        ("unlisted", named("mes-2"), &plant),
        ("expired", expired, &plant),
        ("foreign", named("mes-1"), &stranger),
    ] {
        let key = KeyPair::generate().unwrap();
        std::fs::write(
            file(name),
            params.signed_by(&key, issuer).unwrap().pem() + &key.serialize_pem(),
        )
        .unwrap();
    }
    std::fs::write(file("authority"), plant.pem()).unwrap();
    let options = Options {
        consumers_tls: Some("0".into()),
        https: Some(false),
        tls_cert: Some(file("server")),
        tls_key: Some(file("server")),
        ..local()
    };
    let app = TestApp::with_options(options).await;
    let (mes, port) =
        (Consumer::new(&app, "mes", json!({})).await, app.server.consumers_tls.unwrap().port());
    mes.publish("who", program("$caller.name")).await;
    let curl = async |certificate: &str, path: &str, version: &str| {
        let mut command = Command::new("curl");
        command
            .args([
                "--silent",
                "--noproxy",
                "*",
                "--write-out",
                " %{http_code}",
                "--tls-max",
                version,
                "--cacert",
            ])
            .arg(file("authority"));
        command.args(
            ["--cert".into(), file(certificate)].into_iter().filter(|_| !certificate.is_empty()),
        );
        String::from_utf8(
            command.arg(format!("https://localhost:{port}{path}")).output().await.unwrap().stdout,
        )
        .unwrap()
    };
    for (mode, with_none) in
        [("optional", "null 200"), ("required", "a client certificate on port")]
    {
        let certificate = json!({"authority": plant.pem(), "subjects": ["mes-1"]});
        app.api
            .put(&mes.path, json!({"authentication": {"mode": mode, "certificate": certificate}}))
            .await
            .expect(200);
        for (certificate, version, mentions, status) in [
            ("good", "1.3", "\"mes-1\"", "200"),
            ("good", "1.2", "\"mes-1\"", "200"),
            ("", "1.3", with_none, if mode == "optional" { "200" } else { "401" }),
            ("unlisted", "1.3", "is not let in", "403"),
            ("expired", "1.3", "has expired", "401"),
            ("foreign", "1.3", "not from an authority", "401"),
        ] {
            let said = curl(certificate, "/x/mes/who", version).await;
            assert!(
                said.contains(mentions) && said.ends_with(status),
                "{mode}, {certificate}: {said}"
            );
        }
    }
    assert!(
        curl("good", "/x/mes/soap?wsdl", "1.3")
            .await
            .contains(&format!("https://localhost:{port}/x/mes/soap"))
    );
    for path in ["/login", "/api/v1/openapi.json", "/metrics"] {
        assert_eq!(curl("good", path, "1.3").await, " 404");
    }
    let pasted = json!({"authentication": {"certificate": {"authority": "plant"}}});
    app.api.put(&mes.path, pasted).await.expect_problem(400, "BEGIN CERTIFICATE");
}
