//! The HTTP listeners. They stay open while a server changes from follower to leader, so visitors only wait.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use muster_platform::Entrances;
use tokio::{
    net::TcpStream,
    sync::{Semaphore, watch},
};

use crate::{Options, config::given};

const FORWARDED_AT_ONCE: usize = 10_000;
/// Long enough for a follower to take over.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_millis(100);

type Pick = fn(&Entrances) -> &Option<String>;

pub struct Doors {
    pub http: TcpListener,
    pub consumers: Option<TcpListener>,
}

impl Doors {
    /// The same doors each time.
    pub fn kept_in(kept: &mut Option<Self>, options: &Options) -> Result<Self> {
        let doors = match kept.take() {
            Some(doors) => doors,
            None => Self {
                consumers: options
                    .consumers_address()?
                    .map(|address| listen(address, "consumers-tls"))
                    .transpose()?,
                http: listen(options.http_address()?, "http")?,
            },
        };
        let Self { http, consumers } = kept.insert(doors);
        Ok(Self {
            http: http.try_clone()?,
            consumers: consumers.as_ref().map(TcpListener::try_clone).transpose()?,
        })
    }

    /// How other servers reach them. `seen_as` is this machine's address as the database sees it.
    pub fn entrances(&self, options: &Options, seen_as: Option<String>) -> io::Result<Entrances> {
        let address = |listener: &TcpListener| {
            let bound = listener.local_addr()?;
            let found = seen_as.as_deref().filter(|_| bound.ip().is_unspecified());
            Ok::<_, io::Error>(
                match given(&options.peer_host).or(found).map(|host| (host, host.parse::<IpAddr>()))
                {
                    Some((_, Ok(ip))) => SocketAddr::from((ip, bound.port())).to_string(),
                    Some((name, Err(_))) => format!("{name}:{}", bound.port()),
                    None => reachable(bound).to_string(),
                },
            )
        };
        Ok(Entrances {
            http: Some(address(&self.http)?),
            consumers: self.consumers.as_ref().map(address).transpose()?,
        })
    }

    /// Passes each connection on to the leader as it is, so that TLS and client certificates end there.
    pub async fn forward(self, leader: watch::Receiver<Entrances>) -> io::Result<()> {
        let consumers = async {
            let Some(listener) = self.consumers else { return Ok(()) };
            forward(listener, &leader, |entrances| &entrances.consumers).await
        };
        tokio::try_join!(forward(self.http, &leader, |entrances| &entrances.http), consumers)
            .map(drop)
    }
}

async fn forward(
    listener: TcpListener,
    leader: &watch::Receiver<Entrances>,
    pick: Pick,
) -> io::Result<()> {
    let (listener, room) =
        (tokio::net::TcpListener::from_std(listener)?, Arc::new(Semaphore::new(FORWARDED_AT_ONCE)));
    loop {
        let place = room.clone().acquire_owned().await.map_err(io::Error::other)?;
        let Ok((visitor, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(RETRY_AFTER).await;
            continue;
        };
        let leader = leader.clone();
        tokio::spawn(async move {
            carry(visitor, leader, pick).await;
            drop(place);
        });
    }
}

async fn carry(mut visitor: TcpStream, mut leader: watch::Receiver<Entrances>, pick: Pick) {
    let reaching = async {
        loop {
            let address = pick(&leader.borrow_and_update()).clone().unwrap_or_default();
            tokio::select! {
                Ok(stream) = TcpStream::connect(&address) => return stream,
                () = tokio::time::sleep(10 * RETRY_AFTER) => {}
                Ok(()) = leader.changed() => {}
            }
        }
    };
    let Ok(mut onward) = tokio::time::timeout(PATIENCE, reaching).await else {
        let address = pick(&leader.borrow()).clone();
        return tracing::warn!(
            address,
            "the leader cannot be reached: check its --http and --peer-host"
        );
    };
    // A connection that fails here fails in the copy too.
    let _ = visitor.set_nodelay(true).and(onward.set_nodelay(true));
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut visitor, &mut onward) => {}
        // One that was replaced may be frozen, and never close it.
        _ = leader.changed() => {}
    }
}

fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; choose another address with --{flag}")
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// An address that a client on this machine can connect to.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, bound.port()).into() } else { bound }
}
