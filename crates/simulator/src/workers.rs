use std::sync::Arc;

use muster_model::Problem;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::Result;

/// The threads that compute. They are apart from those that serve devices and people, and give way to them.
#[derive(Clone)]
pub struct Workers(Arc<ThreadPool>);

impl Workers {
    /// 0 is one for each core.
    pub fn new(threads: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|_| "simulator".into())
            .start_handler(|_| give_way())
            // A process that panics fails its own run, and the server goes on.
            .panic_handler(drop)
            .build();
        let pool =
            pool.map_err(|cause| Problem::unavailable(format!("no thread starts: {cause}")))?;
        Ok(Self(pool.into()))
    }

    pub(crate) fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Work that nobody waits for any more is not begun.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.0.spawn_fifo(move || {
            if !answer.is_closed() {
                drop(answer.send(work()));
            }
        });
        answered.await.map_err(|_| Problem::unavailable("the process panicked"))
    }
}

/// Only on Linux is niceness a thread's own.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
