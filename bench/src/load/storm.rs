//! Every device connects in the same moment, as after a power cut, and sends one report.

use std::{
    io::{ErrorKind, Read, Write},
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token, net::TcpStream};

use super::{Login, now_ms, values, wire};

const ANSWER_BYTES: usize = 4;
const LONGEST: Duration = Duration::from_secs(300);

struct Returning {
    stream: TcpStream,
    has_greeted: bool,
    /// The CONNACK and the PUBACK.
    answers: usize,
}

impl Returning {
    fn begin(poll: &Poll, port: u16, place: usize) -> Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port).into())?;
        poll.registry().register(
            &mut stream,
            Token(place),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(Self { stream, has_greeted: false, answers: 0 })
    }

    /// True when its report has just been acknowledged.
    fn go_on(&mut self, login: &Login, report: &str) -> Result<bool> {
        if !std::mem::replace(&mut self.has_greeted, true) {
            self.stream.write_all(&login.connect_packet())?;
        }
        let mut answer = [0; ANSWER_BYTES];
        match self.stream.read(&mut answer) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(false),
            read => ensure!(
                read? == ANSWER_BYTES && answer[3] == self.answers as u8,
                "it was turned away"
            ),
        }
        self.answers += 1;
        if self.answers == 1 {
            self.stream.write_all(&wire::publish_packet(&login.topic(), 1, report))?;
        }
        Ok(self.answers == 2)
    }
}

/// Returns how long it took until all were acknowledged, and how often one had to connect again.
pub fn return_at_once(port: u16, logins: &[Login]) -> Result<(Duration, usize)> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1_024));
    let report = format!(r#"{{"timestamp":{},"properties":{}}}"#, now_ms()?, values(0));
    let (started, mut waiting, mut retries) = (Instant::now(), logins.len(), 0);
    let mut all = (0..logins.len())
        .map(|place| Returning::begin(&poll, port, place))
        .collect::<Result<Vec<_>>>()?;
    while waiting > 0 {
        ensure!(started.elapsed() < LONGEST, "{waiting} connections were not back in {LONGEST:?}");
        poll.poll(&mut events, Some(Duration::from_secs(1)))?;
        for Token(place) in events.iter().map(|event| event.token()) {
            match (all[place].answers < 2).then(|| all[place].go_on(&logins[place], &report)) {
                Some(Ok(true)) => waiting -= 1,
                Some(Err(_)) => {
                    (all[place], retries) = (Returning::begin(&poll, port, place)?, retries + 1)
                }
                _ => {}
            }
        }
    }
    Ok((started.elapsed(), retries))
}
