//! The REST API. Each handler is a thin caller of one use case, and describes itself to OpenAPI.

mod alerts;
mod bulk;
mod commands;
mod consumers;
mod dashboards;
mod devices;
mod endpoints;
mod extract;
mod firmware;
mod groups;
mod history_imports;
mod mappings;
mod notifications;
mod people;
mod products;
mod reconciliation;
mod records;
mod reports;
mod rollouts;
mod rules;
mod simulations;
mod system;
mod tenants;

use axum::{
    Json, Router,
    extract::OriginalUri,
    routing::{any, get},
};
pub use extract::{Params, read_body};
use muster_model::{Problem, ProblemKind};
pub use reports::acknowledged;
use utoipa::{
    OpenApi,
    openapi::{
        Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::http::{Context, ProblemDocument};

#[derive(OpenApi)]
#[openapi(
    info(title = "Muster", version = "1", description = "Times are Unix milliseconds."),
    security(("key" = [])),
    components(schemas(ProblemDocument, muster_model::fleet::DeviceStatus, muster_model::history::Aggregate))
)]
struct Description;

pub fn router() -> Router<Context> {
    let v1 = OpenApiRouter::new()
        .routes(routes!(products::create_product, products::list_products))
        .routes(routes!(
            products::read_product,
            products::replace_product,
            products::delete_product
        ))
        .routes(routes!(products::put_property))
        .routes(routes!(products::list_templates))
        .routes(routes!(products::import_model))
        .routes(routes!(products::reprocess_product))
        .routes(routes!(devices::create_device, devices::list_product_devices))
        .routes(routes!(devices::list_devices))
        .routes(routes!(devices::import_devices))
        .routes(routes!(devices::export_devices))
        .routes(routes!(devices::read_device, devices::update_device, devices::delete_device))
        .routes(routes!(devices::rotate_credentials))
        .routes(routes!(devices::replace_hardware))
        .routes(routes!(devices::read_qr_code))
        .routes(routes!(devices::count_devices))
        .routes(routes!(devices::read_overview))
        .routes(routes!(mappings::list_presets))
        .routes(routes!(mappings::create_mapping, mappings::list_mappings))
        .routes(routes!(mappings::read_mapping, mappings::delete_mapping))
        .routes(routes!(mappings::replace_mapping))
        .routes(routes!(mappings::list_mapped_messages))
        .routes(routes!(mappings::try_mapping))
        .routes(routes!(mappings::adopt_waiting))
        .routes(routes!(groups::create_group, groups::list_groups))
        .routes(routes!(groups::rename_group, groups::delete_group))
        .routes(routes!(groups::list_device_groups))
        .routes(routes!(groups::join_group, groups::leave_group))
        .routes(routes!(groups::add_favourite, groups::remove_favourite))
        .routes(routes!(groups::save_view, groups::list_views))
        .routes(routes!(groups::delete_view))
        .routes(routes!(bulk::start_bulk, bulk::list_bulk))
        .routes(routes!(bulk::preview_bulk))
        .routes(routes!(bulk::read_bulk))
        .routes(routes!(bulk::list_bulk_results))
        .routes(routes!(dashboards::create_dashboard, dashboards::list_dashboards))
        .routes(routes!(
            dashboards::read_dashboard,
            dashboards::replace_dashboard,
            dashboards::delete_dashboard
        ))
        .routes(routes!(dashboards::read_dashboard_data))
        .routes(routes!(dashboards::share_dashboard, dashboards::list_links))
        .routes(routes!(dashboards::revoke_link))
        .routes(routes!(dashboards::read_shared))
        .routes(routes!(rules::create_rule, rules::list_rules))
        .routes(routes!(rules::read_rule, rules::replace_rule, rules::delete_rule))
        .routes(routes!(rules::try_rule))
        .routes(routes!(alerts::list_alerts))
        .routes(routes!(alerts::read_alert))
        .routes(routes!(alerts::acknowledge_alerts))
        .routes(routes!(alerts::clear_alerts))
        .routes(routes!(alerts::add_note))
        .routes(routes!(alerts::create_silence, alerts::list_silences))
        .routes(routes!(alerts::end_silence))
        .routes(routes!(notifications::create_channel, notifications::list_channels))
        .routes(routes!(notifications::replace_channel, notifications::delete_channel))
        .routes(routes!(notifications::test_channel))
        .routes(routes!(notifications::list_deliveries))
        .routes(routes!(notifications::retry_delivery))
        .routes(routes!(simulations::list_process_types))
        .routes(routes!(simulations::list_simulations))
        .routes(routes!(simulations::start_simulation))
        .routes(routes!(simulations::stop_simulation))
        .routes(routes!(simulations::read_simulation, simulations::remove_simulation))
        .routes(routes!(simulations::read_plots))
        .routes(routes!(simulations::read_story))
        .routes(routes!(simulations::download_events))
        .routes(routes!(simulations::create_simulated_devices))
        .routes(routes!(firmware::publish_firmware, firmware::list_firmware))
        .routes(routes!(firmware::read_firmware, firmware::delete_firmware))
        .routes(routes!(firmware::download_firmware))
        .routes(routes!(firmware::count_versions))
        .routes(routes!(firmware::list_devices_running))
        .routes(routes!(firmware::read_running_version))
        .routes(routes!(firmware::list_device_updates))
        .routes(routes!(rollouts::start_rollout, rollouts::list_rollouts))
        .routes(routes!(rollouts::preview_rollout))
        .routes(routes!(rollouts::read_rollout))
        .routes(routes!(rollouts::list_rollout_devices))
        .routes(routes!(rollouts::pause_rollout))
        .routes(routes!(rollouts::resume_rollout))
        .routes(routes!(rollouts::approve_wave))
        .routes(routes!(rollouts::cancel_rollout))
        .routes(routes!(rollouts::retry_rollout))
        .routes(routes!(rollouts::roll_back))
        .routes(routes!(consumers::create_consumer, consumers::list_consumers))
        .routes(routes!(
            consumers::read_consumer,
            consumers::replace_consumer,
            consumers::delete_consumer
        ))
        .routes(routes!(consumers::export_consumer, consumers::import_consumer))
        .routes(routes!(consumers::create_consumer_key, consumers::list_consumer_keys))
        .routes(routes!(consumers::revoke_consumer_key))
        .routes(routes!(consumers::list_requests))
        .routes(routes!(consumers::create_export, consumers::list_exports))
        .routes(routes!(consumers::replace_export, consumers::delete_export))
        .routes(routes!(consumers::run_export, consumers::list_export_runs))
        .routes(routes!(endpoints::list_endpoint_templates))
        .routes(routes!(endpoints::list_endpoints))
        .routes(routes!(
            endpoints::read_endpoint,
            endpoints::save_draft,
            endpoints::delete_endpoint
        ))
        .routes(routes!(endpoints::try_draft))
        .routes(routes!(endpoints::publish, endpoints::unpublish))
        .routes(routes!(endpoints::list_versions))
        .routes(routes!(commands::read_shadow, commands::patch_shadow))
        .routes(routes!(commands::call_method, commands::list_commands))
        .routes(routes!(commands::read_command))
        .routes(routes!(reports::report))
        .routes(routes!(records::read_history))
        .routes(routes!(records::export_history))
        .routes(routes!(history_imports::import_history))
        .routes(routes!(history_imports::read_history_import))
        .routes(routes!(history_imports::start_history_import))
        .routes(routes!(records::read_chart))
        .routes(routes!(records::read_connections))
        .routes(routes!(records::reprocess_device))
        .routes(routes!(records::list_events))
        .routes(routes!(records::list_rejections))
        .routes(routes!(records::read_rejected_payload))
        .routes(routes!(records::list_streams))
        .routes(routes!(reconciliation::list_gateways))
        .routes(routes!(reconciliation::reconcile, reconciliation::save_snapshot))
        .routes(routes!(reconciliation::verify))
        .routes(routes!(reconciliation::list_snapshots))
        .routes(routes!(reconciliation::read_snapshot, reconciliation::delete_snapshot))
        .routes(routes!(people::create_user, people::list_users))
        .routes(routes!(people::update_user, people::delete_user))
        .routes(routes!(people::create_key, people::list_keys))
        .routes(routes!(people::delete_key))
        .routes(routes!(people::invite, people::list_invitations))
        .routes(routes!(people::revoke_invitation))
        .routes(routes!(tenants::create_tenant, tenants::list_tenants))
        .routes(routes!(tenants::replace_tenant, tenants::delete_tenant))
        .routes(routes!(tenants::list_audit))
        .routes(routes!(system::read_system))
        .routes(routes!(system::list_set_aside, system::discard_set_aside))
        .routes(routes!(system::retry_set_aside))
        .routes(routes!(system::list_inbox))
        .routes(routes!(system::adopt))
        .routes(routes!(system::dismiss));
    let (router, description) =
        OpenApiRouter::with_openapi(Description::openapi()).nest("/api/v1", v1).split_for_parts();
    let description = Json(completed(description));
    router
        .merge(crate::http::thingsboard::router())
        .route("/api/v1/openapi.json", get(async move || description.clone()))
        .route(
            "/api/{*unknown}",
            any(async |OriginalUri(uri): OriginalUri| {
                ProblemDocument::from(Problem::not_found("route", uri.path()))
            }),
        )
        .method_not_allowed_fallback(async || {
            ProblemDocument::from(
                ProblemKind::MethodNotAllowed.because("this route does not take that method"),
            )
        })
}

/// Adds what every operation shares.
fn completed(mut description: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let components = description.components.get_or_insert_default();
    components.add_security_scheme("key", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components
        .add_security_scheme("device", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    let content = Content::new(Some(Ref::from_schema_name("ProblemDocument")));
    let problem = ResponseBuilder::new()
        .description("Why it failed")
        .content("application/problem+json", content)
        .build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
                .into_iter()
                .flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    description
}
