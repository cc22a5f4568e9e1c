use indexmap::IndexMap;
use muster_model::DeviceAddress;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::CHILDREN;

/// Holds one thing for each child, so that no child can fill it.
pub struct Mailbox<T> {
    waiting: Mutex<IndexMap<DeviceAddress, T>>,
    added: Notify,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), added: Notify::new() }
    }
}

impl<T> Mailbox<T> {
    pub fn put(&self, child: &DeviceAddress, item: T) {
        self.with_room(child, |waiting| drop(waiting.insert(child.clone(), item)));
    }

    pub fn change(&self, child: &DeviceAddress, change: impl FnOnce(&mut T))
    where
        T: Default,
    {
        self.with_room(child, |waiting| change(waiting.entry(child.clone()).or_default()));
    }

    /// The one that has waited longest. Nothing is lost if the wait is given up.
    pub async fn next(&self) -> (DeviceAddress, T) {
        loop {
            if let Some(first) = self.waiting.lock().shift_remove_index(0) {
                return first;
            }
            self.added.notified().await;
        }
    }

    fn with_room(&self, child: &DeviceAddress, add: impl FnOnce(&mut IndexMap<DeviceAddress, T>)) {
        let mut waiting = self.waiting.lock();
        if waiting.len() >= CHILDREN && !waiting.contains_key(child) {
            return tracing::warn!(device = %child, "a message about firmware was dropped, as too many are waiting");
        }
        add(&mut waiting);
        self.added.notify_one();
    }
}
