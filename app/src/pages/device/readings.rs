//! Live values, controls and charts.

use leptos::prelude::*;
use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS};

use super::Summary;
use crate::{
    components::{Ago, Chart, ChartView, Controls, Empty, Pager},
    error::AppError,
    format,
    live::{self, loaded, part},
};

const RANGES: [(&str, i64); 6] = [
    ("15m", 15 * MINUTE_MS),
    ("1h", HOUR_MS),
    ("6h", 6 * HOUR_MS),
    ("24h", DAY_MS),
    ("7d", 7 * DAY_MS),
    ("30d", 30 * DAY_MS),
];

fn range_named(name: &str) -> (&'static str, i64) {
    RANGES.into_iter().find(|(known, _)| *known == name).unwrap_or(RANGES[1])
}

#[server(prefix = "/ui", endpoint = "charts")]
async fn draw_charts(
    device: String,
    #[server(default)] range: String,
    #[server(default)] cursor: String,
) -> Result<muster_model::Page<Chart>, AppError> {
    use muster_model::{DeviceAddress, history::ChartQuery, limits};
    const CHARTS_PER_PAGE: usize = 12;

    let (platform, actor) = crate::server::signed_in()?;
    let address: DeviceAddress = device.parse()?;
    let (model, now_ms) = (platform.device_model(&actor, &address).await?, platform.clock.now_ms());
    let (from_ms, skipped) = (now_ms - range_named(&range).1, cursor.parse().unwrap_or(0_usize));
    let mut drawable =
        model.properties.iter().filter(|(_, property)| property.kind.is_rolled_up()).skip(skipped);
    let mut items = Vec::new();
    for (name, property) in drawable.by_ref().take(CHARTS_PER_PAGE).collect::<Vec<_>>() {
        // A clock that runs a little fast must not hide the newest reading.
        let query = ChartQuery { property: name.clone(), points: None };
        let series = platform
            .series(&actor, &address, &query, from_ms..now_ms + limits::CLOCK_LEAD_MS)
            .await?;
        let to_ms = series.points.last().map_or(now_ms, |last| last.time_ms.max(now_ms));
        items.push(Chart::of_property(
            format::property_label(name, property),
            property,
            &series,
            from_ms..to_ms,
        )?);
    }
    Ok(muster_model::Page {
        items,
        next: drawable.next().map(|_| (skipped + CHARTS_PER_PAGE).to_string()),
    })
}

pub fn tab(login: String, summary: Memo<Summary>) -> AnyView {
    let (range, cursor) = (live::query("range"), live::query("cursor"));
    let path = summary
        .with(|summary| format::device_path(&summary.device.product_key, &summary.device.name));
    let refusals_href = format::with_query(&path, "tab", "refusals");
    let refusal = part(summary, |summary| summary.last_refusal.clone());
    let refusal = move || {
        let href = refusals_href.clone();
        refusal.get().map(|refusal| {
            view! {
                <p class="notice warn">
                    <a href=href>"Input was refused"</a> " " <Ago time_ms=refusal.received_at /> ": " {refusal.reason}
                </p>
            }
        })
    };
    let (device, controls) = (
        part(summary, |summary| summary.device.clone()),
        part(summary, |summary| summary.controls.clone()),
    );
    let range_link = move |(name, _): (&'static str, i64)| {
        let is_current = move || (range_named(&range.get()).0 == name).then_some("true");
        view! { <a href=format::with_query(&path, "range", name) aria-current=is_current data-noscroll="true">{name}</a> }
    };
    let (clock, exported) = (
        expect_context::<crate::clock::PageClock>(),
        format::with_query("/ui/history.csv", "device", &login),
    );
    let export_href = move || {
        let zone =
            Some(clock.zone_name()).filter(|zone| !zone.is_empty()).unwrap_or_else(|| "UTC".into());
        let from_ms = clock.now_ms.get() - range_named(&range.get()).1;
        format!("{exported}&from={from_ms}&tz={}", leptos_router::location::Url::escape(&zone))
    };
    let explore_href = summary.with(|Summary { model, .. }| {
        let drawable = model.properties.iter().filter(|(_, property)| property.kind.is_rolled_up());
        let series = drawable.take(4).map(|(name, _)| format!("{login}/{name}"));
        format::with_query("/explore", "series", &Vec::from_iter(series).join(","))
    });
    let charts = |page: Memo<muster_model::Page<Chart>>| {
        view! {
            <div class="charts">{move || page.get().items.into_iter().map(|chart| view! { <ChartView chart /> }).collect_view()}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        {refusal}
        {move || summary.with(values)}
        <section class="card panel spread" aria-label="Controls" hidden=move || controls.with(Vec::is_empty)>
            <Controls device controls />
        </section>
        <div class="section-head">
            <h2>"History"</h2>
            <nav class="segments" aria-label="Range">{RANGES.map(range_link).collect_view()}</nav>
            <a class="button" href=explore_href>"Open in explorer"</a>
            <a class="button" rel="external" download href=export_href>"Export"</a>
        </div>
        {loaded(move || (login.clone(), range.get(), cursor.get()), |(login, range, cursor)| draw_charts(login, range, cursor), charts)}
    }
    .into_any()
}

fn values(Summary { model, shadow, .. }: &Summary) -> AnyView {
    if model.properties.is_empty() {
        let href = format::product_path(&model.key);
        let advice = match model.learn {
            true => "They appear as it reports them. You can also add some to the ",
            false => "Add some to the ",
        };
        return view! { <Empty title="No properties yet">{advice} <a href=href>"product"</a> "."</Empty> }.into_any();
    }
    let tiles = model.properties.iter().map(|(name, property)| {
        let (label, value) = (format::property_label(name, property), shadow.reported.get(name).map(|value| format::reading(value, property)));
        let age = shadow.metadata.reported.get(name).map_or_else(
            || "Not reported yet".into_any(),
            |about| view! { <Ago time_ms=about.timestamp /> {about.bad_clock.then_some(" · bad clock")} }.into_any(),
        );
        let is_long = value.as_ref().is_some_and(|value| value.len() > 10);
        let unit = property.unit.clone().filter(|_| value.is_some());
        view! {
            <div class="card tile" role="group" aria-label=format!("{label} reading")>
                <span class="label">{label.clone()}</span>
                <span class="figure" class:long=is_long>{value.unwrap_or_else(|| "–".into())} " " <small>{unit}</small></span>
                <small>{age}</small>
            </div>
        }
    });
    view! { <div class="tiles">{tiles.collect_view()}</div> }.into_any()
}
