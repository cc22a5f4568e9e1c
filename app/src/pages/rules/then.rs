//! The second half of the sentence: the alert, who is told, and commands.

use leptos::prelude::*;
use muster_model::{alert::Severity, notification::Channel, thing::ThingModel};

use super::{
    controls::{edit, line, property_words, words},
    when::properties,
};
use crate::{pages::alerts::pairs, served::Fields};

/// `own` are the models of the devices that the rule is for.
fn command(fields: &Fields, place: &str, all: &[ThingModel], own: &[&ThingModel]) -> Vec<AnyView> {
    let name = |part: &str| format!("{place}.{part}");
    let models = match fields.get(&name("device")).trim().split_once('.') {
        Some((key, _)) => all.iter().filter(|model| model.key == key).collect(),
        None => own.to_vec(),
    };
    let writable =
        Vec::from_iter(properties(&models).into_iter().filter(|(_, property)| property.writable));
    let mut choices = pairs(&[("", "choose…")]);
    choices.extend(writable.iter().map(|(name, property)| {
        (format!("set:{name}"), format!("set {}", property_words(name, property)))
    }));
    choices.extend(pairs(&[("call", "call a method")]));
    let mut parts = vec![
        fields.select(
            &name("onClear"),
            "Moment",
            pairs(&[("", "When it fires,"), ("on", "When it clears,")]),
        ),
        words("on"),
        fields.input(&name("device"), "Device to command", "devices", "the same device"),
        fields.select(&name("what"), "Command", choices),
    ];
    match fields.get(&name("what")) {
        "call" => parts.extend([
            fields.input(&name("method"), "Method", "methods", "name"),
            words("with"),
            fields.input(&name("params"), "Parameters", "text", "{}"),
        ]),
        what if what.starts_with("set:") => {
            let property = writable
                .iter()
                .find(|(name, _)| **name == what["set:".len()..])
                .map(|(_, property)| *property);
            parts.extend([words("to")].into_iter().chain(fields.value(
                place,
                "Value to set",
                property,
            )));
        }
        what if what.starts_with("withdraw:") => parts.push(words("is withdrawn")),
        _ => {}
    }
    parts.push(edit("remove", place, "Remove"));
    parts
}

pub fn section(
    fields: &Fields,
    all: &[ThingModel],
    own: &[&ThingModel],
    channels: &[Channel],
    is_admin: bool,
) -> AnyView {
    let mut severities = Vec::from_iter(
        Severity::ALL.map(|severity| (severity.name().to_owned(), severity.raising().to_owned())),
    );
    severities.extend(pairs(&[("", "raise no alert")]));
    let ticks =
        |prefix: &str| {
            Vec::from_iter(channels.iter().map(|channel| {
                fields.tick(&format!("{prefix}.{}", channel.id), &channel.name, false)
            }))
        };
    let mut first = vec![fields.select("severity", "Alert", severities)];
    first.push(match channels {
        [] if is_admin => view! { <small>"To notify someone, " <a href="/alerts/channels" target="_blank">"add a channel"</a> "."</small> }.into_any(),
        [] => view! { <small>"To notify someone, ask an admin to add a channel."</small> }.into_any(),
        _ => words("and notify"),
    });
    let mut lines = vec![line("alert", first.into_iter().chain(ticks("notify")).collect())];
    if fields.has("severity") && !channels.is_empty() {
        let mut parts = vec![words("If nobody acknowledges within")];
        parts.extend(
            fields
                .length("escalate", "Escalate after")
                .into_iter()
                .chain([words("also notify")])
                .chain(ticks("later")),
        );
        lines.push(line("escalation", parts));
    }
    for place in fields.numbered("do").into_iter().map(|number| format!("do.{number}")) {
        lines.push(line(&place, command(fields, &place, all, own)));
    }
    lines.push(line("add-command", vec![edit("add", "do", "Add a command")]));
    view! { <section id="then" class="card stack"><h2>"Then"</h2>{lines}</section> }.into_any()
}
