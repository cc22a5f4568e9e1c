use std::{
    fmt,
    io::{self, Write},
};

use sha2::{Digest, Sha256};

use crate::Json;

/// The first 64 bits of the SHA-256 of a record's content in canonical form.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContentHash(pub u64);

impl ContentHash {
    /// Hashes `{"events":…,"properties":…,"timestamp":…}`, with null for what is absent or empty.
    pub fn of(timestamp: Option<&Json>, properties: Option<&Json>, events: Option<&Json>) -> Self {
        let mut text = Vec::with_capacity(256);
        for (opening, part) in [
            ("{\"events\":", events),
            (",\"properties\":", properties),
            (",\"timestamp\":", timestamp),
        ] {
            text.extend(opening.as_bytes());
            // Writing to memory cannot fail.
            let _ = write_canonical(
                &mut text,
                part.filter(|part| !is_empty(part)).unwrap_or(&Json::Null),
            );
        }
        text.push(b'}');
        Self(Sha256::digest(text).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte)))
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

fn is_empty(json: &Json) -> bool {
    json.as_array().is_some_and(Vec::is_empty)
        || json.as_object().is_some_and(|object| object.is_empty())
}

/// JSON with no spaces, keys in byte order, and whole numbers written with no fraction.
pub(crate) fn canonical(json: &Json) -> String {
    let mut text = Vec::new();
    let _ = write_canonical(&mut text, json);
    String::from_utf8_lossy(&text).into()
}

fn write_canonical(text: &mut Vec<u8>, json: &Json) -> io::Result<()> {
    match json {
        Json::Array(items) => {
            text.push(b'[');
            for (index, item) in items.iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                write_canonical(text, item)?;
            }
            text.write_all(b"]")
        }
        Json::Object(members) => {
            // Sorted here because any dependency can switch serde_json to insertion order.
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            text.push(b'{');
            for (index, (key, member)) in members.into_iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut *text, key)?;
                text.push(b':');
                write_canonical(text, member)?;
            }
            text.write_all(b"}")
        }
        // Rust writes a float in its shortest form with no exponent; adding 0.0 turns -0 into 0.
        Json::Number(number) if number.is_f64() => {
            write!(text, "{}", number.as_f64().unwrap_or_default() + 0.0)
        }
        scalar => Ok(serde_json::to_writer(text, scalar)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(properties: &str) -> ContentHash {
        ContentHash::of(Some(&5.into()), Some(&properties.parse().unwrap()), None)
    }

    #[test]
    fn spelling_does_not_change_the_hash_but_content_does() {
        assert_eq!(hash(r#"{"a":25,"b":[1.50]}"#), hash(r#"{ "b": [15e-1], "\u0061": 25.0 }"#));
        assert_ne!(hash(r#"{"a":25}"#), hash(r#"{"a":"25"}"#));
    }

    #[test]
    fn agrees_with_sha256sum() {
        // {"events":null,"properties":{"a":25.5},"timestamp":5}
        assert_eq!(hash(r#"{"a": 25.5}"#).to_string(), "876f5e8c3d8e38df");
    }
}
