use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use sha2::{Digest, Sha256};

/// Luck that can be asked for again: the same dice and the same name always give the same throw.
#[derive(Debug, Clone, Copy)]
pub struct Dice(u64);

impl Dice {
    pub fn of_twin(seed: u64, user_id: &str) -> Self {
        let digest =
            Sha256::new().chain_update(seed.to_le_bytes()).chain_update(user_id).finalize();
        Self(digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Other dice for each number, such as a tick's.
    pub fn at(self, number: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(self.0 ^ number).random())
    }

    /// Other dice for each name.
    pub fn named(self, name: &str) -> Self {
        self.at(name.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(257) ^ u64::from(byte)))
    }

    /// From `least` up to, and not including, `most`.
    pub fn between(self, name: &str, least: f64, most: f64) -> f64 {
        let share = (self.named(name).0 >> 11) as f64 / (1_u64 << 53) as f64;
        least + (most - least) * share
    }

    pub fn chance(self, name: &str, probability: f64) -> bool {
        self.between(name, 0.0, 1.0) < probability
    }

    /// From -1 to 1, and smooth: it takes a new direction at each whole `position`.
    pub fn wander(self, position: f64) -> f64 {
        let (knot, past) = (position.floor() as i64, position - position.floor());
        let [from, to] = [knot, knot + 1].map(|knot| self.at(knot as u64).between("", -1.0, 1.0));
        from + (to - from) * past * past * (3.0 - 2.0 * past)
    }
}
