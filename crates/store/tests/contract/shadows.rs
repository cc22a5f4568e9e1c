use muster_model::{
    DeviceId, Value,
    record::{Entry, Record},
    shadow::ShadowDocument,
};
use muster_store::{
    DataFolder, Db,
    journal::Block,
    shadows::{Shadows, mirror::Mirror},
};
use muster_testbed::Service;
use redis::Commands;
use tempfile::TempDir;

use crate::{add_device, remove_device, reported};

/// With Redis, shadows are read as another program would read them.
struct Fixture {
    db: Db,
    shadows: Shadows,
    journal: Vec<Block>,
    redis: Option<(Service, Mirror)>,
    _directory: TempDir,
}

impl Fixture {
    async fn memory() -> Self {
        let directory = TempDir::new().unwrap();
        let db = DataFolder::open(directory.path()).unwrap().database().await.unwrap();
        Self {
            shadows: Shadows::load(&db).await.unwrap().0,
            db,
            journal: Vec::new(),
            redis: None,
            _directory: directory,
        }
    }

    async fn in_redis() -> Self {
        let (store, server) = (Self::memory().await, Service::redis().unwrap());
        let mirror = Mirror::new(&store.db, &server.url.parse().unwrap(), &store.shadows).unwrap();
        Self { redis: Some((server, mirror)), ..store }
    }

    fn apply(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let block = Block {
            after: self.journal.last().map_or(0, Block::last_position),
            entries: Vec::from_iter(entries),
        };
        self.shadows.apply(&block);
        self.journal.push(block);
    }

    /// Loses all that is only a cache, and starts from the checkpoint and the journal.
    async fn crash(&mut self) {
        let position;
        (self.shadows, position) = Shadows::load(&self.db).await.unwrap();
        self.journal
            .iter()
            .filter(|block| block.after >= position)
            .for_each(|block| drop(self.shadows.apply(block)));
        if let Some((server, mirror)) = &mut self.redis {
            server.kill();
            server.start().unwrap();
            *mirror = Mirror::new(&self.db, &server.url.parse().unwrap(), &self.shadows).unwrap();
        }
    }

    fn connection(&self) -> redis::Connection {
        redis::Client::open(self.redis.as_ref().unwrap().0.url.as_str())
            .unwrap()
            .get_connection()
            .unwrap()
    }

    async fn read(&mut self, device: DeviceId, name: &str) -> Option<ShadowDocument> {
        let Some((_, mirror)) = &mut self.redis else {
            return Some(self.shadows.get(device).document(name))
                .filter(|document| document.version > 0);
        };
        mirror.update(&self.shadows).await.unwrap();
        let text: Option<String> =
            self.connection().get(format!("device:shadow:p.{name}")).unwrap();
        text.map(|text| serde_json::from_str(&text).unwrap())
    }

    async fn count_and_version(&mut self, device: DeviceId, name: &str) -> Option<(i64, u64)> {
        self.read(device, name)
            .await
            .map(|document| (document.reported["count"].as_i64().unwrap(), document.version))
    }
}

fn count(device: DeviceId, count: i64) -> Entry {
    reported(
        device,
        Record {
            time_ms: count,
            values: vec![("count".into(), Value::Int(count))],
            ..Record::default()
        },
    )
}

async fn a_shadow_has_the_newest_reading_and_the_position_of_its_last_change(mut store: Fixture) {
    let [a, b] = [add_device(&store.db, "p", "a").await, add_device(&store.db, "p", "b").await];
    assert_eq!(store.read(a, "a").await, None);
    store.apply([count(a, 5), count(b, 1), count(a, 6), count(a, 2)]);
    assert_eq!(
        (store.count_and_version(a, "a").await, store.count_and_version(b, "b").await),
        (Some((6, 3)), Some((1, 2)))
    );
    store.shadows.apply(&Block { after: 0, entries: vec![count(a, 99)] });
    assert_eq!(store.count_and_version(a, "a").await, Some((6, 3)));
}

async fn after_a_crash_every_shadow_is_as_it_was(mut store: Fixture) {
    let mut devices = Vec::new();
    for number in 0..300 {
        devices.push(add_device(&store.db, "p", &format!("d{number}")).await);
    }
    store.read(devices[0], "d0").await;
    store.apply(devices.iter().map(|device| count(*device, 1)));
    store.shadows.checkpoint(300).await.unwrap();
    store.apply([count(devices[0], 2)]);
    for _ in 0..2 {
        for (number, device) in (0..).zip(&devices) {
            let expected = if number == 0 { (2, 301) } else { (1, number + 1) };
            assert_eq!(
                store.count_and_version(*device, &format!("d{number}")).await,
                Some(expected)
            );
        }
        store.crash().await;
    }
}

async fn a_shadow_goes_with_its_device_and_a_namesake_has_its_own(mut store: Fixture) {
    let old = add_device(&store.db, "p", "d").await;
    store.apply([count(old, 9)]);
    assert!(store.read(old, "d").await.is_some());
    let removal = remove_device(&store.db, old).await;
    let new = add_device(&store.db, "p", "d").await;
    store.apply([removal, count(new, 1)]);
    assert_eq!(store.count_and_version(new, "d").await, Some((1, 3)));
    let removal = remove_device(&store.db, new).await;
    store.apply([removal]);
    assert_eq!(store.read(new, "d").await, None);
}

on_both!(memory, in_redis:
    a_shadow_has_the_newest_reading_and_the_position_of_its_last_change,
    after_a_crash_every_shadow_is_as_it_was,
    a_shadow_goes_with_its_device_and_a_namesake_has_its_own,
);

#[tokio::test]
async fn redis_is_rebuilt_after_a_flush_or_an_old_snapshot_and_keeps_a_newer_version() {
    let mut store = Fixture::in_redis().await;
    let [a, b] = [add_device(&store.db, "p", "a").await, add_device(&store.db, "p", "b").await];
    store.apply([count(a, 1), count(b, 1)]);
    store.read(a, "a").await;
    redis::cmd("FLUSHALL").exec(&mut store.connection()).unwrap();
    assert_eq!(store.count_and_version(a, "a").await, Some((1, 1)));

    redis::cmd("SAVE").exec(&mut store.connection()).unwrap();
    let removal = remove_device(&store.db, b).await;
    store.apply([count(a, 2), removal]);
    store.read(a, "a").await;
    let (server, mirror) = store.redis.as_mut().unwrap();
    server.kill();
    server.start().unwrap();
    assert!(mirror.update(&store.shadows).await.is_err());
    assert_eq!(
        (store.count_and_version(a, "a").await, store.read(b, "b").await),
        (Some((2, 3)), None)
    );

    let newer = ShadowDocument { version: 100, ..store.read(a, "a").await.unwrap() };
    let () = store
        .connection()
        .set("device:shadow:p.a", serde_json::to_string(&newer).unwrap())
        .unwrap();
    store.apply([count(a, 3)]);
    assert_eq!(store.read(a, "a").await, Some(newer));
}
