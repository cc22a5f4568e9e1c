//! One record against its product's thing model.

use muster_model::{
    ContentHash, Json, JsonObject, Value, check_label, excerpt,
    fleet::Event,
    limits,
    message::SentRecord,
    record::{Freshness, Record},
    time::{self, Claim, Fixed},
};

use crate::registry::Known;

pub struct Checked {
    /// Its place in the message.
    pub index: usize,
    pub seq: Option<u64>,
    pub hash: ContentHash,
    /// Also of one that is refused, unless it is older than retention.
    pub time_ms: Option<i64>,
    /// An error is the reason for refusing the whole record.
    pub verdict: Result<Accepted, String>,
}

pub struct Accepted {
    pub record: Record,
    pub freshness: Freshness,
    pub has_own_time: bool,
    pub events: Vec<Event>,
    /// Why properties or events were left out.
    pub left_out: Vec<String>,
    pub time_notice: Option<String>,
}

impl Checked {
    /// A record that never reached a model, and so has no content to compare.
    pub fn refused(index: usize, seq: Option<u64>, reason: String) -> Self {
        Self { index, seq, hash: ContentHash(0), time_ms: None, verdict: Err(reason) }
    }
}

pub fn check(
    device: &Known,
    index: usize,
    sent: SentRecord,
    received_ms: i64,
    retention_start_ms: i64,
) -> Checked {
    let (seq, hash) = (sent.identity.as_ref().map(|identity| identity.seq), sent.content_hash());
    let zone = device.product.zone.as_ref();
    // A gateway with no clock of its own boots at the date of its image.
    let is_usable = |time: &&Json| {
        !(sent.unsynced
            && time::parse(time, zone).is_ok_and(|time_ms| time_ms < retention_start_ms))
    };
    let claim = Claim {
        timestamp: sent.timestamp.as_ref().filter(|_| device.product.model.trust_clock),
        received_at: sent.received_at.as_ref().filter(is_usable),
        replayed: sent.replayed,
    };
    let fixed = claim.fix(received_ms, zone);
    let time_ms = Some(fixed.time_ms).filter(|time_ms| *time_ms >= retention_start_ms);
    Checked { index, seq, hash, time_ms, verdict: accept(device, sent, fixed, retention_start_ms) }
}

fn accept(
    device: &Known,
    sent: SentRecord,
    fixed: Fixed,
    retention_start_ms: i64,
) -> Result<Accepted, String> {
    if sent.properties.is_none() && sent.events.is_none() {
        return Err(
            r#"the report has neither properties nor events: send {"properties": {"name": value}}"#
                .into(),
        );
    }

    if fixed.time_ms < retention_start_ms {
        let (time, start) = (time::rfc3339(fixed.time_ms), time::rfc3339(retention_start_ms));
        return Err(format!(
            "the record is dated {time}, and history's retention starts at {start}"
        ));
    }
    let mut left_out = Vec::new();
    let values = match sent.properties {
        None => Vec::new(),
        Some(Json::Object(properties)) => read_properties(device, &properties, &mut left_out),
        Some(_) => {
            left_out.push("properties must be an object".into());
            Vec::new()
        }
    };
    let events = read_events(sent.events, fixed.time_ms, &mut left_out);
    if values.is_empty() && events.is_empty() && !left_out.is_empty() {
        return Err(left_out.join("; "));
    }
    let freshness = match (fixed.late, fixed.is_own) {
        (false, _) => Freshness::Current,
        (true, true) => Freshness::Late,
        (true, false) => Freshness::HistoryOnly,
    };
    let bad_clock = fixed.bad_clock || sent.unsynced;
    let record =
        Record { time_ms: fixed.time_ms, tiebreak: 0, bad_clock, identity: sent.identity, values };
    Ok(Accepted {
        record,
        freshness,
        has_own_time: fixed.is_own,
        events,
        left_out,
        time_notice: fixed.notice,
    })
}

fn read_properties(
    device: &Known,
    properties: &JsonObject,
    left_out: &mut Vec<String>,
) -> Vec<(String, Value)> {
    let mut values: Vec<(String, Value)> =
        Vec::with_capacity(properties.len().min(limits::PROPERTIES_PER_PRODUCT));
    let mut unlisted = 0;
    for (spelling, sent) in properties {
        let read = match device.product.property(spelling) {
            None => Err(why_undeclared(device, spelling)),
            Some((name, _))
                if name != spelling
                    && (properties.contains_key(name)
                        || values.iter().any(|(held, _)| held == name)) =>
            {
                Err(format!("repeats \"{name}\""))
            }
            Some((name, property)) => property
                .read(sent, device.row.overrides.get(name))
                .map(|value| (name.clone(), value)),
        };
        match read {
            Ok(value) => values.push(value),
            Err(cause) if left_out.len() < limits::REASONS_PER_MESSAGE => {
                left_out.push(format!("property {} {cause}", excerpt(spelling)))
            }
            Err(_) => unlisted += 1,
        }
    }
    if unlisted > 0 {
        left_out.push(format!("{unlisted} more properties were left out"));
    }
    values.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    values
}

fn why_undeclared(device: &Known, spelling: &str) -> String {
    let model = &device.product.model;
    if !model.learn {
        return "is not in the product's model".into();
    }
    match muster_model::thing::check_property_name(spelling) {
        Err(_) => "cannot be learnt: a name has up to 64 of A-Z, a-z, 0-9 and _-.:".into(),
        Ok(()) if model.properties.len() >= limits::PROPERTIES_PER_PRODUCT => {
            format!(
                "cannot be learnt: the product has {} properties, the most it may",
                model.properties.len()
            )
        }
        Ok(()) => "is null, so its type cannot be learnt".into(),
    }
}

fn read_events(sent: Option<Json>, time_ms: i64, left_out: &mut Vec<String>) -> Vec<Event> {
    let mut sent = match sent {
        None => return Vec::new(),
        Some(Json::Array(events)) => events,
        Some(_) => {
            left_out.push("events must be a list".into());
            return Vec::new();
        }
    };
    if sent.len() > limits::EVENTS_PER_RECORD {
        left_out
            .push(format!("events after the first {} were left out", limits::EVENTS_PER_RECORD));
        sent.truncate(limits::EVENTS_PER_RECORD);
    }
    let read = |(index, event)| {
        read_event(event, time_ms)
            .map_err(|cause| left_out.push(format!("events[{index}]: {cause}")))
            .ok()
    };
    sent.into_iter().enumerate().filter_map(read).collect()
}

fn read_event(sent: Json, time_ms: i64) -> Result<Event, String> {
    muster_model::thing::check_free_json(&sent).map_err(|cause| format!("it {cause}"))?;
    let Json::Object(mut details) = sent else { return Err("an event must be an object".into()) };
    let Some(Json::String(kind)) = details.remove("type") else {
        return Err("an event needs a type, as text".into());
    };
    check_label("its type", &kind).map_err(|problem| problem.message)?;
    // An event has its record's time, under this key.
    if let Some(own) = details.remove("timestamp") {
        details.insert("eventTimestamp".into(), own);
    }
    Ok(Event { timestamp: time_ms, kind, details })
}
