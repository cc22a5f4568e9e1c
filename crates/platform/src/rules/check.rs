//! A rule against the fleet that it names, so that a mistake shows when it is saved.

use std::sync::Arc;

use muster_model::{
    DeviceAddress, Problem,
    command::{MethodCall, ShadowPatch},
    excerpt,
    rule::{Condition, Rule, RuleCommand},
    thing::PropertyType,
};
use muster_store::{DEFAULT_TENANT, outbox::channels, products};

use crate::{
    Actor, Platform, Result,
    commands::{check_call, read_wishes},
    fleet::checked_name,
    history::named_zone,
    registry::Product,
};

impl Platform {
    /// Returns it as it is stored.
    pub(super) async fn checked_rule(&self, actor: &Actor, rule: Rule) -> Result<Rule> {
        let mut rule = Rule {
            id: 0,
            name: checked_name("a rule", &rule.name)?,
            status: Default::default(),
            ..rule
        };
        rule.spell_out();
        rule.validate()?;
        if rule.is_about_server() {
            actor.require_server_admin()?;
            if actor.tenant != DEFAULT_TENANT {
                return Err(Problem::invalid(
                    "a rule about the server belongs in the first tenant",
                ));
            }
        }
        if let Some(name) = &mut rule.time_zone {
            *name = named_zone(name)?.iana_name().unwrap_or("UTC").into();
        }
        if let Some(group) = rule.group {
            self.find_group(&self.db, actor, group).await?;
        }
        for list in [
            Some(&mut rule.notify),
            rule.escalation.as_mut().map(|escalation| &mut escalation.notify),
        ]
        .into_iter()
        .flatten()
        {
            list.sort_unstable();
            list.dedup();
        }
        for id in rule.channels() {
            channels::read(&self.db, actor.tenant, id)
                .await?
                .ok_or_else(|| Problem::not_found("channel", id))?;
        }
        let products = self.products_of(actor, &rule).await?;
        for condition in rule.conditions.iter_mut().filter(|condition| condition.property.is_some())
        {
            *condition = fitting_any(&products, |product| fitted(product, condition.clone()))?;
        }
        for command in &rule.commands {
            match &command.device {
                Some(address) => {
                    check_command(&self.find_device(actor, address).await?.product, command)?
                }
                None => fitting_any(&products, |product| check_command(product, command))?,
            }
        }
        Ok(rule)
    }

    /// Those whose devices the rule may be for.
    async fn products_of(&self, actor: &Actor, rule: &Rule) -> Result<Vec<Arc<Product>>> {
        check_scope(&rule.product_key, &rule.device)?;
        match (&rule.device, &rule.product_key) {
            (Some(address), _) => Ok(vec![self.find_device(actor, address).await?.product]),
            (None, Some(key)) => Ok(vec![self.find_product(actor, key).await?]),
            (None, None) => {
                let own = products::all(&self.db)
                    .await?
                    .into_iter()
                    .filter(|row| row.tenant_id == actor.tenant);
                Ok(own.map(|row| Arc::new(row.into())).collect())
            }
        }
    }
}

pub fn check_scope(product_key: &Option<String>, device: &Option<DeviceAddress>) -> Result<()> {
    match product_key.as_ref().zip(device.as_ref()) {
        Some((key, address)) if address.product_key() != key => Err(Problem::invalid(format!(
            "the device {address} is not of the product {}",
            excerpt(key)
        ))),
        _ => Ok(()),
    }
}

/// Of several refusals, the one that says more than that something is unknown.
fn fitting_any<T>(products: &[Arc<Product>], check: impl Fn(&Product) -> Result<T>) -> Result<T> {
    let is_unknown = |problem: &Problem| problem.message.contains("not in the product's model");
    let outcomes = products.iter().map(|product| check(product));
    let best = outcomes.min_by_key(|outcome| outcome.as_ref().err().map(is_unknown));
    best.unwrap_or_else(|| Err(Problem::invalid("there is no product yet")))
}

/// With its property's own name, and the value to equal in that property's type.
fn fitted(product: &Product, condition: Condition) -> Result<Condition> {
    let spelling = condition.property.as_deref().unwrap_or_default();
    let refuse = |cause: &str| Problem::invalid(format!("property {} {cause}", excerpt(spelling)));
    let (name, property) = match product.property(spelling) {
        Some(found) => found,
        None if product.model.learn => return Ok(condition),
        None => return Err(refuse("is not in the product's model")),
    };
    let equals = match &condition.equals {
        Some(wanted) => {
            Some(property.read_desired(wanted).map_err(|cause| refuse(&cause))?.to_json())
        }
        None if property.kind.is_number()
            || property.kind == PropertyType::Bool && condition.measure.is_some() =>
        {
            None
        }
        None => return Err(refuse("is not a number, so it can only equal something")),
    };
    Ok(Condition { property: Some(name.clone()), equals, ..condition })
}

fn check_command(product: &Product, command: &RuleCommand) -> Result<()> {
    let RuleCommand { desired, method, params, .. } = command.clone();
    match desired {
        Some(desired) => {
            read_wishes(product, &ShadowPatch { desired, ..ShadowPatch::default() }).map(drop)
        }
        None => check_call(
            product,
            &MethodCall { method: method.unwrap_or_default(), params, ..MethodCall::default() },
        ),
    }
}
