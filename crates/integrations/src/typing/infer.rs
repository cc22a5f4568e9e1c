//! The shape of an answer, from an example.

use indexmap::IndexMap;
use muster_model::limits;

use crate::{
    data::{Data, Val},
    definition::{Field, FieldType},
};

/// An object with more keys is a map of data, whose keys are no part of its shape.
const MOST_FIELDS: usize = 200;

pub fn shape_of(value: &Val) -> Field {
    common_shape(String::new(), vec![value], 0)
}

/// Whether 21 is always whole cannot be known from examples, so every number is a number.
fn kind_of(value: &Val) -> FieldType {
    match value {
        Val::Bool(_) => FieldType::Boolean,
        Val::Num(_) => FieldType::Number,
        Val::Obj(_) => FieldType::Object,
        Val::Null | Val::Arr(_) => FieldType::Any,
        _ => match value.shown() {
            text if text.get(10..11) == Some("T") && text.parse::<jiff::Timestamp>().is_ok() => {
                FieldType::Time
            }
            _ => FieldType::String,
        },
    }
}

fn common_shape(name: String, mut values: Vec<&Val>, depth: usize) -> Field {
    let list = values.iter().any(|value| matches!(value, Val::Arr(_)));
    values = values.into_iter().flat_map(Data::items).filter(|value| !value.is_null()).collect();
    let kind = values.iter().map(|value| kind_of(value)).reduce(wider).unwrap_or(FieldType::Any);
    if kind != FieldType::Object {
        return Field { name, kind, list, ..Field::default() };
    }
    let mut members = IndexMap::<_, Vec<_>>::new();
    for (key, value) in values.into_iter().flat_map(Data::members) {
        members.entry(key).or_default().push(value);
    }
    if members.is_empty() || members.len() > MOST_FIELDS || depth >= limits::ENDPOINT_DEPTH {
        return Field { name, list, ..Field::anything() };
    }
    let fields =
        members.into_iter().map(|(key, values)| common_shape(key.into(), values, depth + 1));
    Field { name, kind, list, fields: fields.collect(), ..Field::default() }
}

fn wider(first: FieldType, second: FieldType) -> FieldType {
    match (first, second) {
        _ if first == second => first,
        (FieldType::Time, FieldType::String) | (FieldType::String, FieldType::Time) => {
            FieldType::String
        }
        _ => FieldType::Any,
    }
}

/// What two runs of the same steps show together. A run that had null or an empty list showed nothing.
pub fn merged(old: Field, new: Field) -> Field {
    let list = old.list || new.list;
    match (old.kind, new.kind) {
        (FieldType::Any, _) => Field { list, ..new },
        (_, FieldType::Any) => Field { list, ..old },
        (FieldType::Object, FieldType::Object) => {
            let mut fields = old.fields;
            for field in new.fields {
                match fields.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => *known = merged(std::mem::take(known), field),
                    None => fields.push(field),
                }
            }
            Field { list, fields, ..new }
        }
        (first, second) => Field { list, kind: wider(first, second), fields: Vec::new(), ..new },
    }
}
