//! Mappings: the list, and making one.

pub mod editor;
mod messages;

use leptos::prelude::*;
use muster_model::{
    Problem,
    mapping::{Definition, Mapping, NewMapping},
};
use serde_json::json;

use crate::{
    components::{Empty, Field, Table, link, options},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, form},
    server::{Logins, Visit, broker_host, show_once, signed_in},
};

fn broker_address() -> Result<(String, u16), Problem> {
    let site = Visit::current()?.site;
    Ok((broker_host()?, site.mappings_port.unwrap_or(site.mqtt.port)))
}

/// What to enter in the devices, as the answer of the server function that is running.
fn show_login(mapping: &Mapping, password: &str) -> Result<String, Problem> {
    let (site, login) = (Visit::current()?.site, &mapping.login);
    let (host, port) = broker_address()?;
    let caveat = match site.replaces_client_ids && site.mappings_port.is_none() {
        true => {
            "\nOn this port Mosquitto takes one connection for a login. For several, open its listener for mappings, and set --public-mappings-port."
        }
        false => "",
    };
    let text = match site.logins {
        Logins::Foreign => format!(
            "Muster does not manage this broker's accounts, so the devices keep their own. Open {} to see what they send.",
            mapping.name
        ),
        _ => format!(
            "Enter these in each device. The password is not shown again.\nHost: {host}\nPort: {port}\nUser: {login}\nPassword: {password}{caveat}"
        ),
    };
    show_once(
        "The mapping's login",
        path_of(mapping.id),
        || view! { <p class="lines">{text.clone()}</p> },
    );
    Ok(text)
}

fn path_of(id: i64) -> String {
    format!("/mappings/{id}")
}

/// Takes every member of what is published on `topic`, or the whole of it where that names the property.
fn plain_definition(topic: &str) -> Result<Definition, Problem> {
    if topic.is_empty() {
        return Err(Problem::invalid(
            "give the topic that the devices publish on, such as sensors/{device}",
        ));
    }
    let topic: muster_model::mapping::pattern::Pattern = topic.parse()?;
    let definition = json!({"readings": [{"topic": topic, "take": ["*"]}]});
    serde_json::from_value(definition).map_err(|cause| Problem::invalid(cause.to_string()))
}

#[server(prefix = "/ui", endpoint = "served/create-mapping")]
async fn create_mapping(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let preset = fields.text("preset");
    let new = NewMapping {
        name: fields.get("name").into(),
        definition: preset
            .is_none()
            .then(|| plain_definition(fields.get("topic").trim()))
            .transpose()?,
        prefix: fields.text("prefix").filter(|_| preset.is_some()),
        time_zone: fields.text("zone").filter(|_| preset.as_deref() == Some("tasmota")),
        preset,
    };
    let mapping = platform.create_mapping(&actor, new).await?;
    Ok(show_login(&mapping, mapping.password.as_deref().unwrap_or_default())?)
}

fn row(mapping: Mapping) -> AnyView {
    let waiting = (mapping.waiting > 0).then(|| view! { <span class="badge warn">{format!("{} to adopt", format::count(mapping.waiting))}</span> });
    view! {
        <tr>
            <td><strong>{link("", path_of(mapping.id), mapping.name)}</strong><small class="below">{mapping.login.to_string()}</small></td>
            <td class="wide"><code class="clamped">{mapping.topics.join("  ")}</code></td>
            <td class="short">{format::devices(mapping.devices)} " " {waiting}</td>
        </tr>
    }
    .into_any()
}

pub async fn list(Asked { platform, actor, .. }: Asked) -> Result<(String, AnyView), Problem> {
    let list = match platform.mappings(&actor).await?.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No mappings yet">"A mapping reads devices that have topics and payloads of their own, so that they keep their firmware."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Mapping", "Topics", "Devices"]>{rows}</Table> }.into_any(),
    };
    let presets = muster_platform::presets()?.into_iter().map(|preset| (preset.key, preset.name));
    let kinds = Vec::from_iter(presets.chain([(String::new(), "Other JSON or plain text".into())]));
    let fields = view! {
        <h2>"Add a mapping"</h2>
        <Field label="Devices"><select name="preset">{options(kinds, "tasmota")}</select></Field>
        <div class="if-other">
            <Field label="Topic" hint="With {device} where it names the device, as in sensors/{device}. For a plain value, as in home/{device}/{property}.">
                <input name="topic" autocapitalize="none" autocomplete="off" spellcheck="false" />
            </Field>
        </div>
        <Field label="Name" hint="A preset's own unless given."><input name="name" autocomplete="off" /></Field>
        <div class="if-tasmota">
            <Field label="Time zone of the devices" hint="Such as Europe/Berlin, if you have set one there. Tasmota comes set to UTC+1 all year.">
                <input name="zone" autocapitalize="none" autocomplete="off" />
            </Field>
        </div>
        <div class="if-preset">
            <Field label="Topic prefix" hint="Only if the devices put something before their usual topics, such as garage.">
                <input name="prefix" autocapitalize="none" autocomplete="off" spellcheck="false" />
            </Field>
        </div>
        <div class="actions"><button type="submit" class="primary">"Add mapping"</button></div>
    };
    let page = view! {
        <div class="page-head"><h1>"Mappings"</h1><a class="button" href="/devices/inbox">"Inbox"</a></div>
        <div id="mappings" class="card flush">{list}</div>
        {form("new-mapping", "create-mapping", "card stack narrow new-mapping tells-login", fields)}
    };
    Ok(("Mappings".into(), page.into_any()))
}
