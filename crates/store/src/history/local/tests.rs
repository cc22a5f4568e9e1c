use muster_model::{
    Value,
    record::{Change, Entry, Freshness, Identity},
};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::RngSeed,
};

use super::*;
use crate::history::Span;

const DEVICE: DeviceId = 7;

fn any_record() -> impl Strategy<Value = Record> {
    let value = prop_oneof![
        (-1e9..1e9).prop_map(Value::Float),
        any::<i64>().prop_map(Value::Int),
        any::<bool>().prop_map(Value::Bool),
        ".{0,3}".prop_map(Value::Text),
        Just(Value::Json("[1]".into())),
    ];
    let identity = proptest::option::of(
        ("[gh]", 1..9u64).prop_map(|(generation, seq)| Identity { generation, seq }),
    );
    (0..60i64, 0..3u32, any::<bool>(), identity, btree_map("[abc]", value, 0..3)).prop_map(
        |(time_ms, tiebreak, bad_clock, identity, values)| Record {
            time_ms,
            tiebreak,
            bad_clock,
            identity,
            values: Vec::from_iter(values),
        },
    )
}

fn block(after: u64, records: &[Record]) -> Block {
    let entry = |record: &Record| Entry {
        device: DEVICE,
        received_ms: 0,
        change: Change::Reported { record: record.clone(), freshness: Freshness::Current },
    };
    Block { after, entries: records.iter().map(entry).collect() }
}

async fn read_all(history: &LocalHistory, page_size: usize) -> Vec<Record> {
    let (mut all, mut from) = (Vec::new(), Some((0, 0)));
    while let Some(start) = from {
        let span = Span { device: DEVICE, property: None, from: start, to_ms: i64::MAX };
        let (records, next) = history.read(span, page_size).await.unwrap();
        all.extend(records);
        from = next;
    }
    all
}

/// Records that share a key may come back as one, so they are compared by what they hold.
fn facts(records: &[Record]) -> Vec<String> {
    let mut facts = Vec::new();
    for record in records {
        let key = record.key();
        facts.extend(record.values.iter().map(|value| format!("{key:?} {value:?}")));
        facts.extend(record.identity.iter().map(|identity| format!("{key:?} {identity:?}")));
    }
    facts.sort();
    facts
}

async fn open(directory: &tempfile::TempDir) -> (LocalHistory, u64) {
    LocalHistory::open(&DataFolder::open(directory.path()).unwrap()).await.unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn packing_loses_nothing(records in vec(any_record(), 1..200)) {
        let data = packed::encode(&records).unwrap();
        prop_assert_eq!(&packed::decode(&data, None).unwrap(), &records);
        let values_of_a = |records: &[Record]| records.iter().filter_map(|record| record.value("a").cloned()).collect::<Vec<_>>();
        prop_assert_eq!(values_of_a(&packed::decode(&data, Some("a")).unwrap()), values_of_a(&records));
    }

    #[test]
    fn pages_hold_each_record_once_in_order_wherever_it_is_kept(
        steps in vec((vec(any_record(), 1..30), 0..3u8), 1..8),
        page_size in 1..40usize,
    ) {
        let (read, sent) = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let directory = tempfile::tempdir().unwrap();
            let (history, _) = open(&directory).await;
            let mut sent: Vec<Record> = Vec::new();
            for (mut records, depth) in steps {
                records.extend(sent.first().cloned());
                history.append(&block(sent.len() as u64, &records)).unwrap();
                sent.extend(records);
                if depth >= 1 {
                    history.flush().await.unwrap();
                }
                if depth >= 2 {
                    history.pack(&[DEVICE]).await.unwrap();
                }
            }
            (read_all(&history, page_size).await, sent)
        });
        prop_assert!(read.is_sorted_by_key(Record::key));
        let distinct = Vec::from_iter((0..sent.len()).filter(|at| !sent[..*at].contains(&sent[*at])).map(|at| sent[at].clone()));
        prop_assert_eq!(facts(&read), facts(&distinct));
        for key in distinct.iter().chain(&read).map(Record::key) {
            let [read, sent] = [&read, &distinct].map(|all| Vec::from_iter(all.iter().filter(|record| record.key() == key)));
            prop_assert!(sent.len() > 1 || read == sent);
        }
    }
}

#[tokio::test]
async fn the_cursor_moves_with_the_flush_and_old_or_removed_data_goes() {
    let directory = tempfile::tempdir().unwrap();
    let at = |time_ms| Record { time_ms, ..Record::default() };
    let (history, _) = open(&directory).await;
    for position in 0..3 {
        history.append(&block(position, &[at(position as i64)])).unwrap();
        if position < 2 {
            history.flush().await.unwrap();
        }
    }
    history.close().await;

    let (history, position) = open(&directory).await;
    assert_eq!((position, read_all(&history, 9).await), (2, vec![at(0), at(1)]));
    history.prune(1).await.unwrap();
    assert_eq!(read_all(&history, 9).await, [at(1)]);
    let removal = Entry { device: DEVICE, received_ms: 0, change: Change::DeviceRemoved };
    history.append(&Block { after: 2, entries: vec![removal] }).unwrap();
    history.flush().await.unwrap();
    assert_eq!(read_all(&history, 9).await, []);
}

#[tokio::test]
async fn packing_goes_in_steps_until_it_has_caught_up_with_a_device() {
    let record = |time_ms: i64, text_bytes: usize| Record {
        time_ms,
        values: vec![("a".into(), Value::Text(format!("{time_ms:text_bytes$}")))],
        ..Record::default()
    };
    // One fills its chunks with records, and the other with bytes.
    for (count, text_bytes, steps) in [(20_000, 1, 5), (3_000, 2_000, 4)] {
        let directory = tempfile::tempdir().unwrap();
        let (history, _) = open(&directory).await;
        let sent = Vec::from_iter((0..count).map(|time_ms| record(time_ms, text_bytes)));
        history.append(&block(0, &sent)).unwrap();
        history.flush().await.unwrap();
        assert_eq!(history.due_for_packing().await.unwrap(), [DEVICE]);

        for _ in 1..steps {
            assert_eq!(history.pack(&[DEVICE]).await.unwrap(), [DEVICE]);
        }
        assert!(history.pack(&[DEVICE]).await.unwrap().is_empty());
        assert!(history.due_for_packing().await.unwrap().is_empty());
        assert_eq!(read_all(&history, 5_000).await, sent);
    }
}
