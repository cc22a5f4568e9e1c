//! Faults that users of other systems have met.

mod commands;
mod input;
mod presence;
mod time;
