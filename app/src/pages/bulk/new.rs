//! Choosing what to do to a selection or a whole filter, and confirming the count.

use leptos::prelude::*;
use muster_model::people::Role;
use serde::{Deserialize, Serialize};

use crate::{
    components::{
        Confirm, Field, PageHead, Post, PostForm, failure, follow_answer, hidden, options, submit,
    },
    error::AppError,
    format,
    live::{self, Live, loaded, part},
    pages::devices::filter_query,
    viewer::has_role,
};

const ACTIONS: [(&str, &str); 8] = [
    ("setDesired", "Set a value"),
    ("tag", "Add a tag"),
    ("untag", "Remove a tag"),
    ("addToGroup", "Add to a group"),
    ("removeFromGroup", "Remove from a group"),
    ("disable", "Disable"),
    ("enable", "Enable"),
    ("delete", "Delete, with all their history"),
];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    count: u64,
    first_names: String,
    writable: Vec<(String, String)>,
    groups: Vec<(String, String)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ActionFields {
    kind: String,
    property: String,
    value: String,
    tag: String,
    group: i64,
}

#[cfg(feature = "ssr")]
fn request(
    devices: &str,
    filter: &str,
    fields: ActionFields,
) -> Result<muster_model::bulk::BulkRequest, muster_model::Problem> {
    use muster_model::{Json, Problem, bulk::BulkRequest};
    use serde_json::json;

    let ActionFields { kind, property, value, tag, group } = fields;
    let action = match kind.as_str() {
        "setDesired" => {
            // Each device's model reads plain text as its own type.
            let structured =
                value.parse().ok().filter(|value: &Json| value.is_object() || value.is_array());
            json!({"type": kind, "desired": {property: structured.unwrap_or(value.into())}})
        }
        "tag" | "untag" => json!({"type": kind, "tag": tag}),
        "addToGroup" | "removeFromGroup" => json!({"type": kind, "group": group}),
        _ => json!({"type": kind}),
    };
    let named: Vec<_> = crate::server::comma_list(devices)
        .iter()
        .map(|login| login.parse())
        .collect::<Result<_, _>>()?;
    Ok(BulkRequest {
        action: serde_json::from_value(action).map_err(|_| Problem::not_found("action", kind))?,
        filter: named.is_empty().then(|| crate::server::read_filter(filter)).transpose()?,
        devices: Some(named).filter(|named| !named.is_empty()),
        expect: None,
    })
}

#[server(prefix = "/ui", endpoint = "bulk-scope")]
async fn read_scope(
    #[server(default)] devices: String,
    #[server(default)] filter: String,
) -> Result<Scope, AppError> {
    use std::collections::{BTreeMap, HashSet};

    let (platform, actor) = crate::server::signed_in()?;
    let any_action = ActionFields { kind: "setDesired".into(), ..ActionFields::default() };
    let targets = platform.bulk_targets(&actor, &request(&devices, &filter, any_action)?).await?;
    let keys: HashSet<_> = targets.iter().map(|address| address.product_key()).collect();
    let mut writable = BTreeMap::new();
    for model in crate::server::all_products(&platform, &actor)
        .await?
        .iter()
        .filter(|model| keys.contains(&*model.key))
    {
        let properties = model.properties.iter().filter(|(_, property)| property.writable);
        writable.extend(
            properties
                .map(|(name, property)| (name.clone(), format::property_label(name, property))),
        );
    }
    let names =
        targets.iter().take(5).map(|address| address.name()).chain(targets.get(5).map(|_| "…"));
    let groups = platform.groups(&actor, None).await?.into_iter();
    Ok(Scope {
        count: targets.len() as u64,
        first_names: Vec::from_iter(names).join(", "),
        writable: writable.into_iter().collect(),
        groups: groups.map(|group| (group.id.to_string(), group.name)).collect(),
    })
}

#[server(prefix = "/ui", endpoint = "start-bulk")]
async fn start_bulk(
    #[server(default)] devices: String,
    #[server(default)] filter: String,
    expect: u64,
    fields: ActionFields,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let request = muster_model::bulk::BulkRequest {
        expect: Some(expect),
        ..request(&devices, &filter, fields)?
    };
    Ok(crate::server::continue_at(format!(
        "/bulk/{}",
        platform.start_bulk(&actor, request).await?.id
    )))
}

#[component]
pub fn NewBulkPage() -> impl IntoView {
    let (devices, filter) = (live::query("devices"), filter_query());
    let body = move |scope: Memo<Scope>| {
        let (start, Scope { writable, groups, .. }) = (Post::<StartBulk>::new(), scope.get());
        follow_answer(start);
        let live = expect_context::<Live>();
        let is_offered = |(kind, _): &(&str, &str)| match *kind {
            "setDesired" => !writable.is_empty(),
            "addToGroup" | "removeFromGroup" if groups.is_empty() => false,
            _ => has_role(Role::Operator),
        };
        let offered = Vec::from_iter(
            ACTIONS
                .into_iter()
                .filter(is_offered)
                .map(|(kind, label)| (kind.to_owned(), label.to_owned())),
        );
        let (chosen, count) = (RwSignal::new(None::<String>), part(scope, |scope| scope.count));
        let question = Signal::derive(move || {
            let action =
                ACTIONS.into_iter().find(|(kind, _)| chosen.get().as_deref() == Some(kind));
            format!(
                "{}: {}?",
                action.map_or("Change", |(_, label)| label),
                format::devices(count.get())
            )
        });
        let first = offered.first().map(|(kind, _)| kind.clone());
        // With no wasm the question cannot follow the choice, so it names none.
        Effect::new(move || chosen.set(first.clone()));
        view! {
            <PostForm action=start class="card stack narrow bulk">
                // Enter in a field presses the first submit button, which must not be the one that starts.
                <button type="submit" disabled hidden></button>
                <p><strong>{move || format::devices(count.get())}</strong> <span class="below muted">{move || scope.get().first_names}</span></p>
                {move || [hidden("devices", devices.get()), hidden("filter", filter.get()), hidden("expect", count.get())]}
                <Field label="Action"><select name="fields[kind]" on:change=move |event| chosen.set(Some(event_target_value(&event)))>{options(offered, "")}</select></Field>
                <div class="row if-value">
                    <Field label="Property"><select name="fields[property]">{options(writable, "")}</select></Field>
                    <Field label="Value"><input name="fields[value]" autocapitalize="none" placeholder="21.5, true or open" /></Field>
                </div>
                <div class="if-tag"><Field label="Tag"><input name="fields[tag]" /></Field></div>
                <div class="if-group"><Field label="Group"><select name="fields[group]">{options(groups, "")}</select></Field></div>
                {failure(start)}
                <div class="actions" on:click=move |_| live.refresh()>
                    <Confirm id="start" label="Continue" question consequence="It starts at once, and cannot be undone as a whole. If the count has changed by then, nothing is done.">
                        {submit(start, "danger", "Start")}
                    </Confirm>
                    <a href="/bulk">"Earlier bulk actions"</a>
                </div>
            </PostForm>
        }
    };
    let key = move || (devices.get(), filter.get());
    // The count is read again when the question opens, and not while it is being answered.
    let form =
        live::fixed(move || loaded(key, |(devices, filter)| read_scope(devices, filter), body));
    view! { <PageHead title="Change many devices" /> {form} }.into_any()
}
