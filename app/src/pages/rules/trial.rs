//! When the draft would have fired, on one device's chart.

use leptos::prelude::*;
use muster_model::{
    Problem,
    history::ChartQuery,
    rule::{Firing, Rule},
    time::HOUR_MS,
};

use super::{
    controls::{line, words},
    fields::to_rule,
    list::describer,
};
use crate::{
    clock::PageClock,
    components::{Chart, ChartView, options},
    format,
    pages::alerts::pairs,
    served::{Asked, Fields},
};

const PERIODS: [(&str, &str); 4] = [
    ("1", "the last hour"),
    ("24", "the last day"),
    ("168", "the last week"),
    ("720", "the last 30 days"),
];
const LISTED: usize = 10;

fn hours(fields: &Fields) -> &str {
    if fields.has("period") { fields.get("period") } else { PERIODS[1].0 }
}

async fn result(asked: &Asked, fields: &Fields) -> Result<AnyView, Problem> {
    let (Asked { platform, actor, .. }, rule): (_, Rule) = (asked, to_rule(fields)?);
    let (now_ms, hours) = (platform.clock.now_ms(), hours(fields).parse::<u16>().unwrap_or(24));
    let chosen = fields.text("sample").map(|login| login.parse()).transpose()?;
    let trial = platform
        .try_rule(
            actor,
            rule.clone(),
            chosen.as_ref(),
            now_ms - i64::from(hours) * HOUR_MS..now_ms + 1,
        )
        .await?;
    let (times, device) =
        (trial.from..trial.to.max(trial.from + 1), platform.device(actor, &trial.device).await?);
    let spans = Vec::from_iter(
        trial.firings.iter().map(|firing| [firing.fired_at, firing.cleared_at.unwrap_or(trial.to)]),
    );
    let (model, mut charts) =
        (platform.product(actor, trial.device.product_key()).await?, Vec::new());
    let is_named = |name: &String| {
        rule.conditions.iter().any(|condition| condition.property.as_ref() == Some(name))
    };
    for (name, property) in model
        .properties
        .iter()
        .filter(|(name, property)| is_named(name) && property.kind.is_rolled_up())
    {
        let query = ChartQuery { property: name.clone(), points: None };
        let mut series = platform.series(actor, &trial.device, &query, times.clone()).await?;
        series.alerts.clone_from(&spans);
        charts.push(Chart::of_property(
            format::property_label(name, property),
            property,
            &series,
            times.clone(),
        )?);
    }
    if charts.is_empty() {
        charts.push(Chart::of_alerts("Firings".into(), &spans, times));
    }
    let (sentence, clock) = (describer(asked).await?(&rule).1, expect_context::<PageClock>());
    let time = |time_ms| clock.format(time_ms, "%a %-d %b %H:%M:%S");
    let mut verdict = match trial.firings.len() {
        0 => format!("It would not have fired for {}", device.title()),
        1 => format!("It would have fired once for {}", device.title()),
        count => format!(
            "It would have fired {} times for {}",
            format::count(count as u64),
            device.title()
        ),
    };
    verdict += &format!(", in {} records", format::count(trial.records));
    verdict += &if trial.to < now_ms {
        format!(" up to {}, where the trial had to stop.", time(trial.to))
    } else {
        ".".into()
    };
    let item = |Firing { fired_at, cleared_at, message }: &Firing| {
        let length = match cleared_at.map(|cleared_at| cleared_at - fired_at) {
            None => ", and still holds".into(),
            Some(..1_000) => String::new(),
            Some(length_ms) => format!(", for {}", format::duration(length_ms.unsigned_abs())),
        };
        view! { <li><strong>{time(*fired_at)}</strong>{length}<p>{format::sentence(message)}</p></li> }
    };
    Ok(view! {
        <p class="muted">{sentence}</p>
        <p class="notice" role="status">{verdict}</p>
        {charts.into_iter().map(|chart| view! { <ChartView chart /> }).collect_view()}
        <ol class="happenings">{trial.firings.iter().rev().take(LISTED).map(item).collect_view()}</ol>
    }
    .into_any())
}

pub async fn section(asked: &Asked, fields: &Fields) -> AnyView {
    let refusal = |problem: Problem| {
        view! { <p class="notice bad" role="alert">{format::sentence(&problem.message)}</p> }
            .into_any()
    };
    let shown = if fields.has("try") {
        Some(result(asked, fields).await.unwrap_or_else(refusal))
    } else {
        None
    };
    let parts = vec![
        words("Over"),
        view! { <select name="period" aria-label="Period">{options(pairs(&PERIODS), hours(fields))}</select> }.into_any(),
        words("of"),
        view! { <input name="sample" aria-label="Device to try" class="devices" list="devices" placeholder="the first device" autocomplete="off" value=fields.get("sample").to_owned() /> }.into_any(),
        // Its value makes each trial a new address, and so a new result.
        view! { <button type="submit" name="try" value=asked.platform.clock.now_ms() formnovalidate>"Try on history"</button> }.into_any(),
    ];
    view! { <section id="trial" class="card stack"><h2>"Try it"</h2>{line("sample", parts)}{shown.map(|shown| view! { <div class="result stack">{shown}</div> })}</section> }.into_any()
}
