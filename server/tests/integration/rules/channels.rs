//! What each kind of channel sends, checked as its receiver would.

use aws_lc_rs::{aead, agreement, hmac, signature};
use base64::prelude::*;
use muster_model::people::Role;

use super::*;

/// Markup, a mention, a template's placeholder and a header of its own.
const HOSTILE: &str = "<b>*é*</b> <!channel> & \"{to}\"\r\nBcc: x@example.org";
const TAMED: &str = "<b>*é*</b> <!channel> & \"{to}\"  Bcc: x@example.org";

fn mac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &parts.concat()).as_ref().into()
}

fn form(text: &[u8]) -> Json {
    Json::from_iter(
        url::form_urlencoded::parse(text)
            .map(|(name, value)| (name.into_owned(), value.into_owned())),
    )
}

#[tokio::test]
async fn each_channel_speaks_its_protocol_keeps_text_as_text_and_hides_its_secrets() {
    let (mut mailbox, hook) = (Mailbox::start().await, Hook::start().await);
    let (app, _) = TestApp::with_options(mailing(&mailbox)).await.furnished(json!({})).await;
    app.api.patch(D1, json!({"label": HOSTILE})).await.expect(200);
    let at = |path: &str| format!("{}{path}", hook.url);
    let key = app.api.add_hook(&at("/hook/hush")).await["secret"].as_str().unwrap().to_owned();
    for mut channel in [
        json!({"type": "slack", "url": at("/slack/hush")}),
        json!({"type": "telegram", "url": at("/"), "secret": "12:hush", "recipients": ["-100"]}),
        json!({"type": "twilio", "url": at(""), "account": "AC1", "secret": "hush", "sender": "+15550100", "recipients": ["+1 (555) 010-1"]}),
        json!({"type": "http", "url": at("/json"), "secret": "X-Key: hush", "body": r#"{"key": "hush", "to": "{to}", "text": "{text}"}"#, "recipients": ["7"]}),
        json!({"type": "http", "url": at("/get?key=hush&text={text}")}),
        json!({"type": "email", "recipients": ["Crew@example.org"]}),
    ] {
        (channel["name"], channel["gatherSeconds"]) = ("Channel".into(), 0.into());
        assert!(!app.api.post("/channels", channel).await.expect(201).to_string().contains("hush"));
    }
    app.api
        .add_rule(json!({"property": "temp", "above": 30, "notify": [1, 2, 3, 4, 5, 6, 7]}))
        .await;
    app.api.temp(31.0).await;
    app.api.until_sent(7).await;
    let calls = hook.calls();
    let to = |path: &str| calls.iter().find(|call| call.uri.path() == path).unwrap();
    let (subject, link) =
        (format!("Warning: Hot on {TAMED}"), format!("{}/alerts/1", app.api.origin));
    let text = format!("{subject}\n- {TAMED}: temp is 31, above 30");

    let call = to("/hook/hush");
    let signed = [
        call.header("webhook-id").as_bytes(),
        b".",
        call.header("webhook-timestamp").as_bytes(),
        b".",
        &call.body,
    ];
    let key_bytes = BASE64_STANDARD.decode(key.strip_prefix("whsec_").unwrap()).unwrap();
    assert_eq!(
        call.header("webhook-signature"),
        format!("v1,{}", BASE64_STANDARD.encode(mac(&key_bytes, &signed)))
    );
    assert_eq!(
        (&call.json()["id"], &call.json()["notices"][0]["deviceTitle"]),
        (&json!(call.header("webhook-id")), &json!(HOSTILE))
    );

    let slack = to("/slack/hush").json();
    assert!(slack["mrkdwn"] == false && !slack["text"].as_str().unwrap().contains(['<', '>']));
    assert_mentions(&slack["text"], "&lt;!channel&gt; &amp;");
    let telegram = json!({"chat_id": "-100", "text": format!("{text}\n{link}"), "link_preview_options": {"is_disabled": true}});
    assert_eq!(to("/bot12:hush/sendMessage").json(), telegram);
    let call = to("/2010-04-01/Accounts/AC1/Messages.json");
    assert_eq!(
        (call.header("authorization"), form(&call.body)),
        ("Basic QUMxOmh1c2g=", json!({"To": "+15550101", "From": "+15550100", "Body": text}))
    );
    assert_eq!(
        (to("/json").header("x-key"), to("/json").json()),
        ("hush", json!({"key": "hush", "to": "7", "text": text}))
    );
    assert_eq!(
        form(to("/get").uri.query().unwrap().as_bytes()),
        json!({"key": "hush", "text": text})
    );
    let mail = mailbox.next().await;
    assert_eq!((&mail["to"], &mail["headers"]["bcc"]), (&json!(["crew@example.org"]), &Json::Null));
    assert_mentions(&mail["headers"]["subject"], "Warning: Hot on <b>*é*</b>");
    assert_mentions(&mail["headers"]["content-type"], "text/plain");
    assert_mentions(&mail["text"], &link);

    // What is read can be put back, and the secrets stay. They never follow a new URL.
    let mut twilio = app.api.list("", "channels").await.remove(3);
    app.api.put("/channels/4", twilio.clone()).await.expect(200);
    app.api.post("/channels/4/test", json!({})).await.expect(200);
    assert_eq!(hook.calls()[6].header("authorization"), "Basic QUMxOmh1c2g=");
    twilio["url"] = at("/other").into();
    app.api.put("/channels/4", twilio).await.expect_problem(400, "give the secret");
    hook.status.send_replace(Some(404));
    for channel in 1..=6 {
        let tried = app.api.post(&format!("/channels/{channel}/test"), json!({})).await.expect(200);
        assert_mentions(&tried["items"][0]["error"], "404");
    }
    let admin = Browser::signed_in(&app, Role::Admin).await;
    let mut shown = Vec::new();
    for (route, page) in [
        ("/channels", "/alerts/channels?edit=5"),
        ("/audit", "/alerts/channels"),
        ("/deliveries", "/alerts/deliveries"),
        ("/rules", "/alerts/1"),
    ] {
        shown.extend([
            app.api.get(route).await.text,
            admin.open(page).await.expect(200).to_string(),
        ]);
    }
    for text in shown {
        assert!(
            !text.contains("hush")
                && !text.contains(&key)
                && (text.starts_with('{') || !text.contains("<b>")),
            "{text}"
        );
    }
}

/// A browser's keys, and its push service.
struct Phone {
    service: Hook,
    key: agreement::PrivateKey,
    auth: [u8; 16],
}

impl Phone {
    async fn of(browser: &mut Browser) -> Self {
        let phone = Self {
            service: Hook::start().await,
            key: agreement::PrivateKey::generate(&agreement::ECDH_P256).unwrap(),
            auth: rand::random(),
        };
        let [public, auth] = [phone.key.compute_public_key().unwrap().as_ref(), &phone.auth]
            .map(|key| BASE64_URL_SAFE_NO_PAD.encode(key));
        browser
            .call(
                "subscribe",
                &format!("endpoint={}/push/1&p256dh={public}&auth={auth}", phone.service.url),
            )
            .await
            .expect(200);
        phone
    }

    /// As RFC 8292 has a push service do.
    fn check_signature(&self, call: &Call, server_key: &str, now_ms: i64) {
        let (token, key) = call
            .header("authorization")
            .strip_prefix("vapid t=")
            .unwrap()
            .split_once(", k=")
            .unwrap();
        let (signed, mark) = token.rsplit_once('.').unwrap();
        let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
        signature::UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, decode(server_key))
            .verify(signed.as_bytes(), &decode(mark))
            .unwrap();
        let parts = Vec::from_iter(
            signed.split('.').map(|part| serde_json::from_slice::<Json>(&decode(part)).unwrap()),
        );
        assert_eq!(
            (key, &parts[0]["alg"], &parts[1]["aud"]),
            (server_key, &json!("ES256"), &json!(self.service.url))
        );
        assert!((1..86_400).contains(&(parts[1]["exp"].as_i64().unwrap() - now_ms / 1_000)));
        assert_eq!((call.header("content-encoding"), call.header("ttl")), ("aes128gcm", "86400"));
    }

    /// As RFC 8291 has a browser do.
    fn decrypt(&self, call: &Call) -> Json {
        let (salt, sender, mut sealed) =
            (&call.body[..16], &call.body[21..86], call.body[86..].to_vec());
        let peer = agreement::UnparsedPublicKey::new(&agreement::ECDH_P256, sender);
        let shared = agreement::agree(&self.key, peer, (), |secret| Ok(secret.to_vec())).unwrap();
        let own = self.key.compute_public_key().unwrap();
        let material =
            mac(&mac(&self.auth, &[&shared]), &[b"WebPush: info\0", own.as_ref(), sender, &[1]]);
        let derive =
            |what: &[u8]| mac(&mac(salt, &[&material]), &[b"Content-Encoding: ", what, &[0, 1]]);
        let key = aead::LessSafeKey::new(
            aead::UnboundKey::new(&aead::AES_128_GCM, &derive(b"aes128gcm")[..16]).unwrap(),
        );
        let nonce = aead::Nonce::try_assume_unique_for_key(&derive(b"nonce")[..12]).unwrap();
        let padded = key.open_in_place(nonce, aead::Aad::empty(), &mut sealed).unwrap();
        serde_json::from_slice(&padded[..padded.iter().rposition(|byte| *byte == 2).unwrap()])
            .unwrap()
    }
}

on_both_stacks!(
    a_push_is_signed_encrypted_and_within_its_readers_reach,
    invitations_and_new_passwords_come_by_mail
);

async fn a_push_is_signed_encrypted_and_within_its_readers_reach(on: On) {
    let (app, _) = on.start_with(open_to_loopback()).await.furnished(json!({})).await;
    app.add_device(json!({"name": "fan", "label": "🌀".repeat(200)})).await;
    app.api.post("/groups", json!({"name": "Flat"})).await.expect(201);
    app.api.put(&format!("{D1}/groups/1"), json!({})).await.expect(204);
    app.api
        .post("/channels", json!({"name": "Phones", "type": "push", "gatherSeconds": 600}))
        .await
        .expect(201);
    assert_mentions(
        &app.api.post("/channels/1/test", json!({})).await.expect(200)["items"][0]["error"],
        "no browser",
    );

    let (mut admin, mut resident) =
        (Browser::signed_in(&app, Role::Admin).await, Browser::signed_in(&app, Role::Viewer).await);
    let phones = [Phone::of(&mut admin).await, Phone::of(&mut resident).await];
    app.api.patch("/users/2", json!({"groups": [1]})).await.expect(200);
    let page = admin.open("/account").await.text;
    let server_key = page.split("data-push=\"").nth(1).unwrap().split('"').next().unwrap();
    let app = app.restart().await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1]})).await;
    for device in [D1, FAN] {
        app.api.send(device, json!({"properties": {"temp": 31}})).await;
    }
    app.api.alerts("").await;
    app.skip(600);
    for (phone, title, path) in [
        (&phones[0], "Warning: Hot on 2 devices", "/alerts"),
        (&phones[1], "Warning: Hot on d1", "/alerts/1"),
    ] {
        let call = &phone.service.until_calls(1).await[0];
        phone.check_signature(call, server_key, app.now());
        let shown = phone.decrypt(call);
        assert_eq!(
            (&shown["title"], &shown["path"], call.body.len() <= 4_096),
            (&json!(title), &json!(path), true)
        );
        assert_mentions(&shown["body"], "- d1: temp is 31, above 30");
    }

    phones[1].service.status.send_replace(Some(410));
    for recipients in [2, 1] {
        assert_eq!(
            app.api.post("/channels/1/test", json!({})).await.expect(200)["items"]
                .as_array()
                .unwrap()
                .len(),
            recipients
        );
    }
}

async fn invitations_and_new_passwords_come_by_mail(on: On) {
    let mut mailbox = Mailbox::start().await;
    let (app, address) = (on.start_with(mailing(&mailbox)).await, "new@example.org");
    let mut token_in = async |page: &str| {
        let mail = mailbox.next().await;
        assert_eq!(mail["to"], json!([address]));
        mail["text"]
            .as_str()
            .unwrap()
            .split_once(&format!("{}/{page}?token=", app.api.origin))
            .unwrap()
            .1
            .trim()
            .to_owned()
    };
    app.api
        .post("/invitations", json!({"role": "viewer", "email": "nobody"}))
        .await
        .expect_problem(400, "mail address");
    app.api.post("/invitations", json!({"role": "viewer", "email": address})).await.expect(201);
    let (mut first, mut second) = (Browser::new(&app), Browser::new(&app));
    first
        .call(
            "join",
            &format!("token={}&username={address}&password=first+password", token_in("join").await),
        )
        .await
        .expect(200);

    for username in ["stranger@example.org", "New@example.org"] {
        let request = second.form("served/ask-for-reset", &format!("username={username}"));
        let forged = request.header("host", "evil.example").header("origin", "http://evil.example");
        Reply::to(forged).await.expect(200);
    }
    let form = format!("token={}&password=second+password", token_in("reset").await);
    for status in [200, 403] {
        second.call("served/finish-reset", &form).await.expect(status);
    }
    second.open("/account").await.expect(200);
    first.open("/account").await.expect(303);
    first.sign_in(address, "second+password").await.expect(200);
    for status in [200, 200, 429] {
        first.call("served/ask-for-reset", &format!("username={address}")).await.expect(status);
    }
}
