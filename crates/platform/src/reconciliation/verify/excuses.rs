//! Lets a row with no identity count as declared lost or rejected, but no more rows than there are such seqs.

use std::collections::HashMap;

use muster_model::{DeviceId, RangeSet};

use super::{
    content::{CLOCK_SLACK_MS, is_refused_whole},
    history::{DeviceCheck, StreamCheck},
    resolve::Listing,
};
use crate::reconciliation::register::Row;

/// By device and property, since a register may have a row for each property of a record.
#[derive(Default)]
pub struct Excuses<'a>(HashMap<(DeviceId, &'a str), Vec<Excuse>>);

struct Excuse {
    is_rejection: bool,
    times: Option<(i64, i64)>,
    left: u64,
}

impl<'a> Excuses<'a> {
    pub fn take(&mut self, row: &Row, listing: &'a Listing, check: &DeviceCheck) -> bool {
        let Some(time) = row.time else { return false };
        let key = (check.device.id(), listing.register.subjects[row.subject].property.as_str());
        let excuses = self
            .0
            .entry(key)
            .or_insert_with(|| check.streams.values().flat_map(excuses_of).collect());
        let slack_ms = time.precision_ms.max(CLOCK_SLACK_MS);
        let applies = |excuse: &Excuse| match excuse.times {
            _ if excuse.is_rejection => {
                is_refused_whole(row, &listing.targets[row.subject], &check.device)
            }
            Some((first_ms, last_ms)) => {
                (first_ms - slack_ms..=last_ms + slack_ms).contains(&time.ms)
            }
            None => true,
        };
        let Some(place) = excuses.iter().position(applies) else { return false };
        excuses[place].left -= 1;
        if excuses[place].left == 0 {
            excuses.remove(place);
        }
        true
    }
}

/// Without the seqs that rows name.
fn excuses_of(stream: &StreamCheck) -> Vec<Excuse> {
    let (mut lost, mut rejected) = (stream.report.lost.clone(), stream.report.rejected.clone());
    for (seq, _) in &stream.rows {
        lost.remove(*seq..=*seq);
        rejected.remove(*seq..=*seq);
    }
    let mut excuses = vec![Excuse { is_rejection: true, times: None, left: rejected.count() }];
    for loss in &stream.report.losses {
        let seqs = lost.intersection(&RangeSet::from(loss.from..=loss.to));
        lost.subtract(&seqs);
        excuses.push(Excuse {
            is_rejection: false,
            times: loss.first_at.zip(loss.last_at),
            left: seqs.count(),
        });
    }
    excuses.retain(|excuse| excuse.left > 0);
    // Times run in order, so that the next row usually fits the first that is left.
    excuses.sort_by_key(|excuse| (!excuse.is_rejection, excuse.times.is_none(), excuse.times));
    excuses
}
