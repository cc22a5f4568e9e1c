//! The last message of each topic that a mapping's devices have asked the embedded broker to keep.

use muster_model::{DeviceId, limits, mapping::pattern};

use crate::{Db, Result, Tx};

/// An empty payload clears the topic. False if the mapping has no room, and the topic is then cleared too.
pub async fn set(tx: &mut Tx, login: DeviceId, topic: &str, payload: &[u8]) -> Result<bool> {
    let replace =
        "UPDATE retained SET payload = $3 WHERE login_id = $1 AND topic = $2 AND room >= $4";
    if !payload.is_empty()
        && sql!(replace, login, topic, payload, payload.len()).run(&mut *tx).await? > 0
    {
        return Ok(true);
    }
    sql!("DELETE FROM retained WHERE login_id = $1 AND topic = $2", login, topic)
        .run(&mut *tx)
        .await?;
    if payload.is_empty() {
        return Ok(true);
    }
    let room = payload.len().next_power_of_two().max(64);
    let used = sql!(
        "SELECT count(*), CAST(coalesce(sum(room), 0) AS BIGINT) FROM retained WHERE login_id = $1",
        login
    );
    let (count, bytes): (i64, i64) = used.optional(&mut *tx).await?.unwrap_or_default();
    let fits = count < limits::RETAINED_MESSAGES && bytes + room as i64 <= limits::RETAINED_BYTES;
    if fits {
        sql!("INSERT INTO retained VALUES ($1, $2, $3, $4)", login, topic, room, payload)
            .run(tx)
            .await?;
    }
    Ok(fits)
}

/// Each topic with its payload.
pub async fn matching(db: &Db, login: DeviceId, filter: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let start = pattern::fixed_start(filter);
    let text = "SELECT topic, payload FROM retained WHERE login_id = $1 AND topic >= $2 AND topic < $3 ORDER BY topic";
    // The character after the slash.
    let end = if start.is_empty() { char::MAX.to_string() } else { format!("{start}0") };
    let mut found: Vec<(String, Vec<u8>)> = sql!(text, login, start, end).all(db).await?;
    found.retain(|(topic, _)| pattern::covers(filter, topic));
    Ok(found)
}
