use muster_model::{
    DeviceAddress, DeviceId, Json, Problem, check_label,
    fleet::{Device, DevicePatch, Event, IssuedDevice, NewDevice, Replacement},
    limits,
    people::Role,
    record::{Change, Entry},
    signature, thingsboard,
};
use muster_store::{
    Tx,
    devices::{self, DeviceRow},
    events::{self, NewEvent},
    journal, products, sightings,
};
use serde_json::json;

use crate::{
    Actor, Platform, Result, external::accounts::Access, people::differences, registry::Product,
    secrets, tenants::check_device_quota, thingsboard::access_token_hash,
};

const CREDENTIAL_CHARS: usize = 32;
pub(super) const TOKEN_IS_TAKEN: &str = "another device has this access token";

impl Platform {
    pub async fn create_device(
        &self,
        actor: &Actor,
        product_key: &str,
        new: NewDevice,
    ) -> Result<IssuedDevice> {
        actor.require(Role::Operator)?;
        let product = self.find_product(actor, product_key).await?;
        let address = DeviceAddress::new(product_key, &new.name)?;
        let mut row = DeviceRow {
            tenant_id: actor.tenant,
            product_id: product.id,
            product_key: product_key.into(),
            name: new.name,
            created_ms: self.clock.now_ms(),
            ..DeviceRow::default()
        };
        let password = renew_credentials(&mut row);
        let NewDevice { label, tags, gateway, via, overrides, access_token, .. } = new;
        let mut tx = self.db.begin().await?;
        products::by_key(&mut tx, product_key)
            .await?
            .ok_or_else(|| Problem::not_found("product", product_key))?;
        apply(
            &mut tx,
            &product,
            &mut row,
            DevicePatch {
                label,
                tags,
                gateway,
                via: Some(via),
                overrides,
                disabled: None,
                access_token: Some(access_token),
            },
        )
        .await?;
        row.id = devices::insert(&mut tx, &row)
            .await?
            .ok_or_else(|| Problem::conflict(format!("the device {address} already exists")))?;
        check_device_quota(&mut tx, actor.tenant).await?;
        sightings::delete(&mut tx, &address).await?;
        let change = self.note_access(&mut tx, &address, Access::Granted).await?;
        let committed = self.commit_change(tx, actor, "device.create", &address, Json::Null).await;
        self.registry.forget_absence(&address);
        self.directory.outdate([]);
        committed?;
        self.await_access(change).await;
        self.issue(actor, row, password).await
    }

    pub async fn device(&self, actor: &Actor, address: &DeviceAddress) -> Result<Device> {
        self.describe(actor, &self.find_device(actor, address).await?.row).await
    }

    pub async fn update_device(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        patch: DevicePatch,
    ) -> Result<Device> {
        self.change_device(actor, address, |_| patch).await
    }

    /// `patch_for` sees the device as it is under the write lock.
    pub(super) async fn change_device(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        patch_for: impl FnOnce(&DeviceRow) -> DevicePatch,
    ) -> Result<Device> {
        let (mut tx, mut row) = self.lock_device(actor, address).await?;
        let (before, patch) = (json!(self.describe(actor, &row).await?), patch_for(&row));
        let (route_before, token_before) =
            ((row.via_id, row.disabled), row.access_token_hash.clone());
        apply(&mut tx, &*self.find_product(actor, address.product_key()).await?, &mut row, patch)
            .await?;
        devices::update(&mut tx, &row).await?;
        let change = match (route_before.1, row.disabled) {
            (false, true) => self.note_access(&mut tx, address, Access::Revoked).await?,
            (true, false) => self.note_access(&mut tx, address, Access::Granted).await?,
            _ => None,
        };
        let mut changed = differences(&before, &json!(self.describe(actor, &row).await?));
        changed.as_object_mut().into_iter().for_each(|facts| {
            facts.retain(|key, _| !["online", "lastSeen"].contains(&key.as_str()))
        });
        let has_lost_token = token_before.is_some() && token_before != row.access_token_hash;
        if has_lost_token && row.access_token_hash.is_some() {
            changed["accessToken"] = "replaced".into();
        }
        let committed = match changed == json!({}) {
            true => Ok(tx.commit().await?),
            false => self.commit_change(tx, actor, "device.change", address, changed).await,
        };
        self.registry.forget_device(row.id);
        self.directory.outdate([row.id]);
        self.rules.outdate_device(row.id);
        committed?;
        self.touch([row.id]);
        self.await_access(change).await;
        if has_lost_token {
            self.broker.disconnect(row.id);
        }
        if row.disabled {
            self.broker.disconnect(row.id);
            self.mark_offline(row.id);
        } else if (row.via_id, row.disabled) != route_before {
            self.send_outstanding(&self.find_device(actor, address).await?, false).await?;
        }
        self.describe(actor, &row).await
    }

    pub async fn rotate_credentials(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<IssuedDevice> {
        let (tx, row) = self.lock_device(actor, address).await?;
        self.reissue(tx, actor, address, row, "device.newCredentials").await
    }

    /// The new hardware carries on under the old one's name, with its history and desired state.
    pub async fn replace_hardware(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        Replacement { note }: Replacement,
    ) -> Result<IssuedDevice> {
        check_label("the note", &note)?;
        let (mut tx, row) = self.lock_device(actor, address).await?;
        let details = [("description", note), ("by", actor.name.clone())];
        let details = details.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
        let event =
            Event { timestamp: self.clock.now_ms(), kind: "hardware_replaced".into(), details };
        let fingerprint = secrets::token(8);
        events::insert(
            &mut tx,
            &[NewEvent { device: row.id, tiebreak: 0, ordinal: 0, fingerprint, event }],
        )
        .await?;
        self.reissue(tx, actor, address, row, "device.replaceHardware").await
    }

    async fn reissue(
        &self,
        mut tx: Tx,
        actor: &Actor,
        address: &DeviceAddress,
        mut row: DeviceRow,
        action: &str,
    ) -> Result<IssuedDevice> {
        let password = renew_credentials(&mut row);
        row.access_token_hash = None;
        devices::update(&mut tx, &row).await?;
        let change = self.note_access(&mut tx, address, Access::Revoked).await?;
        let committed = self.commit_change(tx, actor, action, address, Json::Null).await;
        self.registry.forget_device(row.id);
        committed?;
        self.broker.disconnect(row.id);
        self.await_access(change).await;
        self.issue(actor, row, password).await
    }

    /// Its shadow, history and all else on record go with it.
    pub async fn delete_device(&self, actor: &Actor, address: &DeviceAddress) -> Result<()> {
        let (mut tx, row) = self.lock_device(actor, address).await?;
        self.people.record(&mut tx, actor, "device.delete", address, Json::Null).await?;
        let change = self.remove_devices(tx, &[row]).await?;
        self.await_access(change).await;
        Ok(())
    }

    /// Commits `tx`, and returns the last change of the broker's accounts.
    pub(crate) async fn remove_devices(
        &self,
        mut tx: Tx,
        rows: &[DeviceRow],
    ) -> Result<Option<i64>> {
        let (mut children, mut entries, mut change) = (Vec::new(), Vec::new(), None);
        for row in rows {
            children.extend(devices::children(&mut tx, row.id).await?);
            devices::delete(&mut tx, row.id).await?;
            let address = DeviceAddress::new(&row.product_key, &row.name)?;
            change = self.note_access(&mut tx, &address, Access::Revoked).await?;
            entries.push(Entry {
                device: row.id,
                received_ms: self.clock.now_ms(),
                change: Change::DeviceRemoved,
            });
        }
        let head = journal::head(&mut tx).await?;
        let committed = self.commit_entries(tx, head, entries).await;
        let ids = || rows.iter().map(|row| row.id);
        children.into_iter().chain(ids()).for_each(|device| self.registry.forget_device(device));
        self.directory.outdate(ids());
        if ids().any(|device| self.mappings.of_login(device).is_some()) {
            self.load_mappings().await?;
        }
        committed?;
        for device in ids() {
            self.broker.disconnect(device);
            self.presence.forget(device);
            self.arrivals.forget(device);
        }
        Ok(change)
    }

    pub(crate) async fn describe(&self, actor: &Actor, row: &DeviceRow) -> Result<Device> {
        let gateway = match row.via_id.filter(|gateway| actor.reaches_device(*gateway)) {
            Some(id) => self.registry.by_id(id).await?,
            None => None,
        };
        let (online, last_seen) = self.presence.of(row.id);
        Ok(Device {
            product_key: row.product_key.clone(),
            name: row.name.clone(),
            label: row.label.clone(),
            tags: row.tags.clone(),
            gateway: row.gateway,
            via: gateway.map(|gateway| gateway.address()).transpose()?,
            overrides: row.overrides.clone(),
            disabled: row.disabled,
            simulated: row.simulation.is_some(),
            has_access_token: row.access_token_hash.is_some(),
            online: online && !row.disabled,
            last_seen,
            created_at: row.created_ms,
            values: None,
        })
    }

    pub(crate) async fn issue(
        &self,
        actor: &Actor,
        row: DeviceRow,
        password: String,
    ) -> Result<IssuedDevice> {
        let device = self.describe(actor, &row).await?;
        Ok(IssuedDevice { username: device.login(), device, secret: row.secret, password })
    }

    /// The row as it is under the write lock, so that two edits cannot undo each other.
    async fn lock_device(&self, actor: &Actor, address: &DeviceAddress) -> Result<(Tx, DeviceRow)> {
        actor.require(Role::Operator)?;
        let id = self.find_device(actor, address).await?.id();
        let mut tx = self.db.begin().await?;
        let row = devices::by_id(&mut tx, id)
            .await?
            .ok_or_else(|| Problem::not_found("device", address))?;
        Ok((tx, row))
    }
}

/// Returns the fixed password, of which the row keeps only a hash.
pub(crate) fn renew_credentials(row: &mut DeviceRow) -> String {
    row.secret = secrets::token(CREDENTIAL_CHARS);
    let password =
        signature::fixed_password(&row.secret).unwrap_or_else(|| secrets::token(CREDENTIAL_CHARS));
    row.password_hash = secrets::digest(&password);
    password
}

pub(super) async fn apply(
    tx: &mut Tx,
    product: &Product,
    row: &mut DeviceRow,
    patch: DevicePatch,
) -> Result<()> {
    if let Some(label) = patch.label {
        check_label("the label", &label)?;
        row.label = label;
    }
    if let Some(tags) = patch.tags {
        row.tags = checked_tags(tags)?;
    }
    if let Some(overrides) = patch.overrides {
        product.model.validate_overrides(&overrides)?;
        row.overrides = overrides;
    }
    if row.gateway
        && patch.gateway == Some(false)
        && !devices::children(&mut *tx, row.id).await?.is_empty()
    {
        return Err(Problem::conflict("the gateway still carries devices: move them first"));
    }
    if let Some(token) = patch.access_token {
        token.as_deref().map(thingsboard::check_token).transpose()?;
        row.access_token_hash = token.as_deref().map(access_token_hash);
        if let Some(hash) = &row.access_token_hash
            && devices::by_token(&mut *tx, hash).await?.is_some_and(|holder| holder != row.id)
        {
            return Err(Problem::conflict(TOKEN_IS_TAKEN));
        }
    }
    row.gateway = patch.gateway.unwrap_or(row.gateway);
    row.disabled = patch.disabled.unwrap_or(row.disabled);
    match patch.via {
        Some(Some(via)) => row.via_id = Some(gateway_for(tx, row, &via).await?),
        Some(None) => row.via_id = None,
        None => {}
    }
    Ok(())
}

pub(super) async fn gateway_for(
    tx: &mut Tx,
    child: &DeviceRow,
    via: &DeviceAddress,
) -> Result<DeviceId> {
    match devices::by_address(tx, via).await?.filter(|gateway| gateway.tenant_id == child.tenant_id)
    {
        None => Err(Problem::invalid(format!("via names {via}, and there is no such device"))),
        Some(gateway) if gateway.id == child.id => {
            Err(Problem::invalid("a device cannot be its own gateway"))
        }
        Some(gateway) if !gateway.gateway => {
            Err(Problem::invalid(format!("via names {via}, which is not a gateway")))
        }
        Some(gateway) => Ok(gateway.id),
    }
}

fn checked_tags(given: Vec<String>) -> Result<Vec<String>> {
    let mut tags: Vec<String> = Vec::new();
    for tag in given.iter().map(|tag| tag.trim()).filter(|tag| !tag.is_empty()) {
        check_label("a tag", tag)?;
        if !tags.iter().any(|kept| kept == tag) {
            tags.push(tag.into());
        }
        if tags.len() > limits::TAGS_PER_DEVICE {
            return Err(Problem::invalid(format!(
                "a device has at most {} tags",
                limits::TAGS_PER_DEVICE
            )));
        }
    }
    Ok(tags)
}
