use leptos::prelude::*;
use muster_model::{
    PageQuery, Problem,
    alert::{Alert, AlertFilter, AlertSelection, AlertState},
    people::Role,
};

use super::{
    device_link, framed, group_choices, pairs, product_choices, rule_choices, severity_badge,
    state_words,
};
use crate::{
    components::{Ago, Confirm, Empty, Table, hidden},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, button, form, pager, select},
    server::{page_of, signed_in},
};

const FILTERS: [&str; 6] = ["state", "severity", "rule", "product", "group", "device"];
const STATES: [(&str, &str); 6] = [
    ("", "Not cleared"),
    ("open", "Open"),
    ("acknowledged", "Acknowledged"),
    ("cleared", "Cleared"),
    ("historical", "Historical"),
    ("all", "Every state"),
];
const SEVERITIES: [(&str, &str); 4] =
    [("", "Any severity"), ("critical", "Critical"), ("warning", "Warning"), ("info", "Info")];
/// On another page, which links to the rest.
const GLIMPSE: usize = 5;

fn filter_of(fields: &Fields) -> Result<AlertFilter, Problem> {
    let state = fields.get("state");
    Ok(AlertFilter {
        state: if matches!(state, "historical" | "all") { None } else { fields.choice("state")? },
        active: state.is_empty().then_some(true),
        historical: (state == "historical").then_some(true),
        severity: fields.choice("severity")?,
        rule: fields.parsed("rule")?,
        product: fields.text("product"),
        group: fields.parsed("group")?,
        device: fields.text("device").map(|login| login.parse()).transpose()?,
        up_to: fields.parsed("upTo")?,
    })
}

/// The button is named `acknowledge` or `clear`. Its value is an id, `ticked` or `all`.
#[server(prefix = "/ui", endpoint = "served/change-alerts")]
async fn change_alerts(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let deed = if fields.has("clear") { "clear" } else { "acknowledge" };
    let selection = match fields.get(deed) {
        "all" => AlertSelection::Filter(filter_of(&fields)?),
        "ticked" if fields.numbered("alert").is_empty() => {
            Err(Problem::invalid("tick some alerts first"))?
        }
        "ticked" => AlertSelection::Ids(fields.numbered("alert")),
        _ => AlertSelection::Ids(Vec::from_iter(fields.parsed::<i64>(deed)?)),
    };
    let (done, outcome) = match deed {
        "clear" => ("Cleared", platform.clear_alerts(&actor, selection).await?),
        _ => ("Acknowledged", platform.acknowledge_alerts(&actor, selection).await?),
    };
    let is_bulk = matches!(fields.get(deed), "all" | "ticked");
    Ok(if is_bulk { format!("{done}: {}.", format::count(outcome.changed)) } else { String::new() })
}

pub(super) fn buttons(alert: &Alert) -> impl IntoView + use<> {
    let acknowledge = (alert.state == AlertState::Open)
        .then(|| button("", "acknowledge", alert.id, "Acknowledge"));
    (
        acknowledge,
        (alert.state != AlertState::Cleared).then(|| button("", "clear", alert.id, "Clear")),
    )
}

fn table(alerts: Vec<Alert>, may_change: bool, has_ticks: bool) -> AnyView {
    let row = |alert: Alert| {
        let is_active = alert.state != AlertState::Cleared;
        let label = format!(
            "Select {} on {}",
            alert.rule_name,
            alert.device_title.as_deref().unwrap_or("Muster")
        );
        let tick = (has_ticks && is_active).then(|| view! { <input type="checkbox" class="selector" name=format!("alert.{}", alert.id) aria-label=label /> });
        view! {
            <tr id=format!("alert-{}", alert.id) class=format!("alert {}", alert.state.name())>
                <td class="named">
                    {tick}
                    <a href=format!("/alerts/{}", alert.id)>{alert.rule_name.clone()}</a>
                    <small class="below">{device_link(&alert)} ": " {alert.message.clone()}</small>
                </td>
                <td class="short">{severity_badge(alert.severity)}</td>
                <td class="short state">{state_words(&alert)} <small class="below"><Ago time_ms=alert.opened_at /></small></td>
                <td class="short"><div class="actions">{may_change.then(|| buttons(&alert))}</div></td>
            </tr>
        }
    };
    let rows = alerts.into_iter().map(row).collect_view();
    view! { <Table columns=&["Alert", "Severity", "State", "Actions"]>{rows}</Table> }.into_any()
}

fn bulk_bar(fields: &Fields, newest: i64, total: u64) -> impl IntoView + use<> {
    let question = format!("Acknowledge all {} that match?", format::count(total));
    let filter = Vec::from_iter(FILTERS.map(|name| hidden(name, fields.get(name))));
    view! {
        <div class="actions bulk-bar">
            <span class="muted">{format::count(total)} {if total == 1 { " alert" } else { " alerts" }}</span>
            <span class="actions if-ticked">
                {button("", "acknowledge", "ticked", "Acknowledge ticked")}
                {button("", "clear", "ticked", "Clear ticked")}
            </span>
            {filter} {hidden("upTo", newest)}
            <Confirm id="all" label="Acknowledge all" question consequence="They stay in the inbox until they clear, and are not escalated.">
                {button("primary", "acknowledge", "all", "Acknowledge them")}
            </Confirm>
        </div>
    }
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let (filter, may_change) = (filter_of(fields)?, actor.role >= Role::Operator);
    let listed = platform.alerts(actor, &filter, &page_of(fields.get("cursor").into(), 50)).await?;
    let is_all_active =
        filter.active.is_some() || filter.state.is_some_and(|state| state != AlertState::Cleared);
    let newest =
        listed.items.first().filter(|_| may_change && is_all_active && !fields.has("cursor"));
    let bar = match newest {
        Some(newest) => {
            Some(bulk_bar(fields, newest.id, platform.count_alerts(actor, &filter).await?))
        }
        None => None,
    };
    let choices = [
        ("state", "State", pairs(&STATES)),
        ("severity", "Severity", pairs(&SEVERITIES)),
        ("rule", "Rule", rule_choices(&asked, "Any rule").await?),
        ("product", "Product", product_choices(&asked, "Any product").await?),
        ("group", "Group", group_choices(&asked, "Any group").await?),
    ];
    let selects = choices.into_iter().filter(|(.., choices)| choices.len() > 1);
    let selects = selects
        .map(|(name, label, choices)| select(name, label, choices, fields.get(name)))
        .collect_view();
    let device = fields.text("device").map(|login| view! {
        <label class="check"><input type="checkbox" name="device" value=login.clone() checked data-submits /> "Only " {login.clone()}</label>
    });
    let has_ticks = bar.is_some();
    let rows = match listed.items {
        none if none.is_empty() && FILTERS.iter().any(|name| fields.has(name)) => view! { <Empty title="No alerts match">"Widen the filter."</Empty> }.into_any(),
        none if none.is_empty() => view! { <Empty title="All is quiet">"What a " <a href="/alerts/rules">"rule"</a> " raises shows here. " <a href="/alerts?state=all">"See earlier alerts"</a> "."</Empty> }.into_any(),
        alerts => table(alerts, may_change, has_ticks),
    };
    let content = view! {
        <form id="filter" action="/alerts" class="filters">{selects}{device}<button type="submit" class="without-wasm">"Filter"</button></form>
        {form("alerts", "change-alerts", "card flush", (bar, rows))}
        {pager(&asked, listed.next)}
    };
    Ok(framed(&asked, content))
}

/// For the overview and a device's page. With none it is nothing.
pub async fn active(Asked { platform, actor, fields, .. }: Asked) -> Result<AnyView, Problem> {
    let filter = filter_of(&fields)?;
    let listed = platform.alerts(&actor, &filter, &PageQuery::first(GLIMPSE)).await?;
    if listed.items.is_empty() {
        return Ok(().into_any());
    }
    let total = platform.count_alerts(&actor, &filter).await?;
    let href = format!("/alerts?{}", format::query(&[("device", fields.get("device").into())]));
    let heading = view! { <h2><a href=href>{format::count(total)} {if total == 1 { " alert" } else { " alerts" }}</a></h2> };
    Ok(form(
        "active-alerts",
        "change-alerts",
        "card flush",
        (heading, table(listed.items, actor.role >= Role::Operator, false)),
    ))
}
