//! Controls made from a product's writable properties. Each shows what the device has reported,
//! and a wish as pending until the device confirms it.

mod state;

use leptos::prelude::*;
use muster_model::{
    Json,
    command::CommandStatus,
    fleet::Device,
    thing::{Property, PropertyType},
};
pub use state::Control;
use state::{SetDesired, WithdrawDesired};

use super::{Post, PostForm, options, outcome, submit, submit_on_change};
use crate::{format, live::part, viewer};

const PATIENCE_MS: u32 = 8_000;

#[component]
pub fn Controls(
    device: Memo<Device>,
    controls: Memo<Vec<Control>>,
    /// For numbers that have a range.
    #[prop(optional)]
    sliders: bool,
) -> impl IntoView {
    let one = move |first: Control| {
        let control = part(controls, move |all| {
            all.iter().find(|control| control.name == first.name).unwrap_or(&first).clone()
        });
        view! { <ControlRow device control sliders /> }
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
fn ControlRow(device: Memo<Device>, control: Memo<Control>, sliders: bool) -> impl IntoView {
    let (set, withdraw) =
        (Post::<SetDesired>::giving_up_after(PATIENCE_MS), Post::<WithdrawDesired>::new());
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
    let may_command = viewer::may_command();
    let is_locked = move || !may_command || device.with(|device| device.disabled);
    let is_pending = part(control, |control| control.pending.is_some());
    let input = match (property.switch_positions(), property.min.zip(property.max)) {
        (Some(positions), _) => switch(label.clone(), positions, control, set),
        (None, Some(range)) if sliders => slider(label.clone(), range, control, set),
        _ => entry(label.clone(), property, control, set),
    };
    let cancel = move || {
        (is_pending.get() && may_command).then(|| view! { <PostForm action=withdraw>{target()}{submit(withdraw, "link", "Cancel")}</PostForm> })
    };
    view! {
        <div class="control" class:pending=is_pending role="group" aria-label=label.clone()>
            <div class="about">
                <strong>{label.clone()}</strong>
                <span class="state" role="status">{move || control.with(|control| device.with(|device| describe(control, device)))}</span>
                {cancel}
            </div>
            <PostForm action=set>
                <fieldset disabled=is_locked>{target()}{input}</fieldset>
            </PostForm>
            {outcome(set, "")}
            {outcome(withdraw, "")}
        </div>
    }
    .into_any()
}

/// Letting go sends the value. Afterwards the slider shows what the server has, so also if that failed.
fn slider(
    label: String,
    (min, max): (f64, f64),
    control: Memo<Control>,
    set: Post<SetDesired>,
) -> AnyView {
    let moved = RwSignal::new(None::<String>);
    let shown = part(control, |control| control.shown().map(format::value).unwrap_or_default());
    Effect::new(move || shown.with(|_| moved.set(None)));
    Effect::new(move || {
        set.answer.with(|answer| {
            answer.iter().filter(|answer| answer.is_err()).for_each(|_| moved.set(None))
        })
    });
    let value = move || moved.get().unwrap_or_else(|| shown.get());
    let step = match control.with_untracked(|control| control.property.kind) {
        PropertyType::Int => 1.0,
        _ => 10_f64.powf(((max - min) / 20.0).log10().floor()) / 2.0,
    };
    let [min, max, step] = [min, max, step].map(format::number);
    view! {
        <input type="range" name="value" min=min max=max step=step aria-label=label value=shown prop:value=value
            on:input=move |event| moved.set(Some(event_target_value(&event))) on:change=submit_on_change />
        <output aria-hidden="true">{value}</output>
        <noscript><button type="submit">"Set"</button></noscript>
    }
    .into_any()
}

fn switch(
    label: String,
    [off, on]: [Json; 2],
    control: Memo<Control>,
    set: Post<SetDesired>,
) -> AnyView {
    let [off_text, on_text] = [&off, &on].map(format::value);
    let is_on = part(control, move |control| control.shown() == Some(&on));
    let is_busy = move || {
        (set.pending.get() || control.with(|control| control.pending.is_some())).to_string()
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
    set: Post<SetDesired>,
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
