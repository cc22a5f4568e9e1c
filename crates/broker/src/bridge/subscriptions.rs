//! What each of an installation's sessions is subscribed to.

use anyhow::Result;
use muster_model::topic::Uplink;
use rumqttc::{
    NetworkOptions,
    v5::mqttbytes::{
        QoS,
        v5::{Filter, RetainForwardRule},
    },
};

use super::{Bridge, Seat, connect::Connection, events, intake::WINDOW};

/// For ever: the broker keeps the session however long Muster is away.
const SESSION_SECONDS: u32 = u32::MAX;
/// Those that the leader makes here. Mappings' follow them.
pub(super) const OWN_REQUESTS: usize = 3;

fn live_only(path: String) -> Filter {
    Filter { retain_forward_rule: RetainForwardRule::Never, ..Filter::new(path, QoS::AtLeastOnce) }
}

impl Bridge {
    /// Also returns whether it takes reports as a member of the group.
    pub(super) async fn subscribe(
        &self,
        is_mosquitto: bool,
        wants_to_share: bool,
    ) -> Result<(Connection, bool)> {
        let connection = self.resume_session().await?;
        if !matches!(self.seat, Seat::Leader { .. }) {
            let filter = self.spelled(Uplink::Report, true);
            match wants_to_share {
                true => connection.client.try_subscribe_many([live_only(filter)])?,
                false => connection.client.try_unsubscribe(filter)?,
            }
            return Ok((connection, wants_to_share));
        }
        let can_share = connection
            .granted
            .as_ref()
            .is_none_or(|granted| granted.shared_subscription_available != Some(0));
        // Mosquitto forgets a shared subscription when it restarts, and then drops what devices send until Muster is back.
        let is_shared = |channel| {
            can_share
                && self
                    .settings
                    .shared
                    .unwrap_or(!is_mosquitto || wants_to_share && channel == Uplink::Report)
        };
        // Also in a session that the broker has kept, since it may have kept only the messages.
        // Only the first request must be granted.
        for channels in [&Uplink::BASIC[..], &Uplink::FIRMWARE] {
            let filters = channels
                .iter()
                .map(|channel| live_only(self.spelled(*channel, is_shared(*channel))));
            connection.client.try_subscribe_many(filters)?;
        }
        connection.client.try_subscribe_many(events::FILTERS.map(String::from).map(live_only))?;
        if connection.has_session && can_share {
            for channel in Uplink::ALL {
                connection.client.try_unsubscribe(self.spelled(channel, !is_shared(channel)))?;
            }
        }
        Ok((connection, is_shared(Uplink::Report)))
    }

    async fn resume_session(&self) -> Result<Connection> {
        let ending = match self.seat {
            Seat::Leader { .. } => String::new(),
            Seat::Follower { slot } | Seat::Vacated { slot } => format!("-{slot}"),
        };
        let mut options =
            self.settings.options(&format!("muster-{}-in{ending}", self.installation))?;
        options.set_clean_start(false).set_session_expiry_interval(Some(SESSION_SECONDS));
        // Nagle's algorithm stays on, which lets acknowledgements share TCP packets.
        options
            .set_manual_acks(true)
            .set_receive_maximum(Some(WINDOW))
            .set_network_options(NetworkOptions::new());
        let connection = Connection::open(options).await?;
        if !connection.has_session && self.status.borrow().session > 0 {
            tracing::warn!(
                "the broker has lost Muster's session, and with it any messages that it was keeping"
            );
        }
        Ok(connection)
    }

    fn spelled(&self, channel: Uplink, is_shared: bool) -> String {
        let group =
            if is_shared { format!("$share/muster-{}/", self.installation) } else { String::new() };
        format!("{group}{}", channel.filter())
    }
}
