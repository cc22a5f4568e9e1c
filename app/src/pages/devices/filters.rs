//! The filter in the URL, the form that sets it, and saved views of it.

use leptos::prelude::*;
use leptos_router::{components::Form, hooks::use_query_map};
use muster_model::{filter::DeviceFilter, people::Role};
use serde::{Deserialize, Serialize};

use crate::{
    components::{
        Confirm, Field, Post, PostForm, hidden, links, options_or, outcome, submit,
        submit_on_change,
    },
    error::AppError,
    format,
    live::{self, loaded, part},
    viewer::has_role,
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    products: Vec<(String, String)>,
    groups: Vec<(String, String)>,
    /// Each with its id, name and query.
    views: Vec<(i64, String, String)>,
}

/// The URL's filter as a query, in one spelling and without what is empty.
pub fn filter_query() -> Memo<String> {
    part(use_query_map(), |query| {
        format::query(&DeviceFilter::KEYS.map(|key| (key, query.get(key).unwrap_or_default())))
    })
}

#[server(prefix = "/ui", endpoint = "filter-choices")]
async fn list_choices() -> Result<Choices, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let views = platform.views(&actor).await?.into_iter().map(|view| {
        let filter = serde_json::json!(view.filter);
        let text = |key| Some(&filter[key]).filter(|value| !value.is_null()).map(format::value);
        (
            view.id,
            view.name,
            format::query(&DeviceFilter::KEYS.map(|key| (key, text(key).unwrap_or_default()))),
        )
    });
    let groups = platform.groups(&actor, None).await?.into_iter();
    Ok(Choices {
        products: super::list_product_choices().await?,
        groups: groups.map(|group| (group.id.to_string(), group.name)).collect(),
        views: views.collect(),
    })
}

#[server(prefix = "/ui", endpoint = "save-view")]
async fn save_view(name: String, #[server(default)] filter: String) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let filter = crate::server::read_filter(&filter)?;
    platform.save_view(&actor, muster_model::filter::SavedView { id: 0, name, filter }).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "delete-view")]
async fn delete_view(id: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.delete_view(&actor, id).await?)
}

pub fn section(filter: Memo<String>) -> AnyView {
    let body = move |choices: Memo<Choices>| {
        let select = move |name: &'static str,
                           label: &'static str,
                           none: &'static str,
                           pick: fn(Choices) -> Vec<(String, String)>| {
            let chosen = live::query(name);
            view! { <select name=name aria-label=label on:change=submit_on_change prop:value=chosen>{move || options_or(none, pick(choices.get()), &chosen.get())}</select> }
        };
        let text = |name: &'static str, label: &'static str, example: &'static str| {
            let typed = live::query(name);
            view! { <input type="search" name=name aria-label=label placeholder=example value=typed prop:value=typed autocapitalize="none" /> }
        };
        let statuses = |_| {
            [("online", "Online"), ("offline", "Offline"), ("disabled", "Disabled")]
                .map(|(value, label)| (value.into(), label.into()))
                .into()
        };
        let kept = ["sort", "favourite"].map(|name| {
            let value = live::query(name);
            move || hidden(name, value.get())
        });
        view! {
            <Form action="/devices" attr:class="filters" attr:role="search">
                {text("search", "Search", "Name, label or tag")}
                {select("product", "Product", "Any product", |choices| choices.products)}
                {select("status", "Status", "Any status", statuses)}
                {select("group", "Group", "Any group", |choices| choices.groups)}
                {text("tag", "Tag", "Tag")}
                {text("where", "Current value", "temperature > 30")}
                {text("columns", "Columns", "Columns, with commas")}
                {kept}
                <button type="submit">"Search"</button>
            </Form>
            {views(filter, part(choices, |choices| choices.views.clone()))}
        }
    };
    loaded(|| (), |()| list_choices(), body)
}

fn views(filter: Memo<String>, views: Memo<Vec<(i64, String, String)>>) -> AnyView {
    let (save, delete, may_manage) =
        (Post::<SaveView>::new(), Post::<DeleteView>::new(), has_role(Role::Operator));
    let shown = Memo::new(move |_| {
        views.get().into_iter().find(|(.., query)| *query == filter.get()).map(|(id, ..)| id)
    });
    let is_filtered = part(filter, |filter| !filter.is_empty());
    let saved = move || {
        let views = views
            .get()
            .into_iter()
            .map(|(id, name, query)| (format!("/devices?{query}"), name, Some(id) == shown.get()));
        links("chips", "Saved views", views.collect())
    };
    let action = move || {
        match shown.get() {
        _ if !may_manage => ().into_any(),
        Some(id) => view! { <PostForm action=delete>{hidden("id", id)}{submit(delete, "link", "Delete this view")}</PostForm> }.into_any(),
        None if is_filtered.get() => view! {
            <Confirm id="save-view" label="Save view" question="Save this view?" consequence="Everyone here can open it. It replaces one of the same name.">
                <PostForm action=save class="stack whole">
                    {move || hidden("filter", filter.get())}
                    <Field label="Name of the view"><input name="name" required autocomplete="off" /></Field>
                    {submit(save, "primary", "Save")}
                </PostForm>
            </Confirm>
        }
        .into_any(),
        None => ().into_any(),
    }
    };
    view! { <div class="actions views">{saved}{action}</div> {outcome(save, "")} {outcome(delete, "")} }.into_any()
}
