//! From a device's message to what it means.

use jiff::{fmt::strtime, tz::TimeZone};

use super::{Definition, PresenceSource, ReadingSource, fit, pattern::Captures};
use crate::{Json, JsonObject, excerpt, limits, time};

#[derive(Debug, PartialEq)]
pub struct Decoded<'a> {
    pub device: Option<&'a str>,
    pub meaning: Meaning,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// The properties have the device's own names, which Muster may not allow.
    Reading {
        timestamp: Option<Json>,
        properties: JsonObject,
        /// The entry's paths that the message does not have.
        missing: Vec<String>,
    },
    Presence(bool),
    ZigbeeDevices,
    /// It is not meant to be read, for this reason.
    Nothing(&'static str),
    /// It is, and cannot be.
    Unreadable(String),
}

/// Keys may hold dots, so the longest is tried first. A number picks from a list, counting from 1.
fn at<'a>(json: &'a Json, path: &str) -> Option<&'a Json> {
    if path.is_empty() {
        return Some(json);
    }
    let member =
        |key: &str| json.get(key).or_else(|| json.get(key.parse::<usize>().ok()?.checked_sub(1)?));
    member(path).or_else(|| {
        path.rmatch_indices('.').find_map(|(dot, _)| at(member(&path[..dot])?, &path[dot + 1..]))
    })
}

pub(super) fn as_text(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), String::from)
}

/// Text that is no JSON is a value too, unless it looks like JSON that is broken.
fn read(payload: &[u8]) -> Result<Json, String> {
    if payload.len() > limits::MESSAGE_BYTES {
        return Err(format!(
            "the message has {} bytes; the limit is {}",
            payload.len(),
            limits::MESSAGE_BYTES
        ));
    }
    let text = str::from_utf8(payload).map_err(|_| "the message is not UTF-8 text")?.trim();
    match serde_json::from_str(text) {
        Err(cause) if text.starts_with(['{', '[']) => {
            Err(format!("the message is not valid JSON: {cause}"))
        }
        json => Ok(json.unwrap_or_else(|_| text.into())),
    }
}

impl Definition {
    pub fn decode<'a>(
        &self,
        topic: &'a str,
        payload: &[u8],
        zone: Option<&TimeZone>,
    ) -> Decoded<'a> {
        let about_none = |meaning| Decoded { device: None, meaning };
        if payload.is_empty() {
            return about_none(Meaning::Nothing(
                "it is empty, which only clears a retained message",
            ));
        }
        if self.zigbee_devices.iter().any(|pattern| pattern.capture(topic).is_some()) {
            return about_none(Meaning::ZigbeeDevices);
        }
        if let Some((source, captures)) =
            self.presence.iter().find_map(|source| Some((source, source.topic.capture(topic)?)))
        {
            let meaning = read(payload)
                .and_then(|json| source.read(&json))
                .unwrap_or_else(Meaning::Unreadable);
            return Decoded { device: captures.device, meaning };
        }
        if self.ignore.iter().any(|pattern| pattern.capture(topic).is_some()) {
            return about_none(Meaning::Nothing("its topic is ignored"));
        }
        if self.templates().any(|template| template.topic.capture(topic).is_some()) {
            return about_none(Meaning::Nothing("it is a command"));
        }
        let (mut decoded, mut json) =
            (about_none(Meaning::Nothing("no entry in readings has its topic")), None);
        for (source, captures) in
            self.readings.iter().filter_map(|source| Some((source, source.capture(topic)?)))
        {
            let meaning = match json.get_or_insert_with(|| read(payload)) {
                Err(cause) => Meaning::Unreadable(cause.clone()),
                Ok(json) if source.is_for(json) => source.read(json, captures.property, zone),
                Ok(_) => {
                    decoded = Decoded {
                        device: captures.device,
                        meaning: Meaning::Nothing("it does not meet the entry's when"),
                    };
                    continue;
                }
            };
            return Decoded { device: captures.device, meaning };
        }
        decoded
    }
}

impl PresenceSource {
    fn read(&self, json: &Json) -> Result<Meaning, String> {
        let said = as_text(at(json, &self.path).unwrap_or(json));
        let word = [(&self.online, true), (&self.offline, false)]
            .into_iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&said));
        let unknown = || {
            format!(
                "{} is neither {} nor {}",
                excerpt(&said),
                excerpt(&self.online),
                excerpt(&self.offline)
            )
        };
        word.map(|(_, is_online)| Meaning::Presence(is_online)).ok_or_else(unknown)
    }
}

impl ReadingSource {
    fn capture<'a>(&self, topic: &'a str) -> Option<Captures<'a>> {
        let is_taken =
            |name| self.take.is_empty() || self.take.iter().any(|glob| fit(glob, name).is_some());
        self.topic.capture(topic).filter(|captures| captures.property.is_none_or(is_taken))
    }

    fn is_for(&self, json: &Json) -> bool {
        self.when.iter().all(|(path, glob)| {
            at(json, path).is_some_and(|found| fit(glob, &as_text(found)).is_some())
        })
    }

    fn read(&self, json: &Json, named: Option<&str>, zone: Option<&TimeZone>) -> Meaning {
        if let Some(error) =
            self.error.as_ref().and_then(|path| at(json, path)).filter(|error| !error.is_null())
        {
            return Meaning::Unreadable(format!(
                "the device tells of an error: {}",
                excerpt(&as_text(error))
            ));
        }
        let (mut properties, root) = (JsonObject::new(), at(json, &self.under));
        let missing = Vec::from_iter(
            self.properties.values().filter(|path| at(json, path).is_none()).cloned(),
        );
        match (named, root) {
            (Some(name), Some(value)) => drop(properties.insert(name.into(), value.clone())),
            (None, Some(root)) if !self.take.is_empty() => self.gather(root, "", &mut properties),
            _ => {}
        }
        for (name, path) in &self.properties {
            properties.remove(path);
            properties.extend(at(json, path).map(|value| (name.clone(), value.clone())));
        }
        properties.retain(|_, value| !value.is_null() && value != "");
        if let Some(path) = missing.first().filter(|_| {
            properties.is_empty()
                && json.is_object()
                && self.take.is_empty()
                && missing.len() == self.properties.len()
        }) {
            return Meaning::Unreadable(format!(
                "it has none of the entry's paths, such as {}",
                excerpt(path)
            ));
        } else if properties.is_empty() && (json.is_object() || named.is_some()) {
            return Meaning::Nothing("it has none of the entry's paths");
        } else if properties.is_empty() {
            return Meaning::Unreadable(
                "the message is not a JSON object: give a property the empty path to take it whole"
                    .into(),
            );
        }
        let time =
            self.time.as_ref().and_then(|path| at(json, path)).filter(|time| !time.is_null());
        // A time that cannot be read is passed on as it is, so that the record is stored with a notice.
        Meaning::Reading {
            timestamp: time.map(|time| self.time_ms(time, zone).map_or(time.clone(), Json::from)),
            properties,
            missing,
        }
    }

    fn gather(&self, json: &Json, path: &str, found: &mut JsonObject) {
        let mut descend = |key: &str, member| {
            let path = if path.is_empty() { key.into() } else { format!("{path}.{key}") };
            let is_time = self.time.as_ref().is_some_and(|time| {
                time.strip_prefix(&self.under)
                    .is_some_and(|rest| rest.trim_start_matches('.') == path)
            });
            if !is_time
                && path.len() <= limits::LABEL_CHARS
                && !self.skip.iter().any(|glob| fit(glob, &path).is_some())
            {
                self.gather(member, &path, found);
            }
        };
        match json {
            Json::Object(members) if path.is_empty() || !self.whole => {
                members.iter().for_each(|(key, member)| descend(key, member))
            }
            Json::Array(items) if !self.whole => (1..)
                .zip(items)
                .for_each(|(place, item): (u32, _)| descend(&place.to_string(), item)),
            value if !path.is_empty() && self.take.iter().any(|glob| fit(glob, path).is_some()) => {
                drop(found.insert(path.into(), value.clone()))
            }
            _ => {}
        }
    }

    fn time_ms(&self, time: &Json, zone: Option<&TimeZone>) -> Option<i64> {
        let time_ms = match &self.time_format {
            None => time::parse(time, zone).ok()?,
            Some(format) => {
                let read = strtime::parse(format, as_text(time).trim()).ok()?;
                read.to_timestamp()
                    .ok()
                    .or_else(|| zone?.to_timestamp(read.to_datetime().ok()?).ok())?
                    .as_millisecond()
            }
        };
        // As a number, a time near 1970 would be taken for seconds.
        Some(if time_ms < limits::EARLIEST_TIME_MS { 0 } else { time_ms })
    }
}
