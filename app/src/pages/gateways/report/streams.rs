//! Each stream as a bar from its first seq to its last, and as ranges.

use leptos::prelude::*;
use muster_model::{
    ack::Conflict,
    reconciliation::{DeclaredLoss, STATES, StreamReport},
};

use super::summary::{moment, verdict_badge};
use crate::format;

const SHOWN_RANGES: usize = 12;
const SHOWN_DETAILS: usize = 12;
/// Ranges that are closer than this part of the bar are drawn as one.
const BAR_STEPS: f64 = 500.0;

pub fn section(streams: Vec<StreamReport>) -> Option<AnyView> {
    let listed = (!streams.is_empty()).then(|| streams.into_iter().map(stream).collect_view())?;
    Some(view! { <section class="card flush" aria-label="Streams"><h2>"Streams"</h2>{listed}</section> }.into_any())
}

fn stream(stream: StreamReport) -> AnyView {
    let StreamReport { device, generation, totals, .. } = &stream;
    let states = STATES.into_iter().zip(stream.states()).filter(|(_, seqs)| !seqs.is_empty()).map(|(state, seqs)| {
        view! {
            <li>
                <span class=format!("swatch {state}")></span> <strong>{format::count(seqs.count())}</strong> " " {state} " "
                <span class="muted">"seq " {seqs.spelt(SHOWN_RANGES)}</span>
            </li>
        }
    });
    let details = stream.losses.iter().map(loss).chain(stream.conflicts.iter().map(conflict));
    let more = (stream.losses.len() + stream.conflicts.len())
        .checked_sub(SHOWN_DETAILS)
        .filter(|more| *more > 0);
    let path = format::device_path(device.product_key(), device.name());
    let refusals = (totals.rejected > 0).then(|| {
        view! { <li class="muted">"The device's " <a href=format::with_query(&path, "tab", "refusals")>"refusals"</a> " say why records were rejected."</li> }
    });
    view! {
        <article class="stream">
            <header>
                <a href=path.clone()>{device.to_string()}</a>
                <code>{generation.clone()}</code>
                {verdict_badge(totals.verdict())}
            </header>
            {bar(&stream)}
            <ul>
                {states.collect_view()}
                {details.take(SHOWN_DETAILS).collect_view()}
                {more.map(|more| view! { <li class="muted">"The CSV has " {more} " more losses and conflicts."</li> })}
                {refusals}
            </ul>
        </article>
    }
    .into_any()
}

/// Worse states are drawn on top.
fn bar(stream: &StreamReport) -> Option<AnyView> {
    let (first, last) = stream.accepted.lowest().zip(stream.accepted.highest())?;
    let place = |seq: u64| seq.saturating_sub(first) as f64 / (last - first + 1) as f64;
    let pieces = STATES.into_iter().zip(stream.states()).flat_map(|(state, seqs)| {
        let mut spans = Vec::from_iter(
            seqs.ranges().map(|range| (place(*range.start()), place(range.end() + 1))),
        );
        spans.dedup_by(|next, kept| {
            let joins = next.0 - kept.1 < 1.0 / BAR_STEPS;
            kept.1 = if joins { next.1 } else { kept.1 };
            joins
        });
        spans.into_iter().map(move |(start, end)| (state, start..end))
    });
    Some(crate::components::bar("bar thin", pieces))
}

fn loss(loss: &DeclaredLoss) -> AnyView {
    let seqs = muster_model::RangeSet::from(loss.from..=loss.to).spelt(1);
    let times = loss
        .first_at
        .zip(loss.last_at)
        .map(|(first, last)| view! { ", taken " {moment(first)} " to " {moment(last)} });
    let reason = (!loss.reason.is_empty()).then(|| format!(" ({})", loss.reason));
    view! { <li class="muted">"Seq " {seqs} " declared lost" {times} {reason}</li> }.into_any()
}

fn conflict(Conflict { seq, stored_hash, received_hash }: &Conflict) -> AnyView {
    view! {
        <li class="muted">
            "Seq " {*seq} " came again with other content: stored " <code>{stored_hash.clone()}</code> ", received " <code>{received_hash.clone()}</code>
        </li>
    }
    .into_any()
}
