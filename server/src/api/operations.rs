//! Every operation, from one list: as a route, and as a part of the description.

use axum::{Router, handler::Handler, routing::on};
use utoipa_axum::{PathItemExt, paste, router::UtoipaMethodRouter, routes};

use crate::http::Context;

/// `routes!` alone would describe each operation at every start, which takes megabytes.
macro_rules! operations {
    ($($module:ident: $($handler:ident),+;)+) => {
        pub fn router() -> Router<Context> {
            let mut router = Router::new();
            $($(router = paste!(with::<super::$module::[<__path_ $handler>], _>(router, super::$module::$handler));)+)+
            router
        }

        pub const DESCRIBED: &[fn() -> UtoipaMethodRouter<Context>] =
            &[$($(|| routes!(super::$module::$handler),)+)+];
    };
}

fn with<Operation: utoipa::Path, T: 'static>(
    router: Router<Context>,
    handler: impl Handler<T, Context>,
) -> Router<Context> {
    Operation::methods().iter().fold(router, |router, method| {
        router.route(&Operation::path(), on(method.to_method_filter(), handler.clone()))
    })
}

operations! {
    products: create_product, list_products, read_product, replace_product, delete_product,
        put_property, list_templates, import_model, reprocess_product;
    devices: create_device, list_product_devices, list_devices, import_devices, export_devices,
        read_device, update_device, delete_device, rotate_credentials, replace_hardware,
        read_qr_code, count_devices, read_overview;
    mappings: list_presets, create_mapping, list_mappings, read_mapping, delete_mapping,
        replace_mapping, list_mapped_messages, try_mapping, adopt_waiting;
    groups: create_group, list_groups, rename_group, delete_group, list_device_groups,
        join_group, leave_group, add_favourite, remove_favourite, save_view, list_views,
        delete_view;
    bulk: start_bulk, list_bulk, preview_bulk, read_bulk, list_bulk_results;
    dashboards: create_dashboard, list_dashboards, read_dashboard, replace_dashboard,
        delete_dashboard, read_dashboard_data, share_dashboard, list_links, revoke_link,
        read_shared;
    rules: create_rule, list_rules, read_rule, replace_rule, delete_rule, try_rule;
    alerts: list_alerts, read_alert, acknowledge_alerts, clear_alerts, add_note, create_silence,
        list_silences, end_silence;
    notifications: create_channel, list_channels, replace_channel, delete_channel, test_channel,
        list_deliveries, retry_delivery;
    simulations: list_process_types, list_simulations, start_simulation, stop_simulation,
        read_simulation, remove_simulation, read_plots, read_story, download_events,
        create_simulated_devices;
    firmware: publish_firmware, list_firmware, read_firmware, delete_firmware,
        download_firmware, count_versions, list_devices_running, read_running_version,
        list_device_updates;
    rollouts: start_rollout, list_rollouts, preview_rollout, read_rollout, list_rollout_devices,
        pause_rollout, resume_rollout, approve_wave, cancel_rollout, retry_rollout, roll_back;
    consumers: create_consumer, list_consumers, read_consumer, replace_consumer,
        delete_consumer, export_consumer, import_consumer, create_consumer_key,
        list_consumer_keys, revoke_consumer_key, list_requests, create_export, list_exports,
        replace_export, delete_export, run_export, list_export_runs;
    endpoints: list_endpoint_templates, list_endpoints, read_endpoint, save_draft,
        delete_endpoint, try_draft, publish, unpublish, list_versions;
    commands: read_shadow, patch_shadow, call_method, list_commands, read_command;
    reports: report;
    records: read_history, export_history;
    history_imports: import_history, read_history_import, start_history_import;
    records: read_chart, read_connections, reprocess_device, list_events, list_rejections,
        read_rejected_payload, list_streams;
    reconciliation: list_gateways, reconcile, save_snapshot, verify, list_snapshots,
        read_snapshot, delete_snapshot;
    people: create_user, list_users, update_user, delete_user, create_key, list_keys,
        delete_key, invite, list_invitations, revoke_invitation;
    tenants: create_tenant, list_tenants, replace_tenant, delete_tenant, list_audit;
    system: read_system, list_set_aside, discard_set_aside, retry_set_aside, list_inbox, adopt,
        dismiss;
}
