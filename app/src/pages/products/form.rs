//! A thing model as form fields.

use leptos::prelude::*;
use muster_model::thing::{Property, PropertyType, ThingModel};
use serde::{Deserialize, Serialize};

use crate::components::{Field, Toggle, checkbox, options};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelForm {
    key: String,
    name: String,
    properties: Vec<PropertyForm>,
    /// The properties that the form started with, to tell one that was removed from one learnt since.
    started_with: String,
    time_zone: String,
    offline_after_seconds: u32,
    trust_clock: bool,
    ack_all: bool,
    require_signature: bool,
    learn: bool,
    raw_days: String,
    minute_days: String,
    hour_days: String,
    day_days: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PropertyForm {
    name: String,
    kind: PropertyType,
    label: String,
    unit: String,
    min: String,
    max: String,
    scale: String,
    offset: String,
    values: String,
    aliases: String,
    writable: bool,
    persistent: bool,
}

impl PropertyForm {
    fn of((name, property): (&String, &Property)) -> Self {
        let [min, max, scale, offset] =
            [property.min, property.max, property.scale, property.offset]
                .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
        let [label, unit] =
            [&property.label, &property.unit].map(|text| text.clone().unwrap_or_default());
        let Property { kind, writable, persistent, .. } = *property;
        let (values, aliases) = (property.values.join(", "), property.aliases.join(", "));
        Self {
            name: name.clone(),
            kind,
            label,
            unit,
            min,
            max,
            scale,
            offset,
            values,
            aliases,
            writable,
            persistent,
        }
    }
}

#[cfg(feature = "ssr")]
mod reading {
    use muster_model::{Problem, excerpt, rollup::Retention};

    use super::*;
    use crate::server::{comma_list, given, whole_number};

    impl ModelForm {
        /// Events and methods, which the form does not show, stay as they were.
        pub fn applied_to(self, before: ThingModel) -> Result<ThingModel, Problem> {
            let Self {
                offline_after_seconds, trust_clock, ack_all, require_signature, learn, ..
            } = self;
            let mut model = ThingModel {
                key: self.key.trim().into(),
                name: self.name.trim().into(),
                properties: Default::default(),
                time_zone: given(self.time_zone),
                offline_after_seconds,
                trust_clock,
                ack_all,
                require_signature,
                learn,
                retention: Some(Retention {
                    raw_days: whole_number("a retention", self.raw_days)?,
                    minute_days: whole_number("a retention", self.minute_days)?,
                    hour_days: whole_number("a retention", self.hour_days)?,
                    day_days: whole_number("a retention", self.day_days)?,
                }),
                ..before
            };
            for row in self.properties.into_iter().filter(|row| *row != PropertyForm::default()) {
                let name = row.name.trim().to_owned();
                let property = row.read(before.properties.get(&name))?;
                if model.properties.insert(name.clone(), property).is_some() {
                    return Err(Problem::invalid(format!(
                        "{} names more than one property",
                        excerpt(&name)
                    )));
                }
            }
            let started_with = comma_list(&self.started_with);
            for (name, property) in
                before.properties.into_iter().filter(|(name, _)| !started_with.contains(name))
            {
                model.properties.entry(name).or_insert(property);
            }
            Ok(model)
        }
    }

    impl PropertyForm {
        fn read(self, before: Option<&Property>) -> Result<Property, Problem> {
            let number = |what: &str, text: String| {
                let refuse = || {
                    Problem::invalid(format!(
                        "the {what} of {} is not a number",
                        excerpt(&self.name)
                    ))
                };
                let text = given(text).filter(|_| self.kind.is_number());
                text.map(|text| {
                    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(refuse)
                })
                .transpose()
            };
            let values = match before {
                _ if self.kind != PropertyType::Enum => Vec::new(),
                // Untouched, so that a value which holds a comma survives.
                Some(before) if before.values.join(", ") == self.values => before.values.clone(),
                _ => comma_list(&self.values),
            };
            Ok(Property {
                kind: self.kind,
                label: given(self.label),
                unit: given(self.unit),
                min: number("minimum", self.min)?,
                max: number("maximum", self.max)?,
                scale: number("scale", self.scale)?,
                offset: number("offset", self.offset)?,
                values,
                aliases: comma_list(&self.aliases),
                writable: self.writable,
                persistent: self.persistent,
            })
        }
    }
}

#[component]
pub fn ModelFields(model: ThingModel, is_new: bool) -> impl IntoView {
    // The empty row at the end is how a page with no wasm adds a property.
    let rows = model.properties.iter().map(PropertyForm::of).chain([PropertyForm::default()]);
    let rows = RwSignal::new(rows.enumerate().collect::<Vec<_>>());
    let started_with = model.properties.keys().cloned().collect::<Vec<_>>().join(",");
    let next_place = StoredValue::new(model.properties.len());
    let add = move |_| {
        next_place.update_value(|place| *place += 1);
        rows.update(|rows| rows.push((next_place.get_value(), PropertyForm::default())));
    };
    let row = move |(place, form): (usize, PropertyForm)| {
        property_fields(place, form, move || {
            rows.update(|rows| rows.retain(|(kept, _)| *kept != place))
        })
    };
    let ThingModel {
        key,
        name,
        time_zone,
        offline_after_seconds,
        trust_clock,
        ack_all,
        require_signature,
        learn,
        retention,
        ..
    } = model;
    let retention = retention.unwrap_or_default();
    let days = |label, name: &'static str, usual: &'static str, days: Option<u32>| {
        view! { <Field label><input name=name type="number" min="1" placeholder=usual value=days /></Field> }
    };
    view! {
        <div class="card row">
            <Field label="Name" hint="Any text.">
                <input name="form[name]" value=name placeholder="Thermostat" />
            </Field>
            <Field label="Key" hint="Part of its topics, and never changes: letters, digits, underscores and hyphens.">
                <input name="form[key]" value=key required readonly=!is_new autocapitalize="none" placeholder="thermo" />
            </Field>
        </div>
        <section class="card stack">
            <h2>"Properties"</h2>
            <input type="hidden" name="form[started_with]" value=started_with />
            <For each=move || rows.get() key=|(place, _)| *place children=row />
            <div class="actions"><button type="button" class="needs-wasm" on:click=add>"Add a property"</button></div>
        </section>
        <section class="card stack">
            <h2>"Behaviour"</h2>
            <div class="row">
                <Field label="Offline after" hint="Seconds of silence.">
                    <input name="form[offline_after_seconds]" type="number" min="1" required value=offline_after_seconds />
                </Field>
                <Field label="Time zone" hint="For timestamps with no offset, such as Europe/Berlin.">
                    <input name="form[time_zone]" value=time_zone />
                </Field>
            </div>
            {checkbox("form[trust_clock]", "Trust the devices' clocks", trust_clock)}
            {checkbox("form[learn]", "Add properties that devices report to the model", learn)}
            {checkbox("form[ack_all]", "Answer every report on data/reply", ack_all)}
            {checkbox("form[require_signature]", "Accept only signed passwords", require_signature)}
        </section>
        <section class="card stack">
            <h2>"Days that history is kept"</h2>
            <div class="row">
                {days("Readings", "form[raw_days]", "The server's", retention.raw_days)}
                {days("By the minute", "form[minute_days]", "90", retention.minute_days)}
                {days("By the hour", "form[hour_days]", "730", retention.hour_days)}
                {days("By the day", "form[day_days]", "3650", retention.day_days)}
            </div>
            <small>"A shorter time deletes what is older, for good."</small>
        </section>
    }
    .into_any()
}

fn property_fields(
    place: usize,
    form: PropertyForm,
    remove: impl Fn() + 'static + Send,
) -> AnyView {
    let field = move |name: &str| format!("form[properties][{place}][{name}]");
    let text = move |label: &'static str, name: &'static str, value: String| view! { <Field label><input name=field(name) value=value autocapitalize="none" /></Field> };
    let number = move |label: &'static str, name: &'static str, value: String| view! { <Field label><input name=field(name) value=value type="number" step="any" /></Field> };
    let kinds = options(
        PropertyType::ALL.map(|kind| (kind.name().into(), kind.name().into())),
        form.kind.name(),
    );
    view! {
        <div class="property" role="group" aria-label=format!("Property {}", place + 1)>
            <div class="row">
                {text("Property name", "name", form.name)}
                <Field label="Type"><select name=field("kind")>{kinds}</select></Field>
                <div class="unless-enum">{text("Unit", "unit", form.unit)}</div>
                <div class="if-enum">{text("Values, with commas", "values", form.values)}</div>
                {checkbox(field("writable"), "Writable", form.writable)}
                <button type="button" class="link needs-wasm" on:click=move |_| remove()>"Remove"</button>
            </div>
            <Toggle summary="Label, range, scaling and aliases">
                <div class="row">
                    {text("Label", "label", form.label)}
                    {text("Aliases, with commas", "aliases", form.aliases)}
                    {checkbox(field("persistent"), "Keep its desired value once met", form.persistent)}
                </div>
                <div class="row if-number">
                    {number("Minimum", "min", form.min)}
                    {number("Maximum", "max", form.max)}
                    {number("Scale", "scale", form.scale)}
                    {number("Offset", "offset", form.offset)}
                </div>
            </Toggle>
        </div>
    }
    .into_any()
}
