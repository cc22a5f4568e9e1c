//! Where a run's events go. The engine waits for each call, so a slow sink slows the run and loses nothing.

mod file;
mod kafka;
mod mqtt;
mod report;

use async_trait::async_trait;
pub use file::{FileSink, Quota};
pub use kafka::KafkaSink;
pub use mqtt::{Endpoint, MqttSink};
pub use report::Report;
use tokio::sync::mpsc;

use crate::{Batch, Letter, Result};

#[async_trait]
pub trait Sink: Send {
    /// Batches come in the twins' order.
    async fn write(&mut self, batch: Batch) -> Result<()>;

    async fn end_tick(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns when everything has arrived. It is not called for a run that is stopped.
    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it wants the messages that twins send.
    fn acts_for_twins(&self) -> bool {
        false
    }

    /// What comes back for the twins. It is asked for once.
    fn letters(&mut self) -> Option<mpsc::Receiver<Letter>> {
        None
    }
}
