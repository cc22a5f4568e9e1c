//! The last messages of a mapping, for its editor and for devices that are adopted after they have sent them.

use std::collections::VecDeque;

use bytes::Bytes;

const MESSAGES: usize = 300;
/// So that one chatty device does not push out the others.
const PER_TOPIC: usize = 3;
const PAYLOAD_BYTES: usize = 4 * 1024;

#[derive(Default)]
pub(super) struct Recent(VecDeque<Seen>);

#[derive(Clone)]
pub(super) struct Seen {
    pub topic: String,
    pub payload: Bytes,
    pub is_whole: bool,
    pub received_ms: i64,
    /// Its device, while that is not adopted.
    unclaimed_by: Option<String>,
}

impl Recent {
    pub fn add(
        &mut self,
        topic: &str,
        payload: &[u8],
        received_ms: i64,
        unclaimed_by: Option<&str>,
    ) {
        let oldest_alike = self
            .0
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, seen)| seen.topic == topic)
            .nth(PER_TOPIC - 1);
        if let Some(place) =
            oldest_alike.map(|(place, _)| place).or((self.0.len() >= MESSAGES).then_some(0))
        {
            self.0.remove(place);
        }
        let is_whole = payload.len() <= PAYLOAD_BYTES;
        self.0.push_back(Seen {
            topic: topic[..topic.floor_char_boundary(muster_model::limits::TOPIC_BYTES)].into(),
            payload: Bytes::copy_from_slice(&payload[..payload.len().min(PAYLOAD_BYTES)]),
            is_whole,
            received_ms,
            unclaimed_by: unclaimed_by.filter(|_| is_whole).map(String::from),
        });
    }

    pub fn newest_first(&self) -> Vec<Seen> {
        self.0.iter().rev().cloned().collect()
    }

    /// Oldest first, and each only once.
    pub fn claim(&mut self, device: &str) -> Vec<Seen> {
        let claim = |seen: &mut Seen| {
            seen.unclaimed_by.take_if(|name| name == device).map(|_| seen.clone())
        };
        self.0.iter_mut().filter_map(claim).collect()
    }
}
