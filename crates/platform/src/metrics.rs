use std::collections::HashMap;

use muster_model::{
    TenantId,
    system::{Projection, System},
    time::SECOND_MS,
};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::Platform;

const SLOT_MS: i64 = 5 * SECOND_MS;
const SLOTS: usize = 60;

/// What became of the records of one commit. Each received record counts once.
#[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub stored: u64,
    pub duplicate: u64,
    pub conflict: u64,
    pub refused: u64,
    /// Answered with a retryable error.
    pub deferred: u64,
}

pub struct Metrics {
    pub unacknowledged: Counter,
    pub unknown: Counter,
    pub over_quota: Counter,
    pub rejections_evicted: Counter,
    pub commit_seconds: Histogram,
    messages: Counter,
    records: Family<[(&'static str, &'static str); 1], Counter>,
    /// Per tenant, a ring of slot numbers and their message counts.
    recent: Mutex<HashMap<TenantId, [(i64, u64); SLOTS + 1]>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            unacknowledged: Counter::default(),
            unknown: Counter::default(),
            over_quota: Counter::default(),
            rejections_evicted: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.0005, 2.0, 14)),
            messages: Counter::default(),
            records: Family::default(),
            recent: Mutex::default(),
        };
        // So that every outcome is exported from the start.
        metrics.count_records(&Tally::default());
        metrics
    }
}

impl Metrics {
    pub fn count_records(&self, &Tally { stored, duplicate, conflict, refused, deferred }: &Tally) {
        for (outcome, count) in [
            ("stored", stored),
            ("duplicate", duplicate),
            ("conflict", conflict),
            ("refused", refused),
            ("deferred", deferred),
        ] {
            self.records.get_or_create(&[("outcome", outcome)]).inc_by(count);
        }
    }

    pub fn count_messages(&self, tenant: TenantId, count: u64, now_ms: i64) {
        self.messages.inc_by(count);
        let slot = now_ms / SLOT_MS;
        let mut recent = self.recent.lock();
        let held = &mut recent.entry(tenant).or_insert([(0, 0); SLOTS + 1])[place(slot)];
        *held = (slot, if held.0 == slot { held.1 + count } else { count });
    }

    /// Oldest first, ending with the slot that is still filling.
    pub fn recent_messages(&self, tenant: TenantId, now_ms: i64) -> Vec<u64> {
        let ring = self.recent.lock().get(&tenant).copied().unwrap_or([(0, 0); SLOTS + 1]);
        let newest = now_ms / SLOT_MS;
        let count = |slot: i64| {
            Some(ring[place(slot)]).filter(|held| held.0 == slot).map_or(0, |held| held.1)
        };
        (newest - SLOTS as i64..=newest).map(count).collect()
    }

    /// The count of the last 60 s. Of the oldest slot, only the part still inside them counts.
    pub fn per_minute(recent: &[u64], now_ms: i64) -> u64 {
        let mut newest_first = recent.iter().rev();
        let whole: u64 = newest_first.by_ref().take(12).sum();
        let inside_ms = (SLOT_MS - now_ms.rem_euclid(SLOT_MS)).unsigned_abs();
        whole + newest_first.next().map_or(0, |count| count * inside_ms / SLOT_MS.unsigned_abs())
    }
}

fn place(slot: i64) -> usize {
    slot.rem_euclid(SLOTS as i64 + 1) as usize
}

impl Platform {
    /// In the OpenMetrics text format.
    pub fn render_metrics(&self) -> String {
        let Metrics {
            unacknowledged, rejections_evicted, commit_seconds, messages, records, ..
        } = &self.metrics;
        let mut registry = Registry::with_prefix("muster");
        registry.register("messages", "Report messages settled by a commit", messages.clone());
        registry.register("records", "Records by what became of them", records.clone());
        registry.register(
            "messages_unacknowledged",
            "Messages that a failed commit left unacknowledged",
            unacknowledged.clone(),
        );
        registry.register(
            "rejections_evicted",
            "Kept refusals dropped to stay under the quota",
            rejections_evicted.clone(),
        );
        registry.register(
            "commit_seconds",
            "Time that a group commit takes",
            commit_seconds.clone(),
        );
        registry.register(
            "messages_over_quota",
            "Messages turned away for their tenant's rate",
            self.metrics.over_quota.clone(),
        );
        let system = self.describe_system();
        for (name, help, value) in [
            ("connections", "Open MQTT connections", self.broker.connections() as u64),
            ("devices_online", "Devices that are online", self.presence.count_online(None) as u64),
            ("ingest_up", "1 while ingest acknowledges", u64::from(system.fault.is_none())),
            (
                "ingest_queue_bytes",
                "Input that waits for a commit",
                self.queue.waiting_bytes() as u64,
            ),
            ("journal_position", "Entries ever committed", system.journal.position),
            ("journal_bytes", "Size of the journal", system.journal.bytes),
            (
                "journal_quota_bytes",
                "Size of the journal at which ingest stops",
                system.journal.quota_bytes,
            ),
            (
                "hours_to_roll_up",
                "Ended hours of single devices that lack rollups",
                system.hours_to_roll_up,
            ),
            (
                "output_entries_skipped",
                "Entries in the Kafka output's newest gaps",
                system
                    .output_gaps
                    .iter()
                    .map(|gap| gap.last_position + 1 - gap.first_position)
                    .sum(),
            ),
            ("followers", "Further servers on the stack", system.followers.len() as u64),
            ("points_set_aside", "Points that InfluxDB refused", system.set_aside),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        if let Some(backups) = &system.backups {
            let newest = ConstGauge::new(backups.newest_at.unwrap_or(0) / SECOND_MS);
            registry.register(
                "backup_timestamp_seconds",
                "When the newest scheduled backup was taken",
                newest,
            );
        }
        for Projection { name, lag } in &system.projections {
            registry.register(
                format!("{name}_lag_entries"),
                "Entries that this projection does not show yet",
                ConstGauge::new(*lag as i64),
            );
        }
        let up = Family::<[(&str, &str); 1], Gauge>::default();
        for service in &system.services {
            up.get_or_create(&[("part", service.part.name())]).set(service.fault.is_none().into());
        }
        registry.register("service_up", "1 while the part works", up);
        self.register_bridge(&mut registry, &system);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }

    fn register_bridge(&self, registry: &mut Registry, system: &System) {
        let Some(bridge) = self.broker.bridge() else { return };
        for (name, help, count) in [
            (
                "messages_unknown",
                "Messages from devices that are not registered",
                Some(self.metrics.unknown.get() + bridge.unaddressed()),
            ),
            (
                "messages_unsent",
                "Replies and commands that the broker could not be given",
                Some(bridge.unsent()),
            ),
            (
                "broker_dropped_messages",
                "Messages that the broker says it has dropped",
                system.broker_dropped,
            ),
        ] {
            if let Some(count) = count {
                registry.register(name, help, ConstCounter::new(count));
            }
        }
        if let Some(accounts) = &system.accounts {
            registry.register(
                "broker_accounts_waiting",
                "Changes that the broker has yet to be told",
                ConstGauge::new(accounts.waiting as i64),
            );
        }
    }
}
