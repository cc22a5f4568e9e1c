//! Gives a value its declared types, so that JSON, XML and CSV come to the same.

use std::collections::HashMap;

use jaq_std::ValT;
use jiff::tz::TimeZone;
use muster_model::{Json, excerpt, time};
use muster_platform::{notation::Notation, table::simplified};

use crate::{
    data::{self, Data, Val},
    definition::{Field, FieldType},
};

#[derive(Clone, Default)]
pub struct Reading {
    pub zone: Option<TimeZone>,
    pub ignores_others: bool,
    /// Numbers are as people write them. Otherwise they are as JSON does.
    pub notation: Option<Notation>,
    /// `1.500` may be 1500, as in a CSV that commas do not separate.
    pub doubts_points: bool,
}

/// What is wrong, after the path to it.
type Checked = Result<Val, String>;

fn is_absent(value: &Val) -> bool {
    value.is_null() || matches!(value, Val::TStr(text) if text.is_empty())
}

fn learn(notation: &mut Notation, field: &Field, value: &Val) {
    for item in value.items() {
        if field.kind.is_numeric() && matches!(item, Val::TStr(_)) {
            notation.learn(&item.shown());
        }
        for (key, member) in item.members() {
            let key = simplified(&key);
            let declared = field.fields.iter().find(|field| simplified(&field.name) == key);
            learn(notation, declared.unwrap_or(field), member);
        }
    }
}

/// XML puts a list inside an element of its own, and so does much JSON.
fn unwrapped<'a>(field: &Field, value: &'a Val) -> &'a Val {
    let mut members = value.members();
    match (members.next(), members.next()) {
        (Some((key, inner)), None) if field.kind != FieldType::Any => {
            let is_declared =
                field.fields.iter().any(|own| simplified(&own.name) == simplified(&key));
            let can_wrap = field.kind != FieldType::Object || inner.scalar().is_none();
            if can_wrap && !is_declared { unwrapped(field, inner) } else { value }
        }
        _ => value,
    }
}

impl Reading {
    /// For a whole body, whose numbers show its decimal mark.
    pub fn body(mut self, field: &Field, value: &Val) -> Checked {
        // An XML list with no items is an empty element.
        if field.list && is_absent(value) && !value.is_null() {
            return Ok(Val::from_iter([]));
        }
        let mut notation = Notation::default();
        learn(&mut notation, field, value);
        self.notation = Some(notation);
        self.value(field, value, "the body")
    }

    pub fn value(&self, field: &Field, value: &Val, place: &str) -> Checked {
        if is_absent(value) {
            return match field.default.as_str() {
                "" if field.required => Err(format!("{place} is required")),
                "" => Ok(Val::Null),
                default => Self { notation: None, ..self.clone() }.value(
                    field,
                    &data::text(default),
                    place,
                ),
            };
        }
        let value = unwrapped(field, value);
        match value {
            _ if field.kind == FieldType::Any && !field.list => Ok(value.clone()),
            Val::Arr(items) if !field.list => match &items[..] {
                [only] => self.one(field, only, place),
                _ => Err(format!("{place} must be one value, and is a list of {}", items.len())),
            },
            _ if !field.list => self.one(field, value, place),
            Val::TStr(_) if field.kind != FieldType::Object => {
                let text = value.shown();
                let separator =
                    [';', '|'].into_iter().find(|mark| text.contains(*mark)).unwrap_or(',');
                let parts = text.split(separator).map(str::trim).filter(|part| !part.is_empty());
                self.each(field, &Vec::from_iter(parts.map(data::text)), place)
            }
            _ => self.each(field, value.items(), place),
        }
    }

    fn each(&self, field: &Field, items: &[Val], place: &str) -> Checked {
        let one = |(number, item)| self.one(field, item, &format!("item {number} of {place}"));
        (1..).zip(items).map(one).collect()
    }

    fn one(&self, field: &Field, value: &Val, place: &str) -> Checked {
        let wrong = |advice: &str| format!("{place} is {}: {advice}", excerpt(&value.shown()));
        match (field.kind, value.scalar()) {
            (FieldType::Any, _) => Ok(value.clone()),
            (FieldType::Object, _) if matches!(value, Val::Obj(_)) => {
                self.members(field, value, place)
            }
            (FieldType::Object, _) => Err(wrong("it must be an object")),
            (kind, None) => Err(wrong(&format!("it must be {}", kind.name()))),
            (FieldType::String, Some(text)) if field.values.is_empty() => Ok(data::text(text)),
            (FieldType::String, Some(text)) => {
                let like = || {
                    field
                        .values
                        .iter()
                        .find(|allowed| allowed.to_lowercase() == text.trim().to_lowercase())
                };
                let allowed = field.values.iter().find(|allowed| **allowed == text).or_else(like);
                allowed
                    .map(data::text)
                    .ok_or_else(|| wrong(&format!("use one of {}", field.values.join(", "))))
            }
            (FieldType::Boolean, Some(text)) => match text.trim().to_lowercase().as_str() {
                "true" | "yes" | "y" | "on" | "x" | "1" => Ok(true.into()),
                "false" | "no" | "n" | "off" | "0" => Ok(false.into()),
                _ => Err(wrong("use true or false")),
            },
            (FieldType::Time, Some(text)) => {
                let time_ms =
                    time::parse(&Json::from(&*text), self.zone.as_ref()).map_err(|cause| {
                        format!("{place}: {}", cause.replace("the product has", "the consumer has"))
                    })?;
                let is_writable = (0..=jiff::Timestamp::MAX.as_millisecond()).contains(&time_ms);
                is_writable
                    .then(|| data::text(time::rfc3339(time_ms)))
                    .ok_or_else(|| wrong("use a time from 1970 to 9999"))
            }
            (FieldType::Integer | FieldType::Number, Some(text)) => {
                let number = match value {
                    Val::Num(_) => value.clone(),
                    _ => self.number(text.trim()).map_err(wrong)?,
                };
                bounded(field, number).map_err(|advice| wrong(&advice))
            }
        }
    }

    fn number(&self, text: &str) -> Result<Val, &'static str> {
        let mut readings = match self.notation {
            Some(notation) => notation.readings_of(text).collect(),
            None => vec![text.to_owned()],
        };
        readings.dedup();
        let reading = match &readings[..] {
            [] => "",
            [only] => only,
            [_, ..] if self.doubts_points || text.contains(',') => {
                return Err(
                    "its mark may be for decimals or for thousands, so write it with none for thousands and another count of decimals",
                );
            }
            [with_point, ..] => with_point,
        };
        let float =
            || reading.parse().ok().filter(|number: &f64| number.is_finite()).map(Val::from);
        reading.parse().ok().map(data::integer).or_else(float).ok_or("use a number")
    }

    fn members(&self, field: &Field, value: &Val, place: &str) -> Checked {
        let mut given = HashMap::new();
        for (key, member) in value.members() {
            if let Some((other, _)) = given.insert(simplified(&key), (key.clone(), member)) {
                return Err(format!(
                    "{place} has both {} and {}, which mean the same",
                    excerpt(&other),
                    excerpt(&key)
                ));
            }
        }
        let members =
            Vec::from_iter(field.fields.iter().map(|own| given.remove(&simplified(&own.name))));
        if let Some(other) =
            given.values().map(|(key, _)| key).min().filter(|_| !self.ignores_others)
        {
            let names = Vec::from_iter(field.fields.iter().map(|own| own.name.as_str())).join(", ");
            return Err(format!(
                "{place} has the field {}, which is none of {names}",
                excerpt(other)
            ));
        }
        let checked = field.fields.iter().zip(members).map(|(own, member)| {
            let member = member.map_or(&Val::Null, |(_, member)| member);
            Ok((&own.name, self.value(own, member, &format!("{} in {place}", own.name))?))
        });
        Ok(data::object(checked.collect::<Result<Vec<_>, String>>()?))
    }
}

fn bounded(field: &Field, number: Val) -> Checked {
    let size = number.as_f64().unwrap_or(f64::NAN);
    match (field.minimum, field.maximum) {
        (Some(least), _) if size < least => Err(format!("use {least} or more")),
        (_, Some(most)) if size > most => Err(format!("use {most} or less")),
        _ if field.kind == FieldType::Number || number.is_int() => Ok(number),
        _ if size.fract() == 0.0 && size.abs() < i64::MAX as f64 => Ok(data::integer(size as i64)),
        _ => Err("use a whole number".into()),
    }
}
