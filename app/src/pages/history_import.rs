//! Importing history: the file, its preview, and its progress.

use leptos::prelude::*;
use muster_model::{
    Problem, ProblemKind,
    history_import::{HistoryImport, HistoryImportQuery, HistoryImportState, ImportedValue},
    import::RowError,
    limits,
    people::Role,
};

use crate::{
    clock::PageClock,
    components::{Empty, Field, Table, hidden, options},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, form},
    server::{all_products, signed_in},
};

const TIME: &str = "%-d %b %Y, %H:%M:%S";

/// Answers with where the browser is to send the file.
#[server(prefix = "/ui", endpoint = "served/check-history")]
async fn check_history(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let query = HistoryImportQuery {
        device: fields.text("device"),
        tz: fields.text("tz"),
        ..Default::default()
    };
    platform.check_history_import(&actor, fields.get("product"), &query).await?;
    if fields.parsed("size")? > Some(limits::HISTORY_FILE_BYTES) {
        let most = limits::HISTORY_FILE_BYTES >> 20;
        return Err(ProblemKind::TooLarge
            .because(format!("the file has over {most} MiB: split it"))
            .into());
    }
    let given =
        ["product", "device", "tz"].map(|name| (name, fields.text(name).unwrap_or_default()));
    Ok(format!("/ui/import-history?{}", format::query(&given)))
}

#[server(prefix = "/ui", endpoint = "served/start-history-import")]
async fn start_history_import(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    // The button says so when there are errors.
    platform.start_history_import(&actor, id, true).await?;
    Ok(String::new())
}

fn framed(content: impl IntoView + 'static) -> Result<(String, AnyView), Problem> {
    let page = view! { <div class="page-head"><h1>"Import history"</h1></div> {content} };
    Ok(("Import history".into(), page.into_any()))
}

pub async fn new(Asked { platform, actor, .. }: Asked) -> Result<(String, AnyView), Problem> {
    actor.require(Role::Operator)?;
    let products = all_products(&platform, &actor).await?.into_iter();
    let products = Vec::from_iter(products.map(|model| {
        (model.key.clone(), if model.name.is_empty() { model.key } else { model.name })
    }));
    if products.is_empty() {
        return framed(
            view! { <div class="card"><Empty title="History needs a product">"First " <a href="/products/new">"describe one"</a> "."</Empty></div> },
        );
    }
    let fields = view! {
        <Field label="Product"><select name="product">{options(products, "")}</select></Field>
        <Field label="CSV file" hint="With the columns time and device, and either a column for each property or the columns property and value."><input type="file" required /></Field>
        <Field label="Device" hint="Only for a file with no device column."><input name="device" autocapitalize="none" autocomplete="off" /></Field>
        <Field label="Time zone" hint="Of times that have no offset, such as Europe/Berlin. The product's unless given."><input name="tz" autocomplete="off" /></Field>
        <div class="actions"><button type="submit" class="primary">"Preview"</button></div>
    };
    framed(view! {
        <noscript><p class="notice warn">"Importing needs JavaScript here. The API can do it too."</p></noscript>
        {form("upload", "check-history", "card stack narrow needs-wasm", fields)}
    })
}

fn facts(import: &HistoryImport, clock: PageClock) -> AnyView {
    let counted =
        |what: &str, count: u64| (count > 0).then(|| format!("{what}: {}", format::count(count)));
    let listed = |what: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
    };
    let period = import.from.zip(import.to).map(|(from, to)| {
        format!(
            "{}, from {} to {}",
            format::devices(import.devices),
            clock.format(from, TIME),
            clock.format(to, TIME)
        )
    });
    let lines = [
        period,
        counted("Rows", import.rows),
        counted("Rows from before raw retention", import.old_rows),
        counted("Values to keep as readings", import.raw),
        counted("Values for the rollups only", import.rolled_up),
        counted("Values that are too old to keep", import.too_old),
        counted("Repeats in the file, which are left out", import.repeated),
        counted("Readings that history already had", import.already_stored),
        listed("Properties", &import.properties),
        listed("New to the product", &import.new_properties),
        listed("Not used", &import.ignored),
    ];
    view! { <ul class="timeline">{lines.into_iter().flatten().map(|line| view! { <li>{line}</li> }).collect_view()}</ul> }.into_any()
}

fn state(import: &HistoryImport) -> AnyView {
    let (total, another) = (
        import.raw + import.rolled_up,
        view! { <a class="button" href="/history-imports/new">"Choose another file"</a> },
    );
    match import.state {
        HistoryImportState::Previewed => {
            let label = if import.error_count > 0 { "Import the rest" } else { "Import" };
            let start = (total > 0).then(|| view! { <button type="submit" class="primary">{label}</button> });
            view! {
                <p role="status">"Nothing is stored yet. An import fires no rule, and changes no current value."</p>
                {form("start", "start-history-import", "actions", (hidden("id", import.id), start, another))}
            }.into_any()
        }
        HistoryImportState::Running => view! {
            <p class="notice" role="status">
                {format!("Storing… {} of {}", format::count(import.done), format::count(total))}
                <progress max=total value=import.done aria-label="Import"></progress>
            </p>
        }.into_any(),
        HistoryImportState::Finished => view! { <p class="notice good" role="status">"The history is imported."</p><div class="actions">{another}</div> }.into_any(),
        HistoryImportState::Failed => view! {
            <p class="notice bad" role="alert">{format!("It stopped: {}. Import the file again to store the rest.", import.reason.as_deref().unwrap_or_default())}</p>
            <div class="actions">{another}</div>
        }.into_any(),
    }
}

pub fn one(asked: &Asked, id: i64) -> Result<(String, AnyView), Problem> {
    let (import, clock) =
        (asked.platform.history_import(&asked.actor, id)?, expect_context::<PageClock>());
    let (facts, state) = (facts(&import, clock), state(&import));
    let error = |RowError { line, message }| view! { <tr><td class="short">{format!("Line {line}")}</td><td class="wide">{format::sentence(&message)}</td></tr> };
    let errors = import.errors.into_iter().map(error).collect_view();
    let errors = (import.error_count > 0).then(|| view! {
        <div class="section-head"><h2>{format!("Errors: {}", format::count(import.error_count))}</h2></div>
        <div class="card flush"><Table columns=&["Line", "Error"]>{errors}</Table></div>
    });
    let value = |ImportedValue { device, timestamp, property, value }| {
        view! {
            <tr><td>{device}<small class="below">{clock.format(timestamp, TIME)}</small></td><td class="short">{property}</td><td class="short">{value.to_string()}</td></tr>
        }
    };
    let sample = import.sample.into_iter().map(value).collect_view();
    let sample = (!sample.is_empty()).then(|| view! {
        <div class="section-head"><h2>"The first values, as they were read"</h2></div>
        <div class="card flush"><Table columns=&["Device", "Property", "Value"]>{sample}</Table></div>
    });
    framed(
        view! { <section id="import" class="card stack"><h2>{import.product_key}</h2>{facts}{state}</section> {errors} {sample} },
    )
}
