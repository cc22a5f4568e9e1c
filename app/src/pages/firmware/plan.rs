//! A rollout's plan: as fields, from fields, and in words.

use leptos::prelude::*;
use muster_model::{
    Problem,
    alert::Severity,
    firmware::{Approval, HaltLimits, Rollout, RolloutPlan, Window},
    limits,
    notification::Channel,
    rule::{Day, span},
};

use crate::{
    components::{Field, Toggle, checkbox, options},
    format,
    pages::alerts::pairs,
    served::{Asked, Fields},
};

pub fn read(fields: &Fields) -> Result<RolloutPlan, Problem> {
    let usual = RolloutPlan::default();
    let seconds = |name: &str, usual: u32| {
        Ok::<_, Problem>(
            fields.parsed::<f64>(name)?.map_or(usual, |minutes| (minutes * 60.0).round() as u32),
        )
    };
    let waves = fields.get("waves").replace(" %", "%");
    let waves = waves.split([',', ';', ' ']).filter(|size| !size.is_empty());
    Ok(RolloutPlan {
        waves: waves.map(str::parse).collect::<Result<_, _>>()?,
        at_once: fields.parsed("at_once")?.unwrap_or(usual.at_once),
        window: read_window(fields)?,
        soak_seconds: seconds("soak", usual.soak_seconds)?,
        approval: fields.choice("approval")?.unwrap_or(usual.approval),
        quorum_percent: fields.parsed("quorum")?.unwrap_or(usual.quorum_percent),
        timeout_seconds: seconds("timeout", usual.timeout_seconds)?,
        halt: HaltLimits {
            failed_percent: fields.parsed("failed")?.unwrap_or(usual.halt.failed_percent),
            missing_percent: fields.parsed("missing")?.unwrap_or(usual.halt.missing_percent),
            alerting_percent: fields.parsed("alerting")?.unwrap_or(usual.halt.alerting_percent),
            alert_severity: fields.choice("severity")?.unwrap_or(usual.halt.alert_severity),
        },
        notify: fields.numbered("notify"),
    })
}

fn read_window(fields: &Fields) -> Result<Option<Window>, Problem> {
    let ticked = fields.numbered("day");
    let days = Vec::from_iter(Day::ALL.into_iter().filter(|day| ticked.contains(&(*day as i64))));
    match (fields.text("from"), fields.text("to")) {
        (None, None) if days.is_empty() => Ok(None),
        (Some(from), Some(to)) => Ok(Some(Window {
            from: from.parse()?,
            to: to.parse()?,
            days,
            time_zone: fields.get("zone").trim().into(),
        })),
        _ => Err(Problem::invalid(
            "a maintenance window needs the time at which it opens, and that at which it closes",
        )),
    }
}

/// What the address has, once the form has been sent.
fn typed(fields: &Fields, name: &str, usual: impl ToString) -> String {
    fields.0.get(name).cloned().unwrap_or_else(|| usual.to_string())
}

fn number(
    fields: &Fields,
    label: &'static str,
    name: &'static str,
    usual: impl ToString,
    step: &'static str,
    most: u32,
) -> AnyView {
    let value = typed(fields, name, usual);
    view! { <Field label><input name=name type="number" min="0" max=most step=step value=value required /></Field> }.into_any()
}

fn halting_fields(fields: &Fields, usual: RolloutPlan) -> AnyView {
    let RolloutPlan { halt, timeout_seconds, quorum_percent, .. } = usual;
    let severities =
        [("info", "Any"), ("warning", "Warning and critical"), ("critical", "Critical")];
    let severities =
        options(pairs(&severities), &typed(fields, "severity", halt.alert_severity.name()));
    let [failed, missing, alerting] = [
        ("Failed, %", "failed", halt.failed_percent),
        ("Missing, %", "missing", halt.missing_percent),
        ("Alerting afterwards, %", "alerting", halt.alerting_percent),
    ]
    .map(|(label, name, usual)| number(fields, label, name, usual, "any", 100));
    let timeout = number(
        fields,
        "Wait for a device, minutes",
        "timeout",
        timeout_seconds / 60,
        "any",
        limits::RULE_SECONDS / 60,
    );
    let quorum = number(fields, "Results needed of a wave, %", "quorum", quorum_percent, "1", 100);
    view! {
        <Toggle summary="When it halts"><div class="stack">
            <p class="muted">"It halts when more than this share of a wave goes wrong. 100 never halts."</p>
            <div class="row">{failed}{missing}</div>
            <div class="row">{alerting}<Field label="Alerts that count"><select name="severity">{severities}</select></Field></div>
            <div class="row">{timeout}{quorum}</div>
        </div></Toggle>
    }
    .into_any()
}

pub fn fields(Asked { fields, zone, .. }: &Asked, channels: Vec<Channel>) -> AnyView {
    let usual = RolloutPlan::default();
    let approvals = [("automatic", "By itself"), ("manual", "When someone approves")];
    let days = Day::ALL.into_iter().zip(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]);
    let days = days
        .map(|(day, label)| {
            checkbox(
                format!("day.{}", day as i64),
                label,
                fields.numbered("day").contains(&(day as i64)),
            )
        })
        .collect_view();
    let [waves, approval, from, to, zone] = [
        ("waves", "1%, 10%"),
        ("approval", ""),
        ("from", ""),
        ("to", ""),
        ("zone", zone.iana_name().unwrap_or("UTC")),
    ]
    .map(|(name, usual)| typed(fields, name, usual));
    let channel = |channel: Channel| {
        let is_ticked = fields.numbered("notify").contains(&channel.id);
        view! { <label class="check"><input type="checkbox" name=format!("notify.{}", channel.id) checked=is_ticked />{channel.name}</label> }
    };
    let channels = (!channels.is_empty()).then(|| {
        view! { <fieldset class="choices"><legend class="label">"Tell of a halt, a wait for approval and the end"</legend>{channels.into_iter().map(channel).collect_view()}</fieldset> }
    });
    view! {
        <Field label="Waves" hint="Counts of devices, or shares of all, with commas between. Those left over are the last wave.">
            <input name="waves" value=waves autocomplete="off" />
        </Field>
        <div class="row">
            {number(fields, "Devices at once", "at_once", usual.at_once, "1", limits::UPDATES_AT_ONCE)}
            {number(fields, "Soak after a wave, minutes", "soak", usual.soak_seconds / 60, "any", limits::RULE_SECONDS / 60)}
        </div>
        <Field label="The next wave begins"><select name="approval">{options(pairs(&approvals), &approval)}</select></Field>
        {channels}
        <Toggle summary="Maintenance window"><div class="stack">
            <div class="row">
                <Field label="Opens"><input name="from" type="time" value=from /></Field>
                <Field label="Closes"><input name="to" type="time" value=to /></Field>
                <Field label="Time zone"><input name="zone" value=zone autocomplete="off" /></Field>
            </div>
            <fieldset class="days"><legend class="label">"Only on"</legend>{days}</fieldset>
        </div></Toggle>
        {halting_fields(fields, usual)}
    }
    .into_any()
}

pub fn in_words(Rollout { plan, filter, .. }: &Rollout) -> AnyView {
    let HaltLimits { failed_percent, missing_percent, alerting_percent, alert_severity } =
        plan.halt;
    let alerts = match alert_severity {
        Severity::Info => "an alert",
        Severity::Warning => "a warning or worse",
        Severity::Critical => "a critical alert",
    };
    let narrowing = [
        filter.group.map(|group| ("group", group.to_string())),
        filter.tag.clone().map(|tag| ("tag", tag)),
        filter.search.clone().map(|search| ("search", search)),
        filter.conditions.clone().map(|conditions| ("where", conditions)),
    ];
    let narrowing = Vec::from_iter(
        narrowing.into_iter().flatten().map(|(what, value)| format!("{what} {value}")),
    );
    let lines = [
        (!narrowing.is_empty())
            .then(|| format!("Its devices were chosen by {}.", narrowing.join(" and "))),
        Some(format!(
            "At most {} at once, each given {} to make progress.",
            format::devices(plan.at_once.into()),
            span(plan.timeout_seconds)
        )),
        plan.window.as_ref().map(|window| format!("Updates begin only from {window}.")),
        Some(format!(
            "A wave is through when {}% of it has a result and the rest is away.",
            plan.quorum_percent
        )),
        (plan.soak_seconds > 0)
            .then(|| format!("It is then watched for {}.", span(plan.soak_seconds))),
        (plan.approval == Approval::Manual).then(|| "Each further wave needs approval.".into()),
        Some(format!(
            "It halts when over {failed_percent}% of a wave fail, {missing_percent}% do not come back, or {alerting_percent}% raise {alerts}."
        )),
    ];
    view! { <ul class="timeline">{lines.into_iter().flatten().map(|line| view! { <li>{line}</li> }).collect_view()}</ul> }.into_any()
}
