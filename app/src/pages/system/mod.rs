//! The state of each service, for admins.

mod set_aside;

use leptos::prelude::*;
use muster_model::system::{AccountProgress, Backups, Follower, OutputGap, Part, Service, System};

use crate::{
    components::{Ago, PageHead, Table, tile},
    error::AppError,
    format,
    live::{loaded, part},
};

#[server(prefix = "/ui", endpoint = "system")]
async fn read_system() -> Result<System, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.system(&actor).await?)
}

#[component]
pub fn SystemPage() -> impl IntoView {
    let body = |system: Memo<System>| {
        let (services, accounts) = (
            part(system, |system| system.services.clone()),
            part(system, |system| system.accounts.clone()),
        );
        let has_set_aside = part(system, |system| system.set_aside > 0);
        let fault = move || {
            system.get().fault.map(|fault| view! { <p class="notice bad" role="alert">"Devices are not being acknowledged: " {fault}</p> })
        };
        view! {
            {fault}
            {move || system.get().rollup_fault.map(|fault| view! { <p class="notice warn">"Rollups are not being made, so long charts are slow: " {fault}</p> })}
            {move || system.get().output_gaps.into_iter().take(3).map(gap_notice).collect_view()}
            <div class="tiles">{move || tiles(system.get())}</div>
            <section class="card flush">
                <h2>"Services"</h2>
                <Table columns=&["Part", "Runs on", "State"]>{move || services.get().into_iter().map(service_row).collect_view()}</Table>
            </section>
            {move || Some(system.get().followers).filter(|followers| !followers.is_empty()).map(follower_list)}
            {move || system.get().backups.map(backup_state)}
            {move || accounts.get().map(account_progress)}
            {move || has_set_aside.get().then(|| untrack(set_aside::section))}
            <p class="muted">
                "Muster " {system.with_untracked(|system| system.version.clone())} ". These figures are also at "
                <a href="/metrics" rel="external">"/metrics"</a> "."
            </p>
        }
    };
    view! {
        <PageHead title="System" />
        {loaded(|| (), |()| read_system(), body)}
    }
    .into_any()
}

fn gap_notice(OutputGap { first_position, last_position, detached_at }: OutputGap) -> AnyView {
    let text = format!(
        "Kafka will never get the journal's entries {first_position} to {last_position}: the output was too far behind, and was detached "
    );
    view! { <p class="notice warn">{text} <Ago time_ms=detached_at /> "."</p> }.into_any()
}

fn tiles(system: System) -> AnyView {
    let mut tiles = vec![tile(
        "Journal",
        format::bytes(system.journal.bytes),
        format!("of {}", format::bytes(system.journal.quota_bytes)),
    )];
    for projection in system.projections {
        let label = match projection.name.as_str() {
            "shadow" => "Shadow lag",
            "history" => "History lag",
            "rules" => "Rules lag",
            "kafka" => "Kafka lag",
            _ => "Redis lag",
        };
        tiles.push(tile(label, format::count(projection.lag), "entries behind".into()));
    }
    tiles.push(tile(
        "Rollup lag",
        format::count(system.hours_to_roll_up),
        "device-hours behind".into(),
    ));
    if system.set_aside > 0
        || system
            .services
            .iter()
            .any(|service| service.part == Part::History && service.address.is_some())
    {
        tiles.push(tile("Set aside", format::count(system.set_aside), "points refused".into()));
    }
    if let Some(dropped) = system.broker_dropped {
        tiles.push(tile("Dropped", format::count(dropped), "by the broker".into()));
    }
    tiles.into_any()
}

fn service_row(Service { part, name, address, fault }: Service) -> AnyView {
    let part = match part {
        Part::Broker => "Broker",
        Part::Database => "Database",
        Part::Shadows => "Shadows",
        Part::History => "History",
        Part::Output => "Output",
    };
    let (class, state) =
        if fault.is_some() { ("badge bad", "Fault") } else { ("badge good", "Working") };
    view! {
        <tr>
            <td><strong>{part}</strong></td>
            <td class="wide">
                {name} " " <small class="muted">{address}</small>
                {fault.map(|fault| view! { <p class="notice bad">{fault}</p> })}
            </td>
            <td class="short"><span class=class>{state}</span></td>
        </tr>
    }
    .into_any()
}

fn follower_list(followers: Vec<Follower>) -> AnyView {
    let line = |Follower { address, takes_reports, messages }| {
        let work = if takes_reports {
            format!("has committed {} reports", format::count(messages))
        } else {
            "stands by".into()
        };
        view! { <p><strong>{address}</strong> " " {work}</p> }
    };
    view! { <section class="card stack"><h2>"Further servers"</h2>{followers.into_iter().map(line).collect_view()}</section> }.into_any()
}

fn backup_state(Backups { newest_at, fault }: Backups) -> AnyView {
    let newest = match newest_at {
        Some(time_ms) => view! { "The newest was taken " <Ago time_ms /> "." }.into_any(),
        None => "There is none yet.".into_any(),
    };
    view! {
        <section class="card stack">
            <h2>"Backups"</h2>
            <p>{newest}</p>
            {fault.map(|fault| view! { <p class="notice bad">{fault}</p> })}
        </section>
    }
    .into_any()
}

fn account_progress(
    AccountProgress { done, waiting, compared, fault }: AccountProgress,
) -> AnyView {
    let said = match waiting {
        0 if compared => "In step with the devices here.".into(),
        0 => "Not yet compared with the devices here.".into(),
        _ => format!(
            "{} of {} changes made. A new device can connect once its turn has come.",
            format::count(done),
            format::count(done + waiting)
        ),
    };
    view! {
        <section class="card stack">
            <h2>"Accounts on the broker"</h2>
            {(waiting > 0).then(|| view! { <progress aria-label="Changes made" value=done max=done + waiting></progress> })}
            <p>{said}</p>
            {fault.map(|fault| view! { <p class="notice bad">{fault}</p> })}
        </section>
    }
    .into_any()
}
