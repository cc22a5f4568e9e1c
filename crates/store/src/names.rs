//! The public names behind internal ids, for the stores that people read directly.

use std::sync::Arc;

use foldhash::HashMap;
use muster_model::{DeviceAddress, DeviceId};
use parking_lot::RwLock;

use crate::{Db, Error, Result};

/// A device never changes its name, and ids rise in the order of commits. So one that is missing
/// below the highest id read has been deleted.
pub(crate) struct Names {
    db: Db,
    known: RwLock<(DeviceId, HashMap<DeviceId, Arc<DeviceAddress>>)>,
}

impl Names {
    pub fn new(db: &Db) -> Self {
        Self { db: db.clone(), known: RwLock::default() }
    }

    /// `None` if the device was deleted before it was first asked for, or has been forgotten.
    pub async fn of(&self, device: DeviceId) -> Result<Option<Arc<DeviceAddress>>> {
        let highest = match &*self.known.read() {
            (highest, addresses) if device <= *highest => {
                return Ok(addresses.get(&device).cloned());
            }
            (highest, _) => *highest,
        };
        Box::pin(self.read_after(highest, device)).await?;
        Ok(self.known.read().1.get(&device).cloned())
    }

    pub fn forget(&self, device: DeviceId) -> Option<Arc<DeviceAddress>> {
        self.known.write().1.remove(&device)
    }

    async fn read_after(&self, highest: DeviceId, wanted: DeviceId) -> Result<()> {
        let rows = sql!(
            "SELECT d.id, p.key, d.name FROM devices d JOIN products p ON p.id = d.product_id WHERE d.id > $1",
            highest
        );
        let rows: Vec<(DeviceId, String, String)> = rows.all(&self.db).await?;
        let (highest, addresses) = &mut *self.known.write();
        let mut newest = wanted;
        for (id, product_key, name) in rows {
            let address = DeviceAddress::new(&product_key, &name)
                .map_err(|problem| Error::Damaged(problem.message))?;
            addresses.insert(id, Arc::new(address));
            newest = newest.max(id);
        }
        *highest = newest.max(*highest);
        Ok(())
    }
}
