use axum::{
    http::{HeaderValue, header},
    response::{Html, IntoResponse, Response},
};
use leptos::{nonce::use_nonce, prelude::*};
use leptos_axum::ResponseOptions;
use leptos_meta::MetaTags;

use muster_integrations::Description;

use super::{Visit, is_plain_form};
use crate::{App, components::Brand, pages::integrations::docs};

pub(super) const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; connect-src 'self'; manifest-src 'self'; worker-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn shell() -> Option<impl IntoView> {
    let (site, nonce) = (Visit::current().ok()?.site, use_nonce()?);
    let policy = HeaderValue::from_str(&format!(
        "{POLICY}; script-src 'self' 'nonce-{nonce}' 'wasm-unsafe-eval'"
    ))
    .ok()?;
    use_context::<ResponseOptions>()?.insert_header(header::CONTENT_SECURITY_POLICY, policy);
    let start = format!(
        "import load, {{ hydrate }} from '{0}/muster.js'; import '{0}/push.js'; await load(); hydrate(); navigator.serviceWorker?.register('/service-worker.js').catch(console.warn);",
        site.assets
    );
    let script = site
        .has_wasm
        .then(|| view! { <script type="module" nonce=nonce inner_html=start></script> });
    Some(document(
        site.assets,
        view! { {script} <MetaTags /> }.into_any(),
        view! { <App /> }.into_any(),
    ))
}

/// A plain form's result is lost in its redirect, so a secret gets a page of its own as the answer.
pub fn show_once<V: IntoView + 'static>(
    title: &'static str,
    back: String,
    secret: impl FnOnce() -> V,
) {
    let Some(visit) = Visit::current().ok().filter(|_| is_plain_form()) else { return };
    let body = view! {
        <main class="entrance wide">
            <Brand />
            <h1>{title}</h1>
            {secret()}
            <a class="button primary" href=back>"Continue"</a>
        </main>
    };
    visit.answer_page.get_or_init(|| {
        document(visit.site.assets, view! { <title>{title}</title> }.into_any(), body.into_any())
            .to_html()
    });
}

/// For a consumer's own developers, who have no login. It has no script.
pub fn consumer_docs(assets: &str, description: &Description) -> Response {
    let title = format!("{} API", description.name);
    let page = Owner::new().with(|| {
        let body = view! { <main class="reference"><h1>{title.clone()}</h1>{docs::reference(description, None)}</main> };
        document(assets, view! { <title>{title}</title> }.into_any(), body.into_any()).to_html()
    });
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(page)).into_response()
}

fn document(assets: &str, head: AnyView, body: AnyView) -> impl IntoView + use<> {
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover" />
                <link rel="icon" href=format!("{assets}/icon.svg") />
                <link rel="apple-touch-icon" href="/icon-192.png" />
                <link rel="manifest" href="/manifest.webmanifest" />
                <link rel="stylesheet" href=format!("{assets}/muster.css") />
                {head}
            </head>
            <body>{body}</body>
        </html>
    }
}
