//! The processes that come with Muster.

pub mod fleet;
mod household;

pub use fleet::Fleet;
pub use household::Household;
