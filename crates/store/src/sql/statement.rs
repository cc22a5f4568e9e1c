use futures_util::{
    TryStreamExt,
    stream::{BoxStream, try_unfold},
};
use sqlx::{
    AssertSqlSafe, FromRow, Postgres, Sqlite,
    postgres::{PgArguments, PgRow},
    query::Query,
    sqlite::{SqliteArguments, SqliteRow},
};

use super::{Argument, Db, On, Open, Pools, Tx, postgres::within};
use crate::Result;

pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

pub(crate) struct Sql {
    text: String,
    arguments: Vec<Argument>,
}

impl Sql {
    pub fn new(text: &'static str, arguments: Vec<Argument>) -> Self {
        Self { text: text.into(), arguments }
    }

    /// For a text with the names of tables or columns, which come from the schema.
    pub(super) fn built(text: String, arguments: Vec<Argument>) -> Self {
        Self { text, arguments }
    }

    /// Statements that together cover `rows`, which take the place of `{rows}` in `text`.
    /// Their sizes are powers of two, so that few variants need preparing.
    pub fn for_rows(tx: &Tx, text: &'static str, rows: Vec<Vec<Argument>>) -> Vec<Self> {
        let most = match tx.0 {
            Open::Sqlite(_) => 32,
            // Each statement is a round trip.
            Open::Postgres(_) => 256,
        };
        Self::in_steps(most, text, rows)
    }

    /// Reads with `ids` in the place of `{rows}`.
    pub async fn for_ids<T: Row>(db: &Db, text: &'static str, ids: &[i64]) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for statement in Self::in_steps(256, text, ids.iter().map(|id| arguments![*id]).collect()) {
            found.extend(statement.all(db).await?);
        }
        Ok(found)
    }

    pub(super) fn in_steps(most: usize, text: &str, rows: Vec<Vec<Argument>>) -> Vec<Self> {
        let mut statements = Vec::new();
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = 1 << rows.len().min(most).ilog2();
            let (mut tuples, mut arguments) = (Vec::new(), Vec::new());
            for row in rows.by_ref().take(count) {
                let places: Vec<_> =
                    (1..=row.len()).map(|place| format!("${}", arguments.len() + place)).collect();
                tuples.push(format!("({})", places.join(",")));
                arguments.extend(row);
            }
            statements.push(Self { text: text.replace("{rows}", &tuples.join(",")), arguments });
        }
        statements
    }

    fn sqlite(self) -> Query<'static, Sqlite, SqliteArguments> {
        self.arguments
            .into_iter()
            .fold(sqlx::query(AssertSqlSafe(self.text)), Argument::bind_sqlite)
    }

    fn postgres(self) -> Query<'static, Postgres, PgArguments> {
        self.arguments
            .into_iter()
            .fold(sqlx::query(AssertSqlSafe(self.text)), Argument::bind_postgres)
    }

    /// Returns the number of rows changed.
    pub async fn run(self, on: impl Into<On<'_>>) -> Result<u64> {
        match on.into() {
            On::Tx(tx) => self.execute(tx).await,
            On::Db(db) => {
                let mut tx = db.begin().await?;
                let changed = self.execute(&mut tx).await?;
                tx.commit().await.map(|()| changed)
            }
        }
    }

    async fn execute(self, tx: &mut Tx) -> Result<u64> {
        Ok(match &mut tx.0 {
            Open::Sqlite(tx) => self.sqlite().execute(&mut **tx).await?.rows_affected(),
            Open::Postgres(tx) => {
                within(self.postgres().execute(tx.connection()?)).await?.rows_affected()
            }
        })
    }

    /// Gives `visit` each row of one snapshot, until it returns false. PostgreSQL sends the rest
    /// all the same, so a query that runs there needs a limit of its own.
    pub async fn scan<T: Row>(
        self,
        on: impl Into<On<'_>>,
        visit: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        match on.into() {
            On::Db(Db(Pools::Sqlite { readers, .. })) => {
                walk(self.sqlite().fetch(readers), visit).await
            }
            On::Db(Db(Pools::Postgres { readers, .. })) => {
                walk(timed(self.postgres().fetch(readers)), visit).await
            }
            On::Tx(Tx(Open::Sqlite(tx))) => walk(self.sqlite().fetch(&mut **tx), visit).await,
            On::Tx(Tx(Open::Postgres(tx))) => {
                walk(timed(self.postgres().fetch(tx.connection()?)), visit).await
            }
        }
    }

    pub async fn all<T: Row>(self, on: impl Into<On<'_>>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.scan(on, |row| {
            rows.push(row);
            Ok(true)
        })
        .await?;
        Ok(rows)
    }

    pub async fn optional<T: Row>(self, on: impl Into<On<'_>>) -> Result<Option<T>> {
        Ok(self.all(on).await?.pop())
    }

    pub async fn one<T: Row>(self, on: impl Into<On<'_>>) -> Result<T> {
        Ok(self.optional(on).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn number(self, on: impl Into<On<'_>>) -> Result<i64> {
        Ok(self.one::<(i64,)>(on).await?.0)
    }

    pub async fn text(self, on: impl Into<On<'_>>) -> Result<Option<String>> {
        Ok(self.optional(on).await?.map(|(text,)| text))
    }

    pub async fn numbers(self, on: impl Into<On<'_>>) -> Result<Vec<i64>> {
        Ok(self.all::<(i64,)>(on).await?.into_iter().map(|(number,)| number).collect())
    }
}

pub(super) fn timed(
    rows: BoxStream<'_, sqlx::Result<PgRow>>,
) -> BoxStream<'_, sqlx::Result<PgRow>> {
    Box::pin(try_unfold(rows, |mut rows| async {
        Ok(within(rows.try_next()).await?.map(|row| (row, rows)))
    }))
}

async fn walk<R: sqlx::Row, T: for<'r> FromRow<'r, R>>(
    mut rows: BoxStream<'_, sqlx::Result<R>>,
    mut visit: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    while let Some(row) = rows.try_next().await? {
        if !visit(T::from_row(&row)?)? {
            break;
        }
    }
    Ok(())
}

pub(crate) async fn write_rows(
    tx: &mut Tx,
    text: &'static str,
    rows: Vec<Vec<Argument>>,
) -> Result<()> {
    for statement in Sql::for_rows(tx, text, rows) {
        statement.run(&mut *tx).await?;
    }
    Ok(())
}

/// Repeats a `DELETE` that has a limit, so that it never holds up a group commit for long.
pub(crate) async fn delete_in_steps(db: &Db, step: impl Fn() -> Sql) -> Result<()> {
    while step().run(db).await? > 0 {}
    Ok(())
}
