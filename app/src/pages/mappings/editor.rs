//! One mapping: its definition, beside recent messages and what it makes of them.

use leptos::prelude::*;
use muster_model::{
    Problem,
    mapping::{Definition, Mapping},
};

use super::{broker_address, messages, path_of, show_login};
use crate::{
    components::{Confirm, hidden, link},
    error::AppError,
    format,
    served::{Asked, button, code_area, form},
    server::{continue_at, signed_in},
};

fn read(text: &str) -> Result<Definition, Problem> {
    serde_json::from_str(text)
        .map_err(|cause| Problem::invalid(format!("the definition cannot be read: {cause}")))
}

/// With a line for each entry.
fn written(definition: &Definition) -> String {
    let mut text = String::new();
    for line in serde_json::to_string_pretty(definition).unwrap_or_default().lines() {
        let (content, is_closing) = (line.trim_start(), line.trim_start().starts_with(['}', ']']));
        match line.len() - content.len() + usize::from(is_closing) {
            ..=4 => text.extend(["\n", line]),
            _ => text.extend([if text.ends_with(',') { " " } else { "" }, content]),
        }
    }
    text.trim_start().into()
}

/// A draft that is only tried travels in the page's address.
#[server(prefix = "/ui", endpoint = "served/save-mapping")]
async fn save_mapping(
    id: i64,
    definition: String,
    #[server(default)] tried: String,
) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.mapping(&actor, id).await?;
    let definition = read(&definition)?;
    let (name, value) = if tried.is_empty() {
        platform.replace_mapping(&actor, id, definition).await?;
        ("saved", "1".into())
    } else {
        platform.mapped_messages(&actor, id, Some(definition.clone())).await?;
        ("draft", serde_json::to_string(&definition).unwrap_or_default())
    };
    Ok(continue_at(format::with_query(&path_of(id), name, &value)))
}

#[server(prefix = "/ui", endpoint = "served/adopt-waiting")]
async fn adopt_waiting(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    let adopted = platform.adopt_waiting(&actor, id).await?.adopted;
    Ok(format!("Adopted {}. What they send is stored from now on.", format::devices(adopted)))
}

#[server(prefix = "/ui", endpoint = "served/renew-mapping-login")]
async fn renew_login(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    let mapping = platform.mapping(&actor, id).await?;
    Ok(show_login(&mapping, &platform.rotate_credentials(&actor, &mapping.login).await?.password)?)
}

#[server(prefix = "/ui", endpoint = "served/delete-mapping")]
async fn delete_mapping(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.delete_mapping(&actor, id).await?;
    Ok(continue_at("/mappings".into()))
}

fn summary(mapping: &Mapping, broker: String) -> AnyView {
    let Mapping { id, login, waiting, refused_topics, .. } = mapping;
    let refusals = format::with_query(
        &format::device_path(login.product_key(), login.name()),
        "tab",
        "refusals",
    );
    let refused = (!refused_topics.is_empty()).then(|| {
        let text = format!("The broker does not let Muster subscribe to {}. Give its user that right, and restart Muster.", refused_topics.join(", "));
        view! { <p class="notice bad">{text}</p> }
    });
    let adopting = (*waiting > 0).then(|| {
        view! {
            {hidden("id", id)}
            <span class="badge warn">{format!("{} to adopt", format::count(*waiting))}</span>
            <button type="submit" class="primary">"Adopt all"</button>
            <a class="button" href="/devices/inbox">"Choose in the inbox"</a>
        }
    });
    view! {
        <p class="muted">
            {format::devices(mapping.devices)} " · Broker " <code>{broker}</code> " · User " <code>{login.to_string()}</code> " · " {link("", refusals, "Refused connections and messages".into())}
        </p>
        {refused}
        {form("adopting", "adopt-waiting", "actions", adopting)}
    }
    .into_any()
}

fn settings(Mapping { id, name, .. }: &Mapping) -> AnyView {
    let (renewing, deleting) = (hidden("id", id), hidden("id", id));
    let renewing = view! {
        <Confirm id="renew" label="New password" question="Make a new password?" consequence="Every device of this mapping is disconnected until it has the new one.">
            {renewing}<button type="submit" class="danger">"Make a new password"</button>
        </Confirm>
    };
    let deleting = view! {
        <Confirm id="delete" label="Delete" question=format!("Delete the mapping {name}?") consequence="Its devices can no longer connect. They and their history stay.">
            {deleting}<button type="submit" class="danger">"Delete mapping"</button>
        </Confirm>
    };
    (
        form("renewing", "renew-mapping-login", "actions tells-login", renewing),
        form("deleting", "delete-mapping", "actions", deleting),
    )
        .into_any()
}

pub async fn page(
    Asked { platform, actor, fields, .. }: Asked,
    id: i64,
) -> Result<(String, AnyView), Problem> {
    let mapping = platform.mapping(&actor, id).await?;
    let draft = fields
        .text("draft")
        .as_deref()
        .map(read)
        .transpose()?
        .filter(|draft| *draft != mapping.definition);
    let messages = messages::section(platform.mapped_messages(&actor, id, draft.clone()).await?);
    let state = match &draft {
        Some(_) => Some(view! { <p class="notice warn result" role="status">"The messages are read with this draft. It is not saved."</p> }.into_any()),
        None => fields.has("saved").then(|| view! { <p class="notice good result" role="status">"Saved."</p> }.into_any()),
    };
    let area = code_area(
        "definition",
        "Definition",
        &written(draft.as_ref().unwrap_or(&mapping.definition)),
        24,
    );
    let broker = broker_address().map(|(host, port)| format!("{host}:{port}"))?;
    let page = view! {
        <div class="page-head"><h1>{mapping.name.clone()}</h1></div>
        {summary(&mapping, broker)}
        <div class="mapping">
            {messages}
            <div class="stack">
                <form id=format!("definition-{id}") method="post" action="/ui/served/save-mapping" class="card stack" data-stays>
                    <h2>"Definition"</h2>
                    {hidden("id", id)}
                    {area}
                    <small>
                        "An entry in " <code>"readings"</code> " gives each property its path, as in " <code>{r#""properties": {"temp": "data.values.1"}"#}</code>
                        ". A property can be set once it has an entry in " <code>"commands"</code> ", and is writable in " <code>"learn"</code> " or in its product."
                    </small>
                    <div class="actions">{button("", "tried", 1, "Try on the messages")}<button type="submit" class="primary">"Save"</button></div>
                    {state}
                    <output></output>
                </form>
                {settings(&mapping)}
            </div>
        </div>
    };
    Ok((mapping.name, page.into_any()))
}
