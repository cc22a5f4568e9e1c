//! Several devices and properties over one period. The URL holds the whole view.

mod data;
mod period;
mod picker;

use leptos::{ev::PointerEvent, prelude::*};
use leptos_router::{NavigateOptions, hooks::use_navigate};
use muster_model::time::{DAY_MS, HOUR_MS, SECOND_MS};
use wasm_bindgen::JsCast;

use self::data::{Exploration, Line, explore};
use crate::{
    clock::PageClock,
    components::{ChartView, Empty, PageHead, link},
    format,
    live::{self, loaded, part},
};

const RANGES: [(&str, i64); 5] = [
    ("1h", HOUR_MS),
    ("24h", DAY_MS),
    ("7d", 7 * DAY_MS),
    ("30d", 30 * DAY_MS),
    ("1y", 365 * DAY_MS),
];
/// Of the plot's width. Anything narrower was a click.
const LEAST_DRAG: f64 = 0.01;

/// `series` lists `productKey.deviceName/property` with commas. `from` and `to` win over `range`.
#[derive(Clone, PartialEq)]
struct View {
    series: String,
    range: String,
    from: String,
    to: String,
}

impl View {
    fn href(self) -> String {
        let Self { series, range, from, to } = self;
        format!(
            "/explore?{}",
            format::query(&[("series", series), ("range", range), ("from", from), ("to", to)])
        )
    }

    fn between(self, from_ms: i64, to_ms: i64) -> String {
        let [from, to] =
            [from_ms.max(0), to_ms.max(from_ms + SECOND_MS)].map(|time_ms| time_ms.to_string());
        Self { range: String::new(), from, to, ..self }.href()
    }

    /// Adds the series, or removes it if it is there.
    fn toggling(self, key: &str) -> String {
        let mut keys = Vec::from_iter(self.series.split(',').filter(|held| !held.is_empty()));
        match keys.iter().position(|held| *held == key) {
            Some(place) => drop(keys.remove(place)),
            None => keys.push(key),
        }
        Self { series: keys.join(","), ..self }.href()
    }
}

/// Where the pointer is, and where a drag began, as shares of the plot's width.
#[derive(Clone, Copy)]
struct Pointer {
    at: RwSignal<Option<f64>>,
    pressed: RwSignal<Option<f64>>,
}

#[component]
pub fn ExplorePage() -> impl IntoView {
    let [series, range, from, to] = ["series", "range", "from", "to"].map(live::query);
    let view = Memo::new(move |_| View {
        series: series.get(),
        range: range.get(),
        from: from.get(),
        to: to.get(),
    });
    let wanted = move || {
        let (_, length_ms) =
            RANGES.into_iter().find(|(name, _)| *name == range.get()).unwrap_or(RANGES[1]);
        (series.get(), length_ms, from.get(), to.get())
    };
    let body = move |data: Memo<Exploration>| {
        let pointer = Pointer { at: RwSignal::new(None), pressed: RwSignal::new(None) };
        let times = part(data, |data| (data.from_ms, data.to_ms));
        let charts = move || {
            data.get()
                .charts
                .into_iter()
                .map(|chart| view! { <ChartView chart>{overlay(pointer, view, times)}</ChartView> })
                .collect_view()
        };
        let has_lines = part(data, |data| !data.lines.is_empty());
        move || {
            match has_lines.get() {
            false => view! { <Empty title="Nothing chosen yet">"Pick properties below to see them side by side."</Empty> }.into_any(),
            true => view! {
                {period::section(view, times)}
                <div class="explorer">{charts}</div>
                {readout(data, pointer, view)}
            }
            .into_any(),
        }
        }
    };
    view! {
        <PageHead title="Explore" />
        {loaded(wanted, |(series, length_ms, from, to)| explore(series, length_ms, from, to), body)}
        {picker::section(view)}
    }
    .into_any()
}

fn overlay(Pointer { at, pressed }: Pointer, view: Memo<View>, times: Memo<(i64, i64)>) -> AnyView {
    let surface =
        |event: &PointerEvent| Some(event.current_target()?.unchecked_into::<web_sys::Element>());
    let share = move |event: &PointerEvent| {
        let bounds = surface(event)?.get_bounding_client_rect();
        Some(((f64::from(event.client_x()) - bounds.left()) / bounds.width()).clamp(0.0, 1.0))
    };
    let press = move |event: PointerEvent| {
        drop(surface(&event).map(|surface| surface.set_pointer_capture(event.pointer_id())));
        [at, pressed].iter().for_each(|signal| signal.set(share(&event)));
    };
    let dragged = move || pressed.get().zip(at.get()).map(|(a, b)| (a.min(b), a.max(b)));
    let navigate = use_navigate();
    let release = move |_| {
        let (chosen, (from_ms, to_ms)) =
            (dragged().filter(|(left, right)| right - left >= LEAST_DRAG), times.get());
        pressed.set(None);
        if let Some((left, right)) = chosen {
            let [left_ms, right_ms] =
                [left, right].map(|share| from_ms + ((to_ms - from_ms) as f64 * share) as i64);
            navigate(
                &view.get().between(left_ms, right_ms),
                NavigateOptions { scroll: false, ..Default::default() },
            );
        }
    };
    // A finger that lifts leaves the readout where it was.
    let leave = move |event: PointerEvent| {
        at.update(|at| *at = at.filter(|_| event.pointer_type() == "touch"))
    };
    let marks = move || {
        let cursor = at.get().map(|at| format!(r#"<path d="M{at} 0v1"/>"#)).unwrap_or_default();
        let band = dragged().map(|(left, right)| {
            format!(r#"<rect x="{left}" width="{}" height="1"/>"#, right - left)
        });
        format!(
            r#"<svg viewBox="0 0 1 1" preserveAspectRatio="none">{}{cursor}</svg>"#,
            band.unwrap_or_default()
        )
    };
    view! {
        <div class="overlay" aria-hidden="true" inner_html=marks on:pointerdown=press on:pointermove=move |event| at.set(share(&event))
            on:pointerup=release on:pointercancel=move |_| pressed.set(None) on:pointerleave=leave></div>
    }
    .into_any()
}

fn readout(data: Memo<Exploration>, pointer: Pointer, view: Memo<View>) -> AnyView {
    let clock = expect_context::<PageClock>();
    let time_ms = move || {
        pointer.at.get().map(|at| {
            data.with(|data| data.from_ms + ((data.to_ms - data.from_ms) as f64 * at) as i64)
        })
    };
    let row = move |(place, line): (usize, &Line)| {
        let value =
            move || data.with(|data| data.lines.get(place).map(|line| line.reading_at(time_ms())));
        let (from_ms, to_ms) = data.with(|data| (data.from_ms, data.to_ms));
        let device = line.key.split('/').next().unwrap_or_default().to_owned();
        let zone =
            Some(clock.zone_name()).filter(|zone| !zone.is_empty()).unwrap_or_else(|| "UTC".into());
        let export = format::query(&[
            ("device", device),
            ("from", from_ms.to_string()),
            ("to", to_ms.to_string()),
            ("tz", zone),
        ]);
        view! {
            <li>
                <span class=format!("key {}", line.class)>{line.title.clone()}</span>
                <strong class="number">{value}</strong>
                <small>{line.note.clone()}</small>
                <a rel="external" download href=format!("/ui/history.csv?{export}")>"Export"</a>
                {link("", view.get().toggling(&line.key), "Remove".into())}
            </li>
        }
    };
    view! {
        <section class="card readout" aria-label="Readout">
            <h2 class="number">{move || time_ms().map_or("Latest in this period".into(), |time_ms| clock.format(time_ms, "%a %-d %b %Y, %H:%M:%S"))}</h2>
            <ul>{move || data.get().lines.iter().enumerate().map(row).collect_view()}</ul>
        </section>
    }
    .into_any()
}
