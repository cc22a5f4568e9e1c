//! Steps that read Muster, within the consumer's scope.

use muster_model::{
    DeviceAddress, Page, PageQuery, Problem,
    alert::AlertFilter,
    filter::DeviceFilter,
    history::HistoryQuery,
    limits,
    reconciliation::Period,
    shadow::ShadowDocument,
    time::{DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, rfc3339},
};
use serde::de::DeserializeOwned;

use super::{
    Flow,
    text::{narrowing, required},
};
use crate::{
    data::{self, Data, Val},
    definition::Action,
    failure::{Failure, Outcome},
    reference::Known,
};

const HISTORY_PAGE: usize = 10_000;

/// A step's settings, filled in.
#[derive(PartialEq, Eq, Hash)]
pub enum Read {
    Devices([Option<String>; 5]),
    /// With whether its metadata is wanted.
    Shadow(DeviceAddress, bool),
    History(DeviceAddress, String, [Option<String>; 4]),
    Alerts([Option<String>; 4]),
    Reconciliation(Option<DeviceAddress>, [Option<String>; 2]),
}

pub fn address(login: &str) -> Outcome<DeviceAddress> {
    Ok(login.parse().map_err(|_| Problem::not_found("device", login))?)
}

fn all<const N: usize>(templates: [&String; N], known: Known<'_>) -> Outcome<[Option<String>; N]> {
    let mut texts = [const { None }; N];
    for (text, template) in texts.iter_mut().zip(templates) {
        *text = narrowing(template, known)?;
    }
    Ok(texts)
}

fn choice<T: DeserializeOwned>(name: &str, text: &Option<String>) -> Outcome<Option<T>> {
    let read = |text: &String| serde_json::from_value(text.to_lowercase().into());
    text.as_ref()
        .map(read)
        .transpose()
        .map_err(|cause| Failure::invalid(format!("{name}: {cause}")))
}

/// Metadata is most of a shadow, and is seldom used.
fn without_metadata(shadow: ShadowDocument) -> Val {
    data::record([
        ("deviceId", data::text(shadow.device_id)),
        ("version", data::integer(shadow.version as i64)),
        ("timestamp", shadow.timestamp.map(data::integer).unwrap_or_default()),
        ("reported", data::of_json(shadow.reported)),
        ("desired", data::of_json(shadow.desired)),
        ("delta", data::of_json(shadow.delta)),
    ])
}

impl Read {
    pub fn of(action: &Action, known: Known<'_>) -> Outcome<Self> {
        let device = |template| address(&required(template, known)?);
        Ok(match action {
            Action::Devices(read) => Self::Devices(all(
                [&read.product, &read.group, &read.tag, &read.status, &read.search],
                known,
            )?),
            Action::Shadow(read) => Self::Shadow(device(&read.device)?, read.metadata),
            Action::History(read) => {
                let rest = all([&read.from, &read.to, &read.every, &read.agg], known)?;
                Self::History(device(&read.device)?, required(&read.property, known)?, rest)
            }
            Action::Alerts(read) => Self::Alerts(all(
                [&read.state, &read.severity, &read.product, &read.device],
                known,
            )?),
            Action::Reconciliation(read) => {
                let gateway =
                    narrowing(&read.gateway, known)?.as_deref().map(address).transpose()?;
                Self::Reconciliation(gateway, all([&read.from, &read.to], known)?)
            }
            _ => return Err(Failure::internal("this step reads nothing")),
        })
    }
}

impl Flow<'_> {
    pub(super) async fn read(&self, read: &Read) -> Outcome<Val> {
        let (platform, actor) = (&self.hub.platform, self.actor().await?);
        match read {
            Read::Shadow(device, true) => {
                self.counted(data::of(&platform.shadow(actor, device).await?)?)
            }
            Read::Shadow(device, false) => {
                self.counted(without_metadata(platform.shadow(actor, device).await?))
            }
            Read::Devices(filter) => Box::pin(self.devices(filter)).await,
            Read::History(device, property, rest) => {
                Box::pin(self.history(device, property, rest)).await
            }
            Read::Alerts(filter) => Box::pin(self.alerts(filter)).await,
            Read::Reconciliation(..) if actor.is_limited() => Err(Failure::new(
                403,
                "reconciliation is for a consumer that is not limited to groups",
            )),
            Read::Reconciliation(Some(gateway), [from, to]) => {
                let period = Period { from: self.moment(from), to: self.moment(to) };
                self.counted(data::of(
                    &Box::pin(platform.reconcile(actor, gateway, &period)).await?,
                )?)
            }
            Read::Reconciliation(None, _) => {
                Box::pin(self.pages(|page| async move {
                    Ok(platform.gateways(actor, &page).await?.map(|one| data::of(&one)))
                }))
                .await
            }
        }
    }

    async fn devices(
        &self,
        [product, group, tag, status, search]: &[Option<String>; 5],
    ) -> Outcome<Val> {
        let (platform, actor) = (&self.hub.platform, self.actor().await?);
        let group = match group {
            Some(name) => {
                let mut groups = platform.groups(actor, None).await?.into_iter();
                let found = groups.find(|group| group.name.to_lowercase() == name.to_lowercase());
                Some(found.ok_or_else(|| Problem::not_found("group", name))?.id)
            }
            None => None,
        };
        let (product, tag, search) = (product.clone(), tag.clone(), search.clone());
        let filter = &DeviceFilter {
            product,
            group,
            tag,
            search,
            status: choice("status", status)?,
            ..Default::default()
        };
        self.pages(|page| async move {
            Ok(platform.device_states(actor, filter, &page, None).await?.map(|state| {
                let (device, shadow) = (state.device, state.shadow);
                Ok(data::record([
                    ("device", data::text(device.login())),
                    ("productKey", data::text(device.product_key)),
                    ("name", data::text(device.name)),
                    ("label", data::text(device.label)),
                    ("tags", device.tags.into_iter().map(data::text).collect()),
                    ("online", device.online.into()),
                    ("disabled", device.disabled.into()),
                    ("lastSeen", device.last_seen.map(rfc3339).map(data::text).unwrap_or_default()),
                    ("reported", data::of_json(shadow.reported)),
                    ("desired", data::of_json(shadow.desired)),
                ]))
            }))
        })
        .await
    }

    async fn history(
        &self,
        device: &DeviceAddress,
        property: &str,
        [from, to, every, agg]: &[Option<String>; 4],
    ) -> Outcome<Val> {
        let (platform, actor) = (&self.hub.platform, self.actor().await?);
        let query = &HistoryQuery {
            property: property.into(),
            from: self.moment(from),
            to: self.moment(to),
            limit: Some(HISTORY_PAGE),
            cursor: None,
            every: every.clone(),
            agg: choice("agg", agg)?.filter(|_| every.is_some()),
            tz: every.as_ref().and(self.consumer.definition.time_zone.clone()),
        };
        self.pages(|page| async move {
            let page = platform
                .history(actor, device, &HistoryQuery { cursor: page.cursor, ..query.clone() })
                .await?;
            let point = |(time_ms, value)| {
                Ok(data::record([
                    ("time", data::text(rfc3339(time_ms))),
                    ("value", data::of_json(value)),
                ]))
            };
            Ok(Page { items: page.points, next: page.next }.map(point))
        })
        .await
    }

    async fn alerts(
        &self,
        [state, severity, product, device]: &[Option<String>; 4],
    ) -> Outcome<Val> {
        let (platform, actor) = (&self.hub.platform, self.actor().await?);
        let is_active = state.as_ref().is_some_and(|state| state.eq_ignore_ascii_case("active"));
        let filter = &AlertFilter {
            active: is_active.then_some(true),
            state: if is_active { None } else { choice("state", state)? },
            severity: choice("severity", severity)?,
            product: product.clone(),
            device: device.as_deref().map(address).transpose()?,
            ..Default::default()
        };
        self.pages(|page| async move {
            Ok(platform.alerts(actor, filter, &page).await?.map(|alert| data::of(&alert)))
        })
        .await
    }

    async fn pages<F: Future<Output = Outcome<Page<Outcome<Val>>>>>(
        &self,
        read: impl Fn(PageQuery) -> F,
    ) -> Outcome<Val> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page = read(PageQuery { cursor, limit: Some(limits::LIST_PAGE) }).await?;
            for item in page.items {
                items.push(self.counted(item?)?);
            }
            if items.len() > limits::RESULT_ITEMS {
                return Err(Failure::invalid(format!(
                    "that is over {} items: ask for less",
                    limits::RESULT_ITEMS
                )));
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(Val::from_iter(items));
            }
        }
    }

    fn counted(&self, value: Val) -> Outcome<Val> {
        self.count_read(value.size_within(usize::MAX).unwrap_or_default()).map(|()| value)
    }

    /// `-24h` is that long ago.
    fn moment(&self, text: &Option<String>) -> Option<String> {
        let text = text.as_ref()?;
        let units = [('s', SECOND_MS), ('m', MINUTE_MS), ('h', HOUR_MS), ('d', DAY_MS)];
        let ago_ms = units.into_iter().find_map(|(unit, unit_ms)| {
            Some(
                i64::from(text.strip_prefix('-')?.strip_suffix(unit)?.parse::<u32>().ok()?)
                    * unit_ms,
            )
        });
        Some(ago_ms.map_or(text.clone(), |ago_ms| rfc3339((self.hub.now_ms() - ago_ms).max(0))))
    }
}
