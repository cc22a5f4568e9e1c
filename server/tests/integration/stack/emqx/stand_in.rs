//! As much of EMQX 5 as Muster touches. It calls the hooks as the shipped settings tell it to, and
//! where EMQX would have no verdict it allows, as EMQX does out of the box.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use axum::{
    Router,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    routing::{delete, get},
};
use futures_util::{SinkExt, StreamExt};
use headers::{Authorization, HeaderMapExt};
use rumqttc::v5::mqttbytes::{
    QoS,
    v5::{
        Codec, ConnAck, ConnectReturnCode, Packet, PingResp, PubAck, Publish, SubAck,
        SubscribeReasonCode,
    },
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::broadcast,
};
use tokio_util::codec::Framed;

use crate::{harness::*, stack::client};

pub const SECRET: &str = "a-secret-of-some-length";
const SETTINGS: &str = include_str!("../../../../../deploy/emqx/emqx.conf");

#[derive(Clone)]
pub struct Emqx {
    pub mqtt: SocketAddr,
    pub api: SocketAddr,
    muster: Arc<OnceLock<SocketAddr>>,
    messages: broadcast::Sender<Publish>,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    filters: Vec<String>,
    received: Vec<String>,
    kicked: Vec<String>,
    /// Each client id with its user name.
    admitted: Vec<[String; 2]>,
    is_api_down: bool,
}

#[derive(Clone)]
pub struct Rights {
    pub username: String,
    pub is_superuser: bool,
    pub acl: Vec<Json>,
}

impl Emqx {
    pub async fn start() -> Self {
        let [mqtt, api] = [
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
        ];
        let emqx = Self {
            mqtt: mqtt.local_addr().unwrap(),
            api: api.local_addr().unwrap(),
            muster: Arc::default(),
            messages: broadcast::Sender::new(64),
            record: Arc::default(),
        };
        tokio::spawn(
            axum::serve(
                api,
                Router::new()
                    .route("/api/v5/clients", get(list))
                    .route("/api/v5/clients/{id}", delete(kick))
                    .with_state(emqx.clone()),
            )
            .into_future(),
        );
        let accepting = emqx.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = mqtt.accept().await {
                tokio::spawn(accepting.clone().serve(stream));
            }
        });
        emqx
    }

    pub fn call_hooks_at(&self, muster: SocketAddr) {
        self.muster.set(muster).unwrap();
    }

    pub fn publish(&self, topic: &str, payload: &str) {
        self.messages.send(Publish::new(topic, QoS::AtMostOnce, payload.to_owned(), None)).unwrap();
    }

    pub fn filters(&self) -> Vec<String> {
        self.record().filters.clone()
    }

    /// The topics that Muster has published to.
    pub fn received(&self) -> Vec<String> {
        self.record().received.clone()
    }

    pub fn kicked(&self) -> Vec<String> {
        self.record().kicked.clone()
    }

    pub fn set_api_down(&self, is_down: bool) {
        self.record().is_api_down = is_down;
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// `None` is no verdict.
    async fn call(&self, hook: &str, values: Json) -> Option<Json> {
        let settings = SETTINGS
            .split_once(&format!("url = \"http://muster:8080/api/emqx/{hook}\""))
            .unwrap()
            .1;
        let between = |start: &str, end: char| {
            settings.split_once(start).unwrap().1.split(end).next().unwrap()
        };
        let fill = |pair: &str| {
            let (key, placeholder) = pair.split_once(" = ").unwrap();
            (
                key.trim().to_owned(),
                values[placeholder.trim_matches([' ', '"', '$', '{', '}'])].clone(),
            )
        };
        let body: serde_json::Map<_, _> = between("body {", '\n').split(',').map(fill).collect();
        let request = client().post(format!("http://{}/api/emqx/{hook}", self.muster.get()?));
        let reply = Reply::to(
            request
                .header(
                    "authorization",
                    between("authorization = \"", '"').replace("CHANGE-ME", SECRET),
                )
                .json(&body),
        )
        .await;
        match (reply.status, reply.header("content-type")) {
            (204, _) => Some(json!({"result": "allow"})),
            (200, "application/json") => serde_json::from_str(&reply.text)
                .ok()
                .filter(|answer: &Json| answer["result"] == "allow" || answer["result"] == "deny"),
            _ => None,
        }
    }

    pub async fn log_in(&self, clientid: &str, username: &str, password: &str) -> Option<Rights> {
        self.muster.get()?;
        let answer = self
            .call(
                "authenticate",
                json!({"clientid": clientid, "username": username, "password": password}),
            )
            .await;
        let answer = answer.expect("with no verdict, another source of accounts would decide");
        let acl = answer["acl"].as_array().cloned().unwrap_or_default();
        let is_one_of =
            |word: &Json, words: &[&str]| word.as_str().is_some_and(|word| words.contains(&word));
        let is_sound = |rule: &Json| {
            is_one_of(&rule["permission"], &["allow", "deny"])
                && is_one_of(&rule["action"], &["publish", "subscribe", "all"])
                && rule["topic"].is_string()
        };
        let is_in = answer["result"] == "allow"
            && acl.iter().all(is_sound)
            && answer.get("expire_at").is_none();
        self.record().admitted.extend(is_in.then(|| [clientid, username].map(String::from)));
        is_in.then(|| Rights {
            username: username.into(),
            is_superuser: answer["is_superuser"] == true,
            acl,
        })
    }

    pub async fn allows(
        &self,
        Rights { username, is_superuser, acl }: &Rights,
        action: &str,
        topic: &str,
    ) -> bool {
        let applies = |rule: &&Json| {
            let filter = rule["topic"].as_str().unwrap();
            (rule["action"] == action || rule["action"] == "all")
                && filter
                    .strip_prefix("eq ")
                    .map_or_else(|| matches(topic, filter), |exact| exact == topic)
        };
        match acl.iter().find(applies) {
            _ if *is_superuser => true,
            Some(rule) => rule["permission"] == "allow",
            None => {
                let answer = self.call("authorize", json!({"clientid": username, "username": username, "action": action, "topic": topic})).await;
                answer.is_none_or(|answer| answer["result"] == "allow")
            }
        }
    }

    async fn serve(self, stream: TcpStream) -> Option<()> {
        let mut link =
            Framed::new(stream, Codec { max_incoming_size: None, max_outgoing_size: None });
        let Packet::Connect(connect, _, Some(login)) = link.next().await?.ok()? else {
            return None;
        };
        let rights = self.log_in(&connect.client_id, &login.username, &login.password).await?;
        link.send(Packet::ConnAck(ConnAck {
            session_present: false,
            code: ConnectReturnCode::Success,
            properties: None,
        }))
        .await
        .ok()?;
        let (mut messages, mut filters) = (self.messages.subscribe(), Vec::<String>::new());
        loop {
            let answer = tokio::select! {
                message = messages.recv() => {
                    let message = message.ok()?;
                    filters.iter().any(|filter| matches(str::from_utf8(&message.topic).unwrap(), filter)).then_some(Packet::Publish(message))
                }
                packet = link.next() => self.answer(packet?.ok()?, &rights, &mut filters).await,
            };
            if let Some(answer) = answer {
                link.send(answer).await.ok()?;
            }
        }
    }

    async fn answer(
        &self,
        packet: Packet,
        rights: &Rights,
        filters: &mut Vec<String>,
    ) -> Option<Packet> {
        match packet {
            Packet::Subscribe(subscribe) => {
                let mut return_codes = Vec::new();
                for filter in subscribe.filters {
                    let inner = filter
                        .path
                        .strip_prefix("$share/")
                        .map_or(&*filter.path, |rest| rest.split_once('/').unwrap().1);
                    assert!(self.allows(rights, "subscribe", inner).await);
                    filters.push(inner.into());
                    return_codes.push(SubscribeReasonCode::Success(filter.qos));
                    self.record().filters.push(filter.path);
                }
                Some(Packet::SubAck(SubAck {
                    pkid: subscribe.pkid,
                    return_codes,
                    properties: None,
                }))
            }
            Packet::Publish(message) => {
                let topic = String::from_utf8(message.topic.to_vec()).unwrap();
                assert!(self.allows(rights, "publish", &topic).await);
                self.record().received.push(topic);
                (message.pkid != 0).then(|| Packet::PubAck(PubAck::new(message.pkid, None)))
            }
            Packet::PingReq(_) => Some(Packet::PingResp(PingResp)),
            _ => None,
        }
    }
}

/// As in MQTT, a leading wildcard does not match a topic that starts with `$`.
fn matches(topic: &str, filter: &str) -> bool {
    !(topic.starts_with('$') && filter.starts_with(['#', '+']))
        && rumqttc::matches(&topic.replace('$', "_"), &filter.replace('$', "_"))
}

/// The first kick finds the client, and later ones do not.
async fn kick(
    State(emqx): State<Emqx>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> (StatusCode, &'static str) {
    let mut record = emqx.record();
    if record.is_api_down {
        return (StatusCode::SERVICE_UNAVAILABLE, "");
    }
    if headers.typed_get() != Some(Authorization::basic("key", "key-secret")) {
        return (StatusCode::UNAUTHORIZED, r#"{"code": "BAD_API_KEY_OR_SECRET"}"#);
    }
    let is_gone = record.kicked.contains(&id);
    record.kicked.push(id);
    if is_gone {
        (StatusCode::NOT_FOUND, r#"{"code": "CLIENTID_NOT_FOUND"}"#)
    } else {
        (StatusCode::NO_CONTENT, "")
    }
}

async fn list(
    State(emqx): State<Emqx>,
    Query(query): Query<std::collections::HashMap<String, String>>,
) -> String {
    let admitted = emqx
        .record()
        .admitted
        .clone()
        .into_iter()
        .filter(|[_, username]| *username == query["username"]);
    json!({"data": Json::from_iter(admitted.map(|[id, username]| json!({"clientid": id, "username": username})))}).to_string()
}
