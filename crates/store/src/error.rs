use muster_model::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error("the database does not fit this release: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("a stored block is damaged: {0}")]
    Block(#[from] postcard::Error),
    #[error("a stored column is damaged: {0}")]
    Column(#[from] pco::errors::PcoError),
    #[error("stored JSON is damaged: {0}")]
    Json(#[from] serde_json::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("data folder {path}: {cause}")]
    Folder { path: String, cause: String },
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::unavailable(format!("storage failed: {error}"))
    }
}
