//! The command line. What needs a server is among the server's tests.

#![allow(clippy::unwrap_used)]

use std::process::Command;

const HEAD: &str =
    "data = 'queue'\n[server]\nurl = 'mqtt://127.0.0.1:9'\nusername = 'p.gw'\npassword = 'hush'\n";

/// Whether it succeeded, and all that it printed.
fn gateway(arguments: &str, settings: &str) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gateway.toml"), settings).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_muster-gateway"))
        .args(arguments.split(' '))
        .current_dir(&folder)
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_plan_gives_backlog_quota_and_recovery_or_says_that_it_never_drains() {
    let plan = |acknowledged| {
        gateway(
            &format!(
                "plan --rate 20 --record-bytes 256 --outage-hours 8 --acknowledged-rate {acknowledged}"
            ),
            "",
        )
    };
    let expected = "Backlog   576000 records, 147456000 bytes\nQuota     294912000 bytes: set quota-mib = 285\nRecovery  9600 s\n";
    assert_eq!(plan("80"), (true, expected.into()));
    for (rate, cause) in [("20", "never drains"), ("0", "above 0"), ("NaN", "above 0")] {
        let (is_sound, said) = plan(rate);
        assert!(!is_sound && said.contains(cause), "{said}");
    }
}

#[test]
fn check_names_what_is_wrong_and_never_the_password() {
    let modbus = "[[source]]\ntype = 'modbus'\ndevice = 'p.m'\naddress = 'plc:502'\n";
    for (rest, cause) in [
        ("", "no [[source]]"),
        ("passwrod = 'hush'", "line 6: unknown field `passwrod`"),
        ("[queue]\nquota-mib = 1\n[[source]]\ntype = 'stdin'", "at least 4"),
        ("[[source]]\ntype = 'serial'", "expected one of `http`"),
        ("[[source]]\ntype = 'stdin'\noverlfow = 'slow'", "unknown field `overlfow`"),
        ("[[source]]\ntype = 'mqtt'\nurl = 'localhost'", "url must be like"),
        (&format!("{modbus}overflow = 'refuse'"), "cannot be told of a refusal"),
        (
            &format!(
                "{modbus}[[source.register]]\nproperty = 'a'\naddress = 0\ntable = 'input'\nwritable = true"
            ),
            "holding or coil",
        ),
    ] {
        let (is_sound, said) = gateway("check --config gateway.toml", &format!("{HEAD}{rest}"));
        assert!(!is_sound && said.contains(cause) && !said.contains("hush"), "{rest}: {said}");
    }
}

#[test]
fn the_example_in_the_docs_is_sound_also_as_windows_saves_it() {
    let example = include_str!("../../../../docs/gateway.md")
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    for text in [example.into(), format!("\u{feff}{}", example.replace('\n', "\r\n"))] {
        let (is_sound, said) = gateway("check --config gateway.toml", &text);
        assert!(is_sound, "{said}");
    }
}
