//! A short run on each stack.

use std::process::Command;

fn survives(stack: &str) -> bool {
    let arguments = [stack, "--seed", "1", "--records", "10000", "--faults", "12"];
    Command::new(env!("CARGO_BIN_EXE_muster-chaos"))
        .args(arguments)
        .status()
        .is_ok_and(|status| status.success())
}

#[test]
fn by_itself_it_loses_and_doubles_nothing() {
    assert!(survives("--embedded"));
}

#[test]
fn on_the_stack_it_loses_and_doubles_nothing() {
    assert!(survives("--stack"));
}
