//! The frame around every page: a sidebar on a desktop, a bottom bar on a phone.

use leptos::prelude::*;
use leptos_router::{components::Outlet, hooks::use_location};
use muster_model::{Problem, people::Role};

use crate::{
    components::{Brand, Icon, ProblemNotice, Symbol},
    live::{self, Live},
    viewer::{Viewer, has_role},
};

#[component]
pub fn Console() -> impl IntoView {
    let path = use_location().pathname;
    live::follow(live::part(path, |path| {
        let (product_key, name) = path.strip_prefix("/devices/")?.split_once('/')?;
        Some(format!("{product_key}.{name}"))
    }));
    let is_stale = expect_context::<Live>().is_stale;
    let link = move |href: &'static str, symbol: Symbol, label: &'static str| {
        let is_current =
            move || path.with(|path| path == href || href != "/" && path.starts_with(href));
        view! {
            <a href=href aria-current=move || is_current().then_some("page")>
                <Icon symbol />
                <span>{label}</span>
            </a>
        }
    };
    view! {
        <div class="console">
            <header class="sidebar">
                <Brand />
                <nav aria-label="Main">
                    {link("/", Symbol::Pulse, "Overview")}
                    {link("/controls", Symbol::Toggle, "Controls")}
                    {link("/devices", Symbol::Chip, "Devices")}
                    {link("/products", Symbol::Box, "Products")}
                    {has_role(Role::Admin).then(|| link("/gateways", Symbol::Relay, "Gateways"))}
                    {has_role(Role::Admin).then(|| link("/access", Symbol::Key, "Access"))}
                    {has_role(Role::Admin).then(|| link("/system", Symbol::Stack, "System"))}
                </nav>
                <a class="account" href="/account" title="Your account">
                    <Icon symbol=Symbol::Person />
                    <span>{use_context::<Viewer>().map(|viewer| viewer.name)}</span>
                </a>
            </header>
            <main>
                <div role="status" class="stale-marker">
                    {move || is_stale.get().then(|| view! { <p class="notice warn">"Not live: what you see may be out of date. Reconnecting…"</p> })}
                </div>
                <Outlet />
            </main>
        </div>
    }
    .into_any()
}

#[component]
pub fn NotFound() -> impl IntoView {
    let error = Problem::not_found("page", use_location().pathname.get_untracked()).into();
    view! {
        <main class="entrance">
            <Brand />
            <leptos_meta::Title text="Not found" />
            <h1>"Not found"</h1>
            <ProblemNotice error />
            <a href="/">"Go to the overview"</a>
        </main>
    }
    .into_any()
}
