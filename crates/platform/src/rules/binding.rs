//! Rules made ready to run, and the set of them that is for one device.

use std::sync::Arc;

use jiff::tz::TimeZone;
use muster_model::{
    TenantId,
    filter::GroupId,
    rule::{Condition, Rule, Subject},
};
use muster_store::devices::DeviceRow;

pub struct Active {
    pub rule: Rule,
    pub tenant: TenantId,
    pub revision: i64,
    /// Earlier entries of the journal are not its business.
    pub after_position: u64,
    pub zone: TimeZone,
    pub reads_records: bool,
}

#[derive(Default)]
pub struct Binding {
    pub rules: Vec<Arc<Active>>,
    /// All that their conditions name.
    pub properties: Vec<String>,
    /// Each property and length.
    pub windows: Vec<(String, u32)>,
}

impl Active {
    pub fn new(rule: Rule, tenant: TenantId, revision: i64, after_position: u64) -> Self {
        let zone = rule.time_zone.as_deref().and_then(|name| TimeZone::get(name).ok());
        let is_of_record = |part: &Condition| part.property.is_some() || part.event.is_some();
        Self {
            reads_records: rule.conditions.iter().any(is_of_record),
            zone: zone.unwrap_or(TimeZone::UTC),
            rule,
            tenant,
            revision,
            after_position,
        }
    }

    pub fn is_for(&self, device: &DeviceRow, groups: &[GroupId]) -> bool {
        let Rule { product_key, group, device: address, .. } = &self.rule;
        self.tenant == device.tenant_id
            && product_key.as_ref().is_none_or(|key| *key == device.product_key)
            && group.is_none_or(|group| groups.contains(&group))
            && address.as_ref().is_none_or(|address| {
                address.name() == device.name && address.product_key() == device.product_key
            })
            && !self.rule.is_about_server()
    }

    pub fn properties(&self) -> impl Iterator<Item = &str> {
        self.rule.conditions.iter().filter_map(|condition| condition.property.as_deref())
    }
}

impl Binding {
    pub fn of(rules: Vec<Arc<Active>>) -> Self {
        let mut properties =
            Vec::from_iter(rules.iter().flat_map(|active| active.properties()).map(String::from));
        let conditions = rules.iter().flat_map(|active| &active.rule.conditions);
        let mut windows = Vec::from_iter(conditions.filter_map(|part| match part.subject() {
            Subject::Window(name, _, seconds) => Some((name.to_owned(), seconds)),
            _ => None,
        }));
        properties.sort();
        properties.dedup();
        windows.sort();
        windows.dedup();
        Self { rules, properties, windows }
    }
}
