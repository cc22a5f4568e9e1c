use leptos::prelude::*;
use leptos_meta::Title;
use leptos_router::hooks::use_location;

use crate::{error::AppError, live};

/// Its children are the page's actions.
#[component]
pub fn PageHead(
    #[prop(into)] title: Signal<String>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <Title text=move || title.get() />
        <div class="page-head">
            <h1>{title}</h1>
            {children.map(|children| children())}
        </div>
    }
}

#[component]
pub fn ProblemNotice(error: AppError) -> impl IntoView {
    #[cfg(feature = "ssr")]
    crate::server::set_status(error.0.kind);
    view! {
        <p class="notice bad" role="alert">
            {error.sentence()}
        </p>
    }
}

/// An empty list. Its children say what to do next.
#[component]
pub fn Empty(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <div class="empty">
            <strong>{title}</strong>
            <p>{children()}</p>
        </div>
    }
}

pub fn tile(label: &'static str, figure: String, detail: String) -> impl IntoView {
    view! {
        <div class="card tile">
            <span class="label">{label}</span>
            <span class="figure">{figure}</span>
            <small class="muted">{detail}</small>
        </div>
    }
}

pub fn link(class: &'static str, href: String, label: String) -> AnyView {
    view! { <a class=class href=href>{label}</a> }.into_any()
}

/// Links that change what the page shows, each with its label and whether it is the current one.
pub fn links(class: &'static str, label: &str, links: Vec<(String, String, bool)>) -> AnyView {
    if links.is_empty() {
        return ().into_any();
    }
    let one = |(href, label, is_current): (String, String, bool)| {
        view! { <a href=href aria-current=is_current.then_some("true") data-noscroll="true">{label}</a> }
    };
    view! { <div class=class role="group" aria-label=label.to_owned()>{links.into_iter().map(one).collect_view()}</div> }.into_any()
}

/// On a phone its rows become cards.
#[component]
pub fn Table(columns: &'static [&'static str], children: Children) -> impl IntoView {
    view! {
        <table>
            <thead>
                <tr>{columns.iter().map(|column| view! { <th scope="col">{*column}</th> }).collect_view()}</tr>
            </thead>
            <tbody>{children()}</tbody>
        </table>
    }
}

/// Links that change only the `cursor` in the URL.
#[component]
pub fn Pager(next: Memo<Option<String>>) -> impl IntoView {
    let (location, cursor) = (use_location(), live::query("cursor"));
    let href = move |cursor: Option<String>| {
        let mut query = location.query.get();
        query.remove("cursor");
        if let Some(cursor) = cursor {
            query.insert("cursor", cursor);
        }
        format!("{}{}", location.pathname.get(), query.to_query_string())
    };
    move || {
        let first = (!cursor.get().is_empty())
            .then(|| view! { <a class="button" href=href(None)>"First page"</a> });
        let next = next
            .get()
            .map(|next| view! { <a class="button" href=href(Some(next))>"Next page"</a> });
        (first.is_some() || next.is_some())
            .then(|| view! { <nav class="pager" aria-label="Pages">{first}{next}</nav> })
    }
}
