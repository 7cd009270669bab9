//! Finds the address that a request really comes from, behind trusted proxies.

use axum::http::HeaderMap;
use muster_config::Networks;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// The other end of the connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub(crate) IpAddr);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RequestOrigin {
    pub(crate) address: IpAddr,
    /// Whether the address is exempt from per-address limits. Loopback is exempt when no proxy is configured: it is
    /// either the server's own machine or an unconfigured proxy, whose clients would all share one limit.
    pub(crate) is_exempt: bool,
}

impl RequestOrigin {
    /// Each proxy appends its peer's address to `X-Forwarded-For`, so only entries from trusted proxies are believed.
    pub(crate) fn of(Peer(peer): Peer, headers: &HeaderMap, proxies: &Networks) -> RequestOrigin {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map(parse_hop);
        let mut address = peer.to_canonical();
        while proxies.contains(address)
            && let Some(Some(earlier)) = hops.next()
        {
            address = earlier.to_canonical();
        }
        RequestOrigin { address, is_exempt: address.is_loopback() && proxies.is_empty() }
    }

    /// Returns `None` for a private or loopback address, such as an unconfigured proxy's, which does not identify the
    /// caller.
    pub(crate) fn public_network(self) -> Option<IpAddr> {
        let is_local = match self.address {
            IpAddr::V4(address) => address.is_private() || address.is_link_local(),
            IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
        };
        (!is_local && !self.address.is_loopback()).then(|| self.network())
    }

    /// Returns an IPv4 address unchanged, or the /64 of an IPv6 address, because one household has a whole /64.
    pub(crate) fn network(self) -> IpAddr {
        match self.address {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}
