//! Every limit that a user or a device can meet. `docs/settings.md` lists them.

use crate::time::{DAY_MS, MINUTE_MS};

pub const MESSAGE_BYTES: usize = 1024 * 1024;
/// Packets between this and [`MESSAGE_BYTES`] are read, so that the refusal can be answered.
pub const PACKET_BYTES: usize = 2 * MESSAGE_BYTES;
pub const RECORDS_PER_MESSAGE: usize = 5_000;
pub const EVENTS_PER_RECORD: usize = 100;
pub const VALUE_BYTES: usize = 64 * 1024;
pub const VALUE_DEPTH: usize = 32;
pub const REASONS_PER_MESSAGE: usize = 20;

pub const NAME_CHARS: usize = 64;
pub const LABEL_CHARS: usize = 200;
pub const TAGS_PER_DEVICE: usize = 32;
pub const PROPERTIES_PER_PRODUCT: usize = 500;

/// The largest integer that JavaScript reads exactly.
pub const HIGHEST_SEQ: u64 = (1 << 53) - 1;
/// Generations, or samples, in a gateway's account of its queue.
pub const QUEUE_LIST: usize = 1_000;
pub const RANGES_PER_STREAM: usize = 20_000;

/// 2000-01-01T00:00:00Z. Clocks that were never set read earlier.
pub const EARLIEST_TIME_MS: i64 = 946_684_800_000;
pub const CLOCK_LEAD_MS: i64 = 10 * MINUTE_MS;
pub const LATE_AFTER_MS: i64 = 5 * MINUTE_MS;
pub const SIGNATURE_WINDOW_MS: i64 = 15 * MINUTE_MS;
pub const DEDUPE_HORIZON_MS: i64 = 30 * DAY_MS;

pub const CONNECTIONS_PER_DEVICE: usize = 16;
pub const SUBSCRIPTIONS_PER_CONNECTION: usize = 32;
/// Sent to one connection, and not yet taken.
pub const UNREAD_BYTES: usize = 16 * 1024 * 1024;

pub const DEFAULT_TTL_SECONDS: u64 = 24 * 60 * 60;
pub const LONGEST_TTL_SECONDS: u64 = 366 * DEFAULT_TTL_SECONDS;
pub const OPEN_CALLS_PER_DEVICE: i64 = 100;

pub const INBOX_DEVICES: usize = 1_000;
pub const INBOX_SAMPLE_BYTES: usize = 4 * 1024;
pub const POINTS_SET_ASIDE: u64 = 1_000_000;

pub const IMPORT_ROWS: usize = 10_000;
pub const IMPORT_BYTES: usize = 16 * 1024 * 1024;
pub const HISTORY_FILE_BYTES: usize = 128 * 1024 * 1024;
pub const IMPORTED_VALUES: usize = 2_000_000;
/// Of a file of history, counting those that are not used.
pub const IMPORTED_KEYS: usize = 10_000;
/// Previewed or running, on the whole server.
pub const HISTORY_IMPORTS_AT_ONCE: usize = 4;

pub const REPORT_STREAMS: usize = 20_000;
/// Of losses, and of conflicts.
pub const REPORT_DETAILS: usize = 20_000;
pub const FINDINGS_PER_KIND: usize = 1_000;
pub const REGISTER_BYTES: usize = 128 * 1024 * 1024;
pub const REGISTER_ROWS: usize = 1_100_000;

pub const RETENTION_DAYS: u32 = 36_500;
pub const AUDIT_MS: i64 = 400 * DAY_MS;

/// Of groups, of saved views and of dashboards, in one tenant.
pub const NAMED_THINGS: usize = 10_000;
pub const GROUPS_PER_PERSON: usize = 1_000;
pub const BULK_DEVICES: usize = 200_000;
pub const BULK_JOBS_AT_ONCE: usize = 4;
pub const WIDGETS_PER_DASHBOARD: usize = 60;
pub const TABLE_ROWS: usize = 50;
pub const LINKS_PER_DASHBOARD: usize = 10_000;
pub const EXPLORER_SERIES: usize = 8;
pub const CHART_POINTS: u32 = 2_000;

/// In one tenant.
pub const RULES: usize = 5_000;
/// Of conditions, and of commands.
pub const PARTS_PER_RULE: usize = 16;
/// The longest hold, window, silence of a device or wait for an escalation.
pub const RULE_SECONDS: u32 = 31 * 24 * 60 * 60;
/// How often a rule may set itself off through commands.
pub const LOOP_ROUNDS: usize = 10;
pub const TRIAL_RECORDS: u64 = 1_000_000;
pub const TRIAL_FIRINGS: usize = 1_000;
pub const NOTES_PER_ALERT: usize = 100;
pub const NOTE_CHARS: usize = 2_000;
/// In one tenant.
pub const SILENCES: usize = 1_000;
pub const SILENCE_MS: i64 = 366 * DAY_MS;
/// In one tenant.
pub const CHANNELS: usize = 100;
pub const RECIPIENTS_PER_CHANNEL: usize = 100;
/// Of a channel's or a push subscription's URL, secret or body.
pub const SETTING_BYTES: usize = 4 * 1024;
pub const GATHER_SECONDS: u32 = 600;
pub const NOTICES_PER_MESSAGE: usize = 20_000;
pub const WAITING_PER_CHANNEL: usize = 10_000;
/// How long a message is tried for.
pub const DELIVERY_MS: i64 = 3 * DAY_MS;
pub const BROWSERS_PER_USER: usize = 20;

pub const TWINS: usize = 200_000;
pub const SIMULATED_HOURS: u32 = 366 * 24;
pub const DEFAULT_OUTSIDE_CALLS: usize = 5_000;
pub const OUTSIDE_CALLS: usize = 10_000;
pub const SERVICES_PER_INTENT: usize = 16;
pub const OUTSIDE_ANSWER_BYTES: usize = 64 * 1024;
pub const WAITING_INTENTS: usize = 10_000_000;
pub const FOLLOWED_TWINS: usize = 20;
/// Of one twin's events, the newest.
pub const STORY_BYTES: usize = 256 * 1024;
/// A larger fleet connects through gateways.
pub const SIMULATED_CONNECTIONS: usize = 5_000;
pub const TWINS_PER_GATEWAY: usize = 100;
/// In one tenant.
pub const SIMULATIONS_AT_ONCE: usize = 4;
/// In one tenant.
pub const SIMULATIONS: usize = 1_000;

/// In one tenant.
pub const CONSUMERS: usize = 200;
pub const CONSUMER_NAME_CHARS: usize = 40;
/// Of endpoints, of upstreams, of keys and of exports.
pub const PARTS_PER_CONSUMER: usize = 200;
pub const CONSUMER_CONCURRENCY: u32 = 1_000;
pub const CONSUMER_SECONDS: u32 = 300;
pub const ENDPOINT_BYTES: usize = 256 * 1024;
pub const STEPS_PER_ENDPOINT: usize = 64;
/// Of branches, and of declared fields.
pub const ENDPOINT_DEPTH: usize = 8;
pub const VERSIONS_PER_ENDPOINT: i64 = 100;
/// Of a request's body, and of one upstream answer.
pub const BODY_BYTES: usize = 16 * 1024 * 1024;
pub const BODY_DEPTH: usize = 64;
/// Of a step's result, and of an answer.
pub const RESULT_BYTES: usize = 64 * 1024 * 1024;
/// The memory that a body, an upstream's answer or a program's result takes once it is read.
pub const PARSED_BYTES: usize = 512 * 1024 * 1024;
/// What one step reads from Muster.
pub const RESULT_ITEMS: usize = 200_000;
/// What one step is repeated for.
pub const EACH_ITEMS: usize = 10_000;
pub const EACH_CONCURRENCY: u32 = 32;
pub const UPSTREAM_RETRIES: u32 = 5;
pub const PROGRAM_MEMORY_BYTES: u64 = 512 * 1024 * 1024;
/// Of one consumer. More wait.
pub const PROGRAMS_AT_ONCE: usize = 4;
pub const ANSWER_COLUMNS: usize = 1_000;
/// Of one consumer's requests, and again of those that failed.
pub const LOGGED_REQUESTS: usize = 5_000;
/// Of requests whose caller was not let in.
pub const LOGGED_STRANGERS_PER_MINUTE: u32 = 30;
pub const DOCUMENTS_PER_MINUTE: u32 = 300;
pub const EXPORT_SECONDS: u32 = 600;
pub const RUNS_PER_EXPORT: i64 = 1_000;

pub const IMAGE_BYTES: u64 = 4 << 30;
/// In one tenant.
pub const IMAGES: usize = 10_000;
/// In one tenant.
pub const UPLOADS_AT_ONCE: usize = 4;
/// Of one device's links.
pub const DOWNLOADS_AT_ONCE: usize = 4;
pub const CHUNK_BYTES: u64 = 256 * 1024;
pub const DOWNLOAD_LINK_MS: i64 = 60 * MINUTE_MS;
pub const ROLLOUT_DEVICES: usize = 100_000;
/// In one tenant, of those that have not ended.
pub const ROLLOUTS_AT_ONCE: usize = 100;
pub const WAVES: usize = 50;
/// In one rollout.
pub const UPDATES_AT_ONCE: u32 = 10_000;
/// What is kept of the reason that a device gives for a failed update.
pub const REASON_CHARS: usize = 500;

pub const LIST_PAGE: usize = 1_000;
pub const HISTORY_PAGE: usize = 100_000;

pub const SHORTEST_PASSWORD_CHARS: usize = 10;
pub const LONGEST_PASSWORD_CHARS: usize = 1_000;
pub const LOGIN_FAILURES_PER_ACCOUNT: u32 = 10;
pub const LOGIN_FAILURES_PER_ADDRESS: u32 = 50;
pub const LOGIN_WINDOW_MS: i64 = 10 * MINUTE_MS;
pub const INVITATION_MS: i64 = 7 * DAY_MS;
pub const SETUP_LINK_MS: i64 = 60 * MINUTE_MS;
pub const RESET_LINK_MS: i64 = 60 * MINUTE_MS;
/// In a login window.
pub const RESETS_PER_ACCOUNT: u32 = 3;

/// A gateway that has this many children creates no more.
pub const CREATED_CHILDREN: usize = 20_000;
/// In one of ThingsBoard's messages, which its clients cut by size alone.
pub const THINGSBOARD_READINGS: usize = 50_000;

pub const TOPIC_BYTES: usize = 512;
pub const TOPIC_LEVELS: usize = 16;
/// In one tenant.
pub const MAPPINGS: usize = 100;
pub const MAPPING_BYTES: usize = 16 * 1024;
pub const FILTERS_PER_MAPPING: usize = 64;
pub const CONNECTIONS_PER_MAPPING: usize = 20_000;
/// Of one mapping, on the embedded broker.
pub const RETAINED_MESSAGES: i64 = 10_000;
pub const RETAINED_BYTES: i64 = 64 * 1024 * 1024;

/// On one production stack: the leader and its followers.
pub const SERVERS: i64 = 16;
