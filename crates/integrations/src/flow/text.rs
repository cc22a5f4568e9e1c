//! Texts with their references filled in. A value never becomes part of a text's syntax.

use muster_model::{excerpt, limits};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    data::{Data, Val},
    failure::{Failure, Outcome},
    reference::{Known, Piece, pieces},
};

const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// With the references that have no value, which are left empty.
fn fill<'t>(
    template: &'t str,
    known: Known<'_>,
    write: impl Fn(&str) -> String,
) -> Outcome<(String, Vec<&'t str>)> {
    let (mut text, mut missing) = (String::new(), Vec::new());
    for piece in pieces(template).map_err(Failure::internal)? {
        let reference = match piece {
            Piece::Literal(literal) => {
                text += literal;
                continue;
            }
            Piece::Value(reference) => reference,
        };
        let value = reference.value(known).ok_or_else(|| {
            Failure::internal(format!(
                "{} does not fit the value: look at where it is a list and where an object",
                reference.text
            ))
        })?;
        let bytes = match value.scalar() {
            Some(text) => Some(text.len()),
            None => value.size_within(limits::SETTING_BYTES),
        };
        if bytes.is_none_or(|bytes| bytes > limits::SETTING_BYTES) {
            return Err(Failure::invalid(format!(
                "{} is longer than {} bytes",
                named(reference.text),
                limits::SETTING_BYTES
            )));
        }
        match value {
            _ if value.listed().is_empty() => missing.push(reference.text),
            Val::Arr(items) => {
                text += &Vec::from_iter(items.iter().map(|item| write(&item.shown()))).join(",")
            }
            _ => text += &write(&value.shown()),
        }
    }
    Ok((text, missing))
}

fn named(reference: &str) -> String {
    reference
        .strip_prefix("$params.")
        .map_or(reference.into(), |name| format!("the parameter {name}"))
}

fn is_parameter(reference: &&str) -> bool {
    reference.starts_with("$params.")
}

fn complete((text, missing): (String, Vec<&str>)) -> Outcome<String> {
    let Some(first) = missing.iter().min_by_key(|reference| is_parameter(reference)) else {
        return Ok(text);
    };
    Err(Failure::new(
        if is_parameter(first) { 400 } else { 404 },
        format!("{} has no value", named(first)),
    ))
}

pub fn filled(template: &str, known: Known<'_>) -> Outcome<String> {
    Ok(fill(template, known, str::to_owned)?.0)
}

pub fn required(template: &str, known: Known<'_>) -> Outcome<String> {
    complete(fill(template.trim(), known, str::to_owned)?)
}

/// A setting that narrows a read. It is lifted only if all that it refers to are parameters that were
/// left out: an earlier step that found nothing must not widen the read to everything.
pub fn narrowing(template: &str, known: Known<'_>) -> Outcome<Option<String>> {
    narrowing_with(template, known, str::to_owned)
}

fn narrowing_with(
    template: &str,
    known: Known<'_>,
    write: impl Fn(&str) -> String,
) -> Outcome<Option<String>> {
    let (text, missing) = fill(template.trim(), known, write)?;
    let references = template.matches('{').count();
    if template.trim().is_empty()
        || references > 0 && missing.iter().copied().filter(is_parameter).count() == references
    {
        return Ok(None);
    }
    complete((text, missing)).map(Some)
}

/// Splits at a mark that is outside braces.
fn parts(template: &str, mark: char) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    template.split(move |letter| {
        is_inside = (is_inside || letter == '{') && letter != '}';
        letter == mark && !is_inside
    })
}

/// The path and the query of an upstream call. A pair whose parameter was left out is left out.
pub fn url_parts(template: &str, known: Known<'_>) -> Outcome<(String, Vec<String>)> {
    let encode = |text: &str| utf8_percent_encode(text, ESCAPED_IN_URL).to_string();
    let template = template.trim();
    let (path, query) = template.split_at(parts(template, '?').next().map_or(0, str::len));
    let segments = parts(path.trim_start_matches('/'), '/').map(|segment| {
        match complete(fill(segment, known, encode)?)? {
            // No spelling keeps these from changing which path is meant.
            text if text != segment && [".", ".."].contains(&&*text) => {
                Err(Failure::invalid(format!(
                    "{} is {}, which cannot be part of a path",
                    named(segment.trim_matches(['{', '}'])),
                    excerpt(&text)
                )))
            }
            text => Ok(text),
        }
    });
    let path = segments.collect::<Outcome<Vec<_>>>()?.join("/");
    let pairs =
        parts(query.trim_start_matches('?'), '&').map(|pair| narrowing_with(pair, known, encode));
    Ok((path, pairs.filter_map(Result::transpose).collect::<Outcome<_>>()?))
}
