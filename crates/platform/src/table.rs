//! CSV, as people and spreadsheets save it and open it.

use std::cmp::Reverse;

use csv::StringRecord;
use muster_model::{Problem, excerpt};

use crate::Result;

/// Tells Excel that a file is UTF-8.
pub const BYTE_ORDER_MARK: &str = "\u{FEFF}";

const SEPARATORS: &[u8] = b",;\t|";
/// How far down the header may be.
const TITLE_ROWS: usize = 100;
const TITLE_BYTES: usize = 256 * 1024;
const MOST_COLUMNS: usize = 1_000;

pub struct Table {
    text: String,
    pub separator: u8,
    pub header_line: u64,
    pub header: StringRecord,
}

impl Table {
    /// The header is the row near the top that `rank` puts highest, so that a title does not pass for it.
    /// `what` names the file in messages, and `wanted` says what its header needs.
    pub fn read(
        bytes: &[u8],
        what: &str,
        wanted: &str,
        rank: impl Fn(&StringRecord) -> Option<usize>,
    ) -> Result<Self> {
        let table = Self::read_even_empty(bytes, what, wanted, rank)?;
        if table.rows().next().is_none() {
            return Err(Problem::invalid(format!("{what} has a header and no rows")));
        }
        Ok(table)
    }

    pub fn read_even_empty(
        bytes: &[u8],
        what: &str,
        wanted: &str,
        rank: impl Fn(&StringRecord) -> Option<usize>,
    ) -> Result<Self> {
        let find = |top: &str| ranked_header(top, &rank);
        Self::with_header(bytes, what, find)?
            .ok_or_else(|| Problem::invalid(format!("{what} has no header with {wanted}")))
    }

    /// For a file whose columns can be any.
    pub fn read_unknown(bytes: &[u8], what: &str) -> Result<Self> {
        Self::with_header(bytes, what, fitting_header)?.ok_or_else(|| {
            Problem::invalid(format!("{what} has no header of up to {MOST_COLUMNS} columns"))
        })
    }

    fn with_header(
        bytes: &[u8],
        what: &str,
        find: impl Fn(&str) -> Option<Header>,
    ) -> Result<Option<Self>> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(Problem::invalid(format!(
                "{what} is not UTF-8 text: save it as \"CSV UTF-8\""
            )));
        }
        if text.trim().is_empty() {
            return Err(Problem::invalid(format!("{what} is empty")));
        }
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        let Some((separator, header_line, header)) =
            find(&text[..text.floor_char_boundary(TITLE_BYTES)])
        else {
            return Ok(None);
        };
        if let Some(line) = unclosed_quote(&mut text, separator) {
            return Err(Problem::invalid(format!(
                "line {line} of {what} opens a quote that is never closed"
            )));
        }
        Ok(Some(Self { text, separator, header_line, header }))
    }

    /// Each with the line on which it begins. The header may come again, where two exports were joined.
    pub fn rows(&self) -> impl Iterator<Item = (u64, StringRecord)> {
        lines(&self.text, self.separator)
            .filter(|(line, cells)| *line > self.header_line && !self.header.iter().eq(cells))
    }

    pub fn check_width(&self, cells: &StringRecord) -> Result<(), String> {
        if cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than the header: quote a cell that holds the separator".into()
            );
        }
        Ok(())
    }

    /// Why two columns cannot both be used.
    pub fn same_meaning(&self, places: [usize; 2]) -> String {
        let [first, second] =
            places.map(|place| excerpt(self.header.get(place).unwrap_or_default()));
        format!("the columns {first} and {second} mean the same: rename one")
    }
}

/// A separator, a line and its cells.
type Header = (u8, u64, StringRecord);

fn ranked_header(top: &str, rank: impl Fn(&StringRecord) -> Option<usize>) -> Option<Header> {
    let rows = SEPARATORS.iter().flat_map(|separator| {
        lines(top, *separator).take(TITLE_ROWS).map(move |(line, cells)| (*separator, line, cells))
    });
    let ranked = rows.filter(|(.., cells)| cells.len() <= MOST_COLUMNS).filter_map(
        |(separator, line, cells)| {
            let named = cells.iter().filter(|cell| !cell.is_empty()).count();
            Some(((Reverse((rank(&cells)?, named)), line), (separator, line, cells)))
        },
    );
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, header)| header)
}

/// The first row that is no title, under the separator that most rows fit. A title has only a first cell, so a
/// row of data is never passed over, unless as many rows below it have several cells.
fn fitting_header(top: &str) -> Option<Header> {
    let candidates = SEPARATORS.iter().filter_map(|separator| {
        let rows = Vec::from_iter(lines(top, *separator).take(TITLE_ROWS));
        let titles =
            rows.iter().position(|(_, cells)| cells.iter().skip(1).any(|cell| !cell.is_empty()))?;
        let (line, header) = rows[titles].clone();
        let fitting = rows[titles..]
            .iter()
            .filter(|(_, cells)| (2..=header.len()).contains(&cells.len()))
            .count();
        let is_likely = titles == 0 || fitting >= titles.max(2);
        is_likely
            .then(|| ((Reverse(fitting), line, Reverse(header.len())), (*separator, line, header)))
    });
    let one_column = || lines(top, b',').next().map(|(line, cells)| (b',', line, cells));
    let header =
        candidates.min_by_key(|(rank, _)| *rank).map(|(_, header)| header).or_else(one_column);
    header.filter(|(.., cells)| cells.len() <= MOST_COLUMNS)
}

/// Letters and digits in lower case, so that `Device ID` is `deviceId`.
pub fn simplified(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The reader would take the rest of the file as one cell, so a row that is added at the end shows it.
fn unclosed_quote(text: &mut String, separator: u8) -> Option<u64> {
    text.find('"')?;
    text.push_str("\n.");
    let swallowing = lines(text, separator).last().filter(|(_, cells)| !cells.iter().eq(["."]));
    text.truncate(text.len() - 2);
    swallowing.map(|(line, _)| line)
}

/// The rows that have anything in them.
fn lines(text: &str, separator: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Text in memory, with rows of any width, cannot fail to be read.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
    rows.filter(|cells| cells.iter().any(|cell| !cell.is_empty())).map(|cells| {
        let (line, start) = cells.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let blank_lines = text.bytes().skip(start).take_while(|byte| *byte == b'\n').count();
        (line + blank_lines as u64, cells)
    })
}

/// Text that people or devices wrote must be [guarded](muster_model::spreadsheet::guarded) first.
pub fn write<R: IntoIterator<Item: AsRef<[u8]>>>(
    rows: impl IntoIterator<Item = R>,
) -> Result<String> {
    let (mut bytes, mut rows) = (Vec::new(), rows.into_iter());
    let mut table = csv::Writer::from_writer(&mut bytes);
    rows.try_for_each(|row| table.write_record(row))
        .and_then(|()| Ok(table.flush()?))
        .map_err(|cause| Problem::unavailable(format!("the CSV could not be written: {cause}")))?;
    drop(table);
    Ok(String::from_utf8_lossy(&bytes).into())
}
