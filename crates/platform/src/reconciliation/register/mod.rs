//! Reads a source's own list of what it sent, as people and spreadsheets save one.

mod header;
mod numbers;
mod times;

use csv::StringRecord;
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use muster_model::{ContentHash, Problem, excerpt, limits, time};
pub use numbers::Notation;
pub use times::Moment;

pub use self::header::{ValueColumn, simplified};
use self::{header::Header, times::Calendar};
use crate::Result;

/// Between the cells of [`Row::values`]. One allocation a row keeps a large register small.
const BETWEEN: &str = "\u{1F}";

pub struct Register {
    pub columns: Vec<ValueColumn>,
    pub subjects: IndexSet<Subject>,
    pub rows: Vec<Row>,
    pub notation: Notation,
}

/// What rows say about themselves besides their seq, time and values. What is absent is empty.
#[derive(PartialEq, Eq, Hash)]
pub struct Subject {
    pub product: String,
    pub device: String,
    pub generation: String,
    pub property: String,
    pub unit: String,
}

pub struct Row {
    pub line: u64,
    pub subject: usize,
    pub seq: Option<u64>,
    pub time: Option<Moment>,
    pub hash: Option<ContentHash>,
    values: Box<str>,
}

impl Row {
    /// One for each of [`Register::columns`].
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.split(BETWEEN)
    }
}

impl Register {
    /// Rows that were read in the wrong zone would otherwise pass as outside the period.
    pub fn check_not_after(&self, now_ms: i64) -> Result<()> {
        let ahead = |row: &Row| {
            row.time.filter(|time| {
                row.seq.is_none() && !time::is_plausible(time.ms, now_ms) && time.ms > now_ms
            })
        };
        self.rows.iter().find_map(|row| Some((row.line, ahead(row)?))).map_or(
            Ok(()),
            |(line, moment)| {
                Err(at_line(
                    line,
                    &format!(
                        "its time, {}, is in the future: check its time zone",
                        time::rfc3339(moment.ms)
                    ),
                ))
            },
        )
    }

    pub fn has_newest_first(&self) -> bool {
        let mut times = self.rows.iter().filter_map(|row| Some(row.time?.ms));
        times.next() > times.next_back()
    }
    /// Times with no offset are read in `zone`.
    pub fn read(bytes: &[u8], zone: Option<TimeZone>) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(Problem::invalid(
                "the register is not UTF-8 text: save it as \"CSV UTF-8\"",
            ));
        }
        if text.trim().is_empty() {
            return Err(Problem::invalid("the register is empty"));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let header = Header::find(&text)?;
        let body = || lines(&text, header.separator).skip_while(|(line, _)| *line <= header.line);
        let mut calendar = Calendar::new(zone);
        body().for_each(|(_, cells)| calendar.learn(&header.time(&cells)));
        let mut register = Self {
            columns: header.values.clone(),
            subjects: IndexSet::new(),
            rows: Vec::new(),
            notation: Notation::default(),
        };
        for (line, cells) in body().filter(|(_, cells)| !header.is_repeated_by(cells)) {
            register
                .add(line, &header, &cells, &calendar)
                .map_err(|cause| at_line(line, &cause))?;
        }
        if register.rows.is_empty() {
            return Err(Problem::invalid("the register has a header and no rows"));
        }
        register.notation.settle(header.separator);
        Ok(register)
    }

    fn add(
        &mut self,
        line: u64,
        header: &Header,
        cells: &StringRecord,
        calendar: &Calendar,
    ) -> Result<(), String> {
        if self.rows.len() >= limits::REGISTER_ROWS || self.subjects.len() > limits::REPORT_STREAMS
        {
            let (rows, streams) = (limits::REGISTER_ROWS, limits::REPORT_STREAMS);
            return Err(format!("a register may have {rows} rows of {streams} streams: split it"));
        }
        if cells.iter().skip(header.width).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than the header: quote a cell that holds the separator".into()
            );
        }
        let (subject, time) = (header.subject(cells), header.time(cells));
        let given = |text: &'_ str| !text.is_empty();
        let (seq, hash) = (header.seq(cells), header.hash(cells));
        let values: Vec<_> = header
            .values
            .iter()
            .map(|column| cells.get(column.place).unwrap_or_default())
            .collect();
        if !given(seq)
            && (given(&subject.generation) || !given(&time) && !values.iter().copied().any(given))
        {
            return Err("it has no seq: give one, or leave out the generation too and give a time or a value".into());
        }
        values.iter().for_each(|value| self.notation.learn(value));
        let unreadable =
            |name: &str, text: &str, cause: &str| format!("the {name} {} {cause}", excerpt(text));
        self.rows.push(Row {
            line,
            subject: self.subjects.insert_full(subject).0,
            seq: given(seq)
                .then(|| numbers::seq(seq).map_err(|cause| unreadable("seq", seq, cause)))
                .transpose()?,
            time: given(&time)
                .then(|| calendar.read(&time).map_err(|cause| unreadable("time", &time, cause)))
                .transpose()?,
            hash: given(hash)
                .then(|| numbers::hash(hash).map_err(|cause| unreadable("hash", hash, cause)))
                .transpose()?,
            values: values
                .iter()
                .map(|value| value.replace(BETWEEN, " "))
                .collect::<Vec<_>>()
                .join(BETWEEN)
                .into(),
        });
        Ok(())
    }
}

pub fn at_line(line: u64, cause: &str) -> Problem {
    Problem::invalid(format!("line {line} of the register: {cause}"))
}

/// The rows that have anything in them, each with the line on which it begins.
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
