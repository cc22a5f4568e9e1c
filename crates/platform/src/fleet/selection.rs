//! Finds the devices that a filter means, in its order.

use std::{cmp::Ordering, collections::HashSet};

use muster_model::{
    DeviceId, Page, PageQuery, Problem, ProductId, Value, check_label,
    filter::{Condition, DeviceFilter, Order},
    fleet::{DeviceStatus, Presences},
    limits,
};
use muster_store::{devices::Listed, groups, shadows::Readings};

use crate::{Actor, Platform, Result};

pub(super) struct Matcher<'a> {
    platform: &'a Platform,
    actor: &'a Actor,
    filter: &'a DeviceFilter,
    pub products: Option<HashSet<ProductId>>,
    search: String,
    tag: Option<String>,
    /// A device must be in each.
    sets: Vec<HashSet<DeviceId>>,
    conditions: Vec<Condition>,
}

impl Platform {
    pub(super) async fn matcher<'a>(
        &'a self,
        actor: &'a Actor,
        filter: &'a DeviceFilter,
    ) -> Result<Matcher<'a>> {
        for (what, text) in [
            ("search", &filter.search),
            ("tag", &filter.tag),
            ("where", &filter.conditions),
            ("sort", &filter.sort),
        ] {
            check_label(what, text.as_deref().unwrap_or_default())?;
        }
        if filter.columns().len() > limits::PROPERTIES_PER_PRODUCT {
            return Err(Problem::invalid("columns names more properties than a product can have"));
        }
        let (mut conditions, mut products, mut sets) = (filter.conditions()?, None, Vec::new());
        if let Some(key) = &filter.product {
            let product = self.find_product(actor, key).await?;
            for Condition { property, .. } in &mut conditions {
                *property = product.declared(property)?.0.clone();
            }
            products = Some([product.id].into());
        }
        if let Some(group) = filter.group {
            self.find_group(&self.db, actor, group).await?;
            let members = groups::members(&self.db, &[group]).await?;
            sets.push(members.into_iter().map(|(device, _)| device).collect());
        }
        if filter.favourite == Some(true) {
            sets.push(groups::favourites(&self.db, actor.owner).await?.into_iter().collect());
        }
        if !conditions.is_empty() || filter.sort.is_some() || filter.columns.is_some() {
            self.feed.catch_up(&self.feed.shadow).await;
        }
        let folded = |text: &Option<String>| text.as_ref().map(|text| text.trim().to_lowercase());
        let (search, tag) = (folded(&filter.search).unwrap_or_default(), folded(&filter.tag));
        Ok(Matcher { platform: self, actor, filter, products, search, tag, sets, conditions })
    }

    /// By name.
    pub(crate) async fn device_ids(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
    ) -> Result<Vec<DeviceId>> {
        self.matcher(actor, filter).await?.all().await
    }

    /// How many of the filter's devices are in each state.
    pub async fn presences(&self, actor: &Actor, filter: &DeviceFilter) -> Result<Presences> {
        let (matcher, mut counts) = (self.matcher(actor, filter).await?, Presences::default());
        matcher
            .scan(("", 0), |found, _| {
                for listed in found {
                    *match matcher.status_of(listed) {
                        DeviceStatus::Online => &mut counts.online,
                        DeviceStatus::Offline => &mut counts.offline,
                        DeviceStatus::Disabled => &mut counts.disabled,
                    } += 1;
                }
            })
            .await?;
        Ok(counts)
    }
}

impl Matcher<'_> {
    /// By name.
    pub async fn all(&self) -> Result<Vec<DeviceId>> {
        self.scan(("", 0), |found, _| found.map(|listed| listed.id).collect()).await
    }

    pub async fn page(&self, page: &PageQuery) -> Result<Page<DeviceId>> {
        let (limit, order) = (page.limit()?, self.filter.order()?);
        if order != (Order::Name, false) {
            let [skipped] = page.position()?.unwrap_or([0]);
            return self.sorted(order, skipped.clamp(0, i32::MAX.into()) as usize, limit).await;
        }
        let cursor = page.cursor.as_deref().unwrap_or("0_").split_once('_');
        let after = cursor.and_then(|(product, name)| Some((name, product.parse().ok()?)));
        let after = after
            .ok_or_else(|| Problem::invalid("cursor must be the `next` of an earlier page"))?;
        self.scan(after, |found, _| {
            let cursor_of = |listed: &&Listed| format!("{}_{}", listed.product_id, listed.name);
            Page::cut(found.take(limit + 1).collect(), limit, cursor_of).map(|listed| listed.id)
        })
        .await
    }

    /// Live values move, so these pages go by count. Devices with no value come last either way.
    async fn sorted(
        &self,
        (order, is_reversed): (Order<'_>, bool),
        skipped: usize,
        limit: usize,
    ) -> Result<Page<DeviceId>> {
        self.scan(("", 0), |found, readings| {
            let rank_of = |place: usize, device: DeviceId| match order {
                Order::Name => Some((place as f64, "")),
                Order::LastSeen => Some((self.platform.presence.of(device).1? as f64, "")),
                Order::Value(property) => match readings.get(device, property)? {
                    Value::Text(text) | Value::Json(text) => Some((f64::MAX, text.as_str())),
                    number => Some((number.as_number()?, "")),
                },
            };
            let ranked =
                found.enumerate().map(|(at, listed)| (rank_of(at, listed.id), at, listed.id));
            let mut ranked = Vec::from_iter(ranked);
            let compare = |(a, a_place, _): &Ranked, (b, b_place, _): &Ranked| {
                let by_rank = match a.zip(*b) {
                    Some((a, b)) if is_reversed => b.partial_cmp(&a).unwrap_or(Ordering::Equal),
                    Some((a, b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
                    None => a.is_none().cmp(&b.is_none()),
                };
                by_rank.then(a_place.cmp(b_place))
            };
            let end = skipped + limit;
            let next = (ranked.len() > end).then(|| end.to_string());
            if next.is_some() {
                ranked.select_nth_unstable_by(end, compare);
                ranked.truncate(end);
            }
            ranked.sort_unstable_by(compare);
            Page { items: ranked.iter().skip(skipped).map(|(.., id)| *id).collect(), next }
        })
        .await
    }

    async fn scan<T>(
        &self,
        after: (&str, ProductId),
        take: impl FnOnce(&mut dyn Iterator<Item = &Listed>, Readings<'_>) -> T,
    ) -> Result<T> {
        let entries = self.platform.directory.current(&self.platform.db).await?;
        Ok(self.platform.shadows.with_readings(|readings| {
            let listed = entries.after(self.actor.tenant, after);
            take(&mut listed.filter(|listed| self.accepts(listed, readings)), readings)
        }))
    }

    fn accepts(&self, listed: &Listed, readings: Readings<'_>) -> bool {
        let has_tag = |wanted: &String| {
            listed.search_text.contains(wanted)
                && listed.tags.iter().any(|tag| tag.to_lowercase() == *wanted)
        };
        let is_met = |condition: &Condition| {
            let reading = readings.get(listed.id, &condition.property);
            reading.is_some_and(|reading| condition.is_met_by(reading))
        };
        self.actor.reaches_device(listed.id)
            && self.products.as_ref().is_none_or(|products| products.contains(&listed.product_id))
            && self.sets.iter().all(|set| set.contains(&listed.id))
            && (self.search.is_empty() || listed.search_text.contains(&self.search))
            && self.tag.as_ref().is_none_or(has_tag)
            && self.filter.status.is_none_or(|wanted| wanted == self.status_of(listed))
            && self.conditions.iter().all(is_met)
    }

    fn status_of(&self, listed: &Listed) -> DeviceStatus {
        match (listed.disabled, self.platform.presence.of(listed.id).0) {
            (true, _) => DeviceStatus::Disabled,
            (false, true) => DeviceStatus::Online,
            (false, false) => DeviceStatus::Offline,
        }
    }
}

/// What a device is sorted by, its place by name, and its id.
type Ranked<'a> = (Option<(f64, &'a str)>, usize, DeviceId);
