//! What a running gateway says of itself. It is served on a socket with no file, so that it can be
//! asked when the disk cannot.

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use muster_model::queue::QueueState;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::watch,
};

use crate::{queue, settings::Settings};

const STALLED_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub is_running: bool,
    pub queue: QueueState,
    /// The size of its files, which is what the quota limits.
    pub disk_bytes: u64,
    /// As the connection that writes reports them.
    pub synchronous: String,
    pub journal_mode: String,
    /// Records that were dropped, and that the server has yet to be told of.
    pub unreported_losses: u64,
    /// Where a damaged queue was moved at the start.
    pub damaged: Option<String>,
    /// Why the server is not answering, if it is not.
    pub link_fault: Option<String>,
    /// Devices whose records the server will not take now, with its reason.
    pub held: BTreeMap<String, String>,
    /// Each source, with its fault.
    pub sources: BTreeMap<String, Option<String>>,
    #[serde(skip)]
    pub busy_since: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Board(Arc<watch::Sender<Status>>);

impl Board {
    pub fn read(&self) -> Status {
        let mut status = Status { is_running: true, ..self.0.borrow().clone() };
        if status.busy_since.is_some_and(|since| since.elapsed() > STALLED_AFTER) {
            status.queue.fault.get_or_insert("the disk does not answer".into());
        }
        status
    }

    pub fn note(&self, change: impl FnOnce(&mut Status)) {
        self.0.send_modify(change);
    }

    /// Logs a fault when it begins, changes and ends.
    pub fn note_fault(
        &self,
        what: &str,
        fault: Option<String>,
        place: impl FnOnce(&mut Status) -> &mut Option<String>,
    ) {
        self.note(|status| match (std::mem::replace(place(status), fault.clone()), &fault) {
            (before, Some(reason)) if before != fault => {
                tracing::error!(reason, "{what} has a fault")
            }
            (Some(_), None) => tracing::info!("{what} works"),
            _ => {}
        });
    }
}

fn socket_name(settings: &Settings) -> String {
    let digest = Sha256::digest(
        settings.data.components().collect::<std::path::PathBuf>().as_os_str().as_encoded_bytes(),
    );
    digest
        .iter()
        .take(12)
        .fold("\0muster-gateway-".into(), |name, byte| format!("{name}{byte:02x}"))
}

pub fn listen(settings: &Settings) -> Result<UnixListener> {
    UnixListener::bind(socket_name(settings))
        .ok()
        .with_context(|| format!("another gateway is using {}", settings.data.display()))
}

pub async fn serve(listener: UnixListener, board: Board) -> Result<()> {
    loop {
        if let Ok((mut asker, _)) = listener.accept().await {
            // Whoever asked may have gone.
            let _ = tokio::time::timeout(
                Duration::from_secs(1),
                asker.write_all(&serde_json::to_vec(&board.read())?),
            )
            .await;
        }
    }
}

pub async fn ask(settings: &Settings) -> Result<Status> {
    let Ok(mut gateway) = UnixStream::connect(socket_name(settings)).await else {
        return queue::inspect(settings);
    };
    let mut answer = Vec::new();
    tokio::time::timeout(STALLED_AFTER, gateway.read_to_end(&mut answer))
        .await
        .context("the gateway does not answer")??;
    Ok(serde_json::from_slice(&answer)?)
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let QueueState { records, oldest_age_ms, fault, .. } = &self.queue;
        writeln!(out, "Gateway  {}", if self.is_running { "running" } else { "not running" })?;
        writeln!(
            out,
            "Queue    {records} records, the oldest {} s old; {}% full",
            oldest_age_ms / 1_000,
            self.queue.permille() / 10
        )?;
        writeln!(
            out,
            "Disk     {} bytes; {}",
            self.disk_bytes,
            fault.clone().unwrap_or(format!(
                "journal_mode={}, synchronous={}",
                self.journal_mode, self.synchronous
            ))
        )?;
        if self.unreported_losses > 0 {
            writeln!(
                out,
                "Lost     {} records, of which the server has yet to be told",
                self.unreported_losses
            )?;
        }
        if let Some(path) = &self.damaged {
            writeln!(out, "Damaged  an earlier queue was moved to {path}")?;
        }
        if self.is_running {
            writeln!(out, "Server   {}", self.link_fault.as_deref().unwrap_or("answering"))?;
        }
        self.held
            .iter()
            .try_for_each(|(device, reason)| writeln!(out, "Held     {device}: {reason}"))?;
        self.sources.iter().try_for_each(|(name, fault)| {
            writeln!(out, "Source   {name}: {}", fault.as_deref().unwrap_or("working"))
        })
    }
}
