//! Fills an empty PostgreSQL from SQLite. The table `moving` says how far that has come, and is there until all is.

use sqlx::AssertSqlSafe;

use super::{
    Db, On, Pools, Sql, Tx,
    tables::{self, Table},
};
use crate::{Error, Progress, Result};

pub(crate) struct Move<'a> {
    from: &'a Db,
    to: &'a Db,
    tables: Vec<Table>,
}

pub(crate) async fn is_unfinished(db: &Db) -> Result<bool> {
    Ok(sql!("SELECT to_regclass('moving') IS NOT NULL").one::<(bool,)>(db).await?.0)
}

pub(crate) async fn check_unused(on: impl Into<On<'_>>) -> Result<()> {
    match sql!("SELECT (SELECT count(*) FROM users) + (SELECT count(*) FROM products)")
        .number(on)
        .await?
    {
        0 => Ok(()),
        _ => Err(Error::service("the database has users or products already: give an empty one")),
    }
}

fn statement(text: String) -> Sql {
    Sql::built(text, Vec::new())
}

impl<'a> Move<'a> {
    /// It goes on from where it was if it had the same `attempt`, and else begins anew.
    pub async fn open(from: &'a Db, to: &'a Db, attempt: &str) -> Result<Self> {
        let Pools::Postgres { readers, .. } = &to.0 else {
            return Err(Error::service("the target is not PostgreSQL"));
        };
        let this = Self { from, to, tables: tables::shared(from, readers).await? };
        let (installation, is_begun, mut tx) =
            (from.installation().await?, is_unfinished(to).await?, to.begin().await?);
        if !is_begun {
            this.begin(&mut tx, &installation).await?;
        }
        let earlier =
            sql!("SELECT detail FROM moving WHERE kind = 'source' AND name = $1", &installation);
        match earlier.text(&mut tx).await? {
            None => {
                return Err(Error::service("another data folder is half moved into this database"));
            }
            Some(earlier) if earlier == attempt => {}
            Some(_) => {
                let names = Vec::from_iter(this.tables.iter().map(|table| table.name.as_str()));
                statement(format!("TRUNCATE {}", names.join(","))).run(&mut tx).await?;
                sql!("UPDATE moving SET copied = 0").run(&mut tx).await?;
                sql!("UPDATE moving SET detail = $1 WHERE kind = 'source'", attempt)
                    .run(&mut tx)
                    .await?;
            }
        }
        tx.commit().await.map(|()| this)
    }

    /// Foreign keys are put aside, so that rows can come in any order.
    async fn begin(&self, tx: &mut Tx, installation: &str) -> Result<()> {
        check_unused(&mut *tx).await?;
        sql!("CREATE TABLE moving (kind TEXT NOT NULL, name TEXT NOT NULL, detail TEXT NOT NULL, copied BIGINT NOT NULL)")
            .run(&mut *tx)
            .await?;
        let note = |kind: &str, name: &str, detail: &str| {
            sql!("INSERT INTO moving VALUES ($1, $2, $3, 0)", kind, name, detail)
        };
        note("source", installation, "").run(&mut *tx).await?;
        for Table { name, .. } in &self.tables {
            note("table", name, "").run(&mut *tx).await?;
            let keys = "SELECT quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f' AND conrelid = to_regclass($1)";
            for (key, definition) in sql!(keys, name).all::<(String, String)>(&mut *tx).await? {
                note("key", name, &format!("{key} {definition}")).run(&mut *tx).await?;
                statement(format!("ALTER TABLE {name} DROP CONSTRAINT {key}"))
                    .run(&mut *tx)
                    .await?;
            }
        }
        Ok(())
    }

    /// Returns how many rows there are.
    pub async fn copy_rows(&self, progress: Progress<'_>) -> Result<u64> {
        let Pools::Sqlite { readers, .. } = &self.from.0 else {
            return Err(Error::service("the source is not SQLite"));
        };
        let mut total = 0;
        for table in &self.tables {
            total += count(self.from, table).await?;
        }
        let mut done = 0;
        for table in &self.tables {
            let copied =
                sql!("SELECT copied FROM moving WHERE kind = 'table' AND name = $1", &table.name);
            let copied = copied.number(self.to).await?;
            done += copied.unsigned_abs();
            let rest = format!("{} LIMIT -1 OFFSET {copied}", table.select());
            let mut rows = sqlx::query(AssertSqlSafe(rest)).fetch(readers);
            while let batch = table.next_batch(&mut rows).await?
                && !batch.is_empty()
            {
                let (added, mut tx) = (batch.len(), self.to.begin().await?);
                table.insert(&mut tx, batch).await?;
                let noted = sql!(
                    "UPDATE moving SET copied = copied + $2 WHERE kind = 'table' AND name = $1",
                    &table.name,
                    added
                );
                noted.run(&mut tx).await?;
                tx.commit().await?;
                done += added as u64;
                progress("rows", done, total);
            }
            self.continue_numbering(table).await?;
        }
        Ok(total)
    }

    /// Past the ids of deleted rows too, which are never used again.
    async fn continue_numbering(&self, Table { name, numbered, .. }: &Table) -> Result<()> {
        let Some(column) = numbered else { return Ok(()) };
        let last = sql!("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = $1", name)
            .number(self.from)
            .await?;
        let text = format!(
            "SELECT setval(pg_get_serial_sequence($1, $2), greatest($3, max(\"{column}\")) + 1, FALSE) FROM {name}"
        );
        Sql::built(text, arguments![name, column, last]).run(self.to).await.map(drop)
    }

    /// From here on a server takes the database.
    pub async fn finish(self) -> Result<()> {
        let mut tx = self.to.begin().await?;
        let keys = sql!("SELECT name, detail FROM moving WHERE kind = 'key'");
        for (table, key) in keys.all::<(String, String)>(&mut tx).await? {
            statement(format!("ALTER TABLE {table} ADD CONSTRAINT {key}")).run(&mut tx).await?;
        }
        // A backup does not know which sessions followers have left on the broker, so the leader looks at each.
        let slots = "INSERT INTO followers SELECT generate_series(1, $1 - 1), '', FALSE WHERE EXISTS (SELECT FROM restores) ON CONFLICT DO NOTHING";
        sql!(slots, muster_model::limits::SERVERS).run(&mut tx).await?;
        sql!("DROP TABLE moving").run(&mut tx).await?;
        tx.commit().await
    }
}

async fn count(db: &Db, table: &Table) -> Result<u64> {
    Ok(statement(format!("SELECT count(*) FROM {}", table.name)).number(db).await?.unsigned_abs())
}
