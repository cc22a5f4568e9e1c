//! Backups, restores, moves to the stack, and the data of released versions.

mod moving;
mod released;
mod restoring;

use std::path::Path;

use tempfile::TempDir;

use crate::harness::*;

/// Returns what it printed, or its complaint.
async fn run(arguments: &[&str], data: &Path, stack: Option<&Stack>) -> Result<String, String> {
    let output = muster(arguments, data)
        .envs(stack.iter().flat_map(|stack| stack.variables()))
        .output()
        .await
        .unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, cause: &str) {
    assert_mentions(&outcome.unwrap_err().into(), cause);
}

struct Backup {
    path: String,
    _parent: TempDir,
}

impl Backup {
    fn planned() -> Self {
        let parent = TempDir::new().unwrap();
        Self { path: parent.path().join("backup").to_str().unwrap().into(), _parent: parent }
    }

    async fn of(app: &TestApp) -> Self {
        let backup = Self::planned();
        run(&["backup", &backup.path], app.folder.path(), app.stack.as_ref()).await.unwrap();
        backup
    }

    async fn restored(&self, on: On, clock: muster_platform::Clock) -> TestApp {
        let (folder, stack) = (TempDir::new().unwrap(), on.services());
        run(&["restore", &self.path], folder.path(), stack.as_ref()).await.unwrap();
        let options = stack
            .iter()
            .fold(muster::Options::default(), |options, stack| on_stack(stack, options));
        TestApp::in_folder(folder, options, clock).await.keeping(stack)
    }
}
