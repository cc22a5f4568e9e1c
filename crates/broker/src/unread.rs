//! Bounds the bytes that wait for one client. rmqtt bounds only the number of messages.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use muster_model::limits;

use crate::link::Dialect;

#[derive(Clone, Default)]
pub(crate) struct Unread(Arc<AtomicUsize>);

struct Counted(Bytes, Unread);

impl Unread {
    /// The same payload, which counts for as long as the broker holds it. `None` if there is no room.
    pub fn count(&self, payload: Bytes, dialect: Dialect) -> Option<Bytes> {
        // One subscription may bring all that a mapping has retained.
        let retained = if dialect == Dialect::Mapped { limits::RETAINED_BYTES as usize } else { 0 };
        let before = self.0.fetch_add(payload.len(), Ordering::Relaxed);
        let counted = Bytes::from_owner(Counted(payload, self.clone()));
        (before + counted.len() <= limits::UNREAD_BYTES + retained).then_some(counted)
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let Self(payload, Unread(bytes)) = self;
        bytes.fetch_sub(payload.len(), Ordering::Relaxed);
    }
}
