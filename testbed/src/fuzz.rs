//! Seeded fuzzing: good inputs, spoilt at random.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const USUAL_CASES: usize = 3_000;
/// With bars between.
const AWKWARD: &str = "0|-0|-1|1e308|-1e308|1e-320|1e999|NaN|inf|0.5|255|4294967296|9007199254740993|\
    9223372036854775807|-9223372036854775808|18446744073709551615|99999999999999999999999|null|true|[]|{}|\"\"|\
    [[]]|é|😀|İ|ß|٣|\u{a0}|\u{feff}|\0|\r|\n|\t| |\"|'|\\|\\ud800|\\u0000|,|;|.|:|/|-|+|#|*|%|%s|$|=|<|>|&|{|}|\
    [|]|(|)|9999-12-31T23:59:60+23:59|0000-01-01|-009999-01-01T00:00:00Z|31.02.2026|24:00|PM|Z";

/// Fails if `read` panics. It says whether it took the input, which it must for every seed and not for all else.
/// `MUSTER_FUZZ_CASES` makes a longer run.
#[track_caller]
pub fn fuzz(seeds: &[impl AsRef<[u8]>], read: impl Fn(&[u8]) -> bool) {
    let seeds = Vec::from_iter(seeds.iter().map(AsRef::as_ref));
    let is_taken = |input: &[u8]| {
        let outcome = catch_unwind(AssertUnwindSafe(|| read(input)));
        assert!(outcome.is_ok(), "it panicked on \"{}\"", input.escape_ascii());
        outcome.unwrap_or_default()
    };
    for seed in &seeds {
        assert!(is_taken(seed), "it refuses the seed \"{}\"", seed.escape_ascii());
    }
    let cases = std::env::var("MUSTER_FUZZ_CASES").ok().and_then(|cases| cases.parse().ok());
    let (cases, awkward) = (cases.unwrap_or(USUAL_CASES), Vec::from_iter(AWKWARD.split('|')));
    let (mut random, mut taken) = (StdRng::seed_from_u64(1), 0);
    for seed in seeds.iter().cycle().take(cases) {
        let mut input = seed.to_vec();
        for _ in 0..random.random_range(1..=4) {
            let other = seeds.choose(&mut random).copied().unwrap_or_default();
            let piece = match random.random_range(0..8) {
                0 => Vec::new(),
                1 => vec![random.random()],
                2 | 3 => other[some_of(other, &mut random)].repeat(random.random_range(1..=3)),
                _ => awkward.choose(&mut random).copied().unwrap_or_default().into(),
            };
            input.splice(some_of(&input, &mut random), piece);
        }
        taken += usize::from(is_taken(&input));
    }
    assert!(0 < taken && taken < cases, "it took {taken} of {cases} spoilt inputs");
}

/// The same for a reader of text.
#[track_caller]
pub fn fuzz_text(seeds: &[&str], read: impl Fn(&str) -> bool) {
    fuzz(seeds, |input| read(&String::from_utf8_lossy(input)));
}

/// Mostly a whole word or number, which keeps the input's form.
fn some_of(bytes: &[u8], random: &mut StdRng) -> std::ops::Range<usize> {
    let at = random.random_range(0..=bytes.len());
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'.';
    match random.random_range(0..6) {
        0 => at..at,
        1 => at..bytes.len().min(at + random.random_range(1..40)),
        _ => {
            let before = bytes[..at].iter().rev().take_while(in_word).count();
            at - before..at + bytes[at..].iter().take_while(in_word).count()
        }
    }
}
