//! A Modbus unit's registers, and how their words become values.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use muster_model::{DeviceAddress, Json, thing::check_property_name};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Unit {
    pub device: DeviceAddress,
    /// `HOST:PORT`.
    pub address: String,
    #[serde(default = "first_unit")]
    pub unit: u8,
    #[serde(default = "one")]
    pub every_seconds: f64,
    #[serde(default, rename = "register")]
    pub registers: Vec<Register>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Register {
    pub property: String,
    #[serde(default)]
    pub table: Table,
    /// As on the wire, from 0.
    pub address: u16,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    word_order: WordOrder,
    #[serde(default = "one")]
    scale: f64,
    #[serde(default)]
    offset: f64,
    #[serde(default)]
    pub writable: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Table {
    #[default]
    Holding,
    Input,
    Coil,
    Discrete,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    U16,
    I16,
    U32,
    I32,
    F32,
    I64,
    F64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum WordOrder {
    #[default]
    HighFirst,
    LowFirst,
}

fn first_unit() -> u8 {
    1
}

fn one() -> f64 {
    1.0
}

impl Unit {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()),
            "address must be like 192.168.1.20:502"
        );
        ensure!(
            (0.01..=86_400.0).contains(&self.every_seconds),
            "every-seconds must be from 0.01 to 86400"
        );
        ensure!(!self.registers.is_empty(), "it has no [[source.register]]");
        let mut properties = HashSet::new();
        for register in &self.registers {
            let name = &register.property;
            check_property_name(name)?;
            ensure!(properties.insert(name), "two registers give {name:?}");
            ensure!(
                register.scale.is_normal() && register.offset.is_finite(),
                "{name:?} needs a scale other than 0"
            );
            ensure!(
                !register.writable || matches!(register.table, Table::Holding | Table::Coil),
                "{name:?} is writable, so its table must be holding or coil"
            );
            ensure!(
                register.address.checked_add(register.words() - 1).is_some(),
                "{name:?} runs past address 65535"
            );
        }
        Ok(())
    }
}

impl Register {
    pub fn words(&self) -> u16 {
        match self.format {
            Format::U16 | Format::I16 => 1,
            Format::U32 | Format::I32 | Format::F32 => 2,
            Format::I64 | Format::F64 => 4,
        }
    }

    pub fn decode(&self, mut words: Vec<u16>) -> Result<Json> {
        ensure!(words.len() == usize::from(self.words()), "the unit gave {} words", words.len());
        if self.word_order == WordOrder::LowFirst {
            words.reverse();
        }
        let bits = words.into_iter().fold(0, |bits: u64, word| bits << 16 | u64::from(word));
        let raw: Json = match self.format {
            Format::U16 | Format::U32 => bits.into(),
            Format::I16 => (bits as i16).into(),
            Format::I32 => (bits as i32).into(),
            Format::I64 => (bits as i64).into(),
            // By its shortest text, so that 21.1 does not become 21.100000381.
            Format::F32 => f32::from_bits(bits as u32).to_string().parse::<f64>()?.into(),
            Format::F64 => f64::from_bits(bits).into(),
        };
        let number = raw.as_f64().context("it is not a finite number")?;
        if self.scale == 1.0 && self.offset == 0.0 {
            return Ok(raw);
        }
        // Likewise 253 × 0.1 is 25.3.
        Ok(format!("{:.14e}", number * self.scale + self.offset).parse::<f64>()?.into())
    }

    pub fn encode(&self, value: &Json) -> Result<Vec<u16>> {
        let number =
            (value.as_f64().or(value.as_bool().map(f64::from)).context("it is not a number")?
                - self.offset)
                / self.scale;
        let whole = |range: std::ops::RangeInclusive<f64>| {
            ensure!(range.contains(&number.round()), "{value} does not fit its register");
            Ok(number.round() as i64 as u64)
        };
        let bits = match self.format {
            Format::U16 => whole(0.0..=u16::MAX.into())?,
            Format::I16 => whole(i16::MIN.into()..=i16::MAX.into())?,
            Format::U32 => whole(0.0..=u32::MAX.into())?,
            Format::I32 => whole(i32::MIN.into()..=i32::MAX.into())?,
            Format::I64 => whole(-9e15..=9e15)?,
            Format::F32 => Some(number as f32)
                .filter(|number| number.is_finite())
                .with_context(|| format!("{value} does not fit its register"))?
                .to_bits()
                .into(),
            Format::F64 => number.to_bits(),
        };
        let mut words: Vec<u16> =
            (0..self.words()).map(|place| (bits >> (16 * place)) as u16).collect();
        if self.word_order == WordOrder::HighFirst {
            words.reverse();
        }
        Ok(words)
    }
}
