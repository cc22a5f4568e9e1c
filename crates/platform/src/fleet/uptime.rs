//! When a device came and went.

use muster_model::{DeviceAddress, PageQuery, fleet::ConnectionHistory, history::TimeQuery};
use muster_store::presence;

use crate::{Actor, Platform, Result};

const READ_STEP: usize = 10_000;

impl Platform {
    pub async fn connection_history(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        period: &TimeQuery,
        page: &PageQuery,
    ) -> Result<ConnectionHistory> {
        let device = self.find_device(actor, address).await?;
        let (id, now_ms) = (device.id(), self.clock.now_ms());
        let (times, is_online) = (period.times(now_ms + 1)?, self.presence.of(id).0);
        let to = times.end.min(now_ms + 1);
        let from = times.start.max(device.row.created_ms).max(self.retention_start_ms()).min(to);
        self.save_connection_changes().await?;

        // Backwards from the end: before each change, the device was in the other state.
        let after_end = presence::next_change(&self.db, id, to).await?;
        let mut was_online = after_end.map_or(is_online, |online| !online);
        let (mut online_ms, mut disconnects, mut before) = (0, 0, [to, i64::MIN]);
        while let changes @ [_, ..] =
            &presence::changes(&self.db, id, from, before, READ_STEP).await?[..]
        {
            for (row, change) in changes {
                online_ms += i64::from(change.online) * (before[0] - change.timestamp);
                disconnects += u64::from(!change.online);
                (was_online, before) = (!change.online, [change.timestamp, *row]);
            }
        }
        online_ms += i64::from(was_online) * (before[0] - from);

        let (limit, before) = (page.limit()?, page.position()?.unwrap_or([to, i64::MIN]));
        let rows = presence::changes(&self.db, id, from, before, limit + 1).await?;
        let listed = muster_model::Page::cut(rows, limit, |(row, change)| {
            format!("{}_{row}", change.timestamp)
        });
        Ok(ConnectionHistory {
            from,
            to,
            uptime: online_ms as f64 / (to - from).max(1) as f64,
            disconnects,
            items: listed.items.into_iter().map(|(_, change)| change).collect(),
            next: listed.next,
        })
    }
}
