//! The form that verifies a report, and what it found.

use leptos::prelude::*;
use muster_model::reconciliation::{Finding, FindingKind, Verification};

use crate::{
    clock::PageClock,
    components::{Field, Table},
    format, live,
};

const SHOWN_PER_KIND: usize = 25;

/// The browser posts it itself, since a register can be larger than a server function's arguments.
pub fn form(query: Signal<String>) -> AnyView {
    let (clock, problem, is_pending) =
        (expect_context::<PageClock>(), live::query("unverified"), RwSignal::new(false));
    Effect::new(move || {
        let coming_back =
            window_event_listener(leptos::ev::pageshow, move |_| is_pending.set(false));
        on_cleanup(move || coming_back.remove());
    });
    view! {
        <form id="verify" class="card stack on-screen" method="post" enctype="multipart/form-data"
            action=move || format!("/ui/verify?{}", query.get()) on:submit=move |_| is_pending.set(true)>
            <h2>"Verify"</h2>
            <p class="muted">
                "Looks for every committed record in history, and saves the result as a snapshot. "
                "With the source's own register, it also checks content and order, and finds what never reached the queue."
            </p>
            {move || (!problem.get().is_empty()).then(|| view! { <p class="notice bad" role="alert">"Not verified. " {problem}</p> })}
            <div class="row">
                <Field label="Register" hint="Optional. CSV with columns such as device, generation, seq, time and a property's name.">
                    <input type="file" name="register" accept=".csv,.tsv,.txt,text/csv" />
                </Field>
                <Field label="Time zone" hint="For its times that have no offset.">
                    <input name="tz" value=move || clock.zone_name() />
                </Field>
            </div>
            <div class="actions">
                <button type="submit" class="primary" disabled=is_pending aria-busy=move || is_pending.get().to_string()>"Verify and save"</button>
            </div>
        </form>
    }
    .into_any()
}

pub fn results(verification: Verification) -> AnyView {
    let count = |(label, count): (&'static str, u64)| view! { <div><dt>{label}</dt><dd>{format::count(count)}</dd></div> };
    let ignored = verification
        .register
        .as_ref()
        .map(|register| register.ignored_columns.join(", "))
        .filter(|names| !names.is_empty());
    let kinds = verification.findings.chunk_by(|a, b| a.kind == b.kind);
    let rows: Vec<_> = kinds.flat_map(|kind| kind.iter().take(SHOWN_PER_KIND)).map(row).collect();
    let more = verification.findings.len() - rows.len();
    view! {
        <section class="card flush" aria-label="Verification">
            <h2>"Verification"</h2>
            <div class="stack inset">
                <dl class="counts">{verification.counts().into_iter().map(count).collect_view()}</dl>
                {ignored.map(|names| view! { <p class="muted">"These columns name no property, and were not checked: " {names}</p> })}
                {(more > 0).then(|| view! { <p class="muted">"The CSV has " {format::count(more as u64)} " more findings."</p> })}
            </div>
            {(!rows.is_empty()).then(|| view! { <Table columns=&["Record", "Finding", "Detail"]>{rows}</Table> })}
        </section>
    }
    .into_any()
}

fn row(finding: &Finding) -> AnyView {
    let class = match finding.kind {
        FindingKind::DuplicateRow | FindingKind::OutOfOrder => "badge warn",
        _ => "badge bad",
    };
    view! {
        <tr>
            <td>{finding.subject()}</td>
            <td class="short"><span class=class>{finding.kind.label()}</span></td>
            <td class="wide muted">{finding.detail.clone()}</td>
        </tr>
    }
    .into_any()
}
