//! The durability point: every change to a device, in one gapless order.
//!
//! Positions start at 1 and come from a head row that stays locked until the commit, so no reader
//! can pass a position that is still to appear.

use muster_model::record::Entry;

use crate::{Db, Error, On, Result, Tx};

const FORMAT: i64 = 1;

/// The entries of one commit.
#[derive(Debug)]
pub struct Block {
    /// The position before the first entry.
    pub after: u64,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, Default, sqlx::FromRow)]
pub struct Head {
    #[sqlx(try_from = "i64")]
    pub position: u64,
    #[sqlx(try_from = "i64")]
    pub bytes: u64,
}

impl Block {
    pub fn last_position(&self) -> u64 {
        self.after + self.entries.len() as u64
    }

    pub fn positioned(&self) -> impl Iterator<Item = (u64, &Entry)> {
        (self.after + 1..).zip(&self.entries)
    }
}

/// Inside a transaction the head stays as it is read.
pub async fn head(on: impl Into<On<'_>>) -> Result<Head> {
    sql!("SELECT position, bytes FROM journal_head").one(on).await
}

/// Returns the bytes added.
pub async fn append(tx: &mut Tx, block: &Block) -> Result<u64> {
    if block.entries.is_empty() {
        return Ok(0);
    }
    let entries = postcard::to_stdvec(&block.entries)?;
    let bytes = entries.len() as u64;
    sql!("INSERT INTO journal VALUES ($1, $2, $3)", block.last_position(), FORMAT, entries)
        .run(&mut *tx)
        .await?;
    sql!("UPDATE journal_head SET position = $1, bytes = bytes + $2", block.last_position(), bytes)
        .run(tx)
        .await?;
    Ok(bytes)
}

/// The next few blocks after `position`, which must be the end of a block.
pub async fn read_after(db: &Db, position: u64) -> Result<Vec<Block>> {
    const ENOUGH_BYTES: usize = 1 << 20;
    let (mut blocks, mut expected) = (Vec::new(), position);
    let enough = sql!(
        "SELECT last_position, format, entries FROM journal WHERE last_position > $1 AND last_position <= (
             SELECT max(last_position) FROM (
                 SELECT last_position, sum(size) OVER (ORDER BY last_position) - size AS bytes_before FROM (
                     SELECT last_position, length(entries) AS size FROM journal
                     WHERE last_position > $1 ORDER BY last_position LIMIT 1000) AS sized) AS summed
             WHERE bytes_before < $2)
         ORDER BY last_position",
        position,
        ENOUGH_BYTES
    );
    enough
        .scan(db, |(last_position, format, data): (i64, i64, Vec<u8>)| {
            let last_position = last_position.unsigned_abs();
            if format != FORMAT {
                return Err(Error::Damaged(format!(
                    "journal block {last_position} has unknown format {format}"
                )));
            }
            let block = Block { after: expected, entries: postcard::from_bytes(&data)? };
            if block.last_position() != last_position {
                return Err(Error::Gap(expected));
            }
            blocks.push(block);
            expected = last_position;
            Ok(true)
        })
        .await?;
    Ok(blocks)
}

/// Drops the blocks up to `position`, in steps short enough not to hold up a group commit.
pub async fn trim(db: &Db, position: u64) -> Result<()> {
    loop {
        let mut tx = db.begin().await?;
        let sizes = sql!(
            "DELETE FROM journal WHERE last_position IN
                 (SELECT last_position FROM journal WHERE last_position <= $1 ORDER BY last_position LIMIT 200)
             RETURNING CAST(length(entries) AS BIGINT)",
            position
        );
        let sizes = sizes.numbers(&mut tx).await?;
        if sizes.is_empty() {
            return Ok(());
        }
        sql!("UPDATE journal_head SET bytes = bytes - $1", sizes.iter().sum::<i64>())
            .run(&mut tx)
            .await?;
        tx.commit().await?;
    }
}

pub(crate) async fn cursor(db: &Db, projection: &str) -> Result<Option<u64>> {
    let row = sql!("SELECT position FROM projection_cursors WHERE name = $1", projection)
        .optional(db)
        .await?;
    Ok(row.map(|(position,): (i64,)| position.unsigned_abs()))
}

pub(crate) async fn delete_cursor(db: &Db, projection: &str) -> Result<()> {
    sql!("DELETE FROM projection_cursors WHERE name = $1", projection).run(db).await.map(drop)
}

pub(crate) async fn save_cursor(db: &Db, projection: &str, position: u64) -> Result<()> {
    sql!(
        "INSERT INTO projection_cursors VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET position = excluded.position",
        projection,
        position
    )
    .run(db)
    .await
    .map(drop)
}
