//! `cmd/reply`: a device's word on a command.

use bytes::Bytes;
use muster_model::{
    DeviceId, Json,
    ack::Failure,
    command::{CommandReply, CommandStatus},
    excerpt,
    message::parse_object,
    record::{Change, Entry},
    thing::check_free_json,
    topic::Uplink,
};
use muster_store::{Tx, commands};

use super::courier::{EMPTY_SET_PREFIX, command_of};
use crate::{Platform, Result, commit::Work, ingest::Prepared, registry::Known};

impl Platform {
    pub(crate) async fn prepare_reply(
        &self,
        sender: Known,
        payload: Bytes,
        at_ms: i64,
    ) -> Result<Work> {
        let refuse = |failure| {
            Ok(Work::Report(Prepared::refused(
                sender.clone(),
                Uplink::CommandReply.suffix(),
                payload.clone(),
                at_ms,
                failure,
            )))
        };
        let reply = match parse_reply(&payload) {
            Ok(reply) if reply.id.starts_with(EMPTY_SET_PREFIX) => return Ok(Work::Nothing),
            Ok(reply) => CommandReply { id: command_of(&reply.id).into(), ..reply },
            Err(failure) => return refuse(failure),
        };
        let device = match self.carried_by(&sender, &reply.origin).await? {
            Ok(device) => device.id(),
            Err(failure) => return refuse(failure),
        };
        if commands::by_id(&self.db, device, &reply.id).await?.is_none() {
            return refuse(Failure::permanent(
                "unknown_command",
                format!("the device has no command {}", excerpt(&reply.id)),
            ));
        }
        Ok(Work::Replied { device, reply: Box::new(reply), at_ms })
    }
}

fn parse_reply(payload: &[u8]) -> Result<CommandReply, Failure> {
    let reply: CommandReply = serde_json::from_value(Json::Object(parse_object(payload)?))
        .map_err(|cause| {
            Failure::invalid(format!("a reply needs id and ok: {}", excerpt(&cause.to_string())))
        })?;
    let parts = reply.result.iter().chain(&reply.error).try_for_each(check_free_json);
    parts.map_err(|cause| Failure::invalid(format!("the result or error {cause}")))?;
    Ok(reply)
}

/// Returns the entry that withdraws desired values which the device has refused.
pub async fn record_reply(
    tx: &mut Tx,
    device: DeviceId,
    reply: &CommandReply,
    at_ms: i64,
) -> Result<Option<Entry>> {
    commands::keep_reply(tx, reply, at_ms).await?;
    let status = if reply.ok { CommandStatus::Confirmed } else { CommandStatus::Failed };
    let was_open = commands::finish(tx, &reply.id, status, at_ms).await?;
    let change = Change::DesiredRefused { command: reply.id.clone() };
    Ok((was_open && !reply.ok).then_some(Entry { device, received_ms: at_ms, change }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_reply_causes_a_panic() {
        let seeds = [
            r#"{"id":"c.1","ok":true,"result":{"a":[1]}}"#,
            r#"{"id":"c","ok":false,"error":"é"}"#,
        ];
        muster_testbed::fuzz(&seeds, |input| super::parse_reply(input).is_ok());
    }
}
