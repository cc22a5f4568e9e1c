//! The first half of the sentence: conditions, a schedule, a hold and active hours.

use leptos::prelude::*;
use muster_model::{
    rule::{Day, Figure, Measure},
    thing::{Property, ThingModel},
};

use super::controls::{edit, line, property_words, words};
use crate::{
    format::api_name,
    pages::alerts::pairs,
    served::{Fields, select},
};

const TESTS: [(&str, &str); 4] =
    [("above", "is above"), ("below", "is below"), ("outside", "is outside"), ("equals", "equals")];

/// Of each name, the first.
pub fn properties<'a>(models: &[&'a ThingModel]) -> Vec<(&'a String, &'a Property)> {
    let mut seen = std::collections::HashSet::new();
    models
        .iter()
        .flat_map(|model| &model.properties)
        .filter(|(name, _)| seen.insert(*name))
        .collect()
}

fn subjects(properties: &[(&String, &Property)], is_server_admin: bool) -> Vec<(String, String)> {
    let mut choices = pairs(&[("", "choose…")]);
    choices.extend(
        properties
            .iter()
            .map(|(name, property)| (format!("property:{name}"), property_words(name, property))),
    );
    choices.extend(pairs(&[
        ("event", "an event is reported"),
        ("offline", "the device is offline"),
        ("silent", "nothing has been heard"),
    ]));
    let figures =
        Figure::ALL.into_iter().filter(|figure| is_server_admin || !figure.is_of_server());
    choices.extend(
        figures.map(|figure| (format!("watch:{}", api_name(figure)), figure.words().into())),
    );
    choices
}

fn comparison(
    fields: &Fields,
    place: &str,
    property: Option<&Property>,
    may_equal: bool,
) -> Vec<AnyView> {
    let name = |part: &str| format!("{place}.{part}");
    let tests = if may_equal { &TESTS[..] } else { &TESTS[..3] };
    let test = tests
        .iter()
        .map(|(test, _)| *test)
        .find(|test| *test == fields.get(&name("test")))
        .unwrap_or("above");
    let amount = |part: &str, label: &str, placeholder| {
        fields.input(&name(part), label, "amount", placeholder)
    };
    let mut parts = vec![select(&name("test"), "Comparison", pairs(tests), test)];
    match test {
        "equals" => {
            return parts.into_iter().chain(fields.value(place, "Value", property)).collect();
        }
        "outside" => parts.extend([
            amount("below", "Lower end", ""),
            words("to"),
            amount("above", "Upper end", ""),
        ]),
        _ => parts.push(amount("limit", "Threshold", "")),
    }
    parts.extend(property.and_then(|property| property.unit.clone()).map(words));
    let mut clearing = vec![words("and clears")];
    if test != "above" {
        clearing.extend([words("above"), amount("clearAbove", "Clears above", "same")]);
    }
    if test != "below" {
        clearing.extend([
            words(if test == "above" { "below" } else { "and below" }),
            amount("clearBelow", "Clears below", "same"),
        ]);
    }
    parts.push(view! { <span id=name("clearing") class="line muted">{clearing}</span> }.into_any());
    parts
}

fn condition(fields: &Fields, place: &str, properties: &[(&String, &Property)]) -> Vec<AnyView> {
    let name = |part: &str| format!("{place}.{part}");
    let what = fields.get(&name("what"));
    match what.split_once(':').unwrap_or((what, "")) {
        ("event", _) => {
            vec![words("of the type"), fields.input(&name("event"), "Event type", "events", "")]
        }
        ("silent", _) => {
            [words("for")].into_iter().chain(fields.length(&name("length"), "Silence")).collect()
        }
        ("watch", _) => comparison(fields, place, None, false),
        ("property", chosen) => {
            let property =
                properties.iter().find(|(name, _)| *name == chosen).map(|(_, property)| *property);
            // Through the API a bool can be measured too, as 0 or 1.
            let is_measured = fields.has(&name("measure"));
            let is_bool =
                |property: &Property| property.kind == muster_model::thing::PropertyType::Bool;
            if property.is_some_and(|property| {
                !(property.kind.is_number() || is_bool(property) && is_measured)
            }) {
                let test = view! { <input type="hidden" name=name("is") value="on" /> };
                return [words("is"), test.into_any()]
                    .into_iter()
                    .chain(fields.value(place, "Value", property))
                    .collect();
            }
            let mut measures = pairs(&[("", "now")]);
            measures.extend(
                Measure::ALL
                    .map(|measure| (api_name(measure), format!("as its {}", measure.words()))),
            );
            let (mut parts, measure) = (
                vec![fields.select(&name("measure"), "Measure", measures)],
                fields.get(&name("measure")),
            );
            if !measure.is_empty() {
                parts.extend(
                    [words("over")].into_iter().chain(fields.length(&name("length"), "Window")),
                );
            }
            parts.extend(comparison(
                fields,
                place,
                property.filter(|_| measure != "count"),
                measure.is_empty(),
            ));
            parts
        }
        _ => Vec::new(),
    }
}

fn days_and_zone(fields: &Fields) -> AnyView {
    let mut parts = vec![words("on")];
    parts.extend(
        Day::ALL.map(|day| fields.tick(&format!("day.{}", day as i64), &format!("{day:?}"), false)),
    );
    parts.extend([words("in"), fields.input("zone", "Time zone", "text", "UTC")]);
    line("days", parts)
}

pub fn section(fields: &Fields, models: &[&ThingModel], is_server_admin: bool) -> AnyView {
    let (is_scheduled, properties, numbers) =
        (fields.get("trigger") == "schedule", properties(models), fields.numbered("if"));
    let mut trigger = vec![fields.select(
        "trigger",
        "Trigger",
        pairs(&[("", "Whenever"), ("schedule", "On a schedule")]),
    )];
    if is_scheduled {
        trigger.extend([words("at"), fields.input("at", "Time", "time", "")]);
    }
    if numbers.len() > 1 {
        trigger.push(fields.select(
            "match",
            "Match",
            pairs(&[("all", "all of these hold"), ("any", "any of these holds")]),
        ));
    }
    let mut lines = vec![line("trigger", trigger)];
    lines.extend(is_scheduled.then(|| days_and_zone(fields)));
    for (order, number) in numbers.iter().enumerate() {
        let place = format!("if.{number}");
        let joint = if order == 0 {
            is_scheduled.then_some("if")
        } else {
            Some(if fields.get("match") == "any" { "or" } else { "and" })
        };
        let mut parts = Vec::from_iter(joint.map(words));
        parts.push(fields.select(
            &format!("{place}.what"),
            "Watch",
            subjects(&properties, is_server_admin),
        ));
        parts.extend(condition(fields, &place, &properties));
        parts.extend((is_scheduled || numbers.len() > 1).then(|| edit("remove", &place, "Remove")));
        lines.push(line(place, parts));
    }
    let is_event = |number: &i64| fields.get(&format!("if.{number}.what")) == "event";
    let is_moment = if fields.get("match") == "any" {
        numbers.iter().all(is_event)
    } else {
        numbers.iter().any(is_event)
    };
    if !is_scheduled && !is_moment {
        lines.push(line(
            "hold",
            [words("for")].into_iter().chain(fields.length("for", "Held for")).collect(),
        ));
    }
    let mut more = vec![edit("add", "if", "Add a condition")];
    more.extend((!is_scheduled).then(|| fields.tick("hours", "Only in certain hours", true)));
    lines.push(line("add-condition", more));
    if fields.has("hours") && !is_scheduled {
        let hours = vec![
            words("from"),
            fields.input("from", "From", "time", ""),
            words("to"),
            fields.input("to", "To", "time", ""),
        ];
        lines.extend([line("hours", hours), days_and_zone(fields)]);
    }
    view! { <section id="when" class="card stack"><h2>"When"</h2>{lines}</section> }.into_any()
}
