use leptos::prelude::*;
use muster_integrations::{
    Integrations,
    definition::{AuthenticationMode, Consumer},
};
use muster_model::Problem;

use super::{admin, input, path_of};
use crate::{
    components::{Empty, Field, Table, badge, hidden, link},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, form},
    server::continue_at,
};

#[server(prefix = "/ui", endpoint = "served/create-consumer")]
async fn create_consumer(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), fields) = (admin()?, Fields(typed));
    let consumer = Consumer {
        name: fields.get("name").trim().to_lowercase(),
        description: fields.get("description").trim().into(),
        time_zone: fields.text("zone"),
        ..Consumer::default()
    };
    Ok(continue_at(path_of(&hub.create_consumer(&actor, consumer).await?.name, "")))
}

fn row(consumer: Consumer) -> impl IntoView {
    let state = match consumer.authentication.mode {
        _ if consumer.disabled => badge("bad", "Disabled"),
        AuthenticationMode::Required => badge("good", "Needs credentials"),
        AuthenticationMode::Optional | AuthenticationMode::None => badge("warn", "Open to anyone"),
    };
    let scope = format!(
        "{} {}",
        if consumer.scope.write { "Reads and writes" } else { "Reads" },
        if consumer.scope.groups.is_some() { "its groups" } else { "the whole fleet" }
    );
    view! {
        <tr>
            <td>{link("", path_of(&consumer.name, ""), consumer.name)}<small class="below clamped">{consumer.description}</small></td>
            <td>{state}</td>
            <td class="muted wide">{scope}</td>
        </tr>
    }
}

pub async fn page(asked: &Asked, hub: &Integrations) -> Result<(String, AnyView), Problem> {
    let list = match hub.consumers(&asked.actor).await?.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! {
            <Empty title="No consumers yet">"A consumer is an outside system, such as an ERP, with an API made to its measure. Add the first below."</Empty>
        }
        .into_any(),
        rows => view! { <Table columns=&["Consumer", "Access", "Scope"]>{rows}</Table> }.into_any(),
    };
    let new = view! {
        <h2>"Add a consumer"</h2>
        {input("Name", "name", "", "It is served under /x/NAME. Use letters, digits and hyphens.")}
        {input("Description", "description", "", "")}
        {hidden("zone", asked.zone.iana_name().unwrap_or("UTC"))}
        <div class="actions"><button type="submit" class="primary">"Add consumer"</button></div>
    };
    let page = view! {
        <div class="page-head"><h1>"Integrations"</h1></div>
        <div id="consumers" class="card flush">{list}</div>
        <div class="panels">
            {form("new-consumer", "create-consumer", "card stack", new)}
            <form id="import" method="post" action="/ui/import-consumer" enctype="multipart/form-data" class="card stack">
                <h2>"Import one"</h2>
                <Field label="File" hint="Its endpoints come in as drafts. Keys and secrets are not in the file."><input type="file" name="file" accept=".json" required /></Field>
                {input("Import as", "name", "", "The name in the file unless given. Name a consumer that exists to replace its drafts.")}
                <div class="actions"><button type="submit">"Import"</button></div>
                {asked.fields.text("refused").map(|cause| view! { <p class="notice bad" role="alert">{format::sentence(&cause)}</p> })}
            </form>
        </div>
    };
    Ok(("Integrations".into(), page.into_any()))
}
