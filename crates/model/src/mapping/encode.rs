//! From a command to a device's own topic and payload.

use super::{CommandTemplate, Definition, decode::as_text, find};
use crate::{Json, excerpt};

impl Definition {
    /// The topic and the payload, or why there are none.
    pub fn set(
        &self,
        device: &str,
        property: &str,
        value: &Json,
    ) -> Result<(String, String), String> {
        let found = find(&self.commands, property);
        let (template, star) = found.ok_or_else(|| {
            format!("its mapping has no entry in commands for {}", excerpt(property))
        })?;
        template.fill(device, property, star, value)
    }

    pub fn call(
        &self,
        device: &str,
        method: &str,
        params: &Json,
    ) -> Result<(String, String), String> {
        let found = find(&self.methods, method);
        let (template, star) = found.ok_or_else(|| {
            format!("its mapping has no entry in methods for {}", excerpt(method))
        })?;
        template.fill(device, method, star, params)
    }

    pub fn ask_for_state(&self, device: &str) -> Option<(String, String)> {
        self.refresh.as_ref()?.fill(device, "", "", &"".into()).ok()
    }
}

const MARKS: [&str; 5] = ["{value}", "{property}", "{device}", "{topic}", "{*}"];

impl CommandTemplate {
    /// A misspelt one would be sent as it is.
    pub(super) fn check_marks(&self) -> Result<(), String> {
        let text = self.payload.to_string();
        let marks = text.split_inclusive('}').filter_map(|part| Some(&part[part.rfind('{')?..]));
        let is_word = |mark: &&str| {
            mark.len() > 2 && mark.trim_matches(['{', '}']).chars().all(char::is_alphabetic)
        };
        match marks.filter(is_word).find(|mark| !MARKS.contains(mark)) {
            Some(mark) => {
                Err(format!("has {}, which is none of {}", excerpt(mark), MARKS.join(", ")))
            }
            None => Ok(()),
        }
    }

    fn fill(
        &self,
        device: &str,
        name: &str,
        star: &str,
        value: &Json,
    ) -> Result<(String, String), String> {
        let topic = self.topic.topic(device, name);
        let topic = topic.ok_or_else(|| {
            format!("the name {} cannot stand in the topic \"{}\"", excerpt(device), self.topic)
        })?;
        // Firmware that takes 50 often does not take 50.0.
        let whole = value
            .as_f64()
            .filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15);
        let value = whole.map_or(value.clone(), |number| (number as i64).into());
        let value = self.values.get(&as_text(&value)).unwrap_or(&value).clone();
        let star = star.parse::<u64>().map_or(star.into(), Json::from);
        let values = [value, name.into(), device.into(), topic.as_str().into(), star];
        let marks = Vec::from_iter(MARKS.into_iter().zip(values));
        let payload = match filled(&self.payload, &marks) {
            Json::Object(params) if params.is_empty() && self.payload.is_string() => String::new(),
            payload => as_text(&payload),
        };
        Ok((topic, payload))
    }
}

/// JSON is filled in as JSON, so that no value can change its shape.
fn filled(template: &Json, marks: &[(&str, Json)]) -> Json {
    match template {
        Json::String(text) => match marks.iter().find(|(mark, _)| mark == text) {
            Some((_, value)) => value.clone(),
            None => in_text(text, marks).into(),
        },
        Json::Array(items) => items.iter().map(|item| filled(item, marks)).collect(),
        Json::Object(members) => members
            .iter()
            .map(|(key, member)| (in_text(key, marks), filled(member, marks)))
            .collect(),
        other => other.clone(),
    }
}

/// In one pass, so that what is put in is never read as a mark.
fn in_text(text: &str, marks: &[(&str, Json)]) -> String {
    let part = |part: &str| match marks
        .iter()
        .find_map(|(mark, value)| Some((part.strip_suffix(mark)?, value)))
    {
        Some((before, value)) => format!("{before}{}", as_text(value)),
        None => part.into(),
    };
    text.split_inclusive('}').map(part).collect()
}
