use leptos::prelude::*;
use muster_integrations::definition::{Consumer, ConsumerLimits, DataScope};
use muster_model::Problem;

use super::{About, access::saved, admin, check_unchanged, input, number, path_of, seen};
use crate::{
    components::{Confirm, checkbox, hidden},
    error::AppError,
    served::{Fields, Typed},
    server::continue_at,
};

#[server(prefix = "/ui", endpoint = "served/save-consumer")]
async fn save_consumer(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), fields, usual) = (admin()?, Fields(typed), ConsumerLimits::default());
    let limits = ConsumerLimits {
        requests_per_minute: number(&fields, "rate", "the rate")?
            .unwrap_or(usual.requests_per_minute),
        concurrency: number(&fields, "concurrency", "requests at once")?
            .unwrap_or(usual.concurrency),
        timeout_seconds: number(&fields, "timeout", "the time limit")?
            .unwrap_or(usual.timeout_seconds),
        body_kib: number(&fields, "body", "the largest body")?.unwrap_or(usual.body_kib),
    };
    let mut groups = fields.has("limited").then(|| fields.numbered("group"));
    if groups.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::invalid("tick at least one group").into());
    }
    let saving = hub.change_consumer(&actor, fields.get("consumer"), |consumer| {
        check_unchanged(&fields, &consumer)?;
        // The first stays first, since new devices join it.
        let first = consumer.scope.groups.iter().flatten().next();
        groups.iter_mut().for_each(|groups| groups.sort_by_key(|group| Some(group) != first));
        Ok(Consumer {
            description: fields.get("description").trim().into(),
            disabled: fields.has("disabled"),
            scope: DataScope { groups, write: fields.has("write") },
            limits,
            time_zone: fields.text("zone"),
            ..consumer
        })
    });
    Ok(continue_at(path_of(&saving.await?.name, "settings?saved=1")))
}

#[server(prefix = "/ui", endpoint = "served/delete-consumer")]
async fn delete_consumer(consumer: String) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    hub.delete_consumer(&actor, &consumer).await?;
    Ok(continue_at("/integrations".into()))
}

pub async fn tab(about: &About) -> Result<AnyView, Problem> {
    let Consumer { name, description, disabled, scope, limits, time_zone, .. } =
        about.consumer.clone();
    let groups = about.asked.platform.groups(&about.asked.actor, None).await?.into_iter().map(|group| {
        let checked = scope.groups.iter().flatten().any(|id| *id == group.id);
        view! { <label id=format!("group-{}", group.id) class="check"><input type="checkbox" name=format!("group.{}", group.id) checked=checked />{group.name}</label> }
    });
    let groups = match groups.collect_view() {
        none if none.is_empty() => {
            view! { <p class="muted">"There are no " <a href="/groups">"groups"</a> " yet."</p> }
                .into_any()
        }
        boxes => view! { <div class="choices">{boxes}</div> }.into_any(),
    };
    let settings = view! {
        {hidden("seen", seen(&about.consumer))}
        {input("Description", "description", description, "")}
        {input("Time zone", "zone", time_zone.unwrap_or_default(), "Of its schedules and daily aggregates, and of times that it sends with no offset.")}
        <h2>"Scope"</h2>
        <div class="limit">{checkbox("limited", "Only the devices of some groups", scope.groups.is_some())}<div class="if-limited">{groups}</div></div>
        {checkbox("write", "May write: save devices, submit reports and set desired state", scope.write)}
        <h2>"Limits"</h2>
        <div class="row">
            {input("Requests a minute", "rate", limits.requests_per_minute, "")}
            {input("Requests at once", "concurrency", limits.concurrency, "")}
        </div>
        <div class="row">
            {input("Time limit, in seconds", "timeout", limits.timeout_seconds, "")}
            {input("Largest body, in KiB", "body", limits.body_kib, "")}
        </div>
        {checkbox("disabled", "Disabled: refuse its requests, and run none of its exports", disabled)}
        <div class="actions"><button type="submit" class="primary">"Save settings"</button></div>
        {saved(about)}
    };
    let deleting = about.form(
        "deleting",
        "delete-consumer",
        "inline",
        view! { <button type="submit" class="danger">"Delete consumer"</button> },
    );
    let question = format!("Delete the consumer {name}?");
    Ok(view! {
        {about.form("settings", "save-consumer", "card stack narrow", settings)}
        <div class="actions">
            <a class="button" href=format!("/ui/consumer.json?consumer={name}") download>"Export as a file"</a>
            <Confirm id="delete" label="Delete" question consequence="Its endpoints, keys, exports and logs go with it.">{deleting}</Confirm>
        </div>
    }
    .into_any())
}
