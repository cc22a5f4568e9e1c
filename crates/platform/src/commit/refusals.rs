//! Collects what was wrong with one message, and turns it into a kept refusal per device.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::{DeviceId, Json, excerpt, limits};
use muster_store::rejections::NewRejection;

use crate::ingest::Prepared;

#[derive(Default)]
pub struct Refusals {
    by_device: BTreeMap<DeviceId, Noted>,
}

#[derive(Default)]
struct Noted {
    reasons: Vec<String>,
    unlisted: usize,
    records: Vec<usize>,
}

impl Refusals {
    pub fn note(&mut self, device: DeviceId, record: Option<usize>, reason: String) {
        let noted = self.by_device.entry(device).or_default();
        noted.records.extend(record);
        if noted.reasons.len() < limits::REASONS_PER_MESSAGE {
            noted.reasons.push(reason);
        } else {
            noted.unlisted += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_device.is_empty()
    }

    /// The sender keeps the whole message. A child keeps only its own records, so that one batch
    /// is not copied for each of its thousand children.
    pub fn into_rows(
        self,
        report: &Prepared,
        stored_for: BTreeSet<DeviceId>,
    ) -> impl Iterator<Item = NewRejection> {
        let has_children = self.by_device.keys().any(|device| *device != report.sender.id());
        let body: Json = has_children
            .then(|| serde_json::from_slice(&report.payload).ok())
            .flatten()
            .unwrap_or_default();
        self.by_device.into_iter().map(move |(device, mut noted)| {
            if noted.unlisted > 0 {
                noted.reasons.push(format!("and {} more", noted.unlisted));
            }
            noted.records.dedup();
            let is_sender = device == report.sender.id();
            let partial =
                if is_sender { !stored_for.is_empty() } else { stored_for.contains(&device) };
            let payload = if is_sender {
                report.payload.to_vec()
            } else {
                noted
                    .records
                    .iter()
                    .map(|index| body["records"][index].clone())
                    .collect::<Json>()
                    .to_string()
                    .into_bytes()
            };
            let (received_ms, channel) = (report.received_ms, report.channel.into());
            NewRejection {
                device,
                received_ms,
                channel,
                partial,
                reason: noted.reasons.join("; "),
                payload,
            }
        })
    }
}

pub fn not_retained(
    login: DeviceId,
    topic: &str,
    payload: &[u8],
    received_ms: i64,
) -> NewRejection {
    let reason = format!(
        "on {}: it was read but not retained, since a mapping retains at most {} messages and {} MiB",
        excerpt(topic),
        limits::RETAINED_MESSAGES,
        limits::RETAINED_BYTES >> 20
    );
    NewRejection {
        device: login,
        received_ms,
        channel: "other".into(),
        partial: true,
        reason,
        payload: payload.into(),
    }
}
