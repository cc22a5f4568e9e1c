//! Reading a `data/report` payload: a report or a batch, before the thing model applies.

mod members;

use serde::{Deserialize, de::DeserializeOwned};

use self::members::{Members, Name};
use crate::{
    ContentHash, Json, JsonObject, ack::Failure, excerpt, limits, queue::QueueState,
    record::Identity,
};

#[derive(Debug, Default)]
pub struct Message {
    /// Echoed in the acknowledgement.
    pub id: Option<Json>,
    pub is_batch: bool,
    pub sent_at: Option<Json>,
    /// A record that cannot even be attributed is an error, and spoils no other.
    pub records: Vec<Result<SentRecord, String>>,
    pub losses: Vec<Loss>,
    pub streams: Vec<StreamSnapshot>,
    /// One that cannot be read spoils nothing else.
    pub queue: Option<Result<QueueState, String>>,
}

/// Whose data an item is. Each part defaults to the sender's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub product_key: Option<String>,
    pub device_id: Option<String>,
}

#[derive(Debug)]
pub struct SentRecord {
    pub origin: Origin,
    pub identity: Option<Identity>,
    pub timestamp: Option<Json>,
    pub received_at: Option<Json>,
    pub replayed: bool,
    /// The gateway that timed the record did not trust its own clock.
    pub unsynced: bool,
    pub properties: Option<Json>,
    pub events: Option<Json>,
}

#[derive(Debug, Deserialize)]
pub struct Loss {
    #[serde(flatten)]
    pub origin: Origin,
    pub generation: String,
    pub from: u64,
    pub to: u64,
    #[serde(default)]
    pub reason: String,
    /// When the first and the last of the lost records were taken.
    #[serde(rename = "firstAt")]
    pub first_at: Option<Json>,
    #[serde(rename = "lastAt")]
    pub last_at: Option<Json>,
}

#[derive(Debug, Deserialize)]
pub struct StreamSnapshot {
    #[serde(flatten)]
    pub origin: Origin,
    pub generation: String,
    #[serde(default)]
    pub accepted: u64,
    #[serde(default)]
    pub queued: Vec<[u64; 2]>,
}

/// A message that failed whole.
#[derive(Debug)]
pub struct Unreadable {
    pub id: Option<Json>,
    pub failure: Failure,
}

impl Message {
    pub fn parse(payload: &[u8]) -> Result<Self, Unreadable> {
        let mut body = parse_as::<Members>(payload).map_err(|_| {
            // Read again for the cause, which may be that it is JSON of another kind.
            let failure = parse_json(payload).err().unwrap_or_else(not_an_object);
            Unreadable { id: None, failure }
        })?;
        let id = body.take(Name::Id).filter(|id| id.is_string() || id.is_number());
        match Self::from_body(&mut body) {
            Ok(message) => Ok(Self { id, ..message }),
            Err(failure) => Err(Unreadable { id, failure }),
        }
    }

    fn from_body(body: &mut Members) -> Result<Self, Failure> {
        check_version(body.take(Name::Version))?;
        let has_readings = body.has_any(&[Name::Properties, Name::Events]);
        let has_lists = body.has_any(&[Name::Records, Name::Losses, Name::Streams]);
        if !has_lists && (has_readings || !body.has_any(&[Name::Queue, Name::SentAt])) {
            let record = SentRecord::from_body(body).map_err(Failure::invalid)?;
            return Ok(Self { records: vec![Ok(record)], ..Self::default() });
        }
        if has_readings {
            return Err(Failure::invalid(
                "a batch has properties and events inside its records, not beside them",
            ));
        }
        let records = list(body.take(Name::Records), "records")?.into_iter().map(|record| {
            let record = Members::deserialize(record);
            SentRecord::from_body(&mut record.map_err(|_| "a record must be a JSON object")?)
        });
        Ok(Self {
            id: None,
            is_batch: true,
            records: records.collect(),
            losses: typed_list(body.take(Name::Losses), "losses", Loss::check)?,
            streams: typed_list(body.take(Name::Streams), "streams", StreamSnapshot::check)?,
            sent_at: body.take(Name::SentAt),
            queue: body.take(Name::Queue).map(QueueState::read),
        })
    }
}

/// Reads any uplink payload that must be a JSON object.
pub fn parse_object(payload: &[u8]) -> Result<JsonObject, Failure> {
    match parse_json(payload)? {
        Json::Object(body) => Ok(body),
        _ => Err(not_an_object()),
    }
}

fn not_an_object() -> Failure {
    Failure::invalid("the message must be a JSON object")
}

pub fn parse_json(payload: &[u8]) -> Result<Json, Failure> {
    parse_as(payload)
}

fn parse_as<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    if payload.len() > limits::MESSAGE_BYTES {
        let (size, most) = (payload.len(), limits::MESSAGE_BYTES);
        return Err(Failure::too_large(format!(
            "the message has {size} bytes; the limit is {most}"
        )));
    }
    serde_json::from_slice(payload).map_err(|cause| {
        Failure::permanent("invalid_json", format!("the message is not valid JSON: {cause}"))
    })
}

impl SentRecord {
    fn from_body(body: &mut Members) -> Result<Self, String> {
        let identity =
            match (text(body.take(Name::Generation), "generation")?, body.take(Name::Seq)) {
                (None, None) => None,
                (Some(generation), Some(seq)) => {
                    let seq = seq.as_u64().unwrap_or(0);
                    check_generation(&generation)?;
                    check_range(seq, seq)?;
                    Some(Identity { generation, seq })
                }
                _ => return Err("an identity needs both generation and seq".into()),
            };
        Ok(Self {
            origin: Origin {
                product_key: text(body.take(Name::ProductKey), "productKey")?,
                device_id: text(body.take(Name::DeviceId), "deviceId")?,
            },
            identity,
            timestamp: body.take(Name::Timestamp),
            received_at: body.take(Name::ReceivedAt),
            replayed: body.take(Name::Replayed) == Some(Json::Bool(true)),
            unsynced: body.take(Name::TimeQuality).is_some_and(|quality| quality == "unsynced"),
            properties: body.take(Name::Properties),
            events: body.take(Name::Events),
        })
    }

    pub fn content_hash(&self) -> ContentHash {
        ContentHash::of(self.timestamp.as_ref(), self.properties.as_ref(), self.events.as_ref())
    }
}

impl Loss {
    /// `firstAt` and `lastAt`, if they are plausible.
    pub fn times(&self, receipt_ms: i64) -> [Option<i64>; 2] {
        [&self.first_at, &self.last_at].map(|time| {
            let time_ms = crate::time::parse(time.as_ref()?, None).ok();
            time_ms.filter(|time_ms| crate::time::is_plausible(*time_ms, receipt_ms))
        })
    }
    fn check(&self) -> Result<(), String> {
        check_generation(&self.generation)?;
        crate::check_label("the reason", &self.reason).map_err(|problem| problem.message)?;
        check_range(self.from, self.to)
    }
}

impl StreamSnapshot {
    fn check(&self) -> Result<(), String> {
        check_generation(&self.generation)?;
        if self.queued.len() > limits::RANGES_PER_STREAM {
            return Err(format!("queued has more than {} ranges", limits::RANGES_PER_STREAM));
        }
        check_range(1, self.accepted.max(1))?;
        self.queued.iter().try_for_each(|[from, to]| check_range(*from, *to))
    }
}

fn check_version(version: Option<Json>) -> Result<(), Failure> {
    let Some(version) = version else { return Ok(()) };
    let version = version.as_str().map_or_else(|| version.to_string(), str::to_owned);
    if version.split('.').next() == Some("1") {
        return Ok(());
    }
    Err(Failure::permanent(
        "unsupported_version",
        format!("version {} is unknown; use \"1.0\"", excerpt(&version)),
    ))
}

pub(crate) fn check_generation(generation: &str) -> Result<(), String> {
    if generation.is_empty()
        || generation.chars().count() > limits::NAME_CHARS
        || generation.contains(char::is_control)
    {
        return Err(format!("generation needs 1 to {} printable characters", limits::NAME_CHARS));
    }
    Ok(())
}

fn check_range(from: u64, to: u64) -> Result<(), String> {
    if from == 0 || to > limits::HIGHEST_SEQ {
        return Err(format!("a seq must be a whole number from 1 to {}", limits::HIGHEST_SEQ));
    }
    if from > to {
        return Err(format!("the range {from} to {to} runs backwards"));
    }
    Ok(())
}

fn text(member: Option<Json>, key: &str) -> Result<Option<String>, String> {
    match member {
        None => Ok(None),
        Some(Json::String(text)) => Ok(Some(text)),
        Some(_) => Err(format!("{key} must be a string")),
    }
}

fn list(member: Option<Json>, key: &str) -> Result<Vec<Json>, Failure> {
    match member {
        None => Ok(Vec::new()),
        Some(Json::Array(items)) if items.len() <= limits::RECORDS_PER_MESSAGE => Ok(items),
        Some(Json::Array(items)) => {
            let (count, most) = (items.len(), limits::RECORDS_PER_MESSAGE);
            Err(Failure::too_large(format!("the message has {count} {key}; the limit is {most}")))
        }
        Some(_) => Err(Failure::invalid(format!("{key} must be a list"))),
    }
}

fn typed_list<T: DeserializeOwned>(
    member: Option<Json>,
    key: &str,
    check: fn(&T) -> Result<(), String>,
) -> Result<Vec<T>, Failure> {
    let read = |(index, item)| {
        let item = serde_json::from_value(item).map_err(|cause| excerpt(&cause.to_string()));
        item.and_then(|item| check(&item).map(|()| item))
            .map_err(|cause| Failure::invalid(format!("{key}[{index}]: {cause}")))
    };
    list(member, key)?.into_iter().enumerate().map(read).collect()
}
