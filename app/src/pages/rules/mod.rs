//! The list of rules, and the editor that reads as a sentence. Its draft is in the URL.

mod controls;
pub mod editor;
mod fields;
pub mod list;
mod then;
mod trial;
mod when;
