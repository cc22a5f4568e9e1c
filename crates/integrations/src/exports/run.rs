//! One run of an export.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use jiff::{Timestamp, tz::TimeZone};
use muster_model::{Problem, limits};
use muster_store::{
    consumers::exports,
    export_table::{self, ColumnType},
};
use url::Url;

use super::format_of;
use crate::{
    Integrations, Result,
    auth::Caller,
    data::{self, Data, Val},
    definition::{ExportRun, Field, FieldType, ScheduledExport},
    failure::{Failure, Outcome},
    flow::{Input, typed_parameters},
    formats::{self, Parsed, rows::Rows},
    live::Live,
    typing::shape_of,
};

/// Each consumer has a folder and a schema of its own, so that none can write over another's.
pub(super) enum Target<'a> {
    File { folder: PathBuf, name: String },
    Table { database: &'a Url, schema: String, name: String },
}

impl Integrations {
    pub(super) fn target_of(
        &self,
        consumer: &Live,
        export: &ScheduledExport,
    ) -> Result<Target<'_>> {
        let lacking = |flag| {
            Problem::invalid(format!(
                "the server's admin has not said where these go: start it with {flag}"
            ))
        };
        let own = &consumer.definition.name;
        let Some(file) = &export.file else {
            let database = self
                .settings
                .export_database
                .as_ref()
                .ok_or_else(|| lacking("--export-database"))?;
            let name = export.table.clone().unwrap_or_default();
            return Ok(Target::Table {
                database,
                schema: format!("x_{}", own.replace('-', "_")),
                name,
            });
        };
        let folder = self
            .settings
            .export_folder
            .as_ref()
            .ok_or_else(|| lacking("--export-folder"))?
            .join(own);
        let zone = consumer.zone.clone().unwrap_or(TimeZone::UTC);
        let now = zone.to_datetime(Timestamp::from_millisecond(self.now_ms()).unwrap_or_default());
        let [date, time] = ["%Y-%m-%d", "%H%M%S"].map(|form| now.strftime(form).to_string());
        Ok(Target::File { folder, name: file.replace("{date}", &date).replace("{time}", &time) })
    }

    /// Whatever comes of it is in the log of runs.
    pub(super) async fn export(
        &self,
        consumer: &Live,
        export: &ScheduledExport,
    ) -> Result<ExportRun> {
        let (started, target) = (Instant::now(), self.target_of(consumer, export));
        let shown = match &target {
            Ok(Target::File { name, .. }) => format!("{}/{name}", consumer.definition.name),
            Ok(Target::Table { schema, name, .. }) => format!("{schema}.{name}"),
            Err(_) => String::new(),
        };
        let mut run =
            ExportRun { started_at: self.now_ms(), target: shown, ..ExportRun::default() };
        run.id = exports::begin_run(self.db(), export.id, &run).await?;
        let time = Duration::from_secs(limits::EXPORT_SECONDS.into());
        let producing = tokio::time::timeout(time + Duration::from_secs(1), async {
            self.produce(consumer, export, target?, time).await
        });
        let produced = match self.stopping.run_until_cancelled(producing).await {
            Some(Ok(produced)) => produced,
            Some(Err(_)) => Err(Failure::new(504, "the time limit was reached")),
            None => Err(Failure::new(503, "the server stopped")),
        };
        match produced {
            Ok(rows) => run.rows = rows as u64,
            Err(failure) => {
                let step = failure.step.as_ref().map(|step| format!("in the step {step}: "));
                let cause = run.error.insert(step.unwrap_or_default() + &failure.in_full());
                tracing::warn!(
                    consumer = consumer.definition.name,
                    target = run.target,
                    cause,
                    "an export failed"
                );
            }
        }
        run.duration_ms = Some(started.elapsed().as_millis() as u64);
        exports::end_run(self.db(), run.id, &run).await?;
        Ok(run)
    }

    /// Returns the count of rows.
    async fn produce(
        &self,
        consumer: &Live,
        export: &ScheduledExport,
        target: Target<'_>,
        time: Duration,
    ) -> Outcome<usize> {
        let endpoint = export.endpoint_in(consumer)?;
        let parameters = typed_parameters(consumer, endpoint, &export.parameters)?;
        let input = Input {
            parameters,
            body: Parsed(Val::Null, None),
            caller: Caller::named("export", &export.endpoint).as_value(),
            token: None,
        };
        let (_, answer) = self.run(consumer, endpoint, input, time, None).await?;
        let (root, settings) = (endpoint.root().to_owned(), endpoint.answer.clone());
        match target {
            Target::File { folder, name } => {
                let writing = data::compute(true, move || {
                    let format = format_of(&name).unwrap_or_default();
                    let text = formats::write(&answer, format, &root, &settings)?;
                    write_whole(&folder, &name, &text).map_err(|cause| {
                        Failure::new(500, format!("the file could not be written: {cause}"))
                    })?;
                    Ok(Rows::of(&answer, settings.shape.as_ref())
                        .map_or(answer.items().len(), |table| table.rows.len()))
                });
                writing.await
            }
            Target::Table { database, schema, name } => {
                let (count, rows) =
                    data::compute(true, move || table_of(&answer, settings.shape.as_ref())).await?;
                let written =
                    export_table::write(database, [&schema, &name], &rows, !export.append).await;
                written.map(|()| count).map_err(|cause| {
                    Failure::new(500, format!("the table could not be written: {cause}"))
                })
            }
        }
    }
}

/// A reader finds the old file or the whole new one, after a power cut too.
fn write_whole(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let readable = fs::Permissions::from_mode(0o666);
    let mut file =
        tempfile::Builder::new().suffix(".part").permissions(readable).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    fs::File::open(folder)?.sync_all()
}

fn table_of(answer: &Val, shape: Option<&Field>) -> Outcome<(usize, export_table::Rows)> {
    answer.size_within(limits::RESULT_BYTES).ok_or_else(|| data::too_large("the answer"))?;
    let table = Rows::of(answer, shape)?;
    let (names, mut cells) = (
        Vec::from_iter(table.columns.iter().map(data::text)),
        vec![Vec::new(); table.columns.len()],
    );
    table.rows.iter().flatten().for_each(|(place, cell)| cells[*place].push(cell.clone()));
    let declared = |name: &str| {
        name.split('.')
            .try_fold(shape?, |field, key| field.fields.iter().find(|own| own.name == key))
    };
    let columns = table.columns.iter().zip(cells).map(|(name, cells)| {
        let kind = match (cells.iter().all(Data::is_null), declared(name)) {
            (true, Some(field)) if !field.list => field.kind,
            _ => shape_of(&Val::from_iter(cells)).kind,
        };
        let kind = match kind {
            FieldType::Number | FieldType::Integer => ColumnType::Number,
            FieldType::Boolean => ColumnType::Boolean,
            FieldType::Time => ColumnType::Time,
            _ => ColumnType::Text,
        };
        (name.clone(), kind)
    });
    // PostgreSQL cannot store a NUL.
    let storable = |cell: &Val| {
        if let Val::TStr(_) = cell {
            data::text(cell.shown().replace('\0', "\u{FFFD}"))
        } else {
            cell.clone()
        }
    };
    let rows = table.rows.iter().map(|row| {
        Val::obj(row.iter().map(|(place, cell)| (names[*place].clone(), storable(cell))).collect())
    });
    let rows = Val::from_iter(rows);
    rows.size_within(2 * limits::RESULT_BYTES).ok_or_else(|| data::too_large("the answer"))?;
    Ok((table.rows.len(), export_table::Rows { columns: columns.collect(), json: rows.json() }))
}
