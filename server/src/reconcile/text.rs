//! A report for a terminal.

use muster_model::{
    reconciliation::{Report, STATES, StreamReport, Totals, Verdict},
    time::rfc3339,
};

const SHOWN_RANGES: usize = 20;

pub fn of(report: &Report) -> String {
    let Report { gateway, totals, backlog, .. } = report;
    let mut lines = vec![
        format!(
            "{gateway}, {} to {}: {}",
            rfc3339(report.from),
            rfc3339(report.to),
            report.verdict.label()
        ),
        sum(totals),
        format!(
            "{} repeats, {} conflicts, {} out of order, {} bad clocks",
            totals.repeats, totals.conflicts, totals.out_of_order, totals.bad_clocks
        ),
        format!(
            "Queue: {} waiting, peak {} ({:.1}% full), oldest {} s{}",
            backlog.waiting,
            backlog.peak_records,
            100.0 * backlog.peak_fill,
            backlog.oldest_age_ms / 1_000,
            backlog
                .replay_rate
                .map(|rate| format!(", replayed at {rate:.0} a second"))
                .unwrap_or_default()
        ),
    ];
    lines.extend(backlog.fault.iter().map(|fault| format!("Fault: {fault}")));
    lines.extend(backlog.resets.iter().map(|(from_ms, to_ms)| {
        let [from, to] = [*from_ms, *to_ms].map(rfc3339);
        format!(
            "Its queue was lost between {from} and {to}: only a register can show what was in it"
        )
    }));
    lines.extend(report.restores.iter().map(|(from_ms, to_ms)| {
        let [from, to] = [*from_ms, *to_ms].map(rfc3339);
        format!("A restore has lost what was stored between {from} and {to}: only a register can show what that was")
    }));
    let silence = report.silent_since.map(rfc3339);
    lines.extend(
        silence
            .map(|since| format!("Silent since {since}: what it has accepted since is not here")),
    );
    let is_notable = |stream: &&StreamReport| {
        stream.totals.verdict() != Verdict::Complete || stream.totals.conflicts > 0
    };
    report.streams.iter().filter(is_notable).for_each(|stream| lines.extend(stream_lines(stream)));
    if let Some(verification) = &report.verification {
        lines.push(String::new());
        lines.extend(
            verification.counts().into_iter().map(|(name, count)| format!("{name}: {count}")),
        );
        let ignored = verification.register.iter().flat_map(|register| &register.ignored_columns);
        lines.extend(ignored.map(|column| format!("Column not checked: {column}")));
        let findings = verification.findings.iter();
        lines.extend(findings.map(|found| {
            format!("  {}: {}: {}", found.kind.label(), found.subject(), found.detail)
        }));
    }
    lines.extend(report.id.map(|id| format!("Saved as snapshot {id}")));
    // A gateway's text must not drive the terminal.
    lines.into_iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

fn sum(totals: &Totals) -> String {
    let parts =
        STATES.into_iter().zip(totals.states()).map(|(state, count)| format!("{count} {state}"));
    format!("{} accepted = {}", totals.accepted, Vec::from_iter(parts).join(" + "))
}

fn stream_lines(stream: &StreamReport) -> Vec<String> {
    let states = STATES.into_iter().zip(stream.states()).filter(|(_, seqs)| !seqs.is_empty());
    let losses = stream
        .losses
        .iter()
        .map(|loss| format!("  loss of {}–{}: {}", loss.from, loss.to, loss.reason));
    let conflicts = stream.conflicts.iter().map(|conflict| {
        format!(
            "  conflict at {}: stored {}, received {}",
            conflict.seq, conflict.stored_hash, conflict.received_hash
        )
    });
    [String::new(), format!("{} {}", stream.device, stream.generation)]
        .into_iter()
        .chain(states.map(|(state, seqs)| format!("  {state:<12}{}", seqs.spelt(SHOWN_RANGES))))
        .chain(losses)
        .chain(conflicts)
        .collect()
}
