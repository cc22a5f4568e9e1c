use muster_model::{ContentHash, limits};

use crate::notation::readings_of;

/// The one whole number that it can mean. `1.000` is a thousand, since nobody gives a count three decimals.
pub(super) fn whole(text: &str) -> Option<i64> {
    let whole = |plain: String| {
        let (digits, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    };
    readings_of(text).filter_map(whole).max()
}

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
