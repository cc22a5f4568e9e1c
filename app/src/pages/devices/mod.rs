//! The device list, and adding to it.

mod credentials;
mod fields;
mod import;
pub mod inbox;
mod new;
#[cfg(feature = "ssr")]
mod shell_line;

pub use credentials::{Credentials, CredentialsView};
pub use fields::{DeviceFields, DeviceForm};
pub use import::ImportPage;
pub use inbox::InboxPage;
use leptos::prelude::*;
use leptos_router::{components::Form, params::ParamsMap};
use muster_model::{Page, fleet::Device, people::Role};
pub use new::NewDevicePage;

use crate::{
    components::{Ago, Empty, PageHead, Pager, PresenceBadge, Table, options},
    error::AppError,
    format,
    live::{self, loaded, part},
    viewer::has_role,
};

/// A device, and its first few readings by label.
type Row = (Device, Vec<(String, String)>);

#[server(prefix = "/ui", endpoint = "devices")]
async fn list_devices(
    #[server(default)] search: String,
    #[server(default)] product: String,
    #[server(default)] status: String,
    #[server(default)] cursor: String,
) -> Result<Page<Row>, AppError> {
    use muster_model::{Problem, fleet::DeviceFilter};

    use crate::server::{given, page_of, signed_in};

    let (platform, actor) = signed_in()?;
    let status = serde_json::from_value(given(status).into())
        .map_err(|_| Problem::invalid("the status must be online, offline or disabled"))?;
    let filter = DeviceFilter { search: given(search), product: given(product), status };
    let states = platform.device_states(&actor, &filter, &page_of(cursor, 50), |_| true).await?;
    let mut items = Vec::new();
    for state in states.items {
        let model = platform.product(&actor, &state.device.product_key).await?;
        let readings = model.properties.iter().filter_map(|(name, property)| {
            let value = format::reading_with_unit(state.shadow.reported.get(name)?, property);
            Some((format::property_label(name, property), value.chars().take(40).collect()))
        });
        items.push((state.device, readings.take(3).collect()));
    }
    Ok(Page { items, next: states.next })
}

/// Each product's key and name.
#[server(prefix = "/ui", endpoint = "product-choices")]
async fn list_product_choices() -> Result<Vec<(String, String)>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(crate::server::all_products(&platform, &actor)
        .await?
        .into_iter()
        .map(|model| (model.key, model.name))
        .collect())
}

#[component]
pub fn DevicesPage() -> impl IntoView {
    let [search, product, status, cursor] =
        ["search", "product", "status", "cursor"].map(live::query);
    let filters = move |products: Memo<Vec<(String, String)>>| {
        let apply = |event: leptos::ev::Event| {
            drop(
                event_target::<web_sys::HtmlSelectElement>(&event)
                    .form()
                    .map(|form| form.request_submit()),
            )
        };
        let statuses = [
            ("", "Any status"),
            ("online", "Online"),
            ("offline", "Offline"),
            ("disabled", "Disabled"),
        ];
        view! {
            <Form action="/devices" attr:class="filters" attr:role="search">
                <input type="search" name="search" aria-label="Search" placeholder="Name, label or tag" value=search prop:value=search />
                <select name="product" aria-label="Product" on:change=apply>
                    {move || options([(String::new(), "Any product".into())].into_iter().chain(products.get()), &product.get())}
                </select>
                <select name="status" aria-label="Status" on:change=apply>
                    {move || options(statuses.map(|(value, label)| (value.into(), label.into())), &status.get())}
                </select>
                <button type="submit">"Search"</button>
            </Form>
        }
    };
    let list = move |page: Memo<Page<Row>>| {
        let rows = move || {
            match page.get().items {
            rows if !rows.is_empty() => view! { <Table columns=&["Device", "Status", "Latest", "Product", "Last seen"]>{rows.into_iter().map(row).collect_view()}</Table> }.into_any(),
            _ if [search, product, status].iter().all(|filter| filter.get().is_empty()) => {
                view! { <Empty title="No devices yet">"The " <a href="/">"overview"</a> " leads you to the first one."</Empty> }.into_any()
            }
            _ => view! { <Empty title="No device matches">"Change the filters, or " <a href="/devices">"show all devices"</a> "."</Empty> }.into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    let wanted = move || [search, product, status, cursor].map(|filter| filter.get());
    let export_href = move || {
        let filters = [("search", search), ("product", product), ("status", status)]
            .map(|(name, value)| (name, value.get()));
        format!(
            "/ui/devices.csv{}",
            ParamsMap::from_iter(filters.into_iter().filter(|(_, value)| !value.is_empty()))
                .to_query_string()
        )
    };
    view! {
        <PageHead title="Devices">
            <a class="button" rel="external" download href=export_href>"Export"</a>
            {has_role(Role::Operator).then(|| view! { <a class="button" href=move || format::with_query("/devices/import", "product", &product.get())>"Import"</a> })}
            {has_role(Role::Operator).then(|| view! { <a class="button primary" href=move || format::with_query("/devices/new", "product", &product.get())>"New device"</a> })}
        </PageHead>
        {inbox::notice()}
        {loaded(|| (), |()| list_product_choices(), filters)}
        {loaded(wanted, |[search, product, status, cursor]| list_devices(search, product, status, cursor), list)}
    }
    .into_any()
}

fn row((device, readings): Row) -> impl IntoView {
    let reading = |(label, value): (String, String)| view! { <span class="reading"><small>{label}</small> " " {value}</span> };
    view! {
        <tr>
            <td>
                <a href=format::device_path(&device.product_key, &device.name)>{device.title().to_owned()}</a>
                <small class="below">{(!device.label.is_empty()).then(|| device.name.clone())}</small>
            </td>
            <td class="short"><PresenceBadge device=device.clone() /></td>
            <td class="wide">{readings.into_iter().map(reading).collect_view()}</td>
            <td class="short muted">{device.product_key.clone()}</td>
            <td class="short muted">{device.last_seen.map_or_else(|| "Never".into_any(), |time_ms| view! { <Ago time_ms /> }.into_any())}</td>
        </tr>
    }
}
