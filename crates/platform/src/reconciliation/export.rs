//! A report as one table: a row for each figure, range, loss, conflict and finding.

use muster_model::{
    reconciliation::{Report, STATES, StreamReport},
    spreadsheet::guarded,
    time::rfc3339,
};

use crate::{Result, table};

const COLUMNS: [&str; 8] =
    ["section", "item", "device", "generation", "from", "to", "count", "detail"];

type Row = [String; 8];

pub fn report_as_csv(report: &Report) -> Result<String> {
    let rows = [COLUMNS.map(String::from)].into_iter().chain(summary(report));
    let rows = rows.chain(report.streams.iter().flat_map(stream)).chain(verification(report));
    let text = table::write(rows.map(|row| row.map(|cell| guarded(&cell).into_owned())))?;
    Ok([table::BYTE_ORDER_MARK, &text].concat())
}

fn row(section: &str, item: &str, count: impl ToString, detail: &str) -> Row {
    [section, item, "", "", "", "", &count.to_string(), detail].map(String::from)
}

fn about(device: impl ToString, generation: &str, seqs: Option<(u64, u64)>, mut row: Row) -> Row {
    (row[2], row[3]) = (device.to_string(), generation.into());
    if let Some((from, to)) = seqs {
        (row[4], row[5], row[6]) = (from.to_string(), to.to_string(), (to - from + 1).to_string());
    }
    row
}

fn summary(report: &Report) -> Vec<Row> {
    let (totals, backlog) = (&report.totals, &report.backlog);
    let facts = [
        ("gateway", Some(report.gateway.to_string())),
        ("verdict", Some(report.verdict.label().into())),
        ("period from", Some(rfc3339(report.from))),
        ("period to", Some(rfc3339(report.to))),
        ("made at", Some(rfc3339(report.made_at))),
        ("made by", Some(report.made_by.clone())),
        ("silent since", report.silent_since.map(rfc3339)),
        ("fault", backlog.fault.clone()),
    ];
    let counts = [("accepted", totals.accepted)]
        .into_iter()
        .chain(STATES.into_iter().zip(totals.states()))
        .chain([
            ("repeats", totals.repeats),
            ("conflicts", totals.conflicts),
            ("out of order", totals.out_of_order),
            ("bad clocks", totals.bad_clocks),
            ("waiting", backlog.waiting),
            ("peak records", backlog.peak_records),
            ("oldest age ms", backlog.oldest_age_ms),
        ]);
    let facts = facts.into_iter().filter_map(|(item, fact)| Some(row("report", item, "", &fact?)));
    let spans = |item: &'static str, spans: &[(i64, i64)]| {
        let between =
            |(from, to): &(i64, i64)| format!("between {} and {}", rfc3339(*from), rfc3339(*to));
        Vec::from_iter(spans.iter().map(|span| row("report", item, "", &between(span))))
    };
    facts
        .chain(spans("queue was reset", &backlog.resets))
        .chain(spans("server was restored", &report.restores))
        .chain(counts.map(|(item, count)| row("total", item, count, "")))
        .chain([row("total", "peak fill", backlog.peak_fill, "")])
        .chain(
            backlog.replay_rate.map(|rate| row("total", "replay rate", format!("{rate:.1}"), "")),
        )
        .collect()
}

fn stream(stream: &StreamReport) -> Vec<Row> {
    let of = |seqs, row| about(&stream.device, &stream.generation, Some(seqs), row);
    let ranges = STATES.into_iter().zip(stream.states()).flat_map(|(state, seqs)| {
        seqs.ranges().map(move |range| of(range.into_inner(), row("range", state, "", "")))
    });
    let losses = stream.losses.iter().map(|loss| {
        let times = loss
            .first_at
            .zip(loss.last_at)
            .map(|(first, last)| format!(", {} to {}", rfc3339(first), rfc3339(last)));
        of(
            (loss.from, loss.to),
            row("loss", "declared", "", &format!("{}{}", loss.reason, times.unwrap_or_default())),
        )
    });
    let conflicts = stream.conflicts.iter().map(|conflict| {
        let hashes =
            format!("stored {}, received {}", conflict.stored_hash, conflict.received_hash);
        of((conflict.seq, conflict.seq), row("conflict", "other content", "", &hashes))
    });
    ranges.chain(losses).chain(conflicts).collect()
}

fn verification(report: &Report) -> Vec<Row> {
    let Some(verification) = &report.verification else { return Vec::new() };
    let mut rows: Vec<Row> = verification
        .counts()
        .into_iter()
        .map(|(item, count)| row("verification", &item.to_lowercase(), count, ""))
        .collect();
    for finding in &verification.findings {
        let line = finding.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        let said = row(
            "finding",
            &finding.kind.label().to_lowercase(),
            1,
            &format!("{line}{}", finding.detail),
        );
        let ranges = finding.seqs.ranges().map(|range| Some(range.into_inner()));
        let generation = finding.generation.as_deref().unwrap_or_default();
        let ranges = ranges.chain(finding.seqs.is_empty().then_some(None));
        rows.extend(ranges.map(|seqs| about(&finding.device, generation, seqs, said.clone())));
    }
    rows
}
