use muster_model::{ContentHash, limits};

use crate::notation::whole;

pub(super) fn seq(text: &str) -> Result<u64, &'static str> {
    let seq = text.parse().ok().or_else(|| u64::try_from(whole(text)?).ok());
    seq.filter(|seq| (1..=limits::HIGHEST_SEQ).contains(seq)).ok_or("is not a whole number from 1")
}

/// Muster's 16 digits, or the whole SHA-256 that they begin. A spreadsheet may have dropped leading zeros.
pub(super) fn hash(text: &str) -> Result<ContentHash, &'static str> {
    let digits = text.get(..16).filter(|_| text.len() == 64).unwrap_or(text);
    u64::from_str_radix(digits, 16)
        .map(ContentHash)
        .map_err(|_| "is not 16 or 64 hexadecimal digits: if a spreadsheet has made a number of it, open the column as text")
}
