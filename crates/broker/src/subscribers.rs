//! Finds the connections of a mapping's login that may be subscribed to a topic, without asking thousands.

use std::collections::{HashMap, HashSet};

use muster_model::{DeviceId, mapping::pattern::fixed_start};
use rmqtt::types::ClientId;

/// By login, and then by what a filter starts with.
#[derive(Default)]
pub(crate) struct Subscribers(HashMap<(DeviceId, String), HashSet<ClientId>>);

impl Subscribers {
    pub fn add(&mut self, login: DeviceId, client: &ClientId, filter: &str) {
        self.0.entry((login, fixed_start(filter).into())).or_default().insert(client.clone());
    }

    /// Also for the client's other filters that start alike.
    pub fn remove(&mut self, login: DeviceId, client: &ClientId, filter: &str) {
        let key = (login, fixed_start(filter).into());
        if self.0.get_mut(&key).is_some_and(|clients| clients.remove(client) && clients.is_empty())
        {
            self.0.remove(&key);
        }
    }

    pub fn near(&self, login: DeviceId, topic: &str) -> HashSet<&ClientId> {
        let ends = topic.match_indices('/').map(|(slash, _)| slash).chain([0, topic.len()]);
        ends.filter_map(|end| self.0.get(&(login, fixed_start(&topic[..end]).into())))
            .flatten()
            .collect()
    }
}
