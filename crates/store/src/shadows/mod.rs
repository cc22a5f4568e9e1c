//! Shadows in memory, checkpointed to SQL. The journal after the checkpoint rebuilds the rest.

pub mod mirror;

use foldhash::{HashMap, HashSet};
use muster_model::{
    DeviceId, Value,
    record::Change,
    shadow::{Ending, Shadow},
};
use parking_lot::RwLock;
use sqlx::types::Json;

use crate::{
    Db, Result,
    journal::{self, Block},
    sql::{json, write_rows},
};

const CURSOR: &str = "shadow";

pub struct Shadows {
    db: Db,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    shadows: HashMap<DeviceId, Shadow>,
    unsaved: HashSet<DeviceId>,
    /// Devices with desired values, so that a search for deadlines skips the rest.
    wanting: HashSet<DeviceId>,
    /// Devices that changed or went since Redis was last told. `None` with no Redis.
    unmirrored: Option<HashSet<DeviceId>>,
}

#[derive(Clone, Copy)]
pub struct Readings<'a>(&'a HashMap<DeviceId, Shadow>);

impl<'a> Readings<'a> {
    pub fn get(self, device: DeviceId, property: &str) -> Option<&'a Value> {
        Some(&self.0.get(&device)?.reported.get(property)?.value)
    }
}

/// What a block of entries means for commands.
#[derive(Default)]
pub struct Effects {
    pub ended: Vec<Ending>,
    /// Devices whose desired set should be sent again.
    pub to_send: Vec<DeviceId>,
}

impl Shadows {
    pub fn empty(db: &Db) -> Self {
        Self { db: db.clone(), state: RwLock::default() }
    }

    /// Also returns the journal position to continue from.
    pub async fn load(db: &Db) -> Result<(Self, u64)> {
        let position = journal::cursor(db, CURSOR).await?.unwrap_or(0);
        let mut state = State::default();
        sql!("SELECT device_id, state FROM shadows JOIN devices ON id = device_id")
            .scan(db, |(device, Json(shadow)): (DeviceId, Json<Shadow>)| {
                if !shadow.desired.is_empty() {
                    state.wanting.insert(device);
                }
                state.shadows.insert(device, shadow);
                Ok(true)
            })
            .await?;
        Ok((Self { db: db.clone(), state: RwLock::new(state) }, position))
    }

    pub fn get(&self, device: DeviceId) -> Shadow {
        self.state.read().shadows.get(&device).cloned().unwrap_or_default()
    }

    /// Lends `look` a way to any device's current values, with no copy. Ingest's shadows wait meanwhile.
    pub fn with_readings<T>(&self, look: impl FnOnce(Readings<'_>) -> T) -> T {
        look(Readings(&self.state.read().shadows))
    }

    fn has(&self, device: DeviceId) -> bool {
        self.state.read().shadows.contains_key(&device)
    }

    pub fn apply(&self, block: &Block) -> Effects {
        let state = &mut *self.state.write();
        let mut effects = Effects::default();
        for (position, entry) in block.positioned() {
            let device = entry.device;
            if let Some(unmirrored) = &mut state.unmirrored {
                unmirrored.insert(device);
            }
            if entry.change == Change::DeviceRemoved {
                state.shadows.remove(&device);
                continue;
            }
            let shadow = state.shadows.entry(device).or_default();
            effects.ended.extend(shadow.apply(position, entry));
            if shadow.version == position {
                state.unsaved.insert(device);
            }
            if shadow.desired_revision == position {
                state.wanting.insert(device);
                effects.to_send.push(device);
            }
        }
        effects
    }

    pub fn with_desired(&self) -> std::collections::HashSet<DeviceId> {
        let state = self.state.read();
        state
            .shadows
            .iter()
            .filter(|(_, shadow)| !shadow.desired.is_empty())
            .map(|(device, _)| *device)
            .collect()
    }

    /// Devices with a desired value whose time has run out.
    pub fn overdue(&self, now_ms: i64) -> Vec<DeviceId> {
        let State { shadows, wanting, .. } = &mut *self.state.write();
        let mut overdue = Vec::new();
        wanting.retain(|device| {
            let deadline_ms = shadows.get(device).and_then(Shadow::next_deadline_ms);
            overdue
                .extend(deadline_ms.filter(|deadline_ms| *deadline_ms <= now_ms).map(|_| *device));
            deadline_ms.is_some()
        });
        overdue
    }

    /// Saves what changed, then the cursor. It must not run beside [`Self::apply`]. A crash halfway
    /// is harmless, because a shadow ignores the entries that it has already passed.
    pub async fn checkpoint(&self, position: u64) -> Result<()> {
        let unsaved: Vec<DeviceId> = self.state.read().unsaved.iter().copied().collect();
        for step in unsaved.chunks(512) {
            let rows = {
                let state = self.state.read();
                let shadows =
                    step.iter().filter_map(|device| Some((*device, state.shadows.get(device)?)));
                shadows
                    .map(|(device, shadow)| Ok(arguments![device, json(shadow)?]))
                    .collect::<Result<_>>()?
            };
            let mut tx = self.db.begin().await?;
            let text = "INSERT INTO shadows VALUES {rows} ON CONFLICT (device_id) DO UPDATE SET state = excluded.state";
            write_rows(&mut tx, text, rows).await?;
            tx.commit().await?;
        }
        self.state.write().unsaved.clear();
        journal::save_cursor(&self.db, CURSOR, position).await
    }
}
