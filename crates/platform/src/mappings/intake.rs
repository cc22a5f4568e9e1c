//! From a message on one of a mapping's topics to the work that it leaves.

use bytes::Bytes;
use muster_broker::{Delivery, Published};
use muster_model::{
    Json, JsonObject,
    ack::Failure,
    allowed_device_name, allowed_property_name, as_label, excerpt, limits,
    mapping::{Decoded, Meaning},
    thing::Property,
};
use muster_store::{devices, sightings::SightingRow};
use serde_json::json;

use super::Loaded;
use crate::{
    Platform, Result,
    commit::{Reply, Work},
    ingest::Prepared,
    registry::Known,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    Now(Delivery),
    /// An external broker's retained copy, of unknown age.
    Stored,
    /// It came at this time, before its device was adopted.
    Earlier(i64),
}

impl Platform {
    /// For the embedded broker. Returns after the commit of a message that waits for its acknowledgement.
    pub(crate) async fn receive_mapped(
        &self,
        mapping: &Loaded,
        message: &Published,
        delivery: Delivery,
    ) -> Result<()> {
        let Published { topic, payload, retain } = message;
        let mut retained = None;
        if *retain && mapping.has(topic) && topic.len() <= limits::TOPIC_BYTES {
            let (login, at_ms) = (mapping.login.device, self.clock.now_ms());
            let work =
                Work::Retained { login, topic: topic.clone(), payload: payload.clone(), at_ms };
            retained = Some(self.queue.reserve(payload.len()).await?.commit(work, Reply::ToCaller));
        }
        let room = self.queue.reserve(payload.len()).await?;
        match (
            self.work_for_mapped(mapping, topic, payload, Arrival::Now(delivery)).await?,
            delivery,
        ) {
            (Some(work), Delivery::Acknowledged) => drop(room.commit(work, Reply::ToCaller).await?),
            (Some(work), _) => room.enqueue_in_turn(work).await?,
            (None, _) => drop(room),
        }
        // Also with QoS 0, or a device could subscribe and not find what it has just retained.
        if let Some(retained) = retained {
            retained.await?;
        }
        Ok(())
    }

    pub(crate) async fn work_for_mapped(
        &self,
        mapping: &Loaded,
        topic: &str,
        payload: &Bytes,
        arrival: Arrival,
    ) -> Result<Option<Work>> {
        let Some(login) = self.registry.by_id(mapping.login.device).await? else { return Ok(None) };
        let now_ms = self.clock.now_ms();
        let refuse = |device: Known, code: &'static str, cause: &str| {
            let failure = Failure::permanent(code, format!("on {}: {cause}", excerpt(topic)));
            Ok(Some(Work::Report(Prepared::refused(
                device,
                "other",
                payload.clone(),
                now_ms,
                failure,
            ))))
        };
        let remember = |unclaimed_by| {
            if !matches!(arrival, Arrival::Earlier(_)) {
                mapping.activity.recent.lock().add(topic, payload, now_ms, unclaimed_by);
                self.touch([login.id()]);
            }
        };
        if let Some(cause) = why_outside(mapping.has(topic), topic) {
            remember(None);
            return refuse(login.clone(), "forbidden_topic", &cause);
        }
        let zone = self.zone_of(&mapping.definition).await?;
        let Decoded { device: given, meaning } =
            mapping.definition.decode(topic, payload, zone.as_ref());
        let device = match given {
            Some(given) => self.registry.child(login.id(), &allowed_device_name(given)).await?,
            None => None,
        };
        let is_stale = arrival == Arrival::Stored
            && !matches!(meaning, Meaning::Presence(_) | Meaning::ZigbeeDevices);
        remember(given.filter(|_| device.is_none() && !is_stale));
        let heard_ms = match arrival {
            _ if is_stale || meaning == Meaning::Presence(false) => None,
            Arrival::Now(Delivery::Will) => None,
            Arrival::Earlier(received_ms) => Some(received_ms),
            _ => Some(now_ms),
        };
        if login.row.disabled {
            return refuse(login.clone(), "disabled", "the mapping's login is disabled");
        } else if heard_ms == Some(now_ms)
            && (given.is_some() || meaning == Meaning::Presence(true))
        {
            self.mark_heard(&login, now_ms);
        }

        let device = match (given, device, &meaning) {
            (_, Some(device), _) => device,
            (_, None, Meaning::Nothing(_)) => return Ok(None),
            (Some(given), None, _) if as_label(given) != given => {
                return refuse(
                    login.clone(),
                    "invalid",
                    &format!("a device's name has at most {} characters", limits::LABEL_CHARS),
                );
            }
            (Some(given), None, _) => {
                return Ok(Some(Work::Sighted(Box::new(sighting(
                    mapping, given, payload, 1, now_ms,
                )))));
            }
            (None, None, _) => {
                return match Box::pin(self.take_news_of_all(mapping, meaning, payload)).await? {
                    Err(cause) => refuse(login.clone(), "invalid", &cause),
                    Ok(()) => Ok(None),
                };
            }
        };
        if device.row.disabled {
            return match meaning {
                Meaning::Reading { .. } if !is_stale => {
                    refuse(device, "disabled", "the device is disabled")
                }
                _ => Ok(None),
            };
        }
        // It may have reconnected too fast to be missed.
        if heard_ms.is_some_and(|heard_ms| {
            self.mark_heard(&device, heard_ms) | (meaning == Meaning::Presence(true))
        }) {
            self.greet_soon(device.id());
        }
        match meaning {
            _ if is_stale => Ok(None),
            Meaning::Reading { timestamp, properties, .. } => {
                self.report_mapped(mapping, device, timestamp, properties, arrival).await.map(Some)
            }
            Meaning::Unreadable(cause) => refuse(device, "invalid", &cause),
            Meaning::Presence(false) => {
                self.mark_offline(device.id());
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// For a message that names no device. The inner error is what is wrong with it.
    async fn take_news_of_all(
        &self,
        mapping: &Loaded,
        meaning: Meaning,
        payload: &[u8],
    ) -> Result<Result<(), String>> {
        match meaning {
            Meaning::Unreadable(cause) => return Ok(Err(cause)),
            Meaning::ZigbeeDevices => return self.take_catalogue(mapping, payload).await,
            Meaning::Presence(true) => {
                let cut_off = std::mem::take(&mut *mapping.activity.cut_off.lock());
                for id in cut_off {
                    if let Some(device) =
                        self.registry.by_id(id).await?.filter(|device| !device.row.disabled)
                    {
                        self.mark_heard(&device, self.clock.now_ms());
                    }
                }
                self.greet_waiting(mapping);
            }
            Meaning::Presence(false) => {
                let devices = devices::children(&self.db, mapping.login.device).await?;
                mapping
                    .activity
                    .cut_off
                    .lock()
                    .extend(devices.iter().filter(|device| self.presence.of(**device).0));
                devices
                    .into_iter()
                    .chain([mapping.login.device])
                    .for_each(|device| self.mark_offline(device));
            }
            Meaning::Reading { .. } | Meaning::Nothing(_) => {}
        }
        Ok(Ok(()))
    }

    async fn report_mapped(
        &self,
        mapping: &Loaded,
        mut device: Known,
        timestamp: Option<Json>,
        sent: JsonObject,
        arrival: Arrival,
    ) -> Result<Work> {
        let (mut properties, mut new) = (JsonObject::new(), Vec::new());
        for (key, value) in sent {
            let name = allowed_property_name(&key);
            if device.product.would_learn(&name) {
                new.extend(
                    learnt(&mapping.definition, &key, &value)
                        .map(|property| (name.clone(), property)),
                );
            }
            properties.insert(name, value);
        }
        if !new.is_empty() {
            Box::pin(self.learn(&mut device, new)).await?;
        }
        let mut record = json!({"properties": properties});
        if let Some(timestamp) = timestamp {
            record["timestamp"] = timestamp;
        }
        if let Arrival::Earlier(received_ms) = arrival {
            record["receivedAt"] = received_ms.into();
        }
        let (report, now_ms) = (Bytes::from(record.to_string()), self.clock.now_ms());
        Ok(Work::Report(match self.admit(&device, now_ms) {
            Ok(()) => self.prepare_report(device, report, now_ms).await?,
            // Only a message that waits for its acknowledgement is sent again.
            Err(problem) if arrival == Arrival::Now(Delivery::Acknowledged) => return Err(problem),
            Err(problem) => Prepared::over_quota(device, report, now_ms, problem),
        }))
    }
}

pub(super) fn why_outside(is_covered: bool, topic: &str) -> Option<String> {
    match is_covered {
        false => Some("the topic is not one of the mapping's".into()),
        true => (topic.len() > limits::TOPIC_BYTES)
            .then(|| format!("a topic has at most {} bytes", limits::TOPIC_BYTES)),
    }
}

/// How a key enters the model. One that is no allowed name becomes the label.
pub(super) fn learnt(
    definition: &muster_model::mapping::Definition,
    key: &str,
    value: &Json,
) -> Option<Property> {
    let mut property = definition.described(key).or_else(|| Property::inferred_from(value))?;
    if allowed_property_name(key) != key {
        property.label.get_or_insert_with(|| as_label(key));
    }
    Some(property)
}

pub(super) fn sighting(
    mapping: &Loaded,
    given: &str,
    sample: &[u8],
    messages: i64,
    now_ms: i64,
) -> SightingRow {
    let name = allowed_device_name(given);
    SightingRow {
        product_key: mapping.definition.product.clone(),
        first_ms: now_ms,
        last_ms: now_ms,
        messages,
        sample: sample[..sample.len().min(limits::INBOX_SAMPLE_BYTES)].into(),
        via_id: Some(mapping.login.device),
        alias: (name != given).then(|| as_label(given)),
        name,
    }
}
