//! The server's key for Web Push, and the browsers that have subscribed with it.

use muster_model::{TenantId, UserId, notification::PushSubscription};

use crate::{Db, Result};

/// `candidate` becomes the key if there is none yet.
pub async fn key(db: &Db, candidate: &[u8]) -> Result<Vec<u8>> {
    let text = "INSERT INTO push_key SELECT $1 WHERE NOT EXISTS (SELECT 1 FROM push_key)";
    sql!(text, candidate).run(db).await?;
    Ok(sql!("SELECT pkcs8 FROM push_key").one::<(Vec<u8>,)>(db).await?.0)
}

/// A browser belongs to whoever subscribed it last. Only the user's newest `most` stay.
pub async fn subscribe(db: &Db, user: UserId, new: &PushSubscription, most: usize) -> Result<()> {
    let mut tx = db.begin().await?;
    sql!("DELETE FROM push_subscriptions WHERE endpoint = $1", &new.endpoint).run(&mut tx).await?;
    let text =
        "INSERT INTO push_subscriptions (user_id, endpoint, p256dh, auth) VALUES ($1, $2, $3, $4)";
    sql!(text, user, &new.endpoint, &new.p256dh, &new.auth).run(&mut tx).await?;
    let text = "DELETE FROM push_subscriptions WHERE user_id = $1 AND id NOT IN
                    (SELECT id FROM push_subscriptions WHERE user_id = $1 ORDER BY id DESC LIMIT $2)";
    sql!(text, user, most).run(&mut tx).await?;
    tx.commit().await
}

pub async fn unsubscribe(db: &Db, user: UserId, endpoint: &str) -> Result<()> {
    let text = "DELETE FROM push_subscriptions WHERE user_id = $1 AND endpoint = $2";
    sql!(text, user, endpoint).run(db).await.map(drop)
}

pub async fn delete(db: &Db, id: i64) -> Result<()> {
    sql!("DELETE FROM push_subscriptions WHERE id = $1", id).run(db).await.map(drop)
}

pub async fn by_id(db: &Db, id: i64) -> Result<Option<PushSubscription>> {
    let row = sql!("SELECT endpoint, p256dh, auth FROM push_subscriptions WHERE id = $1", id);
    Ok(row.optional(db).await?.map(|(endpoint, p256dh, auth)| PushSubscription {
        endpoint,
        p256dh,
        auth,
    }))
}

pub async fn count(db: &Db, user: UserId) -> Result<i64> {
    sql!("SELECT count(*) FROM push_subscriptions WHERE user_id = $1", user).number(db).await
}

/// Each one's id, with its user's id and epoch.
pub async fn of_tenant(db: &Db, tenant: TenantId) -> Result<Vec<(i64, UserId, i64)>> {
    let text =
        "SELECT s.id, u.id, u.epoch FROM push_subscriptions s JOIN users u ON u.id = s.user_id
                WHERE u.tenant_id = $1 ORDER BY s.id";
    sql!(text, tenant).all(db).await
}
