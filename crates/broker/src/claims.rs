//! Client ids between the check of a connection and its session, when no link holds them yet.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use muster_model::DeviceId;
use parking_lot::Mutex;

/// A connection can end between the two with no word of it.
const LASTS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<String, (DeviceId, Instant)>>);

impl Claims {
    /// False if another device has claimed it, or `is_held` by one.
    pub fn claim(&self, client_id: &str, device: DeviceId, is_held: impl FnOnce() -> bool) -> bool {
        let mut claims = self.0.lock();
        if claims.len() == claims.capacity() {
            claims.retain(|_, (_, since)| since.elapsed() < LASTS);
        }
        let is_others = |(claimant, since): &(DeviceId, Instant)| {
            *claimant != device && since.elapsed() < LASTS
        };
        if claims.get(client_id).is_some_and(is_others) || is_held() {
            return false;
        }
        claims.insert(client_id.into(), (device, Instant::now()));
        true
    }

    pub fn release(&self, client_id: &str) {
        self.0.lock().remove(client_id);
    }
}
