//! Random tokens. They cannot be guessed, so a fast hash is enough to store them by.

use rand::{RngExt, distr::Alphanumeric};
use sha2::{Digest, Sha256};

/// Letters and digits only, so that it is safe in a URL, a shell and a firmware's source.
pub fn token(length: usize) -> String {
    rand::rng().sample_iter(Alphanumeric).take(length).map(char::from).collect()
}

pub fn digest(token: impl AsRef<[u8]>) -> Vec<u8> {
    Sha256::digest(token).to_vec()
}

pub fn message_id() -> String {
    format!("msg_{}", token(24))
}
