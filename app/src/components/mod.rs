//! What several pages share.

mod chart;
mod control;
mod form;
mod icon;
mod page;
mod secret;
mod status;

pub use chart::{Chart, ChartView};
pub use control::{Control, Controls};
pub use form::{
    Confirm, Field, FormAction, Toggle, checkbox, failure, on_success, options, outcome, submit,
};
pub use icon::{Brand, Icon, Symbol};
pub use page::{Empty, PageHead, Pager, ProblemNotice, Table, tile};
pub use secret::Copyable;
pub use status::{Ago, CommandBadge, PresenceBadge};
