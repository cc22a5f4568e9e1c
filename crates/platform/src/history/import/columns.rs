//! What a file's columns mean, and which property a title or a key names.

use std::collections::HashMap;

use csv::StringRecord;
use muster_model::{Problem, allowed_property_name};

use crate::{
    Result,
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

/// A title without its unit, as in `Temperature (°C)`.
fn bare(title: &str) -> &str {
    title.split(['(', '[']).next().unwrap_or(title)
}

fn column_of(title: &str) -> Option<Column> {
    Some(match simplified(title).as_str() {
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

/// By its name or an alias, or else by the one name or label that it is a spelling of.
pub fn property_called<'a>(product: &'a Product, title: &str) -> Option<&'a String> {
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
    let exact = product.property(&allowed_property_name(title));
    exact.or_else(|| spelt(title)).or_else(|| spelt(bare(title))).map(|(name, _)| name)
}

impl Columns {
    pub fn of(table: &Table, product: &Product) -> Result<Self> {
        let has = |wanted| table.header.iter().any(|title| column_of(title) == Some(wanted));
        let is_long = has(Column::Key) && has(Column::Value);
        let (mut places, mut others) = (HashMap::new(), Vec::new());
        for (place, title) in table.header.iter().enumerate().filter(|(_, title)| !title.is_empty())
        {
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
        let mut taken = HashMap::new();
        for place in others.iter().copied().filter(|_| !is_long) {
            if let Some(earlier) = property_called(product, &table.header[place])
                .and_then(|name| taken.insert(name, place))
            {
                return Err(Problem::invalid(table.same_meaning([earlier, place])));
            }
        }
        Ok(Self { places, others, header: table.header.clone() })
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
