//! Reads a file of history, twice: first for its properties and its way of writing dates and numbers.

use std::collections::{BTreeSet, HashMap, HashSet};

use csv::StringRecord;
use indexmap::IndexMap;
use jiff::{Timestamp, tz::TimeZone};
use muster_model::{
    DeviceId, Json, Problem, ProblemKind, Value, allowed_device_name, allowed_property_name,
    as_label, excerpt,
    history_import::{HistoryImport, ImportedValue},
    import::RowError,
    limits,
    spreadsheet::unguarded,
    thing::{Property, PropertyType},
    time,
};

use super::columns::{Columns, rank};
use crate::{
    Result,
    calendar::{Calendar, may_start_with_year},
    notation::{self, Notation},
    registry::Product,
    table::Table,
};

const LISTED: usize = 100;
const SAMPLE: usize = 10;

pub struct Point {
    pub device: DeviceId,
    pub time_ms: i64,
    /// Its place in [`Contents::properties`].
    pub property: usize,
    pub value: Value,
}

#[derive(Default)]
pub struct Contents {
    pub properties: IndexMap<String, Property>,
    /// By device and time.
    pub points: Vec<Point>,
}

pub struct Setting<'a> {
    pub product: &'a Product,
    /// By name.
    pub devices: HashMap<String, DeviceId>,
    pub only_device: Option<String>,
    pub zone: Option<TimeZone>,
    pub now_ms: i64,
    pub raw_from_ms: i64,
    pub rollups_from_ms: i64,
}

struct Reader<'a> {
    setting: Setting<'a>,
    calendar: Calendar,
    year: i16,
    separator: u8,
    notation: Notation,
    /// Each title or key, with its property's place if it has one.
    places: HashMap<String, Option<usize>>,
    contents: Contents,
    summary: HistoryImport,
}

pub fn read(bytes: &[u8], setting: Setting) -> Result<(HistoryImport, Contents)> {
    let wanted = "a time column: it must be CSV, with time, device, and either a column for each property or property and value";
    let table = Table::read(bytes, "the file", wanted, rank)?;
    let columns = Columns::of(&table, setting.product)?;
    match (columns.has_devices(), &setting.only_device) {
        (false, None) => {
            return Err(Problem::invalid(
                "the file has no device column: say which device it is of",
            ));
        }
        (true, Some(_)) => {
            return Err(Problem::invalid(
                "the file has a device column, so no device can be given beside it",
            ));
        }
        _ => {}
    }
    let summary = HistoryImport {
        product_key: setting.product.model.key.clone(),
        ..HistoryImport::default()
    };
    let mut reader = Reader {
        calendar: Calendar::new(columns.zone()?.or(setting.zone.clone())),
        year: TimeZone::UTC
            .to_datetime(Timestamp::from_millisecond(setting.now_ms).unwrap_or_default())
            .year(),
        separator: table.separator,
        setting,
        notation: Notation::default(),
        places: HashMap::new(),
        contents: Contents::default(),
        summary,
    };
    reader.survey(&table, &columns)?;
    for (line, cells) in table.rows() {
        reader.summary.rows += 1;
        if let Err(message) =
            table.check_width(&cells).and_then(|()| reader.take_row(line, &columns, &cells))
        {
            if rank(&cells) == rank(&table.header) {
                return Err(Problem::invalid(format!(
                    "line {line} is a second header, unlike the first: split the file there"
                )));
            }
            reader.note(line, message);
        }
    }
    let Reader { mut contents, mut summary, setting, .. } = reader;
    contents.points.sort_by_key(|point| (point.device, point.time_ms));
    summary.repeated = drop_repeats(&mut contents.points);
    summary.raw =
        contents.points.iter().filter(|point| point.time_ms >= setting.raw_from_ms).count() as u64;
    summary.rolled_up = contents.points.len() as u64 - summary.raw;
    summary.devices = contents.points.chunk_by(|a, b| a.device == b.device).count() as u64;
    let times = || contents.points.iter().map(|point| point.time_ms);
    (summary.from, summary.to) = (times().min(), times().max());
    summary.properties = contents.properties.keys().cloned().collect();
    Ok((summary, contents))
}

/// What two values are the same by. A cell loses the spaces around it, and the kind of its line ends.
pub fn likeness(value: &Value) -> String {
    match value {
        Value::Text(text) => text.trim().replace("\r\n", "\n").replace('\r', "\n"),
        other => other.to_json().to_string(),
    }
}

/// As where two exports overlap. Returns how many.
fn drop_repeats(points: &mut Vec<Point>) -> u64 {
    let (before, mut moment, mut seen) = (points.len(), None, HashSet::new());
    points.retain(|point| {
        if moment.replace((point.device, point.time_ms)) != moment {
            seen = HashSet::new();
        }
        seen.insert((point.property, likeness(&point.value)))
    });
    (before - points.len()) as u64
}

/// Digits that a float would not give back.
fn is_identifier(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
        && (text.len() > 15 || text.len() > 1 && text.starts_with('0'))
}

impl Reader<'_> {
    fn survey(&mut self, table: &Table, columns: &Columns) -> Result<()> {
        let too_many = |most, what| {
            ProblemKind::TooLarge.because(format!("the file has over {most} {what}: split it"))
        };
        let (mut count, mut untitled) = (0, BTreeSet::new());
        self.summary.ignored.extend(columns.unused().take(LISTED).map(as_label));
        for (_, cells) in table.rows() {
            self.calendar.learn(&columns.time(&cells));
            untitled.extend(columns.untitled(&cells));
            for (key, text) in columns.values(&cells) {
                count += 1;
                if !self.places.contains_key(key) {
                    let place = self.place_of(columns, &unguarded(key), text);
                    self.places.insert(key.into(), place);
                }
                if self.property(key).is_some_and(|(_, property)| property.kind.is_number()) {
                    self.notation.learn(text);
                }
            }
            if count > limits::IMPORTED_VALUES {
                return Err(too_many(limits::IMPORTED_VALUES, "values"));
            } else if self.places.len() > limits::IMPORTED_KEYS {
                return Err(too_many(limits::IMPORTED_KEYS, "keys that differ"));
            }
        }
        self.summary
            .ignored
            .extend(untitled.into_iter().take(LISTED).map(|number| format!("column {number}")));
        match &self.summary.ignored[..] {
            _ if !self.contents.properties.is_empty() => Ok(()),
            [] => Err(Problem::invalid("the file has no values")),
            ignored => Err(Problem::invalid(format!(
                "the product has none of the file's properties: {}",
                excerpt(&ignored.join(", "))
            ))),
        }
    }

    /// One that is learnt takes the type of its first value.
    fn place_of(&mut self, columns: &Columns, title: &str, first: &str) -> Option<usize> {
        let (product, properties) = (self.setting.product, &mut self.contents.properties);
        if let Some((name, property)) =
            columns.property(product, title).and_then(|name| product.property(name))
        {
            return Some(properties.insert_full(name.clone(), property.clone()).0);
        }
        let (name, new) = (allowed_property_name(title), &mut self.summary.new_properties);
        if title.is_empty()
            || !product.would_learn(&name)
            || product.model.properties.len() + new.len() >= limits::PROPERTIES_PER_PRODUCT
        {
            let has_room = self.summary.ignored.len() < LISTED;
            self.summary.ignored.extend(has_room.then(|| as_label(title)));
            return None;
        }
        let kind = match first.to_lowercase().as_str() {
            "true" | "false" => PropertyType::Bool,
            _ if is_identifier(first) => PropertyType::String,
            _ if notation::readings_of(first).next().is_some() => PropertyType::Float,
            _ => PropertyType::String,
        };
        new.push(name.clone());
        let label = (name != title).then(|| as_label(title));
        Some(properties.insert_full(name, Property { kind, label, ..Property::default() }).0)
    }

    fn property(&self, key: &str) -> Option<(usize, &Property)> {
        let place = (*self.places.get(key)?)?;
        Some((place, self.contents.properties.get_index(place)?.1))
    }

    fn take_row(
        &mut self,
        line: u64,
        columns: &Columns,
        cells: &StringRecord,
    ) -> Result<(), String> {
        let Setting { devices, only_device, now_ms, raw_from_ms, rollups_from_ms, .. } =
            &self.setting;
        let given =
            columns.device(cells).map(unguarded).or(only_device.clone()).unwrap_or_default();
        let device = devices.get(&allowed_device_name(&given));
        let device = *device.ok_or_else(|| match given.is_empty() {
            true => "it names no device".into(),
            false => format!("the product has no device {}", excerpt(&given)),
        })?;
        let when = columns.time(cells);
        if may_start_with_year(&when, self.year) {
            return Err(format!(
                "the time {} could have the year or the day first: write the year in full",
                excerpt(&when)
            ));
        }
        let time_ms = self
            .calendar
            .read(&when)
            .map_err(|cause| format!("the time {} {cause}", excerpt(&when)))?
            .ms;
        if !time::is_plausible(time_ms, *now_ms) {
            return Err(format!(
                "the time {} reads as {}, which is before 2000 or in the future",
                excerpt(&when),
                time::rfc3339(time_ms)
            ));
        }
        let (is_raw, has_rollups) = (time_ms >= *raw_from_ms, time_ms >= *rollups_from_ms);
        self.summary.old_rows += u64::from(!is_raw);
        for (key, text) in columns.values(cells) {
            let Some((place, property)) = self.property(key) else { continue };
            let is_rolled_up = has_rollups && property.kind.is_rolled_up();
            let value = match self.value_of(property, text) {
                Ok(value) => value,
                Err(cause) => {
                    self.note(line, format!("{} {cause}", excerpt(key)));
                    continue;
                }
            };
            let summary = &mut self.summary;
            if !is_raw && !is_rolled_up {
                summary.too_old += 1;
                continue;
            }

            if let Some((name, _)) =
                self.contents.properties.get_index(place).filter(|_| summary.sample.len() < SAMPLE)
            {
                summary.sample.push(ImportedValue {
                    device: given.clone(),
                    timestamp: time_ms,
                    property: name.clone(),
                    value: value.to_json(),
                });
            }
            self.contents.points.push(Point { device, time_ms, property: place, value });
        }
        Ok(())
    }

    /// In stored units, as an export has them.
    fn value_of(&self, property: &Property, text: &str) -> Result<Value, String> {
        let text = unguarded(text);
        let notation = match self.separator {
            b',' => self.notation.between_commas(&text, property.kind == PropertyType::Int),
            _ => self.notation,
        };
        let sent = match property.kind {
            PropertyType::Json => text.parse().unwrap_or(Json::from(text)),
            kind if kind.is_number() => {
                match &Vec::from_iter(BTreeSet::from_iter(notation.readings_of(&text)))[..] {
                    [] => {
                        return Err(format!(
                            "is {}, which is not a number as this file writes them",
                            excerpt(&text)
                        ));
                    }
                    [only] => only.as_str().into(),
                    [one, other, ..] => {
                        return Err(format!(
                            "is {}, which could be {one} or {other}: leave out the thousands mark",
                            excerpt(&text)
                        ));
                    }
                }
            }
            _ => text.into(),
        };
        property.read_desired(&sent)
    }

    fn note(&mut self, line: u64, message: String) {
        self.summary.error_count += 1;
        if self.summary.errors.len() < LISTED {
            self.summary.errors.push(RowError { line, message });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_history_causes_a_panic() {
        let model = muster_model::thing::ThingModel {
            key: "thermo".into(),
            learn: true,
            ..Default::default()
        };
        let product =
            Product::from(muster_store::products::ProductRow { id: 1, tenant_id: 1, model });
        let seeds = [
            "time,device,temp,on\n2027-01-14T08:00:00+01:00,d1,21.5,true\n1799999000000,d1,1e3,false\n",
            "Date;Time;Device;Property;Value\r\n14.01.2027;8:00 PM;d1;temp;1.021,5\r\n13 Jan 2027;08:00:01;d1;note;x\r\n",
        ];
        muster_testbed::fuzz(&seeds, |file| {
            let setting = Setting {
                product: &product,
                devices: [("d1".into(), 1)].into(),
                only_device: None,
                zone: TimeZone::get("Europe/Berlin").ok(),
                now_ms: 1_800_000_000_000,
                raw_from_ms: 1_799_000_000_000,
                rollups_from_ms: 0,
            };
            read(file, setting).is_ok()
        });
    }
}
