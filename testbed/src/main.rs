//! Runs a command with a whole stack in its `MUSTER_*` variables, and takes the stack down after it.

use std::{
    env,
    net::{Ipv4Addr, TcpListener},
    process::ExitCode,
};

use anyhow::{Context, Result};
use muster_testbed::{Stack, free_port};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

const USUAL_PORT: u16 = 1883;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().context("usage: muster-testbed COMMAND [ARGUMENT...]")?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let port = match env::var("MUSTER_MQTT") {
        Ok(port) => port.parse().context("MUSTER_MQTT must be a port, or 0 for any")?,
        Err(_) => USUAL_PORT,
    };
    let port = if port != 0 && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
        port
    } else {
        free_port()
    };
    let (stack, data) = (Stack::with_device_port(port)?, tempfile::tempdir()?);
    eprintln!(
        "A stack is running, and its data goes when it stops. For `muster doctor` or `muster key create`:\n"
    );
    for (name, value) in stack.variables() {
        eprintln!("  export {name}={value}");
    }
    let mut child = Command::new(program)
        .args(arguments)
        .envs(stack.variables())
        .env("MUSTER_DATA", data.path())
        .spawn()?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(id, Signal::TERM)?;
        }
    };
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
