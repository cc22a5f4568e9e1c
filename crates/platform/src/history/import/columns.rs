//! What a file's columns mean, and which property a title or a key names.

use std::collections::HashMap;

use csv::StringRecord;
use jiff::tz::TimeZone;
use muster_model::{Problem, allowed_property_name};

use crate::{
    Result,
    history::named_zone,
    registry::Product,
    table::{Table, simplified},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Column {
    Time,
    Date,
    Device,
    Key,
    Value,
}

pub struct Columns {
    places: HashMap<Column, usize>,
    /// In a wide file, those that hold values.
    others: Vec<usize>,
    header: StringRecord,
}

/// A title, and what it has in brackets, as in `Temperature (°C)`.
fn bracketed(title: &str) -> (&str, &str) {
    title.trim_end_matches([')', ']']).split_once(['(', '[']).unwrap_or((title, ""))
}

fn column_of(title: &str) -> Option<Column> {
    Some(match simplified(bracketed(title).0).as_str() {
        "time" | "timestamp" | "ts" | "datetime" => Column::Time,
        "date" => Column::Date,
        "device" | "devicename" | "deviceid" | "name" | "entity" | "entityname" => Column::Device,
        "property" | "key" | "field" | "metric" => Column::Key,
        "value" => Column::Value,
        _ => return None,
    })
}

pub fn rank(titles: &StringRecord) -> Option<usize> {
    let known = Vec::from_iter(titles.iter().filter_map(column_of));
    known.iter().any(|column| matches!(column, Column::Time | Column::Date)).then_some(known.len())
}

/// By its name or an alias, or else by the one name or label that it is a spelling of. What is in brackets must be
/// its unit, since in a long file `temp (max)` is another key than `temp`.
fn property_called<'a>(product: &'a Product, title: &str, is_long: bool) -> Option<&'a String> {
    let spelt = |title: &str| {
        let wanted = Some(simplified(title)).filter(|wanted| !wanted.is_empty())?;
        let mut found = product.model.properties.iter().filter(|(name, property)| {
            [*name]
                .into_iter()
                .chain(&property.aliases)
                .chain(&property.label)
                .any(|known| simplified(known) == wanted)
        });
        found.next().filter(|_| found.next().is_none())
    };
    let (bare, given) = bracketed(title);
    let with_unit = || {
        spelt(bare).filter(|(_, property)| {
            property.unit.as_ref().map_or(!is_long, |unit| simplified(unit) == simplified(given))
        })
    };
    product
        .property(&allowed_property_name(title))
        .or_else(|| spelt(title))
        .or_else(with_unit)
        .map(|(name, _)| name)
}

impl Columns {
    pub fn of(table: &Table, product: &Product) -> Result<Self> {
        let titled = |wanted| table.header.iter().find(|title| column_of(title) == Some(wanted));
        let is_long = titled(Column::Key).zip(titled(Column::Value)).is_some_and(|(key, value)| {
            product.property(key).is_none() || product.property(value).is_none()
        });
        // InfluxDB's client puts the measurement first, and calls that `name`.
        let has_measurement = table.header.get(0) == Some("name")
            && product.property("name").is_none()
            && table.header.iter().skip(1).any(|title| column_of(title) == Some(Column::Device));
        let (mut places, mut others) = (HashMap::new(), Vec::new());
        let titles = table.header.iter().enumerate().skip(has_measurement.into());
        for (place, title) in titles.filter(|(_, title)| !title.is_empty()) {
            // A property may itself be called `name` or `value`, and in an export even `time`.
            let column = column_of(title).filter(|column| match column {
                Column::Key | Column::Value => is_long,
                _ if is_long || product.property(title).is_none() => true,
                Column::Time => !places.contains_key(column),
                Column::Date | Column::Device => false,
            });
            match column.map(|column| places.insert(column, place)) {
                Some(Some(earlier)) => {
                    return Err(Problem::invalid(table.same_meaning([earlier, place])));
                }
                Some(None) => {}
                None => others.push(place),
            }
        }
        let columns = Self { places, others, header: table.header.clone() };
        let mut taken = HashMap::new();
        for place in columns.others.iter().copied().filter(|_| !is_long) {
            let title = &table.header[place];
            if let Some(earlier) =
                taken.insert(columns.property(product, title).map_or(title, String::as_str), place)
            {
                return Err(Problem::invalid(table.same_meaning([earlier, place])));
            }
        }
        Ok(columns)
    }

    pub fn property<'a>(&self, product: &'a Product, title: &str) -> Option<&'a String> {
        property_called(product, title, self.places.contains_key(&Column::Key))
    }

    /// As in `Time (UTC)`.
    pub fn zone(&self) -> Result<Option<TimeZone>> {
        let titles = [Column::Time, Column::Date]
            .into_iter()
            .filter_map(|column| self.cell(&self.header, column));
        let is_zone = |name: &&str| {
            TimeZone::get(name).is_ok()
                || ["UTC", "GMT"].iter().any(|start| name.starts_with(start))
        };
        titles.map(|title| bracketed(title).1.trim()).find(is_zone).map(named_zone).transpose()
    }

    /// Those, counting from 1, that have no title and are not empty in this row.
    pub fn untitled<'a>(&'a self, cells: &'a StringRecord) -> impl Iterator<Item = usize> {
        let columns = (1..).zip(self.header.iter().zip(cells));
        columns
            .filter(|(_, (title, cell))| title.is_empty() && !cell.is_empty())
            .map(|(number, _)| number)
    }

    fn cell<'a>(&self, cells: &'a StringRecord, column: Column) -> Option<&'a str> {
        self.places.get(&column).map(|place| cells.get(*place).unwrap_or_default())
    }

    pub fn has_devices(&self) -> bool {
        self.places.contains_key(&Column::Device)
    }

    pub fn device<'a>(&self, cells: &'a StringRecord) -> Option<&'a str> {
        self.cell(cells, Column::Device)
    }

    /// The date may have a column of its own.
    pub fn time(&self, cells: &StringRecord) -> String {
        let parts =
            [Column::Date, Column::Time].into_iter().filter_map(|column| self.cell(cells, column));
        Vec::from_iter(parts).join(" ").trim().into()
    }

    /// The columns of a long file that are not read.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.others
            .iter()
            .filter(|_| self.places.contains_key(&Column::Key))
            .map(|place| &self.header[*place])
    }

    /// Each value that is not empty, after its title or key.
    pub fn values<'a>(
        &'a self,
        cells: &'a StringRecord,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let long = self.cell(cells, Column::Key).zip(self.cell(cells, Column::Value));
        let wide = self.others.iter().filter(move |_| long.is_none());
        let wide = wide.filter_map(|place| Some((&self.header[*place], cells.get(*place)?)));
        long.into_iter().chain(wide).filter(|(_, value)| !value.is_empty())
    }
}
