mod editor;
mod file;
mod form;
pub mod reprocess;

pub use editor::{NewProductPage, ProductPage};
use leptos::prelude::*;
use muster_model::{Page, people::Role, thing::ThingModel};

use crate::{
    components::{Empty, PageHead, Pager, Table},
    error::AppError,
    format,
    live::{self, loaded, part},
    viewer::has_role,
};

/// A product, and how many devices it has.
type Row = (ThingModel, u64);

#[server(prefix = "/ui", endpoint = "products")]
async fn list_products(#[server(default)] cursor: String) -> Result<Page<Row>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let page = platform.products(&actor, &crate::server::page_of(cursor, 50)).await?;
    let mut items = Vec::new();
    for model in page.items {
        let devices = platform.count_devices(&actor, &model.key).await?;
        items.push((model, devices));
    }
    Ok(Page { items, next: page.next })
}

#[component]
pub fn ProductsPage() -> impl IntoView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<Row>>| {
        let rows = move || {
            match page.get().items {
            rows if rows.is_empty() => {
                view! { <Empty title="No products yet">"A product says what one kind of device reports. An operator or admin can describe one."</Empty> }.into_any()
            }
            rows => view! { <Table columns=&["Product", "Properties", "Devices"]>{rows.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        <PageHead title="Products">
            {has_role(Role::Operator).then(|| view! { <a class="button primary" href="/products/new">"New product"</a> })}
        </PageHead>
        {loaded(move || cursor.get(), list_products, body)}
    }
    .into_any()
}

fn row((model, devices): Row) -> impl IntoView {
    let properties = model.properties.keys().cloned().collect::<Vec<_>>().join(", ");
    let devices = format::devices(devices);
    view! {
        <tr>
            <td><a href=format::product_path(&model.key)>{model.name.clone()}</a><small class="below">{model.key.clone()}</small></td>
            <td class="wide muted"><span class="clamped">{properties}</span></td>
            <td class="short"><a href=format::with_query("/devices", "product", &model.key)>{devices}</a></td>
        </tr>
    }
}
