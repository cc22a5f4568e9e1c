//! MQTT 3.1.1 by hand, because a full client would take the processor time that the server under test needs.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::Duration,
};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token};

use super::{Login, PRODUCT};

const TELEMETRY: &str = "v1/devices/me/telemetry";
pub const LONGEST_STALL: Duration = Duration::from_secs(60);
const CONNECT: u8 = 0x10;
const PUBLISH_QOS_1: u8 = 0x32;
const PUBACK: u8 = 0x40;

/// It has at most one message in flight.
pub struct Connection {
    stream: mio::net::TcpStream,
    name: String,
    topic: String,
    pub sent: u16,
}

/// Connections, each known by its place.
pub struct Fleet {
    pub connections: Vec<Connection>,
    poll: Poll,
    events: Events,
}

impl Fleet {
    pub fn open(port: u16, logins: &[Login]) -> Result<Self> {
        let (poll, events) = (Poll::new()?, Events::with_capacity(1_024));
        let mut connections =
            logins.iter().map(|login| Connection::open(port, login)).collect::<Result<Vec<_>>>()?;
        for (place, connection) in connections.iter_mut().enumerate() {
            poll.registry().register(&mut connection.stream, Token(place), Interest::READABLE)?;
        }
        Ok(Self { connections, poll, events })
    }

    /// Gives `each` the connections whose PUBACK has come. False if nothing did in that time.
    pub fn acknowledged(
        &mut self,
        within: Duration,
        mut each: impl FnMut(usize, &mut Connection) -> Result<()>,
    ) -> Result<bool> {
        self.poll.poll(&mut self.events, Some(within))?;
        for Token(place) in self.events.iter().map(|event| event.token()) {
            if self.connections[place].is_acknowledged()? {
                each(place, &mut self.connections[place])?;
            }
        }
        Ok(!self.events.is_empty())
    }
}

impl Login {
    pub(super) fn topic(&self) -> String {
        if self.password.is_empty() {
            TELEMETRY.into()
        } else {
            format!("iot/{PRODUCT}/{}/data/report", self.name)
        }
    }

    pub(super) fn connect_packet(&self) -> Vec<u8> {
        let username = if self.password.is_empty() {
            self.name.clone()
        } else {
            format!("{PRODUCT}.{}", self.name)
        };
        // Level 4; a username, a password and a clean session; a keep-alive of 600 s.
        let settings = [4, 0b1100_0010, 2, 88];
        packet(
            CONNECT,
            &[&text("MQTT"), &settings, &text(&username), &text(&username), &text(&self.password)],
        )
    }
}

impl Connection {
    fn open(port: u16, login: &Login) -> Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_STALL))?;
        stream.write_all(&login.connect_packet())?;
        let mut answer = [0; 4];
        stream.read_exact(&mut answer)?;
        ensure!(answer[3] == 0, "{} was refused", login.name);
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: mio::net::TcpStream::from_std(stream),
            name: login.name.clone(),
            topic: login.topic(),
            sent: 0,
        })
    }

    pub fn report(&mut self, place: usize, time_ms: u128) -> Result<()> {
        let (name, values) = (&self.name, values(place + 37 * usize::from(self.sent)));
        self.publish(&match self.topic == TELEMETRY {
            true => format!(r#"{{"ts":{time_ms},"values":{values}}}"#),
            false => format!(r#"{{"version":"1.0","deviceId":"{name}","timestamp":{time_ms},"properties":{values}}}"#),
        })
    }

    pub fn publish(&mut self, payload: &str) -> Result<()> {
        self.sent += 1;
        let packet = publish_packet(&self.topic, self.sent, payload);
        let mut rest = &packet[..];
        while !rest.is_empty() {
            match self.stream.write(rest) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => std::thread::yield_now(),
                written => rest = &rest[written?..],
            }
        }
        Ok(())
    }

    fn is_acknowledged(&mut self) -> Result<bool> {
        let mut answer = [0; 8];
        let length = match self.stream.read(&mut answer) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(false),
            read => read?,
        };
        let [high, low] = self.sent.to_be_bytes();
        ensure!(
            answer[..length] == [PUBACK, 2, high, low],
            "{} got {:?} in place of a PUBACK",
            self.name,
            &answer[..length]
        );
        Ok(true)
    }
}

pub fn values(varying: usize) -> String {
    let (degrees, percent, tenth) = (18 + varying % 9, 35 + varying % 23, varying % 10);
    format!(r#"{{"temperature":{degrees}.{tenth},"humidity":{percent}.{tenth}}}"#)
}

pub fn publish_packet(topic: &str, id: u16, payload: &str) -> Vec<u8> {
    packet(PUBLISH_QOS_1, &[&text(topic), &id.to_be_bytes(), payload.as_bytes()])
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn packet(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut length: usize = parts.iter().map(|part| part.len()).sum();
    let mut packet = Vec::with_capacity(length + 5);
    packet.push(kind);
    while length >= 128 {
        packet.push(length as u8 | 0x80);
        length >>= 7;
    }
    packet.push(length as u8);
    parts.iter().for_each(|part| packet.extend_from_slice(part));
    packet
}
