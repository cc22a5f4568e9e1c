use std::process::ExitCode;

/// A report is allocated on one thread and freed on another, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Before any runtime, of which a worker needs none.
    let is_worker = std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == muster_integrations::WORKER_ARGUMENT);
    match if is_worker { muster_integrations::work().map_err(Into::into) } else { run() } {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("muster: {error:#}");
            ExitCode::from(if error.is::<muster::Unexplained>() { 3 } else { 1 })
        }
    }
}

#[tokio::main]
async fn run() -> anyhow::Result<()> {
    muster::run_command_line().await
}
