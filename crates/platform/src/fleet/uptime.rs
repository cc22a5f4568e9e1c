//! When a device came and went.

use std::ops::Range;

use muster_model::{DeviceAddress, PageQuery, fleet::ConnectionHistory, history::TimeQuery};
use muster_store::presence;

use crate::{Actor, Platform, Result, registry::Known};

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
        let times = period.times(self.clock.now_ms() + 1)?;
        let Range { start: from, end: to } = self.watched_part(&device, times);
        let mut online_ms = 0;
        let add = |stretch: Range<i64>| online_ms += stretch.end - stretch.start;
        let disconnects = self.visit_online(&device, from..to, add).await?;

        let (limit, before) = (page.limit()?, page.position()?.unwrap_or([to, i64::MIN]));
        let rows = presence::changes(&self.db, device.id(), from, before, limit + 1).await?;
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

    /// The part of `times` of which it is known whether the device was online.
    pub(crate) fn watched_part(&self, device: &Known, times: Range<i64>) -> Range<i64> {
        let to = times.end.min(self.clock.now_ms() + 1);
        times.start.max(device.row.created_ms).max(self.retention_start_ms()).min(to)..to
    }

    /// Gives each stretch in which the device was online, newest first, and counts its disconnects.
    pub(crate) async fn visit_online(
        &self,
        device: &Known,
        times: Range<i64>,
        mut visit: impl FnMut(Range<i64>),
    ) -> Result<u64> {
        let (id, is_online) = (device.id(), self.presence.of(device.id()).0);
        self.save_connection_changes().await?;

        // Backwards from the end: before each change, the device was in the other state.
        let after_end = presence::next_change(&self.db, id, times.end).await?;
        let mut was_online = after_end.map_or(is_online, |online| !online);
        let (mut disconnects, mut before) = (0, [times.end, i64::MIN]);
        while let changes @ [_, ..] =
            &presence::changes(&self.db, id, times.start, before, READ_STEP).await?[..]
        {
            for (row, change) in changes {
                match change.online {
                    true => visit(change.timestamp..before[0]),
                    false => disconnects += 1,
                }
                (was_online, before) = (!change.online, [change.timestamp, *row]);
            }
        }
        if was_online {
            visit(times.start..before[0]);
        }
        Ok(disconnects)
    }
}
