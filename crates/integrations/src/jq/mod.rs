//! jq programs run in processes of their own. jaq can be neither interrupted nor given a memory limit,
//! and a deep recursion overflows its stack, so only a process can be stopped whatever it does.
//!
//! A job is a line of JSON: `[program, {variables}, input]`, with no input to check it only. Its answer
//! is a line too: `+` and the result, or `-` and the error as a JSON string.

mod pool;
mod worker;

pub use pool::Pool;
pub use worker::work;

pub const WORKER_ARGUMENT: &str = "jq-worker";

/// Every `$name` in a program, with what follows it. One in a string or a comment counts too.
pub fn mentions(program: &str) -> impl Iterator<Item = (&str, &str)> {
    program.split('$').skip(1).filter_map(crate::reference::identifier)
}
