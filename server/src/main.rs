use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    match muster::run_command_line().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("muster: {error:#}");
            ExitCode::from(if error.is::<muster::Unexplained>() { 3 } else { 1 })
        }
    }
}
