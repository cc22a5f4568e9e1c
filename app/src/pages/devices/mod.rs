//! The device list, and adding to it.

mod credentials;
mod fields;
mod filters;
mod import;
pub mod inbox;
mod list;
mod new;
#[cfg(feature = "ssr")]
mod shell_line;

pub use credentials::{Credentials, CredentialsView};
pub use fields::{DeviceFields, DeviceForm};
pub use filters::filter_query;
pub use import::ImportPage;
pub use inbox::InboxPage;
use leptos::prelude::*;
use muster_model::people::Role;
pub use new::NewDevicePage;

use crate::{components::PageHead, error::AppError, format, live, viewer::has_role};

/// Each product's key and name.
#[server(prefix = "/ui", endpoint = "product-choices")]
pub async fn list_product_choices() -> Result<Vec<(String, String)>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(crate::server::all_products(&platform, &actor)
        .await?
        .into_iter()
        .map(|model| (model.key, model.name))
        .collect())
}

#[component]
pub fn DevicesPage() -> impl IntoView {
    let (filter, product) = (filter_query(), live::query("product"));
    view! {
        <PageHead title="Devices">
            <a class="button" href="/groups">"Groups"</a>
            <a class="button" rel="external" download href=move || format!("/ui/devices.csv?{}", filter.get())>"Export"</a>
            {has_role(Role::Operator).then(|| view! { <a class="button" href=move || format::with_query("/devices/import", "product", &product.get())>"Import"</a> })}
            {has_role(Role::Operator).then(|| view! { <a class="button primary" href=move || format::with_query("/devices/new", "product", &product.get())>"New device"</a> })}
        </PageHead>
        {inbox::notice()}
        {filters::section(filter)}
        {list::section(filter)}
    }
    .into_any()
}
