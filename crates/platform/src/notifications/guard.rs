//! Keeps a URL that a tenant has given from reaching the server's own networks.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

const fn v4(first: u8, second: u8, third: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(first, second, third, 0), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

const INNER_V4: [Ipv4Net; 10] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 168, 0, 16),
    v4(198, 18, 0, 15),
    v4(224, 0, 0, 3),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Teredo and 6to4 lead to an IPv4 address of the sender's choice.
const TUNNELS: [Ipv6Net; 2] = [v6(0x2001, 0, 32), v6(0x2002, 0, 16)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// With the inner networks that the server's admin allows all the same.
#[derive(Debug, Clone, Default)]
pub struct Guard(Arc<[IpNet]>);

#[derive(Debug)]
pub struct Blocked(String);

impl std::fmt::Display for Blocked {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} is a loopback, private or link-local address, which the server's admin has not allowed with --allow-networks",
            self.0
        )
    }
}

impl std::error::Error for Blocked {}

impl Guard {
    /// From addresses and networks with commas between.
    pub fn allowing(list: &str) -> Result<Self, String> {
        let read = |text: &str| {
            let single = || text.parse::<IpAddr>().map(IpNet::from);
            text.parse()
                .or_else(|_| single())
                .map_err(|_| format!("{text:?} is not an address or a network such as 10.0.0.0/8"))
        };
        list.split(',')
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn permits(&self, address: IpAddr) -> bool {
        let address = match address.to_canonical() {
            IpAddr::V6(address) if NAT64.contains(&address) => {
                Ipv4Addr::from_bits(address.to_bits() as u32).into()
            }
            address => address,
        };
        let is_public = match address {
            IpAddr::V4(address) => !INNER_V4.iter().any(|net| net.contains(&address)),
            IpAddr::V6(address) => {
                GLOBAL_V6.contains(&address) && !TUNNELS.iter().any(|net| net.contains(&address))
            }
        };
        is_public || self.0.iter().any(|net| net.contains(&address))
    }

    /// It uses no proxy and follows no redirect, since either would lead past the guard.
    pub fn client(&self) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder().user_agent("Muster").dns_resolver(self.clone());
        builder.no_proxy().redirect(reqwest::redirect::Policy::none()).build()
    }

    /// A host's name is checked when it is resolved, so that the address that is checked is the one that is used.
    pub fn check(&self, url: &Url) -> Result<(), Blocked> {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        self.permits(address).then_some(()).ok_or_else(|| Blocked(address.to_string()))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let permitted = Vec::from_iter(found.filter(|address| guard.permits(address.ip())));
            if permitted.is_empty() {
                return Err(Blocked(name.as_str().into()).into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(allowed: &str, host: &str) -> bool {
        Guard::allowing(allowed).unwrap().check(&format!("http://{host}/").parse().unwrap()).is_ok()
    }

    #[test]
    fn inner_addresses_are_refused_in_every_spelling() {
        let inner = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 \
                     100.64.0.1 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [ff02::1] [::ffff:10.0.0.1] \
                     [::10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
        for host in inner.split_whitespace() {
            assert!(!permits("", host), "{host}");
        }
        for host in ["203.0.113.9", "172.32.0.1", "[2001:db8::1]", "[64:ff9b::cb00:7109]"] {
            assert!(permits("", host), "{host}");
        }
    }

    #[test]
    fn only_the_allowed_networks_open() {
        let allowed = "10.1.0.0/16, 127.0.0.1";
        let hosts =
            ["10.1.9.9", "[::ffff:10.1.0.1]", "127.0.0.1", "10.2.0.1", "127.0.0.2", "[::1]"];
        assert_eq!(
            hosts.map(|host| permits(allowed, host)),
            [true, true, true, false, false, false]
        );
        assert!(Guard::allowing("10.0.0.0/8, office").unwrap_err().contains("office"));
    }
}
