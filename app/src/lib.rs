//! The web app: rendered on the server, then hydrated. Each page's folder holds its server functions.

#![recursion_limit = "256"]

mod clock;
mod components;
mod error;
mod format;
mod layout;
mod live;
mod pages;
mod served;
#[cfg(feature = "ssr")]
pub mod server;
mod viewer;

use leptos::prelude::*;
use leptos_meta::Title;
use leptos_router::{
    components::{Outlet, ParentRoute, Route, Router, Routes},
    path,
};

use crate::pages::{
    access, bulk, controls, dashboards, device, devices, explore, gateways, groups, overview,
    products, sign_in, system,
};

#[component]
pub fn App() -> impl IntoView {
    leptos_meta::provide_meta_context();
    viewer::provide();
    clock::provide();
    live::provide();
    view! {
        <Title formatter=page_title />
        <Router>
            <Routes fallback=layout::NotFound>
                <Route path=path!("/login") view=sign_in::SignInPage />
                <Route path=path!("/setup") view=sign_in::SetupPage />
                <Route path=path!("/join") view=sign_in::JoinPage />
                <Route path=path!("/reset") view=sign_in::ResetPage />
                <Route path=path!("/shared/:token") view=dashboards::SharedPage />
                <ParentRoute path=path!("") view=layout::Console>
                    <Route path=path!("") view=overview::OverviewPage />
                    <Route path=path!("/controls") view=controls::ControlsPage />
                    <Route path=path!("/devices") view=devices::DevicesPage />
                    <Route path=path!("/devices/new") view=devices::NewDevicePage />
                    <Route path=path!("/devices/import") view=devices::ImportPage />
                    <Route path=path!("/devices/inbox") view=devices::InboxPage />
                    <Route path=path!("/devices/:product/:name") view=device::DevicePage />
                    <ParentRoute path=path!("") view=Outlet>
                        <Route path=path!("/alerts/rules/:id") view=served::FixedPage />
                        <Route path=path!("/alerts/*rest") view=served::ServedPage />
                        <Route path=path!("/simulations/:id/story") view=served::FixedPage />
                        <Route path=path!("/simulations/*rest") view=served::ServedPage />
                        <Route path=path!("/firmware/:kind/new") view=served::FixedPage />
                        <Route path=path!("/firmware/*rest") view=served::ServedPage />
                        <Route path=path!("/history-imports/new") view=served::FixedPage />
                        <Route path=path!("/history-imports/*rest") view=served::ServedPage />
                        <Route path=path!("/mappings/*rest") view=served::ServedPage />
                        <Route path=path!("/integrations/*rest") view=served::FixedPage />
                    </ParentRoute>
                    <Route path=path!("/groups") view=groups::GroupsPage />
                    <Route path=path!("/bulk") view=bulk::BulkJobsPage />
                    <Route path=path!("/bulk/new") view=bulk::NewBulkPage />
                    <Route path=path!("/bulk/:id") view=bulk::BulkJobPage />
                    <Route path=path!("/explore") view=explore::ExplorePage />
                    <Route path=path!("/dashboards") view=dashboards::DashboardsPage />
                    <Route path=path!("/dashboards/:id") view=dashboards::DashboardPage />
                    <Route path=path!("/products") view=products::ProductsPage />
                    <Route path=path!("/products/new") view=products::NewProductPage />
                    <Route path=path!("/products/:key/model") view=products::ProductPage />
                    <Route path=path!("/gateways") view=gateways::GatewaysPage />
                    <Route path=path!("/gateways/plan") view=gateways::PlanPage />
                    <Route path=path!("/gateways/snapshots") view=gateways::SnapshotsPage />
                    <Route path=path!("/gateways/snapshots/:id") view=gateways::SnapshotPage />
                    <Route path=path!("/gateways/:product/:name/report") view=gateways::ReportPage />
                    <Route path=path!("/access") view=access::AccessPage />
                    <Route path=path!("/system") view=system::SystemPage />
                    <Route path=path!("/account") view=sign_in::AccountPage />
                </ParentRoute>
            </Routes>
        </Router>
    }
}

fn page_title(page: String) -> String {
    // The server writes a title into the page unescaped, and the browser sets it as text.
    let page =
        if cfg!(feature = "ssr") { page.replace('&', "&amp;").replace('<', "&lt;") } else { page };
    format!("{page} · Muster")
}
