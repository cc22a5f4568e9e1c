use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use muster_model::{DeviceId, topic::Downlink};
use parking_lot::Mutex;
use rmqtt::{context::ServerContext, server::MqttServer};
use tokio::task::JoinHandle;

use crate::{
    Backend, Listeners, Offer,
    hooks::{self, Hooks},
    link::{Channel, Dialect},
    links::Links,
    no_retention::NoRetention,
};

/// rmqtt, in this process.
#[derive(Default)]
pub struct EmbeddedBroker {
    links: Arc<Links>,
    accepting: Mutex<Option<JoinHandle<rmqtt::Result<()>>>>,
}

impl EmbeddedBroker {
    /// Boxed, so that rmqtt is compiled with this crate's optimisation and not the caller's.
    pub fn start(&self, listeners: Listeners, backend: Arc<dyn Backend>) -> BoxFuture<'_, ()> {
        Box::pin(self.listen(listeners, backend))
    }

    async fn listen(&self, listeners: Listeners, backend: Arc<dyn Backend>) {
        // The busy check refuses devices whenever anything else loads the machine.
        let context = ServerContext::new().busy_check_enable(false).build().await;
        *context.extends.retain_mut().await = Box::new(NoRetention);
        let register = context.extends.hook_mgr().register();
        let hooks = Hooks { links: self.links.clone(), claims: Arc::default(), backend };
        for hook_type in hooks::TYPES {
            register.add(hook_type, Box::new(hooks.clone())).await;
        }
        register.start().await;
        let numbered = (1..).zip(listeners.0);
        let server = numbered.fold(MqttServer::new(context), |server, (id, listener)| {
            server.listener_by_id(listener, id)
        });
        *self.accepting.lock() = Some(tokio::spawn(server.build().run()));
    }

    /// Sends on `data/reply`, to each connection of the device that is subscribed.
    pub fn reply(&self, device: DeviceId, payload: Bytes) {
        self.links.of_device(device).iter().for_each(|link| link.reply(payload.clone()));
    }

    /// Sends on `cmd/set`, likewise.
    pub fn offer(&self, device: DeviceId, offer: &Offer) {
        self.links
            .of_device(device)
            .iter()
            .for_each(|link| link.offer(Channel::Own(Downlink::CommandSet), offer));
    }

    pub fn offer_on(&self, device: DeviceId, topic: &str, offer: &Offer) {
        self.links
            .of_device(device)
            .iter()
            .for_each(|link| link.offer(Channel::ThingsBoard(topic), offer));
    }

    pub fn offer_mapped(&self, login: DeviceId, topic: &str, offer: &Offer) {
        let channel = Channel::Mapped { topic, is_retained: false, is_reliable: true };
        self.links.near(login, topic).iter().for_each(|link| link.offer(channel, offer));
    }

    pub fn speaks_thingsboard(&self, device: DeviceId) -> bool {
        self.links
            .of_device(device)
            .iter()
            .any(|link| link.dialect == Dialect::ThingsBoard && link.is_connected())
    }

    pub fn send_firmware(&self, device: DeviceId, channel: Downlink, payload: Bytes) {
        self.links
            .of_device(device)
            .iter()
            .for_each(|link| link.send(Channel::Own(channel), payload.clone(), "", None));
    }

    pub fn withdraw(&self, device: DeviceId, slot: &str) {
        self.links.of_device(device).iter().for_each(|link| link.withdraw(slot));
    }

    pub fn is_listening(&self, device: DeviceId) -> bool {
        self.links.of_device(device).iter().any(|link| link.listens_to(Downlink::CommandSet))
    }

    pub fn disconnect(&self, device: DeviceId) {
        self.links.of_device(device).iter().for_each(|link| link.revoke());
    }

    pub fn connections(&self) -> usize {
        self.links.all().iter().filter(|link| link.is_connected()).count()
    }

    /// Closes the listeners, and tells every connection to end.
    pub async fn stop(&self) {
        let accepting = self.accepting.lock().take();
        if let Some(accepting) = accepting {
            accepting.abort();
            let _ = accepting.await;
        }
        self.links.all().iter().for_each(|link| link.revoke());
    }
}
