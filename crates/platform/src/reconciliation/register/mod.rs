//! Reads a source's own list of what it sent, as people and spreadsheets save one.

mod header;
mod numbers;

use csv::StringRecord;
use indexmap::IndexSet;
use jiff::tz::TimeZone;
use muster_model::{ContentHash, Problem, excerpt, limits, time};

use self::header::Header;
pub use self::header::ValueColumn;
pub use crate::calendar::Moment;
use crate::{Result, calendar::Calendar, notation::Notation, table::Table};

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
        let table = Table::read(bytes, "the register", Header::WANTED, Header::rank)?;
        let header = Header::of(&table).map_err(|cause| at_line(table.header_line, &cause))?;
        let mut calendar = Calendar::new(zone);
        table.rows().for_each(|(_, cells)| calendar.learn(&header.time(&cells)));
        let mut register = Self {
            columns: header.values.clone(),
            subjects: IndexSet::new(),
            rows: Vec::new(),
            notation: Notation::default(),
        };
        for (line, cells) in table.rows() {
            let added = table
                .check_width(&cells)
                .and_then(|()| register.add(line, &header, &cells, &calendar));
            added.map_err(|cause| at_line(line, &cause))?;
        }
        register.notation.settle(table.separator);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_register_causes_a_panic() {
        let seeds = [
            "device,generation,seq,time,temp\nthermo.a,g,1,2027-01-15T08:00:00Z,21.5\nthermo.a,g,2,1799999999,22\n",
            "Export\n\nSeq;Date;Time;Temp (°C)\r\n1;15.01.2027;08:00;1.021,5\r\n2;15.01.2027;8:00:01 PM;\"22,0\"\r\n",
        ];
        muster_testbed::fuzz(&seeds, |file| Register::read(file, Some(TimeZone::UTC)).is_ok());
    }
}
