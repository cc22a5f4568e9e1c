//! The sizing calculator, and a settings file with its result. What was entered is in the URL.

use leptos::prelude::*;
use leptos_router::components::Form;
use muster_model::{
    Problem,
    capacity::{Demand, Plan},
};

use super::settings_file::{POLICIES, SOURCES};
use crate::{
    components::{Copyable, Field, ProblemNotice, options, tile},
    error::AppError,
    format,
    live::{self, loaded},
};

/// Name, label, hint and first value.
const FIELDS: [(&str, &str, &str, &str); 5] = [
    ("rate", "Records a second", "From all sources.", "20"),
    ("bytes", "Bytes a record", "As JSON.", "256"),
    ("hours", "Hours of outage", "The longest to survive.", "8"),
    ("headroom", "Headroom factor", "Covers bookkeeping.", "2"),
    ("acknowledged", "Acknowledged a second", "Once the link is back.", "80"),
];

#[server(prefix = "/ui", endpoint = "gateway-settings")]
async fn draft_settings(
    #[server(default)] gateway: String,
    quota_mib: u64,
    source: String,
    overflow: String,
) -> Result<String, AppError> {
    crate::server::signed_in()?.1.require(muster_model::people::Role::Admin)?;
    let gateway = crate::server::given(gateway).map(|gateway| gateway.parse()).transpose()?;
    let (gateway, source, overflow) = (gateway.as_ref(), &*source, &*overflow);
    Ok(super::settings_file::Draft { gateway, password: None, quota_mib, source, overflow }
        .write()?)
}

fn entered(name: &'static str, first: &'static str) -> Memo<String> {
    live::part(
        live::query(name),
        move |text| if text.is_empty() { first.into() } else { text.clone() },
    )
}

#[component]
pub fn PlanPage() -> impl IntoView {
    let numbers = FIELDS.map(|(name, .., first)| entered(name, first));
    let (gateway, source, overflow) =
        (live::query("gateway"), entered("source", "http"), entered("overflow", "drop-oldest"));
    let plan = Memo::new(move |_| {
        let [records_per_second, record_bytes, outage_hours, headroom, acknowledged_per_second] =
            numbers.map(|text| text.get().trim().parse().unwrap_or(f64::NAN));
        Demand { records_per_second, record_bytes, outage_hours, headroom, acknowledged_per_second }
            .plan()
    });
    let field = |((name, label, hint, _), value): (
        (&'static str, &'static str, &'static str, &str),
        Memo<String>,
    )| {
        view! { <Field label hint><input type="number" name=name min="0" step="any" required value=value /></Field> }
    };
    let choices = |known: &[(&str, &str)], chosen: String| {
        options(known.iter().map(|(name, label)| ((*name).into(), (*label).into())), &chosen)
    };
    let wanted = move || {
        (gateway.get(), plan.get().map_or(320, Plan::quota_mib), source.get(), overflow.get())
    };
    let file =
        |text: Memo<String>| move || view! { <Copyable label="gateway.toml" text=text.get() /> };
    view! {
        {super::head("/gateways/plan")}
        <Form action="/gateways/plan" noscroll=true attr:class="card stack">
            <div class="row">{FIELDS.into_iter().zip(numbers).map(field).collect_view()}</div>
            <div class="row">
                <Field label="Gateway"><input name="gateway" placeholder="productKey.deviceName" value=gateway /></Field>
                <Field label="Source"><select name="source">{move || choices(&SOURCES, source.get())}</select></Field>
                <Field label="When the queue is full"><select name="overflow">{move || choices(&POLICIES, overflow.get())}</select></Field>
                <button type="submit" class="primary">"Work it out"</button>
            </div>
        </Form>
        {move || result(plan.get())}
        <section class="card stack">
            <h2>"Settings file"</h2>
            <p class="muted">"Put in the gateway's password, and start it with " <code>"muster-gateway run --config gateway.toml"</code> "."</p>
            {loaded(wanted, |(gateway, quota_mib, source, overflow)| draft_settings(gateway, quota_mib, source, overflow), file)}
        </section>
    }
    .into_any()
}

fn result(plan: Result<Plan, Problem>) -> AnyView {
    let plan = match plan {
        Ok(plan) => plan,
        Err(problem) => return view! { <ProblemNotice error=problem.into() /> }.into_any(),
    };
    let recovery = match plan.recovery_seconds {
        Some(seconds) => (
            format::duration(seconds.saturating_mul(1_000)),
            format!("{} s", format::count(seconds)),
        ),
        None => (
            "Never".into(),
            "the queue never drains: more must be acknowledged than is collected".into(),
        ),
    };
    view! {
        <div class="tiles" role="status">
            {tile("Backlog", format::count(plan.backlog_records), format!("records, {} bytes", format::count(plan.backlog_bytes)))}
            {tile("Quota", format!("{} MiB", format::count(plan.quota_mib())), "with headroom and the log".into())}
            {tile("Recovery", recovery.0, recovery.1)}
        </div>
    }
    .into_any()
}
