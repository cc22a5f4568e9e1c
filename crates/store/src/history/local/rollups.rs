//! Rollups in blocks, so that a chart reads few rows and an hour rewrites few.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    ops::Range,
};

use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use muster_model::{
    DeviceId,
    rollup::{Level, Summary},
};

use super::LocalHistory;
use crate::{Error, Result, history::Rollup, sql::delete_in_steps};

fn block_length_ms(level: Level) -> i64 {
    level.length_ms() * [60, 24, 32][level as usize]
}

fn block_of(level: Level, time_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(block_length_ms(level))
}

fn damaged(cause: std::io::Error) -> Error {
    Error::Damaged(format!("a block of rollups: {cause}"))
}

fn decode(data: &[u8]) -> Result<Vec<Summary>> {
    let mut plain = Vec::new();
    DeflateDecoder::new(data).read_to_end(&mut plain).map_err(damaged)?;
    Ok(postcard::from_bytes(&plain)?)
}

fn encode(summaries: &[Summary]) -> Result<Vec<u8>> {
    let mut data = DeflateEncoder::new(Vec::new(), Compression::default());
    data.write_all(&postcard::to_stdvec(summaries)?).map_err(damaged)?;
    data.finish().map_err(damaged)
}

impl LocalHistory {
    pub async fn rollups(
        &self,
        device: DeviceId,
        property: Option<&str>,
        level: Level,
        starts: Range<i64>,
    ) -> Result<Vec<Rollup>> {
        let mut found = Vec::new();
        let blocks = sql!(
            "SELECT property, data FROM rollups WHERE device_id = $1 AND level = $2 AND block_ms >= $3 AND block_ms < $4
               AND ($5 IS NULL OR property = $5) ORDER BY block_ms",
            device,
            level as i64,
            block_of(level, starts.start),
            starts.end,
            property.map(String::from)
        );
        let take = |(property, data): (String, Vec<u8>)| {
            let rollups = decode(&data)?.into_iter().map(|summary| Rollup {
                device,
                property: property.clone(),
                level,
                summary,
            });
            found.extend(rollups.filter(|rollup| starts.contains(&rollup.start_ms())));
            Ok(true)
        };
        blocks.scan(&self.db, take).await?;
        Ok(found)
    }

    pub(in crate::history) async fn first_rollup_ms(
        &self,
        device: DeviceId,
        level: Level,
    ) -> Result<Option<i64>> {
        let text = "SELECT block_ms FROM rollups WHERE device_id = $1 AND level = $2 ORDER BY block_ms LIMIT 1";
        Ok(sql!(text, device, level as i64).numbers(&self.db).await?.pop())
    }

    pub async fn save_rollups(&self, rollups: &[Rollup]) -> Result<()> {
        let mut blocks = BTreeMap::<_, Vec<&Rollup>>::new();
        for rollup in rollups {
            let block_ms = block_of(rollup.level, rollup.start_ms());
            let key = (rollup.device, rollup.level, block_ms, &rollup.property);
            blocks.entry(key).or_default().push(rollup);
        }
        let mut tx = self.db.begin().await?;
        for ((device, level, block_ms, property), new) in blocks {
            let text = "SELECT data FROM rollups WHERE device_id = $1 AND level = $2 AND block_ms = $3 AND property = $4";
            let stored: Option<(Vec<u8>,)> =
                sql!(text, device, level as i64, block_ms, property).optional(&mut tx).await?;
            let stored = stored.map(|(data,)| decode(&data)).transpose()?.unwrap_or_default();
            let mut windows = BTreeMap::new();
            for summary in stored.into_iter().chain(new.iter().map(|new| new.summary.clone())) {
                windows.insert(level.around(summary.first_ms).start, summary);
            }
            let data = encode(&Vec::from_iter(windows.into_values()))?;
            let text = "INSERT INTO rollups (device_id, level, block_ms, property, data) VALUES ($1, $2, $3, $4, $5)
                        ON CONFLICT DO UPDATE SET data = excluded.data";
            sql!(text, device, level as i64, block_ms, property, data).run(&mut tx).await?;
        }
        tx.commit().await
    }

    /// Deletes the blocks that end before `before_ms`.
    pub async fn prune_rollups(&self, level: Level, before_ms: i64) -> Result<()> {
        let text = "DELETE FROM rollups WHERE id IN (SELECT id FROM rollups WHERE level = $1 AND block_ms < $2 LIMIT 5000)";
        delete_in_steps(&self.db, || sql!(text, level as i64, block_of(level, before_ms))).await
    }

    /// For devices that keep less than others. With no level it is their raw chunks that go.
    pub async fn prune_devices(
        &self,
        devices: &[DeviceId],
        level: Option<Level>,
        before_ms: i64,
    ) -> Result<()> {
        for step in devices.chunks(256) {
            let mut tx = self.db.begin().await?;
            for device in step {
                let statement = match level {
                    Some(level) => sql!(
                        "DELETE FROM rollups WHERE device_id = $1 AND level = $2 AND block_ms < $3",
                        *device,
                        level as i64,
                        block_of(level, before_ms)
                    ),
                    None => sql!(
                        "DELETE FROM chunks WHERE device_id = $1 AND last_ms < $2",
                        *device,
                        before_ms
                    ),
                };
                statement.run(&mut tx).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}
