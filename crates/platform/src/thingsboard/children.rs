//! The devices that a gateway names, which are created as they appear.

use std::collections::{BTreeSet, HashMap};

use muster_model::{
    DeviceAddress, Problem, ProblemKind,
    ack::Failure,
    allowed_device_name, as_label, limits,
    message::Origin,
    people::Role,
    thingsboard::{self, ChildRequest, Topic},
};
use muster_store::{
    devices::{self, DeviceRow},
    products,
};
use serde_json::json;

use super::Meaning;
use crate::{
    Actor, Platform, Result,
    fleet::{check_room, renew_credentials},
    registry::{Known, Product},
    tenants::check_device_quota,
};

pub const NOT_A_GATEWAY: &str =
    "only a gateway may use v1/gateway: make this device one in its settings";

/// By the gateway's name for each.
type Addresses = HashMap<String, DeviceAddress>;

impl Platform {
    pub(super) async fn understand_gateway(
        &self,
        gateway: &Known,
        topic: Topic<'_>,
        request: ChildRequest,
    ) -> Result<Meaning> {
        if !gateway.row.gateway {
            return Ok(Failure::permanent("not_a_gateway", NOT_A_GATEWAY).into());
        }
        let name = allowed_device_name(&request.device);
        let address = match self.child_called(gateway, &name).await? {
            Some(address) => address,
            None if topic == Topic::ChildDisconnect => return Ok(Meaning::Nothing),
            None => {
                let names = BTreeSet::from([request.device.clone()]);
                match self.enrol_children(gateway, names, request.kind.as_deref()).await? {
                    (_, Some(failure)) => return Ok(failure.into()),
                    (mut addresses, None) => addresses
                        .remove(&request.device)
                        .ok_or_else(|| Problem::not_found("device", name))?,
                }
            }
        };
        let origin = Origin {
            product_key: Some(address.product_key().into()),
            device_id: Some(address.name().into()),
        };
        let child = match self.carried_by(gateway, &origin).await? {
            Ok(child) => child,
            Err(failure) => return Ok(failure.into()),
        };
        if topic == Topic::ChildDisconnect {
            if child.row.via_id == Some(gateway.id()) {
                self.mark_offline(child.id());
            }
            return Ok(Meaning::Nothing);
        }
        if child.row.via_id != Some(gateway.id()) {
            return Ok(
                Failure::invalid(format!("{address} is not assigned to this gateway")).into()
            );
        }
        if self.mark_heard(&child, self.clock.now_ms()) {
            self.send_again(&child).await?;
        }
        Ok(match topic {
            Topic::ChildAttributeRequest => {
                let keys = request.keys();
                let values = self
                    .attributes_of(&child, request.client, (!keys.is_empty()).then_some(&keys))
                    .await;
                Meaning::Answer(thingsboard::child_attribute_answer(&request, values))
            }
            Topic::ChildCallReply => {
                let number =
                    request.id.as_str().map_or_else(|| request.id.to_string(), String::from);
                self.translate_reply(&child, &number, request.data).await?
            }
            _ => Meaning::Nothing,
        })
    }

    /// Each gets an address, also one that cannot be created: its records are then kept as refused. New ones join the
    /// product that `kind` names, or else the gateway's.
    pub(super) async fn enrol_children(
        &self,
        gateway: &Known,
        names: BTreeSet<String>,
        kind: Option<&str>,
    ) -> Result<(Addresses, Option<Failure>)> {
        let named = match kind.filter(|key| DeviceAddress::new(key, "any").is_ok()) {
            Some(key) => self.registry.product(key).await?,
            None => None,
        };
        let product = named.filter(|product| product.tenant == gateway.row.tenant_id);
        let product = product.as_ref().unwrap_or(&gateway.product);
        let (mut addresses, mut new) = (Addresses::new(), Vec::new());
        for given in names {
            let name = allowed_device_name(&given);
            let address = match self.child_called(gateway, &name).await? {
                Some(address) => address,
                None => {
                    let address = DeviceAddress::new(&product.model.key, &name)?;
                    if self.registry.by_address(&address).await?.is_none() {
                        new.push((given.clone(), address.clone()));
                    }
                    address
                }
            };
            addresses.insert(given, address);
        }
        if new.is_empty() {
            return Ok((addresses, None));
        }
        match self.create_children(gateway, product, new).await {
            Err(problem) if problem.kind != ProblemKind::Unavailable => {
                let cause = format!("its new devices were not created: {problem}");
                Ok((addresses, Some(Failure::retryable("unknown_child", cause))))
            }
            created => created.map(|()| (addresses, None)),
        }
    }

    async fn child_called(&self, gateway: &Known, name: &str) -> Result<Option<DeviceAddress>> {
        let address = DeviceAddress::new(&gateway.row.product_key, name)?;
        let sibling = self.registry.by_address(&address).await?;
        if sibling.is_some_and(|device| device.row.via_id == Some(gateway.id())) {
            return Ok(Some(address));
        }
        self.registry.child(gateway.id(), name).await?.map(|child| child.address()).transpose()
    }

    /// All or none.
    async fn create_children(
        &self,
        gateway: &Known,
        product: &Product,
        new: Vec<(String, DeviceAddress)>,
    ) -> Result<()> {
        let (key, mut tx) = (&product.model.key, self.db.begin().await?);
        products::by_key(&mut tx, key).await?.ok_or_else(|| Problem::not_found("product", key))?;
        let count = devices::count_children(&mut tx, gateway.id()).await? + new.len() as i64;
        check_room("devices that a gateway has created", count, limits::CREATED_CHILDREN)?;
        let mut created = Vec::new();
        for (given, address) in new {
            let alias = (given != address.name()).then(|| as_label(&given));
            let mut row = DeviceRow {
                tenant_id: product.tenant,
                product_id: product.id,
                name: address.name().into(),
                label: alias.clone().unwrap_or_default(),
                alias,
                via_id: Some(gateway.id()),
                created_ms: self.clock.now_ms(),
                ..DeviceRow::default()
            };
            renew_credentials(&mut row);
            created.extend(devices::insert(&mut tx, &row).await?.map(|_| address));
        }
        check_device_quota(&mut tx, product.tenant).await?;
        self.note_new_logins(&mut tx, &created).await?;
        let actor = Actor::new(gateway.address()?.into(), Role::Operator, product.tenant);
        let details = json!({"created": created.len(), "updated": 0});
        let committed = self.commit_change(tx, &actor, "device.import", key, details).await;
        created.iter().for_each(|address| self.registry.forget_absence(address));
        self.directory.outdate([]);
        committed
    }
}
