use leptos::prelude::*;
use muster_model::{Problem, people::Role, rule::Rule};

use crate::{
    components::{Ago, Empty, Table, badge, link},
    error::AppError,
    format,
    pages::alerts::framed,
    served::{Asked, button, form},
    server::signed_in,
};

/// One of them is the rule's id.
#[server(prefix = "/ui", endpoint = "served/switch-rule")]
async fn switch_rule(on: Option<i64>, off: Option<i64>) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.enable_rule(&actor, on.or(off).unwrap_or(0), on.is_some()).await?;
    Ok(String::new())
}

/// The rule with whom it is for, in words.
pub(super) async fn describer(
    asked: &Asked,
) -> Result<impl Fn(&Rule) -> (String, String) + use<>, Problem> {
    let Asked { platform, actor, .. } = asked;
    let groups = platform.groups(actor, None).await?;
    let channels = if actor.require(Role::Operator).is_ok() {
        platform.channels(actor).await?
    } else {
        Vec::new()
    };
    Ok(move |rule: &Rule| {
        let group = groups
            .iter()
            .find(|group| Some(group.id) == rule.group)
            .map(|group| format!(" in {}", group.name));
        let whom = match (&rule.device, &rule.product_key) {
            _ if rule.is_about_server() => "The server".into(),
            (Some(address), _) => address.to_string(),
            (None, Some(key)) => format!("Each {key}"),
            (None, None) if rule.conditions.iter().any(|part| part.watch.is_some()) => {
                "Each gateway".into()
            }
            (None, None) => "Each device".into(),
        };
        let channel = |id| {
            channels
                .iter()
                .find(|channel| channel.id == id)
                .map_or("a channel".into(), |channel| channel.name.clone())
        };
        (whom + &group.unwrap_or_default(), rule.sentence(channel))
    })
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, .. } = &asked;
    let (mut rules, describe) = (platform.rules(actor).await?, describer(&asked).await?);
    rules.reverse();
    let row = |rule: Rule| {
        let ((whom, sentence), id) = (describe(&rule), rule.id);
        let may_manage = actor.require(Role::Operator).is_ok()
            && (actor.is_server_admin || !rule.is_about_server());
        let name = if may_manage {
            link("", format!("/alerts/rules/{id}"), rule.name)
        } else {
            view! { <strong>{rule.name}</strong> }.into_any()
        };
        let fault = rule
            .status
            .fault
            .map(|fault| view! { <p class="notice warn">{format::sentence(&fault)}</p> });
        let fired = rule.status.fired_at.map(|time_ms| view! { <a href=format!("/alerts?state=all&rule={id}")>"Fired " <Ago time_ms /></a> });
        let switch = if rule.enabled {
            button("", "off", id, "Turn off")
        } else {
            button("", "on", id, "Turn on")
        };
        view! {
            <tr id=format!("rule-{id}") class="rule">
                <td>{name} <small class="below">{whom} ": " {sentence}</small> {fault}</td>
                <td class="short">{if rule.enabled { badge("good", "On") } else { badge("idle", "Off") }}</td>
                <td class="short muted">{fired}</td>
                <td class="short">{may_manage.then_some(switch)}</td>
            </tr>
        }
    };
    let rows = match rules.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No rules">"A rule watches readings, and then alerts, notifies or switches."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Rule", "State", "Last fired", "Actions"]>{rows}</Table> }.into_any(),
    };
    Ok(framed(&asked, form("rules", "switch-rule", "card flush", rows)))
}
