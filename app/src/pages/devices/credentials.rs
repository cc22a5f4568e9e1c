use leptos::prelude::*;
use muster_model::fleet::IssuedDevice;
use serde::{Deserialize, Serialize};

use crate::components::Copyable;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub issued: IssuedDevice,
    broker: String,
    needs_signature: bool,
    is_for_http_only: bool,
    publish_line: String,
    gateway_settings: Option<String>,
}

#[cfg(feature = "ssr")]
impl Credentials {
    /// Makes them the answer of the server function that is running.
    pub fn show(
        issued: IssuedDevice,
        model: &muster_model::thing::ThingModel,
    ) -> Result<Self, muster_model::Problem> {
        use crate::{
            pages::gateways::settings_file::Draft,
            server::{Logins, Visit, broker_host, show_once},
        };

        let (site, host) = (Visit::current()?.site, broker_host()?);
        let draft = Draft {
            gateway: Some(&issued.username.parse()?),
            password: Some(&issued.password),
            quota_mib: 320,
            source: "http",
            overflow: "drop-oldest",
        };
        let gateway_settings = (issued.device.gateway && !model.require_signature)
            .then(|| draft.write())
            .transpose()?;
        let publish_line = super::shell_line::mosquitto_pub(&issued, model, &host, &site)?;
        let back = crate::format::device_path(&issued.device.product_key, &issued.device.name);
        let credentials = Self {
            issued,
            broker: format!("{host}, port {}", site.mqtt.port),
            is_for_http_only: site.logins == Logins::Foreign,
            needs_signature: model.require_signature,
            publish_line,
            gateway_settings,
        };
        show_once(
            "Device credentials",
            back,
            || view! { <CredentialsView credentials=credentials.clone() /> },
        );
        Ok(credentials)
    }
}

#[component]
pub fn CredentialsView(credentials: Credentials) -> impl IntoView {
    let Credentials {
        issued,
        broker,
        needs_signature,
        is_for_http_only,
        publish_line,
        gateway_settings,
    } = credentials;
    view! {
        <p>"Save these now: they are not shown again. The broker is at " {broker} "."</p>
        {is_for_http_only.then(|| view! { <p class="notice warn">"Muster does not manage this broker's accounts. These work over HTTP, and on the broker only if its owner adds them."</p> })}
        <Copyable label="Username and client id" text=issued.username />
        {(!needs_signature).then(|| view! { <Copyable label="Password" text=issued.password /> })}
        <Copyable label="Secret, for signed passwords" text=issued.secret />
        <Copyable label="Send a report from a terminal" text=publish_line />
        {gateway_settings.map(|text| view! { <Copyable label="gateway.toml, for muster-gateway" text /> })}
    }
}
