//! What can be said about a device when it is made, and changed later.

use leptos::prelude::*;
use muster_model::fleet::Device;
use serde::{Deserialize, Serialize};

use crate::components::{Field, Toggle, checkbox};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceForm {
    label: String,
    tags: String,
    gateway: bool,
    via: String,
    overrides: String,
    /// Empty leaves it as it is.
    token: String,
    has_token: bool,
}

impl From<&Device> for DeviceForm {
    fn from(device: &Device) -> Self {
        Self {
            label: device.label.clone(),
            tags: device.tags.join(", "),
            gateway: device.gateway,
            token: String::new(),
            has_token: device.has_access_token,
            via: device.via.clone().map(String::from).unwrap_or_default(),
            overrides: if device.overrides.is_empty() {
                String::new()
            } else {
                serde_json::json!(device.overrides).to_string()
            },
        }
    }
}

#[cfg(feature = "ssr")]
impl DeviceForm {
    /// A field that was not touched stays out of the patch, so a tag that holds a comma survives.
    pub fn changes_to(
        self,
        before: &Self,
    ) -> Result<muster_model::fleet::DevicePatch, muster_model::Problem> {
        use crate::server::{comma_list, given, parse_json};

        Ok(muster_model::fleet::DevicePatch {
            label: Some(self.label.trim().into()),
            tags: (self.tags != before.tags).then(|| comma_list(&self.tags)),
            gateway: Some(self.gateway),
            via: Some(given(self.via).map(|via| via.parse()).transpose()?),
            overrides: Some(
                given(self.overrides)
                    .map(|text| parse_json("the device's own scaling", &text))
                    .transpose()?
                    .unwrap_or_default(),
            ),
            disabled: None,
            access_token: given(self.token).map(Some),
        })
    }
}

#[component]
pub fn DeviceFields(form: DeviceForm) -> impl IntoView {
    let DeviceForm { label, tags, gateway, via, overrides, has_token, .. } = form;
    let token_hint = match has_token {
        true => {
            "It has one, which is never shown. A new one replaces it, and new credentials remove it."
        }
        false => "The token that its firmware already uses. Muster keeps only a hash.",
    };
    view! {
        <Field label="Label" hint="Any text, such as Pump #2 in hall 1.">
            <input name="form[label]" value=label />
        </Field>
        <Field label="Tags" hint="Separated by commas.">
            <input name="form[tags]" value=tags />
        </Field>
        <Toggle summary="Gateway and scaling">
            <div class="stack">
                {checkbox("form[gateway]", "This device is a gateway, and may report for others", gateway)}
                <Field label="Carried by" hint="A gateway, as productKey.deviceName.">
                    <input name="form[via]" value=via autocapitalize="none" />
                </Field>
                <Field label="Own scaling" hint=r#"In place of the product's, such as {"humidity": {"scale": 100}}."#>
                    <input name="form[overrides]" class="code" value=overrides autocapitalize="none" />
                </Field>
            </div>
        </Toggle>
        <Toggle summary="ThingsBoard">
            <Field label="Access token" hint=token_hint>
                <input name="form[token]" class="code" autocapitalize="none" autocomplete="off" />
            </Field>
        </Toggle>
    }
}
