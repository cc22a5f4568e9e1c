//! Answers EMQX's hooks. Any doubt or failure is a denial.

use std::sync::Arc;

use muster_broker::bridge::{
    Accounts,
    emqx::{self, Question},
};
use muster_model::{Json, excerpt};

use crate::{Platform, mappings::Loaded, secrets::digest};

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
        let mapping = self.mapping_asked_about(question).await;
        let address = match &mapping {
            Some(_) if self.is_others_client_id(question).await => {
                return refuse("the client id is Muster's or another device's");
            }
            Some(mapping) => Some(mapping.login.address.clone()),
            None => question.device(),
        };
        let Some(address) = address else {
            return refuse("the user name and the client id must both be productKey.deviceName");
        };
        match self.check_device_password(&address, question.password.as_bytes()).await {
            Ok(_) => mapping.map_or_else(
                || emqx::admit_device(&address),
                |mapping| emqx::admit_mapped(&mapping.filters),
            ),
            Err(problem) => refuse(&problem.message),
        }
    }

    pub async fn answer_emqx_access(&self, secret: &str, question: &Question) -> Json {
        if let Some(mapping) = self.mapping_asked_about(question).await {
            return emqx::verdict(
                self.own_login_for(secret).is_some() && question.is_within(&mapping.filters),
            );
        }
        let address = self.own_login_for(secret).and_then(|_| question.device());
        let Some(address) = address.filter(|address| question.is_within_rights_of(address)) else {
            return emqx::verdict(false);
        };
        emqx::verdict(
            matches!(self.registry.by_address(&address).await, Ok(Some(device)) if !device.row.disabled),
        )
    }

    async fn mapping_asked_about(&self, question: &Question) -> Option<Arc<Loaded>> {
        let login = self.registry.by_address(&question.username.parse().ok()?).await.ok()??;
        self.mappings.of_login(login.id()).filter(|_| !login.row.disabled)
    }

    async fn is_others_client_id(&self, question: &Question) -> bool {
        match question.clientid.parse() {
            Ok(named) if question.clientid != question.username => {
                !matches!(self.registry.by_address(&named).await, Ok(None))
            }
            _ => question.has_musters_client_id(),
        }
    }

    /// Muster's user name and password on the broker, if it is the broker that asks.
    fn own_login_for(&self, secret: &str) -> Option<[String; 2]> {
        let settings = self.broker.bridge()?.settings();
        let is_broker = matches!(&settings.accounts, Accounts::Emqx(hooks) if digest(&hooks.hook_secret) == digest(secret));
        is_broker.then(|| settings.credentials())
    }
}
