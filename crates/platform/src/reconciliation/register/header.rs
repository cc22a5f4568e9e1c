//! Finds the header, and what each column is for.

use std::collections::HashMap;

use super::Subject;
use crate::table::{Table, simplified};
use csv::StringRecord;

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
    pub const WANTED: &str = "a seq or a time column: it must be CSV, with columns such as device, generation, seq, time and a property's name";

    /// A seq counts for more than the rest, so that a title such as `Date,…` ranks low.
    pub fn rank(titles: &StringRecord) -> Option<usize> {
        let roles: Vec<_> = titles.iter().filter_map(role_of).collect();
        let has_time = roles.iter().any(|role| matches!(role, Role::Time | Role::Date));
        if roles.contains(&Role::Seq) {
            Some(100 + roles.len())
        } else {
            has_time.then_some(roles.len())
        }
    }

    pub fn of(table: &Table) -> Result<Self, String> {
        let names = table.header.clone();
        let (mut places, mut values) = (HashMap::new(), Vec::new());
        for (place, title) in names.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
            let (name, unit) = split_unit(title);
            match role_of(title).map(|role| places.insert(role, place)) {
                Some(Some(earlier)) => return Err(table.same_meaning([earlier, place])),
                Some(None) => {}
                None => values.push(ValueColumn { place, name: name.into(), unit: unit.into() }),
            }
        }
        Ok(Self { values, names, places })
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
