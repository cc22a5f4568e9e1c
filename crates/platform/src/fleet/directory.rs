//! Every device's name and search text in memory, in order, so that a filter that also asks about
//! presence and current values is one pass. It is read from SQL when a list is first asked for.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Bound,
};

use muster_model::{DeviceId, ProductId, TenantId};
use muster_store::{
    Db,
    devices::{self, Listed},
};
use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};

use crate::Result;

const READ_STEP: usize = 5_000;

type Key = (TenantId, String, ProductId);

pub struct Directory {
    entries: RwLock<Entries>,
    /// `None` while the entries are up to date. New devices need no id here, since ids only rise.
    changed: Mutex<Option<HashSet<DeviceId>>>,
}

#[derive(Default)]
pub struct Entries {
    by_name: BTreeMap<Key, Listed>,
    keys: HashMap<DeviceId, Key>,
    highest: DeviceId,
}

impl Default for Directory {
    fn default() -> Self {
        Self { entries: RwLock::default(), changed: Mutex::new(Some(HashSet::new())) }
    }
}

impl Directory {
    /// Call it after a commit that changed these devices or added any.
    pub fn outdate(&self, devices: impl IntoIterator<Item = DeviceId>) {
        self.changed.lock().get_or_insert_default().extend(devices);
    }

    pub async fn current(&self, db: &Db) -> Result<RwLockReadGuard<'_, Entries>> {
        let entries = self.entries.read().await;
        if self.changed.lock().is_none() {
            return Ok(entries);
        }
        drop(entries);
        let mut entries = self.entries.write().await;
        let mut refresh = Refresh { directory: self, changed: self.changed.lock().take() };
        if let Some(changed) = &refresh.changed {
            entries.read(db, &Vec::from_iter(changed.iter().copied())).await?;
        }
        refresh.changed = None;
        Ok(entries.downgrade())
    }
}

/// Puts back what was not read, after a failure or when the request has gone away.
struct Refresh<'a> {
    directory: &'a Directory,
    changed: Option<HashSet<DeviceId>>,
}

impl Drop for Refresh<'_> {
    fn drop(&mut self) {
        self.changed.take().into_iter().for_each(|changed| self.directory.outdate(changed));
    }
}

impl Entries {
    /// The tenant's devices after the one with this name and product.
    pub fn after(
        &self,
        tenant: TenantId,
        (name, product): (&str, ProductId),
    ) -> impl Iterator<Item = &Listed> {
        let [start, end] = [(tenant, name.into(), product), (tenant + 1, String::new(), 0)];
        self.by_name.range((Bound::Excluded(start), Bound::Excluded(end))).map(|(_, listed)| listed)
    }

    async fn read(&mut self, db: &Db, changed: &[DeviceId]) -> Result<()> {
        let known = Vec::from_iter(changed.iter().copied().filter(|id| *id <= self.highest));
        let rows = devices::listed_by_ids(db, &known).await?;
        for key in known.iter().filter_map(|id| self.keys.remove(id)) {
            self.by_name.remove(&key);
        }
        rows.into_iter().for_each(|row| self.insert(row));
        loop {
            let rows = devices::listed_after(db, self.highest, READ_STEP).await?;
            let is_all = rows.len() < READ_STEP;
            rows.into_iter().for_each(|row| self.insert(row));
            if is_all {
                return Ok(());
            }
        }
    }

    fn insert(&mut self, row: Listed) {
        let key = (row.tenant_id, row.name.clone(), row.product_id);
        self.highest = self.highest.max(row.id);
        self.keys.insert(row.id, key.clone());
        // The name may have been a device's whose deletion is still to be read.
        if let Some(former) = self.by_name.insert(key, row) {
            self.keys.remove(&former.id);
        }
    }
}
