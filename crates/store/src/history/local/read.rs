//! Reading across the buffers and overlapping chunks.
//!
//! Buffers are copied before the database is read. A flush in between makes a record show twice,
//! never not at all, and repeats are dropped anyway.

use std::ops::Range;

use muster_model::{DeviceId, record::Record};

use super::{Chunk, LocalHistory};
use crate::{
    Result,
    history::{PAGE_TEXT_BYTES, Span, text_bytes},
};

/// The earliest records seen so far.
struct Collector<'a> {
    span: Span<'a>,
    limit: usize,
    records: Vec<Record>,
    text_bytes: usize,
    /// The key of the first record that did not fit.
    next: Option<(i64, u32)>,
}

impl LocalHistory {
    /// The span's earliest records, and the `from` of the next page if there is more.
    /// Records with the same key stay on one page, even if that makes it longer than `limit`.
    pub async fn read(
        &self,
        span: Span<'_>,
        limit: usize,
    ) -> Result<(Vec<Record>, Option<(i64, u32)>)> {
        let mut page = Collector { span, limit, records: Vec::new(), text_bytes: 0, next: None };
        let mut buffered = self.buffered(span.device, span.from.0..span.to_ms);
        buffered.sort_by_key(|chunk| chunk.first_ms);
        for chunk in &buffered {
            if !page.offer(chunk)? {
                break;
            }
        }
        sql!(
            "SELECT * FROM chunks INDEXED BY chunks_by_start
             WHERE device_id = $1 AND last_ms >= $2 AND first_ms < $3 ORDER BY first_ms",
            span.device,
            span.from.0,
            span.to_ms
        )
        .scan(&self.db, |chunk| page.offer(&chunk))
        .await?;
        page.settle();
        // As InfluxDB does with the fields of one point.
        page.records.dedup_by(|later, earlier| earlier.absorb(later));
        Ok((page.records, page.next))
    }

    /// The last record in `times` that has the property.
    pub async fn last_in(
        &self,
        device: DeviceId,
        property: &str,
        times: Range<i64>,
    ) -> Result<Option<Record>> {
        let mut last: Option<Record> = None;
        let mut offer = |chunk: &Chunk| {
            if last.as_ref().is_some_and(|last| chunk.last_ms < last.time_ms) {
                return Ok(false);
            }
            let candidates = chunk
                .decode(Some(property))?
                .into_iter()
                .filter(|record| times.contains(&record.time_ms));
            last = candidates.chain(last.take()).max_by_key(Record::key);
            Ok(true)
        };
        for chunk in self.buffered(device, times.clone()).iter().rev() {
            offer(chunk)?;
        }
        sql!(
            "SELECT * FROM chunks INDEXED BY chunks_by_end
             WHERE device_id = $1 AND last_ms >= $2 AND first_ms < $3 ORDER BY last_ms DESC",
            device,
            times.start,
            times.end
        )
        .scan(&self.db, |chunk| offer(&chunk))
        .await?;
        Ok(last)
    }

    fn buffered(&self, device: DeviceId, times: Range<i64>) -> Vec<Chunk> {
        let buffers = self.buffers.lock();
        let both = buffers.flushing.as_deref().into_iter().chain([&buffers.filling]);
        let chunks = both.filter_map(|buffer| buffer.chunks.get(&device)).flatten();
        chunks
            .filter(|chunk| chunk.last_ms >= times.start && chunk.first_ms < times.end)
            .cloned()
            .collect()
    }
}

impl Collector<'_> {
    /// False once this chunk, and so any that starts later, is past the end of the page.
    fn offer(&mut self, chunk: &Chunk) -> Result<bool> {
        if self.next.is_some_and(|(next_ms, _)| chunk.first_ms > next_ms) {
            return Ok(false);
        }
        let wanted = self.span.from..self.next.unwrap_or((self.span.to_ms, 0));
        for record in chunk
            .decode(self.span.property)?
            .into_iter()
            .filter(|record| wanted.contains(&record.key()))
        {
            self.text_bytes += text_bytes(&record);
            self.records.push(record);
        }
        if self.records.len() > self.limit || self.text_bytes > PAGE_TEXT_BYTES {
            self.settle();
        }
        Ok(true)
    }

    fn settle(&mut self) {
        sort_and_drop_repeats(&mut self.records);
        let mut kept = 0;
        self.text_bytes = 0;
        for same_key in self.records.chunk_by(|a, b| a.key() == b.key()) {
            if kept >= self.limit || self.text_bytes > PAGE_TEXT_BYTES {
                self.next = same_key.first().map(Record::key);
                break;
            }
            kept += same_key.len();
            self.text_bytes += same_key.iter().map(text_bytes).sum::<usize>();
        }
        self.records.truncate(kept);
    }
}

/// Records that differ are all kept, even when they share a key.
pub(super) fn sort_and_drop_repeats(records: &mut Vec<Record>) {
    records.sort_by_key(Record::key);
    let mut kept: Vec<Record> = Vec::with_capacity(records.len());
    for record in records.drain(..) {
        if !kept
            .iter()
            .rev()
            .take_while(|earlier| earlier.key() == record.key())
            .any(|earlier| *earlier == record)
        {
            kept.push(record);
        }
    }
    *records = kept;
}
