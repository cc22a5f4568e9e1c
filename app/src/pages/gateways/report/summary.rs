//! A report's verdict and figures.

use leptos::prelude::*;
use muster_model::reconciliation::{Report, STATES, Totals, Verdict};

use crate::{clock::PageClock, components::tile, format};

pub fn moment(time_ms: i64) -> impl IntoView {
    let clock = expect_context::<PageClock>();
    view! { <time datetime=muster_model::time::rfc3339(time_ms)>{move || clock.format(time_ms, "%-d %b %Y, %H:%M")}</time> }
}

pub fn period(from_ms: i64, to_ms: i64) -> impl IntoView {
    let clock = expect_context::<PageClock>();
    view! { {moment(from_ms)} " to " {moment(to_ms)} " " <small>{move || clock.format(to_ms, "UTC%:z")}</small> }
}

pub fn verdict_badge(verdict: Verdict) -> impl IntoView {
    let class = match verdict {
        Verdict::Complete => "badge good",
        Verdict::CompleteWithDeclaredLoss | Verdict::Draining => "badge warn",
        Verdict::UnexplainedGaps => "badge bad",
    };
    view! { <span class=class>{verdict.label()}</span> }
}

fn meaning(report: &Report) -> &'static str {
    match report.verdict {
        Verdict::Complete if report.totals.accepted == 0 => {
            "The gateway has told of no numbered record in this period."
        }
        Verdict::Complete => "Every record that the gateway accepted is committed.",
        Verdict::CompleteWithDeclaredLoss => {
            "Nothing more will come, and every record that is not committed has a reason on record."
        }
        Verdict::Draining => "Records are still in the gateway's queue.",
        Verdict::UnexplainedGaps if report.totals.unexplained > 0 => {
            "The gateway accepted records that are neither here, nor in its queue, nor declared lost."
        }
        Verdict::UnexplainedGaps if report.has_open_reset() => {
            "The ledger adds up, but the gateway may have lost records that it never told of."
        }
        Verdict::UnexplainedGaps if report.has_open_restore() => {
            "The ledger adds up, but records may have been lost when the server was restored."
        }
        Verdict::UnexplainedGaps => {
            "The ledger adds up, but verification has found records that are missing or differ."
        }
    }
}

pub fn verdict(report: &Report) -> AnyView {
    let Report { gateway, totals, backlog, .. } = report;
    let silence = report.silent_since.map(|since_ms| {
        view! { <p class="notice warn">"The gateway has been silent since " {moment(since_ms)} ". What it has accepted since then is not in this report."</p> }
    });
    let resets = backlog.resets.iter().map(|(from_ms, to_ms)| {
        view! {
            <p class="notice warn">
                "The gateway's queue was reset or damaged between " {moment(*from_ms)} " and " {moment(*to_ms)}
                ". Only the source's own register can show what it accepted then."
            </p>
        }
    });
    let restores = report.restores.iter().map(|(from_ms, to_ms)| {
        view! {
            <p class="notice warn">
                "The server was restored from a backup, and has lost what it stored between " {moment(*from_ms)} " and " {moment(*to_ms)}
                ". Only the source's own register can show what that was."
            </p>
        }
    });
    let unlisted = (backlog.waiting > 0 && totals.queued == 0).then(|| {
        let said = format!("The gateway knows of {} records that are in no stream below. If they stay, see the gateway's ", format::count(backlog.waiting));
        let href = format::with_query(&format::device_path(gateway.product_key(), gateway.name()), "tab", "refusals");
        view! { <p class="notice warn">{said} <a href=href>"refusals"</a> ": their device may not be assigned to it."</p> }
    });
    view! {
        <section class="card stack verdict" aria-label="Verdict">
            <div class="section-head">
                <h2>{verdict_badge(report.verdict)}</h2>
                <span class="muted">{period(report.from, report.to.min(report.made_at))}</span>
            </div>
            <p>{meaning(report)}</p>
            {backlog.fault.clone().map(|fault| view! { <p class="notice bad">"The gateway accepts nothing: " {fault}</p> })}
            {silence}
            {resets.collect_view()}
            {restores.collect_view()}
            {unlisted}
            {(totals.accepted > 0).then(|| sum(totals))}
            <small>
                <a href=format::device_path(gateway.product_key(), gateway.name())>{gateway.to_string()}</a>
                " · made " {moment(report.made_at)} " by " {report.made_by.clone()}
                {report.verification.is_none().then_some(" · from the ledger, not verified against history")}
            </small>
        </section>
    }
    .into_any()
}

fn sum(totals: &Totals) -> AnyView {
    let parts = || STATES.into_iter().zip(totals.states());

    let term = |(state, count): (&'static str, u64)| {
        view! { <li class:none=count == 0><span class=format!("swatch {state}")></span> <strong>{format::count(count)}</strong> " " {state}</li> }
    };
    view! {
        {crate::components::shares(parts())}
        <ul class="sum">
            <li><strong>{format::count(totals.accepted)}</strong> " accepted"</li>
            {parts().map(term).collect_view()}
        </ul>
    }
    .into_any()
}

pub fn figures(report: &Report) -> AnyView {
    let Report { totals, backlog, .. } = report;
    let duplicate_rows =
        report.verification.as_ref().map(|verification| format::count(verification.duplicate_rows));
    let or_dash = |figure: Option<String>| figure.unwrap_or_else(|| "–".into());
    let tiles = [
        (
            "Peak fill",
            format::percent(backlog.peak_fill),
            format!("{} records", format::count(backlog.peak_records)),
        ),
        ("Oldest record", format::duration(backlog.oldest_age_ms), "in the queue".into()),
        ("Replay rate", or_dash(backlog.replay_rate.map(format::rate)), "while draining".into()),
        ("Repeats", format::count(totals.repeats), "sent again, stored once".into()),
        (
            "Duplicate rows",
            or_dash(duplicate_rows.clone()),
            if duplicate_rows.is_some() { "in history" } else { "verify to count" }.into(),
        ),
        ("Conflicts", format::count(totals.conflicts), "sent again, changed".into()),
        ("Out of order", format::count(totals.out_of_order), "came after a later one".into()),
        ("Bad clocks", format::count(totals.bad_clocks), "with an untrusted time".into()),
    ];
    view! { <div class="tiles fours">{tiles.map(|(label, figure, detail)| tile(label, figure, detail)).collect_view()}</div> }.into_any()
}
