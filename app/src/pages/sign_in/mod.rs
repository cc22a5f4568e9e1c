//! Setting up, signing in, and one's own account.

mod account;
mod join;
#[cfg(feature = "ssr")]
pub mod push;
#[cfg(feature = "ssr")]
pub mod reset;

pub use account::AccountPage;
pub use join::JoinPage;
use leptos::prelude::*;
use leptos_meta::Title;
use serde::{Deserialize, Serialize};

use crate::{
    components::{
        Brand, Field, Post, PostForm, Posting, failure, hidden, on_success, outcome, submit,
    },
    error::AppError,
    live::{self, loaded},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Entrance {
    NeedsSetup,
    /// With a demo's username and password.
    Open(Option<(String, String)>),
}

#[server(prefix = "/ui", endpoint = "entrance")]
async fn read_entrance() -> Result<Entrance, AppError> {
    let visit = crate::server::Visit::current()?;
    Ok(if visit.platform.people.needs_setup().await? {
        Entrance::NeedsSetup
    } else {
        Entrance::Open(visit.site.demo_sign_in.clone())
    })
}

#[server(prefix = "/ui", endpoint = "sign-in")]
async fn sign_in(
    username: String,
    password: String,
    #[server(default)] next: String,
) -> Result<String, AppError> {
    let visit = crate::server::Visit::current()?;
    visit
        .open_session(visit.platform.people.sign_in(&username, password, visit.peer).await?)
        .await?;
    // Browsers read "//host" and "/\host" as another site.
    let is_here = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    Ok(crate::server::continue_at(if is_here { next } else { "/".into() }))
}

#[server(prefix = "/ui", endpoint = "check-setup-link")]
async fn check_setup_link(#[server(default)] token: String) -> Result<bool, AppError> {
    crate::server::Visit::current()?.platform.people.check_setup_token(&token).await?;
    Ok(true)
}

#[server(prefix = "/ui", endpoint = "set-up")]
async fn set_up(token: String, username: String, password: String) -> Result<String, AppError> {
    let visit = crate::server::Visit::current()?;
    visit.open_session(visit.platform.people.set_up(&token, &username, password).await?).await?;
    Ok(crate::server::continue_at("/".into()))
}

/// Loads the page anew, because who is looking has changed.
pub fn start_over_at(path: String) {
    let _ = window().location().set_href(&path);
}

#[component]
pub fn SignInPage() -> impl IntoView {
    let (action, next) = (Post::<SignIn>::new(), live::query("next"));
    on_success(action, start_over_at);
    let form = move |entrance: Memo<Entrance>| {
        let Entrance::Open(demo) = entrance.get() else {
            return view! { <p class="notice">"Muster has no admin yet. Open the set-up link that it printed when it started."</p> }.into_any();
        };
        let is_demo = demo.is_some();
        let (username, password) = demo.unzip();
        view! {
            <PostForm action class="card stack">
                {is_demo.then(|| view! { <p class="notice">"This is a demo, so its sign-in is filled in. Nothing here is kept."</p> })}
                <input type="hidden" name="next" value=next />
                <Field label="Username">
                    <input name="username" required autofocus autocomplete="username" autocapitalize="none" value=username />
                </Field>
                <Field label="Password">
                    <input name="password" type="password" required autocomplete="current-password" value=password />
                </Field>
                {outcome(action, "")}
                {submit(action, "primary", "Sign in")}
                <small><a href="/reset">"Locked out?"</a></small>
            </PostForm>
        }
        .into_any()
    };
    view! {
        <Title text="Sign in" />
        <main class="entrance">
            <Brand />
            <h1>"Sign in"</h1>
            {loaded(|| (), |()| read_entrance(), form)}
        </main>
    }
    .into_any()
}

#[component]
pub fn SetupPage() -> impl IntoView {
    let (action, token) = (Post::<SetUp>::new(), live::query("token"));
    on_success(action, start_over_at);
    let welcome = "Make the first admin. You can add other people afterwards.";
    let form = move |_: Memo<bool>| {
        new_account(action.into(), token.get(), welcome.into(), "Create admin")
    };
    view! {
        <Title text="Set up" />
        <main class="entrance">
            <Brand />
            <h1>"Set up Muster"</h1>
            {loaded(move || token.get(), check_setup_link, form)}
        </main>
    }
    .into_any()
}

#[component]
pub fn ResetPage() -> impl IntoView {
    view! { <main class="entrance"><Brand /><crate::served::ServedPage /></main> }.into_any()
}

fn new_account(action: Posting, token: String, welcome: String, label: &'static str) -> AnyView {
    view! {
        <PostForm action class="card stack">
            <p>{welcome}</p>
            {hidden("token", token)}
            <Field label="Username">
                <input name="username" required autofocus autocomplete="username" autocapitalize="none" />
            </Field>
            <NewPassword label="Password" />
            {submit(action, "primary", label)}
            {failure(action)}
        </PostForm>
    }
    .into_any()
}

#[component]
pub fn NewPassword(label: &'static str) -> impl IntoView {
    view! {
        <Field label hint="At least 10 characters.">
            <input name="password" type="password" required minlength=muster_model::limits::SHORTEST_PASSWORD_CHARS autocomplete="new-password" />
        </Field>
    }
}
