//! Creates and updates a list of devices in one transaction. A preview is the same, rolled back.
//!
//! Rows are read and written many at a time, because ingest waits while the transaction is open.

mod entries;
mod file;

use std::collections::{HashMap, HashSet};

use muster_model::{
    DeviceAddress, DeviceId, Problem, ProblemKind,
    fleet::DevicePatch,
    import::{Effect, Import, ImportedDevice, NewCredentials, RowError},
    limits,
    people::Role,
};
use muster_store::{
    Tx,
    devices::{self, DeviceRow},
    products, sightings,
};

pub use self::entries::{DeviceEntry, Saving};
use self::{
    entries::keep_in_reach,
    file::{DeviceList, Listed, Tags},
};
use super::{
    devices::{TOKEN_IS_TAKEN, apply, gateway_for, renew_credentials},
    export::BETWEEN_TAGS,
};
use crate::{Actor, Platform, Result, registry::Product};

struct Importing<'a> {
    tx: Tx,
    actor: &'a Actor,
    saving: Saving,
    product: &'a Product,
    now_ms: i64,
    result: Import,
    gateways: HashMap<DeviceAddress, DeviceId>,
    /// With their lines.
    former_gateways: Vec<(DeviceId, u64)>,
    created: Vec<DeviceAddress>,
    /// With whether its gateway changed.
    updated: Vec<(DeviceId, bool)>,
    tokens: HashSet<String>,
    /// Those whose token has been replaced.
    revoked: Vec<DeviceId>,
}

impl Platform {
    pub async fn import_devices(
        &self,
        actor: &Actor,
        product_key: &str,
        file: &[u8],
        is_preview: bool,
    ) -> Result<Import> {
        actor.require(Role::Operator)?;
        let product = self.find_product(actor, product_key).await?;
        let list = DeviceList::read(file, product_key)?;
        let result = self.import_list(actor, &product, list, Saving::ALL, is_preview).await?;
        if is_preview || result.errors.is_empty() {
            Ok(result)
        } else {
            Err(refusal(&result.errors))
        }
    }

    /// Saves nothing if the result has errors.
    async fn import_list(
        &self,
        actor: &Actor,
        product: &Product,
        DeviceList { rows, errors, ignored_columns }: DeviceList,
        saving: Saving,
        is_preview: bool,
    ) -> Result<Import> {
        let product_key = product.model.key.as_str();
        let mut tx = self.db.begin().await?;
        products::by_key(&mut tx, product_key)
            .await?
            .ok_or_else(|| Problem::not_found("product", product_key))?;
        let mut importing = Importing {
            tx,
            actor,
            saving,
            product,
            now_ms: self.clock.now_ms(),
            result: Import { errors, ignored_columns, ..Import::default() },
            gateways: HashMap::new(),
            former_gateways: Vec::new(),
            created: Vec::new(),
            updated: Vec::new(),
            tokens: HashSet::new(),
            revoked: Vec::new(),
        };
        // Those that name a gateway go last, when the rest of the file has made or unmade it.
        let (carried, others): (Vec<_>, _) =
            rows.into_iter().partition(|row| matches!(row.via, Some(Some(_))));
        let (carried_gateways, carried) =
            carried.into_iter().partition(|row| row.gateway == Some(true));
        for rows in [others, carried_gateways, carried] {
            importing.take(rows).await?;
        }
        importing.check_former_gateways().await?;
        let Importing { mut tx, mut result, created, updated, revoked, .. } = importing;
        if !created.is_empty() {
            crate::tenants::check_device_quota(&mut tx, actor.tenant).await?;
        }
        result.devices.sort_by_key(|device| device.line);
        result.errors.sort_by_key(|error| error.line);
        if is_preview || !result.errors.is_empty() {
            result.devices.iter_mut().for_each(|device| device.credentials = None);
            return Ok(result);
        }
        keep_in_reach(&mut tx, actor, product, &created).await?;
        sightings::delete_many(&mut tx, &created).await?;
        let change = self.note_new_logins(&mut tx, &created).await?;
        let details = serde_json::json!({"created": result.created, "updated": result.updated});
        let committed = self.commit_change(tx, actor, "device.import", product_key, details).await;
        self.directory.outdate(updated.iter().map(|(device, _)| *device));
        created.iter().for_each(|address| self.registry.forget_absence(address));
        updated.iter().for_each(|(device, _)| self.registry.forget_device(*device));
        committed?;
        revoked.into_iter().for_each(|device| self.broker.disconnect(device));
        self.touch(updated.iter().map(|(device, _)| *device));
        self.await_access(change).await;
        for (device, _) in updated.into_iter().filter(|(_, has_moved)| *has_moved) {
            // The credentials in the answer exist nowhere else, so nothing may fail it now.
            if let Ok(Some(device)) = self.registry.by_id(device).await {
                self.log_failure(
                    "sending outstanding commands",
                    self.send_outstanding(&device, false).await,
                );
            }
        }
        Ok(result)
    }
}

fn refusal(errors: &[RowError]) -> Problem {
    let listed = errors
        .iter()
        .take(limits::REASONS_PER_MESSAGE)
        .map(|error| format!("line {}: {}", error.line, error.message));
    let more = errors
        .get(limits::REASONS_PER_MESSAGE)
        .map(|_| format!("a preview lists all {} errors", errors.len()));
    Problem::invalid(format!(
        "nothing was imported: {}",
        Vec::from_iter(listed.chain(more)).join("; ")
    ))
}

impl Importing<'_> {
    async fn take(&mut self, rows: Vec<Listed>) -> Result<()> {
        let names = rows.iter().map(|row| row.address.name());
        let known = devices::by_names(&mut self.tx, self.product.id, names).await?;
        let mut known: HashMap<_, _> =
            known.into_iter().map(|row| (row.name.clone(), row)).collect();
        let mut changed = Vec::new();
        for listed in rows {
            let line = listed.line;
            match self.take_row(known.remove(listed.address.name()), listed).await {
                Ok(row) => changed.extend(row),
                Err(problem) if problem.kind == ProblemKind::Unavailable => return Err(problem),
                Err(Problem { message, .. }) => self.result.errors.push(RowError { line, message }),
            }
        }
        Ok(devices::save_many(&mut self.tx, self.product.id, &changed).await?)
    }

    /// The row to save, unless nothing changes.
    async fn take_row(
        &mut self,
        before: Option<DeviceRow>,
        listed: Listed,
    ) -> Result<Option<DeviceRow>> {
        let Listed { line, address, label, tags, gateway, via, token, alias } = listed;
        if token.as_ref().is_some_and(|token| !self.tokens.insert(token.clone())) {
            return Err(Problem::conflict(TOKEN_IS_TAKEN));
        }
        self.saving.check(self.actor, &address, before.as_ref())?;
        let mut row = before.clone().unwrap_or_else(|| DeviceRow {
            tenant_id: self.product.tenant,
            product_id: self.product.id,
            name: address.name().into(),
            created_ms: self.now_ms,
            alias: alias.clone(),
            ..DeviceRow::default()
        });
        let tags = tags.and_then(|tags| match tags {
            // A cell that is as it was exported changes nothing, so a tag that holds a comma survives.
            Tags::Cell(cell) if cell == row.tags.join(BETWEEN_TAGS) => None,
            Tags::Cell(cell) => Some(cell.split([',', ';', '|']).map(String::from).collect()),
            Tags::List(tags) => Some(tags),
        });
        let label = match label.as_deref().unwrap_or(&row.label).is_empty() {
            true => alias.or(label),
            false => label,
        };
        let label = label.filter(|label| label != row.label.trim());
        apply(
            &mut self.tx,
            self.product,
            &mut row,
            DevicePatch {
                label,
                tags,
                gateway,
                access_token: token.map(Some),
                ..DevicePatch::default()
            },
        )
        .await?;
        match via {
            Some(Some(via)) => row.via_id = Some(self.gateway_for(&row, via).await?),
            Some(None) => row.via_id = None,
            None => {}
        }
        let facts = |row: &DeviceRow| {
            (
                row.label.clone(),
                row.tags.clone(),
                row.gateway,
                row.via_id,
                row.access_token_hash.clone(),
            )
        };
        let (effect, credentials) = match before {
            Some(before) if facts(&before) == facts(&row) => {
                self.result.unchanged += 1;
                (Effect::Unchanged, None)
            }
            Some(before) => {
                self.result.updated += 1;
                self.former_gateways
                    .extend((before.gateway && !row.gateway).then_some((row.id, line)));
                self.revoked.extend(
                    before
                        .access_token_hash
                        .filter(|hash| Some(hash) != row.access_token_hash.as_ref())
                        .map(|_| row.id),
                );
                self.updated.push((row.id, row.via_id != before.via_id));
                (Effect::Updated, None)
            }
            None => {
                let (username, password) = (address.to_string(), renew_credentials(&mut row));
                self.result.created += 1;
                self.created.push(address);
                (
                    Effect::Created,
                    Some(NewCredentials { username, password, secret: row.secret.clone() }),
                )
            }
        };
        let (name, label, tags) = (row.name.clone(), row.label.clone(), row.tags.clone());
        let (gateway, carried) = (row.gateway, row.via_id.is_some());
        self.result.devices.push(ImportedDevice {
            line,
            name,
            label,
            tags,
            gateway,
            carried,
            effect,
            credentials,
        });
        Ok((effect != Effect::Unchanged).then_some(row))
    }

    async fn check_former_gateways(&mut self) -> Result<()> {
        for (device, line) in self.former_gateways.drain(..) {
            if !devices::children(&mut self.tx, device).await?.is_empty() {
                let message = "it must stay a gateway, since another row names it under via".into();
                self.result.errors.push(RowError { line, message });
            }
        }
        Ok(())
    }

    async fn gateway_for(&mut self, child: &DeviceRow, via: DeviceAddress) -> Result<DeviceId> {
        if let Some(known) = self.gateways.get(&via).filter(|known| **known != child.id) {
            return Ok(*known);
        }
        let gateway = gateway_for(&mut self.tx, child, &via).await?;
        self.gateways.insert(via, gateway);
        Ok(gateway)
    }
}
