//! Refused input, kept whole under a quota.

use muster_model::{DeviceId, ProductId, TenantId, fleet::Rejection};

use crate::{Db, Result, Tx, sql::write_rows};

/// What a row costs besides its payload and reason.
const ROW_BYTES: usize = 100;

pub struct NewRejection {
    pub device: DeviceId,
    pub received_ms: i64,
    pub channel: String,
    pub partial: bool,
    pub reason: String,
    pub payload: Vec<u8>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    key: String,
    name: String,
    received_ms: i64,
    channel: String,
    partial: bool,
    reason: String,
    preview: Option<Vec<u8>>,
    #[sqlx(try_from = "i64")]
    payload_bytes: u64,
}

impl From<Row> for Rejection {
    fn from(row: Row) -> Self {
        Self {
            id: row.id,
            product_key: row.key,
            device_id: row.name,
            received_at: row.received_ms,
            channel: row.channel,
            partial: row.partial,
            reason: row.reason,
            payload: String::from_utf8_lossy(&row.preview.unwrap_or_default()).into_owned(),
            payload_bytes: row.payload_bytes,
            undeclared: Default::default(),
        }
    }
}

macro_rules! select_rejections {
    ($condition:literal) => {
        concat!(
            "SELECT r.id, p.key, d.name, received_ms, channel, partial, reason,
                    substr(payload, 1, 4096) AS preview, CAST(length(payload) AS BIGINT) AS payload_bytes
             FROM rejections r CROSS JOIN devices d CROSS JOIN products p
             WHERE d.id = r.device_id AND p.id = d.product_id AND r.id < $2 AND ",
            $condition,
            " ORDER BY r.id DESC LIMIT $3"
        )
    };
}

/// Returns how many older ones had to make room.
pub async fn insert(tx: &mut Tx, rejections: Vec<NewRejection>, quota_bytes: u64) -> Result<usize> {
    if rejections.is_empty() {
        return Ok(0);
    }
    let size = |new: &NewRejection| ROW_BYTES + new.reason.len() + new.payload.len();
    let added: usize = rejections.iter().map(size).sum();
    let rows = rejections.into_iter().map(|new| {
        arguments![
            new.device,
            new.received_ms,
            &new.channel,
            new.partial,
            size(&new),
            new.reason,
            new.payload
        ]
    });
    let text = "INSERT INTO rejections (device_id, received_ms, channel, partial, bytes, reason, payload) VALUES {rows}";
    write_rows(tx, text, rows.collect()).await?;
    let used = sql!("UPDATE rejection_usage SET bytes = bytes + $1 RETURNING bytes", added)
        .number(&mut *tx)
        .await?;
    let quota_bytes = i64::try_from(quota_bytes).unwrap_or(i64::MAX);
    if used <= quota_bytes {
        return Ok(0);
    }
    evict(tx, quota_bytes - quota_bytes / 10).await
}

/// Cuts the largest users down to one shared size, so a flooding device cannot push out another's.
async fn evict(tx: &mut Tx, target_bytes: i64) -> Result<usize> {
    let users: Vec<(DeviceId, i64)> = sql!(
        "SELECT device_id, CAST(sum(bytes) AS BIGINT) FROM rejections GROUP BY device_id ORDER BY 2"
    )
    .all(&mut *tx)
    .await?;
    let (mut room, mut evicted) = (target_bytes, 0);
    for (index, (device, used)) in users.iter().enumerate() {
        let share = room / (users.len() - index) as i64;
        room -= share.min(*used);
        if *used > share {
            let newest_to_go = sql!(
                "SELECT max(id) FROM (SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS kept
                                      FROM rejections WHERE device_id = $1) AS sized
                 WHERE kept > $2",
                *device,
                share
            );
            let newest_to_go = newest_to_go.number(&mut *tx).await?;
            evicted += delete_through(tx, *device, newest_to_go).await?;
        }
    }
    Ok(evicted)
}

pub(crate) async fn delete_through(tx: &mut Tx, device: DeviceId, id: i64) -> Result<usize> {
    let sizes = sql!(
        "DELETE FROM rejections WHERE device_id = $1 AND id <= $2 RETURNING bytes",
        device,
        id
    );
    let sizes = sizes.numbers(&mut *tx).await?;
    sql!("UPDATE rejection_usage SET bytes = bytes - $1", sizes.iter().sum::<i64>())
        .run(tx)
        .await?;
    Ok(sizes.len())
}

/// False if it has gone already.
pub async fn delete(tx: &mut Tx, id: i64) -> Result<bool> {
    let size = sql!("DELETE FROM rejections WHERE id = $1 RETURNING bytes", id);
    let Some(size) = size.numbers(&mut *tx).await?.pop() else { return Ok(false) };
    sql!("UPDATE rejection_usage SET bytes = bytes - $1", size).run(tx).await.map(|_| true)
}

#[derive(sqlx::FromRow)]
pub struct Kept {
    pub id: i64,
    pub device_id: DeviceId,
    pub received_ms: i64,
    pub partial: bool,
}

/// Oldest first: those of the product's devices, or of one of them.
pub async fn kept(
    db: &Db,
    product: ProductId,
    device: Option<DeviceId>,
    channel: &str,
) -> Result<Vec<Kept>> {
    let text = "SELECT r.id, device_id, received_ms, partial FROM rejections r JOIN devices d ON d.id = device_id
                WHERE product_id = $1 AND ($2 IS NULL OR device_id = $2) AND channel = $3 ORDER BY r.id";
    sql!(text, product, device, channel).all(db).await
}

pub async fn of_device(
    db: &Db,
    device: DeviceId,
    before: i64,
    limit: usize,
) -> Result<Vec<Rejection>> {
    let rows =
        sql!(select_rejections!("r.device_id = $1"), device, before, limit).all::<Row>(db).await?;
    Ok(rows.into_iter().map(Rejection::from).collect())
}

pub async fn newest_of_tenant(db: &Db, tenant: TenantId, limit: usize) -> Result<Vec<Rejection>> {
    let rows = sql!(select_rejections!("d.tenant_id = $1"), tenant, i64::MAX, limit)
        .all::<Row>(db)
        .await?;
    Ok(rows.into_iter().map(Rejection::from).collect())
}

pub async fn payload(db: &Db, device: DeviceId, id: i64) -> Result<Option<Vec<u8>>> {
    let row = sql!("SELECT payload FROM rejections WHERE device_id = $1 AND id = $2", device, id)
        .optional(db)
        .await?;
    Ok(row.map(|(payload,)| payload))
}
