//! Paths into earlier results, such as `$lots[0].id`, and texts that hold them in braces. They mean
//! what they mean in jq, and need no program to run.

use muster_model::excerpt;

use crate::data::{Data, Val};

/// What a step can use.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub results: &'a [(String, Val)],
    /// `.`: the result of the step before, or the item.
    pub input: &'a Val,
    pub item: Option<&'a Val>,
}

impl<'a> Known<'a> {
    pub fn variable(&self, name: &str) -> Option<&'a Val> {
        let result =
            || self.results.iter().find(|(known, _)| known == name).map(|(_, value)| value);
        self.item.filter(|_| name == "item").or_else(result)
    }
}

#[derive(Debug, PartialEq)]
pub struct Reference<'a> {
    pub text: &'a str,
    /// `None` for `.`.
    pub variable: Option<&'a str>,
    pub path: Vec<Turn<'a>>,
}

#[derive(Debug, PartialEq)]
pub enum Turn<'a> {
    Key(&'a str),
    Index(i64),
}

/// Splits off the identifier that `text` begins with.
pub fn identifier(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    name.starts_with(|first: char| !first.is_ascii_digit()).then_some((name, rest))
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim();
        let (variable, mut rest) = match text.strip_prefix('$') {
            Some(rest) => identifier(rest).map(|(name, rest)| (Some(name), rest))?,
            None if text == "." || text.starts_with(".[") => (None, &text[1..]),
            None => (None, Some(text).filter(|text| text.starts_with('.'))?),
        };
        let mut path = Vec::new();
        while !rest.is_empty() {
            let turn;
            (turn, rest) = if let Some(quoted) = rest.strip_prefix(".\"") {
                let (key, rest) = quoted.split_once('"').filter(|(key, _)| !key.contains('\\'))?;
                (Turn::Key(key), rest)
            } else if let Some(named) = rest.strip_prefix('.') {
                identifier(named).map(|(key, rest)| (Turn::Key(key), rest))?
            } else {
                let (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
                (Turn::Index(index.parse().ok()?), rest)
            };
            path.push(turn);
        }
        Some(Self { text, variable, path })
    }

    /// `None` where jq would fail, as on a key of a list.
    pub fn value<'v>(&self, known: Known<'v>) -> Option<&'v Val> {
        static NULL: Val = Val::Null;
        let start = self.variable.map_or(Some(known.input), |name| known.variable(name))?;
        self.path.iter().try_fold(start, |value, turn| match (value, turn) {
            (Val::Null, _) => Some(value),
            (Val::Obj(_), Turn::Key(key)) => Some(value.get(key).unwrap_or(&NULL)),
            (Val::Arr(items), Turn::Index(index)) => {
                let index = if *index < 0 { index + items.len() as i64 } else { *index };
                Some(
                    usize::try_from(index).ok().and_then(|index| items.get(index)).unwrap_or(&NULL),
                )
            }
            _ => None,
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Literal(&'a str),
    Value(Reference<'a>),
}

pub fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((literal, rest)) = text.split_once('{') {
        let (inner, rest) = rest.split_once('}').ok_or("has a { that is never closed")?;
        let reference = Reference::parse(inner).ok_or_else(|| {
            format!(
                "has {} in braces, which is no reference such as {{$params.name}} or {{$item.id}}: work anything else out in a reshape step",
                excerpt(inner)
            )
        })?;
        pieces.extend([Piece::Literal(literal), Piece::Value(reference)]);
        text = rest;
    }
    pieces.push(Piece::Literal(text));
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_with_references_causes_a_panic() {
        let input: Val = serde_json::from_str(r#"{"a": [1, {"b-c": 2}]}"#).unwrap();
        let known = Known { results: &[], input: &input, item: Some(&input) };
        muster_testbed::fuzz_text(&["/x/{$item.a[0]}?y={ .a[-1].\"b-c\" }{.}"], |text| {
            let found = pieces(text);
            for piece in found.iter().flatten() {
                if let Piece::Value(reference) = piece {
                    reference.value(known);
                }
            }
            found.is_ok()
        });
    }

    #[test]
    fn a_reference_finds_what_jq_would() {
        let value: Val = serde_json::from_str(r#"{"a": [1, {"b-c": 2}], "n": null}"#).unwrap();
        let results = [("r".to_owned(), value.clone())];
        let known = Known { results: &results, input: &value, item: None };
        let find = |text| Reference::parse(text).unwrap().value(known).map(Data::json);
        for (text, expected) in [
            ("$r.a[0]", Some("1")),
            (" .a[-1].\"b-c\" ", Some("2")),
            (".a[7].x", Some("null")),
            (".a[-7]", Some("null")),
            ("$r.n[0].x", Some("null")),
            (".a.b", None),
            (".[0]", None),
            ("$other", None),
        ] {
            assert_eq!(find(text).as_deref(), expected, "{text}");
        }
        for program in ["", "..", ".a | .b", "$1", ".a[]", ".a.", "a", ".\"\\(1)\"", ".5"] {
            assert_eq!(Reference::parse(program), None, "{program}");
        }
    }
}
