//! Telemetry and client attributes, as a batch.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use muster_model::{
    DeviceAddress, JsonObject,
    ack::Failure,
    allowed_property_name, limits,
    message::Origin,
    thing::{Property, check_property_name},
    thingsboard::{Reading, Sender, Telemetry, telemetry},
};

use super::{Meaning, children::NOT_A_GATEWAY};
use crate::{Platform, Result, registry::Known};

impl Platform {
    pub(super) async fn translate_readings(
        &self,
        sender: &Known,
        payload: &[u8],
        kind: Sender,
        has_times: bool,
    ) -> Result<Meaning> {
        if kind == Sender::Gateway && !sender.row.gateway {
            return Ok(Failure::permanent("not_a_gateway", NOT_A_GATEWAY).into());
        }
        // It bounds what is parsed at one time.
        let room = self.queue.reserve(payload.len()).await?;
        let Telemetry { readings, fault } = match telemetry(payload, kind, has_times) {
            Ok(Telemetry { readings, fault: Some(failure) }) if readings.is_empty() => {
                return Ok(failure.into());
            }
            Ok(Telemetry { readings, .. }) if readings.is_empty() => return Ok(Meaning::Nothing),
            Ok(telemetry) => telemetry,
            Err(failure) => return Ok(failure.into()),
        };
        let names =
            BTreeSet::from_iter(readings.iter().filter_map(|reading| reading.child.clone()));
        let (children, obstacle) = match names.is_empty() {
            true => (HashMap::new(), None),
            false => Box::pin(self.enrol_children(sender, names, None)).await?,
        };
        let mut records = Vec::with_capacity(readings.len());
        for Reading { child, timestamp, mut properties } in readings {
            let child = child.and_then(|name| children.get(&name));
            if properties.keys().any(|key| check_property_name(key).is_err()) {
                properties = Box::pin(self.rename(sender, child, properties)).await?;
            }
            let mut record = JsonObject::from_iter([("properties".into(), properties.into())]);
            record.extend(timestamp.map(|time| ("timestamp".into(), time)));
            if let Some(child) = child {
                record.insert("productKey".into(), child.product_key().into());
                record.insert("deviceId".into(), child.name().into());
            }
            records.push(serde_json::to_vec(&record).unwrap_or_default());
        }
        let reports = match records.len() {
            1 if kind == Sender::Device => records.into_iter().map(Bytes::from).collect(),
            _ => batches(records),
        };
        drop(room);
        if let Some(failure) = obstacle {
            Box::pin(self.keep_refusal(sender, Bytes::new(), failure)).await?;
        }
        if let Some(failure) = fault {
            let failure = Failure::invalid(format!(
                "a part was left out, and the rest taken: {}",
                failure.message
            ));
            Box::pin(self.keep_refusal(sender, Bytes::copy_from_slice(payload), failure)).await?;
        }
        Ok(Meaning::Reports(reports))
    }

    /// Gives keys names that Muster allows. A product that learns takes each such key as the label.
    async fn rename(
        &self,
        sender: &Known,
        child: Option<&DeviceAddress>,
        sent: JsonObject,
    ) -> Result<JsonObject> {
        let origin = Origin {
            product_key: child.map(|child| child.product_key().into()),
            device_id: child.map(|child| child.name().into()),
        };
        let (mut renamed, mut labelled) = (JsonObject::new(), Vec::new());
        for (key, value) in sent {
            let name = allowed_property_name(&key);
            if name != key
                && let Some(property) = Property::inferred_from(&value)
            {
                labelled.push((
                    name.clone(),
                    Property { label: Some(muster_model::as_label(&key)), ..property },
                ));
            }
            renamed.insert(name, value);
        }
        if let Ok(mut device) = self.carried_by(sender, &origin).await?
            && labelled.iter().any(|(name, _)| device.product.would_learn(name))
        {
            self.learn(&mut device, labelled).await?;
        }
        Ok(renamed)
    }
}

/// As few as hold them. Muster's form is the longer, so one message may need several.
fn batches(records: Vec<Vec<u8>>) -> Vec<Bytes> {
    let (mut batches, mut rest) = (Vec::new(), &records[..]);
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take(limits::RECORDS_PER_MESSAGE).take_while(|record| {
            bytes += record.len() + 1;
            bytes <= limits::MESSAGE_BYTES / 2
        });
        let batch;
        (batch, rest) = rest.split_at(fitting.count().max(1));
        batches.push([&br#"{"records":["#[..], &batch.join(&b','), b"]}"].concat().into());
    }
    batches
}
