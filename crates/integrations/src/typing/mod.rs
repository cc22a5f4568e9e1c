//! Between values and their declared types: reading one by the other, and finding one from the other.

mod conform;
mod infer;

pub use conform::Reading;
pub use infer::{merged, shape_of};
