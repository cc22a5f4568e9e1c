//! An owner's signature covers the product and version too, so that one image cannot pass for another.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::Deserialize;

use super::Image;

/// Written as 64 hex digits.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKey(VerifyingKey);

fn signed_text(product_key: &str, version: &str, sha256: &str) -> String {
    format!("muster-firmware\n{product_key}\n{version}\n{sha256}\n")
}

pub fn sign(key: &SigningKey, product_key: &str, version: &str, sha256: &str) -> String {
    hex::encode(key.sign(signed_text(product_key, version, sha256).as_bytes()).to_bytes())
}

/// With no keys, any image passes.
pub fn verify(keys: &[PublicKey], product_key: &str, image: &Image) -> Result<(), &'static str> {
    if keys.is_empty() {
        return Ok(());
    }
    let signature = image.signature.as_ref().ok_or("the image is not signed")?;
    let signature =
        hex::decode(signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
    let text = signed_text(product_key, &image.version, &image.sha256);
    let is_by = |PublicKey(key): &PublicKey| {
        signature.is_some_and(|signature| key.verify_strict(text.as_bytes(), &signature).is_ok())
    };
    keys.iter().any(is_by).then_some(()).ok_or("the image's signature is wrong")
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = hex::decode(text.trim()).ok().and_then(|bytes| bytes[..].try_into().ok());
        key.map(Self).ok_or("a public key is the 64 hex digits that `muster firmware key` prints")
    }
}
