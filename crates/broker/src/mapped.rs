//! The connections of a mapping's login, which get from the broker what a plain one gives: each other's
//! messages and retained ones, within the mapping's topics.

use muster_model::{Problem, mapping::pattern::covers};
use rmqtt::types::{Publish, PublishAclResult, QoS};

use crate::{
    Delivery, Login, Published,
    hooks::{Hooks, in_time},
    link::{Channel, Link},
};

impl Hooks {
    /// `filter` may be a topic.
    pub(crate) fn is_in_mapping(&self, login: &Login, filter: &str) -> bool {
        let topics = self.backend.mapped_topics(login.device);
        topics.is_some_and(|topics| topics.iter().any(|allowed| covers(allowed, filter)))
    }

    /// One outside its topics does not end the connection: stock firmware publishes what its owner cannot switch off.
    pub(crate) async fn publish_mapped(
        &self,
        link: &Link,
        publish: &Publish,
        delivery: Delivery,
    ) -> Result<PublishAclResult, Problem> {
        let message = Published {
            topic: publish.topic.to_string(),
            payload: publish.payload.clone(),
            retain: publish.retain,
        };
        in_time(&link.login, self.backend.receive_mapped(&link.login, &message, delivery)).await?;
        if !self.is_in_mapping(&link.login, &message.topic) {
            return Ok(PublishAclResult::rejected(
                false,
                Some("the topic is outside the mapping".into()),
            ));
        }
        let channel = Channel::Mapped {
            topic: &message.topic,
            is_retained: false,
            is_reliable: publish.qos != QoS::AtMostOnce,
        };
        for subscriber in self.links.near(link.login.device, &message.topic) {
            subscriber.send(channel, message.payload.clone(), "", None);
        }
        Ok(PublishAclResult::allow())
    }

    pub(crate) async fn send_retained(&self, link: &Link, filter: &str) {
        let Ok(retained) = in_time(&link.login, self.backend.retained(&link.login, filter)).await
        else {
            // It subscribes again when it is back.
            return link.revoke();
        };
        for (topic, payload) in retained {
            link.send(
                Channel::Mapped { topic: &topic, is_retained: true, is_reliable: true },
                payload.into(),
                "",
                None,
            );
        }
    }
}
