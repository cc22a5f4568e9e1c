use std::collections::BTreeMap;

use muster_model::{
    Value,
    record::{Change, DesiredPatch, Entry, Freshness, Record, Wish},
    shadow::Shadow,
};
use proptest::prelude::*;

type Values = Vec<(String, Value)>;

/// Which change to make, and the values, number and flag to make it from.
type Step = (i32, Values, i64, bool);

const NAMES: [&str; 3] = ["a", "b", "c"];

fn values() -> impl Strategy<Value = Values> {
    prop::collection::btree_map(0..3_usize, 0..3_i64, 1..3).prop_map(|values| {
        values.into_iter().map(|(name, value)| (NAMES[name].into(), Value::Int(value))).collect()
    })
}

fn reported(time_ms: i64, values: Values, freshness: Freshness) -> Change {
    Change::Reported { record: Record { time_ms, values, ..Record::default() }, freshness }
}

/// A journal in which an entry arrives every 10 ms, and each command is named after its place.
fn journal() -> impl Strategy<Value = Vec<Entry>> {
    prop::collection::vec((0..6, values(), 0..400_i64, any::<bool>()), 0..40).prop_map(|steps| {
        let entry = |(place, (kind, values, number, flag)): (i64, Step)| {
            let received_ms = place * 10;
            let patch = |set, withdrawn| DesiredPatch {
                command: place.to_string(),
                expires_ms: Some(received_ms + 1 + number),
                set,
                withdrawn,
            };
            let change = match kind {
                0 | 1 => reported(
                    number,
                    values,
                    if flag { Freshness::Current } else { Freshness::Late },
                ),
                2 | 3 => Change::Desired(patch(
                    values
                        .into_iter()
                        .map(|(property, value)| Wish { property, value, persistent: flag })
                        .collect(),
                    vec![],
                )),
                4 => Change::Desired(patch(
                    vec![],
                    values.into_iter().map(|(name, _)| name).collect(),
                )),
                _ => Change::DesiredRefused { command: (number / 10).to_string() },
            };
            Entry { device: 1, received_ms, change }
        };
        (0..).zip(steps).map(entry).collect()
    })
}

fn fold(mut shadow: Shadow, entries: &[Entry]) -> Shadow {
    for (position, entry) in (1..).zip(entries) {
        shadow.apply(position, entry);
    }
    shadow
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn the_newest_reading_wins_in_any_order_of_arrival(
        readings in prop::collection::btree_map(0..1000_i64, values(), 0..20).prop_map(Vec::from_iter).prop_shuffle()
    ) {
        let entry = |(time_ms, values): (i64, _)| Entry { device: 1, received_ms: 1000, change: reported(time_ms, values, Freshness::Late) };
        let shadow = fold(Shadow::default(), &readings.iter().cloned().map(entry).collect::<Vec<_>>());
        let newest: BTreeMap<String, Value> = BTreeMap::from_iter(readings).into_values().flatten().collect();
        prop_assert_eq!(shadow.reported.into_iter().map(|(name, held)| (name, held.value)).collect::<BTreeMap<_, _>>(), newest);
    }

    #[test]
    fn a_replay_over_any_checkpoint_gives_the_same_shadow(entries in journal(), cut in any::<prop::sample::Index>()) {
        let checkpoint = fold(Shadow::default(), &entries[..cut.index(entries.len() + 1)]);
        let restored = serde_json::from_value(serde_json::json!(checkpoint)).unwrap();
        prop_assert_eq!(fold(restored, &entries), fold(Shadow::default(), &entries));
    }

    #[test]
    fn the_version_rises_with_each_change(entries in journal()) {
        let mut shadow = Shadow::default();
        for (position, entry) in (1..).zip(&entries) {
            let before = shadow.clone();
            shadow.apply(position, entry);
            prop_assert!(shadow == before || shadow.version > before.version);
        }
    }

    #[test]
    fn every_command_ends_in_exactly_one_entry(mut entries in journal()) {
        entries.push(Entry { device: 1, received_ms: 10_000, change: Change::DesiredExpired });
        let (mut shadow, mut ended_at) = (Shadow::default(), BTreeMap::new());
        for (position, entry) in (1..).zip(&entries) {
            for (command, status) in shadow.apply(position, entry) {
                prop_assert!(!status.is_open());
                prop_assert_eq!(*ended_at.entry(command).or_insert(position), position);
            }
        }
        for entry in &entries {
            if let Change::Desired(patch) = &entry.change {
                prop_assert_eq!(ended_at.contains_key(&patch.command), !patch.set.is_empty());
            }
        }
    }
}
