//! One thread that keeps one GET in flight on every connection. It reads HTTP by hand, because a full
//! client would take the processor time that the server under test needs.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use mio::{Events, Interest, Poll, Token};

pub const CONNECTIONS: usize = 32;
const LONGEST_STALL: Duration = Duration::from_secs(30);

/// A path, and what its answer must hold.
pub type Question = (String, String);

struct Connection {
    stream: mio::net::TcpStream,
    asked: usize,
    received: Vec<u8>,
}

/// Asks the questions in turn for so long, and returns the answers a second.
pub fn rate(port: u16, key: &str, questions: &[Question], length: Duration) -> Result<f64> {
    let request = |(path, _): &Question| {
        format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n\r\n")
    };
    let requests = Vec::from_iter(questions.iter().map(request));
    let (mut poll, mut events, mut connections) =
        (Poll::new()?, Events::with_capacity(CONNECTIONS), Vec::new());
    for (place, request) in requests.iter().enumerate().take(CONNECTIONS) {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut stream = mio::net::TcpStream::from_std(stream);
        poll.registry().register(&mut stream, Token(place), Interest::READABLE)?;
        stream.write_all(request.as_bytes())?;
        connections.push(Connection { stream, asked: place, received: Vec::new() });
    }
    let (started, mut answers) = (Instant::now(), 0);
    while started.elapsed() < length {
        poll.poll(&mut events, Some(LONGEST_STALL))?;
        ensure!(!events.is_empty(), "no answer for {LONGEST_STALL:?}");
        for Token(place) in events.iter().map(|event| event.token()) {
            let connection = &mut connections[place];
            if connection.is_answered(&questions[connection.asked].1)? {
                connection.asked = (answers + CONNECTIONS) % requests.len();
                connection.stream.write_all(requests[connection.asked].as_bytes())?;
                answers += 1;
            }
        }
    }
    Ok(answers as f64 / started.elapsed().as_secs_f64())
}

impl Connection {
    fn is_answered(&mut self, expected: &str) -> Result<bool> {
        let mut room = [0; 4_096];
        match self.stream.read(&mut room) {
            Ok(0) => bail!("the server closed a connection"),
            Ok(count) => self.received.extend(&room[..count]),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(cause) => return Err(cause.into()),
        }
        let Some((head, body)) = std::str::from_utf8(&self.received)?.split_once("\r\n\r\n") else {
            return Ok(false);
        };
        let length = head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        if body.len() < length.context("an answer has no length")?.1.parse()? {
            return Ok(false);
        }
        ensure!(
            head.starts_with("HTTP/1.1 200") && body.contains(expected),
            "a wrong answer: {head}\n{body}"
        );
        self.received.clear();
        Ok(true)
    }
}
