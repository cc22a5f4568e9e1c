//! Each folder in `server/tests/released` has what one release stored, and what it then answered. Never change one.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::PathBuf,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use muster_model::RangeSet;
use muster_platform::{Clock, DataFolder};
use muster_store::history::LocalHistory;

use super::{
    moving::{answers, lived_in},
    *,
};
use crate::gateway::site::Site;

const QUEUED: i64 = 40;

/// With `MUSTER_NEW_FIXTURE`, it first adds one of that name by `make`.
async fn releases(part: &str, make: impl AsyncFnOnce(&Path)) -> Vec<PathBuf> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    if let Some(new) = std::env::var_os("MUSTER_NEW_FIXTURE").map(|name| all.join(name).join(part))
    {
        assert!(!new.exists(), "a fixture is never made again");
        Box::pin(make(&new)).await;
    }
    let found = Vec::from_iter(
        fs::read_dir(all).unwrap().map(|release| release.unwrap().path().join(part)),
    );
    assert!(!found.is_empty());
    found
}

fn each_file(from: &Path, to: &Path, convert: &dyn Fn(File, &Path) -> io::Result<u64>) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => each_file(&entry.path(), &to.join(entry.file_name()), convert),
            false => {
                _ = convert(File::open(entry.path()).unwrap(), &to.join(entry.file_name())).unwrap()
            }
        }
    }
}

fn pack(from: &Path, to: &Path) {
    each_file(from, to, &|mut file, path| {
        io::copy(
            &mut file,
            &mut GzEncoder::new(
                File::create(path.with_added_extension("gz"))?,
                Compression::best(),
            ),
        )
    });
}

fn unpack(from: &Path, to: &Path) {
    each_file(from, to, &|file, path| {
        io::copy(&mut GzDecoder::new(file), &mut File::create(path.with_extension(""))?)
    });
}

/// A later release may add members to an answer.
fn holds(now: &Json, then: &Json) -> bool {
    match (now, then) {
        (Json::Object(now), Json::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Json::Array(now), Json::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

/// As a backup, which is a data folder as a crash leaves it: the newest records are only in the journal.
async fn make_server(to: &Path) {
    let app = lived_in().await;
    let (history, _) =
        LocalHistory::open(&DataFolder::open(app.folder.path()).unwrap()).await.unwrap();
    until(0, async || history.due_for_packing().await.unwrap().len()).await;
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"count": 0}})).await.expect(200);
    let (made_ms, backup) = (app.now(), Backup::of(&app).await);
    pack(Path::new(&backup.path), &to.join("data"));
    let mut answers =
        answers(&backup.restored(On::Embedded, Clock::default()).await, made_ms).await;
    // These come from the program, and not from the data.
    answers.retain(|route, _| {
        !["templates", "presets", "process-types"].iter().any(|fixed| route.ends_with(fixed))
    });
    fs::write(to.join("answers.json"), json!({"madeAt": made_ms, "answers": answers}).to_string())
        .unwrap();
}

#[tokio::test]
async fn each_releases_data_folder_and_backup_opens_whole() {
    for release in releases("server", make_server).await {
        let then: Json =
            serde_json::from_slice(&fs::read(release.join("answers.json")).unwrap()).unwrap();
        let (made_ms, clock) = (then["madeAt"].as_i64().unwrap(), Clock::default());
        let (backup, folder) = (Backup::planned(), TempDir::new().unwrap());
        unpack(&release.join("data"), Path::new(&backup.path));
        unpack(&release.join("data"), folder.path());
        fs::remove_file(folder.path().join("BACKUP.json"))
            .and_then(|()| fs::write(folder.path().join("FORMAT"), "1\n"))
            .unwrap();
        clock.advance(made_ms - clock.now_ms());
        for app in [
            TestApp::in_folder(folder, Default::default(), clock.clone()).await,
            backup.restored(On::Embedded, clock).await,
        ] {
            let now = answers(&app, made_ms).await;
            for (route, then) in then["answers"].as_object().unwrap() {
                assert!(holds(&now[route], then), "{route}\n{then}\n{}", now[route]);
            }
        }
    }
}

async fn make_gateway(to: &Path) {
    let mut site = Site::start(On::Embedded).await;
    site.collect(1..=QUEUED).await;
    site.kill().await;
    pack(&site.data(), &to.join("data"));
    fs::write(to.join("seqs.json"), json!(site.registered(|_| true)).to_string()).unwrap();
}

#[tokio::test]
async fn each_releases_gateway_queue_drains_whole() {
    for release in releases("gateway", make_gateway).await {
        let keep_for_ever =
            async |options: &mut muster::Options| options.retention_days = 36_500.try_into().ok();
        let mut site = Site::start(On::Embedded).await.restart_server(keep_for_ever).await;
        site.kill().await;
        fs::remove_dir_all(site.data()).unwrap();
        unpack(&release.join("data"), &site.data());
        site.boot().await;
        site.drain().await;
        let seqs: BTreeMap<String, RangeSet> =
            serde_json::from_slice(&fs::read(release.join("seqs.json")).unwrap()).unwrap();
        assert_eq!(
            (site.ledger("committed").await, site.history().await),
            (seqs, Vec::from_iter(1..=QUEUED))
        );
    }
}
