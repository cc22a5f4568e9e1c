//! Recent messages, each beside what becomes of it.

use leptos::prelude::*;
use muster_model::mapping::MappedMessage;

use crate::{
    clock::PageClock,
    components::{Empty, badge, link},
    format,
};

const SHOWN: usize = 40;
const TIME: &str = "%-d %b, %H:%M:%S";

fn one(message: MappedMessage, clock: PageClock) -> AnyView {
    let MappedMessage {
        topic,
        payload,
        received_at,
        device,
        adopted_as,
        timestamp,
        properties,
        online,
        notes,
    } = message;
    let device = device.map(|name| match adopted_as {
        Some(address) => link("", format::device_path(address.product_key(), address.name()), name),
        None => view! { {name} " " {badge("idle", "Not adopted")} }.into_any(),
    });
    let presence = online
        .map(|is_online| if is_online { badge("good", "Online") } else { badge("bad", "Offline") });
    let time = (!properties.is_empty()).then(|| match timestamp {
        Some(time_ms) => format!("Measured {}", clock.format(time_ms, TIME)),
        None => "Dated when it arrived".into(),
    });
    let values = properties.iter().map(|(name, value)| view! { <li><span class="muted">{name.clone()}</span> " " <strong>{format::value(value)}</strong></li> });
    view! {
        <article class="mapped">
            <div>
                <strong class="code">{topic}</strong>
                <pre>{payload}</pre>
                <small>{format!("Arrived {}", clock.format(received_at, TIME))}</small>
            </div>
            <div>
                <p>{device} " " {presence}</p>
                <ul>{values.collect_view()}</ul>
                <small>{time}</small>
                {notes.iter().map(|note| view! { <p class="muted">{format::sentence(note)}</p> }).collect_view()}
            </div>
        </article>
    }
    .into_any()
}

/// The newest of each topic, by topic, so that they stay in place while more arrive.
pub fn section(newest_first: Vec<MappedMessage>) -> AnyView {
    let (mut by_topic, clock) = (std::collections::BTreeMap::new(), expect_context::<PageClock>());
    for message in newest_first {
        if by_topic.len() < SHOWN {
            by_topic.entry(message.topic.clone()).or_insert(message);
        }
    }
    let messages = match by_topic.into_values().map(|message| one(message, clock)).collect_view() {
        none if none.is_empty() => view! { <Empty title="No messages yet">"They show here as they arrive. Those from before Muster last started are not kept."</Empty> }.into_any(),
        messages => messages.into_any(),
    };
    view! { <section id="messages" class="card" aria-label="Recent messages"><h2>"The last message on each topic"</h2>{messages}</section> }.into_any()
}
