//! What a device's word, or its silence, does to its update.

use std::collections::HashMap;

use bytes::Bytes;
use muster_model::{
    DeviceId, Json,
    ack::Failure,
    firmware::{Stage, Status, UpdateState, UpdateState::*},
    message::Origin,
    rule::span,
    time::SECOND_MS,
    topic::Uplink,
};
use muster_store::{
    Tx,
    firmware::{
        updates::{self, UpdateRow},
        versions,
    },
};

use crate::{Platform, Result, commit::Work, ingest::Prepared, registry::Known};

pub const ENDED_FIRST: &str = "the rollout ended first";

pub struct Heard {
    pub device: DeviceId,
    status: Status,
    at_ms: i64,
}

impl Platform {
    pub(crate) async fn prepare_status(
        &self,
        sender: Known,
        payload: Bytes,
        at_ms: i64,
    ) -> Result<Work> {
        let refuse = |failure| {
            Ok(refusal(sender.clone(), Uplink::FirmwareStatus, payload.clone(), at_ms, failure))
        };
        let mut status = match Status::parse(&payload) {
            Ok(status) => status,
            Err(failure) => return refuse(failure),
        };
        let origin =
            Origin { product_key: status.product_key.take(), device_id: status.device_id.take() };
        let device = match self.carried_by(&sender, &origin).await? {
            Ok(device) => device,
            Err(failure) => return refuse(failure),
        };
        // A status has no time of its own, so a former gateway's would undo what has happened since.
        if device.id() != sender.id() && device.row.via_id != Some(sender.id()) {
            return refuse(Failure::invalid("the device is no longer assigned to this gateway"));
        }
        if let Status { id: Some(id), state: Some(Stage::Downloading | Stage::Verifying), .. } =
            &status
            && self.has_missed_withdrawal(device.id(), id).await?
        {
            self.send_offer(&device, id.clone(), None).await?;
        }
        Ok(Work::Firmware(Box::new(Heard { device: device.id(), status, at_ms })))
    }

    /// Not while it has another offer, which it could take the withdrawal for.
    async fn has_missed_withdrawal(&self, device: DeviceId, offer_id: &str) -> Result<bool> {
        if !updates::under_way_for(&self.db, &[device]).await?.is_empty() {
            return Ok(false);
        }
        let newest = updates::of_device(&self.db, device, i64::MAX, 2).await?;
        Ok(newest
            .iter()
            .any(|row| row.update.offer_id() == offer_id && row.update.state != Succeeded))
    }

    /// A device that fetches has taken its offer up, whether it says so or not.
    pub(super) async fn note_fetch(&self, row: &UpdateRow) -> Result<()> {
        if row.state != Offered {
            return Ok(());
        }
        let status = Status::at(&row.offer_id(), Stage::Downloading);
        let heard = Heard { device: row.device_id, status, at_ms: self.clock.now_ms() };
        self.queue.reserve(0).await?.enqueue(Work::Firmware(Box::new(heard)))
    }
}

/// Its answer has the topic's suffix as its id, so that a gateway cannot take it for a batch's.
pub fn refusal(
    sender: Known,
    channel: Uplink,
    payload: Bytes,
    at_ms: i64,
    failure: Failure,
) -> Work {
    let refused = Prepared::refused(sender, channel.suffix(), payload, at_ms, failure);
    Work::Report(Prepared { id: Some(Json::from(channel.suffix())), ..refused })
}

/// In the group commit. Returns the devices that are to be told again what is outstanding.
pub async fn record_statuses(tx: &mut Tx, statuses: &[&Heard]) -> Result<Vec<DeviceId>> {
    let (mut by_device, mut running) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for heard in statuses {
        by_device.entry(heard.device).or_default().push(*heard);
        if let Status { version: Some(version), id: None, .. } = &heard.status {
            running.insert(heard.device, (version.as_str(), heard.at_ms));
        }
    }
    let mut rows = updates::open(tx, by_device.keys().copied()).await?;
    rows.retain_mut(|row| {
        let before = row.clone();
        by_device
            .get(&row.device_id)
            .into_iter()
            .flatten()
            .for_each(|heard| hear(row, &heard.status, heard.at_ms));
        *row != before
    });
    updates::save(tx, &rows).await?;
    let restarted = running.keys().copied().collect();
    versions::save(tx, running).await?;
    Ok(restarted)
}

fn set(row: &mut UpdateRow, state: UpdateState, reason: Option<String>, now_ms: i64) {
    row.excused &= state == Failed;
    row.began_install |= matches!(state, Installing | Restarting);
    (row.state, row.reason, row.changed_ms) = (state, reason, now_ms);
}

fn back_in_line(row: &mut UpdateRow, now_ms: i64) {
    row.percent = 0;
    match row.held {
        true => set(row, Waiting, None, now_ms),
        false => set(row, Skipped, Some(ENDED_FIRST.into()), now_ms),
    }
}

fn hear(row: &mut UpdateRow, status: &Status, now_ms: i64) {
    match status {
        _ if row.attempts == 0 => {}
        Status { id: Some(id), state: Some(stage), .. } if *id == row.offer_id() => {
            hear_stage(row, *stage, status, now_ms);
        }
        Status { id: None, version: Some(version), .. } => hear_version(row, version, now_ms),
        _ => {}
    }
}

fn hear_version(row: &mut UpdateRow, version: &str, now_ms: i64) {
    match row.state {
        // What it runs by now may be another rollout's doing.
        Skipped => {}
        Failed if !row.held => {}
        Succeeded if version == row.to_version => {}
        _ if version == row.to_version => set(row, Succeeded, None, now_ms),
        Succeeded => set(row, Failed, Some(format!("it has gone back to {version}")), now_ms),
        Installing | Restarting | Missing if row.began_install => {
            set(row, Failed, Some(format!("it came back with {version}")), now_ms);
        }
        Missing => back_in_line(row, now_ms),
        _ => {}
    }
}

/// Only a step forward counts, so that a device which goes round in circles runs out of time.
fn hear_stage(row: &mut UpdateRow, stage: Stage, status: &Status, now_ms: i64) {
    let reached = match stage {
        Stage::Downloading => Downloading,
        Stage::Verifying => Verifying,
        Stage::Installing => Installing,
        Stage::Succeeded => Restarting,
        Stage::Failed => Failed,
    };
    let percent = status.percent.map_or(0, |percent| percent.clamp(0.0, 100.0) as i64);
    match (row.state, reached) {
        (Withdrawn, Failed) => back_in_line(row, now_ms),
        (Waiting | Failed | Skipped, Failed) => {}
        // It has missed the withdrawal.
        (Failed | Skipped, Installing | Restarting) if !row.began_install => {
            set(row, reached, None, now_ms)
        }
        (_, Failed) => {
            let reason = status.reason.clone().filter(|reason| !reason.trim().is_empty());
            set(row, Failed, Some(reason.unwrap_or("it gave no reason".into())), now_ms);
        }
        (Missing, Installing | Restarting) => row.began_install = true,
        (Missing, _) if !row.began_install => back_in_line(row, now_ms),
        (Waiting | Withdrawn, Downloading | Verifying) => {}
        (state, _) if state < reached || state == Downloading && percent > row.percent => {
            row.percent = if reached == Downloading { percent } else { 100 };
            set(row, reached, None, now_ms);
        }
        _ => {}
    }
}

/// `version` is what the device runs. False if it needs no offer.
pub fn offer(row: &mut UpdateRow, version: Option<String>, now_ms: i64) -> bool {
    if version.as_ref() == Some(&row.to_version) {
        set(row, Skipped, Some("it already runs that version".into()), now_ms);
        return false;
    }
    (row.attempts, row.percent, row.began_install) = (row.attempts + 1, 0, false);
    (row.from_version, row.offered_ms) = (version, Some(now_ms));
    set(row, Offered, None, now_ms);
    true
}

/// False if it is too late for that.
pub fn withdraw(row: &mut UpdateRow, now_ms: i64) -> bool {
    let is_in_time = row.state.is_fetching();
    if is_in_time {
        set(row, Withdrawn, None, now_ms);
    }
    is_in_time
}

pub fn time_out(row: &mut UpdateRow, is_online: bool, now_ms: i64) {
    let patience = span(u32::try_from(row.timeout_ms / SECOND_MS).unwrap_or(u32::MAX));
    let (state, reason) = match (row.state, is_online) {
        (Withdrawn, _) | (Offered, false) => return back_in_line(row, now_ms),
        (Offered, true) => (Failed, format!("it did not answer the offer in {patience}")),
        (Installing | Restarting, _) => {
            (Missing, format!("it was not back with a version {patience} after installing"))
        }
        (state, true) => (Failed, format!("it made no progress in {patience} of {}", state.name())),
        (state, false) => (Missing, format!("it went offline while {}", state.name())),
    };
    set(row, state, Some(reason), now_ms);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From an offer of version 2 to a device that runs 1.
    fn after(story: &str) -> UpdateState {
        let mut row = UpdateRow { to_version: "2".into(), held: true, ..UpdateRow::default() };
        offer(&mut row, Some("1".into()), 0);
        for step in story.split_whitespace() {
            match step {
                "1" | "2" => hear(&mut row, &Status::running(step), 0),
                "withdraw" => drop(withdraw(&mut row, 0)),
                "end" => row.held = false,
                "silent" | "gone" => time_out(&mut row, step == "silent", 0),
                "stale" => hear(&mut row, &Status::failed("0-0", "of an earlier offer"), 0),
                "claim" => hear(
                    &mut row,
                    &Status { version: Some("2".into()), ..Status::at("0-1", Stage::Succeeded) },
                    0,
                ),
                stage => hear(
                    &mut row,
                    &Status::at("0-1", serde_json::from_value(stage.into()).unwrap()),
                    0,
                ),
            }
        }
        row.state
    }

    #[test]
    fn an_update_has_succeeded_only_when_the_device_is_back_with_the_version() {
        for (story, state) in [
            ("downloading verifying installing succeeded", Restarting),
            ("installing claim", Restarting),
            ("installing succeeded 2", Succeeded),
            ("2 downloading installing stale", Succeeded),
            ("installing succeeded 1", Failed),
            ("installing 2 1", Failed),
            ("installing 2 failed", Failed),
            ("downloading 1", Downloading),
            ("verifying downloading", Verifying),
            ("silent", Failed),
            ("gone", Waiting),
            ("downloading gone", Missing),
            ("downloading gone 1", Waiting),
            ("succeeded silent", Missing),
            ("succeeded gone 2", Succeeded),
            ("succeeded gone 1", Failed),
            ("withdraw downloading", Withdrawn),
            ("withdraw failed failed", Waiting),
            ("downloading withdraw 1", Withdrawn),
            ("withdraw end failed 2", Skipped),
            ("withdraw end gone installing 2", Succeeded),
            ("downloading silent installing", Installing),
            ("installing failed installing", Failed),
            ("withdraw installing", Installing),
            ("installing withdraw", Installing),
        ] {
            assert_eq!(after(story), state, "{story}");
        }
    }
}
