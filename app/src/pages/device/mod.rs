//! One device. The tab, chart range and page are in the URL.

mod commands;
mod connections;
mod ledger;
mod readings;
pub mod records;
mod refusals;
mod settings;

use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use muster_model::{
    filter::Group,
    fleet::{Device, Rejection},
    people::Role,
    shadow::ShadowDocument,
    thing::ThingModel,
};
use serde::{Deserialize, Serialize};

use crate::{
    components::{Ago, Confirm, Control, PageHead, PresenceBadge, link, star},
    error::AppError,
    format,
    live::{self, loaded, part},
    served::served,
    viewer::has_role,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub device: Device,
    pub model: ThingModel,
    pub shadow: ShadowDocument,
    pub controls: Vec<Control>,
    pub has_reported: bool,
    pub is_favourite: bool,
    pub groups: Vec<Group>,
    /// Its product's, by id and name.
    pub dashboards: Vec<(i64, String)>,
    /// If there was one in the last hour.
    pub last_refusal: Option<Rejection>,
}

#[server(prefix = "/ui", endpoint = "device")]
pub async fn read_device(device: String) -> Result<Summary, AppError> {
    use muster_model::{DeviceAddress, PageQuery, time::HOUR_MS};

    let (platform, actor) = crate::server::signed_in()?;
    let (address, newest) = (device.parse::<DeviceAddress>()?, PageQuery::first(1));
    let (shadow, model) =
        (platform.shadow(&actor, &address).await?, platform.device_model(&actor, &address).await?);
    let last_refusal = platform.rejections(&actor, &address, &newest).await?.items.pop();
    let dashboards = platform
        .dashboards(&actor)
        .await?
        .into_iter()
        .filter(|found| found.product.as_ref() == Some(&model.key));
    let dashboards = dashboards.map(|found| (found.id, found.name)).collect();
    Ok(Summary {
        dashboards,
        is_favourite: platform.is_favourite(&actor, &address).await?,
        groups: platform.groups(&actor, Some(&address)).await?,
        device: platform.device(&actor, &address).await?,
        controls: Control::all_of(&platform, &actor, &address, &model, &shadow).await?,
        has_reported: !shadow.reported.is_empty()
            || !platform.events(&actor, &address, &newest).await?.items.is_empty(),
        last_refusal: last_refusal
            .filter(|refusal| platform.clock.now_ms() - refusal.received_at < HOUR_MS),
        model,
        shadow,
    })
}

const TABS: [(&str, &str, Role); 9] = [
    ("", "Readings", Role::Viewer),
    ("shadow", "Shadow", Role::Viewer),
    ("commands", "Commands", Role::Viewer),
    ("events", "Events", Role::Viewer),
    ("connections", "Connections", Role::Viewer),
    ("refusals", "Refusals", Role::Viewer),
    ("ledger", "Ledger", Role::Viewer),
    ("firmware", "Firmware", Role::Viewer),
    ("settings", "Settings", Role::Operator),
];

#[component]
pub fn DevicePage() -> impl IntoView {
    let login = part(use_params_map(), |params| {
        ["product", "name"].map(|key| params.get(key).unwrap_or_default()).join(".")
    });
    let tab = live::query("tab");
    let body = move |summary: Memo<Summary>| {
        let login = part(summary, |summary| summary.device.login());
        let path = part(summary, |summary| {
            format::device_path(&summary.device.product_key, &summary.device.name)
        });
        let link = move |(name, label, _): (&'static str, &'static str, Role)| {
            let href = move || {
                if name.is_empty() {
                    path.get()
                } else {
                    format::with_query(&path.get(), "tab", name)
                }
            };
            view! { <a href=href aria-current=move || (tab.get() == name).then_some("page")>{label}</a> }
        };
        let content = move || {
            let (login, tab) = (login.get(), tab.get());
            untrack(|| match tab.as_str() {
                "shadow" => records::shadow(summary),
                "commands" => commands::tab(login, summary),
                "events" => records::events(login),
                "connections" => connections::tab(login, path.get()),
                "refusals" => refusals::tab(login),
                "ledger" => ledger::tab(login),
                "firmware" => {
                    served(Memo::new(move |_| ("/parts/updates".into(), format!("device={login}"))))
                }
                "settings" if has_role(Role::Operator) => settings::tab(login, summary),
                _ => readings::tab(login, summary),
            })
        };
        let about = part(summary, |summary| {
            (
                summary.device.clone(),
                summary.model.name.clone(),
                summary.groups.clone(),
                summary.dashboards.clone(),
            )
        });
        let actions = move || {
            let login = login.get();
            untrack(|| {
                [
                    star(login.clone(), part(summary, |summary| summary.is_favourite)),
                    qr_code(&login),
                ]
            })
        };
        view! {
            <PageHead title=part(summary, |summary| summary.device.title().to_owned())>{actions}</PageHead>
            {move || facts(about.get())}
            {served(part(login, |login| ("/parts/active-alerts".into(), format!("device={login}"))))}
            <nav class="tabs" aria-label="Device">{TABS.into_iter().filter(|(.., role)| has_role(*role)).map(link).collect_view()}</nav>
            {content}
        }
    };
    loaded(move || login.get(), read_device, body)
}

fn qr_code(login: &str) -> AnyView {
    let (image, file) = (format::with_query("/ui/qr.svg", "device", login), format!("{login}.svg"));
    let href = image.clone();
    view! {
        <Confirm id="qr" label="QR code" question="Scan to open this device" consequence="Print it and stick it on the device. Whoever scans it must still sign in.">
            <a class="button primary" rel="external" download=file href=href>"Download"</a>
            <div class="whole"><img src=image loading="lazy" alt="A QR code of this page's address" /></div>
        </Confirm>
    }
    .into_any()
}

fn facts(
    (device, product_name, groups, dashboards): (Device, String, Vec<Group>, Vec<(i64, String)>),
) -> impl IntoView {
    let dashboard = |(id, name)| {
        link(
            "",
            format::with_query(&format!("/dashboards/{id}"), "device", &device.name),
            format!("Dashboard: {name}"),
        )
    };
    let group = |group: Group| {
        link("", format!("/devices?group={}", group.id), format!("In {}", group.name))
    };
    let related =
        Vec::from_iter(dashboards.into_iter().map(dashboard).chain(groups.into_iter().map(group)));
    let is_admin = has_role(Role::Admin);
    let via = device.via.clone().map(|via| view! { <span>"via " <a href=format::device_path(via.product_key(), via.name())>{via.name().to_owned()}</a></span> });
    view! {
        <p class="facts">
            <PresenceBadge device=device.clone() />
            <span>{device.last_seen.map_or_else(|| "Never seen".into_any(), |time_ms| view! { "Seen " <Ago time_ms /> }.into_any())}</span>
            <a href=format::product_path(&device.product_key)>{product_name}</a>
            <code>{device.login()}</code>
            {device.gateway.then(|| view! { <span>"Gateway"</span> })}
            {(device.gateway && is_admin).then(|| view! { <a href=format::report_path(&device.product_key, &device.name)>"Reconciliation report"</a> })}
            {via}
            {related}
            {link("", format!("/alerts?state=all&device={}", device.login()), "Alerts".into())}
            {device.tags.iter().map(|tag| view! { <a class="tag" href=format::with_query("/devices", "tag", tag)>{tag.clone()}</a> }).collect_view()}
        </p>
    }
}
