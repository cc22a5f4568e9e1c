//! Runs many digital twins in virtual time. The engine knows nothing of any one domain: a [`Process`] does.
//!
//! What holds for every run:
//! - Time moves on only when every twin has finished the tick and the sink has taken its events.
//! - A twin's luck depends on the seed, its id and the tick, and events leave in the twins' order. So the
//!   number of threads changes nothing.
//! - Dropping a run's future stops all of its work.

mod batch;
mod dice;
mod engine;
mod helpers;
pub mod http;
mod plan;
mod process;
pub mod processes;
mod progress;
mod redis_cache;
mod registry;
pub mod sinks;
mod workers;

pub use batch::{Batch, Lines, Message};
pub use dice::Dice;
pub use engine::{Letter, Surroundings};
pub use helpers::{Executor, Helpers, Intent, ProfileLoader, Seeded, Twin, Warmer};
use muster_model::Problem;
pub use plan::{Pace, Plan};
pub use process::{Action, Process, Setup, Turn};
pub use progress::{Progress, Story};
pub use redis_cache::RedisCache;
pub use registry::{Prepared, Registry};
pub use workers::Workers;

pub type Result<T, E = Problem> = std::result::Result<T, E>;
