//! Signed device passwords: `{timestamp}:{hex(HMAC-SHA256(secret, deviceName + timestamp))}`.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::{limits, time};

pub fn sign(secret: &str, device_name: &str, timestamp_ms: i64) -> Option<String> {
    let digest = mac(secret, device_name, &timestamp_ms.to_string())?.finalize().into_bytes();
    Some(format!("{timestamp_ms}:{}", hex::encode(digest)))
}

/// The fixed password that goes with a secret. Muster keeps only its hash, and can work it out
/// again to repair a broker's accounts. No signed password has this text under its HMAC.
pub fn fixed_password(secret: &str) -> Option<String> {
    let digest = mac(secret, "", "fixed password")?.finalize().into_bytes();
    Some(hex::encode(digest.get(..16)?))
}

pub fn verify(
    secret: &str,
    device_name: &str,
    password: &str,
    now_ms: i64,
) -> Result<(), &'static str> {
    const WRONG: &str = "the signature is wrong";
    let (timestamp, digest) = password.split_once(':').ok_or(WRONG)?;
    let digest = hex::decode(digest).map_err(|_| WRONG)?;
    mac(secret, device_name, timestamp).ok_or(WRONG)?.verify_slice(&digest).map_err(|_| WRONG)?;
    let signed_ms = timestamp.parse().map(time::integer_to_ms).map_err(|_| WRONG)?;
    if signed_ms.abs_diff(now_ms) > limits::SIGNATURE_WINDOW_MS.unsigned_abs() {
        return Err("the signature's time is more than 15 minutes from the server's");
    }
    Ok(())
}

fn mac(secret: &str, device_name: &str, timestamp: &str) -> Option<Hmac<Sha256>> {
    let mac = Hmac::new_from_slice(secret.as_bytes()).ok()?;
    Some(mac.chain_update(device_name).chain_update(timestamp))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_704_792_012_000;

    #[test]
    fn agrees_with_openssl() {
        assert_eq!(
            sign("secret", "dev-001", NOW).unwrap(),
            format!("{NOW}:3fc5f5587f3fcce8e86e730faa5980b9e80f57a9a369ef84270e42fdf36af375")
        );
    }

    #[test]
    fn holds_for_one_device_and_fifteen_minutes() {
        let password = sign("secret", "a", NOW).unwrap();
        assert!(verify("secret", "a", &password, NOW + 900_000).is_ok());
        assert!(verify("secret", "a", &password, NOW + 900_001).is_err());
        assert!(verify("secret", "a", &password, NOW - 900_001).is_err());
        assert!(verify("secret", "b", &password, NOW).is_err());
        assert!(verify("other", "a", &password, NOW).is_err());
    }
}
