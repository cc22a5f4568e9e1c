use serde::Serialize;
use sqlx::{
    Encode, Postgres, Sqlite, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo, types::Oid},
    query::Query,
    sqlite::SqliteArguments,
};

use crate::Result;

pub(crate) enum Argument {
    Integer(Option<i64>),
    Flag(bool),
    Text(Option<String>),
    Blob(Vec<u8>),
    Json(Option<JsonText>),
}

pub(crate) struct JsonText(pub(super) String);

macro_rules! argument_from {
    ($($type:ty => $convert:expr),* $(,)?) => {
        $(impl From<$type> for Argument {
            fn from(value: $type) -> Self {
                ($convert)(value)
            }
        })*
    };
}

argument_from! {
    i64 => |value| Self::Integer(Some(value)),
    u64 => |value| Self::Integer(Some(i64::try_from(value).unwrap_or(i64::MAX))),
    usize => |value| Self::from(value as u64),
    Option<i64> => Self::Integer,
    bool => Self::Flag,
    &str => |value: &str| Self::Text(Some(value.into())),
    &String => |value: &String| Self::Text(Some(value.clone())),
    String => |value| Self::Text(Some(value)),
    Option<String> => Self::Text,
    &[u8] => |value: &[u8]| Self::Blob(value.into()),
    Vec<u8> => Self::Blob,
    JsonText => |value| Self::Json(Some(value)),
    Option<JsonText> => Self::Json,
}

pub(crate) fn json(value: &impl Serialize) -> Result<JsonText> {
    Ok(JsonText(serde_json::to_string(value)?))
}

type SqliteQuery = Query<'static, Sqlite, SqliteArguments>;
type PostgresQuery = Query<'static, Postgres, PgArguments>;

impl Argument {
    pub(super) fn bind_sqlite(query: SqliteQuery, argument: Self) -> SqliteQuery {
        match argument {
            Self::Integer(value) => query.bind(value),
            Self::Flag(value) => query.bind(value),
            Self::Text(value) => query.bind(value),
            Self::Blob(value) => query.bind(value),
            Self::Json(value) => query.bind(value.map(|JsonText(text)| text)),
        }
    }

    pub(super) fn bind_postgres(query: PostgresQuery, argument: Self) -> PostgresQuery {
        match argument {
            Self::Integer(value) => query.bind(value),
            Self::Flag(value) => query.bind(value),
            // PostgreSQL refuses a NUL, and one in a device's text would fail a whole group commit.
            Self::Text(value) => query.bind(value.map(|text| text.replace('\0', "\u{FFFD}"))),
            Self::Blob(value) => query.bind(value),
            Self::Json(value) => query.bind(value),
        }
    }
}

// sqlx's own wrapper binds JSONB, which reorders keys.
impl Type<Postgres> for JsonText {
    fn type_info() -> PgTypeInfo {
        const JSON: Oid = Oid(114);
        PgTypeInfo::with_oid(JSON)
    }
}

impl Encode<'_, Postgres> for JsonText {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }
}
