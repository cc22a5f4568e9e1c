//! An MQTT 3.1.1 client that does only what a test tells it to, and sees every packet.

use std::{collections::VecDeque, net::SocketAddr, num::NonZeroU16};

use futures_util::{SinkExt, StreamExt};
use rmqtt_codec::{
    types::{Publish, QoS},
    v3::{Codec, Connect, ConnectAckReason, LastWill, Packet, SubscribeReturnCode},
};
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

use super::{Api, Json, PATIENCE, json, until};

#[derive(Clone, Default)]
pub struct Login {
    pub username: String,
    pub password: String,
    pub secret: String,
    pub client_id: String,
    /// Its topic and payload.
    pub will: Option<(String, String)>,
    pub keeps_session: bool,
}

pub struct Device {
    /// Behind an external broker a PUBACK says nothing of Muster, so a report waits for its count to rise.
    pub muster: Option<Api>,
    /// The topics of the retained messages that it has been sent.
    pub retained: Vec<String>,
    link: Framed<TcpStream, Codec>,
    login: Login,
    last_id: NonZeroU16,
    inbox: VecDeque<(String, Json)>,
}

impl From<Json> for Login {
    fn from(issued: Json) -> Self {
        let [username, password, secret] =
            ["username", "password", "secret"].map(|key| issued[key].as_str().unwrap().to_owned());
        Self { client_id: username.clone(), username, password, secret, ..Self::default() }
    }
}

impl Login {
    pub fn topic(&self, suffix: &str) -> String {
        format!("iot/{}/{suffix}", self.username.replacen('.', "/", 1))
    }
}

impl Device {
    /// `None` if it is refused.
    pub async fn connect(broker: SocketAddr, login: &Login) -> Option<Self> {
        let stream = TcpStream::connect(broker).await.ok()?;
        stream.set_nodelay(true).ok()?;
        let link = Framed::new(stream, Codec::new(8 << 20));
        let mut device = Self {
            muster: None,
            retained: Vec::new(),
            link,
            login: login.clone(),
            last_id: NonZeroU16::MIN,
            inbox: VecDeque::new(),
        };
        let will = |(topic, message): (String, String)| LastWill {
            qos: QoS::AtLeastOnce,
            retain: false,
            topic: topic.into(),
            message: message.into(),
        };
        let connect = Connect {
            clean_session: !login.keeps_session,
            keep_alive: 600,
            last_will: login.will.clone().map(will),
            client_id: login.client_id.clone().into(),
            username: Some(login.username.clone().into()),
            password: Some(login.password.clone().into()),
            ..Connect::default()
        };
        device.link.send(Packet::Connect(connect.into())).await.ok()?;
        matches!(device.packet().await?, Packet::ConnectAck(ack) if ack.return_code == ConnectAckReason::ConnectionAccepted).then_some(device)
    }

    pub async fn subscribe(&mut self, filter: &str) -> bool {
        self.try_subscribe(filter).await.is_some()
    }

    pub async fn try_subscribe(&mut self, filter: &str) -> Option<()> {
        let subscribe = Packet::Subscribe {
            packet_id: self.next_id(),
            topic_filters: vec![(filter.into(), QoS::AtLeastOnce)],
        };
        self.link.send(subscribe).await.ok()?;
        matches!(self.answer().await, Some(Packet::SubscribeAck { status, .. }) if status != [SubscribeReturnCode::Failure]).then_some(())
    }

    /// Does not wait for an answer. False if the connection has ended.
    pub async fn send(
        &mut self,
        topic: &str,
        payload: impl ToString,
        qos: QoS,
        retain: bool,
    ) -> bool {
        let packet_id = (qos != QoS::AtMostOnce).then(|| self.next_id());
        let publish = Publish {
            dup: false,
            retain,
            qos,
            topic: topic.into(),
            packet_id,
            payload: payload.to_string().into(),
            properties: None,
        };
        self.link.send(Packet::Publish(publish.into())).await.is_ok()
    }

    /// False if the connection ends first.
    pub async fn is_acknowledged(&mut self) -> bool {
        matches!(self.answer().await, Some(Packet::PublishAck { .. }))
    }

    /// With QoS 1, to one of its own topics. True if the PUBACK came.
    pub async fn publish(&mut self, suffix: &str, payload: impl ToString) -> bool {
        self.send(&self.login.topic(suffix), payload, QoS::AtLeastOnce, false).await
            && self.is_acknowledged().await
    }

    pub async fn report(&mut self, payload: impl ToString) {
        let settled = async |muster: &Api| muster.metric("muster_messages_total").await;
        let Some(muster) = self.muster.clone() else {
            return assert!(self.publish("data/report", payload).await, "no PUBACK");
        };
        let before = settled(&muster).await;
        assert!(self.publish("data/report", payload).await, "no PUBACK");
        until(true, async || settled(&muster).await > before).await;
    }

    /// Answers a command, and returns when Muster has the answer.
    pub async fn reply(&mut self, payload: Json) {
        assert!(self.publish("cmd/reply", payload).await, "no PUBACK");
        if self.muster.is_some() {
            self.report(json!({"records": []})).await;
        }
    }

    /// Reports, and returns what comes on `data/reply`.
    pub async fn ask(&mut self, payload: impl ToString) -> Json {
        self.report(payload).await;
        self.next_on("data/reply").await
    }

    pub async fn command(&mut self) -> Json {
        self.next_on("cmd/set").await
    }

    /// All that the server has sent and the test has not read. A reply queues behind it, and marks its end.
    pub async fn unread(&mut self) -> Vec<Json> {
        self.report(json!({"id": "end", "records": []})).await;
        while !self.inbox.iter().any(|(_, message)| message["id"] == "end") {
            self.packet().await.unwrap();
        }
        self.inbox
            .drain(..)
            .map(|(_, message)| message)
            .filter(|message| message["id"] != "end")
            .collect()
    }

    /// How many messages have come that the test has not read.
    pub fn received(&self) -> usize {
        self.inbox.len()
    }

    pub async fn ping(&mut self) -> bool {
        self.link.send(Packet::PingRequest).await.is_ok()
            && self.answer().await == Some(Packet::PingResponse)
    }

    /// Waits for the server to end the connection, and returns what it had published to it.
    pub async fn closed(mut self) -> Vec<Json> {
        assert_eq!(self.answer().await, None);
        self.inbox.into_iter().map(|(_, message)| message).collect()
    }

    /// With its topic.
    pub async fn next_message(&mut self) -> (String, Json) {
        while self.inbox.is_empty() {
            self.packet().await.expect("the connection ended");
        }
        self.inbox.pop_front().unwrap()
    }

    pub async fn next_on(&mut self, suffix: &str) -> Json {
        self.try_next_on(suffix).await.expect("the connection ended")
    }

    /// `None` if the connection ends first.
    pub async fn try_next_on(&mut self, suffix: &str) -> Option<Json> {
        loop {
            if let Some(place) =
                self.inbox.iter().position(|(topic, _)| *topic == self.login.topic(suffix))
            {
                return Some(self.inbox.remove(place)?.1);
            }
            self.packet().await?;
        }
    }

    async fn answer(&mut self) -> Option<Packet> {
        loop {
            match self.packet().await? {
                Packet::Publish(_) => {}
                answer => return Some(answer),
            }
        }
    }

    async fn packet(&mut self) -> Option<Packet> {
        let (packet, _) = tokio::time::timeout(PATIENCE, self.link.next())
            .await
            .expect("the server sent nothing")?
            .ok()?;
        if let Packet::Publish(publish) = &packet {
            let is_own = publish.topic.starts_with("iot/") || publish.topic.starts_with("v1/");
            assert!(!(is_own && publish.retain));
            self.retained.extend(publish.retain.then(|| publish.topic.to_string()));
            self.inbox.push_back((
                publish.topic.to_string(),
                match publish.topic.ends_with("ota/chunk") {
                    true => json!(publish.payload[..]),
                    false if is_own => serde_json::from_slice(&publish.payload).unwrap(),
                    false => serde_json::from_slice(&publish.payload)
                        .unwrap_or_else(|_| json!(str::from_utf8(&publish.payload).unwrap())),
                },
            ));
            if let Some(packet_id) = publish.packet_id {
                self.link.send(Packet::PublishAck { packet_id }).await.ok()?;
            }
        }
        Some(packet)
    }

    fn next_id(&mut self) -> NonZeroU16 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(NonZeroU16::MIN);
        self.last_id
    }
}
