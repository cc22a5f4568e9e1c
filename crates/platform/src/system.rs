//! The state of each service, as a watch in the background last found it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use muster_broker::bridge::{Accounts, Bridge};
use muster_model::{
    Page, PageQuery, Problem,
    people::Role,
    system::{
        AccountProgress, Backups, Journal, OutputGap, Part, Projection, Retried, Service,
        SetAsidePoint, System,
    },
};
use muster_store::{account_changes, history::History, set_aside, unrolled};
use parking_lot::Mutex;

use crate::{Actor, Platform, Result, services::shown};

const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Health {
    found: Mutex<Found>,
    failing: Mutex<HashSet<&'static str>>,
}

#[derive(Clone, Default)]
pub struct Found {
    pub database: Option<String>,
    pub database_fault: Option<String>,
    pub redis_version: Option<String>,
    pub redis_fault: Option<String>,
    pub influx_version: Option<String>,
    pub influx_fault: Option<String>,
    /// Saving can fail while the store answers.
    pub history_fault: Option<String>,
    pub history_intake_fault: Option<String>,
    pub rollup_fault: Option<String>,
    pub output_fault: Option<String>,
    pub output_gaps: Vec<OutputGap>,
    pub backup_ms: Option<i64>,
    pub backup_fault: Option<String>,
    pub hours_to_roll_up: u64,
    pub set_aside: u64,
    pub accounts_waiting: u64,
}

impl Found {
    pub fn why_history_waits(&self) -> Option<String> {
        self.influx_fault
            .as_ref()
            .or(self.history_fault.as_ref())
            .or(self.history_intake_fault.as_ref())
            .cloned()
    }
}

impl Health {
    pub fn found(&self) -> Found {
        self.found.lock().clone()
    }

    pub fn note(&self, change: impl FnOnce(&mut Found)) {
        change(&mut self.found.lock());
    }
}

impl Platform {
    /// Why ingest is not acknowledging, if it is not.
    pub fn fault(&self) -> Option<String> {
        self.commit_fault()
            .or_else(|| self.health.found.lock().database_fault.clone())
            .or_else(|| self.broker.bridge()?.status().borrow().fault.clone())
    }

    pub async fn system(&self, actor: &Actor) -> Result<System> {
        actor.require_server_admin()?;
        self.count_waiting().await?;
        Ok(self.describe_system())
    }

    /// Newest first.
    pub async fn set_aside(&self, actor: &Actor, page: &PageQuery) -> Result<Page<SetAsidePoint>> {
        actor.require(Role::Admin)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let points = set_aside::list(&self.db, actor.tenant, before, limit + 1).await?;
        Ok(Page::cut(points, limit, |point| point.id.to_string()))
    }

    pub async fn retry_set_aside(&self, actor: &Actor) -> Result<Retried> {
        actor.require(Role::Admin)?;
        if set_aside::count(&self.db).await? == 0 {
            return Ok(Retried::default());
        }
        let History::Influx(influx) = &self.history else {
            return Err(Problem::conflict(
                "history is not in InfluxDB, so there is nowhere to send the points",
            ));
        };
        let retried = influx.retry_set_aside(actor.tenant, self.clock.now_ms()).await;
        self.live.touch_all();
        Ok(retried?)
    }

    pub async fn discard_set_aside(&self, actor: &Actor) -> Result<()> {
        actor.require(Role::Admin)?;
        let points = set_aside::discard(&self.db, actor.tenant).await?;
        tracing::warn!(points, by = actor.name, "points that were set aside have been discarded");
        let subject = format!("{points} points");
        self.people.record_apart(actor, "setAside.discard", subject, Default::default()).await?;
        self.live.touch_all();
        Ok(())
    }

    /// Needs no service, so that metrics work in any outage.
    pub(crate) fn describe_system(&self) -> System {
        let (found, committed) = (self.health.found(), self.feed.committed());
        let lag = |name: &str, position: u64| Projection {
            name: name.into(),
            lag: committed.saturating_sub(position),
        };
        let mut projections = vec![
            lag("shadow", self.feed.shadow.applied()),
            lag("history", self.feed.history.applied()),
            lag("rules", self.feed.rules.applied()),
        ];
        projections
            .extend(self.services.redis_url.as_ref().map(|_| lag("redis", self.feed.mirrored())));
        projections.extend(self.feed.output.as_ref().map(|output| lag("kafka", output.applied())));
        let tells_broker =
            matches!(self.account_keeper(), Some(Accounts::Mosquitto | Accounts::Emqx(_)));
        System {
            version: env!("CARGO_PKG_VERSION").into(),
            fault: self.fault(),
            journal: Journal {
                position: committed,
                bytes: self.feed.journal_bytes(),
                quota_bytes: self.settings.journal_quota_bytes,
            },
            projections,
            set_aside: found.set_aside,
            hours_to_roll_up: found.hours_to_roll_up,
            rollup_fault: found.rollup_fault.clone(),
            broker_dropped: self.broker.bridge().and_then(|bridge| bridge.dropped()),
            accounts: tells_broker.then(|| AccountProgress {
                waiting: found.accounts_waiting,
                ..self.accounts.progress.lock().clone()
            }),
            output_gaps: found.output_gaps.clone(),
            followers: self.followers.describe(),
            backups: self
                .services
                .backups
                .as_ref()
                .map(|_| Backups { newest_at: found.backup_ms, fault: found.backup_fault.clone() }),
            services: self.describe_services(found),
        }
    }

    fn describe_services(&self, found: Found) -> Vec<Service> {
        let service = |part, name: &str, address, fault| Service {
            part,
            name: name.trim_end().into(),
            address,
            fault,
        };
        let history_fault = found.why_history_waits();
        let broker = match self.broker.bridge() {
            Some(bridge) => {
                let status = bridge.status().borrow().clone();
                service(
                    Part::Broker,
                    status.version.as_deref().unwrap_or("MQTT broker"),
                    Some(bridge.settings().address()),
                    status.fault,
                )
            }
            None => service(Part::Broker, "Embedded", None, None),
        };
        let database = service(
            Part::Database,
            &found.database.unwrap_or_default(),
            self.services.database_url.as_ref().map(shown),
            found.database_fault,
        );
        let shadows = match &self.services.redis_url {
            Some(url) => service(
                Part::Shadows,
                &format!("Redis {}", found.redis_version.unwrap_or_default()),
                Some(shown(url)),
                found.redis_fault,
            ),
            None => service(Part::Shadows, "Memory", None, None),
        };

        let history = match &self.history {
            History::Influx(influx) => service(
                Part::History,
                &format!("InfluxDB {}", found.influx_version.unwrap_or_default()),
                Some(influx.client().base()),
                history_fault,
            ),
            History::Local(_) => service(Part::History, "Data folder", None, history_fault),
        };
        let output = self.services.kafka.as_ref().zip(self.services.kafka_output.as_ref()).map(
            |(kafka, topic)| {
                service(
                    Part::Output,
                    "Kafka",
                    Some(format!("{}/{topic}", kafka.address())),
                    found.output_fault,
                )
            },
        );
        [broker, database, shadows, history].into_iter().chain(output).collect()
    }

    pub(crate) async fn watch_database(self: Arc<Self>) {
        while self.pause(LOOK_EVERY).await {
            if let Some(counted) = self.stopping.run_until_cancelled(self.count_waiting()).await
                && self.note_outcome("the database", counted, |found| &mut found.database_fault)
            {
                self.rules.note_outage(self.clock.now_ms());
            }
        }
    }

    pub(crate) async fn watch_influx(self: Arc<Self>) {
        let History::Influx(influx) = &self.history else { return };
        while let Some(pinged) = self.stopping.run_until_cancelled(influx.client().ping()).await {
            let pinged = pinged.map(|identity| {
                self.health.note(|found| found.influx_version = Some(identity.version))
            });
            self.note_outcome("InfluxDB", pinged.map_err(Problem::from), |found| {
                &mut found.influx_fault
            });
            self.pause(LOOK_EVERY).await;
        }
    }

    pub(crate) async fn watch_dropped(self: Arc<Self>, bridge: Arc<Bridge>) {
        let mut known = 0;
        while self.pause(LOOK_EVERY).await {
            let dropped = bridge.dropped().unwrap_or(known);
            if dropped > known {
                tracing::warn!(
                    dropped,
                    "the broker has dropped messages, which may be reports: raise max_queued_messages on Mosquitto, or mqtt.max_mqueue_len on EMQX"
                );
            }
            known = dropped;
        }
    }

    /// For work that is tried again by itself: only the first failure in a row is logged. True if it failed.
    pub(crate) fn log_failure(&self, work: &'static str, outcome: Result<()>) -> bool {
        let mut failing = self.health.failing.lock();
        match &outcome {
            Err(problem) if failing.insert(work) => {
                tracing::error!(reason = %problem, "{work} failed, and will be tried again")
            }
            Ok(()) if failing.remove(work) => tracing::info!("{work} works again"),
            _ => {}
        }
        outcome.is_err()
    }

    /// Logs a fault when it begins, changes and ends, and not at each try. True if there is one.
    pub(crate) fn note_outcome(
        &self,
        what: &str,
        outcome: Result<()>,
        place: impl FnOnce(&mut Found) -> &mut Option<String>,
    ) -> bool {
        let fault = outcome.err().map(|problem| problem.message);
        if std::mem::replace(place(&mut self.health.found.lock()), fault.clone()) != fault {
            match &fault {
                Some(reason) => {
                    tracing::error!(reason, "{what} has a fault, and will be tried again")
                }
                None => tracing::info!("{what} works again"),
            }
            self.live.touch_all();
        }
        fault.is_some()
    }

    pub(crate) async fn count_waiting(&self) -> Result<()> {
        let (points, accounts) =
            (set_aside::count(&self.db).await?, account_changes::count(&self.db).await?);
        let database = self.db.version().await?;
        let hours = unrolled::count_before(&self.db, self.ended_hours_ms()).await?;
        self.health.note(|found| {
            found.hours_to_roll_up = hours.unsigned_abs();
            (found.database, found.set_aside, found.accounts_waiting) =
                (Some(database), points, accounts.unsigned_abs())
        });
        Ok(())
    }
}
