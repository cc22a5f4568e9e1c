//! Answers EMQX's hooks. Any doubt or failure is a denial.

use muster_broker::bridge::{
    Accounts,
    emqx::{self, Question},
};
use muster_model::{Json, excerpt};

use crate::{Platform, secrets::digest};

impl Platform {
    pub async fn answer_emqx_login(&self, secret: &str, question: &Question) -> Json {
        let Some([username, password]) = self.own_login_for(secret) else {
            return emqx::verdict(false);
        };
        if question.username == username && digest(&question.password) == digest(password) {
            return emqx::admit_muster();
        }
        let refuse = |reason: &str| {
            tracing::info!(username = excerpt(&question.username), reason, "connection refused");
            emqx::verdict(false)
        };
        let Some(address) = question.device() else {
            return refuse("the user name and the client id must both be productKey.deviceName");
        };
        match self.check_device_password(&address, question.password.as_bytes()).await {
            Ok(_) => emqx::admit_device(&address),
            Err(problem) => refuse(&problem.message),
        }
    }

    pub async fn answer_emqx_access(&self, secret: &str, question: &Question) -> Json {
        let address = self.own_login_for(secret).and_then(|_| question.device());
        let Some(address) = address.filter(|address| question.is_within_rights_of(address)) else {
            return emqx::verdict(false);
        };
        emqx::verdict(
            matches!(self.registry.by_address(&address).await, Ok(Some(device)) if !device.row.disabled),
        )
    }

    /// Muster's user name and password on the broker, if it is the broker that asks.
    fn own_login_for(&self, secret: &str) -> Option<[String; 2]> {
        let settings = self.broker.bridge()?.settings();
        let is_broker = matches!(&settings.accounts, Accounts::Emqx(hooks) if digest(&hooks.hook_secret) == digest(secret));
        is_broker.then(|| settings.credentials())
    }
}
