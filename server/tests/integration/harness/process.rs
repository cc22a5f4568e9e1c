//! The real binary, for what needs a process: signals, flags and its output.

use std::{net::SocketAddr, path::Path, process::Stdio};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Api, PATIENCE, Stack};

pub struct Process {
    pub child: Child,
    pub api: Api,
    pub mqtt: SocketAddr,
}

pub fn muster(arguments: &[&str], folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command.args(arguments).arg("--data").arg(folder).env_clear().kill_on_drop(true);
    command
}

impl Process {
    pub async fn create_key(folder: &Path) -> String {
        Self::create_key_on(folder, None).await
    }

    pub async fn create_key_on(folder: &Path, stack: Option<&Stack>) -> String {
        let output = muster(&["key", "create", "--name", "test", "--role", "admin"], folder)
            .envs(stack.iter().flat_map(|stack| stack.variables()))
            .output()
            .await
            .unwrap();
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    pub fn serving(folder: &Path) -> Command {
        let mut command = muster(&["serve", "--http", "0", "--mqtt", "0"], folder);
        command.stderr(Stdio::null());
        command
    }

    pub async fn start(command: &mut Command, key: &str) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut address_after = async |scheme: &str| loop {
            let line = tokio::time::timeout(PATIENCE, lines.next_line())
                .await
                .unwrap()
                .unwrap()
                .expect("the server did not start");
            if let Some((_, address)) = line.split_once(scheme) {
                return address.parse::<SocketAddr>().unwrap();
            }
        };
        let api = Api::new(address_after("http://").await, Some(key.into()));
        Self { child, api, mqtt: address_after("mqtt://").await }
    }
}
