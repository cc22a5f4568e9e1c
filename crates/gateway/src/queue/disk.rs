//! The SQLite file, and what is known of each stream in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use muster_model::{DeviceAddress, limits, queue::QueueState};
use rand::distr::{Alphanumeric, SampleString};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{
    backoff::Backoff,
    clock::Clock,
    settings::Settings,
    status::{Board, Status},
};

const FORMAT: u32 = 1;
const FILE: &str = "queue.db";
const PAGE_BYTES: u64 = 4096;
/// Of the quota. The log is emptied at a quarter of this, and no transaction writes more than the rest.
const LOG_BYTES: u64 = 2 << 20;
/// Finding the oldest record takes a look at each stream.
const SURVEY_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct NewerFormat(u32);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "the queue has format {}, and this release reads format {FORMAT}: use a newer gateway",
            self.0
        )
    }
}

impl std::error::Error for NewerFormat {}

pub struct Disk {
    pub(super) db: Connection,
    pub(super) settings: Arc<Settings>,
    pub(super) clock: Arc<Clock>,
    id: String,
    pub(super) generation: String,
    pub(super) streams: BTreeMap<i64, Stream>,
    /// Those that can still grow, by device, source and generation.
    pub(super) open: HashMap<(DeviceAddress, String, String), i64>,
    pub(super) records: u64,
    /// The last streams that a batch took live records and backlog from, so that each has its turn.
    pub(super) last_served: [i64; 2],
    surveyed: Option<(Instant, Survey)>,
}

pub(super) struct Stream {
    pub device: DeviceAddress,
    pub generation: String,
    pub source: String,
    pub origin_ms: i64,
    pub accepted: u64,
    pub records: u64,
    /// Of its first record.
    pub first_tick_ms: Option<i64>,
    /// Seqs that are lost, and that the server has yet to be told of.
    pub lost: u64,
    /// How many rejections and losses the server has answered in this run. Each splits its ledger.
    pub gaps: usize,
    /// Seqs above this are live. It is 0 once the backlog has gone.
    pub backlog_through: u64,
    /// The `accepted` that the server has confirmed.
    pub reported: Option<u64>,
    pub hold: Option<Hold>,
}

/// The server has asked for a stream to be tried again later.
pub(super) struct Hold {
    pub until: Instant,
    pub reason: String,
    pub backoff: Backoff,
}

#[derive(Clone, Default)]
struct Survey {
    oldest_age_ms: u64,
    generations: Vec<String>,
    held: BTreeMap<String, String>,
    held_losses: u64,
    pragmas: [String; 2],
}

pub(super) struct Described(QueueState, Survey, [u64; 2]);

impl Disk {
    pub(super) fn open(
        settings: &Arc<Settings>,
        clock: &Arc<Clock>,
        check: bool,
        board: &Board,
    ) -> Result<Self> {
        let path = settings.data.join(FILE);
        let unusable = || format!("{} cannot be used", settings.data.display());
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&settings.data)
            .with_context(unusable)?;
        let db = match connect(&path, settings, check) {
            Err(error) if error.downcast_ref().is_some_and(is_damage) => {
                let kept = set_aside(&path, clock.origin_ms).with_context(unusable)?;
                tracing::error!(reason = %error, kept_in = %kept.display(), "the queue is damaged, and a new one is begun; Muster's report will say so");
                board.note(|status| status.damaged = Some(kept.display().to_string()));
                connect(&path, settings, false)
            }
            connected => connected,
        };
        let db =
            db.map_err(
                |error| if error.is::<NewerFormat>() { error } else { error.context(unusable()) },
            )?;
        if check {
            let latest = "SELECT max((SELECT time_ms FROM last_seen), coalesce((SELECT max(received_ms) FROM records), 0))";
            clock.recall(db.query_row(latest, [], |row| row.get(0))?);
        }
        // Also proves that the disk takes a write.
        db.execute("UPDATE last_seen SET time_ms = ?1", [clock.now().wall_ms])
            .with_context(unusable)?;
        Self::load(db, settings.clone(), clock.clone())
    }

    fn load(db: Connection, settings: Arc<Settings>, clock: Arc<Clock>) -> Result<Self> {
        let id: String = db.query_row("SELECT id FROM queue", [], |row| row.get(0))?;
        // Also after a fault, in which the file may have been lost or put back from a copy.
        let generation = fresh_generation();
        let mut disk = Self {
            id,
            db,
            settings,
            clock,
            generation,
            streams: BTreeMap::new(),
            open: HashMap::new(),
            records: 0,
            last_served: [0; 2],
            surveyed: None,
        };
        let mut query = disk.db.prepare(
            "SELECT *, (SELECT count(*) FROM records WHERE stream = id),
                    (SELECT coalesce(sum(last_seq - first_seq + 1), 0) FROM losses WHERE stream = id),
                    (SELECT tick_ms FROM records WHERE stream = id ORDER BY seq LIMIT 1) FROM streams",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let count = |column| row.get(column).map(i64::unsigned_abs);
            let (id, accepted) = (row.get(0)?, count(4)?);
            let stream = Stream {
                device: row.get::<_, String>(1)?.parse()?,
                generation: row.get(2)?,
                source: row.get(3)?,
                origin_ms: row.get(5)?,
                accepted,
                records: count(6)?,
                first_tick_ms: row.get(8)?,
                lost: count(7)?,
                gaps: 0,
                backlog_through: accepted,
                reported: None,
                hold: None,
            };

            disk.records += stream.records;
            disk.streams.insert(id, stream);
        }
        drop(rows);
        drop(query);
        Ok(disk)
    }

    /// After an error the disk must be dropped, which rolls back.
    pub(super) fn in_transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.db.execute_batch("BEGIN IMMEDIATE")?;
        let outcome = work(self)?;
        self.db.execute_batch("COMMIT").map(|()| outcome)
    }

    /// Free pages stay in the file, and are used again first.
    pub(super) fn used_bytes(&self) -> rusqlite::Result<u64> {
        let pages =
            |pragma| self.db.prepare_cached(pragma)?.query_row([], |row| row.get::<_, i64>(0));
        Ok((pages("PRAGMA page_count")? - pages("PRAGMA freelist_count")?).unsigned_abs()
            * PAGE_BYTES)
    }

    /// What records may fill, and what is reserved beyond that for losses and urgent events.
    pub(super) fn room_and_reserve(&self) -> (u64, u64) {
        let file_bytes = quota_bytes(&self.settings) - LOG_BYTES;
        let reserve = (512 << 10) + file_bytes / 128;
        (file_bytes - reserve, reserve)
    }

    pub(super) fn age_ms(&self, stream: &Stream, tick_ms: i64) -> u64 {
        // Within a run the origins are equal, so no step of the wall clock enters.
        let at_start_ms = self.clock.origin_ms - stream.origin_ms - tick_ms;
        let at_start_ms =
            if self.is_of_this_run(stream) { at_start_ms } else { at_start_ms.max(0) };
        (at_start_ms + self.clock.now().tick_ms).max(0).unsigned_abs()
    }

    pub(super) fn is_of_this_run(&self, stream: &Stream) -> bool {
        stream.origin_ms == self.clock.origin_ms
    }

    /// Those that were open drain and close.
    pub(super) fn begin_generation(&mut self) {
        self.generation = fresh_generation();
        self.open.clear();
    }

    /// Whether it can still grow.
    pub(super) fn is_current(&self, stream: &Stream) -> bool {
        stream.generation.starts_with(&self.generation)
    }

    pub(super) fn state(&mut self) -> rusqlite::Result<QueueState> {
        self.describe().map(|Described(state, ..)| state)
    }

    /// Makes the next description look at every stream.
    pub(super) fn forget_survey(&mut self) {
        self.surveyed = None;
    }

    pub(super) fn describe(&mut self) -> rusqlite::Result<Described> {
        let survey = match &self.surveyed {
            Some((at, survey)) if at.elapsed() < SURVEY_EVERY => survey.clone(),
            _ => self.surveyed.insert((Instant::now(), self.survey()?)).1.clone(),
        };
        let state = QueueState {
            records: self.records,
            bytes: self.used_bytes()?,
            quota_bytes: self.room_and_reserve().0,
            oldest_age_ms: if self.records == 0 { 0 } else { survey.oldest_age_ms },
            generations: Some(survey.generations.clone())
                .filter(|names| names.len() <= limits::QUEUE_LIST),
            quota_records: self.settings.queue.max_records.map(Into::into),
            id: Some(self.id.clone()),
            held_losses: survey.held_losses,
            ..QueueState::default()
        };
        let file_bytes = |suffix| {
            fs::metadata(self.settings.data.join(format!("{FILE}{suffix}")))
                .map_or(0, |file| file.len())
        };
        Ok(Described(
            state,
            survey,
            [
                file_bytes("") + file_bytes("-wal"),
                self.streams.values().map(|stream| stream.lost).sum(),
            ],
        ))
    }

    fn survey(&self) -> rusqlite::Result<Survey> {
        let mut survey = Survey::default();
        for stream in self.streams.values() {
            let age_ms = stream.first_tick_ms.map_or(0, |tick_ms| self.age_ms(stream, tick_ms));
            survey.oldest_age_ms = survey.oldest_age_ms.max(age_ms);
            survey.held_losses += stream.hold.as_ref().map_or(0, |_| stream.lost);
            survey.held.extend(
                stream.hold.as_ref().map(|hold| (stream.device.to_string(), hold.reason.clone())),
            );
        }
        survey.generations = Vec::from_iter(
            self.streams.values().map(|stream| stream.generation.clone()).collect::<BTreeSet<_>>(),
        );
        let synchronous = self.db.query_row("PRAGMA synchronous", [], |row| row.get::<_, u8>(0))?;
        let synchronous = ["OFF", "NORMAL", "FULL", "EXTRA"]
            .get(usize::from(synchronous))
            .copied()
            .unwrap_or_default();
        survey.pragmas =
            [synchronous.into(), self.db.query_row("PRAGMA journal_mode", [], |row| row.get(0))?];
        Ok(survey)
    }
}

impl Described {
    pub(super) fn apply(self, status: &mut Status) {
        let Self(state, survey, sizes) = self;
        (status.queue, status.held) = (state, survey.held);
        [status.synchronous, status.journal_mode] = survey.pragmas;
        [status.disk_bytes, status.unreported_losses] = sizes;
    }
}

/// The queue of a gateway that is not running.
pub fn inspect(settings: &Settings) -> Result<Status> {
    let path = settings.data.join(FILE);
    let db = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).with_context(
        || format!("the gateway is not running, and has no queue in {}", settings.data.display()),
    )?;
    db.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA query_only = ON",
    )?;
    let mut status = Status::default();
    Disk::load(db, Arc::new(settings.clone()), Arc::new(Clock::start()))?
        .describe()?
        .apply(&mut status);
    Ok(status)
}

/// Random, so that neither a reset nor a restored image can bring back an identity. With a letter
/// first, no spreadsheet takes it for a number.
fn fresh_generation() -> String {
    format!("g{}", Alphanumeric.sample_string(&mut rand::rng(), 12).to_lowercase())
}

fn quota_bytes(settings: &Settings) -> u64 {
    u64::from(settings.queue.quota_mib) << 20
}

fn connect(path: &Path, settings: &Settings, check: bool) -> Result<Connection> {
    let db = Connection::open(path)?;
    // With one connection the log needs no shared memory, and no reader can keep it from being emptied.
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let format = db.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if format > FORMAT {
        return Err(NewerFormat(format).into());
    }
    db.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {LOG_BYTES}; PRAGMA max_page_count = {}",
        LOG_BYTES / 4 / PAGE_BYTES,
        (quota_bytes(settings) - LOG_BYTES) / PAGE_BYTES
    ))?;
    if format == 0 {
        db.execute_batch(concat!(
            "BEGIN;",
            include_str!("../../migrations/0001_initial.sql"),
            "COMMIT"
        ))?;
    }
    if check {
        let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT),
                Some(verdict),
            )
            .into());
        }
    }
    Ok(db)
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Keeps the files for `sqlite3 .recover`.
fn set_aside(path: &Path, now_ms: i64) -> std::io::Result<PathBuf> {
    let kept = path.with_file_name(format!("damaged-{now_ms}.db"));
    let log = path.with_extension("db-wal");
    if log.exists() {
        fs::rename(log, kept.with_extension("db-wal"))?;
    }
    fs::rename(path, &kept).map(|()| kept)
}
