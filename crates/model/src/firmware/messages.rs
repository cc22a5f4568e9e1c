//! What goes over the `ota/` topics.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::checked_version;
use crate::{DeviceAddress, Json, ack::Failure, excerpt, limits, message};

/// On `ota/offer`. With no image it takes the offer back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub id: String,
    /// With `device_id`, only in what goes to a gateway for its child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(flatten)]
    pub image: Option<Image>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancel: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub version: String,
    pub size: u64,
    pub sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// A gateway with no HTTP port gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Of the link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Downloading,
    Verifying,
    Installing,
    Succeeded,
    Failed,
}

/// On `ota/status`. A version alone says that the device has started, and is not updating.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    /// What is running now.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "text_or_whole_number")]
    pub version: Option<String>,
    /// The offer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// On `ota/get`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChunkRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub product_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    pub id: String,
    pub offset: u64,
    pub length: u64,
}

/// On `ota/chunk`: the first 8 bytes of the image's SHA-256, the offset in 8 big-endian bytes, and the data.
pub struct Chunk;

/// Many firmwares count their builds. A fraction is refused, since 1.10 would read as 1.1.
fn text_or_whole_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Json::deserialize(input)? {
        Json::Null => Ok(None),
        Json::String(text) => Ok(Some(text)),
        Json::Number(number) if number.is_u64() => Ok(Some(number.to_string())),
        _ => Err(serde::de::Error::custom("version must be text")),
    }
}

fn read<T: DeserializeOwned>(what: &str, payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_value(message::parse_object(payload)?.into()).map_err(|cause| {
        let cause: String = cause.to_string().chars().take(limits::LABEL_CHARS).collect();
        Failure::invalid(format!("{what} could not be read: {cause}"))
    })
}

impl Offer {
    /// The child that it is for.
    pub fn child(&self) -> Option<DeviceAddress> {
        DeviceAddress::new(self.product_key.as_ref()?, self.device_id.as_ref()?).ok()
    }
}

impl Status {
    pub fn running(version: &str) -> Self {
        Self { version: Some(version.into()), ..Self::default() }
    }

    pub fn at(id: &str, stage: Stage) -> Self {
        Self { id: Some(id.into()), state: Some(stage), ..Self::default() }
    }

    pub fn downloading(id: &str, percent: u64) -> Self {
        Self { percent: Some(percent as f64), ..Self::at(id, Stage::Downloading) }
    }

    pub fn failed(id: &str, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::at(id, Stage::Failed) }
    }

    /// As a gateway sends it.
    pub fn of(self, child: &DeviceAddress) -> Self {
        let (product_key, device_id) = (child.product_key().into(), child.name().into());
        Self { product_key: Some(product_key), device_id: Some(device_id), ..self }
    }

    pub fn parse(payload: &[u8]) -> Result<Self, Failure> {
        let status: Self = read("the status", payload)?;
        let version = status.version.as_deref().map(checked_version).transpose();
        let version = version.map_err(|problem| Failure::invalid(problem.message))?;
        if status.id.is_some() != status.state.is_some() || version.is_none() && status.id.is_none()
        {
            return Err(Failure::invalid("a status has a version, or an offer's id and a state"));
        }
        if let Some(id) = status.id.as_ref().filter(|id| id.len() > limits::NAME_CHARS) {
            return Err(Failure::invalid(format!("{} is not an offer's id", excerpt(id))));
        }
        let reason = status.reason.map(|text| text.chars().take(limits::REASON_CHARS).collect());
        Ok(Self { version, reason, ..status })
    }
}

impl ChunkRequest {
    pub fn parse(payload: &[u8]) -> Result<Self, Failure> {
        let request: Self = read("the request", payload)?;
        if !(1..=limits::CHUNK_BYTES).contains(&request.length) {
            let most = limits::CHUNK_BYTES;
            return Err(Failure::invalid(format!("length must be from 1 to {most}")));
        }
        Ok(request)
    }
}

impl Chunk {
    pub fn header(sha256: &str, offset: u64) -> Vec<u8> {
        let mut header = hex::decode(sha256).unwrap_or_default();
        header.resize(8, 0);
        header.extend(offset.to_be_bytes());
        header
    }

    /// `None` if the payload is of another image or another place.
    pub fn data<'a>(payload: &'a [u8], sha256: &str, offset: u64) -> Option<&'a [u8]> {
        payload.strip_prefix(&Self::header(sha256, offset)[..]).filter(|data| !data.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_read_as_firmware_writes_it_or_refused_with_the_cause() {
        let parse = |text: &str| Status::parse(text.as_bytes()).map_err(|failure| failure.message);
        assert_eq!(parse(r#"{"version": " 1.2 ", "board": 3}"#), Ok(Status::running("1.2")));
        assert_eq!(parse(r#"{"version": 17}"#), Ok(Status::running("17")));
        for (text, cause) in [
            (r#"{"version": 1.10}"#, "must be text"),
            (r#"{"version": "a\nb"}"#, "one line"),
            (r#"{"state": "failed"}"#, "an offer's id and a state"),
            (r#"{"id": "1-1", "state": "done"}"#, "`downloading`"),
            ("{}", "has a version"),
        ] {
            assert!(parse(text).is_err_and(|message| message.contains(cause)), "{text}");
        }
    }

    #[test]
    fn a_cancellation_has_no_image() {
        let offer: Offer = serde_json::from_str(r#"{"id": "1-1", "cancel": true}"#).unwrap();
        assert!(offer.cancel && offer.image.is_none());
    }
}
