use std::time::Duration;

use async_trait::async_trait;
use rmqtt::{
    retain::RetainStorage,
    types::{Retain, TopicFilter, TopicName},
};

/// Accepts the retain flag, which MQTT 5 refuses where retention is off, and keeps nothing. What a mapping's
/// devices retain is committed by the backend.
pub(crate) struct NoRetention;

#[async_trait]
impl RetainStorage for NoRetention {
    fn enable(&self) -> bool {
        true
    }

    async fn set(&self, _: &TopicName, _: Retain, _: Option<Duration>) -> rmqtt::Result<()> {
        Ok(())
    }

    async fn get(&self, _: &TopicFilter) -> rmqtt::Result<Vec<(TopicName, Retain)>> {
        Ok(Vec::new())
    }

    async fn count(&self) -> isize {
        0
    }

    async fn max(&self) -> isize {
        0
    }
}
