//! librdkafka's mock cluster, read with `kcat`, behind a front that can be cut and that asks for TLS and a login.
//!
//! `MUSTER_TEST_KAFKA` names a real broker on 127.0.0.1, with no login, to take the mock's place.

use std::{net::SocketAddr, path::PathBuf, process::Stdio, sync::Arc};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use super::Json;

const PRODUCE: u16 = 0;
const METADATA: u16 = 3;
const SASL_HANDSHAKE: u16 = 17;
const API_VERSIONS: u16 = 18;
const SASL_AUTHENTICATE: u16 = 36;
const AUTHENTICATION_FAILED: u8 = 58;

pub struct Kafka {
    /// For Muster.
    pub url: String,
    pub authority: Option<PathBuf>,
    pub state: watch::Sender<Cluster>,
    broker: SocketAddr,
    _kept: (Option<Child>, tempfile::TempDir),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cluster {
    Up,
    Down,
    /// Up until it has stored something, and down before it has said so.
    DownAfterStoring,
}

#[derive(Clone)]
struct Front {
    broker: SocketAddr,
    port: u16,
    wants_login: bool,
    state: watch::Sender<Cluster>,
}

impl Kafka {
    pub async fn start() -> Self {
        Self::with(false).await
    }

    /// With TLS, and SASL PLAIN for `muster` with the password `loop/back`.
    pub async fn guarded() -> Self {
        Self::with(true).await
    }

    async fn with(is_guarded: bool) -> Self {
        let (mock, broker) = match std::env::var("MUSTER_TEST_KAFKA") {
            Ok(address) => (None, address.parse().unwrap()),
            Err(_) => mock_cluster().await,
        };
        let (listener, folder) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), tempfile::tempdir().unwrap());
        let (address, state) = (listener.local_addr().unwrap(), watch::Sender::new(Cluster::Up));
        let authority = is_guarded.then(|| folder.path().join("ca.pem"));
        let tls = authority.as_ref().map(acceptor);
        let front =
            Front { broker, port: address.port(), wants_login: is_guarded, state: state.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (front, tls) = (front.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => front.carry(tls.accept(client).await.ok()?).await,
                        None => front.carry(client).await,
                    }
                });
            }
        });
        let url = if is_guarded {
            format!("kafkas://muster:loop%2Fback@{address}")
        } else {
            format!("kafka://{address}")
        };
        Self { url, authority, state, broker, _kept: (mock, folder) }
    }

    fn kcat(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kcat");
        command.args(["-q", "-b", &self.broker.to_string()]).args(arguments).kill_on_drop(true);
        command
    }

    /// Each message's partition, key and value, in order for each partition.
    pub async fn read(&self, topic: &str) -> Vec<(u32, String, Json)> {
        let mut command =
            self.kcat(&["-C", "-e", "-X", "check.crcs=true", "-t", topic, "-f", "%p %k %s\n"]);
        let printed = String::from_utf8(command.output().await.unwrap().stdout).unwrap();
        let message = |line: &str| {
            let [partition, key, value] = Vec::from_iter(line.splitn(3, ' '))[..] else {
                panic!("{line}")
            };
            (partition.parse().unwrap(), key.into(), value.parse().unwrap())
        };
        printed.lines().map(message).collect()
    }

    /// An empty object for each key, in the partition that Kafka's Java client would choose.
    pub async fn write_keys(&self, topic: &str, keys: impl Iterator<Item = &String>) {
        let mut command =
            self.kcat(&["-P", "-K", " ", "-X", "topic.partitioner=murmur2", "-t", topic]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let lines: String = keys.flat_map(|key| [key, " {}\n"]).collect();
        child.stdin.take().unwrap().write_all(lines.as_bytes()).await.unwrap();
        assert!(child.wait().await.unwrap().success());
    }
}

/// It lives in a producer that waits for input, and which ignores its `-b`.
async fn mock_cluster() -> (Option<Child>, SocketAddr) {
    let mut command = Command::new("kcat");
    command.args(["-P", "-t", "unused", "-b", "127.0.0.1:0", "-X", "test.mock.num.brokers=1"]);
    let mut child =
        command.stdin(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("kcat started no mock cluster");
        if let Some((_, address)) = line.split_once("replaced with ") {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (Some(child), address.trim().parse().unwrap());
        }
    }
}

fn acceptor(authority: &PathBuf) -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(authority, made.cert.pem()).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap()).into()
}

async fn read_frame(from: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut frame = vec![0; from.read_u32().await.ok()? as usize];
    from.read_exact(&mut frame).await.ok().map(|_| frame)
}

async fn write_frame(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> Option<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await.ok()?;
    to.flush().await.ok()
}

impl Front {
    async fn carry(self, mut client: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let (mut broker, mut is_in) =
            (TcpStream::connect(self.broker).await.ok()?, !self.wants_login);
        loop {
            let request =
                read_frame(&mut client).await.filter(|_| *self.state.borrow() != Cluster::Down)?;
            let (key, correlation) = (u16::from_be_bytes([request[0], request[1]]), &request[4..8]);
            let answer = match key {
                SASL_HANDSHAKE => [correlation, b"\0\0\0\0\0\x01\0\x05PLAIN"].concat(),
                SASL_AUTHENTICATE => {
                    is_in = request.ends_with(b"\0muster\0loop/back");
                    [
                        correlation,
                        &[0, if is_in { 0 } else { AUTHENTICATION_FAILED }],
                        b"\xff\xff\0\0\0\0",
                    ]
                    .concat()
                }
                _ if !is_in && key != API_VERSIONS => return None,
                _ => {
                    write_frame(&mut broker, &request).await?;
                    self.rewritten(key, request[3], read_frame(&mut broker).await?)
                }
            };
            if key == PRODUCE && *self.state.borrow() != Cluster::Up {
                self.state.send_if_modified(|state| {
                    *state != Cluster::Up
                        && std::mem::replace(state, Cluster::Down) != Cluster::Down
                });
                return None;
            }
            write_frame(&mut client, &answer).await?;
        }
    }

    /// The broker is said to be at the front's port, and to know SASL.
    fn rewritten(&self, key: u16, version: u8, mut answer: Vec<u8>) -> Vec<u8> {
        let place = |port: u16| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat();
        let (own, theirs) = (place(self.port), place(self.broker.port()));
        if key == METADATA
            && let Some(at) = answer.windows(theirs.len()).position(|part| part == theirs)
        {
            answer.splice(at..at + own.len(), own);
        }
        if key == API_VERSIONS && answer[4..6] == [0, 0] {
            // From version 3 the count is one byte, and each entry ends with one more.
            let (count_at, width) = if version >= 3 { (6, 7) } else { (9, 6) };
            let entries = [
                [0, SASL_HANDSHAKE as u8, 0, 1, 0, 1, 0],
                [0, SASL_AUTHENTICATE as u8, 0, 0, 0, 0, 0],
            ];
            let end = count_at + 1 + width * usize::from(answer[count_at] - u8::from(version >= 3));
            answer[count_at] += 2;
            answer.splice(end..end, entries.iter().flat_map(|entry| entry[..width].to_vec()));
        }
        answer
    }
}
