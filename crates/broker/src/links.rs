//! Who is connected, keyed by who logged in.
//!
//! Messages go straight to a device's own connections and never through the broker's router, so
//! no subscription can make one reach another device. Nothing is queued for a device that is away.

use std::sync::Arc;

use foldhash::HashMap;
use muster_model::DeviceId;
use parking_lot::RwLock;
use rmqtt::{
    session::Session,
    types::{ClientId, Id, Tx},
};

use crate::{
    Login,
    link::{Dialect, Link, Subscription},
    subscribers::Subscribers,
};

#[derive(Default)]
pub(crate) struct Links(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    /// Includes stored sessions, whose subscriptions wait for their owner's return.
    by_client_id: HashMap<ClientId, Arc<Link>>,
    by_device: HashMap<DeviceId, Vec<Arc<Link>>>,
    subscribers: Subscribers,
}

impl Links {
    pub fn open(
        &self,
        login: Login,
        dialect: Dialect,
        session: &Session,
        tx: Tx,
        resumed: bool,
    ) -> Arc<Link> {
        let tables = &mut *self.0.write();
        let earlier = tables
            .remove(&session.id.client_id)
            .filter(|earlier| resumed && earlier.login == login && earlier.dialect == dialect);
        let link = Arc::new(Link::new(login, dialect, session, tx, earlier.as_deref()));
        tables.by_client_id.insert(link.session.client_id.clone(), link.clone());
        tables
            .by_device
            .entry(link.login.device)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(link.clone());
        tables.index(&link, Subscribers::add);
        link
    }

    /// With no `subscription` the filter is given up.
    pub fn resubscribe(&self, link: &Link, filter: &str, subscription: Option<Subscription>) {
        let mut tables = self.0.write();
        if !tables
            .by_client_id
            .get(&link.session.client_id)
            .is_some_and(|held| held.session == link.session)
        {
            return;
        }
        tables.index(link, Subscribers::remove);
        {
            let mut subscriptions = link.subscriptions.lock();
            subscriptions.retain(|held| held.filter != filter);
            subscriptions.extend(subscription);
        }
        tables.index(link, Subscribers::add);
    }

    /// The connections of a mapping's login that may be subscribed to `topic`.
    pub fn near(&self, login: DeviceId, topic: &str) -> Vec<Arc<Link>> {
        let tables = self.0.read();
        let clients = tables.subscribers.near(login, topic).into_iter();
        clients.filter_map(|client| tables.by_client_id.get(client).cloned()).collect()
    }

    pub fn count_of(&self, device: DeviceId) -> usize {
        self.0.read().by_device.get(&device).map_or(0, Vec::len)
    }

    /// `None` for a connection that another has taken over.
    pub fn of_session(&self, session: &Id) -> Option<Arc<Link>> {
        self.holder_of(&session.client_id).filter(|link| link.session == *session)
    }

    pub fn holder_of(&self, client_id: &str) -> Option<Arc<Link>> {
        self.0.read().by_client_id.get(client_id).cloned()
    }

    pub fn of_device(&self, device: DeviceId) -> Vec<Arc<Link>> {
        self.0.read().by_device.get(&device).cloned().unwrap_or_default()
    }

    pub fn all(&self) -> Vec<Arc<Link>> {
        self.0.read().by_client_id.values().cloned().collect()
    }

    /// Marks the connection as ended, and calls `gone` if it was the device's last. That happens
    /// under the lock, so that it cannot come after the news of a newer connection.
    pub fn disconnect(&self, session: &Id, gone: impl FnOnce(&Login)) {
        let tables = self.0.write();
        let Some(link) =
            tables.by_client_id.get(&session.client_id).filter(|link| link.session == *session)
        else {
            return;
        };
        link.mark_ended();
        if !tables
            .by_device
            .get(&link.login.device)
            .into_iter()
            .flatten()
            .any(|link| link.is_connected())
        {
            gone(&link.login);
        }
    }

    /// Ends a connection or stored session for good.
    pub async fn evict(&self, link: &Link) {
        self.forget(&link.session);
        let mut entry = link.context.extends.shared().await.entry(link.session.clone());
        if let Err(cause) = entry.kick(true, true, true).await {
            tracing::warn!(device = %link.login.address, %cause, "an old session did not end");
        }
    }

    pub fn forget(&self, session: &Id) {
        let mut tables = self.0.write();
        if tables.by_client_id.get(&session.client_id).is_some_and(|link| link.session == *session)
        {
            tables.remove(&session.client_id);
        }
    }
}

impl Tables {
    fn index(&mut self, link: &Link, change: fn(&mut Subscribers, DeviceId, &ClientId, &str)) {
        if link.dialect == Dialect::Mapped {
            for Subscription { filter, .. } in link.subscriptions.lock().iter() {
                change(&mut self.subscribers, link.login.device, &link.session.client_id, filter);
            }
        }
    }

    fn remove(&mut self, client_id: &str) -> Option<Arc<Link>> {
        let link = self.by_client_id.remove(client_id)?;
        self.index(&link, Subscribers::remove);
        let siblings = self.by_device.get_mut(&link.login.device)?;
        siblings.retain(|sibling| !Arc::ptr_eq(sibling, &link));
        if siblings.is_empty() {
            self.by_device.remove(&link.login.device);
        }
        Some(link)
    }
}
