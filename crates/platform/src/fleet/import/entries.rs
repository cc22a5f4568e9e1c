//! A list of devices that another system has sent.

use std::collections::HashSet;

use muster_model::{
    DeviceAddress, Problem, ProblemKind,
    import::{Import, RowError},
    limits,
};
use muster_store::{
    Tx,
    devices::{self, DeviceRow},
    groups,
};
use serde::Deserialize;

use super::file::{DeviceList, Listed, Tags};
use crate::{Actor, Platform, Result, registry::Product};

const EXISTS: &str = "already exists";

/// What is absent stays as it is.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceEntry {
    pub name: String,
    pub label: Option<String>,
    pub tags: Option<Vec<String>>,
    pub gateway: Option<bool>,
    pub via: Option<DeviceAddress>,
}

#[derive(Debug, Clone, Copy)]
pub struct Saving {
    pub creates: bool,
    pub updates: bool,
}

impl Saving {
    pub const ALL: Self = Self { creates: true, updates: true };

    pub(super) fn check(
        self,
        actor: &Actor,
        address: &DeviceAddress,
        before: Option<&DeviceRow>,
    ) -> Result<()> {
        match before {
            Some(row) if self.updates && actor.reaches_device(row.id) => Ok(()),
            None if self.creates => Ok(()),
            _ if self.creates => Err(Problem::conflict(format!("the device {address} {EXISTS}"))),
            _ => Err(Problem::not_found("device", address)),
        }
    }
}

impl Platform {
    /// All or none. An actor that is limited to groups changes only their devices, and adds to the first.
    pub async fn save_devices(
        &self,
        actor: &Actor,
        product_key: &str,
        entries: Vec<DeviceEntry>,
        saving: Saving,
        is_preview: bool,
    ) -> Result<Import> {
        actor.require_to_command()?;
        let product =
            self.find_product(&Actor { reach: None, ..actor.clone() }, product_key).await?;
        if entries.len() > limits::IMPORT_ROWS {
            let most = limits::IMPORT_ROWS;
            return Err(
                ProblemKind::TooLarge.because(format!("send at most {most} devices at once"))
            );
        }
        let (mut list, mut names) = (DeviceList::default(), HashSet::new());
        for (line, DeviceEntry { name, label, tags, gateway, via }) in (1..).zip(entries) {
            if let Some(via) = via.as_ref().filter(|_| actor.is_limited()) {
                self.find_device(actor, via).await?;
            }
            let (tags, via) = (tags.map(Tags::List), via.map(Some));
            match DeviceAddress::new(product_key, &name) {
                Ok(address) if names.insert(address.clone()) => {
                    list.rows.push(Listed {
                        line,
                        address,
                        label,
                        tags,
                        gateway,
                        via,
                        token: None,
                        alias: None,
                    });
                }
                Ok(_) => {
                    list.errors.push(RowError { line, message: format!("{name} is listed twice") })
                }
                Err(Problem { message, .. }) => list.errors.push(RowError { line, message }),
            }
        }
        let result = self.import_list(actor, &product, list, saving, is_preview).await?;
        if result.errors.is_empty() {
            return Ok(result);
        }
        let is_conflict = result.errors.iter().all(|error| error.message.ends_with(EXISTS));
        let kind = if is_conflict { ProblemKind::Conflict } else { ProblemKind::Invalid };
        let listed = result.errors.iter().take(limits::REASONS_PER_MESSAGE);
        let listed = listed.map(|error| format!("item {}: {}", error.line, error.message));
        Err(kind.because(format!("no device was saved: {}", Vec::from_iter(listed).join("; "))))
    }
}

/// What an actor that is limited to groups has created joins the first of them that still exists.
pub(super) async fn keep_in_reach(
    tx: &mut Tx,
    actor: &Actor,
    product: &Product,
    created: &[DeviceAddress],
) -> Result<()> {
    let Some(reach) = actor.reach.as_ref().filter(|_| !created.is_empty()) else { return Ok(()) };
    for group in &reach.groups {
        if groups::name(&mut *tx, actor.tenant, *group).await?.is_some() {
            for row in
                devices::by_names(tx, product.id, created.iter().map(DeviceAddress::name)).await?
            {
                groups::set_member(tx, *group, row.id, true).await?;
            }
            return Ok(());
        }
    }
    Err(ProblemKind::Forbidden
        .because("no device was saved: the groups of this scope have been deleted"))
}
