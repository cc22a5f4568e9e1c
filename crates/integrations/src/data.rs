//! The values that pass between steps. They are jq's, whose objects keep the order of their keys and
//! whose copies are cheap.

use std::borrow::Cow;

use jaq_json::Num;
pub use jaq_json::{Map, Val};
use jaq_std::ValT;
use muster_model::limits;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::failure::{Failure, Outcome};

/// Work on more than this leaves the threads that serve other consumers and devices.
const HEAVY_BYTES: usize = 32 * 1024;
/// Looking through so many is faster than making a key to hash.
const FEW_MEMBERS: usize = 16;
/// Above it a float cannot tell whole numbers apart.
const EXACT_BELOW: f64 = (1_u64 << 53) as f64;

pub fn text(text: impl Into<String>) -> Val {
    Val::from(text.into())
}

pub fn integer(number: i64) -> Val {
    Val::Num(Num::from_integral(number))
}

pub fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Val)>) -> Val {
    Val::obj(members.into_iter().map(|(key, value)| (text(key), value)).collect())
}

/// An object whose keys need no copying.
pub fn record<const N: usize>(members: [(&'static str, Val); N]) -> Val {
    Val::obj(members.into_iter().map(|(key, value)| (Val::utf8_str(key), value)).collect())
}

pub fn of(value: &impl Serialize) -> Outcome<Val> {
    let read = serde_json::to_vec(value).and_then(|json| serde_json::from_slice(&json));
    read.map_err(|cause| Failure::internal(cause.to_string()))
}

/// From what is JSON already, which cannot fail.
pub fn of_json<'a>(value: impl Deserializer<'a>) -> Val {
    Val::deserialize(value).unwrap_or_default()
}

pub trait Data {
    /// How a number, a text or a boolean is written.
    fn scalar(&self) -> Option<Cow<'_, str>>;
    /// Any value as text, with JSON for a list or an object and nothing for null.
    fn shown(&self) -> Cow<'_, str>;
    fn is_null(&self) -> bool;
    fn get(&self, key: &str) -> Option<&Val>;
    fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, &Val)>;
    /// XML cannot tell one item from a list of one, so any value passes for a list.
    fn items(&self) -> &[Val];
    fn json(&self) -> String;
    fn read_as<T: DeserializeOwned>(&self) -> serde_json::Result<T>;
    /// About its length as JSON, unless that is over `most`. A part that is shared counts each time.
    fn size_within(&self, most: usize) -> Option<usize>;

    /// The items of a value that a step takes as a list, where an empty element is an empty list.
    fn listed(&self) -> &[Val] {
        match self.items() {
            [Val::TStr(text)] if text.is_empty() && self.scalar().is_some() => &[],
            items => items,
        }
    }

    fn is_heavy(&self) -> bool {
        self.size_within(HEAVY_BYTES).is_none()
    }
}

impl Data for Val {
    fn scalar(&self) -> Option<Cow<'_, str>> {
        match self {
            Val::TStr(bytes) | Val::BStr(bytes) => {
                // The first is several times as fast.
                Some(
                    str::from_utf8(bytes)
                        .map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from),
                )
            }
            // Never with an exponent, which XML Schema's decimal lacks.
            Val::Num(Num::Float(number)) => Some(number.to_string().into()),
            Val::Num(_) | Val::Bool(_) => Some(self.to_string().into()),
            Val::Null | Val::Arr(_) | Val::Obj(_) => None,
        }
    }

    fn shown(&self) -> Cow<'_, str> {
        self.scalar().unwrap_or_else(|| if self.is_null() { "".into() } else { self.json().into() })
    }

    fn is_null(&self) -> bool {
        matches!(self, Val::Null)
    }

    fn get(&self, key: &str) -> Option<&Val> {
        let Val::Obj(members) = self else { return None };
        if members.len() > FEW_MEMBERS {
            return members.get(&text(key));
        }
        members
            .iter()
            .find(|(own, _)| own.as_utf8_bytes() == Some(key.as_bytes()))
            .map(|(_, value)| value)
    }

    fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, &Val)> {
        let members = if let Val::Obj(members) = self { Some(members.iter()) } else { None };
        members.into_iter().flatten().map(|(key, value)| (key.shown(), value))
    }

    fn items(&self) -> &[Val] {
        match self {
            Val::Arr(items) => items,
            Val::Null => &[],
            one => std::slice::from_ref(one),
        }
    }

    fn json(&self) -> String {
        // Text in memory cannot fail to be written, and every key is text.
        serde_json::to_string(&AsJson(self)).unwrap_or_default()
    }

    fn read_as<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_value(serde_json::to_value(AsJson(self))?)
    }

    fn size_within(&self, most: usize) -> Option<usize> {
        let add = |sum: usize, part: &Val| Some(sum + part.size_within(most.checked_sub(sum)?)?);
        let size = match self {
            Val::TStr(bytes) | Val::BStr(bytes) => bytes.len() + 3,
            Val::Arr(items) => items.iter().try_fold(3, add)?,
            Val::Obj(members) => members.iter().flat_map(<[_; 2]>::from).try_fold(3, add)?,
            Val::Null | Val::Bool(_) | Val::Num(_) => 8,
        };
        (size <= most).then_some(size)
    }
}

/// jq has values that JSON lacks: they are written as the nearest that it has.
pub struct AsJson<'a>(pub &'a Val);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Val::Null => out.serialize_unit(),
            Val::Bool(flag) => out.serialize_bool(*flag),
            Val::Num(Num::Int(number)) => out.serialize_i64(*number as i64),
            Val::Num(Num::BigInt(number)) if number.bits() < 127 => {
                out.serialize_i128(i128::try_from(&**number).unwrap_or_default())
            }
            Val::Num(_) => match self.0.as_f64().unwrap_or(f64::NAN) {
                whole if whole.fract() == 0.0 && whole.abs() < EXACT_BELOW => {
                    out.serialize_i64(whole as i64)
                }
                number => out.serialize_f64(number),
            },
            Val::TStr(_) | Val::BStr(_) => out.serialize_str(&self.0.shown()),
            Val::Arr(items) => out.collect_seq(items.iter().map(AsJson)),
            Val::Obj(_) => {
                out.collect_map(self.0.members().map(|(key, value)| (key, AsJson(value))))
            }
        }
    }
}

/// With each text that is a number in JSON's spelling made one. `007` is not.
pub fn with_numbers(value: &Val) -> Val {
    match value {
        Val::TStr(bytes) => {
            serde_json::from_slice(bytes).ok().filter(is_exact_number).unwrap_or(value.clone())
        }
        Val::Arr(items) => items.iter().map(with_numbers).collect(),
        Val::Obj(members) => Val::obj(
            members.iter().map(|(key, member)| (key.clone(), with_numbers(member))).collect(),
        ),
        _ => value.clone(),
    }
}

/// A long serial number would lose its last digits as a float.
fn is_exact_number(value: &Val) -> bool {
    value.is_int() || value.as_f64().is_some_and(|number| number.abs() < EXACT_BELOW)
}

pub fn too_large(what: &str) -> Failure {
    Failure::new(500, format!("{what} is over the limit of {} MiB", limits::RESULT_BYTES >> 20))
}

pub fn is_long(bytes: &[u8]) -> bool {
    bytes.len() > HEAVY_BYTES
}

/// Runs `work` on a thread of its own if it is heavy.
pub async fn compute<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    if !is_heavy {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|cause| Failure::internal(cause.to_string()))?
}
