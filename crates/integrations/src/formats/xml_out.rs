//! A value as XML.

use std::fmt::Write;

use muster_model::limits;

use crate::{
    data::{self, Data, Val},
    definition::{Field, FieldType},
    failure::Outcome,
};

pub const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
pub const INSTANCE: &str = "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"";

/// A character that XML 1.0 cannot hold in any spelling becomes U+FFFD.
pub fn escaped(text: &str) -> String {
    let is_illegal = |letter| matches!(letter, '\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}');
    quick_xml::escape::escape(text.replace(is_illegal, "\u{FFFD}")).replace('\r', "&#13;")
}

/// What a name may not hold is spelled as SQL/XML and .NET do: `a b` is `a_x0020_b`.
pub fn encoded_name(name: &str) -> String {
    let mut encoded = String::new();
    for (place, letter) in name.char_indices() {
        let is_letter = matches!(letter, 'a'..='z' | 'A'..='Z' | 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ÿ' | 'А'..='я' | '一'..='龥');
        let is_fit = match letter {
            '_' => spelled(&name[place..]).is_none(),
            '0'..='9' | '-' | '.' => place > 0,
            _ => is_letter,
        };
        if is_fit {
            encoded.push(letter);
        } else {
            let _ = write!(encoded, "_x{:04X}_", u32::from(letter));
        }
    }
    if encoded.is_empty() { "_".into() } else { encoded }
}

/// The character that `text` begins by spelling, and the rest.
fn spelled(text: &str) -> Option<(char, &str)> {
    let rest = text.strip_prefix("_x")?;
    let digits = rest
        .bytes()
        .take(9)
        .position(|byte| !byte.is_ascii_hexdigit())
        .filter(|digits| *digits >= 4)?;
    let letter = char::from_u32(u32::from_str_radix(&rest[..digits], 16).ok()?)?;
    Some((letter, rest[digits..].strip_prefix('_')?))
}

pub fn decoded_name(mut name: &str) -> String {
    let mut decoded = String::new();
    while let Some(first) = name.chars().next() {
        let (letter, rest) = spelled(name).unwrap_or((first, &name[first.len_utf8()..]));
        decoded.push(letter);
        name = rest;
    }
    decoded
}

pub fn document(root: &str, item: &str, value: &Val) -> Outcome<String> {
    let mut writer = Writer { text: DECLARATION.into(), item };
    writer.element(root, &format!(" {INSTANCE}"), value)?;
    Ok(writer.text + "\n")
}

pub struct Writer<'a> {
    pub text: String,
    /// The element of each item of a list.
    pub item: &'a str,
}

impl Writer<'_> {
    fn tagged(
        &mut self,
        name: &str,
        attributes: &str,
        content: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        if self.text.len() > 2 * limits::RESULT_BYTES {
            return Err(data::too_large("the answer"));
        }
        let name = encoded_name(name);
        self.text.extend(["<", &name, attributes, ">"]);
        content(self)?;
        self.text.extend(["</", &name, ">"]);
        Ok(())
    }

    fn element(&mut self, name: &str, attributes: &str, value: &Val) -> Outcome<()> {
        if value.is_null() {
            return self.tagged(name, &format!("{attributes} xsi:nil=\"true\""), |_| Ok(()));
        }
        self.tagged(name, attributes, |writer| match value {
            Val::Arr(items) => {
                items.iter().try_for_each(|item| writer.element(writer.item, "", item))
            }
            Val::Obj(_) => {
                value.members().try_for_each(|(key, member)| writer.element(&key, "", member))
            }
            _ => {
                writer.text += &escaped(&value.shown());
                Ok(())
            }
        })
    }

    /// As the WSDL declares it: in the shape's order, and a list as a repeated element. What the shape
    /// lacks comes last in no namespace, where the schema leaves room for it.
    pub fn shaped(&mut self, name: &str, shape: &Field, value: &Val) -> Outcome<()> {
        let values = if shape.list { value.items() } else { std::slice::from_ref(value) };
        values.iter().try_for_each(|value| match (shape.kind, value) {
            (FieldType::Object, Val::Obj(_)) => self.tagged(name, "", |writer| {
                for field in &shape.fields {
                    value
                        .get(&field.name)
                        .map(|member| writer.shaped(&field.name, field, member))
                        .transpose()?;
                }
                let mut others = value
                    .members()
                    .filter(|(key, _)| shape.fields.iter().all(|field| field.name != *key));
                others.try_for_each(|(key, member)| writer.element(&key, " xmlns=\"\"", member))
            }),
            _ => self.element(name, "", value),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::xml_in;

    #[test]
    fn any_key_and_text_come_back_as_they_went() {
        let json = r#"{"a b":"<&]]>\"'","1st":"x\r\ny","größe":[{"<x>":null},{"_x0020_":"😀"}],"😀:":"1"}"#;
        let xml = document("r", "item", &serde_json::from_str(json).unwrap()).unwrap();
        assert_eq!(xml_in::read(&xml, "it").unwrap().into_value().json(), json, "{xml}");
        assert_eq!(escaped("a\0b"), "a\u{FFFD}b");
    }
}
