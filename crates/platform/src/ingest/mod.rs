//! From a payload to checked records. Nothing here writes a record: that is the committer's job.

mod check;
mod learn;
mod prepare;
mod reprocess;
mod tiebreak;

use bytes::Bytes;
pub use check::{Accepted, Checked};
use muster_model::{DeviceAddress, ProblemKind, ack::Acknowledgement, people::Role};
pub use prepare::{Group, Prepared};
pub(crate) use reprocess::as_message;
pub use tiebreak::Arrivals;

use crate::{
    Actor, Platform, Result,
    commit::{Reply, Work},
    registry::Known,
};

/// Someone who has been allowed to report for one device over HTTP.
pub struct Reporter(pub(crate) Known);

impl Platform {
    pub async fn reporter_for(&self, actor: &Actor, address: &DeviceAddress) -> Result<Reporter> {
        actor.require(Role::Operator)?;
        self.reporter_in_reach(actor, address).await
    }

    /// The same for a consumer, which may report for the devices of its groups.
    pub async fn reporter_in_reach(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<Reporter> {
        actor.require_to_command()?;
        let device = self.find_device(actor, address).await?;
        if device.row.disabled {
            return Err(ProblemKind::Forbidden.because("the device is disabled"));
        }
        Ok(Reporter(device))
    }

    /// The device itself, with the password that it would use for MQTT.
    pub async fn reporter_by_password(
        &self,
        address: &DeviceAddress,
        password: &str,
    ) -> Result<Reporter> {
        self.check_device_password(address, password.as_bytes()).await.map(Reporter).map_err(
            |problem| {
                tracing::info!(device = %address, reason = %problem, "report refused");
                match problem.kind {
                    ProblemKind::Unauthenticated => {
                        problem.kind.because("the device's username or password is wrong")
                    }
                    _ => problem,
                }
            },
        )
    }

    /// Returns after the commit.
    pub async fn report(
        &self,
        Reporter(device): &Reporter,
        payload: Bytes,
    ) -> Result<Acknowledgement> {
        let received_ms = self.clock.now_ms();
        self.mark_heard(device, received_ms);
        self.take_report(device, payload, received_ms).await
    }

    /// The same, with no sign of life in it.
    pub(crate) async fn take_report(
        &self,
        device: &Known,
        payload: Bytes,
        received_ms: i64,
    ) -> Result<Acknowledgement> {
        self.admit(device, received_ms)?;
        let room = self.queue.reserve(payload.len()).await?;
        let prepared = self.prepare_report(device.clone(), payload, received_ms).await?;
        Ok(room.commit(Work::Report(prepared), Reply::ToCaller).await?.unwrap_or_default())
    }
}
