//! Firmware updates.
//!
//! Invariants:
//! - All of a rollout's state is in SQL, and an offer leaves only after the commit that counts it against the limit.
//! - Offers are repeated until they are answered, so none needs to arrive.
//! - An image is handed only to a device whose own update is at a stage that fetches.

mod chunks;
mod controls;
mod downloads;
mod engine;
mod images;
mod offers;
mod progress;
mod rollback;
mod rollouts;
mod start;
mod steering;
mod turns;
mod versions;

use std::{collections::HashSet, sync::Arc};

pub use controls::Control;
pub use downloads::Download;
use muster_model::{DeviceId, ProblemKind, people::Role};
use muster_store::firmware::Images;
use parking_lot::Mutex;
pub(crate) use progress::{Heard, record_statuses};
use tokio::sync::Notify;

use self::turns::Turns;
use crate::{Actor, Result};

pub struct Updating {
    images: Arc<Images>,
    /// Devices that may have missed an offer. At most one entry for each that is registered.
    owed: Mutex<HashSet<DeviceId>>,
    news: Notify,
    chunks: chunks::Requests,
    /// By device.
    downloads: Turns,
    /// By tenant.
    uploads: Turns,
}

impl Updating {
    pub fn new(images: Arc<Images>) -> Self {
        Self {
            images,
            owed: Mutex::default(),
            news: Notify::new(),
            chunks: Default::default(),
            downloads: Turns::default(),
            uploads: Turns::default(),
        }
    }

    /// Has the engine look at its rollouts, and repeat to these devices what is outstanding.
    pub fn remind(&self, devices: impl IntoIterator<Item = DeviceId>) {
        self.owed.lock().extend(devices);
        self.news.notify_one();
    }
}

/// Images and rollouts tell of the whole fleet.
fn require_whole_fleet(actor: &Actor, role: Role) -> Result<()> {
    actor.require(role)?;
    if actor.is_limited() {
        return Err(ProblemKind::Forbidden
            .because("you are limited to groups, and firmware is managed for the whole fleet"));
    }
    Ok(())
}
