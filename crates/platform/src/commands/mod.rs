//! Desired state and method calls: asked for here, sent by the courier, ended by replies and time.

mod courier;
mod replies;

pub(crate) use courier::Parcel;
use muster_model::{
    DeviceAddress, Page, PageQuery, Problem, ProblemKind,
    command::{Command, CommandRequest, CommandStatus, MethodCall, ShadowPatch},
    excerpt, limits,
    record::{Change, DesiredPatch, Entry, Wish},
    shadow::ShadowDocument,
    thing::{check_free_json, check_method_name},
};
use muster_store::{Tx, commands, devices, journal};
pub use replies::record_reply;

use crate::{
    Actor, Platform, Result,
    registry::{Known, Product},
    secrets, thingsboard,
};

const ID_CHARS: usize = 16;

impl Platform {
    pub async fn shadow(&self, actor: &Actor, address: &DeviceAddress) -> Result<ShadowDocument> {
        let device = self.find_device(actor, address).await?;
        self.feed.catch_up(&self.feed.shadow).await;
        Ok(self.shadows.get(device.id()).document(address.name()))
    }

    pub async fn patch_shadow(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        patch: ShadowPatch,
    ) -> Result<ShadowDocument> {
        actor.require_to_command()?;
        let device = self.find_device(actor, address).await?;
        let mut tx = self.db.begin().await?;
        let head = journal::head(&mut tx).await?;
        let entry = self.stage_desired(&mut tx, actor, &device, patch, head.position + 1).await?;
        let withdrawn = match &entry.change {
            Change::Desired(patch) => patch.withdrawn.clone(),
            _ => Vec::new(),
        };
        self.commit_entries(tx, head, vec![entry]).await?;
        let shadow = self.shadow(actor, address).await?;
        if !withdrawn.is_empty() {
            self.delete_attributes(&device, &withdrawn);
        }
        Ok(shadow)
    }

    /// The caller commits the entry at `position`. A refusal writes nothing.
    pub(crate) async fn stage_desired(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        device: &Known,
        patch: ShadowPatch,
        position: u64,
    ) -> Result<Entry> {
        let (mut set, withdrawn) = read_wishes(&device.product, &patch)?;
        self.check_mapped_command(device, &set, None)?;
        // A shared attribute stays until it is deleted, and its device may ask for it at any time.
        let is_shared = thingsboard::is_spoken_by(&mut *tx, &device.row).await?;
        set.iter_mut().for_each(|wish| wish.persistent |= is_shared);
        if !set.is_empty() {
            check_enabled(device)?;
        }
        let desired =
            set.iter().map(|wish| (wish.property.clone(), wish.value.to_json())).collect();
        let request = CommandRequest { desired: Some(desired), ..CommandRequest::default() };
        let now_ms = self.clock.now_ms();
        let expires_at = patch.ttl_seconds.expiry_ms(now_ms)?.filter(|_| !is_shared);
        let command = new_command(actor, request, now_ms, expires_at);
        if !devices::claim_desired_version(tx, device.id(), position, patch.version).await? {
            return Err(Problem::conflict(
                "desired state was changed after that version: read the shadow again",
            ));
        }
        self.people
            .record(tx, actor, "device.desire", device.address()?, patch.desired.into())
            .await?;
        // A patch that only withdraws asks nothing of the device.
        if !set.is_empty() {
            commands::insert(tx, device.id(), &command).await?;
        }
        let change = Change::Desired(DesiredPatch {
            command: command.id,
            expires_ms: command.expires_at,
            set,
            withdrawn,
        });
        Ok(Entry { device: device.id(), received_ms: now_ms, change })
    }

    pub async fn call_method(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        call: MethodCall,
    ) -> Result<Command> {
        actor.require_to_command()?;
        let device = self.find_device(actor, address).await?;
        let gateway = self.gateway_of(&device).await?;
        let mut tx = self.db.begin().await?;
        let command = self.stage_call(&mut tx, actor, &device, call).await?;
        tx.commit().await?;
        self.send_call(&device, &gateway, &command, false);
        self.touch([device.id()]);
        Ok(command)
    }

    /// The caller sends it after the commit. A refusal writes nothing.
    pub(crate) async fn stage_call(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        device: &Known,
        call: MethodCall,
    ) -> Result<Command> {
        check_enabled(device)?;
        check_call(&device.product, &call)?;
        self.check_mapped_command(device, &[], Some(&call.method))?;
        let now_ms = self.clock.now_ms();
        let params = call.params.unwrap_or_else(|| serde_json::json!({}));
        let request =
            CommandRequest { method: Some(call.method), params: Some(params), desired: None };
        let command = new_command(actor, request, now_ms, call.ttl_seconds.expiry_ms(now_ms)?);
        let open = commands::open_calls(&mut *tx, device.id()).await?.len();
        if open as i64 >= limits::OPEN_CALLS_PER_DEVICE {
            return Err(ProblemKind::TooMany
                .because(format!("the device has {open} unanswered calls, the most it may")));
        }
        commands::insert(tx, device.id(), &command).await?;
        let details = serde_json::json!(command.request);
        self.people.record(tx, actor, "device.call", device.address()?, details).await?;
        Ok(command)
    }

    /// Newest first.
    pub async fn commands(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        page: &PageQuery,
    ) -> Result<Page<Command>> {
        let device = self.find_device(actor, address).await?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        self.feed.catch_up(&self.feed.shadow).await;
        let rows = commands::list(&self.db, device.id(), before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.serial.to_string()).map(Command::from))
    }

    pub async fn command(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        id: &str,
    ) -> Result<Command> {
        let device = self.find_device(actor, address).await?;
        self.feed.catch_up(&self.feed.shadow).await;
        commands::by_id(&self.db, device.id(), id)
            .await?
            .ok_or_else(|| Problem::not_found("command", id))
    }

    pub(crate) async fn expire_commands(&self) -> Result<()> {
        self.feed.catch_up(&self.feed.shadow).await;
        let now_ms = self.clock.now_ms();
        let (wanting, calls) =
            (self.shadows.overdue(now_ms), commands::overdue_calls(&self.db, now_ms).await?);
        if wanting.is_empty() && calls.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        for (_, id) in &calls {
            commands::finish(&mut tx, id, CommandStatus::Expired, now_ms).await?;
        }
        let head = journal::head(&mut tx).await?;
        let entries = wanting.into_iter().map(|device| Entry {
            device,
            received_ms: now_ms,
            change: Change::DesiredExpired,
        });
        self.commit_entries(tx, head, entries.collect()).await?;
        for (device, id) in &calls {
            self.withdraw(*device, id).await?;
        }
        self.touch(calls.into_iter().map(|(device, _)| device));
        Ok(())
    }
}

fn check_enabled(device: &Known) -> Result<()> {
    if device.row.disabled {
        return Err(Problem::conflict("the device is disabled, so it takes no commands"));
    }
    Ok(())
}

fn new_command(
    actor: &Actor,
    request: CommandRequest,
    now_ms: i64,
    expires_at: Option<i64>,
) -> Command {
    Command {
        id: secrets::token(ID_CHARS),
        status: CommandStatus::Queued,
        request,
        created_by: actor.name.clone(),
        created_at: now_ms,
        expires_at,
        sent_at: None,
        finished_at: None,
        result: None,
        error: None,
    }
}

/// The values to set, and the properties to withdraw.
pub fn read_wishes(product: &Product, patch: &ShadowPatch) -> Result<(Vec<Wish>, Vec<String>)> {
    if !(1..=limits::PROPERTIES_PER_PRODUCT).contains(&patch.desired.len()) {
        return Err(Problem::invalid(format!(
            "desired must name 1 to {} properties",
            limits::PROPERTIES_PER_PRODUCT
        )));
    }
    let (mut set, mut withdrawn) = (Vec::new(), Vec::new());
    for (spelling, wanted) in &patch.desired {
        let refuse =
            |cause: &str| Problem::invalid(format!("property {} {cause}", excerpt(spelling)));
        match product.property(spelling) {
            // Also one that has left the model since it was set.
            found if wanted.is_null() => {
                withdrawn.push(found.map_or(spelling, |(name, _)| name).clone())
            }
            None => return Err(refuse("is not in the product's model")),
            Some((_, property)) if !property.writable => return Err(refuse("is not writable")),
            Some((name, property)) => {
                let value = property.read_desired(wanted).map_err(|cause| refuse(&cause))?;
                set.push(Wish { property: name.clone(), value, persistent: property.persistent });
            }
        }
    }
    Ok((set, withdrawn))
}

pub fn check_call(product: &Product, call: &MethodCall) -> Result<()> {
    check_method_name(&call.method)?;
    let declared = &product.model.methods;
    if !declared.is_empty() && !declared.contains_key(&call.method) {
        let names: Vec<&str> = declared.keys().map(String::as_str).collect();
        return Err(Problem::invalid(format!(
            "the product has no method \"{}\"; it has {}",
            call.method,
            excerpt(&names.join(", "))
        )));
    }
    call.params
        .iter()
        .try_for_each(check_free_json)
        .map_err(|cause| Problem::invalid(format!("params {cause}")))
}
