//! A shadow as attributes: client ones are what is reported, and shared ones what is desired.

use muster_model::{Json, JsonObject, Value, allowed_property_name, thingsboard::AttributeRequest};

use crate::{Platform, Reporter, registry::Known};

/// What the device calls a property.
pub fn key_of(device: &Known, name: &str) -> String {
    let label =
        device.product.model.properties.get(name).and_then(|property| property.label.as_deref());
    label.filter(|label| allowed_property_name(label) == name).unwrap_or(name).into()
}

impl Platform {
    pub async fn attributes(
        &self,
        Reporter(device): &Reporter,
        request: &AttributeRequest,
    ) -> Json {
        let AttributeRequest { client_keys, shared_keys } = request;
        let (mut answer, wants_all) =
            (JsonObject::new(), client_keys.is_none() && shared_keys.is_none());
        for (scope, keys) in [("client", client_keys), ("shared", shared_keys)] {
            let keys = Vec::from_iter(
                keys.iter().flat_map(|keys| keys.split(',')).map(|key| key.trim().to_owned()),
            );
            let values =
                self.attributes_of(device, scope == "client", (!wants_all).then_some(&keys)).await;
            if !values.is_empty() {
                answer.insert(scope.into(), values.into());
            }
        }
        answer.into()
    }

    /// With no `keys`, all of them.
    pub(super) async fn attributes_of(
        &self,
        device: &Known,
        is_client: bool,
        keys: Option<&Vec<String>>,
    ) -> JsonObject {
        self.feed.catch_up(&self.feed.shadow).await;
        let shadow = self.shadows.get(device.id());
        let value_of = |name: &str| -> Option<&Value> {
            match is_client {
                true => shadow.reported.get(name).map(|held| &held.value),
                false => shadow.desired.get(name).map(|held| &held.value),
            }
        };
        let all =
            || device.product.model.properties.keys().map(|name| key_of(device, name)).collect();
        let entry = |key: String| {
            let (name, _) = device.product.property(&allowed_property_name(&key))?;
            Some((key, device.in_own_units(name, value_of(name)?)))
        };
        keys.cloned().unwrap_or_else(all).into_iter().filter_map(entry).collect()
    }
}
