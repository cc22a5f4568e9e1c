//! Finds the header, and what each column is for.

use std::collections::HashMap;

use csv::StringRecord;
use muster_model::{Problem, excerpt, limits};

use super::{Subject, at_line, lines};
use crate::Result;

const SEPARATORS: &[u8] = b",;\t|";
/// How far down the header may be.
const TITLE_ROWS: usize = 100;
const TITLE_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Product,
    Device,
    Generation,
    Seq,
    Date,
    Time,
    Hash,
    Property,
    Unit,
}

pub struct Header {
    pub separator: u8,
    pub line: u64,
    pub width: usize,
    pub values: Vec<ValueColumn>,
    names: StringRecord,
    places: HashMap<Role, usize>,
}

/// A column that may be a property's, as in `Temperature (°C)`.
#[derive(Clone)]
pub struct ValueColumn {
    pub(super) place: usize,
    pub name: String,
    pub unit: String,
}

/// Letters and digits in lower case, so that `Device ID` is `deviceId`.
pub fn simplified(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn split_unit(title: &str) -> (&str, &str) {
    let split = title.strip_suffix([')', ']']).and_then(|title| title.split_once(['(', '[']));
    split.map_or((title, ""), |(name, unit)| (name.trim(), unit.trim()))
}

fn role_of(title: &str) -> Option<Role> {
    Some(match simplified(split_unit(title).0).as_str() {
        "product" | "productkey" => Role::Product,
        "device" | "deviceid" | "devicename" | "source" => Role::Device,
        "generation" | "gen" => Role::Generation,
        "seq" | "seqno" | "sequence" | "sequenceno" | "sequencenumber" => Role::Seq,
        "date" => Role::Date,
        "time" | "timestamp" | "datetime" | "ts" => Role::Time,
        "hash" | "contenthash" => Role::Hash,
        "property" => Role::Property,
        "unit" | "units" => Role::Unit,
        _ => return None,
    })
}

impl Header {
    /// The row near the top that names the most known columns, so that a title such as `Date,…` does not pass for it.
    pub fn find(text: &str) -> Result<Self> {
        let top = &text[..text.floor_char_boundary(TITLE_BYTES)];
        let rows = SEPARATORS.iter().flat_map(|separator| {
            lines(top, *separator)
                .take(TITLE_ROWS)
                .map(move |(line, names)| (*separator, line, names))
        });
        let scored = rows.filter_map(|(separator, line, names)| {
            let roles: Vec<_> = names.iter().filter_map(role_of).collect();
            let has_seq = roles.contains(&Role::Seq);
            let can_match =
                has_seq || roles.iter().any(|role| matches!(role, Role::Time | Role::Date));
            let score =
                (has_seq, roles.len(), names.iter().filter(|name| !name.is_empty()).count());
            can_match.then_some(((std::cmp::Reverse(score), line), separator, names))
        });
        let ((_, line), separator, names) = scored.min_by_key(|(rank, ..)| *rank).ok_or_else(|| {
            Problem::invalid("the register has no header with a seq or a time column: it must be CSV, with columns such as device, generation, seq, time and a property's name")
        })?;
        Self::of(separator, line, names).map_err(|cause| at_line(line, &cause))
    }

    fn of(separator: u8, line: u64, names: StringRecord) -> Result<Self, String> {
        if names.len() > 2 * limits::PROPERTIES_PER_PRODUCT {
            return Err(format!("it has more than {} columns", 2 * limits::PROPERTIES_PER_PRODUCT));
        }
        let (mut places, mut values) = (HashMap::new(), Vec::new());
        for (place, title) in names.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
            let (name, unit) = split_unit(title);
            match role_of(title).map(|role| places.insert(role, place)) {
                Some(Some(earlier)) => {
                    return Err(format!(
                        "the columns {} and {} mean the same: rename one",
                        excerpt(&names[earlier]),
                        excerpt(title)
                    ));
                }
                Some(None) => {}
                None => values.push(ValueColumn { place, name: name.into(), unit: unit.into() }),
            }
        }
        Ok(Self { separator, line, width: names.len(), values, names, places })
    }

    /// As where two exports were joined.
    pub fn is_repeated_by(&self, cells: &StringRecord) -> bool {
        self.names.iter().eq(cells)
    }

    fn cell<'a>(&self, cells: &'a StringRecord, role: Role) -> &'a str {
        let cell = self.places.get(&role).and_then(|place| cells.get(*place)).unwrap_or_default();
        // The two ways to keep a spreadsheet from taking a name for a number.
        let guarded = cell.strip_prefix("=\"").and_then(|cell| cell.strip_suffix('"'));
        guarded.or(cell.strip_prefix('\'')).unwrap_or(cell)
    }

    pub fn subject(&self, cells: &StringRecord) -> Subject {
        let [product, device, generation, property, unit] =
            [Role::Product, Role::Device, Role::Generation, Role::Property, Role::Unit]
                .map(|role| self.cell(cells, role).into());
        Subject { product, device, generation, property, unit }
    }

    pub fn seq<'a>(&self, cells: &'a StringRecord) -> &'a str {
        self.cell(cells, Role::Seq)
    }

    pub fn hash<'a>(&self, cells: &'a StringRecord) -> &'a str {
        self.cell(cells, Role::Hash)
    }

    /// With the date, if that has a column of its own, and the zone if the header names it.
    pub fn time(&self, cells: &StringRecord) -> String {
        let [date, time] = [Role::Date, Role::Time].map(|role| self.cell(cells, role));
        let is_whole =
            time.len() > "00:00:00.000 PM".len() || !time.contains(':') && !time.is_empty();
        let text =
            if is_whole { time.to_owned() } else { format!("{date} {time}").trim().to_owned() };
        let mut titles =
            [Role::Date, Role::Time].into_iter().map(|role| self.cell(&self.names, role));
        let is_utc = titles.any(|title| split_unit(title).1.eq_ignore_ascii_case("utc"));
        if is_utc
            && text.contains(':')
            && !text.ends_with(['Z', 'z', 'C', 'c'])
            && !text.contains('+')
        {
            format!("{text} UTC")
        } else {
            text
        }
    }
}
