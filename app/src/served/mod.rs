//! Pages that only the server renders. The browser lays each new version over the last and sends the
//! forms, so a further page adds nothing to the wasm.

#[cfg(feature = "ssr")]
mod asked;
mod morph;
#[cfg(feature = "ssr")]
mod parts;
mod upload;

#[cfg(feature = "ssr")]
pub use asked::{Asked, Fields, Typed};
use leptos::{
    ev::{Event, SubmitEvent},
    html::Div,
    prelude::*,
    server::ServerActionError,
    server_fn::error::ServerFnUrlError,
    task::spawn_local,
};
use leptos_meta::Title;
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};
#[cfg(feature = "ssr")]
pub use parts::{button, code_area, form, pager, select};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, HtmlFormElement};

use crate::{
    clock::PageClock,
    components::{form_body, post, submit_on_change},
    error::AppError,
    live::{Live, loaded},
    pages::sign_in::start_over_at,
};

/// Returns the title, which a part of a page lacks, and the HTML.
#[server(prefix = "/ui", endpoint = "served")]
async fn read_served(
    path: String,
    #[server(default)] query: String,
    #[server(default)] zone: String,
) -> Result<(String, String), AppError> {
    asked::render(path, &query, &zone).await
}

/// The page at the browser's address.
#[component]
pub fn ServedPage() -> impl IntoView {
    let location = use_location();
    served(Memo::new(move |last: Option<&(String, String)>| {
        let now = (location.pathname.get(), location.search.get());
        // The address changes before the router takes this page away.
        let is_left =
            |last: &&(String, String)| last.0.split('/').nth(1) != now.0.split('/').nth(1);
        last.filter(is_left).cloned().unwrap_or(now)
    }))
}

/// The same, not fetched again when the server signals.
#[component]
pub fn FixedPage() -> impl IntoView {
    crate::live::fixed(|| ServedPage().into_any())
}

/// `place` is a path that `asked.rs` knows, and a query.
pub fn served(place: Memo<(String, String)>) -> AnyView {
    let clock = expect_context::<PageClock>();
    let fetch = |((path, query), zone)| read_served(path, query, zone);
    // A form with no wasm comes back with its error in the URL.
    let failure =
        use_context::<ServerActionError>().filter(|error| error.path().starts_with("/ui/served/"));
    let failure =
        failure.map(|error| ServerFnUrlError::<AppError>::decode_err(error.err()).sentence());
    view! {
        {failure.map(|text| view! { <p class="notice bad" role="alert">{text}</p> })}
        {loaded(move || (place.get(), clock.zone_name()), fetch, show)}
    }
    .into_any()
}

fn show(page: Memo<(String, String)>) -> AnyView {
    let (root, (title, html)) = (NodeRef::<Div>::new(), page.get_untracked());
    Effect::new(move || {
        page.with(|(_, html)| root.get().and_then(|root| morph::lay_over(&root, html)));
    });
    let (live, navigate) = (expect_context::<Live>(), use_navigate());
    let submit = move |event: SubmitEvent| {
        // The browser itself sends a form whose file goes with its fields.
        if event_target::<Element>(&event).has_attribute("enctype") {
            return;
        }
        event.prevent_default();
        send(&event, live, navigate.clone());
    };
    let change = |event: Event| {
        if event_target::<Element>(&event).has_attribute("data-submits") {
            submit_on_change(event);
        }
    };
    view! {
        {(!title.is_empty()).then(|| view! { <Title text=move || page.get().0 /> })}
        <div class="served" node_ref=root inner_html=html on:submit=submit on:change=change on:input=|event| _ = outdate(&event)></div>
    }
    .into_any()
}

/// What a form's last use came to no longer holds once the form is changed.
fn outdate(event: &Event) -> Option<()> {
    let form = event_target::<Element>(event).closest("form").ok()??;
    form.query_selector("output.bad").ok()?.inspect(|output| output.set_text_content(None));
    form.query_selector(".result").ok()??.set_attribute("hidden", "").ok()
}

/// A server function answers with the page to go on to, or with what to say in the form's `output`.
fn send(
    event: &SubmitEvent,
    live: Live,
    navigate: impl Fn(&str, NavigateOptions) + 'static,
) -> Option<()> {
    let (form, body, pressed) =
        (event_target::<HtmlFormElement>(event), form_body(event)?, event.submitter());
    let setting = |name: &str| {
        let own = pressed.as_ref().and_then(|button| button.get_attribute(&format!("form{name}")));
        own.or(form.get_attribute(name)).unwrap_or_default()
    };
    let action = setting("action");
    let stay = NavigateOptions { replace: true, scroll: false, ..Default::default() };
    if setting("method") != "post" {
        navigate(&format!("{action}?{}", String::from(body.to_string())), stay);
        return None;
    }
    let output = form.query_selector("output").ok()??;
    if output.has_attribute("aria-busy") {
        return None;
    }
    output.set_attribute("aria-busy", "true").ok()?;
    // A dialog in the form would hide what comes of it.
    if let Some(dialog) = form.query_selector(":popover-open").ok()? {
        dialog.unchecked_into::<HtmlElement>().hide_popover().ok()?;
    }
    spawn_local(async move {
        let (file, read) = (upload::chosen_file(&form), |text: String| {
            serde_json::from_str::<String>(&text).unwrap_or_default()
        });
        file.iter().for_each(|file| body.append("size", &(file.size() as u64).to_string()));
        let mut answer = post(&action, &body.into(), None).await.map(read);
        // The fields go first, since a browser hears no refusal while it is still sending a file.
        if let (Some(file), Ok(url)) = (file, &answer) {
            answer = upload::send(url, &file, &output).await.map(read);
        }
        let (class, text) = match answer {
            Err(problem) => ("notice bad", AppError(problem).sentence()),
            Ok(path) if path.starts_with('/') && form.has_attribute("data-signs-in") => {
                return start_over_at(path);
            }
            Ok(path) if path.starts_with('/') => {
                navigate(
                    &path,
                    if form.has_attribute("data-stays") { stay } else { Default::default() },
                );
                ("", String::new())
            }
            Ok(text) => {
                form.reset();
                ("notice good", text)
            }
        };
        let _ = output.remove_attribute("aria-busy");
        output.set_class_name(class);
        output.set_text_content(Some(&text));
        live.refresh();
    });
    None
}
