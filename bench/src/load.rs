//! One thread that keeps one report in flight on every connection. It writes MQTT 3.1.1 by hand,
//! because a full client would take the processor time that the server under test needs.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token};

pub const PRODUCT: &str = "thermo";
const TELEMETRY: &str = "v1/devices/me/telemetry";
const LONGEST_STALL: Duration = Duration::from_secs(30);
const SPACING_MS: u128 = 10_000;
const CONNECT: u8 = 0x10;
const PUBLISH_QOS_1: u8 = 0x32;
const PUBACK: u8 = 0x40;

pub struct Login {
    pub name: String,
    /// With none, the name is an access token, and reports are ThingsBoard's telemetry.
    pub password: String,
}

struct Connection {
    stream: mio::net::TcpStream,
    name: String,
    topic: String,
    sent: u16,
}

/// Returns when the first report left.
pub fn send(port: u16, logins: &[Login], reports_each: u16) -> Result<Instant> {
    send_spaced(port, logins, reports_each, SPACING_MS)
}

/// The same, with each device's timestamps this far apart.
pub fn send_spaced(
    port: u16,
    logins: &[Login],
    reports_each: u16,
    spacing_ms: u128,
) -> Result<Instant> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1_024));
    let mut connections =
        logins.iter().map(|login| Connection::open(port, login)).collect::<Result<Vec<_>>>()?;
    for (place, connection) in connections.iter_mut().enumerate() {
        poll.registry().register(&mut connection.stream, Token(place), Interest::READABLE)?;
    }
    let first_ms = UNIX_EPOCH.elapsed()?.as_millis() - u128::from(reports_each) * spacing_ms;
    let (started, mut unfinished) = (Instant::now(), connections.len());
    for (place, connection) in connections.iter_mut().enumerate() {
        connection.report(place, first_ms, spacing_ms)?;
    }
    loop {
        poll.poll(&mut events, Some(LONGEST_STALL))?;
        ensure!(!events.is_empty(), "no acknowledgement for {LONGEST_STALL:?}");
        for Token(place) in events.iter().map(|event| event.token()) {
            let connection = &mut connections[place];
            if !connection.is_acknowledged()? {
                continue;
            }
            if connection.sent < reports_each {
                connection.report(place, first_ms, spacing_ms)?;
                continue;
            }
            unfinished -= 1;
            if unfinished == 0 {
                return Ok(started);
            }
        }
    }
}

impl Connection {
    fn open(port: u16, Login { name, password }: &Login) -> Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_STALL))?;
        let (username, topic) = match password.is_empty() {
            true => (name.clone(), TELEMETRY.into()),
            false => (format!("{PRODUCT}.{name}"), format!("iot/{PRODUCT}/{name}/data/report")),
        };
        // Level 4; a username, a password and a clean session; a keep-alive of 600 s.
        let settings = vec![4, 0b1100_0010, 2, 88];
        stream.write_all(&packet(
            CONNECT,
            &[&text("MQTT"), &settings, &text(&username), &text(&username), &text(password)],
        ))?;
        let mut answer = [0; 4];
        stream.read_exact(&mut answer)?;
        ensure!(answer[3] == 0, "{username} was refused");
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: mio::net::TcpStream::from_std(stream),
            name: name.clone(),
            topic,
            sent: 0,
        })
    }

    fn report(&mut self, place: usize, first_ms: u128, spacing_ms: u128) -> Result<()> {
        let (name, time_ms) = (&self.name, first_ms + u128::from(self.sent) * spacing_ms);
        let varying = place + 37 * usize::from(self.sent);
        let (degrees, percent, tenth) = (18 + varying % 9, 35 + varying % 23, varying % 10);
        let report = match self.topic == TELEMETRY {
            true => format!(
                r#"{{"ts":{time_ms},"values":{{"temperature":{degrees}.{tenth},"humidity":{percent}.{tenth}}}}}"#
            ),
            false => format!(
                r#"{{"version":"1.0","deviceId":"{name}","timestamp":{time_ms},"properties":{{"temperature":{degrees}.{tenth},"humidity":{percent}.{tenth}}}}}"#
            ),
        };
        self.sent += 1;
        Ok(self.stream.write_all(&packet(
            PUBLISH_QOS_1,
            &[&text(&self.topic), &self.sent.to_be_bytes(), report.as_bytes()],
        ))?)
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

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// For a body of less than 16 KiB.
fn packet(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut packet = Vec::with_capacity(length + 3);
    match length {
        ..128 => packet.extend([kind, length as u8]),
        _ => packet.extend([kind, length as u8 | 0x80, (length >> 7) as u8]),
    }
    parts.iter().for_each(|part| packet.extend_from_slice(part));
    packet
}
