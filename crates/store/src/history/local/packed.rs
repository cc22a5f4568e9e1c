//! Records as compressed columns. All properties share one column of times.

use std::{collections::BTreeMap, marker::PhantomData};

use indexmap::IndexSet;
use muster_model::{
    Value,
    record::{Identity, Record},
};
use pco::{ChunkConfig, data_types::Number, standalone};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
struct Packed {
    times: Numbers<i64>,
    tiebreaks: Numbers<u32>,
    bad_clock_rows: Numbers<u32>,
    identity_rows: Numbers<u32>,
    generations: Texts,
    seqs: Numbers<u64>,
    /// Sorted by name.
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    /// The records that have this property.
    rows: Numbers<u32>,
    values: Values,
}

#[derive(Serialize, Deserialize)]
enum Values {
    Floats(Numbers<f64>),
    Ints(Numbers<i64>),
    Bools(Numbers<u32>),
    Texts(Texts),
    Jsons(Texts),
}

#[derive(Serialize, Deserialize)]
struct Numbers<T>(Vec<u8>, #[serde(skip)] PhantomData<T>);

#[derive(Serialize, Deserialize)]
struct Texts {
    distinct: Vec<String>,
    choices: Numbers<u32>,
}

/// One property's readings, apart by type: a name may have had more than one.
#[derive(Default)]
struct Readings<'a> {
    floats: (Vec<u32>, Vec<f64>),
    ints: (Vec<u32>, Vec<i64>),
    bools: (Vec<u32>, Vec<u32>),
    texts: (Vec<u32>, Vec<&'a str>),
    jsons: (Vec<u32>, Vec<&'a str>),
}

pub(super) fn encode(records: &[Record]) -> Result<Vec<u8>> {
    let numbered = || (0u32..).zip(records);
    let mut properties = BTreeMap::<&str, Readings>::new();
    for (row, record) in numbered() {
        for (name, value) in &record.values {
            let readings = properties.entry(name).or_default();
            match value {
                Value::Float(number) => readings.floats.extend([(row, *number)]),
                Value::Int(number) => readings.ints.extend([(row, *number)]),
                Value::Bool(flag) => readings.bools.extend([(row, u32::from(*flag))]),
                Value::Text(text) => readings.texts.extend([(row, text.as_str())]),
                Value::Json(text) => readings.jsons.extend([(row, text.as_str())]),
            }
        }
    }
    let mut columns = Vec::new();
    for (name, Readings { floats, ints, bools, texts, jsons }) in properties {
        let typed = [
            (floats.0, Values::Floats(Numbers::pack(floats.1)?)),
            (ints.0, Values::Ints(Numbers::pack(ints.1)?)),
            (bools.0, Values::Bools(Numbers::pack(bools.1)?)),
            (texts.0, Values::Texts(Texts::pack(texts.1)?)),
            (jsons.0, Values::Jsons(Texts::pack(jsons.1)?)),
        ];
        for (rows, values) in typed.into_iter().filter(|(rows, _)| !rows.is_empty()) {
            columns.push(Column { name: name.into(), rows: Numbers::pack(rows)?, values });
        }
    }
    let identities =
        || numbered().filter_map(|(row, record)| Some((row, record.identity.as_ref()?)));
    Ok(postcard::to_stdvec(&Packed {
        times: Numbers::pack(records.iter().map(|record| record.time_ms))?,
        tiebreaks: Numbers::pack(records.iter().map(|record| record.tiebreak))?,
        bad_clock_rows: Numbers::pack(
            numbered().filter(|(_, record)| record.bad_clock).map(|(row, _)| row),
        )?,
        identity_rows: Numbers::pack(identities().map(|(row, _)| row))?,
        generations: Texts::pack(identities().map(|(_, identity)| identity.generation.as_str()))?,
        seqs: Numbers::pack(identities().map(|(_, identity)| identity.seq))?,
        columns,
    })?)
}

pub(super) fn decode(data: &[u8], property: Option<&str>) -> Result<Vec<Record>> {
    let mut packed: Packed = postcard::from_bytes(data)?;
    packed.columns.retain(|column| property.is_none_or(|property| property == column.name));
    if property.is_some() && packed.columns.is_empty() {
        return Ok(Vec::new());
    }
    let keys = packed.times.unpack()?.into_iter().zip(packed.tiebreaks.unpack()?);
    let mut records: Vec<_> =
        keys.map(|(time_ms, tiebreak)| Record { time_ms, tiebreak, ..Record::default() }).collect();
    for row in packed.bad_clock_rows.unpack()? {
        at(&mut records, row)?.bad_clock = true;
    }
    let identities = packed.generations.unpack()?.into_iter().zip(packed.seqs.unpack()?);
    for (row, (generation, seq)) in packed.identity_rows.unpack()?.into_iter().zip(identities) {
        at(&mut records, row)?.identity = Some(Identity { generation, seq });
    }
    for Column { name, rows, values } in &packed.columns {
        for (row, value) in rows.unpack()?.into_iter().zip(values.unpack()?) {
            let values = &mut at(&mut records, row)?.values;
            values.reserve_exact(packed.columns.len().min(4).saturating_sub(values.len()));
            values.push((name.clone(), value));
        }
    }
    records.retain(|record| property.is_none() || !record.values.is_empty());
    Ok(records)
}

fn at<T>(items: &mut [T], index: u32) -> Result<&mut T> {
    items
        .get_mut(index as usize)
        .ok_or_else(|| Error::Damaged("a history column points past its end".into()))
}

impl<T: Number> Numbers<T> {
    fn pack(numbers: impl IntoIterator<Item = T>) -> Result<Self> {
        let numbers: Vec<T> = numbers.into_iter().collect();
        let bytes = if numbers.is_empty() {
            Vec::new()
        } else {
            standalone::simple_compress(&numbers, &ChunkConfig::default())?
        };
        Ok(Self(bytes, PhantomData))
    }

    fn unpack(&self) -> Result<Vec<T>> {
        Ok(if self.0.is_empty() { Vec::new() } else { standalone::simple_decompress(&self.0)? })
    }
}

impl Texts {
    fn pack<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut distinct = IndexSet::new();
        let choices =
            Numbers::pack(texts.into_iter().map(|text| distinct.insert_full(text).0 as u32))?;
        Ok(Self { distinct: distinct.into_iter().map(str::to_owned).collect(), choices })
    }

    fn unpack(&self) -> Result<Vec<String>> {
        let mut distinct = self.distinct.clone();
        self.choices
            .unpack()?
            .into_iter()
            .map(|choice| at(&mut distinct, choice).cloned())
            .collect()
    }
}

impl Values {
    fn unpack(&self) -> Result<Vec<Value>> {
        Ok(match self {
            Self::Floats(numbers) => numbers.unpack()?.into_iter().map(Value::Float).collect(),
            Self::Ints(numbers) => numbers.unpack()?.into_iter().map(Value::Int).collect(),
            Self::Bools(numbers) => {
                numbers.unpack()?.into_iter().map(|flag| Value::Bool(flag != 0)).collect()
            }
            Self::Texts(texts) => texts.unpack()?.into_iter().map(Value::Text).collect(),
            Self::Jsons(texts) => texts.unpack()?.into_iter().map(Value::Json).collect(),
        })
    }
}
