//! Every device that can be switched, for a phone.

use leptos::prelude::*;
use leptos_router::components::Form;
use muster_model::{Page, fleet::Device};

use crate::{
    components::{Control, Controls, Empty, PageHead, Pager, PresenceBadge},
    error::AppError,
    format,
    live::{self, loaded, part},
};

type Panel = (Device, Vec<Control>);

#[server(prefix = "/ui", endpoint = "controls")]
async fn list_controls(
    #[server(default)] search: String,
    #[server(default)] cursor: String,
) -> Result<Page<Panel>, AppError> {
    use muster_model::{DeviceAddress, fleet::DeviceFilter};

    use crate::server::{all_products, given, page_of, signed_in};

    let (platform, actor) = signed_in()?;
    let switchable = all_products(&platform, &actor)
        .await?
        .into_iter()
        .filter(|model| model.properties.values().any(|property| property.writable));
    let models: std::collections::HashMap<_, _> =
        switchable.map(|model| (model.key.clone(), model)).collect();
    let filter = DeviceFilter { search: given(search), ..DeviceFilter::default() };
    let states = platform
        .device_states(&actor, &filter, &page_of(cursor, 24), |key| models.contains_key(key))
        .await?;
    let mut items = Vec::new();
    for state in states.items {
        let Some(model) = models.get(&state.device.product_key) else { continue };
        let address = DeviceAddress::new(&model.key, &state.device.name)?;
        items.push((
            state.device,
            Control::all_of(&platform, &actor, &address, model, &state.shadow).await?,
        ));
    }
    Ok(Page { items, next: states.next })
}

#[component]
pub fn ControlsPage() -> impl IntoView {
    let (search, cursor) = (live::query("search"), live::query("cursor"));
    let body = move |page: Memo<Page<Panel>>| {
        let one = move |first: Panel| {
            let panel = part(page, move |page| {
                page.items
                    .iter()
                    .find(|(device, _)| device.login() == first.0.login())
                    .unwrap_or(&first)
                    .clone()
            });
            view! { <DevicePanel panel /> }
        };
        let is_empty = part(page, |page| page.items.is_empty());
        let empty = move || {
            match (is_empty.get(), search.get().is_empty()) {
            (false, _) => None,
            (true, true) => Some(view! { <Empty title="Nothing to switch yet">"Mark a property of a " <a href="/products">"product"</a> " as writable, and its devices show here."</Empty> }.into_any()),
            (true, false) => Some(view! { <Empty title="No device matches">"Try a shorter search."</Empty> }.into_any()),
        }
        };
        view! {
            {empty}
            <div class="panels">
                <For each=move || page.get().items key=|(device, _)| device.login() children=one />
            </div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        <PageHead title="Controls" />
        <Form action="/controls" attr:class="filters" attr:role="search">
            <input type="search" name="search" aria-label="Search" placeholder="Name, label or tag" value=search />
            <button type="submit">"Search"</button>
        </Form>
        {loaded(move || (search.get(), cursor.get()), |(search, cursor)| list_controls(search, cursor), body)}
    }
    .into_any()
}

#[component]
fn DevicePanel(panel: Memo<Panel>) -> impl IntoView {
    let device = part(panel, |panel| panel.0.clone());
    let title = part(device, |device| device.title().to_owned());
    view! {
        <section class="card panel" aria-label=title>
            <header>
                <h2><a href=device.with_untracked(|device| format::device_path(&device.product_key, &device.name))>{title}</a></h2>
                {move || view! { <PresenceBadge device=device.get() /> }}
            </header>
            <Controls device controls=part(panel, |panel| panel.1.clone()) />
        </section>
    }
}
