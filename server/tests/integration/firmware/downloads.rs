use muster_model::{firmware::Chunk, time::MINUTE_MS};

use super::*;

on_both_stacks!(a_device_fetches_only_the_image_of_its_own_offer);

pub async fn fetch(url: &Json) -> (u16, Vec<u8>) {
    let answer = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(url.as_str().unwrap())
        .send()
        .await
        .unwrap();
    (answer.status().as_u16(), answer.bytes().await.unwrap().into())
}

async fn a_device_fetches_only_the_image_of_its_own_offer(on: On) {
    let app = furnished(on).await;
    let Fleet(mut puppets) = Fleet::of(&app, 1).await;
    let (own, tenant) = (&mut puppets[0], app.tenant(json!({"name": "Other"})).await);
    app.api.roll_out("2", json!({})).await;
    let offer = own.next_offer().await;
    assert_eq!(fetch(&offer["url"]).await, (200, image(2, 100_000)));
    assert!(
        own.link
            .publish("ota/get", json!({"id": offer["id"], "offset": 99_990, "length": 64}))
            .await
    );
    let chunk: Vec<u8> = serde_json::from_value(own.link.next_on("ota/chunk").await).unwrap();
    assert_eq!(
        Chunk::data(&chunk, offer["sha256"].as_str().unwrap(), 99_990),
        Some(&image(2, 100_000)[99_990..])
    );

    for (api, product) in [(&app.api, "meter"), (&tenant, "foreign")] {
        api.post("/products", json!({"key": product})).await.expect(201);
        api.post(&format!("/firmware?product={product}&version=2"), json!(product))
            .await
            .expect(201);
        let new = api
            .post(&format!("/products/{product}/devices"), json!({"name": "x", "gateway": true}))
            .await;
        let mut other = Puppet::connect(&app, new.expect(201).into(), "1").await;
        let rollout = json!({"product": product, "version": "2"});
        until(201, async || api.post("/rollouts", rollout.clone()).await.status).await;
        let its_own = other.next_offer().await;
        assert_eq!(fetch(&its_own["url"]).await.1, json!(product).to_string().as_bytes());

        let parts = |offer: &Json| {
            Vec::from_iter(offer["url"].as_str().unwrap().rsplitn(4, '.').map(String::from))
        };
        for swapped in [&[2][..], &[3], &[2, 3], &[1, 2, 3]] {
            let mut forged = parts(&its_own);
            swapped.iter().for_each(|place| forged[*place] = parts(&offer).remove(*place));
            forged.reverse();
            assert_eq!(fetch(&forged.join(".").into()).await.0, 404);
        }
        let mut request = json!({"id": offer["id"], "offset": 0, "length": 64});
        assert!(other.link.publish("ota/get", &request).await);
        assert_eq!(other.next_offer().await, json!({"id": offer["id"], "cancel": true}));
        (request["productKey"], request["deviceId"]) = ("thermo".into(), "u0".into());
        assert!(other.link.publish("ota/get", &request).await);
        assert_eq!(other.link.next_on("data/reply").await["error"]["code"], "unknown_child");
        assert!(
            other.link.unread().await.iter().all(|message| !message.is_array()),
            "a chunk came"
        );
    }
    tenant.get("/firmware/2/image").await.expect(404);
    tenant.post("/rollouts", json!({"product": "thermo", "version": "2"})).await.expect(404);
}

#[tokio::test]
async fn a_link_ends_with_its_time_its_update_and_its_devices_credentials() {
    let app = furnished(On::Embedded).await;
    let mut device = Fleet::of(&app, 1).await.0.remove(0);
    app.api.roll_out("2", json!({"timeoutSeconds": 86_400})).await;
    let first = device.next_offer().await;
    app.clock.advance(61 * MINUTE_MS);
    assert_eq!(fetch(&first["url"]).await.0, 403);
    device.say(json!({"version": "1"})).await;
    until(200, async || fetch(&device.link.next_on("ota/offer").await["url"]).await.0).await;

    let mut second = Puppet::connect(&app, device.login.clone(), "1").await;
    let link = second.next_offer().await["url"].clone();
    let login =
        app.api.post("/products/thermo/devices/u0/credentials", Json::Null).await.expect(200);
    assert_eq!(fetch(&link).await.0, 404);
    let mut device = Puppet::connect(&app, login.into(), "1").await;
    let link = device.next_offer().await["url"].clone();
    assert_eq!(fetch(&link).await.0, 200);
    device.reach("installing").await;
    assert_eq!(fetch(&link).await.0, 404);
}

#[tokio::test]
async fn an_open_download_ends_for_a_newer_one_and_with_its_offer() {
    let app = furnished(On::Embedded).await;
    let mut device = Fleet::of(&app, 1).await.0.remove(0);
    // More than sockets hold, so that a download stays open until it is read.
    app.api.upload("version=3", vec![0; 40_000_000]).await.expect(201);
    app.api.roll_out("3", json!({})).await;
    let url = device.next_offer().await["url"].clone();
    let (client, mut open) = (reqwest::Client::builder().no_proxy().build().unwrap(), Vec::new());
    for _ in 0..=muster_model::limits::DOWNLOADS_AT_ONCE {
        open.push(client.get(url.as_str().unwrap()).send().await.unwrap());
    }
    assert!(open.remove(0).bytes().await.is_err());
    assert_eq!(open.pop().unwrap().bytes().await.unwrap().len(), 40_000_000);
    app.api.control(1, "cancel").await.expect(200);
    assert_eq!(device.next_offer().await["cancel"], true);
    assert!(open.remove(0).bytes().await.is_err());
}

#[tokio::test]
async fn what_cannot_be_read_is_answered_and_kept_with_its_cause() {
    let app = furnished(On::Embedded).await;
    let mut device = Fleet::of(&app, 1).await.0.remove(0);
    app.api.roll_out("2", json!({})).await;
    let id = device.next_offer().await["id"].clone();
    for (topic, payload, cause) in [
        ("ota/status", json!({"id": id, "state": "done"}), "`downloading`"),
        ("ota/status", json!("1.0"), "JSON object"),
        ("ota/get", json!({"id": id, "offset": 0, "length": 262_145}), "from 1 to 262144"),
        ("ota/get", json!({"id": id, "offset": u64::MAX, "length": 1}), "below the image's size"),
    ] {
        assert!(device.link.publish(topic, payload).await);
        assert_mentions(&device.link.next_on("data/reply").await["error"]["message"], cause);
        assert_mentions(
            &app.api.list("/products/thermo/devices/u0", "rejections").await[0]["reason"],
            cause,
        );
    }
}
