//! A consumer's documents, made from its published endpoints.

mod openapi;
mod wsdl;

use muster_platform::Actor;

use crate::{
    Integrations, Result,
    definition::{AuthenticationMode, ConsumerLimits, Endpoint, OAuth},
    live::Live,
};

pub(crate) const FAULT_NAMESPACE: &str = "urn:muster-fault";

/// What the documents are made from.
pub struct Description {
    pub name: String,
    pub about: String,
    /// Ends with `/x/{name}`.
    pub url: String,
    pub mode: AuthenticationMode,
    pub oauth: Option<OAuth>,
    /// Where client certificates are asked for, if this consumer takes them.
    pub certificate_port: Option<u16>,
    pub limits: ConsumerLimits,
    pub endpoints: Vec<Endpoint>,
}

pub(crate) fn namespace(consumer: &str) -> String {
    format!("urn:muster:{consumer}")
}

impl Integrations {
    pub async fn describe(
        &self,
        actor: &Actor,
        consumer: &str,
        origin: &str,
    ) -> Result<Description> {
        Ok(self.description(&*self.find(actor, consumer).await?, origin))
    }

    pub(crate) fn description(&self, consumer: &Live, origin: &str) -> Description {
        let definition = &consumer.definition;
        Description {
            name: definition.name.clone(),
            about: definition.description.clone(),
            url: format!("{origin}/x/{}", definition.name),
            mode: definition.authentication.mode,
            oauth: definition.authentication.oauth.clone(),
            certificate_port: self
                .settings
                .certificate_port
                .filter(|_| consumer.authority.is_some()),
            limits: definition.limits,
            endpoints: consumer.endpoints.clone(),
        }
    }
}
