//! The real gateway, with example devices on a Mosquitto on site.

use std::fs;

use muster_testbed::free_port;

use super::{downloads::fetch, example::*, *};
use crate::gateway::site::Site;

on_both_stacks!(the_gateway_fetches_an_image_once_and_serves_its_children);

fn child(name: &str) -> Login {
    let username = format!("thermo.{name}");
    Login { client_id: username.clone(), username, ..Login::default() }
}

/// The queue has the smallest quota, and the link is up.
async fn site_with(on: On, firmware: &str) -> (Site, Service) {
    let broker = Service::plain_mosquitto("log_type subscribe").unwrap();
    let sources =
        format!("[[source]]\ntype = 'mqtt'\nurl = '{}'\n[firmware]\n{firmware}", broker.url);
    let site = Site::with(on, "quota-mib = 4", "", &sources).await;
    site.app.api.delete(D1).await.expect(204);
    site.proxy.set(Link::Up);
    until(true, async || broker.log().contains("ota/get")).await;
    (site, broker)
}

fn shelf(site: &Site) -> Vec<u64> {
    let files = fs::read_dir(site.data().join("firmware")).into_iter().flatten();
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).collect()
}

async fn the_gateway_fetches_an_image_once_and_serves_its_children(on: On) {
    let (signer, port) = (Signer::new().await, free_port());
    let (url, requests) = cutting_proxy(port).await;
    let settings = format!(
        "listen = '127.0.0.1:{port}'\nurl = '{url}'\npublic-keys = ['{}']",
        signer.public_key
    );
    let (site, broker) = site_with(on, &settings).await;
    let children = [("a", &[][..]), ("b", &["--chunks"])]
        .map(|(name, flags)| Example::start(broker.address, &child(name), flags));
    let api = &site.app.api;
    signer.publish(api, 2, 2).await;
    api.roll_out("2", json!({"waves": [1]})).await;
    api.until_state(1, "finished").await;

    for (name, child) in ["a", "b"].into_iter().zip(children) {
        api.until_running(name, "2").await;
        assert!(child.installed() == Some(image(2, IMAGE_BYTES)));
    }
    assert_resumed(&requests);
    assert_eq!(site.proxy.bytes_down() / IMAGE_BYTES, 1);
}

#[tokio::test]
async fn the_gateway_passes_on_no_image_that_is_corrupt_wrongly_signed_or_over_its_budget() {
    let signer = Signer::new().await;
    let (site, broker) = site_with(
        On::Embedded,
        &format!("budget-mib = 1\npublic-keys = ['{}']", signer.public_key),
    )
    .await;
    let api = &site.app.api;
    api.delete("/products/thermo/devices/b").await.expect(204);
    // It has no key of its own, so it would install whatever is passed on.
    let device = Example::start(broker.address, &child("a"), &[]);
    api.upload("version=big", image(0, 1_100_000)).await.expect(201);
    let bad =
        [&signer.publish_bad_images(&site.app).await[..], &[("big", "budget of 1 MiB")]].concat();
    assert_refused(api, "a", &bad)
        .await
        .iter()
        .for_each(|reason| assert_mentions(reason, "the gateway"));
    assert!(device.installed().is_none() && shelf(&site).is_empty());

    for version in [2, 7] {
        signer.publish(api, version, version).await;
        let id = api.roll_out(&version.to_string(), json!({})).await["id"].as_i64().unwrap();
        api.until_state(id, "finished").await;
        api.until_running("a", &version.to_string()).await;
        assert_eq!(shelf(&site), [IMAGE_BYTES as u64]);
    }
}

#[tokio::test]
async fn a_fetch_resumes_after_the_gateway_is_killed_and_leaves_the_queue_its_quota() {
    const SIZE: usize = 6_000_000;
    let port = free_port();
    let (mut site, broker) = site_with(On::Embedded, &format!("listen = '127.0.0.1:{port}'")).await;
    let (api, login) = (site.app.api.clone(), child("a"));
    let mut link = Device::connect(broker.address, &login).await.unwrap();
    assert!(link.subscribe(&login.topic("ota/offer")).await);
    let mut device = Puppet { link, login, offer: Json::Null };
    device.say(json!({"version": "1"})).await;
    site.collect(0..1).await;
    api.upload("version=2", image(2, SIZE)).await.expect(201);
    site.proxy.stall_after(4_000_000);
    api.roll_out("2", json!({})).await;
    until(true, async || shelf(&site).iter().sum::<u64>() > 3_500_000).await;
    site.kill().await;
    site.proxy.stall_after(usize::MAX);
    site.boot().await;

    let url = device.next_offer().await["url"].clone();
    assert!(fetch(&url).await == (200, image(2, SIZE)));
    assert!(site.proxy.bytes_down() < SIZE + 1_000_000);
    assert_eq!(fetch(&url.as_str().unwrap().replace("thermo.a", "thermo.b").into()).await.0, 404);
    site.collect(1..2_000).await;
    site.drain().await;
    site.assert_accounted(|_| true).await;

    // What a child says while the link is down is told when it is back.
    site.proxy.set(Link::Down);
    device.reach("installing").await;
    device.say(json!({"version": "2"})).await;
    until(404, async || fetch(&url).await.0).await;
    site.proxy.set(Link::Up);
    api.until_update("a", "succeeded").await;
}

#[tokio::test]
async fn a_child_that_fails_cuts_off_no_other_and_one_that_is_updated_frees_the_budget() {
    let port = free_port();
    let (site, broker) =
        site_with(On::Embedded, &format!("budget-mib = 1\nlisten = '127.0.0.1:{port}'")).await;
    let (api, mut children) = (&site.app.api, Vec::new());
    for login in ["a", "b"].map(child) {
        let mut link = Device::connect(broker.address, &login).await.unwrap();
        assert!(link.subscribe(&login.topic("ota/offer")).await);
        link.report(json!({"properties": {"temp": 1}})).await;
        assert!(link.publish("ota/status", json!({"version": "1"})).await);
        children.push(Puppet { link, login, offer: Json::Null });
    }
    for version in [2, 3] {
        api.upload(&format!("version={version}"), image(version, 700_000)).await.expect(201);
        let plan = json!({"halt": {"failedPercent": 100}});
        let id = api.roll_out(&version.to_string(), plan).await["id"].as_i64().unwrap();
        let url = children[1].next_offer().await["url"].clone();
        children[0].fail("battery low").await;
        api.until_update("a", "failed").await;
        assert!(fetch(&url).await == (200, image(version, 700_000)));
        children[1].say(json!({"version": version.to_string()})).await;
        api.until_state(id, "finished").await;
    }

    api.patch("/products/thermo/devices/b", json!({"via": null})).await.expect(200);
    children[1].say(json!({"version": "1"})).await;
    children[0].say(json!({"version": "9"})).await;
    api.until_running("a", "9").await;
    until(1, async || api.list("/products/thermo/devices/gw", "rejections").await.len()).await;
    api.until_running("b", "3").await;
}
