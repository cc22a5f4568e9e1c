use muster_model::{Json, ack::Acknowledgement};

use crate::{Progress, processes::fleet::kinds};

const ENOUGH_RECORDS: u64 = 500;
const ENOUGH_BYTES: usize = 256 * 1024;

/// A fleet's records on their way to a server, as one batch of the device protocol.
#[derive(Default)]
pub struct Report {
    /// Each with a comma before it.
    records: String,
    /// A repeat does not count.
    count: u64,
}

impl Report {
    /// `kind` is [`kinds::RECORD`] or [`kinds::TWICE`].
    pub fn add(&mut self, kind: &str, record: &Json) {
        self.records += &format!(",{record}").repeat(1 + usize::from(kind == kinds::TWICE));
        self.count += 1;
    }

    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    pub fn records(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn is_full(&self) -> bool {
        self.count >= ENOUGH_RECORDS || self.bytes() >= ENOUGH_BYTES
    }

    pub fn payload(&self, id: u64) -> String {
        format!(
            r#"{{"version":"1.0","id":"{id}","records":[{}]}}"#,
            self.records.get(1..).unwrap_or_default()
        )
    }

    pub fn settle(&self, answer: &Acknowledgement, progress: &Progress) {
        let streams = answer.acks.as_deref().unwrap_or_default();
        let failure =
            answer.error.as_ref().or(streams.iter().find_map(|stream| stream.error.as_ref()));
        let stored = streams.iter().map(|stream| stream.committed.count()).sum();
        let refused = match failure {
            Some(_) => self.count.saturating_sub(stored),
            None => streams
                .iter()
                .map(|stream| (stream.rejected.len() + stream.conflicts.len()) as u64)
                .sum(),
        };
        let rejected =
            streams.iter().find_map(|stream| stream.rejected.first()).map(|first| &first.reason);
        if let Some(reason) =
            failure.map(|failure| &failure.message).or(rejected).or(answer.warnings.first())
        {
            progress.note_fault(format!("the server: {reason}"));
        }
        progress.note(|figures| {
            figures.records.stored += stored;
            figures.records.refused += refused;
        });
    }

    pub fn refuse(&self, cause: impl std::fmt::Display, progress: &Progress) {
        progress.note_fault(cause);
        progress.note(|figures| figures.records.refused += self.count);
    }
}
