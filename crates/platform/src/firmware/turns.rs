//! The transfers that each holder has under way.

use std::{collections::HashMap, sync::Arc};

use muster_model::ProblemKind;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Result;

/// Oldest first.
#[derive(Clone, Default)]
pub struct Turns(Arc<Mutex<HashMap<i64, Vec<CancellationToken>>>>);

pub struct Turn {
    turns: Turns,
    holder: i64,
    ended: CancellationToken,
}

impl Turns {
    pub fn take(&self, holder: i64, most: usize, what: &str) -> Result<Turn> {
        let mut all = self.0.lock();
        let taken = all.entry(holder).or_default();
        if taken.len() >= most {
            return Err(ProblemKind::TooMany
                .because(format!("{most} {what} are under way: try again when one has ended")));
        }
        Ok(self.add(holder, taken))
    }

    /// Ends the oldest if there is no room, since a link that was cut in silence looks busy for minutes.
    pub fn take_over(&self, holder: i64, most: usize) -> Turn {
        let mut all = self.0.lock();
        let taken = all.entry(holder).or_default();
        if taken.len() >= most {
            taken.remove(0).cancel();
        }
        self.add(holder, taken)
    }

    pub fn end_all(&self, holder: i64) {
        self.0.lock().remove(&holder).iter().flatten().for_each(CancellationToken::cancel);
    }

    fn add(&self, holder: i64, taken: &mut Vec<CancellationToken>) -> Turn {
        let ended = CancellationToken::new();
        taken.push(ended.clone());
        Turn { turns: self.clone(), holder, ended }
    }
}

impl Turn {
    /// `None` if the turn has ended.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.ended.run_until_cancelled(work).await
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.ended.cancel();
        let mut all = self.turns.0.lock();
        let mut taken = all.remove(&self.holder).unwrap_or_default();
        taken.retain(|ended| !ended.is_cancelled());
        if !taken.is_empty() {
            all.insert(self.holder, taken);
        }
    }
}
