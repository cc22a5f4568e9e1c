//! Read endpoints that run on a schedule, for systems that take only files or tables.

mod run;
mod schedule;

use jiff::tz::TimeZone;
use muster_model::{Page, PageQuery, Problem, excerpt, limits, time::MINUTE_MS};
use muster_platform::Actor;
use muster_store::consumers::exports::{self, ExportRow};
use serde_json::json;

use crate::{
    Integrations, Result,
    definition::{
        Endpoint, ExportRun, Format, ScheduledExport, check_name, check_range, check_room,
    },
    flow::typed_parameters,
    live::Live,
};

const WEEK_MINUTES: u32 = 7 * 24 * 60;

fn shown(row: ExportRow<ScheduledExport>) -> ScheduledExport {
    ScheduledExport { id: row.id, next_at: row.next_ms, ..row.definition }
}

fn format_of(file: &str) -> Option<Format> {
    Format::of_extension(file.rsplit_once('.')?.1)
}

impl ScheduledExport {
    pub(crate) fn check_form(&self) -> Result<()> {
        match (&self.schedule, self.every_minutes) {
            (None, Some(minutes)) => check_range("everyMinutes", minutes, 1..=WEEK_MINUTES)?,
            (Some(_), None) => {}
            _ => return Err(Problem::invalid("an export needs either a schedule or everyMinutes")),
        }
        match (&self.file, &self.table) {
            (Some(file), None) => {
                let plain = file.replace("{date}", "d").replace("{time}", "t");
                let is_fit = plain.len() <= limits::NAME_CHARS
                    && plain.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && plain
                        .chars()
                        .all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
                format_of(file).filter(|_| is_fit).map(drop).ok_or_else(|| {
                    Problem::invalid(format!(
                        "{} cannot name the file: use letters, digits, any of ._-, {{date}} and {{time}}, and end with .csv, .xml or .json",
                        excerpt(file)
                    ))
                })
            }
            (None, Some(table)) => check_name("a table", table, "_"),
            _ => Err(Problem::invalid("an export needs either a file or a table")),
        }
    }

    fn next_after(&self, time_ms: i64, consumer: &Live) -> Option<i64> {
        let by_interval = self
            .every_minutes
            .map(|minutes| i64::from(minutes) * MINUTE_MS)
            .map(|every_ms| (time_ms / every_ms + 1) * every_ms);
        let by_clock = || {
            self.schedule
                .as_ref()?
                .next_after(time_ms, consumer.zone.as_ref().unwrap_or(&TimeZone::UTC))
        };
        by_interval.or_else(by_clock).filter(|_| !self.disabled)
    }

    fn endpoint_in<'a>(&self, consumer: &'a Live) -> Result<&'a Endpoint> {
        let endpoint = consumer.endpoints.iter().find(|endpoint| endpoint.name == self.endpoint);
        let endpoint = endpoint.ok_or_else(|| {
            Problem::invalid(format!("no endpoint named {} is published", excerpt(&self.endpoint)))
        })?;
        if endpoint.changes_anything() {
            return Err(Problem::invalid(format!(
                "the endpoint {} writes, and only an endpoint that reads can be exported",
                endpoint.name
            )));
        }
        Ok(endpoint)
    }
}

impl Integrations {
    pub async fn exports(&self, actor: &Actor, consumer: &str) -> Result<Vec<ScheduledExport>> {
        let consumer = self.find(actor, consumer).await?;
        Ok(exports::list(self.db(), consumer.id).await?.into_iter().map(shown).collect())
    }

    /// Replaces the one with this id, or else adds it.
    pub async fn save_export(
        &self,
        actor: &Actor,
        consumer: &str,
        id: Option<i64>,
        export: ScheduledExport,
    ) -> Result<ScheduledExport> {
        let live = self.find(actor, consumer).await?;
        export.check_form()?;
        if !export.disabled {
            typed_parameters(&live, export.endpoint_in(&live)?, &export.parameters)
                .map_err(|failure| Problem::invalid(failure.in_full()))?;
            self.target_of(&live, &export)?;
        }
        let (export, (mut tx, owner)) = (
            ScheduledExport { id: 0, next_at: None, ..export },
            self.begin(actor, consumer).await?,
        );
        let (all, next_ms) = (
            exports::list::<ScheduledExport>(&mut tx, owner.id).await?,
            export.next_after(self.now_ms(), &live),
        );
        let id = match id {
            Some(id) if all.iter().any(|row| row.id == id) => {
                exports::update(&mut tx, id, &export, next_ms).await.map(|()| id)?
            }
            Some(id) => return Err(Problem::not_found("export", id)),
            None => {
                check_room("exports", all.len() + 1, limits::PARTS_PER_CONSUMER)?;
                exports::insert(&mut tx, owner.id, &export, next_ms).await?
            }
        };
        let details =
            json!({"endpoint": export.endpoint, "file": export.file, "table": export.table});
        self.commit(tx, actor, "consumer.saveExport", consumer, details).await?;
        Ok(shown(ExportRow { id, definition: export, next_ms }))
    }

    pub async fn delete_export(&self, actor: &Actor, consumer: &str, id: i64) -> Result<()> {
        let export = self.find_export(&*self.find(actor, consumer).await?, id).await?;
        let (mut tx, _) = self.begin(actor, consumer).await?;
        exports::delete(&mut tx, id).await?;
        self.commit(
            tx,
            actor,
            "consumer.deleteExport",
            consumer,
            json!({"endpoint": export.endpoint}),
        )
        .await
    }

    /// Apart from its schedule. Returns when it has run.
    pub async fn run_export(&self, actor: &Actor, consumer: &str, id: i64) -> Result<ExportRun> {
        let consumer = self.find(actor, consumer).await?;
        let export = self.find_export(&consumer, id).await?;
        let turn = schedule::Turn::take(&consumer).ok_or_else(|| {
            Problem::conflict("an export of this consumer is running: wait for it")
        })?;
        self.export(&turn.0, &export).await
    }

    /// Newest first.
    pub async fn export_runs(
        &self,
        actor: &Actor,
        consumer: &str,
        id: i64,
        page: &PageQuery,
    ) -> Result<Page<ExportRun>> {
        let consumer = self.find(actor, consumer).await?;
        self.find_export(&consumer, id).await?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let runs = Page::cut(
            exports::runs::<ExportRun>(self.db(), id, before, limit + 1).await?,
            limit,
            |(id, _)| id.to_string(),
        );
        Ok(runs.map(|(id, run)| match run.duration_ms {
            None if self.now_ms() > run.started_at + schedule::LEASE_MS => ExportRun {
                id,
                duration_ms: Some(0),
                error: Some("the server ended while it ran".into()),
                ..run
            },
            _ => ExportRun { id, ..run },
        }))
    }

    async fn find_export(&self, consumer: &Live, id: i64) -> Result<ScheduledExport> {
        let found =
            exports::list(self.db(), consumer.id).await?.into_iter().find(|row| row.id == id);
        found.map(shown).ok_or_else(|| Problem::not_found("export", id))
    }
}
