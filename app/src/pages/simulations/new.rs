//! The form that starts a run.

use leptos::prelude::*;
use muster_model::{
    JsonObject, Problem, excerpt, limits,
    people::Role,
    simulation::{Profiles, SimulationRequest, SinkKind},
};
use serde_json::json;

use super::{path_of, sink_name};
use crate::{
    components::{Empty, Field, Toggle, hidden, links, options},
    error::AppError,
    format,
    pages::alerts::pairs,
    served::{Asked, Fields, Typed, form},
    server::{all_products, continue_at, parse_json, signed_in},
};

const FLEET: &str = "fleet";
const SHARES: [(&str, &str); 3] = [
    ("dropouts", "Dropouts, % of time"),
    ("bad_clocks", "Bad clocks, % of devices"),
    ("repeats", "Repeats, % of records"),
];
const SPEEDS: [(&str, &str); 5] = [
    ("", "Flat out, or with the clock if live"),
    ("0", "Flat out"),
    ("1", "With the clock"),
    ("60", "An hour in a minute"),
    ("3600", "An hour in a second"),
];

#[server(prefix = "/ui", endpoint = "served/start-simulation")]
async fn start_simulation(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    let run = platform.start_simulation(&actor, read(&Fields(typed))?).await?;
    Ok(continue_at(path_of(&run.process_id)))
}

fn read(fields: &Fields) -> Result<SimulationRequest, Problem> {
    let profiles = match fields.get("profiles") {
        "" => None,
        "seed" => Some(Profiles::Seed),
        "devices" => Some(Profiles::Devices),
        "table" => Some(Profiles::Table {
            table: fields.get("table").trim().into(),
            id_column: fields.text("id_column"),
        }),
        other => return Err(Problem::invalid(format!("profiles cannot be {}", excerpt(other)))),
    };
    Ok(SimulationRequest {
        process_id: fields.get("id").trim().into(),
        process_type: fields.get("type").into(),
        hours: fields.parsed("hours")?.unwrap_or_default(),
        twins: fields.parsed("twins")?,
        seed: fields.parsed("seed")?,
        start: fields.text("start"),
        tick_seconds: fields.parsed("tick_seconds")?,
        speed: fields.parsed("speed")?,
        settings: read_settings(fields)?,
        product: fields.text("product"),
        profiles,
        warmer: fields.text("warmer"),
        executor: fields.get("executor").split_whitespace().map(String::from).collect(),
        sink: fields.choice("sink")?,
        ..SimulationRequest::default()
    })
}

fn read_settings(fields: &Fields) -> Result<JsonObject, Problem> {
    let (mut settings, mut faults) = (JsonObject::new(), JsonObject::new());
    for (name, _) in SHARES {
        faults.extend(
            fields.parsed::<f64>(name)?.map(|percent| (name.into(), json!(percent / 100.0))),
        );
    }
    match (fields.parsed::<f64>("outage_after")?, fields.parsed::<f64>("outage_minutes")?) {
        (after, Some(minutes)) => {
            faults.insert(
                "gateway_outage".into(),
                json!({"after_hours": after.unwrap_or(0.0) / 60.0, "hours": minutes / 60.0}),
            );
        }
        (Some(_), None) => return Err(Problem::invalid("say how long the gateway outage lasts")),
        (None, None) => {}
    }
    settings.extend((!faults.is_empty()).then(|| ("faults".into(), faults.into())));
    let mut firmware = JsonObject::new();
    for name in ["version", "bad_version"] {
        firmware.extend(fields.text(name).map(|version| (name.into(), version.into())));
    }
    for name in ["failures", "disappearances"] {
        firmware.extend(
            fields.parsed::<f64>(name)?.map(|percent| (name.into(), json!(percent / 100.0))),
        );
    }
    settings.extend((!firmware.is_empty()).then(|| ("firmware".into(), firmware.into())));
    match fields.text("shapes") {
        Some(text) => _ = settings.insert("properties".into(), parse_json("the shapes", &text)?),
        None => settings.extend(
            fields
                .text("settings")
                .map(|text| parse_json::<JsonObject>("the settings", &text))
                .transpose()?
                .unwrap_or_default(),
        ),
    }
    Ok(settings)
}

fn number(
    label: &'static str,
    name: &'static str,
    value: &'static str,
    step: &'static str,
    most: usize,
) -> AnyView {
    view! { <Field label><input name=name type="number" min="0" max=most step=step value=value /></Field> }.into_any()
}

fn fleet_fields() -> AnyView {
    let hint = r#"As JSON, such as {"temperature": {"mean": 30, "swing": 6}}. Numbers that are left out are guessed from their unit and bounds."#;
    view! {
        <Toggle summary="Faults">
            <div class="stack">
                <div class="row">{SHARES.map(|(name, label)| number(label, name, "", "any", 100))}</div>
                <div class="row">
                    {number("Gateway outage after, minutes", "outage_after", "", "any", 1_000_000)}
                    {number("Gateway outage lasts, minutes", "outage_minutes", "", "any", 1_000_000)}
                </div>
            </div>
        </Toggle>
        <Toggle summary="Firmware">
            <div class="stack">
                <div class="row">
                    <Field label="Version at first"><input name="version" placeholder="1.0.0" autocomplete="off" /></Field>
                    <Field label="Bad version"><input name="bad_version" placeholder="Any" autocomplete="off" /></Field>
                </div>
                <div class="row">
                    {number("Updates to it that fail, %", "failures", "", "any", 100)}
                    {number("That never come back, %", "disappearances", "", "any", 100)}
                </div>
            </div>
        </Toggle>
        <Toggle summary="Shapes of the readings"><Field label="Shapes" hint><textarea name="shapes" rows="3" spellcheck="false"></textarea></Field></Toggle>
    }
    .into_any()
}

fn further_fields(Asked { platform, actor, .. }: &Asked) -> AnyView {
    let has_tables = platform.has_profile_database(actor);
    let sources = [("seed", "The seed"), ("devices", "Your real devices"), ("table", "A table")];
    let table = has_tables.then(|| {
        view! { <Field label="Table"><input name="table" autocomplete="off" /></Field> <Field label="Its id column"><input name="id_column" placeholder="user_id" autocomplete="off" /></Field> }
    });
    let services = actor.require(Role::Admin).is_ok().then(|| {
        view! {
            <Toggle summary="Outside services"><div class="stack">
            <Field label="State warmer" hint="A URL that answers with a twin's first state."><input name="warmer" type="url" autocomplete="off" /></Field>
            <Field label="Intent executor" hint="One URL on each line. They are called in order for each intent."><textarea name="executor" rows="2" spellcheck="false"></textarea></Field>
            </div></Toggle>
        }
    });
    let sources = options(pairs(&sources[..if has_tables { 3 } else { 2 }]), "");
    view! {
        <Toggle summary="Time, seed and profiles">
            <div class="stack">
                <div class="row">
                    <Field label="Pace"><select name="speed">{options(pairs(&SPEEDS), "")}</select></Field>
                    <Field label="Tick, seconds"><input name="tick_seconds" type="number" min="1" max="86400" placeholder="3600, or 10 if live" /></Field>
                </div>
                <div class="row">
                    <Field label="Starts, in UTC"><input name="start" type="datetime-local" /></Field>
                    {number("Seed", "seed", "1", "1", u32::MAX as usize)}
                </div>
                <div class="row"><Field label="Profiles from"><select name="profiles">{sources}</select></Field>{table}</div>
            </div>
        </Toggle>
        {services}
    }
    .into_any()
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    actor.require(Role::Operator)?;
    let (types, wanted) =
        (platform.process_types(actor)?, fields.text("type").unwrap_or(FLEET.into()));
    let chosen = types
        .iter()
        .find(|known| known.name == wanted)
        .ok_or_else(|| Problem::not_found("process", &wanted))?;
    let tabs = types.iter().map(|known| {
        (format!("/simulations/new?type={}", known.name), known.name.into(), known == chosen)
    });
    let is_fleet = chosen.name == FLEET;
    let products = all_products(platform, actor)
        .await?
        .into_iter()
        .filter(|model| !model.properties.is_empty());
    let products = Vec::from_iter(products.map(|model| {
        (model.key.clone(), if model.name.is_empty() { model.key } else { model.name })
    }));
    let lacks_product = is_fleet && products.is_empty();
    let sinks =
        platform.sinks_for(actor).into_iter().filter(|sink| is_fleet || !sink.makes_devices());
    let sinks = options(
        sinks.map(|sink| (format::api_name(sink), sink_name(sink).into())),
        &format::api_name(SinkKind::Mqtt),
    );
    let own = match chosen.name {
        FLEET => fleet_fields(),
        "household" => ().into_any(),
        _ => view! { <Field label="Settings" hint="As JSON."><textarea name="settings" rows="3" spellcheck="false"></textarea></Field> }.into_any(),
    };
    let content = view! {
        {hidden("type", chosen.name)}
        <p class="muted">{format::sentence(chosen.description)}</p>
        <Field label="Name" hint="Letters, digits and dashes. A run of this name that has ended is removed, with what it made.">
            <input name="id" required maxlength=limits::NAME_CHARS autocomplete="off" />
        </Field>
        {is_fleet.then(|| view! { <Field label="Product"><select name="product">{options(products, "")}</select></Field> })}
        <div class="row">
            <Field label="Twins"><input name="twins" type="number" min="1" max=limits::TWINS placeholder="100, or one for each profile" /></Field>
            {number("Hours", "hours", "24", "any", limits::SIMULATED_HOURS as usize)}
        </div>
        <Field label="Goes to"><select name="sink">{sinks}</select></Field>
        {own}
        {further_fields(&asked)}
        <div class="actions"><button type="submit" class="primary">"Start"</button><a class="button" href="/simulations">"Cancel"</a></div>
    };
    let content = match lacks_product {
        true => view! { <div class="card"><Empty title="No product to simulate">"A fleet is made from a thing model. " <a href="/products/new">"Create a product"</a> " with some properties first."</Empty></div> }.into_any(),
        false => form(format!("start-{}", chosen.name), "start-simulation", "card stack narrow", content),
    };
    let page = view! { <div class="page-head"><h1>"New simulation"</h1></div> {links("tabs", "Process", tabs.collect())} {content} };
    Ok(("New simulation".into(), page.into_any()))
}
