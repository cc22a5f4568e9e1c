use leptos::prelude::*;
use muster_model::{
    fleet::{Overview, Rejection},
    people::Role,
};

use crate::{
    components::{Ago, Chart, ChartView, Empty, PageHead, Table},
    error::AppError,
    format,
    live::{loaded, part},
    viewer::has_role,
};

#[server(prefix = "/ui", endpoint = "overview")]
async fn read_overview() -> Result<(Overview, Chart), AppError> {
    use muster_model::time::MINUTE_MS;

    let (platform, actor) = crate::server::signed_in()?;
    let (overview, now_ms) = (platform.overview(&actor).await?, platform.clock.now_ms());
    // The newest count is still growing, and would always look like a drop.
    let counts = overview.recent_messages.split_last().map_or(&[][..], |(_, whole)| whole);
    let chart = Chart::of_counts(
        "Messages".into(),
        "per 5 seconds".into(),
        counts,
        now_ms - 5 * MINUTE_MS..now_ms,
    )?;
    Ok((overview, chart))
}

#[component]
pub fn OverviewPage() -> impl IntoView {
    let body = |data: Memo<(Overview, Chart)>| {
        let (overview, chart) =
            (part(data, |data| data.0.clone()), part(data, |data| data.1.clone()));
        let (is_empty, has_product) = (
            part(overview, |overview| overview.devices == 0),
            part(overview, |overview| overview.products > 0),
        );
        let fault = move || {
            overview.get().fault.map(|fault| view! { <p class="notice bad" role="alert">"Devices are not being acknowledged: " {fault}</p> })
        };
        let rest = move || {
            if is_empty.get() { first_steps(has_product.get()) } else { fleet(overview, chart) }
        };
        let history_fault = move || {
            overview.get().history_fault.map(|fault| view! { <p class="notice warn" role="status">"History is falling behind, and its records wait in the journal: " {fault}</p> })
        };
        view! { {fault} {history_fault} {rest} }
    };
    view! {
        <PageHead title="Overview" />
        {super::devices::inbox::notice()}
        {crate::served::served(Memo::new(|_| ("/parts/stopped-rollouts".into(), String::new())))}
        {crate::served::served(Memo::new(|_| ("/parts/active-alerts".into(), String::new())))}
        {loaded(|| (), |()| read_overview(), body)}
    }
    .into_any()
}

fn first_steps(has_product: bool) -> AnyView {
    if !has_role(Role::Operator) {
        return view! { <Empty title="No devices yet">"An operator or admin can add the first one."</Empty> }.into_any();
    }
    view! {
        <section class="card stack narrow">
            <h2>"Connect your first device"</h2>
            <ol class="steps">
                <li class:done=has_product>
                    <strong>"Describe a product"</strong>
                    <p>"A product says what one kind of device reports, and what you can switch."</p>
                    {(!has_product).then(|| view! { <a class="button primary" href="/products/new">"New product"</a> })}
                </li>
                <li>
                    <strong>"Add a device"</strong>
                    <p>"It gets its own credentials."</p>
                    {has_product.then(|| view! { <a class="button primary" href="/devices/new">"New device"</a> })}
                </li>
                <li>
                    <strong>"Send a report"</strong>
                    <p>"Paste one line into a terminal, and watch it arrive."</p>
                </li>
            </ol>
        </section>
    }
    .into_any()
}

fn fleet(overview: Memo<Overview>, chart: Memo<Chart>) -> AnyView {
    let figure = move |label: &'static str, href: &'static str, pick: fn(&Overview) -> u64| {
        view! {
            <a class="card tile" href=href>
                <span class="label">{label}</span>
                <span class="figure">{move || format::count(overview.with(pick))}</span>
            </a>
        }
    };
    // Rates and refusals are kept for the whole tenant.
    let is_limited = crate::viewer::current().is_limited;
    let refusals = part(overview, |overview| overview.recent_rejections.clone());
    view! {
        <div class="tiles">
            {figure("Devices online", "/devices?status=online", |overview| overview.online)}
            {figure("All devices", "/devices", |overview| overview.devices)}
            {figure("Products", "/products", |overview| overview.products)}
            <div class="card tile" hidden=is_limited>
                <span class="label">"Messages a minute"</span>
                <span class="figure">{move || format::count(overview.with(|overview| overview.messages_per_minute))}</span>
            </div>
        </div>
        {move || (!is_limited).then(|| view! { <ChartView chart=chart.get() /> })}
        <section class="card flush" hidden=is_limited>
            <h2>"Recent refusals"</h2>
            {move || recent_refusals(refusals.get())}
        </section>
    }
    .into_any()
}

fn recent_refusals(refusals: Vec<Rejection>) -> AnyView {
    if refusals.is_empty() {
        return view! { <Empty title="Nothing has been refused">"Input that cannot be stored shows here, with the reason."</Empty> }.into_any();
    }
    let row = |refusal: Rejection| {
        let href = format!(
            "{}?tab=refusals",
            format::device_path(&refusal.product_key, &refusal.device_id)
        );
        view! {
            <tr>
                <td class="short"><a href=href>{refusal.device_id}</a></td>
                <td class="wide"><span class="clamped">{refusal.reason}</span></td>
                <td class="short muted"><Ago time_ms=refusal.received_at /></td>
            </tr>
        }
    };
    view! { <Table columns=&["Device", "Reason", "When"]>{refusals.into_iter().map(row).collect_view()}</Table> }.into_any()
}
