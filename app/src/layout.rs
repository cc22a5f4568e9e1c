//! The frame around every page: a sidebar on a desktop, a bottom bar on a phone.

use leptos::{html, prelude::*};
use leptos_router::{components::Outlet, hooks::use_location};
use muster_model::{Problem, people::Role};

use crate::{
    components::{Brand, Icon, ProblemNotice, Symbol},
    format,
    live::{self, Live},
    viewer::{self, has_role},
};

#[component]
pub fn Console() -> impl IntoView {
    let (path, viewer) = (use_location().pathname, viewer::current());
    live::follow(live::part(path, |path| {
        match path.strip_prefix("/devices/").and_then(|rest| rest.split_once('/')) {
            Some((product_key, name)) => {
                format::with_query("/ui/live", "device", &format!("{product_key}.{name}"))
            }
            None => "/ui/live".into(),
        }
    }));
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
    let more = NodeRef::<html::Div>::new();
    let close = move |_| drop(more.get_untracked().map(|more| more.hide_popover()));
    let tenant = viewer.tenant.map(|name| match viewer.is_server_admin {
        true => view! { <a class="tenant" href="/access?tab=tenants" title="The tenant that you are working in">{name}</a> }.into_any(),
        false => view! { <span class="tenant">{name}</span> }.into_any(),
    });
    view! {
        <div class="console">
            <header class="sidebar">
                <Brand />
                {tenant}
                <nav aria-label="Main">
                    {link("/", Symbol::Pulse, "Overview")}
                    {link("/controls", Symbol::Toggle, "Controls")}
                    {link("/devices", Symbol::Chip, "Devices")}
                    {link("/alerts", Symbol::Bell, "Alerts")}
                    {link("/dashboards", Symbol::Grid, "Dashboards")}
                    <button type="button" popovertarget="more"><Icon symbol=Symbol::Dots /><span>"More"</span></button>
                    <div id="more" popover="auto" node_ref=more on:click=close>
                        {link("/explore", Symbol::Curve, "Explore")}
                        {link("/products", Symbol::Box, "Products")}
                        {has_role(Role::Operator).then(|| link("/mappings", Symbol::Arrows, "Mappings"))}
                        {(!viewer.is_limited).then(|| link("/firmware", Symbol::Tray, "Firmware"))}
                        {(!viewer.is_limited).then(|| link("/simulations", Symbol::Flask, "Simulations"))}
                        {has_role(Role::Admin).then(|| link("/gateways", Symbol::Relay, "Gateways"))}
                        {has_role(Role::Admin).then(|| link("/integrations", Symbol::Plug, "Integrations"))}
                        {has_role(Role::Admin).then(|| link("/access", Symbol::Key, "Access"))}
                        {viewer.is_server_admin.then(|| link("/system", Symbol::Stack, "System"))}
                    </div>
                </nav>
                <a class="account" href="/account" title="Your account">
                    <Icon symbol=Symbol::Person />
                    <span>{viewer.name}</span>
                </a>
            </header>
            <main>
                <StaleMarker />
                <Outlet />
            </main>
        </div>
    }
    .into_any()
}

#[component]
pub fn StaleMarker() -> impl IntoView {
    let is_stale = expect_context::<Live>().is_stale;
    view! {
        <div role="status" class="stale-marker">
            {move || is_stale.get().then(|| view! { <p class="notice warn">"Not live: what you see may be out of date. Reconnecting…"</p> })}
        </div>
    }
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
