//! History in InfluxDB: a measurement per product, a series per device, a field per property.
//!
//! A record is one point, at its time plus its tiebreak in nanoseconds. Writing it again changes
//! nothing, so after any failure everything since the saved cursor is simply sent again.

mod client;
mod copy;
mod fields;
mod line;
mod read;
mod rollups;
mod set_up;
mod write;

use std::sync::{Arc, atomic::AtomicI64};

pub use client::{Client, Identity, Settings};
use muster_model::{
    DeviceId,
    record::{Change, Record},
    rollup::Level,
};
use parking_lot::Mutex;

use self::fields::Fields;
use super::{LocalHistory, longest_days};
use crate::{
    Db, Result,
    journal::{self, Block},
    names::Names,
    products,
    set_aside::Point,
};

/// Its row exists from when InfluxDB has all earlier history, for as long as InfluxDB is in use.
const CURSOR: &str = "influx";

pub struct InfluxHistory {
    db: Db,
    client: Client,
    rollups: Client,
    /// No rollup starts before this. It is `i64::MAX` while there are none.
    first_rollup_ms: AtomicI64,
    installation: String,
    names: Names,
    fields: Fields,
    /// Local history that has still to be copied.
    earlier: tokio::sync::Mutex<Option<LocalHistory>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    filling: Buffer,
    /// Kept until InfluxDB has taken it.
    writing: Option<Arc<Buffer>>,
    written_unsaved: Option<u64>,
    is_set_up: bool,
    rollups_set_up: bool,
    /// The retention was changed after the last set-up began.
    has_new_retention: bool,
    /// Set on 3 Core, which refuses a query that spans more than about three days of data.
    windows_end_ms: Option<i64>,
}

#[derive(Default)]
struct Buffer {
    points: Vec<Point>,
    removed: Vec<DeviceId>,
    bytes: usize,
    position: Option<u64>,
}

pub(crate) async fn cursor(db: &Db) -> Result<Option<u64>> {
    journal::cursor(db, CURSOR).await
}

pub(crate) async fn delete_cursor(db: &Db) -> Result<()> {
    journal::delete_cursor(db, CURSOR).await
}

impl InfluxHistory {
    pub(crate) async fn open(
        db: &Db,
        client: Client,
        earlier: Option<LocalHistory>,
    ) -> Result<Self> {
        Ok(Self {
            db: db.clone(),
            rollups: client.for_rollups(),
            first_rollup_ms: rollups::first_ms(db).await?.into(),
            client,
            installation: db.installation().await?,
            names: Names::new(db),
            fields: Fields::load(db).await?,
            earlier: earlier.into(),
            state: Mutex::default(),
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// InfluxDB has one retention for a database, which must be the longest of any product.
    pub async fn keep_for_products(&self, usual_days: u32) -> Result<()> {
        let products = products::all(&self.db).await?;
        let [raw, rollups] =
            [None, Some(Level::Day)].map(|level| longest_days(&products, level, usual_days));
        self.keep_for(raw, rollups);
        Ok(())
    }

    /// Sets the retention of both databases, before they are next written to.
    pub fn keep_for(&self, raw_days: u32, rollup_days: u32) {
        let mut state = self.state.lock();
        state.has_new_retention |= self.client.keep_for(raw_days);
        state.rollups_set_up &= !self.rollups.keep_for(rollup_days);
    }

    pub(super) async fn append(&self, block: &Block) -> Result<()> {
        let (mut points, mut removed) = (Vec::with_capacity(block.entries.len()), Vec::new());
        for entry in &block.entries {
            match &entry.change {
                Change::Reported { record, .. } => {
                    points.extend(self.point(entry.device, record).await?)
                }
                Change::DeviceRemoved => {
                    self.names.forget(entry.device);
                    removed.push(entry.device);
                }
                _ => {}
            }
        }
        let filling = &mut self.state.lock().filling;
        filling.bytes += points.iter().map(|point| point.line.capacity()).sum::<usize>();
        filling.points.append(&mut points);
        filling.removed.append(&mut removed);
        filling.position = Some(block.last_position());
        Ok(())
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.state.lock().filling.bytes
    }

    /// Sends what has gathered, and returns the journal position that InfluxDB now holds if that moved.
    pub async fn write(&self, now_ms: i64) -> Result<Option<u64>> {
        let written = self.write_gathered(now_ms).await;
        // It may come back empty, or as another version.
        self.state.lock().is_set_up &= written.is_ok();
        written
    }

    async fn write_gathered(&self, now_ms: i64) -> Result<Option<u64>> {
        let needs_set_up = || {
            let mut state = self.state.lock();
            std::mem::take(&mut state.has_new_retention) || !state.is_set_up
        };
        // What gathers during a set-up may need a retention that was set meanwhile.
        while needs_set_up() {
            let is_3 = self.client.set_up().await?.starts_with("3.");
            self.state.lock().windows_end_ms = is_3.then_some(now_ms);
            self.copy_earlier(now_ms, &|_, _, _| ()).await?;
            self.state.lock().is_set_up = true;
        }
        let buffer = {
            let State { filling, writing, windows_end_ms, .. } = &mut *self.state.lock();
            *windows_end_ms = windows_end_ms.map(|_| now_ms);
            if writing.is_none() && filling.position.is_none() {
                return Ok(None);
            }
            writing.get_or_insert_with(|| Arc::new(std::mem::take(filling))).clone()
        };
        self.store(&buffer.points, now_ms).await?;
        for device in &buffer.removed {
            self.client.delete_series(&self.internal_id(*device)).await?;
            if self.has_rollups() {
                self.rollups.delete_series(&self.internal_id(*device)).await?;
            }
        }
        let mut state = self.state.lock();
        (state.writing, state.written_unsaved) = (None, buffer.position);
        Ok(buffer.position)
    }

    /// Returns the position saved, if it moved. It must not run beside [`Self::write`].
    pub async fn save_cursor(&self) -> Result<Option<u64>> {
        let Some(position) = self.state.lock().written_unsaved else { return Ok(None) };
        journal::save_cursor(&self.db, CURSOR, position).await?;
        self.state.lock().written_unsaved = None;
        Ok(Some(position))
    }

    pub(super) async fn close(&self) {
        if let Some(earlier) = &*self.earlier.lock().await {
            earlier.close().await;
        }
    }

    /// `None` if the device has been deleted, or the record has nothing that history keeps.
    async fn point(&self, device: DeviceId, record: &Record) -> Result<Option<Point>> {
        let Some(address) = self.names.of(device).await? else { return Ok(None) };
        let fields =
            self.fields.covering(&self.client, address.product_key(), &record.values).await?;
        let line = line::encode(&address, &self.internal_id(device), record, &fields);
        Ok(line.map(|line| Point { device, time_ns: line::time_ns(record.key()), line }))
    }

    /// A device that is made again under an old name, here or by another installation, has another.
    fn internal_id(&self, device: DeviceId) -> String {
        format!("{device}-{}", self.installation)
    }
}
