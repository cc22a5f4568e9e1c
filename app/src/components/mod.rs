//! What several pages share.

mod action;
mod bar;
pub mod chart;
mod control;
mod favourite;
mod form;
mod icon;
mod page;
mod secret;
mod status;

pub use action::{Post, PostForm, Posting, follow_answer, form_body, on_success, post, refusal_in};
pub use bar::{bar, shares};
pub use chart::{Chart, ChartView};
pub use control::{Control, Controls};
pub use favourite::star;
pub use form::{
    Confirm, Field, Toggle, checkbox, failure, group_boxes, hidden, options, options_or, outcome,
    submit, submit_on_change,
};
pub use icon::{Brand, Icon, Symbol};
pub use page::{Empty, PageHead, Pager, ProblemNotice, Table, link, links, tile};
pub use secret::Copyable;
pub use status::{Ago, CommandBadge, PresenceBadge, badge};
