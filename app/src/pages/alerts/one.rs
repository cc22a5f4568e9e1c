//! One alert: what happened to it, the readings around it, and its notes.

use leptos::prelude::*;
use muster_model::{
    Problem, alert::Alert, history::ChartQuery, people::Role, rule::Rule, time::MINUTE_MS,
};

use super::{device_link, inbox::buttons, severity_badge, state_words};
use crate::{
    components::{Ago, Chart, ChartView, Field, hidden, link},
    error::AppError,
    format,
    served::{Asked, form},
    server::signed_in,
};

#[server(prefix = "/ui", endpoint = "served/add-note")]
async fn add_note(id: i64, text: String) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.add_note(&actor, id, &text).await?;
    Ok(String::new())
}

/// `None` if there is nothing that could be drawn.
async fn chart(Asked { platform, actor, .. }: &Asked, alert: &Alert, rule: &Rule) -> Option<Chart> {
    let (address, now_ms) = (alert.address()?, platform.clock.now_ms());
    let name = rule.conditions.iter().find_map(|condition| condition.property.clone())?;
    let property =
        platform.product(actor, address.product_key()).await.ok()?.properties.get(&name)?.clone();
    let end_ms = alert.cleared_at.unwrap_or(now_ms);
    let margin_ms = ((end_ms - alert.opened_at) / 2).max(30 * MINUTE_MS);
    let times =
        alert.opened_at - margin_ms..(end_ms + margin_ms).min(now_ms + 1).max(alert.opened_at);
    let query = ChartQuery { property: name.clone(), points: None };
    let series = platform.series(actor, &address, &query, times.clone()).await.ok()?;
    Chart::of_property(format::property_label(&name, &property), &property, &series, times).ok()
}

fn timeline(alert: &Alert) -> impl IntoView + use<> {
    let opened = if alert.historical { "Late records would have opened it" } else { "Opened" };
    let mut steps = vec![(alert.opened_at, opened.to_owned(), format::sentence(&alert.message))];
    let by = |what: &str, who: &Option<String>| {
        who.iter().fold(what.to_owned(), |what, who| format!("{what} by {who}"))
    };
    steps.extend(
        alert
            .acknowledged_at
            .map(|at| (at, by("Acknowledged", &alert.acknowledged_by), String::new())),
    );
    let cleared = if alert.historical { "Ended, as far as they show" } else { "Cleared" };
    steps.extend(alert.cleared_at.map(|at| (at, by(cleared, &alert.cleared_by), String::new())));
    steps.extend(
        alert
            .notes
            .iter()
            .map(|note| (note.timestamp, format!("Note by {}", note.author), note.text.clone())),
    );
    steps[1..].sort_by_key(|(time_ms, ..)| *time_ms);
    let step = |(time_ms, what, text): (i64, String, String)| view! { <li><strong>{what}</strong> " " <small><Ago time_ms /></small><p>{text}</p></li> };
    view! { <ol class="happenings">{steps.into_iter().map(step).collect_view()}</ol> }
}

pub async fn page(asked: Asked, id: i64) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, .. } = &asked;
    let alert = platform.alert(actor, id).await?;
    // It may have been deleted, or be more than the viewer may see.
    let rule = platform.rule(actor, alert.rule_id).await.ok();
    let chart = match &rule {
        Some(rule) => chart(&asked, &alert, rule).await,
        None => None,
    };
    let (may_change, may_manage) =
        (actor.role >= Role::Operator, actor.require(Role::Operator).is_ok());
    let related = rule.filter(|_| may_manage).map(|rule| {
        let device = alert.address().map(String::from).unwrap_or_default();
        let silence = format::query(&[("rule", rule.id.to_string()), ("device", device)]);
        [
            link("", format!("/alerts/rules/{}", rule.id), "Edit the rule".into()),
            link("", format!("/alerts/silences?{silence}"), "Silence".into()),
        ]
    });
    let note = view! {
        {hidden("id", id)}
        <Field label="Note"><input name="text" required maxlength=muster_model::limits::NOTE_CHARS autocomplete="off" /></Field>
        <button type="submit">"Add note"</button>
    };
    let page = view! {
        <div class="page-head"><h1>{alert.rule_name.clone()}</h1>{may_change.then(|| form("alert", "change-alerts", "actions", buttons(&alert)))}</div>
        <p class="facts">{severity_badge(alert.severity)} <strong>{state_words(&alert)}</strong> {device_link(&alert)} {related} <a href="/alerts">"All alerts"</a></p>
        {chart.map(|chart| view! { <ChartView chart /> })}
        <section id="happenings" class="card stack narrow">{timeline(&alert)} {may_change.then(|| form(format!("note-{id}"), "add-note", "row", note))}</section>
    };
    Ok((alert.rule_name, page.into_any()))
}
