//! Where readings come from. A source acknowledges only what [`Context::store`] has stamped.

mod http;
mod modbus;
mod mqtt;
mod stdin;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};

use crate::{
    clock::Clock,
    commands::{Router, Upward},
    firmware::Depot,
    queue::{Appended, Queue, Stop, Submission},
    reading::Reading,
    settings::{Kind, Overflow, Settings, Source},
    status::Board,
};

const RETRY_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Context {
    pub queue: Queue,
    pub clock: Arc<Clock>,
    pub board: Board,
    pub upward: mpsc::Sender<Upward>,
    pub depot: Arc<Depot>,
    pub gateway: muster_model::DeviceAddress,
    pub source: Source,
}

/// What a source does while the disk has a fault.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFault {
    Wait,
    Tell,
}

pub async fn start(
    context: Context,
    settings: &Settings,
    router: &mut Router,
    tasks: &mut JoinSet<Result<()>>,
) -> Result<()> {
    context.note_fault(None);
    match context.source.kind.clone() {
        Kind::Http { listen, token } => {
            let listener = TcpListener::bind(listen)
                .await
                .with_context(|| format!("cannot listen on {listen}"))?;
            tasks.spawn(http::serve(context, listener, token))
        }
        Kind::Mqtt { url, ca } => {
            let options = crate::mqtt::options(
                &url,
                ca.as_deref(),
                &format!("muster-gateway-{}", settings.server.username),
            )?;
            let offers = context.depot.subscribe();
            tasks.spawn(mqtt::follow(context, options, router.subscribe(None), offers))
        }
        Kind::Stdin { device } => tasks.spawn(stdin::read(context, device)),
        Kind::Modbus(unit) => {
            let commands = router.subscribe(Some(unit.device.clone()));
            tasks.spawn(modbus::poll(context, unit, commands))
        }
    };
    Ok(())
}

impl Context {
    /// Returns once all are on disk, or with the reason why the rest are refused.
    async fn store(&self, readings: Vec<Reading>, on_fault: OnFault) -> Result<Appended> {
        let mut submission = Submission {
            source: self.source.name.clone(),
            overflow: self.source.overflow,
            readings: readings.into(),
        };
        let (mut stamps, mut changes) = (Vec::new(), self.queue.changes.clone());
        while !submission.readings.is_empty() {
            changes.mark_unchanged();
            let appended;
            (appended, submission) = self.queue.append(submission).await?;
            stamps.extend(appended.stamps);
            match appended.stop {
                None => {}
                stop @ Some(Stop::Full) if self.source.overflow == Overflow::Refuse => {
                    return Ok(Appended { stamps, stop });
                }
                stop @ Some(Stop::Fault(_)) if on_fault == OnFault::Tell => {
                    return Ok(Appended { stamps, stop });
                }
                Some(_) => drop(tokio::time::timeout(RETRY_EVERY, changes.changed()).await),
            }
        }
        Ok(Appended { stamps, stop: None })
    }

    fn note_fault(&self, fault: Option<String>) {
        let name = &self.source.name;
        self.board.note_fault(&format!("the source {name}"), fault, |status| {
            status.sources.entry(name.clone()).or_default()
        });
    }
}

impl Appended {
    /// As HTTP and standard input are answered. `accepted` covers the first so many records.
    fn answer(&self) -> muster_model::Json {
        let mut answer = serde_json::json!({"accepted": self.stamps});
        match &self.stop {
            Some(Stop::Full) => answer["error"] = "the queue is full".into(),
            Some(Stop::Fault(fault)) => answer["error"] = fault.as_str().into(),
            None => {}
        }
        answer
    }
}

fn refusal(cause: &str) -> muster_model::Json {
    serde_json::json!({"accepted": [], "error": cause})
}
