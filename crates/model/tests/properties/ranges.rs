use std::collections::BTreeSet;

use muster_model::{RangeSet, stream::Stream};
use proptest::prelude::*;

fn pairs() -> impl Strategy<Value = Vec<[u64; 2]>> {
    prop::collection::vec(
        (1..80_u64, 0..12_u64).prop_map(|(from, length)| [from, from + length - 1]),
        0..10,
    )
}

fn listed(pairs: &[[u64; 2]]) -> BTreeSet<u64> {
    pairs.iter().flat_map(|[from, to]| *from..=*to).collect()
}

fn members(set: &RangeSet) -> BTreeSet<u64> {
    set.ranges().flatten().collect()
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_range_set_behaves_as_a_set_of_numbers(a in pairs(), b in pairs()) {
        let (left, right) = (RangeSet::from(a.clone()), RangeSet::from(b.clone()));
        let (mut union, mut difference) = (left.clone(), left.clone());
        union.add(&right);
        difference.subtract(&right);
        prop_assert_eq!(members(&union), &listed(&a) | &listed(&b));
        prop_assert_eq!(members(&difference), &listed(&a) - &listed(&b));
        prop_assert_eq!(members(&left.intersection(&right)), &listed(&a) & &listed(&b));
        prop_assert_eq!(left.highest(), listed(&a).last().copied());
    }

    #[test]
    fn a_set_has_one_written_form(given in pairs()) {
        let set = RangeSet::from(given);
        let written: Vec<[u64; 2]> = serde_json::from_value(serde_json::json!(set)).unwrap();
        prop_assert!(written.windows(2).all(|pair| pair[0][1] + 1 < pair[1][0]));
        prop_assert_eq!(RangeSet::from(written), set);
    }

    #[test]
    fn each_seq_has_the_first_state_that_applies(sets in [pairs(), pairs(), pairs(), pairs()], accepted in 0..100_u64) {
        let mut stream = Stream::default();
        let [committed, rejected, lost, queued] = sets.clone().map(RangeSet::from);
        (stream.committed, stream.rejected, stream.lost) = (committed, rejected, lost);
        stream.observe(accepted, queued, 1);
        let account = stream.account("g".into());
        let states = [&account.committed, &account.rejected, &account.lost, &account.queued, &account.unexplained];
        prop_assert!(account.accepted >= accepted);
        for seq in 1..=account.accepted {
            let expected = sets.iter().position(|set| listed(set).contains(&seq)).unwrap_or(4);
            let found: Vec<usize> = (0..5).filter(|state| states[*state].contains(seq)).collect();
            prop_assert_eq!(found, [expected]);
        }
    }
}
