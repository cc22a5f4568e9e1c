//! Reads a list of devices.

use std::collections::HashMap;

use csv::StringRecord;
use muster_model::{
    DeviceAddress, Problem, allowed_device_name, as_label, excerpt, import::RowError, limits,
    spreadsheet::unguarded,
};

use crate::{
    Result,
    table::{Table, simplified},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Column {
    Product,
    Name,
    Label,
    Tags,
    Gateway,
    Via,
    Token,
}

#[derive(Default)]
pub struct DeviceList {
    pub rows: Vec<Listed>,
    pub errors: Vec<RowError>,
    pub ignored_columns: Vec<String>,
}

/// What has no cell is `None`, and stays as it is.
pub struct Listed {
    pub line: u64,
    pub address: DeviceAddress,
    pub label: Option<String>,
    pub tags: Option<Tags>,
    pub gateway: Option<bool>,
    pub via: Option<Option<DeviceAddress>>,
    pub token: Option<String>,
    /// The name in the file, if the address has another.
    pub alias: Option<String>,
}

pub enum Tags {
    Cell(String),
    List(Vec<String>),
}

fn column_of(title: &str) -> Option<Column> {
    Some(match simplified(title).as_str() {
        "product" | "productkey" => Column::Product,
        "name" | "device" | "devicename" | "deviceid" => Column::Name,
        "label" => Column::Label,
        "tags" | "tag" => Column::Tags,
        "gateway" => Column::Gateway,
        "via" => Column::Via,
        "token" | "accesstoken" => Column::Token,
        _ => return None,
    })
}

impl DeviceList {
    pub fn read(bytes: &[u8], product_key: &str) -> Result<Self> {
        let rank = |titles: &StringRecord| {
            let known = Vec::from_iter(titles.iter().filter_map(column_of));
            known.contains(&Column::Name).then_some(known.len())
        };
        let wanted = "a name column: it must be CSV, with columns such as name, label and tags";
        let table = Table::read(bytes, "the file", wanted, rank)?;
        let (mut list, mut places) = (Self::default(), HashMap::new());
        for (place, title) in table.header.iter().enumerate().filter(|(_, title)| !title.is_empty())
        {
            match column_of(title).map(|column| places.insert(column, place)) {
                Some(Some(earlier)) => {
                    return Err(Problem::invalid(table.same_meaning([earlier, place])));
                }
                Some(None) => {}
                None => list.ignored_columns.push(title.chars().take(limits::NAME_CHARS).collect()),
            }
        }
        let mut first_lines = HashMap::new();
        for (count, (line, cells)) in table.rows().enumerate() {
            if count == limits::IMPORT_ROWS {
                return Err(Problem::invalid(format!(
                    "the file has more than {count} devices: split it"
                )));
            }
            let texts = Vec::from_iter(cells.iter().take(table.header.len()).map(unguarded));
            let cell = |column| Some(texts.get(*places.get(&column)?)?.as_str());
            let has_tokens = places.contains_key(&Column::Token);
            let listed = table
                .check_width(&cells)
                .and_then(|()| read_row(line, product_key, has_tokens, cell));
            let listed = listed.and_then(|listed| {
                match *first_lines.entry(listed.address.clone()).or_insert(line) {
                    first if first == line => Ok(listed),
                    first => Err(format!("{} is on line {first} too", listed.address.name())),
                }
            });
            match listed {
                Ok(listed) => list.rows.push(listed),
                Err(message) => list.errors.push(RowError { line, message }),
            }
        }
        Ok(list)
    }
}

fn read_row<'a>(
    line: u64,
    product_key: &str,
    has_tokens: bool,
    cell: impl Fn(Column) -> Option<&'a str>,
) -> Result<Listed, String> {
    if let Some(other) = cell(Column::Product)
        .filter(|key| !key.is_empty() && !key.eq_ignore_ascii_case(product_key))
    {
        return Err(format!(
            "its product is {}, and the import is for \"{product_key}\"",
            excerpt(other)
        ));
    }
    let flag = |text: &str| match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "x" => Ok(true),
        "false" | "no" | "n" | "0" | "" => Ok(false),
        _ => Err(format!(
            "gateway is {}: write true or false, and name the gateway that carries it under via",
            excerpt(text)
        )),
    };
    let via = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
    let given = cell(Column::Name).unwrap_or_default();
    // Devices from ThingsBoard keep their names, whatever those hold.
    let name =
        if has_tokens && !given.is_empty() { allowed_device_name(given) } else { given.into() };
    Ok(Listed {
        line,
        token: cell(Column::Token).filter(|token| !token.is_empty()).map(String::from),
        alias: (name != given).then(|| as_label(given)),
        address: DeviceAddress::new(product_key, &name).map_err(|problem| problem.message)?,
        label: cell(Column::Label).map(String::from),
        tags: cell(Column::Tags).map(|cell| Tags::Cell(cell.into())),
        gateway: cell(Column::Gateway).map(flag).transpose()?,
        via: cell(Column::Via)
            .map(via)
            .transpose()
            .map_err(|problem: Problem| format!("via: {problem}"))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_causes_a_panic() {
        let seeds = [
            "name,label,tags,gateway,via\ngw,Hall,\"site=a, floor=1\",yes,\nd1,Pump,site=b,,thermo.gw\n",
            "sep=;\nDevice;Access token\r\nd2;A1_TEST_TOKEN\r\n",
        ];
        muster_testbed::fuzz(&seeds, |file| DeviceList::read(file, "thermo").is_ok());
    }
}
