//! One gateway's live report. The period is in the URL.

mod streams;
mod summary;
mod verification;

use leptos::prelude::*;
use leptos_router::{
    components::Form,
    hooks::{use_location, use_navigate, use_params_map},
    location::Url,
};
use muster_model::{
    reconciliation::Report,
    time::{DAY_MS, HOUR_MS},
};
use serde::{Deserialize, Serialize};
pub use summary::{period, verdict_badge};

use crate::{
    clock::PageClock,
    components::{
        Chart, ChartView, Field, PageHead, Pager, Post, PostForm, Toggle, failure, on_success,
        submit,
    },
    error::AppError,
    format,
    live::{self, loaded, part},
};

const RANGES: [(&str, i64); 4] =
    [("1h", HOUR_MS), ("24h", DAY_MS), ("7d", 7 * DAY_MS), ("30d", 30 * DAY_MS)];

/// A report with one page of its streams.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub report: Report,
    chart: Option<Chart>,
    next: Option<String>,
}

impl Shown {
    #[cfg(feature = "ssr")]
    pub fn of(mut report: Report, cursor: &str) -> Result<Self, muster_model::Problem> {
        const STREAMS: usize = 100;
        let skipped = cursor.parse().unwrap_or(0_usize).min(report.streams.len());
        let next =
            (report.streams.len() > skipped + STREAMS).then(|| (skipped + STREAMS).to_string());
        report.streams = report.streams.into_iter().skip(skipped).take(STREAMS).collect();
        let points = std::mem::take(&mut report.backlog.points);
        let chart = (points.len() > 1)
            .then(|| Chart::of_points("Backlog".into(), "records in the queue".into(), &points));
        Ok(Self { report, chart: chart.transpose()?, next })
    }

    pub fn title(&self) -> &str {
        if self.report.label.is_empty() { self.report.gateway.name() } else { &self.report.label }
    }
}

/// `from` and `to` may be a browser's local times, in the zone `tz`.
#[cfg(feature = "ssr")]
fn period_of(
    [range, from, to, tz]: [String; 4],
    now_ms: i64,
) -> Result<muster_model::reconciliation::Period, muster_model::Problem> {
    let zone = jiff::tz::TimeZone::get(&tz).unwrap_or(jiff::tz::TimeZone::UTC);
    let read = |name: &str, text: String| {
        let time = crate::server::given(text)
            .map(|text| muster_model::time::parse(&text.into(), Some(&zone)));
        time.transpose().map_err(|cause| muster_model::Problem::invalid(format!("{name} {cause}")))
    };
    let recent = RANGES
        .into_iter()
        .find(|(name, _)| *name == range)
        .map(|(_, length_ms)| now_ms - length_ms);
    let [from, to] = [read("from", from)?.or(recent), read("to", to)?]
        .map(|ms| ms.map(muster_model::time::rfc3339));
    Ok(muster_model::reconciliation::Period { from, to })
}

#[server(prefix = "/ui", endpoint = "report")]
async fn read_report(
    gateway: String,
    #[server(default)] range: String,
    #[server(default)] from: String,
    #[server(default)] to: String,
    #[server(default)] tz: String,
    #[server(default)] cursor: String,
) -> Result<Shown, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let period = period_of([range, from, to, tz], platform.clock.now_ms())?;
    Ok(Shown::of(platform.reconcile(&actor, &gateway.parse()?, &period).await?, &cursor)?)
}

#[server(prefix = "/ui", endpoint = "save-snapshot")]
async fn save_snapshot(
    gateway: String,
    from: Option<String>,
    to: Option<String>,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let period = muster_model::reconciliation::Period { from, to };
    let report = platform.reconcile(&actor, &gateway.parse()?, &period).await?;
    let id = platform.save_snapshot(&actor, report).await?.id.unwrap_or_default();
    Ok(crate::server::continue_at(super::snapshots::path(id)))
}

/// Where the browser goes after it has posted the form that verifies.
#[cfg(feature = "ssr")]
pub fn after_verifying(
    gateway: &muster_model::DeviceAddress,
    period: &muster_model::reconciliation::Period,
    outcome: Result<Report, muster_model::Problem>,
) -> String {
    let problem = match outcome {
        Ok(report) => return super::snapshots::path(report.id.unwrap_or_default()),
        Err(problem) => Url::escape(&AppError(problem).sentence()),
    };
    let [from, to] =
        [&period.from, &period.to].map(|time| Url::escape(time.as_deref().unwrap_or_default()));
    format!(
        "{}?from={from}&to={to}&unverified={problem}#verify",
        format::report_path(gateway.product_key(), gateway.name())
    )
}

#[component]
pub fn ReportPage() -> impl IntoView {
    let gateway = part(use_params_map(), |params| {
        ["product", "name"].map(|key| params.get(key).unwrap_or_default()).join(".")
    });
    let wanted = ["range", "from", "to", "tz", "cursor"].map(live::query);
    let (save, navigate) = (Post::<SaveSnapshot>::new(), use_navigate());
    on_success(save, move |path| navigate(&path, Default::default()));
    let page = move |shown: Memo<Shown>| {
        let times = part(shown, |shown| (shown.report.from, shown.report.to));
        let query = Signal::derive(move || {
            format!("gateway={}&from={}&to={}", gateway.get(), times.get().0, times.get().1)
        });
        view! {
            <PageHead title=part(shown, |shown| shown.title().to_owned())>
                <div class="actions on-screen">
                    <PostForm action=save>
                        <input type="hidden" name="gateway" value=gateway />
                        <input type="hidden" name="from" value=move || times.get().0 />
                        <input type="hidden" name="to" value=move || times.get().1 />
                        {submit(save, "", "Save snapshot")}
                    </PostForm>
                    {downloads(query)}
                </div>
            </PageHead>
            {failure(save)}

            {body(shown)}
            {verification::form(query)}
        }
    };
    let fetch = |(gateway, [range, from, to, tz, cursor]): (String, [String; 5])| {
        read_report(gateway, range, from, to, tz, cursor)
    };
    // The choice of period stays, also when the one that was chosen is refused.
    view! {
        {period_choice(use_location().pathname)}
        {loaded(move || (gateway.get(), wanted.map(|part| part.get())), fetch, page)}
    }
    .into_any()
}

fn period_choice(path: Memo<String>) -> AnyView {
    let ([range, from, to], clock) =
        (["range", "from", "to"].map(live::query), expect_context::<PageClock>());
    let link = move |(name, _): (&'static str, i64)| {
        let is_default =
            move || name == "24h" && [range, from, to].iter().all(|part| part.get().is_empty());
        let is_current = move || (range.get() == name || is_default()).then_some("true");
        view! { <a href=move || format::with_query(&path.get(), "range", name) aria-current=is_current>{name}</a> }
    };
    view! {
        <div class="period on-screen">
            <nav class="segments" aria-label="Period">{RANGES.map(link).collect_view()}</nav>
            <Toggle summary="Another period">
                <Form action="" attr:class="row">
                    <Field label="From"><input type="datetime-local" name="from" value=from required /></Field>
                    <Field label="To"><input type="datetime-local" name="to" value=to /></Field>
                    <input type="hidden" name="tz" value=move || clock.zone_name() />
                    <button type="submit">"Show"</button>
                </Form>
            </Toggle>
        </div>
    }
    .into_any()
}

pub fn downloads(query: Signal<String>) -> AnyView {
    let href = move |format: &'static str| {
        move || format!("/ui/report-file?{}&format={}", query.get(), Url::escape(format))
    };
    view! {
        <a class="button" rel="external" download href=href("csv")>"CSV"</a>
        <a class="button" rel="external" download href=href("json")>"JSON"</a>
        <button type="button" class="needs-wasm" on:click=|_| drop(window().print())>"Print"</button>
    }
    .into_any()
}

/// What the live report and a snapshot share.
pub fn body(shown: Memo<Shown>) -> AnyView {
    let chart = part(shown, |shown| shown.chart.clone());
    let verified = part(shown, |shown| shown.report.verification.clone());
    let listed = part(shown, |shown| shown.report.streams.clone());
    view! {
        {move || shown.with(|shown| summary::verdict(&shown.report))}
        {move || verified.get().map(verification::results)}
        {move || chart.get().map(|chart| view! { <ChartView chart /> })}
        {move || shown.with(|shown| summary::figures(&shown.report))}
        {move || streams::section(listed.get())}
        <Pager next=part(shown, |shown| shown.next.clone()) />
    }
    .into_any()
}
