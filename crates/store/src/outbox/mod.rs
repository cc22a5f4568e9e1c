//! From a notice, written with its cause, to a message that has been delivered or given up.

pub mod channels;
pub mod deliveries;
pub mod notices;
pub mod push;
