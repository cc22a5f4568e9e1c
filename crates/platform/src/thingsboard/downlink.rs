//! Shared attributes and calls, for connections that logged in with a token.

use std::collections::BTreeMap;

use muster_model::{
    DeviceId, Json, JsonObject,
    command::Command,
    shadow::Shadow,
    thingsboard::{self, Publication},
};
use serde_json::json;

use super::attributes::key_of;
use crate::{Platform, commands::Parcel, registry::Known, secrets};

impl Platform {
    /// ThingsBoard's devices expect changes, so each command that is not met goes by itself, oldest first.
    pub(crate) fn share_attributes(&self, device: &Known, shadow: &Shadow, again: bool) {
        if self.thingsboard_recipient(device).is_none() {
            return;
        }
        let mut by_command = BTreeMap::<_, JsonObject>::new();
        for (name, held) in shadow.desired.iter().filter(|(_, held)| !held.met) {
            let changes = by_command.entry((held.position, &held.command)).or_default();
            changes.insert(key_of(device, name), device.in_own_units(name, &held.value));
        }
        for ((_, command), changes) in by_command {
            let publication =
                |child: Option<&str>| thingsboard::shared_attributes(child, changes.into());
            let parcel = Parcel {
                slot: command.clone(),
                again,
                commands: vec![command.clone()],
                ..Parcel::default()
            };
            self.publish_to(device, parcel, publication);
        }
    }

    pub(crate) fn delete_attributes(&self, device: &Known, names: &[String]) {
        let deleted =
            json!({"deleted": Json::from_iter(names.iter().map(|name| key_of(device, name)))});
        self.publish_to(
            device,
            Parcel { slot: secrets::token(10), ..Parcel::default() },
            |child| thingsboard::shared_attributes(child, deleted),
        );
    }

    /// Never twice, even to the gateway of a child that was away: ThingsBoard's clients do not drop a repeat.
    pub(crate) fn call_as_thingsboard(&self, device: &Known, call: &Command) {
        let (method, params) = (call.request.method.as_deref(), call.request.params.as_ref());
        let publication = |child: Option<&str>| {
            thingsboard::call(
                child,
                &call.id,
                method.unwrap_or_default(),
                params.unwrap_or(&Json::Null),
            )
        };
        self.publish_to(device, Parcel::of_call(call, false), publication);
    }

    /// The device or else its gateway, if that is connected with a token.
    fn thingsboard_recipient(&self, device: &Known) -> Option<DeviceId> {
        std::iter::once(device.id())
            .chain(device.row.via_id)
            .find(|id| self.broker.speaks_thingsboard(*id))
    }

    /// `publication` is given the device's name at its gateway, if it goes there.
    fn publish_to(
        &self,
        device: &Known,
        parcel: Parcel,
        publication: impl FnOnce(Option<&str>) -> Publication,
    ) {
        let Some(recipient) = self.thingsboard_recipient(device) else { return };
        let child = (recipient != device.id())
            .then(|| device.row.alias.as_ref().unwrap_or(&device.row.name));
        let (topic, payload) = publication(child.map(String::as_str));
        if let Some(offer) = self.offer_of(device, parcel, payload.to_string()) {
            self.broker.offer_on(recipient, &topic, &offer);
        }
    }
}
