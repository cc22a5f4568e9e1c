//! The real `muster-gateway` behind a proxy that can fail, checked against the test's own register.

mod disk;
mod link;
mod overflow;
mod report;
pub mod site;
mod sources;
