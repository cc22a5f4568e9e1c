use std::collections::HashMap;

use muster_model::{
    ContentHash, Value, fleet::Event, record::Record, stream::Stream, thing::ThingModel,
};
use muster_store::{
    DEFAULT_TENANT, DataFolder, Db, devices,
    events::{self, NewEvent},
    journal::{self, Block},
    ledger::{self, HashRun},
    postgres::Opener,
    products,
    rejections::{self, NewRejection},
    sightings::{self, SightingRow},
    sign_in,
};
use muster_testbed::Service;
use serde_json::json;
use tempfile::TempDir;

use crate::{add_device, remove_device, reported};

struct Fixture {
    /// Two handles with connections of their own, as a server and the command line have.
    dbs: [Db; 2],
    _home: (Option<TempDir>, Option<Service>),
}

impl Fixture {
    async fn sqlite() -> Self {
        let directory = TempDir::new().unwrap();
        let folder = DataFolder::open(directory.path()).unwrap();
        Self {
            dbs: [folder.database().await.unwrap(), folder.database().await.unwrap()],
            _home: (Some(directory), None),
        }
    }

    async fn postgres() -> Self {
        let server = Service::postgres().unwrap();
        let url = server.url.parse().unwrap();
        Self {
            dbs: [
                Db::postgres(&url, Opener::Server).await.unwrap(),
                Db::postgres(&url, Opener::Tool).await.unwrap(),
            ],
            _home: (None, Some(server)),
        }
    }
}

async fn append(db: &Db, text_bytes: usize) {
    let mut tx = db.begin().await.unwrap();
    let record = Record {
        values: vec![("note".into(), Value::Text("x".repeat(text_bytes)))],
        ..Record::default()
    };
    let block = Block {
        after: journal::head(&mut tx).await.unwrap().position,
        entries: vec![reported(1, record); 2],
    };
    journal::append(&mut tx, &block).await.unwrap();
    tx.commit().await.unwrap();
}

async fn writers_take_turns_so_the_journal_has_no_gap(
    Fixture { dbs: [first, second], _home }: Fixture,
) {
    let write = async |db: &Db| {
        for _ in 0..50 {
            append(db, 1).await;
        }
    };
    tokio::join!(write(&first), write(&second));
    let blocks = journal::read_after(&first, 0).await.unwrap();
    assert_eq!(
        Vec::from_iter(blocks.iter().map(Block::last_position)),
        Vec::from_iter((2..=200).step_by(2))
    );
}

async fn the_journal_is_read_in_bounded_steps_and_trimmed_to_nothing(
    Fixture { dbs: [db, _], _home }: Fixture,
) {
    for _ in 0..5 {
        append(&db, 300_000).await;
    }
    assert_eq!(journal::read_after(&db, 0).await.unwrap().len(), 2);
    assert_eq!(journal::read_after(&db, 8).await.unwrap().len(), 1);
    journal::trim(&db, 4).await.unwrap();
    assert!(journal::read_after(&db, 0).await.is_err());
    journal::trim(&db, 10).await.unwrap();
    let head = journal::head(&db).await.unwrap();
    assert_eq!((head.position, head.bytes), (10, 0));
}

async fn a_dropped_transaction_leaves_nothing(Fixture { dbs: [db, _], _home }: Fixture) {
    let mut tx = db.begin().await.unwrap();
    journal::append(&mut tx, &Block { after: 0, entries: vec![reported(1, Record::default())] })
        .await
        .unwrap();
    drop(tx);
    assert_eq!(journal::head(&mut db.begin().await.unwrap()).await.unwrap().position, 0);
}

async fn devices_are_read_by_ids_that_are_never_reused(Fixture { dbs: [db, _], _home }: Fixture) {
    let mut last = 0;
    for name in ["b", "a_1", "B", "a-1", "A"] {
        last = add_device(&db, "p", name).await;
    }
    let mut found = devices::listed_by_ids(&db, &[last, last - 2, last + 1]).await.unwrap();
    found.extend(devices::listed_after(&db, last - 2, 1).await.unwrap());
    found.sort_by_key(|row| row.id);
    assert_eq!(Vec::from_iter(found.into_iter().map(|row| row.name)), ["B", "a-1", "A"]);
    remove_device(&db, last).await;
    assert!(add_device(&db, "p", "A").await > last);
}

async fn json_keeps_its_order_and_no_text_can_fail_a_statement(
    Fixture { dbs: [db, _], _home }: Fixture,
) {
    let model: ThingModel = serde_json::from_str(
        r#"{"key": "m", "properties": {"zz": {"type": "int"}, "a": {"type": "int"}}}"#,
    )
    .unwrap();
    products::insert(&db, DEFAULT_TENANT, &model).await.unwrap();
    assert!(
        products::by_key(&db, "m").await.unwrap().unwrap().model.properties.keys().eq(["zz", "a"])
    );
    assert!(products::by_key(&db, "m\0'").await.unwrap().is_none());

    let device = add_device(&db, "p", "d").await;
    let details = json!({"description": "a\0b"}).as_object().unwrap().clone();
    let event = || NewEvent {
        device,
        tiebreak: 0,
        ordinal: 0,
        fingerprint: "f".into(),
        event: Event { timestamp: 1, kind: "k".into(), details: details.clone() },
    };
    let mut tx = db.begin().await.unwrap();
    events::insert(&mut tx, &[event(), event()]).await.unwrap();
    let refusal = NewRejection {
        device,
        received_ms: 1,
        channel: "c".into(),
        partial: false,
        reason: "a\0b".into(),
        payload: vec![0, 255],
    };
    rejections::insert(&mut tx, vec![refusal], 1 << 20).await.unwrap();
    tx.commit().await.unwrap();
    let stored = events::list(&db, device, [i64::MAX; 2], 9).await.unwrap();
    assert_eq!(Vec::from_iter(stored.into_iter().map(Event::from)), [event().event]);
    let kept = &rejections::of_device(&db, device, i64::MAX, 9).await.unwrap()[0];
    assert_eq!(
        (kept.payload_bytes, rejections::payload(&db, device, kept.id).await.unwrap()),
        (2, Some(vec![0, 255]))
    );
    events::prune(&db, 2).await.unwrap();
    assert!(events::list(&db, device, [i64::MAX; 2], 9).await.unwrap().is_empty());
}

async fn a_flood_of_refusals_pushes_out_only_its_own(Fixture { dbs: [db, _], _home }: Fixture) {
    let [quiet, loud] = [add_device(&db, "p", "quiet").await, add_device(&db, "p", "loud").await];
    let refusal = |device| NewRejection {
        device,
        received_ms: 1,
        channel: "c".into(),
        partial: false,
        reason: String::new(),
        payload: vec![0; 900],
    };
    let mut tx = db.begin().await.unwrap();
    let evicted = rejections::insert(
        &mut tx,
        [quiet].into_iter().chain([loud; 600]).map(refusal).collect(),
        10_000,
    )
    .await
    .unwrap();
    tx.commit().await.unwrap();
    assert_eq!(evicted, 592);
    assert_eq!(rejections::of_device(&db, quiet, i64::MAX, 9).await.unwrap().len(), 1);
}

async fn the_ledger_reads_back_and_is_pruned(Fixture { dbs: [db, _], _home }: Fixture) {
    let mut stream = Stream::default();
    stream.committed.insert(1..=(1 << 53) - 1);
    let streams: HashMap<_, _> =
        (0..300).map(|number| ((1, format!("g{number}")), stream.clone())).collect();
    let key = (1, "g7".to_owned());
    let mut tx = db.begin().await.unwrap();
    for _ in 0..2 {
        ledger::save(&mut tx, &streams).await.unwrap();
    }
    ledger::add_hashes(
        &mut tx,
        &[(&key, HashRun { first_seq: 5, hashes: vec![ContentHash(u64::MAX)] })],
        10,
    )
    .await
    .unwrap();
    assert_eq!(ledger::load(&mut tx, streams.keys()).await.unwrap(), streams);
    assert_eq!(
        ledger::hashes_near(&mut tx, &key, 9).await.unwrap().unwrap().hashes,
        [ContentHash(u64::MAX)]
    );
    tx.commit().await.unwrap();
    ledger::prune_details(&db, 11).await.unwrap();
    ledger::prune_hashes(&db, 11).await.unwrap();
    assert!(ledger::hashes_near(&mut db.begin().await.unwrap(), &key, 9).await.unwrap().is_none());
}

async fn sessions_and_attempts_end_at_their_time(Fixture { dbs: [db, _], _home }: Fixture) {
    sign_in::insert_session(&db, b"id", "data".into(), 10).await.unwrap();
    let mut tx = db.begin().await.unwrap();
    sign_in::set_attempts(&mut tx, "who", 3, 10).await.unwrap();
    sign_in::forgive_attempts(&mut tx, "who", 1).await.unwrap();
    assert_eq!(sign_in::attempts(&mut tx, "who", 9).await.unwrap(), Some((2, 10)));
    tx.commit().await.unwrap();
    assert_eq!(sign_in::session(&db, b"id", 9).await.unwrap(), Some(("data".into(), 10)));
    sign_in::prune(&db, 10).await.unwrap();
    muster_store::commands::prune(&db, 10).await.unwrap();
    assert_eq!(sign_in::session(&db, b"id", 9).await.unwrap(), None);
}

async fn the_inbox_adds_up_and_keeps_the_newest(Fixture { dbs: [db, _], _home }: Fixture) {
    let seen = |name: &str, at_ms, sample: &str| SightingRow {
        product_key: "p".into(),
        name: name.into(),
        first_ms: at_ms,
        last_ms: at_ms,
        messages: 1,
        sample: sample.into(),
        via_id: None,
        alias: None,
    };
    for rows in [
        vec![seen("a", 1, "first"), seen("b", 2, "")],
        vec![seen("a", 3, ""), seen("c", 4, ""), seen("d", 5, "")],
    ] {
        let mut tx = db.begin().await.unwrap();
        sightings::record(&mut tx, rows, 3).await.unwrap();
        tx.commit().await.unwrap();
    }
    add_device(&db, "p", "d").await;
    let listed = sightings::list(&db, DEFAULT_TENANT, ("", ""), 9).await.unwrap();
    let listed = Vec::from_iter(
        listed.iter().map(|row| (row.name.as_str(), row.first_ms, row.messages, &row.sample[..])),
    );
    assert_eq!(listed, [("a", 1, 2, &b"first"[..]), ("c", 4, 1, b"")]);
}

on_both!(sqlite, postgres:
    writers_take_turns_so_the_journal_has_no_gap,
    the_journal_is_read_in_bounded_steps_and_trimmed_to_nothing,
    a_dropped_transaction_leaves_nothing,
    devices_are_read_by_ids_that_are_never_reused,
    json_keeps_its_order_and_no_text_can_fail_a_statement,
    a_flood_of_refusals_pushes_out_only_its_own,
    the_ledger_reads_back_and_is_pruned,
    sessions_and_attempts_end_at_their_time,
    the_inbox_adds_up_and_keeps_the_newest,
);
