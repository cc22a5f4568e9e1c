//! Every mapping, in memory, so that no message waits for SQL.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::tz::TimeZone;
use muster_broker::{Login, bridge::MappedTopics};
use muster_model::{
    DeviceId, TenantId,
    mapping::{
        Definition, Meaning,
        pattern::{covers, fixed_start},
    },
};
use muster_store::{
    devices::{self, DeviceRow},
    mappings::{self, MappingRow},
};
use parking_lot::{Mutex, RwLock};

use super::{downlink::Due, recent::Recent};
use crate::{Platform, Result};

pub(crate) struct Loaded {
    pub id: i64,
    pub login: Login,
    pub tenant: TenantId,
    pub name: String,
    pub definition: Definition,
    pub filters: Arc<[String]>,
    pub(super) activity: Arc<Activity>,
}

/// What outlives a change of the definition.
pub(super) struct Activity {
    pub recent: Mutex<Recent>,
    /// The devices that may have something outstanding. Each subscription of each of thousands looks here.
    pub waiting: Mutex<HashSet<DeviceId>>,
    /// Those that are offline only because their bridge is, and so come back with it.
    pub cut_off: Mutex<HashSet<DeviceId>>,
}

#[derive(Default)]
pub(crate) struct Mappings {
    tables: RwLock<Tables>,
    /// So that an older reading cannot take the place of a newer.
    loading: tokio::sync::Mutex<()>,
    pub(super) due: Mutex<HashMap<DeviceId, Due>>,
}

#[derive(Default)]
struct Tables {
    by_login: HashMap<DeviceId, Arc<Loaded>>,
    /// By the first level of a filter, which may be `+`.
    by_root: HashMap<String, Vec<Arc<Loaded>>>,
}

fn root(topic: &str) -> &str {
    topic.split('/').next().unwrap_or_default()
}

impl Loaded {
    pub fn has(&self, topic: &str) -> bool {
        self.fit(topic).is_some()
    }

    /// The higher, the more of the topic its filter spells out.
    fn fit(&self, topic: &str) -> Option<usize> {
        self.filters
            .iter()
            .filter(|filter| covers(filter, topic))
            .map(|filter| fixed_start(filter).len())
            .max()
    }
}

impl Mappings {
    pub fn of_login(&self, login: DeviceId) -> Option<Arc<Loaded>> {
        self.tables.read().by_login.get(&login).cloned()
    }

    pub fn of_device(&self, device: &DeviceRow) -> Option<Arc<Loaded>> {
        self.of_login(device.via_id?)
    }

    /// Oldest first.
    pub fn of_tenant(&self, tenant: TenantId) -> Vec<Arc<Loaded>> {
        let mut found = Vec::from_iter(
            self.tables
                .read()
                .by_login
                .values()
                .filter(|mapping| mapping.tenant == tenant)
                .cloned(),
        );
        found.sort_by_key(|mapping| mapping.id);
        found
    }

    /// All are of one tenant.
    pub fn with_topic(&self, topic: &str) -> Vec<Arc<Loaded>> {
        let tables = self.tables.read();
        let near =
            [root(topic), "+"].into_iter().filter_map(|root| tables.by_root.get(root)).flatten();
        near.filter(|mapping| mapping.has(topic)).cloned().collect()
    }

    /// An external broker does not say who has published. Of several, it is one that makes something of the message.
    pub fn for_message(&self, topic: &str, payload: &[u8]) -> Option<Arc<Loaded>> {
        let mut candidates = self.with_topic(topic);
        if candidates.len() > 1 {
            candidates.sort_by_cached_key(|mapping| {
                let is_meant = !matches!(
                    mapping.definition.decode(topic, payload, None).meaning,
                    Meaning::Nothing(_)
                );
                (is_meant, mapping.fit(topic), Reverse(mapping.id))
            });
        }
        candidates.pop()
    }
}

impl Platform {
    /// Call it after each commit that may have changed one.
    pub(crate) async fn load_mappings(&self) -> Result<()> {
        let (_turn, mut tables) = (self.mappings.loading.lock().await, Tables::default());
        for MappingRow { id, login_id, tenant_id, name, definition } in
            mappings::all(&self.db).await?
        {
            let Some(login) = self.registry.by_id(login_id).await? else { continue };
            let activity = match self.mappings.of_login(login_id) {
                Some(before) => before.activity.clone(),
                None => {
                    let waiting = HashSet::from_iter(devices::children(&self.db, login_id).await?);
                    Arc::new(Activity {
                        recent: Mutex::default(),
                        waiting: waiting.into(),
                        cut_off: Mutex::default(),
                    })
                }
            };
            let filters = definition.filters().into();
            let mapping = Arc::new(Loaded {
                id,
                login: login.login()?,
                tenant: tenant_id,
                name,
                definition,
                filters,
                activity,
            });
            for root in
                HashSet::<&str>::from_iter(mapping.filters.iter().map(|filter| root(filter)))
            {
                tables.by_root.entry(root.into()).or_default().push(mapping.clone());
            }
            tables.by_login.insert(login_id, mapping);
        }
        let logins = HashMap::from_iter(tables.by_login.values().map(|mapping| {
            let topics = MappedTopics {
                allowed: mapping.filters.clone(),
                read: mapping.definition.uplink_filters(),
            };
            (mapping.login.address.clone(), topics)
        }));
        *self.mappings.tables.write() = tables;
        if let Some(bridge) = self.broker.bridge() {
            bridge.set_mappings(logins);
        }
        Ok(())
    }

    /// Of times that have no offset.
    pub(super) async fn zone_of(&self, definition: &Definition) -> Result<Option<TimeZone>> {
        Ok(match &definition.time_zone {
            Some(name) => TimeZone::get(name.trim()).ok(),
            None => self
                .registry
                .product(&definition.product)
                .await?
                .and_then(|product| product.zone.clone()),
        })
    }
}
