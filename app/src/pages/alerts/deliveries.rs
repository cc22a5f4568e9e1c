use leptos::prelude::*;
use muster_model::{
    Problem,
    notification::{Delivery, DeliveryFilter, DeliveryStatus},
};

use super::{framed, pairs};
use crate::{
    components::{Ago, Empty, Table, badge},
    error::AppError,
    format,
    served::{Asked, button, form, pager, select},
    server::{page_of, signed_in},
};

const STATUSES: [(&str, &str); 4] =
    [("", "Any status"), ("waiting", "Waiting"), ("sent", "Sent"), ("failed", "Failed")];

#[server(prefix = "/ui", endpoint = "served/retry-delivery")]
async fn retry_delivery(id: i64) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.retry_delivery(&actor, id).await?;
    Ok(String::new())
}

fn row(delivery: Delivery) -> impl IntoView {
    let Delivery {
        id,
        channel,
        channel_name,
        recipient,
        subject,
        status,
        attempts,
        error,
        created_at,
        ..
    } = delivery;
    let shown = match status {
        DeliveryStatus::Waiting => badge("warn", "Waiting"),
        DeliveryStatus::Sent => badge("good", "Sent"),
        DeliveryStatus::Failed => badge("bad", "Failed"),
    };
    let may_retry = error.is_some() && channel.is_some();
    let error = error.map(|error| view! { <small class="below">{format!("Attempt {attempts}: {}", format::sentence(&error))}</small> });
    view! {
        <tr id=format!("delivery-{id}")>
            <td><strong>{subject}</strong><small class="below">{channel_name} {(!recipient.is_empty()).then(|| format!(", to {recipient}"))}</small>{error}</td>
            <td class="short">{shown}</td>
            <td class="short muted"><Ago time_ms=created_at /></td>
            <td class="short">{may_retry.then(|| button("", "id", id, "Try again"))}</td>
        </tr>
    }
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let filter =
        DeliveryFilter { channel: fields.parsed("channel")?, status: fields.choice("status")? };
    let listed =
        platform.deliveries(actor, &filter, &page_of(fields.get("cursor").into(), 50)).await?;
    let mut channels = pairs(&[("", "Any channel")]);
    channels.extend(
        platform
            .channels(actor)
            .await?
            .into_iter()
            .map(|channel| (channel.id.to_string(), channel.name)),
    );
    let rows = match listed.items.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No messages">"Each message to a " <a href="/alerts/channels">"channel"</a> " is logged here, with what became of it."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Message", "Status", "Made", "Actions"]>{rows}</Table> }.into_any(),
    };
    let content = view! {
        <form id="delivery-filter" action="/alerts/deliveries" class="filters">
            {select("channel", "Channel", channels, fields.get("channel"))}
            {select("status", "Status", pairs(&STATUSES), fields.get("status"))}
            <button type="submit" class="without-wasm">"Filter"</button>
        </form>
        {form("deliveries", "retry-delivery", "card flush", rows)}
        {pager(&asked, listed.next)}
    };
    Ok(framed(&asked, content))
}
