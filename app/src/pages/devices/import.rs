//! Importing a CSV: a preview, then all or nothing, then the new credentials once.

use leptos::{html, prelude::*, task::spawn_local};
use muster_model::{
    Problem, ProblemKind,
    import::{Effect, Import, ImportedDevice, RowError},
    people::Role,
};
use web_sys::{Blob, File, Url};

use super::list_product_choices;
use crate::{
    components::{Empty, Field, PageHead, ProblemNotice, Table, options, post},
    format,
    live::{self, loaded},
};

const SHOWN_ROWS: usize = 100;

#[derive(Clone)]
enum Step {
    Waiting,
    Previewed(Import),
    Imported(Import),
    Failed(Problem),
}

/// The file goes as it is, since only the server knows how to read it.
async fn send(product: &str, file: &File, is_preview: bool) -> Result<Import, Problem> {
    let url =
        format!("{}&preview={is_preview}", format::with_query("/ui/import", "product", product));
    let unsent = || {
        Problem::unavailable(
            "the server cannot be reached, or the file has changed: choose it again",
        )
    };
    match post(&url, file, None).await {
        Err(problem) if problem.kind != ProblemKind::Unavailable => Err(problem),
        answer => answer.ok().and_then(|text| serde_json::from_str(&text).ok()).ok_or_else(unsent),
    }
}

#[component]
pub fn ImportPage() -> impl IntoView {
    view! {
        <PageHead title="Import devices"><a class="button" href="/history-imports/new">"Import history"</a></PageHead>
        {crate::viewer::only_for(Role::Operator, move || loaded(|| (), |()| list_product_choices(), form))}
    }
    .into_any()
}

fn form(products: Memo<Vec<(String, String)>>) -> AnyView {
    if products.get().is_empty() {
        return view! { <Empty title="Devices need a product">"First " <a href="/products/new">"describe one"</a> "."</Empty> }.into_any();
    }
    let (product, file) = (NodeRef::<html::Select>::new(), NodeRef::<html::Input>::new());
    let (step, is_pending) = (RwSignal::new(Step::Waiting), RwSignal::new(false));
    let run = move |is_preview: bool| {
        let chosen = file.get_untracked().and_then(|input| input.files()?.get(0));
        let Some((product, file)) = product.get_untracked().zip(chosen) else {
            return step.set(Step::Waiting);
        };
        is_pending.set(true);
        spawn_local(async move {
            let next = if is_preview { Step::Previewed } else { Step::Imported };
            step.try_set(
                send(&product.value(), &file, is_preview).await.map_or_else(Step::Failed, next),
            );
            is_pending.try_set(false);
        });
    };
    let is_done = Memo::new(move |_| step.with(|step| matches!(step, Step::Imported(_))));
    let result = move || match step.get() {
        Step::Waiting => ().into_any(),
        Step::Failed(problem) => view! { <ProblemNotice error=problem.into() /> }.into_any(),
        Step::Imported(import) => imported(&import),
        Step::Previewed(import) => {
            let can_import = import.errors.is_empty() && import.created + import.updated > 0;
            let button = view! { <button type="button" class="primary" disabled=is_pending on:click=move |_| run(false)>"Import"</button> };
            preview(import, can_import.then_some(button))
        }
    };
    // So that choosing the same file again, after mending it, counts as a change.
    let forget = move |_| {
        file.get_untracked().into_iter().for_each(|input| input.set_value(""));
        step.set(Step::Waiting);
    };
    view! {
        <noscript><p class="notice warn">"Importing needs JavaScript here. The API can do it too."</p></noscript>
        <fieldset class="card stack narrow needs-wasm" disabled=is_pending hidden=is_done>
            <Field label="Product">
                <select node_ref=product on:change=move |_| run(true)>{options(products.get(), &live::query("product").get())}</select>
            </Field>
            <Field label="CSV file" hint="With a name column, and any of label, tags, gateway and via. A device that exists is updated.">
                <input type="file" accept=".csv,.tsv,.txt,text/csv" node_ref=file on:click=forget on:change=move |_| run(true) />
            </Field>
            <p class="muted" role="status">{move || if is_pending.get() { "Working…" } else { "Nothing changes until you have seen a preview." }}</p>
        </fieldset>
        {result}
    }
    .into_any()
}

fn tally(import: &Import) -> String {
    let [new, updated, unchanged] =
        [import.created, import.updated, import.unchanged].map(format::count);
    format!("{new} new, {updated} updated, {unchanged} unchanged")
}

fn preview(import: Import, button: Option<impl IntoView + 'static>) -> AnyView {
    let (title, ignored) =
        (format!("Preview: {}", tally(&import)), import.ignored_columns.join(", "));
    let Import { devices, errors, .. } = import;
    let (count, has_errors) =
        if errors.is_empty() { (devices.len(), false) } else { (errors.len(), true) };
    let error = |RowError { line, message }| view! { <tr><td class="short">"Line " {line}</td><td class="wide">{message}</td></tr> };
    let table = match has_errors {
        true => view! { <Table columns=&["Where", "Error"]>{errors.into_iter().take(SHOWN_ROWS).map(error).collect_view()}</Table> }.into_any(),
        false => view! { <Table columns=&["Device", "Will be", "Label", "Tags"]>{devices.into_iter().take(SHOWN_ROWS).map(row).collect_view()}</Table> }.into_any(),
    };
    view! {
        <div class="section-head"><h2>{title}</h2>{button}</div>
        {has_errors.then(|| view! { <p class="notice bad" role="alert">"Nothing can be imported until each error is mended. Then choose the file again."</p> })}
        {(!ignored.is_empty()).then(|| view! { <p class="muted">"These columns are not used: " {ignored.clone()}</p> })}
        <div class="card flush">{table}</div>
        {(count > SHOWN_ROWS).then(|| view! { <p class="muted">"These are the first " {SHOWN_ROWS} " of " {format::count(count as u64)} "."</p> })}
    }
    .into_any()
}

fn row(
    ImportedDevice { name, label, tags, gateway, carried, effect, .. }: ImportedDevice,
) -> AnyView {
    let (class, effect) = match effect {
        Effect::Created => ("badge good", "Created"),
        Effect::Updated => ("badge warn", "Updated"),
        Effect::Unchanged => ("badge idle", "Unchanged"),
    };
    view! {
        <tr>
            <td>{name} <small class="below">{gateway.then_some("A gateway. ")} {if carried { "Through a gateway" } else { "Connects by itself" }}</small></td>
            <td class="short"><span class=class>{effect}</span></td>
            <td class="wide">{label}</td>
            <td class="muted">{tags.join(", ")}</td>
        </tr>
    }
    .into_any()
}

fn imported(import: &Import) -> AnyView {
    let parts = js_sys::Array::of1(&import.credentials_as_csv().into());
    let url = Blob::new_with_str_sequence(&parts)
        .and_then(|file| Url::create_object_url_with_blob(&file))
        .unwrap_or_default();
    let kept = url.clone();
    on_cleanup(move || drop(Url::revoke_object_url(&kept)));
    let credentials = (import.created > 0).then(|| {
        view! {
            <p class="notice warn">"Save the new devices' credentials now: they are not shown again."</p>
            <div class="actions"><a class="button primary" rel="external" download="credentials.csv" href=url>"Download credentials"</a></div>
        }
    });
    view! {
        <section class="card stack narrow">
            <div role="status"><h2>"Imported: " {tally(import)}</h2></div>
            {credentials}
            <a href="/devices">"Go to the devices"</a>
        </section>
    }
    .into_any()
}
