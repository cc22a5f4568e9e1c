use leptos::prelude::*;
use muster_integrations::definition::{ExportRun, ScheduledExport};
use muster_model::{
    PageQuery, Problem, excerpt,
    rule::{Day, Schedule},
};

use super::{About, admin, area, choice, input, number, path_of};
use crate::{
    clock::PageClock,
    components::{Ago, Confirm, Empty, Table, badge, checkbox, hidden, link},
    error::AppError,
    format,
    pages::alerts::pairs,
    served::{Fields, Typed, button, pager},
    server::{continue_at, page_of},
};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[server(prefix = "/ui", endpoint = "served/save-export")]
async fn save_export(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), fields) = (admin()?, Fields(typed));
    let pair = |line: &str| {
        let (name, value) = line.split_once('=').ok_or_else(|| {
            Problem::invalid(format!("{} is not a parameter such as line=A", excerpt(line)))
        })?;
        Ok::<_, Problem>((name.trim().into(), value.trim().into()))
    };
    let (is_daily, is_file) = (fields.get("when") == "daily", fields.get("into") != "table");
    let days = Vec::from_iter(
        Day::ALL.into_iter().filter(|day| fields.has(&format!("day.{}", *day as i64))),
    );
    if is_daily && days.is_empty() {
        return Err(Problem::invalid("tick at least one day").into());
    }
    let export = ScheduledExport {
        endpoint: fields.get("endpoint").into(),
        parameters: fields
            .get("parameters")
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(pair)
            .collect::<Result<_, _>>()?,
        schedule: is_daily
            .then(|| fields.get("at").parse().map(|at| Schedule { at, days }))
            .transpose()?,
        every_minutes: if is_daily {
            None
        } else {
            Some(number(&fields, "minutes", "minutes")?.unwrap_or(0))
        },
        file: is_file.then(|| fields.get("file").trim().into()),
        table: (!is_file).then(|| fields.get("table").trim().into()),
        append: !is_file && fields.has("append"),
        disabled: fields.has("disabled"),
        ..ScheduledExport::default()
    };
    hub.save_export(&actor, fields.get("consumer"), fields.parsed("id")?, export).await?;
    Ok(continue_at(path_of(fields.get("consumer"), "exports")))
}

#[server(prefix = "/ui", endpoint = "served/run-export")]
async fn run_export(consumer: String, id: i64) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    hub.run_export(&actor, &consumer, id).await?;
    Ok(continue_at(path_of(&consumer, &format!("exports?runs={id}"))))
}

#[server(prefix = "/ui", endpoint = "served/delete-export")]
async fn delete_export(consumer: String, id: i64) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    hub.delete_export(&actor, &consumer, id).await?;
    Ok(continue_at(path_of(&consumer, "exports")))
}

fn outcome(run: &ExportRun) -> AnyView {
    match (run.duration_ms, &run.error) {
        (None, _) => badge("warn", "Running"),
        (_, Some(_)) => badge("bad", "Failed"),
        _ => badge("good", "Written"),
    }
}

fn row(about: &About, export: &ScheduledExport, last: Option<&ExportRun>) -> AnyView {
    let (id, target) =
        (export.id, export.file.clone().or(export.table.clone()).unwrap_or_default());
    let when = match &export.schedule {
        Some(Schedule { at, days }) if days.len() % 7 == 0 => format!("daily at {at}"),
        Some(Schedule { at, days }) => format!(
            "{} at {at}",
            Vec::from_iter(days.iter().map(|day| DAYS[*day as usize])).join(", ")
        ),
        None => format!("every {} min", export.every_minutes.unwrap_or(0)),
    };
    let next = export.next_at.map_or("Disabled".into(), |next_ms| {
        expect_context::<PageClock>().format(next_ms, "%a %-d %b %H:%M")
    });
    let last = last.map(|run| view! { <a href=about.path(&format!("exports?runs={id}"))>{outcome(run)}</a><small class="below"><Ago time_ms=run.started_at /></small> });
    let (deleting, question) = (
        about.form(
            format!("deleting-{id}"),
            "delete-export",
            "inline",
            button("danger", "id", id, "Delete export"),
        ),
        format!("Delete the export to {target}?"),
    );
    view! {
        <tr id=format!("export-{id}")>
            <td><strong>{target}</strong><small class="below">{format!("{}, {when}", export.endpoint)}</small></td>
            <td>{last}</td>
            <td class="muted">{next}</td>
            <td class="wide">
                <div class="actions at-end">
                    {about.form(format!("running-{id}"), "run-export", "inline", button("", "id", id, "Run now"))}
                    {link("button", about.path(&format!("exports?edit={id}")), "Edit".into())}
                    <Confirm id=format!("delete-{id}") label="Delete" question consequence="What it has written stays.">{deleting}</Confirm>
                </div>
            </td>
        </tr>
    }
    .into_any()
}

async fn runs(about: &About, id: i64) -> Result<AnyView, Problem> {
    let page = page_of(about.asked.fields.get("cursor").into(), 20);
    let page = about.hub.export_runs(&about.asked.actor, &about.consumer.name, id, &page).await?;
    let row = |run: ExportRun| {
        let badge = outcome(&run);
        view! {
            <tr>
                <td><code>{run.target}</code>{run.error.map(|error| view! { <small class="below">{format::sentence(&error)}</small> })}</td>
                <td class="short">{badge}</td>
                <td class="short muted number">{format!("{} rows in {} ms", format::count(run.rows), format::count(run.duration_ms.unwrap_or(0)))}</td>
                <td class="short muted"><Ago time_ms=run.started_at /></td>
            </tr>
        }
    };
    let rows = page.items.into_iter().map(row).collect_view();
    Ok(view! { <div id="runs" class="card flush"><h2>"Runs"</h2><Table columns=&["Written to", "Outcome", "Size", "When"]>{rows}</Table></div>{pager(&about.asked, page.next)} }.into_any())
}

fn editor(
    about: &About,
    export: ScheduledExport,
    endpoints: Vec<(String, String)>,
    count: usize,
) -> AnyView {
    let (is_new, settings) = (export.id == 0, about.hub.settings());
    let lacking = |is_set: bool, flag: &'static str| {
        (!is_set).then(|| view! { <p class="notice warn">"The server has no place for these yet. Start it with " <code>{flag}</code> "."</p> })
    };
    let days = export.schedule.as_ref().map(|schedule| schedule.days.clone()).unwrap_or_default();
    let days = Day::ALL.map(|day| {
        checkbox(
            format!("day.{}", day as i64),
            DAYS[day as usize],
            days.is_empty() || days.contains(&day),
        )
    });
    let parameters = String::from_iter(
        export.parameters.iter().map(|(name, value)| format!("{name}={value}\n")),
    );
    let content = view! {
        <h2>{if is_new { "Add an export" } else { "Edit the export" }}</h2>
        {(!is_new).then(|| hidden("id", export.id))}
        {choice("Endpoint", "endpoint", endpoints, &export.endpoint, "A published one that only reads.")}
        {area("Parameters", "parameters", parameters, "One on each line, such as line=A.", 2)}
        {choice("When", "when", pairs(&[("daily", "At a time of day"), ("interval", "Every so many minutes")]), if export.every_minutes.is_some() { "interval" } else { "daily" }, "")}
        <div class="stack if-daily">
            {input("At", "at", export.schedule.map_or("02:00".into(), |schedule| schedule.at.to_string()), "In the consumer's time zone.")}
            <div class="line">{days}</div>
        </div>
        <div class="if-interval">{input("Minutes", "minutes", export.every_minutes.unwrap_or(60), "")}</div>
        {choice("Into", "into", pairs(&[("file", "A file"), ("table", "A PostgreSQL table")]), if export.table.is_some() { "table" } else { "file" }, "")}
        <div class="stack if-file">
            {lacking(settings.export_folder.is_some(), "--export-folder")}
            {input("File name", "file", export.file.unwrap_or("export-{date}.csv".into()), "It ends in .csv, .xml or .json, and may hold {date} and {time}.")}
        </div>
        <div class="stack if-table">
            {lacking(settings.export_database.is_some(), "--export-database")}
            {input("Table", "table", export.table.unwrap_or_default(), "It is made if need be, in a schema of the consumer's own.")}
            {checkbox("append", "Add to its rows, in place of replacing them", export.append)}
        </div>
        {(!is_new).then(|| checkbox("disabled", "Disabled", export.disabled))}
        <div class="actions">
            <button type="submit" class="primary">{if is_new { "Add export" } else { "Save export" }}</button>
            {(!is_new).then(|| link("button", about.path("exports"), "Cancel".into()))}
        </div>
    };
    about.form(
        format!("editing-{}-{count}", export.id),
        "save-export",
        "card stack narrow export",
        content,
    )
}

pub async fn tab(about: &About) -> Result<AnyView, Problem> {
    let (actor, name, fields) = (&about.asked.actor, &about.consumer.name, &about.asked.fields);
    let (exports, edited) = (about.hub.exports(actor, name).await?, fields.parsed::<i64>("edit")?);
    let edited = exports.iter().find(|export| Some(export.id) == edited).cloned();
    let served = about
        .hub
        .describe(actor, name, "")
        .await?
        .endpoints
        .into_iter()
        .filter(|endpoint| !endpoint.changes_anything());
    let endpoints = Vec::from_iter(served.map(|endpoint| (endpoint.name.clone(), endpoint.name)));
    if let Some(export) = edited {
        let own = Some((export.endpoint.clone(), export.endpoint.clone()))
            .filter(|own| !endpoints.contains(own));
        return Ok(editor(about, export, endpoints.into_iter().chain(own).collect(), 0));
    }
    let mut rows = Vec::new();
    for export in &exports {
        let last = about.hub.export_runs(actor, name, export.id, &PageQuery::first(1)).await?.items;
        rows.push(row(about, export, last.first()));
    }
    let list = match rows {
        none if none.is_empty() => view! { <Empty title="No exports yet">"A published endpoint that only reads can run on a schedule, into a file or a table."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Export", "Last run", "Next", "Actions"]>{rows}</Table> }.into_any(),
    };
    let runs = match fields.parsed("runs")? {
        Some(id) => Some(runs(about, id).await?),
        None => None,
    };
    let new = (!endpoints.is_empty())
        .then(|| editor(about, ScheduledExport::default(), endpoints, exports.len()));
    Ok(view! { <div id="exports" class="card flush">{list}</div>{runs}{new} }.into_any())
}
