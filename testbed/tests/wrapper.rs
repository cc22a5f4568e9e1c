//! Having this test also makes Cargo build the program, which the browser tests run.

use std::{net::TcpStream, process::Command};

#[test]
fn the_command_gets_a_running_stack_that_goes_when_it_ends() -> anyhow::Result<()> {
    let report = r#"mosquitto_sub -L "$MUSTER_BROKER_URL/\$SYS/broker/version" -C 1 -W 30; echo "$MUSTER_PUBLIC_MQTT""#;
    let mut testbed = Command::new(env!("CARGO_BIN_EXE_muster-testbed"));
    let output = testbed.args(["sh", "-c", report]).env("MUSTER_MQTT", "0").output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (version, address) = printed.trim().split_once('\n').unwrap_or_default();
    assert!(output.status.success() && version.starts_with("mosquitto version"), "{printed}");
    assert!(TcpStream::connect(address).is_err());
    Ok(())
}
