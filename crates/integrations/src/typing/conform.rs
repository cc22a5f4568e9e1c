//! Gives a value its declared types, so that JSON, XML and CSV come to the same.

use std::collections::HashMap;

use jaq_std::ValT;
use jiff::tz::TimeZone;
use muster_model::{Json, excerpt, limits, time};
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
    /// Each text is one item of a list, as in JSON and XML. In a cell or a query it may hold several.
    pub keeps_texts_whole: bool,
}

/// 2100-01-01T00:00:00Z.
const LATEST_UNIX_MS: i64 = 4_102_444_800_000;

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

fn declares(field: &Field, key: &str) -> bool {
    let key = simplified(key);
    field.fields.iter().any(|own| simplified(&own.name) == key)
}

/// XML puts a list inside an element of its own, perhaps with a count beside it, and so does much JSON.
/// An element's text beside its attributes is its `value`.
fn unwrapped<'a>(field: &Field, value: &'a Val) -> &'a Val {
    if field.kind == FieldType::Any || value.members().any(|(key, _)| declares(field, &key)) {
        return value;
    }
    let only = |is_wanted: fn(&Val) -> bool| {
        let mut found =
            value.members().map(|(_, member)| member).filter(|member| is_wanted(member));
        found.next().filter(|_| found.next().is_none())
    };
    let nested = || only(|member| matches!(member, Val::Arr(_) | Val::Obj(_)));
    let inner = match field.kind {
        FieldType::Object => nested(),
        _ if field.list => value.get("value").or_else(nested).or_else(|| only(|_| true)),
        _ => value.get("value"),
    };
    inner.map_or(value, |inner| unwrapped(field, inner))
}

impl Reading {
    /// For a whole body, whose numbers show its decimal mark.
    pub fn whole(mut self, field: &Field, value: &Val, place: &str) -> Checked {
        // An XML list with no items is an empty element.
        if field.list && is_absent(value) && !value.is_null() {
            return Ok(Val::from_iter([]));
        }
        let mut notation = Notation::default();
        learn(&mut notation, field, value);
        self.notation = Some(notation);
        self.value(field, value, place)
    }

    pub fn value(&self, field: &Field, value: &Val, place: &str) -> Checked {
        if is_absent(value) {
            return match field.default.as_str() {
                "" if field.required => Err(format!("{place} is required")),
                "" => Ok(Val::Null),
                default => Self { zone: self.zone.clone(), ..Self::default() }.value(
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
            Val::TStr(_) if field.kind != FieldType::Object && !self.keeps_texts_whole => {
                let text = value.shown();
                let usual = if self.doubts_points && field.kind.is_numeric() { ';' } else { ',' };
                let separator =
                    [';', '|'].into_iter().find(|mark| text.contains(*mark)).unwrap_or(usual);
                let parts = text.split(separator).map(str::trim).filter(|part| !part.is_empty());
                self.each(field, &Vec::from_iter(parts.map(data::text)), place)
            }
            _ => self.each(field, value.items(), place),
        }
    }

    fn each(&self, field: &Field, items: &[Val], place: &str) -> Checked {
        let one = |(number, item): (_, &Val)| {
            let is_scalar = !matches!(field.kind, FieldType::Object | FieldType::Any);
            self.one(
                field,
                item.get("value").filter(|_| is_scalar).unwrap_or(item),
                &format!("item {number} of {place}"),
            )
        };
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
            (FieldType::Time, Some(_)) => {
                self.time_ms(value, place).map(time::rfc3339).map(data::text)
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

    pub fn time_ms(&self, value: &Val, place: &str) -> Result<i64, String> {
        let text = value.shown();
        let time_ms = time::parse(&Json::from(&*text), self.zone.as_ref()).map_err(|cause| {
            format!("{place}: {}", cause.replace("the product has", "the consumer has"))
        })?;
        // A date such as 20260105, or a spreadsheet's count of days, would pass for Unix time.
        let (times, advice) = match text.trim().parse::<f64>() {
            Ok(_) => (
                limits::EARLIEST_TIME_MS..LATEST_UNIX_MS,
                "as Unix time that is not in this century, so write it as 2026-01-05T10:30:00Z",
            ),
            Err(_) => (0..jiff::Timestamp::MAX.as_millisecond(), "use a time from 1970 to 9999"),
        };
        times
            .contains(&time_ms)
            .then_some(time_ms)
            .ok_or_else(|| format!("{place} is {}: {advice}", excerpt(&text)))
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
        // An item with nothing but others is something else, and would come out as nulls.
        let is_foreign = members.iter().all(Option::is_none);
        if let Some(other) =
            given.values().map(|(key, _)| key).min().filter(|_| is_foreign || !self.ignores_others)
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
