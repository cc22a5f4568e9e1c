//! One dashboard. The URL holds its device, and whether it is being edited, shared or shown on a wall.

use leptos::prelude::*;
use leptos_router::{components::Form, hooks::use_params_map};
use muster_model::people::Role;
use serde::{Deserialize, Serialize};

use super::{
    arrange::Arranging,
    editor, links,
    tiles::{Tile, grid},
    widget_form::{self, WidgetForm},
};
use crate::{
    components::{PageHead, hidden, link, submit_on_change},
    error::AppError,
    format,
    layout::StaleMarker,
    live::{self, loaded, part},
    viewer::has_role,
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Board {
    title: String,
    pub name: String,
    pub is_for_product: bool,
    /// The name of the device that a product's dashboard shows, and names and titles to choose from.
    pub device: String,
    devices: Vec<(String, String)>,
    tiles: Vec<Tile>,
    /// Empty on a shared link.
    pub forms: Vec<WidgetForm>,
}

#[cfg(feature = "ssr")]
impl Board {
    fn of(data: muster_model::dashboard::DashboardData) -> Result<Self, muster_model::Problem> {
        Ok(Self {
            title: data
                .device
                .iter()
                .fold(data.name.clone(), |name, device| format!("{name} · {device}")),
            name: data.name,
            is_for_product: false,
            device: String::new(),
            devices: Vec::new(),
            forms: Vec::new(),
            tiles: data.widgets.into_iter().map(Tile::of).collect::<Result<_, _>>()?,
        })
    }
}

#[server(prefix = "/ui", endpoint = "dashboard")]
async fn read_dashboard(id: i64, #[server(default)] device: String) -> Result<Board, AppError> {
    use muster_model::{PageQuery, filter::DeviceFilter};

    let (platform, actor) = crate::server::signed_in()?;
    let (dashboard, mut devices) = (platform.dashboard(&actor, id).await?, Vec::new());
    if dashboard.product.is_some() {
        let filter = DeviceFilter { product: dashboard.product.clone(), ..DeviceFilter::default() };
        let listed = platform.devices(&actor, &filter, &PageQuery::first(100)).await?.items;
        devices
            .extend(listed.iter().map(|device| (device.name.clone(), device.title().to_owned())));
    }
    let chosen = crate::server::given(device).or(devices.first().map(|(name, _)| name.clone()));
    let mut board = Board::of(platform.dashboard_data(&actor, id, chosen.as_deref()).await?)?;
    for (tile, widget) in board.tiles.iter_mut().zip(&dashboard.widgets) {
        if let Ok(address) = dashboard.device_of(widget, chosen.as_deref()) {
            tile.make_operable(&platform, &actor, &address, widget).await?;
        }
    }
    Ok(Board {
        is_for_product: dashboard.product.is_some(),
        device: chosen.unwrap_or_default(),
        devices,
        forms: dashboard.widgets.into_iter().map(WidgetForm::of).collect(),
        ..board
    })
}

#[server(prefix = "/ui", endpoint = "shared")]
async fn read_shared(token: String) -> Result<Board, AppError> {
    Ok(Board::of(crate::server::Visit::current()?.platform.shared_data(&token).await?)?)
}

#[component]
pub fn DashboardPage() -> impl IntoView {
    let (id, [device, mode]) = (live::id_in_path(), ["device", "mode"].map(live::query));
    let may_manage = has_role(Role::Operator);
    let path_of = move |mode: &str| {
        let query = format::query(&[("mode", mode.into()), ("device", device.get())]);
        format!("/dashboards/{}?{query}", id.get())
    };
    let to_mode = move |mode: &str, label: &str, class| link(class, path_of(mode), label.into());
    let body = move |board: Memo<Board>| {
        let tiles = part(board, |board| board.tiles.clone());
        let actions = move || match mode.get().as_str() {
            "wall" => vec![full_screen(), to_mode("", "Leave wall mode", "button")],
            "edit" | "share" => vec![to_mode("", "Done", "button primary")],
            "widget" => vec![to_mode("edit", "Cancel", "button")],
            _ if may_manage => vec![
                to_mode("wall", "Wall mode", "button"),
                to_mode("share", "Share", "button"),
                to_mode("edit", "Edit", "button"),
            ],
            _ => vec![to_mode("wall", "Wall mode", "button")],
        };
        let content = move || {
            let (mode, id) = (mode.get(), id.get());
            untrack(|| match mode.as_str() {
                "edit" if may_manage => {
                    let arranging = Arranging::new(id, Memo::new(move |_| path_of("widget")));
                    view! { {arranging.instructions()} {grid(tiles, Some(arranging))} {editor::section(id, board)} }.into_any()
                }
                "widget" if may_manage => widget_form::for_change(id, board.get(), path_of("edit")),
                "share" if may_manage => links::section(id, board),
                _ => grid(tiles, None),
            })
        };
        view! {
            <div class="board" class:wall=move || mode.get() == "wall">
                <PageHead title=part(board, |board| board.title.clone())>{device_chooser(id, mode, board)} {actions}</PageHead>
                {content}
            </div>
        }
    };
    loaded(move || (id.get(), device.get()), |(id, device)| read_dashboard(id, device), body)
}

#[component]
pub fn SharedPage() -> impl IntoView {
    let token = part(use_params_map(), |params| params.get("token").unwrap_or_default());
    live::follow(part(token, |token| format::with_query("/ui/live", "link", token)));
    let body = |board: Memo<Board>| {
        view! {
            <PageHead title=part(board, |board| board.title.clone())>{full_screen()}</PageHead>
            {grid(part(board, |board| board.tiles.clone()), None)}
        }
    };
    view! { <main class="board wall"><StaleMarker /> {loaded(move || token.get(), read_shared, body)}</main> }.into_any()
}

fn device_chooser(id: Memo<i64>, mode: Memo<String>, board: Memo<Board>) -> AnyView {
    let (devices, chosen) =
        (part(board, |board| board.devices.clone()), part(board, |board| board.device.clone()));
    let choices = move || {
        let (mut choices, chosen) = (devices.get(), chosen.get());
        // Past the first hundred, a device's own page leads here.
        if !choices.iter().any(|(name, _)| *name == chosen) {
            choices.push((chosen.clone(), chosen.clone()));
        }
        crate::components::options(choices, &chosen)
    };
    let is_shown = Memo::new(move |_| {
        devices.with(|devices| devices.len() > 1)
            && !matches!(mode.get().as_str(), "wall" | "widget")
    });
    let form = move || {
        is_shown.get().then(|| view! {
            <Form action=move || format!("/dashboards/{}", id.get()) attr:class="actions">
                {move || hidden("mode", mode.get())}
                <select name="device" aria-label="Device" on:change=submit_on_change prop:value=chosen>{choices}</select>
                <noscript><button type="submit">"Show"</button></noscript>
            </Form>
        })
    };
    form.into_any()
}

/// Shown only where the browser can do it.
fn full_screen() -> AnyView {
    let is_possible = RwSignal::new(false);
    Effect::new(move || is_possible.set(document().fullscreen_enabled()));
    let toggle = |_| match document().fullscreen_element() {
        Some(_) => document().exit_fullscreen(),
        None => drop(document().document_element().map(|page| page.request_fullscreen())),
    };
    view! { <button type="button" hidden=move || !is_possible.get() on:click=toggle>"Full screen"</button> }.into_any()
}
