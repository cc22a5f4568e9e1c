use muster_model::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Sql(#[from] sqlx::Error),
    #[error("Redis: {0}")]
    Redis(#[from] redis::RedisError),
    /// An outside service is down, or says no.
    #[error("{0}")]
    Service(String),
    #[error("another Muster server is using this database")]
    Led,
    #[error("the database does not fit this release: {}", describe_misfit(.0))]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("a stored block is damaged: {0}")]
    Block(#[from] postcard::Error),
    #[error("a stored column is damaged: {0}")]
    Column(#[from] pco::errors::PcoError),
    #[error("stored JSON is damaged: {0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    File(#[from] std::io::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("the journal has a gap after position {0}")]
    Gap(u64),
    #[error("data folder {path}: {cause}")]
    Folder { path: String, cause: String },
    #[error("backup {path}: {cause}")]
    Backup { path: String, cause: String },
}

impl Error {
    pub(crate) fn service(message: impl Into<String>) -> Self {
        Self::Service(message.into())
    }

    /// PostgreSQL's SQLSTATE or Redis's error word, if the server gave one.
    pub fn code(&self) -> Option<String> {
        match self {
            Self::Sql(sqlx::Error::Database(error)) => error.code().map(String::from),
            Self::Redis(error) if error.kind() == redis::ErrorKind::AuthenticationFailed => {
                Some("WRONGPASS".into())
            }
            Self::Redis(error) => error.code().map(String::from),
            _ => None,
        }
    }
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::PoolTimedOut => "the database does not answer".into(),
        sqlx::Error::Database(error) => error.message().into(),
        other => other.to_string(),
    }
}

fn describe_misfit(error: &sqlx::migrate::MigrateError) -> String {
    match error {
        sqlx::migrate::MigrateError::VersionMissing(_) => {
            "a newer Muster has written it, so use that".into()
        }
        other => other.to_string(),
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Service(_) | Error::Redis(_) => Self::unavailable(error.to_string()),
            _ => Self::unavailable(format!("storage failed: {error}")),
        }
    }
}
