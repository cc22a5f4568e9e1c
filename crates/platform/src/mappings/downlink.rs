//! Commands, as a mapping's devices take them: one message for each property, and no reply.

use muster_model::{
    DeviceId, Json, Problem, command::Command, record::Wish, shadow::Shadow, time::SECOND_MS,
};

use super::Loaded;
use crate::{Platform, Result, commands::Parcel, registry::Known};

/// Firmware says that it is online before it subscribes, and an external broker does not tell when it has.
const SETTLING_MS: i64 = 2 * SECOND_MS;

/// A second look at a device. There is at most one for each.
pub(crate) struct Due {
    at_ms: i64,
    is_back: bool,
}

pub(super) fn name_in_topics(device: &Known) -> &str {
    device.row.alias.as_ref().unwrap_or(&device.row.name)
}

impl Platform {
    /// Refuses what could never be sent.
    pub(crate) fn check_mapped_command(
        &self,
        device: &Known,
        wishes: &[Wish],
        method: Option<&str>,
    ) -> Result<()> {
        let Some(mapping) = self.mappings.of_device(&device.row) else { return Ok(()) };
        let (definition, name) = (&mapping.definition, name_in_topics(device));
        let set = wishes.iter().map(|wish| definition.set(name, &wish.property, &Json::Null));
        let mut messages =
            set.chain(method.map(|method| definition.call(name, method, &Json::Null)));
        messages
            .try_for_each(|message| message.map(drop))
            .map_err(|cause| Problem::invalid(format!("the device cannot be told: {cause}")))
    }

    /// Oldest first, since setting a lamp's brightness also switches it on.
    pub(crate) fn set_mapped(
        &self,
        mapping: &Loaded,
        device: &Known,
        shadow: &Shadow,
        again: bool,
    ) {
        let mut desired = Vec::from_iter(&shadow.desired);
        desired.sort_by_key(|(_, held)| held.position);
        for (name, held) in desired {
            mapping.activity.waiting.lock().insert(device.id());
            let parcel = Parcel {
                slot: format!("{} {name}", device.id()),
                revision: held.position,
                again,
                will_be_repeated: true,
                commands: self
                    .may_hear(mapping, device)
                    .then(|| held.command.clone())
                    .into_iter()
                    .collect(),
                expires_at: held.deadline_ms(),
            };
            let message = mapping.definition.set(
                name_in_topics(device),
                name,
                &device.in_own_units(name, &held.value),
            );
            self.post_mapped(mapping, device, parcel, message);
            if !held.met && !again {
                self.look_again(device.id(), false);
            }
        }
    }

    /// It is sent once and never answered, so it waits for the device to be there.
    pub(crate) fn call_mapped(
        &self,
        mapping: &Loaded,
        device: &Known,
        call: &Command,
        again: bool,
    ) {
        mapping.activity.waiting.lock().insert(device.id());
        let may_be_subscribing = self.broker.bridge().is_some()
            && self.mappings.due.lock().get(&device.id()).is_some_and(|due| due.is_back);
        if self.may_hear(mapping, device) && !may_be_subscribing {
            let (method, params) = (call.request.method.as_deref(), call.request.params.as_ref());
            let message = mapping.definition.call(
                name_in_topics(device),
                method.unwrap_or_default(),
                params.unwrap_or(&Json::Null),
            );
            self.post_mapped(mapping, device, Parcel::of_call(call, again), message);
        }
    }

    /// For a connection of the login that has subscribed, and may be any of its devices.
    pub(crate) async fn send_to_waiting(&self, mapping: &Loaded) -> Result<()> {
        let waiting = mapping.activity.waiting.lock().clone();
        for id in waiting {
            // Sending puts it back, and does so before the offer: no subscriber can miss both.
            mapping.activity.waiting.lock().remove(&id);
            let sent = self.send_outstanding_to(id, false).await;
            sent.inspect_err(|_| _ = mapping.activity.waiting.lock().insert(id))?;
        }
        Ok(())
    }

    pub(super) fn greet_waiting(&self, mapping: &Loaded) {
        let waiting = mapping.activity.waiting.lock().clone();
        waiting.into_iter().for_each(|device| self.greet_soon(device));
    }

    pub(super) fn greet_soon(&self, device: DeviceId) {
        self.look_again(device, true);
    }

    fn look_again(&self, device: DeviceId, is_back: bool) {
        let at_ms = self.clock.now_ms() + SETTLING_MS;
        let mut due = self.mappings.due.lock();
        let due = due.entry(device).or_insert(Due { at_ms, is_back });
        if is_back {
            *due = Due { at_ms, is_back };
        }
    }

    /// Sends what a device that is back has missed. That one is asked for its state, and so is one that has not
    /// confirmed a command: firmware that is told what is so already may say nothing.
    pub(crate) async fn look_at_mapped(&self) -> Result<()> {
        let now_ms = self.clock.now_ms();
        let due = Vec::from_iter(self.mappings.due.lock().extract_if(|_, due| due.at_ms <= now_ms));
        let mut outcome = Ok(());
        for (id, Due { is_back, .. }) in due {
            if let Err(problem) = self.look_at(id, is_back).await {
                self.look_again(id, is_back);
                outcome = Err(problem);
            }
        }
        outcome
    }

    async fn look_at(&self, id: DeviceId, is_back: bool) -> Result<()> {
        let Some(device) = self.registry.by_id(id).await? else { return Ok(()) };
        let Some(mapping) = self.mappings.of_device(&device.row) else { return Ok(()) };
        if is_back && mapping.activity.waiting.lock().contains(&id) {
            self.send_again(&device).await?;
        }
        if (is_back || self.shadows.get(id).desired.values().any(|held| !held.met))
            && let Some(message) = mapping.definition.ask_for_state(name_in_topics(&device))
        {
            let parcel = Parcel {
                slot: id.to_string(),
                again: true,
                will_be_repeated: true,
                ..Parcel::default()
            };
            self.post_mapped(&mapping, &device, parcel, Ok(message));
        }
        Ok(())
    }

    /// A relay that never publishes is never online.
    fn may_hear(&self, mapping: &Loaded, device: &Known) -> bool {
        self.presence.of(device.id()).0 || mapping.definition.presence.is_empty()
    }

    fn post_mapped(
        &self,
        mapping: &Loaded,
        device: &Known,
        parcel: Parcel,
        message: Result<(String, String), String>,
    ) {
        match message {
            Ok((topic, payload)) => {
                if let Some(offer) = self.offer_of(device, parcel, payload) {
                    self.broker.offer_mapped(mapping.login.device, &topic, &offer);
                }
            }
            Err(cause) => tracing::warn!(
                device = device.row.name,
                mapping = mapping.name,
                cause,
                "a command stays queued"
            ),
        }
    }
}
