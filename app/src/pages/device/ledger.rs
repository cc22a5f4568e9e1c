//! What became of every seq that a device has numbered.

use leptos::prelude::*;
use muster_model::{Page, stream::StreamAccount};

use super::records::listing;
use crate::{error::AppError, format};

const SHOWN_RANGES: usize = 8;

#[server(prefix = "/ui", endpoint = "streams")]
async fn list_streams(
    device: String,
    #[server(default)] cursor: String,
) -> Result<Page<StreamAccount>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform
        .streams(&actor, &device.parse()?, &crate::server::page_of(cursor, super::records::ROWS))
        .await?)
}

pub fn tab(login: String) -> AnyView {
    let empty = (
        "No numbered records",
        r#"When reports carry "generation" and "seq", this shows which were stored and which are missing."#,
    );
    listing(login, list_streams, &["Generation", "Gaps", "Sequence numbers"], row, empty)
}

fn row(stream: StreamAccount) -> AnyView {
    let (class, verdict) = match stream.unexplained.count() {
        0 => ("badge good", "All accounted for".into()),
        missing => ("badge bad", format!("{} missing", format::count(missing))),
    };
    let states = [
        ("Stored", &stream.committed),
        ("Refused", &stream.rejected),
        ("Declared lost", &stream.lost),
        ("Queued at the sender", &stream.queued),
        ("Missing", &stream.unexplained),
    ];
    let states = states
        .into_iter()
        .filter(|(_, seqs)| !seqs.is_empty())
        .map(|(label, seqs)| (label, seqs.spelt(SHOWN_RANGES)));
    let counts = [
        ("Duplicates", stream.duplicates),
        ("Conflicts", stream.conflicts),
        ("Partly stored", stream.partial),
    ];
    let counts = counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(label, count)| (label, format::count(count)));
    let facts = states.chain(counts).map(|(label, text)| view! { <span class="reading"><small>{label}</small> " " {text}</span> }).collect_view();
    view! {
        <tr>
            <td><code>{stream.generation}</code></td>
            <td class="short"><span class=class>{verdict}</span></td>
            <td class="wide">{facts}</td>
        </tr>
    }
    .into_any()
}
