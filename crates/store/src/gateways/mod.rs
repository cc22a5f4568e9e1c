//! What reconciliation needs beside the ledger: gateways' queues and streams, and saved reports.

pub mod queues;
pub mod snapshots;
pub mod streams;

use crate::{Db, Result, sql::delete_in_steps};

pub async fn prune(db: &Db, before_ms: i64, now_ms: i64) -> Result<()> {
    for text in [
        "DELETE FROM gateway_samples WHERE (gateway_id, time_ms) IN
             (SELECT gateway_id, time_ms FROM gateway_samples WHERE time_ms < $1 LIMIT 2000)",
        "DELETE FROM gateway_streams WHERE (device_id, generation) IN
             (SELECT device_id, generation FROM gateway_streams WHERE heard_ms < $1 AND queued = 0 LIMIT 2000)",
    ] {
        delete_in_steps(db, || sql!(text, before_ms)).await?;
    }
    // A slot outlives its records, to say which seqs have expired among later ones.
    let text = "DELETE FROM stream_slots WHERE (device_id, generation, slot_ms) IN
                    (SELECT device_id, generation, slot_ms FROM stream_slots WHERE slot_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms - (now_ms - before_ms))).await
}
