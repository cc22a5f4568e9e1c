//! What an engineer defines, and what is recorded about it. These are stored as JSON, so a field that
//! is added needs a default.

mod consumer;
mod endpoint;
mod export;
mod field;
mod records;
mod step;

pub use consumer::*;
pub use endpoint::*;
pub use export::*;
pub use field::*;
use muster_model::{Problem, excerpt, limits};
pub use records::*;
pub use step::*;

use crate::Result;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A name that begins with a letter, so that it can stand in a URL, an XML tag and a program.
pub(crate) fn check_name(what: &str, name: &str, marks: &str) -> Result<()> {
    let is_fit = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.len() <= limits::NAME_CHARS
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter));
    if !is_fit {
        return Err(Problem::invalid(format!(
            "{} cannot name {what}: begin with a letter, and use up to {} letters, digits and any of \"{marks}\"",
            excerpt(name),
            limits::NAME_CHARS
        )));
    }
    Ok(())
}

pub(crate) fn check_range(
    what: &str,
    value: u32,
    range: std::ops::RangeInclusive<u32>,
) -> Result<()> {
    if !range.contains(&value) {
        let (least, most) = range.into_inner();
        return Err(Problem::invalid(format!("{what} must be from {least} to {most}")));
    }
    Ok(())
}

/// `count` includes what is being added.
pub(crate) fn check_room(what: &str, count: usize, most: usize) -> Result<()> {
    if count > most {
        return Err(Problem::conflict(format!("there may be at most {most} {what}")));
    }
    Ok(())
}
