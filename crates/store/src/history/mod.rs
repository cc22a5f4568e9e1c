//! Each device's records: in the data folder, or in InfluxDB.
//!
//! Both stores follow the journal. [`History::append`] takes a block into memory, and
//! [`History::flush`] makes what has gathered durable.

pub mod influx;
mod local;

use std::ops::Range;

pub use local::LocalHistory;
use muster_model::{
    DeviceId,
    record::Record,
    rollup::{Level, Retention, Summary},
};

use self::influx::InfluxHistory;
use crate::{DataFolder, Db, Result, journal::Block, products::ProductRow};

/// A page ends early once its text values reach this size.
const PAGE_TEXT_BYTES: usize = 16 << 20;

pub enum History {
    Local(LocalHistory),
    Influx(Box<InfluxHistory>),
}

#[derive(Debug, Clone, Copy)]
pub struct Span<'a> {
    pub device: DeviceId,
    /// Only records with this property, and of each only its key and that value.
    pub property: Option<&'a str>,
    /// The first time and tiebreak to include.
    pub from: (i64, u32),
    /// Exclusive.
    pub to_ms: i64,
}

/// One window of one property.
#[derive(Debug, Clone, PartialEq)]
pub struct Rollup {
    pub device: DeviceId,
    pub property: String,
    pub level: Level,
    pub summary: Summary,
}

impl Rollup {
    pub fn start_ms(&self) -> i64 {
        self.level.around(self.summary.first_ms).start
    }
}

impl History {
    /// Also returns the journal position to continue from. InfluxDB need not be up.
    pub async fn open(
        db: &Db,
        folder: &DataFolder,
        influx: Option<influx::Client>,
    ) -> Result<(Self, u64)> {
        let file = match db.is_postgres() {
            true => file_beside_postgres(&db.installation().await?),
            false => crate::folder::HISTORY.into(),
        };
        let in_influx = influx::cursor(db).await?;
        let Some(client) = influx else {
            let (local, mut position) = LocalHistory::open_file(folder, &file).await?;
            if let Some(in_influx) = in_influx {
                tracing::warn!(
                    "history is local again; what was written to InfluxDB stays there, and is not shown"
                );
                position = position.max(in_influx);
                local.skip_to(position).await?;
                influx::delete_cursor(db).await?;
            }
            return Ok((Self::Local(local), position));
        };
        let (earlier, position) = match in_influx {
            None if folder.has(&file) => {
                let (local, position) = LocalHistory::open_file(folder, &file).await?;
                (Some(local), position)
            }
            _ => (None, in_influx.unwrap_or(0)),
        };
        Ok((Self::Influx(Box::new(InfluxHistory::open(db, client, earlier).await?)), position))
    }

    /// Local records can be read from now on, and those in InfluxDB after the next flush.
    pub async fn append(&self, block: &Block) -> Result<()> {
        match self {
            Self::Local(local) => local.append(block),
            Self::Influx(influx) => influx.append(block).await,
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        match self {
            Self::Local(local) => local.buffered_bytes(),
            Self::Influx(influx) => influx.buffered_bytes(),
        }
    }

    /// Returns the journal position from which [`Self::open`] now continues, if that moved.
    pub async fn flush(&self, now_ms: i64) -> Result<Option<u64>> {
        match self {
            Self::Local(local) => local.flush().await,
            Self::Influx(influx) => {
                influx.write(now_ms).await?;
                influx.save_cursor().await
            }
        }
    }

    /// The span's earliest records, and the `from` of the next page if there may be more.
    pub async fn read(
        &self,
        span: Span<'_>,
        limit: usize,
    ) -> Result<(Vec<Record>, Option<(i64, u32)>)> {
        match self {
            Self::Local(local) => local.read(span, limit).await,
            Self::Influx(influx) => influx.read(span, limit).await,
        }
    }

    /// The last record in `times` that has the property.
    pub async fn last_in(
        &self,
        device: DeviceId,
        property: &str,
        times: Range<i64>,
    ) -> Result<Option<Record>> {
        match self {
            Self::Local(local) => local.last_in(device, property, times).await,
            Self::Influx(influx) => influx.last_in(device, property, times).await,
        }
    }

    /// The windows that start in `starts`. Those of one property are in order.
    pub async fn rollups(
        &self,
        device: DeviceId,
        property: Option<&str>,
        level: Level,
        starts: Range<i64>,
    ) -> Result<Vec<Rollup>> {
        match self {
            Self::Local(local) => local.rollups(device, property, level, starts).await,
            Self::Influx(influx) => influx.rollups(device, property, level, starts).await,
        }
    }

    /// Each takes the place of what its window had.
    pub async fn save_rollups(&self, rollups: &[Rollup]) -> Result<()> {
        match self {
            Self::Local(local) => local.save_rollups(rollups).await,
            Self::Influx(influx) => influx.save_rollups(rollups).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Local(local) => local.close().await,
            Self::Influx(influx) => influx.close().await,
        }
    }
}

/// One folder may be used with several databases, whose ids have nothing to do with each other.
pub(crate) fn file_beside_postgres(installation: &str) -> String {
    format!("history-{installation}.db")
}

/// Of raw readings for `None`.
pub fn longest_days(products: &[ProductRow], level: Option<Level>, usual_days: u32) -> u32 {
    let retentions =
        products.iter().filter_map(|row| row.model.retention).chain([Retention::default()]);
    retentions.map(|retention| retention.days(level, usual_days)).fold(0, u32::max)
}

fn text_bytes(record: &Record) -> usize {
    use muster_model::Value::{Json, Text};
    record
        .values
        .iter()
        .map(|(_, value)| if let Text(text) | Json(text) = value { text.len() } else { 0 })
        .sum()
}
