//! A link that can fail.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Connections are closed.
    Down,
    /// They stay open, and nothing gets through.
    BlackHole,
    /// What is sent waits, and arrives when the link is up again.
    Stalled,
    /// Nothing gets back from the server.
    Deaf,
    /// Up until a record passes, and then deaf, so that it is that record's acknowledgement which is lost.
    DeafAfterRecord,
}

pub struct Proxy {
    pub address: SocketAddr,
    link: watch::Sender<Link>,
    meter: Arc<Meter>,
}

/// Of bytes from the server.
struct Meter {
    passed: AtomicUsize,
    most: AtomicUsize,
}

impl Proxy {
    pub async fn to(server: SocketAddr, link: Link) -> std::io::Result<Self> {
        let (listener, link) = (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new(link));
        let meter = Arc::new(Meter { passed: 0.into(), most: usize::MAX.into() });
        let (state, counted) = (link.clone(), meter.clone());
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, state.clone(), counted.clone()));
            }
        });
        Ok(Self { address, link, meter })
    }

    pub fn bytes_down(&self) -> usize {
        self.meter.passed.load(Relaxed)
    }

    /// Nothing more gets back from the server once this much has.
    pub fn stall_after(&self, bytes: usize) {
        self.meter.most.store(bytes, Relaxed);
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn carry(
    client: TcpStream,
    server: SocketAddr,
    state: watch::Sender<Link>,
    meter: Arc<Meter>,
) -> Option<()> {
    (*state.borrow() != Link::Down).then_some(())?;
    let server = TcpStream::connect(server).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server), mut watched) =
        (client.into_split(), server.into_split(), state.subscribe());
    let passes_up = |bytes: &[u8]| {
        if *state.borrow() == Link::DeafAfterRecord
            && bytes.windows(6).any(|part| part == br#""seq":"#)
        {
            state.send_replace(Link::Deaf);
        }
        *state.borrow() != Link::BlackHole
    };
    let passes_down = |bytes: &[u8]| {
        let passes = matches!(*state.borrow(), Link::Up | Link::DeafAfterRecord)
            && meter.passed.load(Relaxed) < meter.most.load(Relaxed);
        meter.passed.fetch_add(if passes { bytes.len() } else { 0 }, Relaxed);
        passes
    };
    tokio::select! {
        ended = copy(from_client, to_server, state.subscribe(), passes_up) => ended,
        ended = copy(from_server, to_client, state.subscribe(), passes_down) => ended,
        _ = watched.wait_for(|link| *link == Link::Down) => None,
    }
}

async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut state: watch::Receiver<Link>,
    passes: impl Fn(&[u8]) -> bool,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
        state.wait_for(|link| *link != Link::Stalled).await.map(drop).ok()?;
        if passes(&buffer[..length]) {
            to.write_all(&buffer[..length]).await.ok()?;
        }
    }
}
