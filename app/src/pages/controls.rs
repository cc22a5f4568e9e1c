//! Every device that can be switched, for a phone.

use leptos::prelude::*;
use leptos_router::components::Form;
use muster_model::{Page, filter::Group, fleet::Device};
use serde::{Deserialize, Serialize};

use super::{devices::filter_query, groups::list_groups};
use crate::{
    components::{Control, Controls, Empty, PageHead, Pager, PresenceBadge, links, star},
    error::AppError,
    format,
    live::{self, loaded, part},
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    device: Device,
    controls: Vec<Control>,
    is_favourite: bool,
}

#[server(prefix = "/ui", endpoint = "controls")]
async fn list_controls(
    #[server(default)] filter: String,
    #[server(default)] cursor: String,
) -> Result<Page<Panel>, AppError> {
    use muster_model::DeviceAddress;

    use crate::server::{all_products, page_of, read_filter, signed_in};

    let (platform, actor) = signed_in()?;
    let mut models = all_products(&platform, &actor).await?;
    models.retain(|model| model.properties.values().any(|property| property.writable));
    let keys = Vec::from_iter(models.iter().map(|model| model.key.as_str()));
    let states = platform
        .device_states(&actor, &read_filter(&filter)?, &page_of(cursor, 24), Some(&keys))
        .await?;
    let mut items = Vec::new();
    for state in states.items {
        let address = DeviceAddress::new(&state.device.product_key, &state.device.name)?;
        let model = platform.device_model(&actor, &address).await?;
        items.push(Panel {
            device: state.device,
            controls: Control::all_of(&platform, &actor, &address, &model, &state.shadow).await?,
            is_favourite: platform.is_favourite(&actor, &address).await?,
        });
    }
    items.retain(|panel| !panel.controls.is_empty());
    Ok(Page { items, next: states.next })
}

#[component]
pub fn ControlsPage() -> impl IntoView {
    let (filter, [search, cursor]) = (filter_query(), ["search", "cursor"].map(live::query));
    let body = move |page: Memo<Page<Panel>>| {
        let one = move |first: Panel| {
            let panel = part(page, move |page| {
                page.items
                    .iter()
                    .find(|panel| panel.device.login() == first.device.login())
                    .unwrap_or(&first)
                    .clone()
            });
            view! { <DevicePanel panel /> }
        };
        let is_empty = part(page, |page| page.items.is_empty());
        let empty = move || {
            is_empty.get().then(|| match filter.get().as_str() {
                "" => view! { <Empty title="Nothing to switch yet">"Mark a property of a " <a href="/products">"product"</a> " as writable, and its devices show here."</Empty> }.into_any(),
                "favourite=true" => view! { <Empty title="No favourites yet">"Tap a device's star, and it shows here."</Empty> }.into_any(),
                _ => view! { <Empty title="No device matches">"Try a shorter search, or another group."</Empty> }.into_any(),
            })
        };
        view! {
            {empty}
            <div class="panels">
                <For each=move || page.get().items key=|panel| panel.device.login() children=one />
            </div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    let sets = move |groups: Memo<Vec<Group>>| {
        move || {
            let groups =
                groups.get().into_iter().map(|group| (format!("group={}", group.id), group.name));
            let sets = [("".into(), "All".into()), ("favourite=true".into(), "Favourites".into())]
                .into_iter()
                .chain(groups);
            links(
                "chips",
                "Sets",
                sets.map(|(query, name)| {
                    (format!("/controls?{query}"), name, query == filter.get())
                })
                .collect(),
            )
        }
    };
    view! {
        <PageHead title="Controls" />
        <Form action="/controls" attr:class="filters" attr:role="search">
            <input type="search" name="search" aria-label="Search" placeholder="Name, label or tag" value=search prop:value=search />
            <button type="submit">"Search"</button>
        </Form>
        {loaded(|| (), |()| list_groups(), sets)}
        {loaded(move || (filter.get(), cursor.get()), |(filter, cursor)| list_controls(filter, cursor), body)}
    }
    .into_any()
}

#[component]
fn DevicePanel(panel: Memo<Panel>) -> impl IntoView {
    let device = part(panel, |panel| panel.device.clone());
    let title = part(device, |device| device.title().to_owned());
    view! {
        <section class="card panel" aria-label=title>
            <header>
                <h2><a href=device.with_untracked(|device| format::device_path(&device.product_key, &device.name))>{title}</a></h2>
                {move || view! { <PresenceBadge device=device.get() /> }}
                {star(device.with_untracked(Device::login), part(panel, |panel| panel.is_favourite))}
            </header>
            <Controls device controls=part(panel, |panel| panel.controls.clone()) />
        </section>
    }
}
