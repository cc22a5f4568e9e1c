//! Controls made from a product's writable properties. Each shows what the device has reported,
//! and a wish as pending until the device confirms it.

mod state;

use leptos::prelude::*;
use muster_model::{
    Json,
    command::CommandStatus,
    fleet::Device,
    people::Role,
    thing::{Property, PropertyType},
};
pub use state::Control;
use state::{SetDesired, WithdrawDesired};

use super::{options, outcome, submit};
use crate::{format, live::part, viewer::has_role};

#[component]
pub fn Controls(device: Memo<Device>, controls: Memo<Vec<Control>>) -> impl IntoView {
    let one = move |first: Control| {
        let control = part(controls, move |all| {
            all.iter().find(|control| control.name == first.name).unwrap_or(&first).clone()
        });
        view! { <ControlRow device control /> }
    };
    let key = move |control: &Control| {
        (
            device.with_untracked(Device::login),
            control.name.clone(),
            format!("{:?}", control.property),
        )
    };
    view! { <For each=move || { device.track(); controls.get() } key=key children=one /> }
}

#[component]
fn ControlRow(device: Memo<Device>, control: Memo<Control>) -> impl IntoView {
    let (set, withdraw) =
        (ServerAction::<SetDesired>::new(), ServerAction::<WithdrawDesired>::new());
    let Control { name, property, .. } = control.get_untracked();
    let label = format::property_label(&name, &property);
    let (login, name) =
        (StoredValue::new(device.with_untracked(Device::login)), StoredValue::new(name));
    let target = move || {
        view! {
            <input type="hidden" name="device" value=login.get_value() />
            <input type="hidden" name="property" value=name.get_value() />
        }
    };
    let may_command = has_role(Role::Operator);
    let is_locked = move || !may_command || device.with(|device| device.disabled);
    let is_pending = part(control, |control| control.pending.is_some());
    let input = match switch_positions(&property) {
        Some(positions) => switch(label.clone(), positions, control, set),
        None => entry(label.clone(), property, control, set),
    };
    let cancel = move || {
        (is_pending.get() && may_command).then(|| view! { <ActionForm action=withdraw>{target()}{submit(withdraw, "link", "Cancel")}</ActionForm> })
    };
    view! {
        <div class="control" class:pending=is_pending role="group" aria-label=label.clone()>
            <div class="about">
                <strong>{label.clone()}</strong>
                <span class="state" role="status">{move || control.with(|control| device.with(|device| describe(control, device)))}</span>
                {cancel}
            </div>
            <ActionForm action=set>
                <fieldset disabled=is_locked>{target()}{input}</fieldset>
            </ActionForm>
            {outcome(set, "")}
            {outcome(withdraw, "")}
        </div>
    }
    .into_any()
}

/// The values for off and on, if the property is a switch.
fn switch_positions(property: &Property) -> Option<[Json; 2]> {
    let named = |word: &str| {
        property
            .values
            .iter()
            .find(|value| value.eq_ignore_ascii_case(word))
            .map(|value| Json::from(value.as_str()))
    };
    match (property.kind, property.values.len()) {
        (PropertyType::Bool, _) => Some([false.into(), true.into()]),
        (PropertyType::Enum, 2) => [["off", "on"], ["closed", "open"]]
            .into_iter()
            .find_map(|[off, on]| Some([named(off)?, named(on)?])),
        _ => None,
    }
}

fn switch(
    label: String,
    [off, on]: [Json; 2],
    control: Memo<Control>,
    set: ServerAction<SetDesired>,
) -> AnyView {
    let [off_text, on_text] = [&off, &on].map(format::value);
    let is_on = part(control, move |control| control.shown() == Some(&on));
    let is_busy = move || {
        (set.pending().get() || control.with(|control| control.pending.is_some())).to_string()
    };
    view! {
        <input type="hidden" name="value" value=move || if is_on.get() { off_text.clone() } else { on_text.clone() } />
        <button type="submit" class="switch" role="switch" aria-label=label aria-checked=move || is_on.get().to_string() aria-busy=is_busy></button>
    }
    .into_any()
}

fn entry(
    label: String,
    property: Property,
    control: Memo<Control>,
    set: ServerAction<SetDesired>,
) -> AnyView {
    let shown = part(control, |control| match control.shown() {
        None => String::new(),
        Some(Json::String(text)) if control.property.kind != PropertyType::Json => text.clone(),
        Some(value) => value.to_string().trim_end_matches(".0").to_owned(),
    });
    let field = match property.kind {
        PropertyType::Enum => {
            let choices = move || {
                options(
                    property.values.iter().map(|value| (value.clone(), value.clone())),
                    &shown.get(),
                )
            };
            view! { <select name="value" aria-label=label>{choices}</select> }.into_any()
        }
        PropertyType::Float | PropertyType::Int => {
            let step = if property.kind == PropertyType::Int { "1" } else { "any" };
            let [min, max] =
                [property.min, property.max].map(|bound| bound.map(|bound| bound.to_string()));
            view! { <input name="value" type="number" required step=step min=min max=max aria-label=label value=shown /> }.into_any()
        }
        _ => view! { <input name="value" aria-label=label value=shown /> }.into_any(),
    };
    view! { {field} {submit(set, "", "Set")} }.into_any()
}

fn describe(control: &Control, device: &Device) -> String {
    let text = |value: &Json| format::reading_with_unit(value, &control.property);
    let now = control
        .reported
        .as_ref()
        .map_or_else(|| "Not reported yet".into(), |value| format!("Now {}", text(value)));
    match (&control.pending, &control.last) {
        (Some(wish), _) if device.disabled => {
            format!("Pending: {}. The device is disabled, so it is not sent", text(wish))
        }
        (Some(wish), Some((CommandStatus::Confirmed, _))) => {
            format!("Accepted: {}. Waiting for the device to report it", text(wish))
        }
        (Some(wish), Some((CommandStatus::Sent, _))) if device.online => {
            format!("Pending: {}. Sent, waiting for the device to confirm", text(wish))
        }
        (Some(wish), _) if device.online => {
            format!("Pending: {}. Waiting for the device to take it", text(wish))
        }
        (Some(wish), _) => {
            format!("Pending: {}. The device is offline, and gets it when it returns", text(wish))
        }
        (None, Some((CommandStatus::Confirmed, _))) => format!("{now} · Confirmed"),
        (None, Some((CommandStatus::Failed, error))) => format!(
            "{now} · The device refused{}",
            error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
        ),
        (None, Some((CommandStatus::Expired, _))) => format!("{now} · The last change expired"),
        (None, _) => now,
    }
}
