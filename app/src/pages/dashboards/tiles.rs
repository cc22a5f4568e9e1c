//! Each widget as it is shown, and the grid that they fill.

use leptos::prelude::*;
use muster_model::fleet::{Device, Presences};
use serde::{Deserialize, Serialize};

use super::arrange::Arranging;
use crate::{
    components::{Ago, Chart, ChartView, Control, Controls, Empty, badge},
    format,
    live::part,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    title: String,
    width: u8,
    height: u8,
    body: Body,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
enum Body {
    #[default]
    Gone,
    /// A gauge has how full it is, and its two ends.
    Reading {
        text: String,
        unit: String,
        time_ms: Option<i64>,
        online: bool,
        gauge: Option<(f64, String, String)>,
    },
    Control(Box<(Device, Control)>),
    Chart(Chart),
    Table {
        columns: Vec<String>,
        rows: Vec<(bool, Vec<String>)>,
        total: u64,
    },
    Summary(Presences),
    /// As HTML, since nothing in it is operated.
    Alerts(String),
    Problem(String),
}

#[cfg(feature = "ssr")]
mod making {
    use muster_model::{
        DeviceAddress, Json, Problem,
        dashboard::{AlertLine, Widget, WidgetContent, WidgetData, WidgetKind},
    };
    use muster_platform::{Actor, Platform};

    use super::*;
    use crate::{error::AppError, pages::alerts::severity_badge};

    fn alert_list(rows: Vec<AlertLine>, total: u64) -> impl IntoView {
        let count = match total {
            0 => "All is quiet".into(),
            _ if total > rows.len() as u64 => {
                format!("The newest {} of {}", rows.len(), format::count(total))
            }
            _ => format!("{total} not cleared"),
        };
        let row = |line: AlertLine| {
            let device = line.device_title.unwrap_or("Muster".into());
            view! { <tr><td>{line.rule_name}<small class="below">{device} ", " {line.state.name()}</small></td><td>{severity_badge(line.severity)}</td></tr> }
        };
        view! {
            <div class="scrolls" tabindex="0"><table><tbody>{rows.into_iter().map(row).collect_view()}</tbody></table></div>
            <small>{count}</small>
        }
    }

    impl Tile {
        pub fn of(
            WidgetData { kind, title, width, height, content }: WidgetData,
        ) -> Result<Self, Problem> {
            let body = match content {
                WidgetContent::Reading { property, value, timestamp, online } => {
                    let range = property
                        .min
                        .zip(property.max)
                        .filter(|_| matches!(kind, WidgetKind::Gauge | WidgetKind::Slider));
                    let gauge = range.filter(|(min, max)| min < max).map(|(min, max)| {
                        let share = value
                            .as_ref()
                            .and_then(Json::as_f64)
                            .map_or(0.0, |value| (value - min) / (max - min));
                        (
                            if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) },
                            format::number(min),
                            format::number(max),
                        )
                    });
                    let text = value
                        .as_ref()
                        .map_or("–".into(), |value| format::reading(value, &property));
                    let unit = property.unit.filter(|_| value.is_some()).unwrap_or_default();
                    Body::Reading { text, unit, time_ms: timestamp, online, gauge }
                }
                WidgetContent::Chart { property, from, to, series } => {
                    Body::Chart(Chart::of_property(title.clone(), &property, &series, from..to)?)
                }
                WidgetContent::Table { columns, rows, total } => {
                    let cell = |value: &Json| {
                        if value.is_null() { String::new() } else { format::value(value) }
                    };
                    let rows = rows.into_iter().map(|row| {
                        (
                            row.online,
                            [row.title].into_iter().chain(row.values.iter().map(cell)).collect(),
                        )
                    });
                    Body::Table { columns, rows: rows.collect(), total }
                }
                WidgetContent::Summary(presences) => Body::Summary(presences),
                WidgetContent::Alerts { rows, total } => {
                    Body::Alerts(alert_list(rows, total).to_html())
                }
                WidgetContent::Problem(cause) => {
                    Body::Problem(AppError(Problem::invalid(cause)).sentence())
                }
            };
            Ok(Self { title, width, height, body })
        }

        /// Through a link, a switch or slider stays the reading that it is until then.
        pub async fn make_operable(
            &mut self,
            platform: &Platform,
            actor: &Actor,
            address: &DeviceAddress,
            widget: &Widget,
        ) -> Result<(), AppError> {
            if matches!(
                (widget.kind, &self.body),
                (WidgetKind::Switch | WidgetKind::Slider, Body::Reading { .. })
            ) {
                let (model, shadow) = (
                    platform.product(actor, address.product_key()).await?,
                    platform.shadow(actor, address).await?,
                );
                let controls = Control::all_of(platform, actor, address, &model, &shadow).await?;
                let is_it = |control: &Control| {
                    control.name == widget.property
                        || control.property.aliases.contains(&widget.property)
                };
                if let Some(control) = controls.into_iter().find(is_it) {
                    self.body =
                        Body::Control(Box::new((platform.device(actor, address).await?, control)));
                }
            }
            Ok(())
        }
    }
}

/// Each place keeps its element while widgets move through it, so that focus and a drag survive new data.
pub fn grid(tiles: Memo<Vec<Tile>>, arranging: Option<Arranging>) -> AnyView {
    let count = part(tiles, Vec::len);
    let one = move |place: usize| {
        let tile = part(tiles, move |tiles| tiles.get(place).cloned().unwrap_or_default());
        let title = part(tile, |tile| tile.title.clone());
        let class = move || {
            let drag = arranging.map_or("", |arranging| arranging.class_of(place));
            tile.with(|tile| format!("card widget w{} h{} {drag}", tile.width, tile.height))
        };
        view! {
            <article class=class aria-label=title data-place=place>
                {arranging.map(|arranging| arranging.toolbar(place, title, count))}
                <h2>{title}</h2>
                {body(tile)}
            </article>
        }
    };
    view! {
        {move || (count.get() == 0).then(|| view! { <Empty title="No widgets yet">"Edit the dashboard to add the first."</Empty> })}
        <div class="widgets"><For each=move || 0..count.get() key=|place| *place children=one /></div>
    }
    .into_any()
}

fn body(tile: Memo<Tile>) -> AnyView {
    let operable = part(tile, |tile| {
        if let Body::Control(parts) = &tile.body { Some((**parts).clone()) } else { None }
    });
    let is_control = part(operable, Option::is_some);
    let content = move || {
        let Some((first, _)) = is_control.get().then(|| operable.get_untracked()).flatten() else {
            return (move || fixed(tile.get().body)).into_any();
        };
        let device =
            part(operable, move |parts| parts.as_ref().map_or(&first, |parts| &parts.0).clone());
        let controls = part(operable, |parts| parts.iter().map(|parts| parts.1.clone()).collect());
        untrack(|| view! { <Controls device controls sliders=true /> }.into_any())
    };
    content.into_any()
}

fn fixed(body: Body) -> AnyView {
    match body {
        Body::Gone | Body::Control(_) => ().into_any(),
        Body::Problem(cause) => view! { <p class="muted">{cause}</p> }.into_any(),
        Body::Alerts(html) => view! { <div class="served" inner_html=html></div> }.into_any(),
        Body::Chart(chart) => view! { <ChartView chart /> }.into_any(),
        Body::Reading { text, unit, time_ms, online, gauge } => {
            let dial = gauge.map(|(share, least, most)| {
                let arc = r#"d="M6 50a44 44 0 0 1 88 0" pathLength="1""#;
                let svg = format!(r#"<svg viewBox="0 0 100 56"><path {arc}/><path {arc} stroke-dasharray="{share} 2"/></svg>"#);
                view! { <div class="dial" aria-hidden="true" inner_html=svg></div> <small class="ends"><span>{least}</span><span>{most}</span></small> }
            });
            let age = time_ms.map_or_else(
                || "Not reported yet".into_any(),
                |time_ms| view! { <Ago time_ms /> }.into_any(),
            );
            view! {
                <div class="shown">{dial}<span class="figure" class:long={text.len() > 10}>{text.clone()} " " <small>{unit}</small></span></div>
                <small>{age} " " {(!online).then(|| badge("idle", "Offline"))}</small>
            }
            .into_any()
        }
        Body::Summary(presences) => {
            let Presences { online, offline, disabled } = presences;
            let others =
                format!("{} offline, {} disabled", format::count(offline), format::count(disabled));
            view! {
                <div class="shown"><span class="figure">{format::count(online)} " " <small>{format!("of {} online", format::count(presences.total()))}</small></span></div>
                <progress aria-label="Online" max=presences.total().max(1) value=online></progress>
                <small>{others}</small>
            }
            .into_any()
        }
        Body::Table { columns, rows, total } => {
            let rest = (total > rows.len() as u64)
                .then(|| format!("The first {} of {}", rows.len(), format::devices(total)));
            let headings =
                ["Device".to_owned()].into_iter().chain(columns).chain(["Status".into()]);
            let row = |(online, cells): (bool, Vec<String>)| {
                let status =
                    if online { badge("good", "Online") } else { badge("idle", "Offline") };
                view! { <tr>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}<td>{status}</td></tr> }
            };
            view! {
                <div class="scrolls" tabindex="0">
                    <table>
                        <thead><tr>{headings.map(|heading| view! { <th scope="col">{heading}</th> }).collect_view()}</tr></thead>
                        <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
                    </table>
                </div>
                <small>{rest}</small>
            }
            .into_any()
        }
    }
}
