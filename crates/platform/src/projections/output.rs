//! Every stored record, to a Kafka topic, at least once and in order for each device.
//!
//! The journal is kept for it until its backlog fills half the quota. It is then detached: the backlog is passed
//! over and goes on record as a gap, so that an output never stops ingest.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use muster_kafka::{Message, Producer};
use muster_model::{
    Json, JsonObject, Problem,
    record::{Change, Entry, Freshness},
};
use muster_store::{
    journal::{self, Block},
    output,
};
use serde_json::json;

use super::{Cursor, POLL_EVERY};
use crate::{Platform, Result, registry::Known};

/// A record with more goes in several messages, since Kafka would refuse it for ever.
const PROPERTY_BYTES: usize = 400 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(250);

impl Platform {
    /// Call it before ingest starts. While the output was not set, the journal was trimmed without regard to it.
    pub(crate) async fn check_output_fits(&self) -> Result<()> {
        let Some(cursor) = &self.feed.output else { return Ok(()) };
        let is_whole = match journal::read_after(&self.db, cursor.applied()).await {
            Err(muster_store::Error::Gap(_)) => false,
            blocks => !blocks?.is_empty() || cursor.applied() >= self.feed.committed(),
        };
        if is_whole { self.load_gaps().await } else { self.detach(cursor).await }
    }

    pub(crate) async fn project_output(self: Arc<Self>) {
        let (Some(cursor), Some(settings), Some(topic)) =
            (&self.feed.output, &self.services.kafka, &self.services.kafka_output)
        else {
            return;
        };
        let mut producer = Producer::new(settings.clone());
        while !self.stopping.is_cancelled() {
            tokio::select! {
                () = self.keep_sending(cursor, &mut producer, topic) => {}
                () = self.until_too_far_behind(cursor) => {
                    self.log_failure("detaching the Kafka output", self.detach(cursor).await);
                }
                () = self.stopping.cancelled() => {}
            }
        }
        self.log_failure("saving the Kafka output's place", self.save_output(cursor).await);
    }

    async fn keep_sending(&self, cursor: &Cursor, producer: &mut Producer, topic: &str) {
        let (mut announced, mut saved) = (self.feed.blocks.subscribe(), Instant::now());
        loop {
            let sent = async {
                let blocks = self.next_blocks(&mut announced, cursor.applied()).await?;
                let messages = self.messages_of(&blocks).await?;
                producer.send(topic, &messages, self.clock.now_ms()).await?;
                blocks.last().map(|last| cursor.applied.send_replace(last.last_position()));
                if saved.elapsed() >= POLL_EVERY {
                    self.save_output(cursor).await?;
                    saved = Instant::now();
                }
                Ok::<_, Problem>(())
            };
            if self.note_outcome("the Kafka output", sent.await, |found| &mut found.output_fault) {
                tokio::time::sleep(POLL_EVERY).await;
            }
        }
    }

    async fn until_too_far_behind(&self, cursor: &Cursor) {
        let most_bytes = self.settings.journal_quota_bytes / 2;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if self.feed.journal_bytes() > most_bytes {
                if output::bytes_after(&self.db, cursor.applied())
                    .await
                    .is_ok_and(|bytes| bytes > most_bytes)
                {
                    return;
                }
                tokio::time::sleep(POLL_EVERY).await;
            }
        }
    }

    async fn detach(&self, cursor: &Cursor) -> Result<()> {
        let (position, head) = (cursor.applied(), self.feed.committed());
        output::skip(&self.db, position, head, self.clock.now_ms()).await?;
        tracing::error!(
            first = position + 1,
            last = head,
            "the Kafka output has passed over these entries of the journal, and will never send them"
        );
        cursor.applied.send_replace(head);
        cursor.on_disk.store(head, Ordering::Release);
        self.load_gaps().await
    }

    async fn load_gaps(&self) -> Result<()> {
        let gaps = output::gaps(&self.db).await?;
        self.health.note(|found| found.output_gaps = gaps);
        self.live.touch_all();
        Ok(())
    }

    async fn save_output(&self, cursor: &Cursor) -> Result<()> {
        let position = cursor.applied();
        if position > cursor.on_disk.load(Ordering::Acquire) {
            output::save_cursor(&self.db, position).await?;
            cursor.on_disk.store(position, Ordering::Release);
        }
        Ok(())
    }

    async fn messages_of(&self, blocks: &[Arc<Block>]) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for block in blocks {
            for (position, entry) in (block.after + 1..).zip(&block.entries) {
                if matches!(entry.change, Change::Reported { .. } | Change::Happened { .. }) {
                    add_messages(
                        &mut messages,
                        position,
                        entry,
                        self.registry.by_id(entry.device).await?.as_ref(),
                    );
                }
            }
        }
        Ok(messages)
    }
}

/// A device that has been deleted meanwhile has no names.
fn add_messages(messages: &mut Vec<Message>, position: u64, entry: &Entry, device: Option<&Known>) {
    let row = device.map(|device| &device.row);
    let key = row.map_or_else(
        || entry.device.to_string(),
        |row| format!("{}.{}", row.product_key, row.name),
    );
    let mut value = json!({
        "position": position,
        "tenant": row.map(|row| row.tenant_id),
        "productKey": row.map(|row| &row.product_key),
        "deviceId": row.map(|row| &row.name),
        "simulated": row.map(|row| row.simulation.is_some()),
        "receivedAt": entry.received_ms,
    });
    let mut add = |value: &Json| {
        messages.push(Message { key: key.clone().into(), value: value.to_string().into() })
    };
    match &entry.change {
        Change::Reported { record, freshness } => {
            (value["timestamp"], value["late"]) =
                (record.time_ms.into(), (*freshness != Freshness::Current).into());
            value["badClock"] = record.bad_clock.into();
            if let Some(identity) = &record.identity {
                (value["generation"], value["seq"]) =
                    (identity.generation.as_str().into(), identity.seq.into());
            }
            let (mut properties, mut bytes) = (JsonObject::new(), 0);
            for (place, (name, reading)) in record.values.iter().enumerate() {
                let reading = reading.to_json();
                bytes += if reading.is_number() { 0 } else { reading.to_string().len() };
                properties.insert(name.clone(), reading);
                if bytes > PROPERTY_BYTES || place + 1 == record.values.len() {
                    (value["properties"], bytes) = (std::mem::take(&mut properties).into(), 0);
                    add(&value);
                }
            }
        }
        Change::Happened { time_ms, freshness, events } => {
            (value["timestamp"], value["late"]) =
                ((*time_ms).into(), (*freshness != Freshness::Current).into());
            value["events"] = events
                .iter()
                .map(|event| json!({"type": event.kind, "description": event.description}))
                .collect();
            add(&value);
        }
        _ => {}
    }
}
