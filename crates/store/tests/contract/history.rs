use muster_model::{
    DeviceId, Value,
    record::{Entry, Identity, Record},
};
use muster_store::{
    DataFolder, Db,
    history::{History, Span, influx},
    journal::Block,
};
use muster_testbed::Service;
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    strategy::ValueTree,
    test_runner::TestRunner,
};
use tempfile::TempDir;

use crate::{add_device, remove_device, reported};

/// Inside the retention below for decades, by the real clock too.
const NOW_MS: i64 = 1_750_000_000_000;

struct Fixture {
    db: Db,
    history: History,
    position: u64,
    directory: TempDir,
    influx: Option<Service>,
}

impl Fixture {
    async fn local() -> Self {
        Self::open(TempDir::new().unwrap(), None).await
    }

    async fn influx_1() -> Self {
        Self::open(TempDir::new().unwrap(), Some(Service::influx("").unwrap())).await
    }

    async fn open(directory: TempDir, influx: Option<Service>) -> Self {
        let folder = DataFolder::open(directory.path()).unwrap();
        let db = folder.database().await.unwrap();
        let settings = |server: &Service| influx::Settings {
            url: server.url.parse().unwrap(),
            token: None,
            database: "muster".into(),
            organisation: None,
            retention_days: 20_000,
        };
        let client = influx.as_ref().map(|server| influx::Client::new(settings(server)).unwrap());
        let (history, position) = History::open(&db, &folder, client).await.unwrap();
        Self { db, history, position, directory, influx }
    }

    async fn append(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let block = Block { after: self.position, entries: Vec::from_iter(entries) };
        self.history.append(&block).await.unwrap();
        self.position = block.last_position();
    }

    async fn store(&mut self, device: DeviceId, records: &[Record]) {
        self.append(records.iter().map(|record| reported(device, record.clone()))).await;
        assert_eq!(self.history.flush(NOW_MS).await.unwrap(), Some(self.position));
    }

    async fn read(
        &self,
        device: DeviceId,
        property: Option<&str>,
        page_size: usize,
    ) -> Vec<Record> {
        let (mut all, mut next) = (Vec::new(), Some((0, 0)));
        while let Some(from) = next {
            let page;
            (page, next) = self
                .history
                .read(Span { device, property, from, to_ms: i64::MAX }, page_size)
                .await
                .unwrap();
            assert!(page.len() <= page_size);
            all.extend(page);
        }
        all
    }
}

fn at(offset_ms: i64, property: &str, value: Value) -> Record {
    Record {
        time_ms: NOW_MS + offset_ms,
        values: vec![(property.into(), value)],
        ..Record::default()
    }
}

async fn any_value_under_any_name_reads_back_as_it_was(mut store: Fixture) {
    let text = || r#"[\\" ,=\n\r\t\x00#␛é😀a']{0,6}"#;
    let value = prop_oneof![
        (proptest::num::f64::NORMAL
            | proptest::num::f64::SUBNORMAL
            | proptest::num::f64::ZERO
            | proptest::num::f64::NEGATIVE
            | proptest::num::f64::POSITIVE)
            .prop_map(Value::Float),
        prop_oneof![any::<i64>(), Just(i64::MIN), Just(i64::MAX)].prop_map(Value::Int),
        any::<bool>().prop_map(Value::Bool),
        text().prop_map(Value::Text),
        text().prop_map(|text| Value::Json(serde_json::json!([text]).to_string())),
    ];
    let identity = proptest::option::of(
        (r#"[\\" ,=g]{1,3}"#, 0..1_u64 << 53)
            .prop_map(|(generation, seq)| Identity { generation, seq }),
    );
    let parts = vec(
        (
            any::<bool>(),
            identity,
            btree_map("time|deviceId|internalId|_field|a\\.b:c-d|1|from", value, 1..4),
        ),
        1_500,
    );
    let parts = parts.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let record = |(place, (bad_clock, identity, values)): (u32, _)| Record {
        time_ms: NOW_MS + i64::from(place / 3),
        tiebreak: place % 3 * 499_999,
        bad_clock,
        identity,
        values: Vec::from_iter::<std::collections::BTreeMap<_, _>>(values),
    };
    let records: Vec<Record> = (0..).zip(parts).map(record).collect();

    // Two products give one name every type.
    for product_key in ["p", "_p"] {
        let device = add_device(&store.db, product_key, "d:1.x").await;
        for late_first in records.rchunks(400) {
            store.store(device, late_first).await;
        }
        assert_eq!(store.read(device, None, 700).await, records);
        let values = |records: &[Record]| {
            Vec::from_iter(
                records
                    .iter()
                    .filter_map(|record| Some((record.key(), record.value("time")?.clone()))),
            )
        };
        assert_eq!(values(&store.read(device, Some("time"), 61).await), values(&records));
    }
}

async fn a_span_includes_its_start_and_not_its_end(mut store: Fixture) {
    let device = add_device(&store.db, "p", "d").await;
    let records = [
        at(0, "a", Value::Int(0)),
        at(1, "a", Value::Int(1)),
        at(2, "b", Value::Int(2)),
        at(3, "a", Value::Int(3)),
    ];
    store.store(device, &records).await;
    let span = Span { device, property: Some("a"), from: (NOW_MS + 1, 0), to_ms: NOW_MS + 3 };
    assert_eq!(store.history.read(span, 9).await.unwrap(), (vec![records[1].clone()], None));
    assert_eq!(
        store.history.last_in(device, "a", 0..NOW_MS + 3).await.unwrap().as_ref(),
        Some(&records[1])
    );
    assert_eq!(store.history.last_in(device, "a", i64::MIN..NOW_MS).await.unwrap(), None);
    assert_eq!(store.read(device, Some("a\" FROM x; --"), 9).await, []);
}

async fn after_a_crash_the_replay_from_the_cursor_stores_nothing_twice(mut store: Fixture) {
    let device = add_device(&store.db, "p", "d").await;
    let records = [at(0, "a", Value::Float(0.5)), at(1, "a", Value::Text("now a text".into()))];
    store.store(device, &records[..1]).await;
    store.append([reported(device, records[1].clone())]).await;
    store.history.close().await;
    let mut store = Fixture::open(store.directory, store.influx).await;
    assert_eq!(store.position, 1);
    store.store(device, &[records[1].clone(), records[0].clone()]).await;
    assert_eq!(store.read(device, Some("a"), 9).await, records);
}

async fn a_device_made_again_under_an_old_name_starts_empty(mut store: Fixture) {
    let old = add_device(&store.db, "p", "d").await;
    store.store(old, &[at(0, "a", Value::Int(1))]).await;
    let removal = remove_device(&store.db, old).await;
    let new = add_device(&store.db, "p", "d").await;
    assert_eq!(store.read(new, None, 9).await, []);
    store.append([removal]).await;
    store.store(new, &[at(0, "a", Value::Int(2))]).await;
    assert_eq!(
        (store.read(old, None, 9).await, store.read(new, None, 9).await),
        (vec![], vec![at(0, "a", Value::Int(2))])
    );
}

on_both!(local, influx_1:
    any_value_under_any_name_reads_back_as_it_was,
    a_span_includes_its_start_and_not_its_end,
    after_a_crash_the_replay_from_the_cursor_stores_nothing_twice,
    a_device_made_again_under_an_old_name_starts_empty,
);
