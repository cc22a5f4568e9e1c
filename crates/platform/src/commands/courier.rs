//! Hands commands to the connection that can take them: the device's own, or its gateway's.
//!
//! Nothing waits in the broker. What is outstanding is worked out again whenever a device starts
//! listening, so it never gets a command that has since been replaced or has expired.

use muster_broker::{Login, Offer, Receipt};
use muster_model::{
    DeviceId,
    command::{Command, CommandMessage, CommandRequest, CommandStatus},
    shadow::Desired,
};
use muster_store::{commands, devices};

use crate::{Platform, Result, registry::Known, secrets};

/// Starts the id of an empty desired set, which no command stands behind.
pub const EMPTY_SET_PREFIX: &str = "empty-";

/// The command behind the id of a `cmd/set`.
pub fn command_of(message_id: &str) -> &str {
    message_id.split('.').next().unwrap_or(message_id)
}

/// What goes with a command, whichever form it takes. [`Offer`] explains the fields.
#[derive(Default)]
pub(crate) struct Parcel {
    pub slot: String,
    pub revision: u64,
    pub again: bool,
    pub will_be_repeated: bool,
    /// Those that count as sent once it is delivered.
    pub commands: Vec<String>,
    pub expires_at: Option<i64>,
}

impl Parcel {
    pub fn of_call(call: &Command, again: bool) -> Self {
        Self {
            slot: call.id.clone(),
            again,
            commands: vec![call.id.clone()],
            expires_at: call.expires_at,
            ..Self::default()
        }
    }
}

impl Platform {
    /// Sends all that is outstanding for a device and its children. `asked` is for `cmd/get`.
    pub(crate) async fn send_outstanding(&self, device: &Known, asked: bool) -> Result<()> {
        self.feed.catch_up(&self.feed.shadow).await;
        if let Some(mapping) = self.mappings.of_login(device.id()) {
            return self.send_to_waiting(&mapping).await;
        }
        let children = if device.row.gateway {
            devices::children(&self.db, device.id()).await?
        } else {
            Vec::new()
        };
        self.updating.remind(children.iter().copied().chain([device.id()]));
        for id in std::iter::once(device.id()).chain(children) {
            // A gateway that asks is told of its own empty set, not of every child's.
            let asked = asked && (id == device.id() || !self.shadows.get(id).desired.is_empty());
            self.send_outstanding_to(id, asked).await?;
        }
        Ok(())
    }

    pub(crate) async fn send_outstanding_to(&self, device: DeviceId, asked: bool) -> Result<()> {
        let Some(device) = self.registry.by_id(device).await? else { return Ok(()) };
        self.post_desired(&device, asked).await?;
        self.send_queued_calls(&device, false).await
    }

    /// For a child that is back: its gateway may not have kept what it was given meanwhile.
    pub(crate) async fn send_again(&self, child: &Known) -> Result<()> {
        if !self.shadows.get(child.id()).desired.is_empty() {
            self.post_desired(child, true).await?;
        }
        self.send_queued_calls(child, true).await
    }

    async fn send_queued_calls(&self, device: &Known, again: bool) -> Result<()> {
        let calls = commands::open_calls(&self.db, device.id()).await?;
        for call in calls.iter().filter(|call| call.status == CommandStatus::Queued) {
            self.send_call(device, &self.gateway_of(device).await?, call, again);
        }
        Ok(())
    }

    pub(crate) async fn send_desired(&self, device: DeviceId) -> Result<()> {
        if let Some(device) = self.registry.by_id(device).await? {
            self.post_desired(&device, false).await?;
        }
        Ok(())
    }

    pub(crate) async fn gateway_of(&self, device: &Known) -> Result<Option<Login>> {
        let Some(gateway) = device.row.via_id else { return Ok(None) };
        self.registry.by_id(gateway).await?.map(|gateway| gateway.login()).transpose()
    }

    async fn post_desired(&self, device: &Known, asked: bool) -> Result<()> {
        let gateway = self.gateway_of(device).await?;
        let (shadow, now_ms) = (self.shadows.get(device.id()), self.clock.now_ms());
        if let Some(mapping) = self.mappings.of_device(&device.row) {
            self.set_mapped(&mapping, device, &shadow, asked);
            return Ok(());
        }
        self.share_attributes(device, &shadow, asked);
        let slot = format!("desired {}", device.id());
        let outstanding: Vec<(&String, &Desired)> =
            shadow.desired.iter().filter(|(_, held)| !held.has_expired(now_ms)).collect();
        let id = match outstanding.iter().max_by_key(|(_, held)| held.position) {
            Some((_, newest)) if newest.position == shadow.desired_revision => {
                newest.command.clone()
            }
            // The set has changed since, and a device drops an id that it has seen.
            Some((_, newest)) => format!("{}.{}", newest.command, shadow.desired_revision),
            None if asked => format!("{EMPTY_SET_PREFIX}{}", secrets::token(10)),
            None => {
                self.withdraw_from(device, &slot);
                return Ok(());
            }
        };
        let in_device_units = |(name, held): &(&String, &Desired)| {
            ((*name).clone(), device.in_own_units(name, &held.value))
        };
        let message = CommandMessage {
            id,
            product_key: None,
            device_id: None,
            version: Some(shadow.version),
            request: CommandRequest {
                desired: Some(outstanding.iter().map(in_device_units).collect()),
                ..CommandRequest::default()
            },
            expires_at: outstanding.iter().filter_map(|(_, held)| held.deadline_ms()).min(),
        };
        let commands = outstanding.iter().map(|(_, held)| held.command.clone()).collect();
        let (revision, expires_at) = (shadow.desired_revision, message.expires_at);
        let parcel =
            Parcel { slot, revision, again: asked, will_be_repeated: true, commands, expires_at };
        self.post(device, &gateway, message, parcel);
        Ok(())
    }

    pub(crate) fn send_call(
        &self,
        device: &Known,
        gateway: &Option<Login>,
        call: &Command,
        again: bool,
    ) {
        if let Some(mapping) = self.mappings.of_device(&device.row) {
            return self.call_mapped(&mapping, device, call, again);
        }
        self.call_as_thingsboard(device, call);
        let (id, request) = (call.id.clone(), call.request.clone());
        let message = CommandMessage {
            id,
            product_key: None,
            device_id: None,
            version: None,
            request,
            expires_at: call.expires_at,
        };
        self.post(device, gateway, message, Parcel::of_call(call, again));
    }

    /// `None` if it is not to be sent any more.
    pub(crate) fn offer_of(
        &self,
        device: &Known,
        parcel: Parcel,
        payload: String,
    ) -> Option<Offer> {
        let Parcel { slot, revision, again, will_be_repeated, commands, expires_at } = parcel;
        let expires_in_ms = expires_at.map(|expires_ms| expires_ms - self.clock.now_ms());
        let is_wanted = !device.row.disabled && expires_in_ms.is_none_or(|left_ms| left_ms > 0);
        let (payload, receipt) = (payload.into(), Receipt { device: device.id(), commands });
        is_wanted.then_some(Offer {
            slot,
            revision,
            again,
            will_be_repeated,
            payload,
            expires_in_ms,
            receipt,
        })
    }

    fn post(
        &self,
        device: &Known,
        gateway: &Option<Login>,
        mut message: CommandMessage,
        mut parcel: Parcel,
    ) {
        let Ok(own) = device.login() else { return };
        let recipient = match gateway {
            Some(gateway) if !self.broker.is_listening(device.id()) => {
                (message.product_key, message.device_id) =
                    (Some(device.row.product_key.clone()), Some(device.row.name.clone()));
                // That the gateway has it says nothing of a child that is away.
                if !self.presence.of(device.id()).0 {
                    parcel.commands.clear();
                }
                gateway
            }
            _ => &own,
        };
        parcel.will_be_repeated |= !self.presence.of(recipient.device).0;
        if let Some(offer) = self.offer_of(device, parcel, serde_json::json!(message).to_string()) {
            self.broker.offer(recipient, &offer);
        }
    }

    pub(super) async fn withdraw(&self, device: DeviceId, slot: &str) -> Result<()> {
        if let Some(device) = self.registry.by_id(device).await? {
            self.withdraw_from(&device, slot);
        }
        Ok(())
    }

    fn withdraw_from(&self, device: &Known, slot: &str) {
        std::iter::once(device.id())
            .chain(device.row.via_id)
            .for_each(|recipient| self.broker.withdraw(recipient, slot));
    }
}
