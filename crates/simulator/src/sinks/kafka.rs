use std::sync::Arc;

use async_trait::async_trait;
use muster_kafka::{BATCH_BYTES, Message, Producer, Settings};
use muster_model::{Problem, excerpt, simulation::EventTopic};

use super::Sink;
use crate::{Batch, Plan, Progress, Result};

/// Enough to fill a request to each of several partitions.
const HELD_BYTES: usize = 4 * BATCH_BYTES;

/// Both topics, keyed by `user_id`. While Kafka is away the run waits, and what was in flight is sent again.
pub struct KafkaSink {
    producer: Producer,
    held: [Vec<Message>; 2],
    held_bytes: usize,
    plan: Plan,
    progress: Arc<Progress>,
}

impl KafkaSink {
    pub fn new(settings: Settings, plan: Plan, progress: Arc<Progress>) -> Self {
        Self {
            producer: Producer::new(settings),
            held: Default::default(),
            held_bytes: 0,
            plan,
            progress,
        }
    }

    async fn flush(&mut self) {
        for (topic, held) in EventTopic::ALL.into_iter().zip(&mut self.held) {
            // With the real time, or Kafka would delete a simulated past at once.
            while let Err(cause) =
                self.producer.send(topic.name(), held, self.plan.real_now_ms()).await
            {
                self.progress.hold_up(cause).await;
            }
            held.clear();
        }
        self.held_bytes = 0;
    }
}

#[async_trait]
impl Sink for KafkaSink {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        for (topic, held) in EventTopic::ALL.into_iter().zip(&mut self.held) {
            for (user_id, line) in batch.of(topic).iter() {
                if line.len() > BATCH_BYTES {
                    return Err(Problem::invalid(format!(
                        "an event of {} is too large for Kafka",
                        excerpt(user_id)
                    )));
                }
                held.push(Message { key: user_id.as_bytes().into(), value: line.into() });
                self.held_bytes += line.len();
            }
        }
        if self.held_bytes >= HELD_BYTES {
            self.flush().await;
        }
        Ok(())
    }

    async fn end_tick(&mut self) -> Result<()> {
        self.flush().await;
        Ok(())
    }
}
