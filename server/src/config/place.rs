//! The flags by which a command finds a server's data.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Args;
use muster_platform::{DataFolder, shown};
use muster_store::{Db, postgres::Opener};

use super::Options;

#[derive(Args)]
pub struct Place {
    /// The server's data folder [default: data]
    #[arg(long, env = "MUSTER_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's PostgreSQL, if it uses one
    #[arg(long, env = "MUSTER_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
}

impl Place {
    pub fn into_options(self) -> Options {
        Options { data: self.data, database_url: self.database_url, ..Options::default() }
    }

    pub async fn open(
        self,
        config: Option<&Path>,
        folder_at: impl FnOnce(&Path) -> muster_store::Result<DataFolder>,
    ) -> Result<Db> {
        let options = self.into_options().over_file(config)?;
        match options.postgres_url()? {
            Some(url) => Db::postgres(&url, Opener::Tool)
                .await
                .map_err(|cause| anyhow!("PostgreSQL at {}: {cause}", shown(&url))),
            None => Ok(folder_at(options.data_path())?.database().await?),
        }
    }
}
