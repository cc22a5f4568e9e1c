//! What Muster's data means, with no I/O: shared by the server, the web app and device-side tools.

pub mod ack;
pub mod alert;
pub mod bulk;
pub mod capacity;
pub mod command;
mod content_hash;
pub mod dashboard;
pub mod filter;
pub mod firmware;
pub mod fleet;
pub mod history;
pub mod history_import;
pub mod import;
pub mod inbox;
pub mod limits;
pub mod mapping;
pub mod message;
mod names;
pub mod notification;
mod page;
pub mod people;
mod problem;
pub mod queue;
mod ranges;
pub mod reconciliation;
pub mod record;
pub mod rollup;
pub mod rule;
pub mod shadow;
pub mod signature;
pub mod simulation;
pub mod spreadsheet;
pub mod stream;
pub mod system;
pub mod tenant;
pub mod thing;
pub mod thingsboard;
pub mod time;
pub mod topic;
mod value;

pub use content_hash::ContentHash;
pub use names::{
    DeviceAddress, DeviceId, ProductId, TenantId, UserId, allowed_device_name,
    allowed_property_name, as_label, check_label, excerpt,
};
pub use page::{Page, PageQuery};
pub use problem::{Problem, ProblemKind};
pub use ranges::RangeSet;
pub use serde_json::Value as Json;
pub use value::Value;

pub type JsonObject = serde_json::Map<String, Json>;
