//! Dashboards: the list, one of them, and one that a link shares.

mod arrange;
mod board;
mod editor;
mod links;
mod tiles;
mod widget_form;

pub use board::{DashboardPage, SharedPage};
use leptos::prelude::*;
use muster_model::people::Role;

use super::devices::list_product_choices;
use crate::{
    components::{
        Empty, Field, PageHead, Post, PostForm, Table, failure, follow_answer, link, options_or,
        submit,
    },
    error::AppError,
    live::loaded,
    viewer::has_role,
};

/// A dashboard's id, name and product.
type Row = (i64, String, Option<String>);

#[server(prefix = "/ui", endpoint = "dashboards")]
async fn list_dashboards() -> Result<Vec<Row>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform
        .dashboards(&actor)
        .await?
        .into_iter()
        .map(|found| (found.id, found.name, found.product))
        .collect())
}

#[server(prefix = "/ui", endpoint = "create-dashboard")]
async fn create_dashboard(
    name: String,
    #[server(default)] product: String,
) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let new = muster_model::dashboard::Dashboard {
        name,
        product: crate::server::given(product),
        ..Default::default()
    };
    Ok(crate::server::continue_at(format!(
        "/dashboards/{}?mode=edit",
        platform.create_dashboard(&actor, new).await?.id
    )))
}

#[component]
pub fn DashboardsPage() -> impl IntoView {
    let row = |(id, name, product): Row| {
        let scope = product.map(|key| format!("For each device of {key}"));
        view! { <tr><td class="wide">{link("", format!("/dashboards/{id}"), name)}</td><td class="short muted">{scope}</td></tr> }
    };
    let list = move |rows: Memo<Vec<Row>>| {
        move || {
            match rows.get() {
            rows if rows.is_empty() => view! { <Empty title="No dashboards yet">"An operator or admin can put values, charts and switches on one."</Empty> }.into_any(),
            rows => view! { <Table columns=&["Dashboard", "Serves"]>{rows.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        }
    };
    let form = |products: Memo<Vec<(String, String)>>| {
        let create = Post::<CreateDashboard>::new();
        follow_answer(create);
        view! {
            <PostForm action=create class="card stack narrow">
                <h2>"Make a dashboard"</h2>
                <Field label="Name"><input name="name" required autocomplete="off" /></Field>
                <Field label="For" hint="One that is made for a product serves each of its devices.">
                    <select name="product">{move || options_or("Devices that I choose", products.get(), "")}</select>
                </Field>
                {failure(create)}
                <div class="actions">{submit(create, "primary", "Create dashboard")}</div>
            </PostForm>
        }
    };
    view! {
        <PageHead title="Dashboards" />
        <div class="card flush">{loaded(|| (), |()| list_dashboards(), list)}</div>
        {has_role(Role::Operator).then(|| loaded(|| (), |()| list_product_choices(), form))}
    }
    .into_any()
}
