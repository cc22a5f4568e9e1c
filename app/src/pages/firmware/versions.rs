//! What the fleet runs.

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{FirmwareQuery, RunningVersion, VersionCount},
};

use super::{framed, stopped};
use crate::{
    components::{Ago, Empty, Table, link},
    format,
    served::{Asked, pager},
    server::page_of,
};

const NO_VERSION: &str = "No version reported";

fn product(counts: &[VersionCount]) -> AnyView {
    let (key, total) =
        (counts[0].product_key.clone(), counts.iter().map(|count| count.devices).sum::<u64>());
    let line = |VersionCount { product_key, version, devices }: &VersionCount| {
        let query = format::query(&[
            ("product", product_key.clone()),
            ("version", version.clone().unwrap_or_default()),
        ]);
        let name = version.clone().unwrap_or(NO_VERSION.into());
        view! {
            <li>
                {link("", format!("/firmware/devices?{query}"), name.clone())}
                <progress aria-label=name max=total value=*devices></progress>
                <span class="number muted">{format::devices(*devices)}</span>
            </li>
        }
    };
    view! { <section id=format!("versions-{key}") class="card stack"><h2>{key.clone()}</h2><ul class="versions">{counts.iter().map(line).collect_view()}</ul></section> }.into_any()
}

pub async fn page(asked: Asked) -> Result<(String, AnyView), Problem> {
    let counts = asked.platform.fleet_versions(&asked.actor, &FirmwareQuery::default()).await?;
    let products = counts.chunk_by(|a, b| a.product_key == b.product_key);
    let reporting = products.filter(|counts| counts.iter().any(|count| count.version.is_some()));
    let content = match reporting.map(product).collect_view() {
        none if none.is_empty() => view! {
            <div class="card"><Empty title="No device has reported a version">
                "A device publishes " <code>r#"{"version": "1.0.0"}"#</code> " on its " <code>"ota/status"</code> " topic each time it connects. "
                <a href="/simulations/new">"Simulated devices"</a> " do."
            </Empty></div>
        }
        .into_any(),
        products => products.into_any(),
    };
    Ok(framed(&asked, (stopped(&asked).await?, content)))
}

pub async fn devices(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let (key, version) = (fields.get("product"), fields.text("version"));
    let title = format!("{key}: {}", version.as_deref().unwrap_or(NO_VERSION));
    let found = platform
        .devices_running(actor, key, version, &page_of(fields.get("cursor").into(), 50))
        .await?;
    let row = |RunningVersion { device, since, .. }| {
        let path =
            format!("{}?tab=firmware", format::device_path(device.product_key(), device.name()));
        view! { <tr><td>{link("", path, device.name().into())}</td><td class="short muted">{since.map(|time_ms| view! { <Ago time_ms /> })}</td></tr> }
    };
    let rows = match found.items.into_iter().map(row).collect_view() {
        none if none.is_empty() => {
            view! { <Empty title="No devices">"None runs this version now."</Empty> }.into_any()
        }
        rows => view! { <Table columns=&["Device", "First reported"]>{rows}</Table> }.into_any(),
    };
    let page = view! {
        <div class="page-head"><h1>{title.clone()}</h1></div>
        <p class="facts"><a href="/firmware">"All versions"</a></p>
        <div class="card flush">{rows}</div>
        {pager(&asked, found.next)}
    };
    Ok((title, page.into_any()))
}
