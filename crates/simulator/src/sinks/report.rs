use muster_model::{Json, ack::Acknowledgement};

use crate::Progress;

const ENOUGH_RECORDS: u64 = 500;
const ENOUGH_BYTES: usize = 256 * 1024;

/// A fleet's records on their way to a server, as one batch of the device protocol.
#[derive(Default)]
pub struct Report {
    /// Each with a comma before it.
    records: String,
    count: u64,
}

impl Report {
    pub fn add(&mut self, record: &Json) {
        self.records += ",";
        self.records += &record.to_string();
        self.count += 1;
    }

    pub fn bytes(&self) -> usize {
        self.records.len()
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

    /// A repeat counts as stored, as the server answers it.
    pub fn settle(&self, answer: &Acknowledgement, progress: &Progress) {
        let streams = answer.acks.as_deref().unwrap_or_default();
        let failure =
            answer.error.as_ref().or(streams.iter().find_map(|stream| stream.error.as_ref()));
        let refused = match failure {
            Some(_) => self
                .count
                .saturating_sub(streams.iter().map(|stream| stream.committed.count()).sum()),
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
            figures.records.stored += self.count.saturating_sub(refused);
            figures.records.refused += refused;
        });
    }

    pub fn refuse(&self, cause: impl std::fmt::Display, progress: &Progress) {
        progress.note_fault(cause);
        progress.note(|figures| figures.records.refused += self.count);
    }
}
