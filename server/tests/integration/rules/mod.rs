//! Rules, their alerts, and the notices of those.

mod alerts;
mod channels;
mod commands;
mod conditions;
mod editor;
mod outbox;
mod restarts;
mod watching;

use muster::Options;
use muster_model::time::SECOND_MS;

use crate::harness::*;

const FAN: &str = "/products/thermo/devices/fan";

fn open_to_loopback() -> Options {
    Options { allow_networks: Some("127.0.0.1".into()), ..Options::default() }
}

fn mailing(mailbox: &Mailbox) -> Options {
    Options {
        smtp_url: Some(mailbox.url.clone()),
        mail_from: Some("Muster <muster@example.org>".into()),
        ..open_to_loopback()
    }
}

/// With `d1`, and a webhook that is the channel 1.
async fn hooked(on: On) -> (TestApp, Login, Hook) {
    let ((app, login), hook) =
        (on.start_with(open_to_loopback()).await.furnished(json!({})).await, Hook::start().await);
    app.api.add_hook(&hook.url).await;
    (app, login, hook)
}

impl Api {
    /// For the thermostat, unless it says otherwise. Returns its id.
    async fn add_rule(&self, rule: Json) -> Json {
        let mut whole = json!({"name": "Hot", "productKey": "thermo"});
        whole.as_object_mut().unwrap().extend(rule.as_object().unwrap().clone());
        self.post("/rules", whole).await.expect(201)["id"].clone()
    }

    async fn add_hook(&self, url: &str) -> Json {
        self.post(
            "/channels",
            json!({"name": "Hook", "type": "webhook", "url": url, "gatherSeconds": 0}),
        )
        .await
        .expect(201)
    }

    async fn send(&self, device: &str, report: Json) {
        self.post(&format!("{device}/reports"), report).await.expect(200);
    }

    async fn temp(&self, degrees: f64) {
        self.send(D1, json!({"properties": {"temp": degrees}})).await;
    }

    /// Oldest first, once the rules have seen all that is committed.
    async fn alerts(&self, query: &str) -> Vec<Json> {
        until(0, async || self.metric("muster_rules_lag_entries").await).await;
        self.list("", &format!("alerts?limit=1000&{query}")).await.into_iter().rev().collect()
    }

    /// One member of each alert.
    async fn of_alerts(&self, member: &str) -> Json {
        self.alerts("").await.iter().map(|alert| alert[member].clone()).collect()
    }

    async fn until_sent(&self, count: usize) {
        until(count, async || self.list("", "deliveries?status=sent").await.len()).await;
    }
}

impl TestApp {
    fn skip(&self, seconds: i64) {
        self.clock.advance(seconds * SECOND_MS);
    }

    /// Returns when the timers have run at the present time: a rule that is due at once has fired.
    async fn until_timers_ran(&self) {
        let name = format!("marker-{}", rand::random::<u32>());
        self.api
            .post("/products", json!({"key": name, "properties": {"n": {"type": "int"}}}))
            .await
            .expect(201);
        self.api.post(&format!("/products/{name}/devices"), json!({"name": "m"})).await.expect(201);
        let rule = json!({"productKey": name, "property": "n", "above": 0, "forSeconds": 1, "severity": null, "notify": [], "commands": [{"method": "mark"}]});
        let id = self.api.add_rule(rule).await;
        self.api
            .send(&format!("/products/{name}/devices/m"), json!({"properties": {"n": 1}}))
            .await;
        until(true, async || {
            self.api.get(&format!("/rules/{id}")).await.expect(200)["status"]["firedAt"].is_i64()
        })
        .await;
    }
}
