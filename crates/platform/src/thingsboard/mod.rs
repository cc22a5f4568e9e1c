//! ThingsBoard's device API. What comes up is put into Muster's own form, and then goes the way of any other message.

mod attributes;
mod children;
mod downlink;
mod readings;

use bytes::Bytes;
use muster_model::{
    Json, ProblemKind,
    ack::{Acknowledgement, Failure},
    excerpt,
    message::parse_json,
    thingsboard::{self, AttributeRequest, Publication, Sender, Topic, child_named},
};
use muster_store::{
    On, commands,
    devices::{self, DeviceRow},
};
use serde_json::json;

use crate::{
    Platform, Reporter, Result,
    commit::{Reply, Work},
    ingest::Prepared,
    registry::Known,
    secrets,
};

/// What a message comes to.
pub(crate) enum Meaning {
    /// At least one. This and the next are in Muster's form.
    Reports(Vec<Bytes>),
    Reply(Bytes),
    Answer(Publication),
    /// With the answer, if the device waits for one.
    Refused(Failure, Option<Publication>),
    Nothing,
}

impl From<Failure> for Meaning {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure, None)
    }
}

pub(crate) fn access_token_hash(token: &str) -> String {
    hex::encode(secrets::digest(token))
}

/// Whether the device has a token, or its gateway has.
pub(crate) async fn is_spoken_by(on: impl Into<On<'_>>, device: &DeviceRow) -> Result<bool> {
    Ok(match device.via_id.filter(|_| device.access_token_hash.is_none()) {
        Some(gateway) => {
            devices::by_id(on, gateway).await?.is_some_and(|row| row.access_token_hash.is_some())
        }
        None => device.access_token_hash.is_some(),
    })
}

impl Platform {
    pub(crate) async fn check_token(&self, token: &str) -> Result<Known> {
        let device = match devices::by_token(&self.db, &access_token_hash(token)).await? {
            Some(id) => self.registry.by_id(id).await?,
            None => None,
        };
        let unknown = || ProblemKind::Unauthenticated.because("no device has this access token");
        let device = device.ok_or_else(unknown)?;
        let cause = match () {
            _ if device.row.disabled => "is disabled",
            _ if device.product.model.require_signature => {
                "has a product that requires a signed password"
            }
            _ => return Ok(device),
        };
        Err(ProblemKind::Forbidden.because(format!("the device {} {cause}", device.address()?)))
    }

    pub async fn reporter_by_token(&self, token: &str) -> Result<Reporter> {
        self.check_token(token).await.map(Reporter)
    }

    /// Telemetry or, without `has_times`, attributes. Returns after the commit.
    pub async fn report_as_thingsboard(
        &self,
        reporter: &Reporter,
        payload: Bytes,
        has_times: bool,
    ) -> Result<Acknowledgement> {
        let topic = if has_times {
            Topic::Telemetry(Sender::Device)
        } else {
            Topic::Attributes(Sender::Device)
        };
        match self.understand(&reporter.0, topic, &payload).await? {
            Meaning::Reports(mut reports) => {
                let first = self.report(reporter, reports.remove(0)).await?;
                self.commit_rest(&reporter.0, reports).await.map(|()| first)
            }
            Meaning::Refused(failure, _) => {
                self.keep_refusal(&reporter.0, payload, failure.clone()).await?;
                Ok(Acknowledgement { error: Some(failure), ..Acknowledgement::default() })
            }
            Meaning::Reply(_) | Meaning::Answer(_) | Meaning::Nothing => {
                Ok(Acknowledgement::default())
            }
        }
    }

    /// The batches after a message's first, which has paid for them all from the tenant's quota.
    pub(crate) async fn commit_rest(&self, device: &Known, reports: Vec<Bytes>) -> Result<()> {
        for report in reports {
            let room = self.queue.reserve(report.len()).await?;
            let prepared = self.prepare_report(device.clone(), report, self.clock.now_ms()).await?;
            room.commit(Work::Report(prepared), Reply::OverMqtt).await?;
        }
        Ok(())
    }

    /// For what has no form of Muster's, and so cannot be processed again.
    pub(crate) async fn keep_refusal(
        &self,
        device: &Known,
        payload: Bytes,
        failure: Failure,
    ) -> Result<()> {
        let room = self.queue.reserve(payload.len()).await?;
        let refusal =
            Prepared::refused(device.clone(), "other", payload, self.clock.now_ms(), failure);
        room.commit(Work::Report(refusal), Reply::OverMqtt).await.map(drop)
    }

    pub(crate) async fn understand(
        &self,
        sender: &Known,
        topic: Topic<'_>,
        payload: &[u8],
    ) -> Result<Meaning> {
        match topic {
            Topic::Telemetry(kind) | Topic::Attributes(kind) => {
                let has_times = matches!(topic, Topic::Telemetry(_));
                self.translate_readings(sender, payload, kind, has_times).await
            }
            rarer => Box::pin(self.understand_request(sender, rarer, payload)).await,
        }
    }

    async fn understand_request(
        &self,
        sender: &Known,
        topic: Topic<'_>,
        payload: &[u8],
    ) -> Result<Meaning> {
        Ok(match topic {
            Topic::AttributeRequest(number) => match AttributeRequest::parse(payload) {
                Ok(request) => {
                    let attributes = self.attributes(&Reporter(sender.clone()), &request).await;
                    Meaning::Answer(thingsboard::attribute_answer(number, attributes))
                }
                Err(failure) => failure.into(),
            },
            Topic::CallReply(number) => {
                let answer =
                    parse_json(payload).unwrap_or_else(|_| String::from_utf8_lossy(payload).into());
                self.translate_reply(sender, number, answer).await?
            }
            Topic::Call(number) => {
                let method = parse_json(payload).unwrap_or_default()["method"].clone();
                if method == "getSessionLimits" {
                    return Ok(Meaning::Answer(thingsboard::call_answer(
                        number,
                        thingsboard::session_limits(),
                    )));
                }
                let failure = unsupported("calls from a device to the server");
                let answer = thingsboard::call_answer(number, json!({"error": failure.message}));
                Meaning::Refused(failure, Some(answer))
            }
            Topic::Unsupported(what) => unsupported(what).into(),
            of_child => match child_named(payload) {
                Ok(request) => {
                    let nothing = thingsboard::child_attribute_answer(&request, Default::default());
                    match self.understand_gateway(sender, of_child, request).await? {
                        Meaning::Refused(failure, _)
                            if of_child == Topic::ChildAttributeRequest =>
                        {
                            Meaning::Refused(failure, Some(nothing))
                        }
                        meaning => meaning,
                    }
                }
                Err(failure) => failure.into(),
            },
        })
    }

    async fn translate_reply(&self, device: &Known, number: &str, answer: Json) -> Result<Meaning> {
        let calls = commands::open_calls(&self.db, device.id()).await?;
        let Some(call) =
            calls.iter().find(|call| number.parse() == Ok(thingsboard::call_number(&call.id)))
        else {
            let cause = format!("the device has no open call {}", excerpt(number));
            return Ok(Failure::permanent("unknown_command", cause).into());
        };
        let mut reply = thingsboard::reply(&call.id, answer);
        (reply["productKey"], reply["deviceId"]) =
            (json!(device.row.product_key), json!(device.row.name));
        Ok(Meaning::Reply(reply.to_string().into()))
    }
}

fn unsupported(what: &str) -> Failure {
    Failure::permanent("unsupported", format!("Muster does not support {what}"))
}
