use std::{collections::HashMap, ops::Range};

use muster_model::{
    DeviceId, TenantId,
    queue::{Sample, Watch},
};
use sqlx::types::Json;

use crate::{
    Db, On, Result, Tx,
    sql::{json, write_rows},
};

pub async fn watch_of(on: impl Into<On<'_>>, gateway: DeviceId) -> Result<Option<Watch>> {
    let row = sql!("SELECT watch FROM gateway_queues WHERE gateway_id = $1", gateway);
    Ok(row.optional(on).await?.map(|(Json(watch),)| watch))
}

pub async fn save(
    tx: &mut Tx,
    watches: &HashMap<DeviceId, Watch>,
    samples: &[(DeviceId, Sample)],
) -> Result<()> {
    let rows = watches.iter().map(|(gateway, watch)| Ok(arguments![*gateway, json(watch)?]));
    let text = "INSERT INTO gateway_queues VALUES {rows} ON CONFLICT (gateway_id) DO UPDATE SET watch = excluded.watch";
    write_rows(tx, text, rows.collect::<Result<_>>()?).await?;
    let rows = samples.iter().map(|(gateway, sample)| {
        let Sample {
            time_ms,
            records,
            peak_records,
            peak_permille,
            oldest_age_ms,
            replayed,
            replay_ms,
        } = *sample;
        arguments![
            *gateway,
            time_ms,
            records,
            peak_records,
            peak_permille,
            oldest_age_ms,
            replayed,
            replay_ms
        ]
    });
    write_rows(
        tx,
        "INSERT INTO gateway_samples VALUES {rows} ON CONFLICT DO NOTHING",
        rows.collect(),
    )
    .await
}

/// Each gateway of the tenant, with the unexplained seqs of the streams that it has told of since then.
pub async fn of_tenant(
    db: &Db,
    tenant: TenantId,
    since_ms: i64,
) -> Result<Vec<(DeviceId, Option<Watch>, u64)>> {
    let statement = sql!(
        "SELECT d.id, q.watch,
                (SELECT coalesce(sum(CAST(s.unexplained AS DOUBLE PRECISION)), 0.0) FROM gateway_streams s
                 WHERE s.gateway_id = d.id AND s.heard_ms >= $2)
         FROM devices d LEFT JOIN gateway_queues q ON q.gateway_id = d.id
         WHERE d.tenant_id = $1 AND d.gateway",
        tenant,
        since_ms
    );
    let rows = statement.all::<(i64, Option<Json<Watch>>, f64)>(db).await?.into_iter();
    Ok(rows
        .map(|(id, watch, unexplained)| (id, watch.map(|Json(watch)| watch), unexplained as u64))
        .collect())
}

/// In order, merged into one for each `width_ms`. A merged sample has the highest `records` of its parts.
pub async fn samples(
    db: &Db,
    gateway: DeviceId,
    times: &Range<i64>,
    width_ms: i64,
) -> Result<Vec<Sample>> {
    let statement = sql!(
        "SELECT max(time_ms), max(records), max(peak_records), max(peak_permille), max(oldest_age_ms),
                CAST(sum(replayed) AS BIGINT), CAST(sum(replay_ms) AS BIGINT)
         FROM gateway_samples WHERE gateway_id = $1 AND time_ms >= $2 AND time_ms < $3
         GROUP BY time_ms / $4 ORDER BY 1",
        gateway,
        times.start,
        times.end,
        width_ms.max(1)
    );
    let rows = statement.all::<(i64, i64, i64, i64, i64, i64, i64)>(db).await?;
    let sample = |(time_ms, a, b, c, d, e, f)| {
        let [records, peak_records, peak_permille, oldest_age_ms, replayed, replay_ms] =
            [a, b, c, d, e, f].map(i64::unsigned_abs);
        Sample { time_ms, records, peak_records, peak_permille, oldest_age_ms, replayed, replay_ms }
    };
    Ok(rows.into_iter().map(sample).collect())
}

/// The times of the first and the last sample.
pub async fn sampled_span(
    db: &Db,
    gateway: DeviceId,
    times: &Range<i64>,
) -> Result<Option<(i64, i64)>> {
    let statement = sql!(
        "SELECT min(time_ms), max(time_ms) FROM gateway_samples WHERE gateway_id = $1 AND time_ms >= $2 AND time_ms < $3",
        gateway,
        times.start,
        times.end
    );
    let (first, last): (Option<i64>, Option<i64>) = statement.one(db).await?;
    Ok(first.zip(last))
}

/// Of every gateway that has told of its queue: its id, that, and what is unexplained in streams heard of since then.
pub async fn all(db: &Db, since_ms: i64) -> Result<Vec<(DeviceId, Watch, f64)>> {
    let text = "SELECT q.gateway_id, q.watch,
                       (SELECT coalesce(sum(CAST(s.unexplained AS DOUBLE PRECISION)), 0.0) FROM gateway_streams s
                        WHERE s.gateway_id = q.gateway_id AND s.heard_ms >= $1)
                FROM gateway_queues q";
    let rows = sql!(text, since_ms).all(db).await?.into_iter();
    Ok(rows.map(|(id, Json(watch), unexplained)| (id, watch, unexplained)).collect())
}

/// Records declared lost since then, by the gateway that carries them or else by their own device.
pub async fn declared_losses(db: &Db, since_ms: i64) -> Result<Vec<(DeviceId, f64)>> {
    let text = "SELECT sender, sum(records) FROM (
                    SELECT coalesce(s.gateway_id, l.device_id) AS sender,
                           CAST(max(last_seq) - first_seq + 1 AS DOUBLE PRECISION) AS records
                    FROM stream_losses l
                    LEFT JOIN gateway_streams s ON s.device_id = l.device_id AND s.generation = l.generation
                    WHERE received_ms >= $1 GROUP BY s.gateway_id, l.device_id, l.generation, first_seq) AS losses
                GROUP BY sender";
    sql!(text, since_ms).all(db).await
}
