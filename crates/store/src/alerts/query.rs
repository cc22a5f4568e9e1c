//! Alerts as people ask for them.

use std::ops::Range;

use muster_model::{
    DeviceId, TenantId,
    alert::{AlertFilter, AlertState},
    filter::GroupId,
};

use super::{AlertRow, select_alerts};
use crate::{Db, Result, sql::Sql};

/// A filter, within what its asker may see.
pub struct Search<'a> {
    pub tenant: TenantId,
    /// Of someone who is limited to them.
    pub groups: Option<&'a [GroupId]>,
    pub filter: &'a AlertFilter,
    /// The filter's.
    pub device: Option<DeviceId>,
}

macro_rules! matching {
    () => {
        " AND a.tenant_id = $1 AND a.id <= $2 AND ($3 IS NULL OR state = $3) AND ($4 IS NULL OR severity = $4)
          AND ($5 IS NULL OR rule_id = $5) AND ($6 IS NULL OR p.key = $6) AND ($7 IS NULL OR a.device_id = $7)
          AND ($8 IS NULL OR EXISTS (SELECT 1 FROM group_members m WHERE m.device_id = a.device_id AND group_id = $8))
          AND ($9 IS NULL OR EXISTS (SELECT 1 FROM group_members m WHERE m.device_id = a.device_id
                                     AND $9 LIKE '%,' || group_id || ',%'))
          AND (historical = $10 OR historical = $11) AND ((state <> 'cleared') = $12 OR (state <> 'cleared') = $13)"
    };
}

/// The same statement once for each index that can serve it, since a planner cannot see through a parameter.
macro_rules! by_index {
    ($before:expr, $after:expr) => {
        [
            concat!($before, "WHERE a.device_id = $7", matching!(), $after),
            concat!($before, "WHERE state <> 'cleared'", matching!(), $after),
            concat!($before, "WHERE TRUE", matching!(), $after),
        ]
    };
}

impl Search<'_> {
    fn statement(&self, texts: [&'static str; 3], up_to: i64, limit: usize) -> Sql {
        let (filter, [of_device, of_active, of_all]) = (self.filter, texts);
        let is_active = filter.active == Some(true)
            || filter.state.is_some_and(|state| state != AlertState::Cleared);
        let listed =
            |groups: &[GroupId]| String::from_iter(groups.iter().map(|id| format!(",{id},")));
        sql!(
            match self.device {
                Some(_) => of_device,
                None if is_active => of_active,
                None => of_all,
            },
            self.tenant,
            up_to.min(filter.up_to.unwrap_or(i64::MAX)),
            filter.state.map(|state| state.name().to_owned()),
            filter.severity.map(|severity| severity.name().to_owned()),
            filter.rule,
            filter.product.clone(),
            self.device,
            filter.group,
            self.groups.map(listed),
            filter.historical.unwrap_or(false),
            filter.historical.unwrap_or(true),
            filter.active.unwrap_or(false),
            filter.active.unwrap_or(true),
            limit
        )
    }

    /// Newest first, from the id `up_to` down.
    pub async fn list(&self, db: &Db, up_to: i64, limit: usize) -> Result<Vec<AlertRow>> {
        let texts = by_index!(select_alerts!(), " ORDER BY a.id DESC LIMIT $14");
        self.statement(texts, up_to, limit).all(db).await
    }

    pub async fn count(&self, db: &Db) -> Result<u64> {
        let texts = by_index!(
            "SELECT count(*) FROM alerts a LEFT JOIN devices d ON d.id = a.device_id
             LEFT JOIN products p ON p.id = d.product_id ",
            " LIMIT $14"
        );
        Ok(self.statement(texts, i64::MAX, 1).number(db).await?.unsigned_abs())
    }
}

/// When the device's alerts began and ended that are about this property, or about none.
pub async fn spans(
    db: &Db,
    device: DeviceId,
    property: &str,
    times: &Range<i64>,
    limit: usize,
) -> Result<Vec<[i64; 2]>> {
    let statement = sql!(
        "SELECT opened_ms, coalesce(cleared_ms, $4) FROM alerts
         WHERE device_id = $1 AND (properties = '' OR replace(properties, $2, '') <> properties)
           AND opened_ms < $4 AND coalesce(cleared_ms, $4) >= $3 ORDER BY id DESC LIMIT $5",
        device,
        format!(",{property},"),
        times.start,
        times.end,
        limit
    );
    Ok(statement.all::<(i64, i64)>(db).await?.into_iter().map(Into::into).collect())
}
