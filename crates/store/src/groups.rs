//! Sets of devices: a tenant's groups, and each person's favourites.

use muster_model::{
    DeviceId, ProductId, TenantId,
    filter::{Group, GroupId},
};

use crate::{Db, On, Result, Tx, sql::Sql};

/// `None` if the name is taken.
pub async fn insert(tx: &mut Tx, tenant: TenantId, name: &str) -> Result<Option<GroupId>> {
    let text = "INSERT INTO device_groups (tenant_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id";
    Ok(sql!(text, tenant, name).numbers(tx).await?.pop())
}

/// False if another has the name.
pub async fn rename(tx: &mut Tx, tenant: TenantId, id: GroupId, name: &str) -> Result<bool> {
    let text = "UPDATE device_groups SET name = $3 WHERE id = $2 AND NOT EXISTS
                    (SELECT 1 FROM device_groups WHERE tenant_id = $1 AND name = $3 AND id <> $2)";
    Ok(sql!(text, tenant, id, name).run(tx).await? > 0)
}

pub async fn name(on: impl Into<On<'_>>, tenant: TenantId, id: GroupId) -> Result<Option<String>> {
    sql!("SELECT name FROM device_groups WHERE tenant_id = $1 AND id = $2", tenant, id)
        .text(on)
        .await
}

pub async fn count(tx: &mut Tx, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM device_groups WHERE tenant_id = $1", tenant).number(tx).await
}

/// By name. With a device, only those that it is in.
pub async fn list(db: &Db, tenant: TenantId, device: Option<DeviceId>) -> Result<Vec<Group>> {
    let text = "SELECT id, name, (SELECT count(*) FROM group_members WHERE group_id = g.id) FROM device_groups g
                WHERE tenant_id = $1 AND ($2 IS NULL OR id IN (SELECT group_id FROM group_members WHERE device_id = $2))
                ORDER BY name";
    let rows = sql!(text, tenant, device).all::<(_, _, i64)>(db).await?.into_iter();
    Ok(rows
        .map(|(id, name, devices)| Group { id, name, devices: devices.unsigned_abs() })
        .collect())
}

pub async fn delete(tx: &mut Tx, id: GroupId) -> Result<()> {
    sql!("DELETE FROM device_groups WHERE id = $1", id).run(tx).await.map(drop)
}

/// False if it was so already.
pub async fn set_member(
    tx: &mut Tx,
    group: GroupId,
    device: DeviceId,
    is_member: bool,
) -> Result<bool> {
    let text = match is_member {
        true => {
            "INSERT INTO group_members SELECT $1, id FROM devices WHERE id = $2 ON CONFLICT DO NOTHING"
        }
        false => "DELETE FROM group_members WHERE group_id = $1 AND device_id = $2",
    };
    Ok(sql!(text, group, device).run(tx).await? > 0)
}

pub async fn members(db: &Db, groups: &[GroupId]) -> Result<Vec<(DeviceId, ProductId)>> {
    let text = "SELECT id, product_id FROM group_members JOIN devices ON id = device_id WHERE group_id IN (VALUES {rows})";
    Sql::for_ids(db, text, groups).await
}

pub async fn set_favourite(db: &Db, owner: i64, device: DeviceId, is_so: bool) -> Result<()> {
    let text = match is_so {
        true => {
            "INSERT INTO favourites SELECT $1, id FROM devices WHERE id = $2 ON CONFLICT DO NOTHING"
        }
        false => "DELETE FROM favourites WHERE owner = $1 AND device_id = $2",
    };
    sql!(text, owner, device).run(db).await.map(drop)
}

pub async fn favourites(db: &Db, owner: i64) -> Result<Vec<DeviceId>> {
    sql!("SELECT device_id FROM favourites WHERE owner = $1", owner).numbers(db).await
}
