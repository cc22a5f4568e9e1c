//! The inputs that stand between the words of the sentence.

use leptos::prelude::*;
use muster_model::thing::{Property, PropertyType};

use super::fields::UNITS;
use crate::{
    components::options,
    format,
    pages::alerts::pairs,
    served::{Fields, select},
};

pub fn words(text: impl Into<String>) -> AnyView {
    view! { <span>{text.into()}</span> }.into_any()
}

/// With its name too where that differs, since rules and alerts are worded with names.
pub fn property_words(name: &str, property: &Property) -> String {
    match format::property_label(name, property) {
        label if label.eq_ignore_ascii_case(name) => label,
        label => format!("{label} ({name})"),
    }
}

pub fn line(id: impl Into<String>, parts: Vec<AnyView>) -> AnyView {
    view! { <div id=id.into() class="line">{parts}</div> }.into_any()
}

/// A button that changes the draft.
pub fn edit(deed: &'static str, what: &str, label: &'static str) -> AnyView {
    view! { <button type="submit" class="link" name=deed value=what.to_owned() formnovalidate>{label}</button> }.into_any()
}

impl Fields {
    /// A change redraws the form. A saved choice that is no longer on offer stays, so that it is not changed unseen.
    pub(super) fn select(
        &self,
        name: &str,
        label: &str,
        mut choices: Vec<(String, String)>,
    ) -> AnyView {
        let chosen = self.get(name);
        if !chosen.is_empty() && !choices.iter().any(|(value, _)| value == chosen) {
            let name = chosen.split_once(':').map_or(chosen, |(_, name)| name);
            choices.push((chosen.into(), format!("{name} (not found here)")));
        }
        select(name, label, choices, chosen)
    }

    pub(super) fn input(
        &self,
        name: &str,
        label: &str,
        class: &'static str,
        placeholder: &'static str,
    ) -> AnyView {
        let (kind, list) = (
            if class == "time" { "time" } else { "text" },
            matches!(class, "devices" | "events" | "methods").then_some(class),
        );
        view! {
            <input type=kind name=name.to_owned() aria-label=label.to_owned() class=class value=self.get(name).to_owned() placeholder=placeholder
                list=list autocomplete="off" autocapitalize="none" data-submits=(class == "devices").then_some("") />
        }
        .into_any()
    }

    pub(super) fn length(&self, name: &str, label: &str) -> [AnyView; 2] {
        let unit = format!("{name}.unit");
        let choices = options(pairs(&UNITS), self.get(&unit));
        let units =
            view! { <select name=unit aria-label=format!("{label}, unit")>{choices}</select> };
        [self.input(name, label, "amount", "0"), units.into_any()]
    }

    pub(super) fn tick(&self, name: &str, label: &str, redraws: bool) -> AnyView {
        let input = view! { <input type="checkbox" name=name.to_owned() checked=self.has(name) data-submits=redraws.then_some("") /> };
        view! { <label id=format!("tick-{name}") class="check">{input} {label.to_owned()}</label> }
            .into_any()
    }

    /// In the property's own terms, with how `fields.rs` is to read it.
    pub(super) fn value(
        &self,
        place: &str,
        label: &str,
        property: Option<&Property>,
    ) -> Vec<AnyView> {
        let name = format!("{place}.value");
        let choose = |choices: Vec<(String, String)>| {
            let choices = options(choices, self.get(&name));
            view! { <select name=name.clone() aria-label=label.to_owned()>{choices}</select> }
                .into_any()
        };
        let (kind, input) = match property.map(|property| (property.kind, property)) {
            Some((PropertyType::Bool, property)) => (
                "bool",
                choose(
                    [true, false]
                        .map(|state| (state.to_string(), format::reading(&state.into(), property)))
                        .into(),
                ),
            ),
            Some((PropertyType::Enum, property)) => (
                "text",
                choose(
                    property.values.iter().map(|value| (value.clone(), value.clone())).collect(),
                ),
            ),
            Some((PropertyType::String, _)) => ("text", self.input(&name, label, "text", "")),
            Some((PropertyType::Float | PropertyType::Int, _)) => {
                ("number", self.input(&name, label, "amount", ""))
            }
            None if !self.has(&format!("{place}.json")) => return Vec::new(),
            _ => ("json", self.input(&format!("{place}.json"), label, "text", "JSON")),
        };
        let how = view! { <input type="hidden" name=format!("{place}.type") value=kind /> };
        [input, how.into_any()]
            .into_iter()
            .chain(property.and_then(|property| property.unit.clone()).map(words))
            .collect()
    }
}
