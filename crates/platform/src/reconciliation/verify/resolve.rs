//! Finds the device, stream and properties that each row of a register is about.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use muster_model::{DeviceAddress, excerpt, time::MINUTE_MS};
use muster_store::{devices, ledger};

use super::history::{Checks, DeviceCheck};
use crate::{
    Platform, Result,
    notation::Notation,
    reconciliation::register::{Register, Row, Subject, at_line},
    registry::{Known, Product},
    table::simplified,
};

/// A register whose names have been looked up.
pub struct Listing {
    pub register: Register,
    /// One for each of the register's subjects.
    pub targets: Vec<Target>,
    pub ignored_columns: Vec<String>,
}

pub struct Target {
    pub device: DeviceAddress,
    pub generation: Option<String>,
    /// The highest seq that the gateway is known to have assigned in that generation.
    pub accepted: u64,
    pub columns: Vec<Column>,
    pub notation: Notation,
}

pub struct Column {
    /// Among the row's values.
    pub place: usize,
    /// `None` for the record's only one.
    pub property: Option<String>,
    /// Empty if the register gives none.
    pub unit: String,
}

impl Platform {
    /// Also hands each row to its device's check.
    pub(super) async fn resolve(
        &self,
        gateway: &Known,
        register: Register,
        checks: &mut Checks,
    ) -> Result<Arc<Listing>> {
        let mut behind = HashMap::<_, Vec<_>>::new();
        for id in
            devices::carried_by(&self.db, gateway.id()).await?.into_iter().chain([gateway.id()])
        {
            if let Some(device) = self.registry.by_id(id).await? {
                let address = device.address()?;
                for spelling in [address.name().to_lowercase(), address.to_string().to_lowercase()]
                {
                    behind.entry(spelling).or_default().push((address.clone(), device.clone()));
                }
            }
        }
        let (mut targets, newest_first) = (Vec::<Target>::new(), register.has_newest_first());
        for (place, row) in register.rows.iter().enumerate() {
            let at_row = |cause: String| at_line(row.line, &cause);
            let subject = &register.subjects[row.subject];
            // Subjects are numbered as they first appear.
            if row.subject == targets.len() {
                let (address, device) = find_device(subject, &behind, checks).map_err(at_row)?;
                let columns = columns_of(&register, subject, &device.product).map_err(at_row)?;
                let check =
                    checks.entry(address.clone()).or_insert_with(|| DeviceCheck::new(device));
                let (generation, accepted) = self.find_stream(check, &subject.generation).await?;
                targets.push(Target {
                    device: address,
                    generation,
                    accepted,
                    columns,
                    notation: register.notation,
                });
            }
            let target = &targets[row.subject];
            check_usable(row, target).map_err(at_row)?;
            checks
                .get_mut(&target.device)
                .into_iter()
                .for_each(|check| check.expect(place, row, target, newest_first));
        }
        let used: BTreeSet<_> =
            targets.iter().flat_map(|target| &target.columns).map(|column| column.place).collect();
        let ignored =
            register.columns.iter().enumerate().filter(|(place, _)| !used.contains(place));
        let ignored_columns =
            ignored.map(|(_, column)| column.name.chars().take(64).collect()).collect();
        Ok(Arc::new(Listing { register, targets, ignored_columns }))
    }

    async fn find_stream(&self, check: &DeviceCheck, given: &str) -> Result<(Option<String>, u64)> {
        let generation = match Vec::from_iter(check.streams.keys().take(2))[..] {
            _ if !given.is_empty() => given,
            [only] => only,
            _ => return Ok((None, 0)),
        };
        Ok(match ledger::find(&self.db, check.device.id(), generation).await? {
            Some((generation, stream)) => {
                (Some(generation), stream.account(String::new()).accepted)
            }
            None => (Some(generation.chars().take(64).collect()), 0),
        })
    }
}

fn check_usable(row: &Row, target: &Target) -> Result<(), String> {
    match (row.seq, row.time) {
        (Some(_), _) if target.generation.is_none() => Err(format!(
            "{} does not have exactly one generation in the period: add a generation column",
            target.device
        )),
        (None, Some(time)) if time.precision_ms > MINUTE_MS => {
            Err("with no seq, it needs a time of day".into())
        }
        _ => Ok(()),
    }
}

fn find_device(
    subject: &Subject,
    behind: &HashMap<String, Vec<(DeviceAddress, Known)>>,
    checks: &Checks,
) -> Result<(DeviceAddress, Known), String> {
    let Subject { product, device: name, generation, .. } = subject;
    if name.is_empty() {
        let active = || checks.iter().filter(|(_, check)| !check.streams.is_empty());
        let having = active().filter(|(_, check)| {
            check.streams.keys().any(|known| known.eq_ignore_ascii_case(generation))
        });
        return match (&Vec::from_iter(having.take(2))[..], &Vec::from_iter(active().take(2))[..]) {
            ([(address, check)], _) | (_, [(address, check)]) => {
                Ok(((*address).clone(), check.device.clone()))
            }
            _ => Err("it could be about any of the gateway's devices: add a device column".into()),
        };
    }
    let spelt = behind.get(&name.to_lowercase()).into_iter().flatten();
    let mut found: Vec<_> = spelt
        .filter(|(address, _)| {
            product.is_empty() || address.product_key().eq_ignore_ascii_case(product)
        })
        .collect();
    if found.len() > 1 {
        found.retain(|(address, _)| address.name() == name || address.to_string() == *name);
    }
    match found[..] {
        [only] => Ok(only.clone()),
        [] => Err(format!("{} is not a device of this gateway", excerpt(name))),
        _ => Err(format!(
            "several devices are named {}: write it as productKey.deviceName",
            excerpt(name)
        )),
    }
}

fn find_property(product: &Product, spelling: &str) -> Option<String> {
    let wanted = simplified(spelling);
    let loosely = || {
        product.model.properties.iter().find(|(name, property)| {
            let mut spellings = [*name].into_iter().chain(&property.aliases).chain(&property.label);
            spellings.any(|known| simplified(known) == wanted)
        })
    };
    product.property(spelling).or_else(loosely).map(|(name, _)| name.clone())
}

fn columns_of(
    register: &Register,
    subject: &Subject,
    product: &Product,
) -> Result<Vec<Column>, String> {
    let mut columns = Vec::new();
    for (place, column) in register.columns.iter().enumerate() {
        let property = match find_property(product, &column.name) {
            _ if simplified(&column.name) == "value" && !subject.property.is_empty() => {
                let unknown = || {
                    format!(
                        "{} is not a property of {}",
                        excerpt(&subject.property),
                        product.model.key
                    )
                };
                Some(find_property(product, &subject.property).ok_or_else(unknown)?)
            }
            None if simplified(&column.name) != "value" => continue,
            found => found,
        };
        columns.push(Column { place, property, unit: column.unit.clone() });
    }
    match &mut columns[..] {
        _ if subject.unit.is_empty() => {}
        [] => {}
        [only] => only.unit.clone_from(&subject.unit),
        _ => return Err(
            "its unit could be any value's: put units in the header, as in \"temperature (°C)\""
                .into(),
        ),
    }
    Ok(columns)
}
