//! How large a gateway's queue must be, and how long it takes to drain.

use serde::{Deserialize, Serialize};

use crate::Problem;

/// Beyond this, a float no longer counts exactly.
const LARGEST: f64 = 9e15;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub records_per_second: f64,
    pub record_bytes: f64,
    pub outage_hours: f64,
    /// The quota as a multiple of the backlog's bytes.
    pub headroom: f64,
    /// What the server acknowledges once the link is back, live records included.
    pub acknowledged_per_second: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub backlog_records: u64,
    pub backlog_bytes: u64,
    pub quota_bytes: u64,
    /// `None` if the queue never drains.
    pub recovery_seconds: Option<u64>,
}

impl Demand {
    pub fn plan(self) -> Result<Plan, Problem> {
        for (name, value) in [
            ("the rate", self.records_per_second),
            ("the record size", self.record_bytes),
            ("the outage", self.outage_hours),
            ("the acknowledged rate", self.acknowledged_per_second),
        ] {
            if !(value > 0.0 && value.is_finite()) {
                return Err(Problem::invalid(format!("{name} must be a number above 0")));
            }
        }
        if !(1.0..=100.0).contains(&self.headroom) {
            return Err(Problem::invalid("the headroom factor must be from 1 to 100"));
        }
        // Rounded first, so that 0.1 × 36,000 is not a hair over 3,600.
        let up = |number: f64| ((number * 1e6).round() / 1e6).ceil();
        let records = up(self.records_per_second * self.outage_hours * 3_600.0);
        let bytes = up(records * self.record_bytes);
        if bytes * self.headroom > LARGEST || records > LARGEST {
            return Err(Problem::invalid("that backlog is larger than any disk"));
        }
        let surplus = self.acknowledged_per_second - self.records_per_second;
        Ok(Plan {
            backlog_records: records as u64,
            backlog_bytes: bytes as u64,
            quota_bytes: up(bytes * self.headroom) as u64,
            recovery_seconds: (surplus > 0.0).then(|| up(records / surplus) as u64),
        })
    }
}

impl Plan {
    /// For the gateway's settings: with what its log and bookkeeping take.
    pub fn quota_mib(self) -> u64 {
        self.quota_bytes.div_ceil(1 << 20) + 3
    }
}
