//! What a fleet's devices run, and how their updates go.

use muster_model::{Problem, firmware::checked_version};
use serde::Deserialize;

use crate::{Dice, Result};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Firmware {
    /// What every device runs at first.
    pub version: String,
    /// The share of updates that fail.
    pub failures: f64,
    /// The share after which the device is never heard again.
    pub disappearances: f64,
    /// If it is given, updates to any other version work.
    pub bad_version: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Works,
    Fails,
    Disappears,
}

impl Default for Firmware {
    fn default() -> Self {
        Self { version: "1.0.0".into(), failures: 0.0, disappearances: 0.0, bad_version: None }
    }
}

impl Firmware {
    pub(super) fn check(&self) -> Result<()> {
        checked_version(&self.version)?;
        if self.failures < 0.0
            || self.disappearances < 0.0
            || self.failures + self.disappearances > 1.0
        {
            return Err(Problem::invalid(
                "failures and disappearances are shares, from 0 to 1 together",
            ));
        }
        Ok(())
    }

    /// `dice` are those of one device and one offer.
    pub fn fate(&self, version: &str, dice: Dice) -> Fate {
        match dice.between("update", 0.0, 1.0) {
            _ if self.bad_version.as_ref().is_some_and(|bad| bad != version) => Fate::Works,
            throw if throw < self.failures => Fate::Fails,
            throw if throw < self.failures + self.disappearances => Fate::Disappears,
            _ => Fate::Works,
        }
    }
}
