//! When the device came and went.

use leptos::prelude::*;
use muster_model::fleet::{ConnectionChange, ConnectionHistory};

use crate::{
    clock::PageClock,
    components::{Ago, Empty, Pager, Table, badge, links, tile},
    error::AppError,
    format,
    live::{self, loaded, part},
};

const DAYS: [(i64, &str); 3] = [(1, "24h"), (7, "7d"), (30, "30d")];

#[server(prefix = "/ui", endpoint = "connections")]
async fn read_connections(
    device: String,
    days: u16,
    #[server(default)] cursor: String,
) -> Result<ConnectionHistory, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let from =
        Some((platform.clock.now_ms() - i64::from(days) * muster_model::time::DAY_MS).to_string());
    let (period, page) =
        (muster_model::history::TimeQuery { from, to: None }, crate::server::page_of(cursor, 25));
    Ok(platform.connection_history(&actor, &device.parse()?, &period, &page).await?)
}

pub fn tab(login: String, path: String) -> AnyView {
    let (cursor, clock) = (live::query("cursor"), expect_context::<PageClock>());
    let days = part(live::query("range"), |range| {
        DAYS.into_iter().find(|(_, name)| name == range).unwrap_or(DAYS[1]).0
    });
    let ranges = move || {
        let range = |(length, name): (i64, &str)| {
            (format!("{path}?tab=connections&range={name}"), name.into(), length == days.get())
        };
        links("segments", "Range", DAYS.map(range).into())
    };
    let row = move |ConnectionChange { timestamp, online, silent }| {
        let change = match (online, silent) {
            (true, _) => badge("good", "Came online"),
            (false, true) => badge("idle", "Fell silent"),
            (false, false) => badge("idle", "Disconnected"),
        };
        view! {
            <tr>
                <td class="wide">{change}</td>
                <td class="short number">{move || clock.format(timestamp, "%Y-%m-%d %H:%M:%S")}</td>
                <td class="short muted"><Ago time_ms=timestamp /></td>
            </tr>
        }
    };
    let body = move |history: Memo<ConnectionHistory>| {
        let tiles = move || {
            let ConnectionHistory { from, to, uptime, disconnects, .. } = history.get();
            let period = format!("in the last {}", format::duration(to.abs_diff(from)));
            [
                tile("Uptime", format::percent(uptime), period.clone()),
                tile("Disconnects", format::count(disconnects), period),
            ]
        };
        let rows = move || {
            match history.get().items {
            changes if changes.is_empty() => view! { <Empty title="No change in this time">"Each time that the device comes online or goes offline shows here."</Empty> }.into_any(),
            changes => view! { <Table columns=&["Change", "Time", "When"]>{changes.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <div class="tiles">{tiles}</div>
            <div class="card flush">{rows}</div>
            <Pager next=part(history, |history| history.next.clone()) />
        }
    };
    view! {
        <div class="actions">{ranges}</div>
        {loaded(move || (login.clone(), days.get() as u16, cursor.get()), |(login, days, cursor)| read_connections(login, days, cursor), body)}
    }
    .into_any()
}
