//! A thing model from a file: the JSON that Muster exports, or a spreadsheet with a property on each row.

use std::collections::HashMap;

use csv::StringRecord;
use indexmap::IndexMap;
use muster_model::{
    Problem, excerpt,
    people::Role,
    spreadsheet::unguarded,
    thing::{Property, PropertyType, ThingModel},
};

use crate::{
    Actor, Platform, Result,
    notation::Notation,
    table::{Table, simplified},
};

const COLUMNS: [&str; 12] = [
    "name",
    "type",
    "label",
    "unit",
    "min",
    "max",
    "scale",
    "offset",
    "values",
    "aliases",
    "writable",
    "persistent",
];

const NUMBERS: [&str; 4] = ["min", "max", "scale", "offset"];

pub fn templates() -> Result<Vec<ThingModel>> {
    serde_json::from_str(include_str!("templates.json"))
        .map_err(|cause| Problem::unavailable(format!("the templates are damaged: {cause}")))
}

impl Platform {
    /// Creates the product, or with `key` replaces it if it exists. A spreadsheet replaces only properties.
    pub async fn import_model(
        &self,
        actor: &Actor,
        key: Option<&str>,
        only_new: bool,
        file: &[u8],
    ) -> Result<ThingModel> {
        actor.require(Role::Operator)?;
        let existing = match key.filter(|_| !only_new) {
            Some(key) => {
                self.registry.product(key).await?.filter(|found| found.tenant == actor.tenant)
            }
            None => None,
        };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
        if is_malformed {
            return Err(Problem::invalid("the file is not UTF-8 text: save it as UTF-8"));
        }
        let mut model = if text.trim_start().starts_with('{') {
            serde_json::from_str(&text).map_err(|cause| {
                Problem::invalid(format!("the model could not be read as JSON: {cause}"))
            })?
        } else {
            let rest = existing.as_ref().map(|found| found.model.clone()).unwrap_or_default();
            ThingModel { properties: properties_in(file)?, ..rest }
        };
        model.key = key.map_or(model.key, String::from);
        match existing {
            Some(found) => self.replace_product(actor, &found.model.key, model).await,
            None if model.key.is_empty() => {
                Err(Problem::invalid("the file names no product key: give one"))
            }
            None => self.create_product(actor, model).await,
        }
    }
}

fn column_of(title: &str) -> Option<&'static str> {
    let title = simplified(title);
    let title = match title.as_str() {
        "property" | "propertyname" => "name",
        "minimum" => "min",
        "maximum" => "max",
        title => title,
    };
    COLUMNS.into_iter().find(|column| *column == title)
}

fn properties_in(file: &[u8]) -> Result<IndexMap<String, Property>> {
    let rank = |titles: &StringRecord| {
        let known = Vec::from_iter(titles.iter().filter_map(column_of));
        (known.contains(&"name") && known.contains(&"type")).then_some(known.len())
    };
    let wanted =
        "name and type columns: it must be a model as JSON, or CSV with a property on each row";
    let table = Table::read(file, "the file", wanted, rank)?;
    let mut places = HashMap::new();
    for (place, title) in table.header.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
        let column = column_of(title).ok_or_else(|| {
            Problem::invalid(format!(
                "the column {} is none of {}",
                excerpt(title),
                COLUMNS.join(", ")
            ))
        })?;
        if let Some(earlier) = places.insert(column, place) {
            return Err(Problem::invalid(table.same_meaning([earlier, place])));
        }
    }
    let mut notation = Notation::default();
    for (_, cells) in table.rows() {
        let numbers = NUMBERS.iter().filter_map(|column| cells.get(*places.get(column)?));
        numbers.for_each(|text| notation.learn(text));
    }
    notation.settle(table.separator);
    let mut properties = IndexMap::new();
    for (line, cells) in table.rows() {
        let refuse = |cause: String| Problem::invalid(format!("line {line}: {cause}"));
        table.check_width(&cells).map_err(refuse)?;
        let cells = Vec::from_iter(cells.iter().map(unguarded));
        let cell = |column: &str| {
            Some(cells.get(*places.get(column)?)?.as_str()).filter(|cell| !cell.is_empty())
        };
        let name = cell("name").ok_or_else(|| refuse("it has no name".into()))?;
        if properties
            .insert(name.to_owned(), property_in(cell, notation).map_err(refuse)?)
            .is_some()
        {
            return Err(refuse(format!("{} is on an earlier line too", excerpt(name))));
        }
    }
    Ok(properties)
}

fn property_in<'a>(
    cell: impl Fn(&str) -> Option<&'a str>,
    notation: Notation,
) -> Result<Property, String> {
    let number =
        |column: &str| cell(column).map(|text| read_number(column, text, notation)).transpose();
    let list = |column: &str| {
        let items = cell(column).into_iter().flat_map(|text| text.split([',', ';', '|']));
        Vec::from_iter(items.map(str::trim).filter(|item| !item.is_empty()).map(String::from))
    };
    let flag = |column: &str| match cell(column).map(str::to_lowercase).as_deref() {
        None | Some("false" | "no" | "0") => Ok(false),
        Some("true" | "yes" | "1" | "x") => Ok(true),
        Some(other) => Err(format!("{column} is {}: use yes or no", excerpt(other))),
    };
    let named = cell("type").unwrap_or_default();
    let kind = PropertyType::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(named));
    Ok(Property {
        kind: kind.ok_or_else(|| {
            format!("the type is {}: use float, int, bool, string, enum or json", excerpt(named))
        })?,
        label: cell("label").map(String::from),
        unit: cell("unit").map(String::from),
        min: number("min")?,
        max: number("max")?,
        scale: number("scale")?,
        offset: number("offset")?,
        values: list("values"),
        aliases: list("aliases"),
        writable: flag("writable")?,
        persistent: flag("persistent")?,
    })
}

fn read_number(column: &str, text: &str, notation: Notation) -> Result<f64, String> {
    let mut readings =
        Vec::from_iter(notation.readings_of(text).filter_map(|plain| plain.parse::<f64>().ok()));
    readings.dedup();
    match readings[..] {
        [number] => Ok(number),
        _ => Err(format!(
            "{column} is {}: write a number with no mark for thousands, such as 1500.5",
            excerpt(text)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_table_causes_a_panic() {
        let seeds = [
            "name,type,unit,min,max,writable,values\ntemp,float,°C,-40.5,125,no,\nvalve,enum,,,,yes,\"open, closed\"\n",
            "Property;Type;Scale\r\nlevel;float;0,1\r\n",
        ];
        muster_testbed::fuzz(&seeds, |file| properties_in(file).is_ok());
    }
}
