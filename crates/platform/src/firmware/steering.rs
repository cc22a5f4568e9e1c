//! When a rollout halts, and when it goes on. Nothing here reads or writes.

use muster_model::{
    firmware::{Approval, Counts, Rollout, RolloutState},
    time::SECOND_MS,
};
use muster_store::firmware::updates::Tally;

use super::rollouts::Event;

/// A share is of at least this many of a wave's devices, so that one early failure in a large wave is not 100%.
const SMALLEST_SAMPLE: u64 = 20;

pub struct Outlook {
    pub now_ms: i64,
    pub listening_since_ms: i64,
    /// Updated devices of the current wave that are offline.
    pub gone: u64,
}

/// `alerting` has each wave's count of updated devices with an alert.
pub fn reason_to_halt(
    rollout: &Rollout,
    tallies: &[Tally],
    alerting: &[(i64, i64)],
) -> Option<String> {
    let limits = rollout.plan.halt;
    rollout.waves.iter().find_map(|wave| {
        let (number, mut counts) = (i64::from(wave.number), Counts::default());
        for tally in tallies.iter().filter(|tally| tally.wave == number && !tally.excused) {
            counts.add(tally.state, tally.devices);
        }
        let alerting = alerting
            .iter()
            .find(|(of, _)| *of == number)
            .map_or(0, |(_, count)| count.unsigned_abs());
        let sample = counts.tried().max((wave.devices - counts.skipped).min(SMALLEST_SAMPLE));
        let kinds = [
            (counts.failed, limits.failed_percent, "failed"),
            (counts.missing, limits.missing_percent, "did not come back"),
            (alerting, limits.alerting_percent, "raised an alert after the update"),
        ];
        let (count, limit, what) = kinds
            .into_iter()
            .find(|(count, limit, _)| 100.0 * *count as f64 > limit * sample as f64)?;
        Some(format!("in wave {number}, {count} of {sample} {what}, which is over {limit}%"))
    })
}

pub fn begin_next_wave(rollout: &mut Rollout) {
    (rollout.wave, rollout.soak_ends_at) = (rollout.wave + 1, None);
}

/// For a rollout that has no device to make an offer to. Returns the state that it is to enter.
pub fn go_on(rollout: &mut Rollout, outlook: Outlook) -> Option<(RolloutState, Event)> {
    let Outlook { now_ms, listening_since_ms, gone } = outlook;
    let (all, number) = (rollout.counts(), rollout.wave);
    let wave = rollout.waves.iter().find(|wave| wave.number == number)?.counts;
    let is_last = number as usize == rollout.waves.len();
    if all.updating > 0 || rollout.state == RolloutState::AwaitingApproval {
        return None;
    }
    let away = |devices: u64| format!("{devices} that cannot be reached now");
    if 100 * (wave.total() - wave.waiting) < u64::from(rollout.plan.quorum_percent) * wave.total() {
        rollout.reason = Some(format!("wave {number} waits for {}", away(wave.waiting)));
        rollout.can_approve = !is_last;
        return None;
    }
    let soak_ms = i64::from(rollout.plan.soak_seconds) * SECOND_MS;
    // Nothing is watched while the server is down, so a restart begins the soak anew.
    let end_ms = rollout.soak_ends_at.unwrap_or(now_ms + soak_ms).max(listening_since_ms + soak_ms);
    rollout.soak_ends_at = Some(end_ms);
    if now_ms < end_ms {
        return None;
    }
    if !is_last && 100.0 * gone as f64 > rollout.plan.halt.missing_percent * wave.succeeded as f64 {
        rollout.reason =
            Some(format!("wave {number} waits for {gone} that went offline after the update"));
        rollout.can_approve = true;
        return None;
    }
    if is_last && all.waiting > 0 {
        rollout.reason = Some(format!("it waits for the last {}", away(all.waiting)));
        return None;
    }
    Some(if is_last {
        let Counts { succeeded, failed, missing, skipped, .. } = all;
        let text = format!(
            "finished: {succeeded} succeeded, {failed} failed, {missing} missing and {skipped} skipped"
        );
        (RolloutState::Finished, Event::new("rollout.finish", text))
    } else if rollout.plan.approval == Approval::Manual {
        let text = format!("wave {number} is through, and the next waits for approval");
        (RolloutState::AwaitingApproval, Event::new("rollout.awaitApproval", text))
    } else {
        begin_next_wave(rollout);
        (
            RolloutState::Running,
            Event::new("rollout.advance", format!("began wave {}", rollout.wave)),
        )
    })
}

#[cfg(test)]
mod tests {
    use muster_model::firmware::{UpdateState, Wave};

    use super::*;

    #[test]
    fn a_small_wave_halts_on_few_failures_and_a_large_one_on_their_rate() {
        for (devices, succeeded, failed, excused, halts) in [
            (1, 0, 1, false, true),
            (10, 9, 1, false, false),
            (10, 0, 2, false, true),
            (10, 0, 2, true, false),
            (900, 0, 2, false, false),
            (900, 0, 3, false, true),
            (900, 90, 10, false, false),
            (900, 89, 10, false, true),
        ] {
            let rollout = Rollout {
                waves: vec![Wave { number: 1, devices, ..Wave::default() }],
                ..Rollout::default()
            };
            let tallies = [
                Tally {
                    wave: 1,
                    state: UpdateState::Succeeded,
                    excused: false,
                    devices: succeeded,
                },
                Tally { wave: 1, state: UpdateState::Failed, excused, devices: failed },
            ];
            assert_eq!(
                reason_to_halt(&rollout, &tallies, &[]).is_some(),
                halts,
                "{failed} of {devices}"
            );
        }
    }
}
