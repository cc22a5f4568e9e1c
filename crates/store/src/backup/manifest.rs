//! The list of a backup's files. It is written last, so only a whole backup has one.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::error;
use crate::{
    Result,
    folder::{BACKUP, DATABASE, FORMAT, HISTORY},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: u32,
    pub release: String,
    pub taken_at: i64,
    /// What it should have, and lacks.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub(super) files: Vec<Listed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub path: PathBuf,
    bytes: u64,
    sha256: String,
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

impl Listed {
    fn of(folder: &Path, path: &Path) -> io::Result<Self> {
        let (mut file, mut hash) =
            (BufReader::with_capacity(1 << 18, File::open(folder.join(path))?), Sha256::new());
        while let read @ [_, ..] = file.fill_buf()? {
            hash.update(read);
            let length = read.len();
            file.consume(length);
        }
        let bytes = file.get_ref().metadata()?.len();
        Ok(Self { path: path.into(), bytes, sha256: hex::encode(hash.finalize()) })
    }
}

/// So that all in it outlasts a power cut.
pub(super) fn sync_all(folder: &Path) -> io::Result<()> {
    WalkDir::new(folder)
        .contents_first(true)
        .into_iter()
        .try_for_each(|entry| File::open(entry?.path())?.sync_all())
}

impl Manifest {
    /// Not one whose manifest only cannot be read.
    pub fn is_missing_in(folder: &Path) -> bool {
        folder.is_dir() && matches!(folder.join(BACKUP).try_exists(), Ok(false))
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let text = fs::read(folder.join(BACKUP)).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => error(
                folder,
                format!(
                    "there is no {BACKUP} in it, so it is no backup, or one that never finished"
                ),
            ),
            _ => error(folder, cause),
        })?;
        let damaged = |cause| error(folder, format!("{BACKUP} is damaged: {cause}"));
        let Format { format } = serde_json::from_slice(&text).map_err(damaged)?;
        if format != FORMAT {
            return Err(error(
                folder,
                format!(
                    "it has format {format}, and this release reads format {FORMAT}: use a newer Muster"
                ),
            ));
        }
        let manifest: Self = serde_json::from_slice(&text).map_err(damaged)?;
        let is_inside =
            |file: &Listed| file.path.components().all(|part| matches!(part, Component::Normal(_)));
        let lists = |name| manifest.files.iter().any(|file| file.path == Path::new(name));
        if !(manifest.files.iter().all(is_inside) && lists(DATABASE) && lists(HISTORY)) {
            return Err(error(
                folder,
                format!("{BACKUP} is damaged: it does not list a backup's files"),
            ));
        }
        Ok(manifest)
    }

    pub(super) fn write(folder: &Path, taken_at: i64, warnings: Vec<String>) -> io::Result<Self> {
        sync_all(folder)?;
        let mut files = Vec::new();
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if let Some(path) =
                entry.path().strip_prefix(folder).ok().filter(|_| entry.file_type().is_file())
            {
                files.push(Listed::of(folder, path)?);
            }
        }
        let manifest = Self {
            format: FORMAT,
            release: env!("CARGO_PKG_VERSION").into(),
            taken_at,
            warnings,
            files,
        };
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(BACKUP))?;
        folder
            .canonicalize()?
            .ancestors()
            .take(2)
            .try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(manifest)
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
    }

    /// Whether `folder` has each file as it was taken.
    pub fn check(&self, folder: &Path) -> Result<()> {
        for file in &self.files {
            let name = file.path.display();
            match Listed::of(folder, &file.path) {
                Ok(found) if found == *file => {}
                Ok(_) => {
                    return Err(error(
                        folder,
                        format!("{name} is damaged: it is not as it was when the backup was taken"),
                    ));
                }
                Err(cause) => return Err(error(folder, format!("{name} cannot be read: {cause}"))),
            }
        }
        Ok(())
    }
}
