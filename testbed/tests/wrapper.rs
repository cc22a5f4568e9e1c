//! Having this test also makes Cargo build the program, which the browser tests run.

use std::{net::TcpStream, process::Command};

#[test]
fn the_command_gets_a_running_stack_that_goes_when_it_ends() -> anyhow::Result<()> {
    let report =
        r#"pg_isready --timeout 30 --dbname "$MUSTER_DATABASE_URL" && echo "$MUSTER_PUBLIC_MQTT""#;
    let mut testbed = Command::new(env!("CARGO_BIN_EXE_muster-testbed"));
    let output = testbed.args(["sh", "-c", report]).env("MUSTER_MQTT", "0").output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (readiness, address) = printed.trim().split_once('\n').unwrap_or_default();
    assert!(output.status.success() && readiness.starts_with("127.0.0.1:"), "{printed}");
    assert!(TcpStream::connect(address).is_err());
    Ok(())
}
