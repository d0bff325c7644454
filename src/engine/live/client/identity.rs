//! How a server can tell one simulated client from another.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::str::FromStr;
use std::sync::Arc;

use http::HeaderName;
use ipnet::IpNet;

use super::values::Values;
use crate::engine::live::http::{Header, IDEMPOTENCY_KEY, Target};
use crate::engine::live::tag;
use crate::model::request::Request;
use crate::model::settings::{Arrival, Connection, GroupSpec};

/// Source addresses, one for each client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceRange {
    first: IpAddr,
    pub size: u64,
}

impl SourceRange {
    pub fn address(&self, client: u32) -> IpAddr {
        match self.first {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + client).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() + u128::from(client)).into(),
        }
    }
}

impl FromStr for SourceRange {
    type Err = IdentityError;

    /// A network's own address and its last are left out, where it has more than two.
    fn from_str(text: &str) -> Result<Self, IdentityError> {
        let network = text.trim().parse::<IpNet>().ok().filter(|it| it.prefix_len() > 0);
        let network = network.ok_or(IdentityError::NotARange)?;
        let host_bits = network.max_prefix_len() - network.prefix_len();
        let ends = u32::from(host_bits > 1);
        let size = (1 << host_bits.min(32)) - 2 * u64::from(ends);
        Ok(Self { first: Self { first: network.network(), size }.address(ends), size })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("give a range such as 127.0.0.0/16")]
    NotARange,
    #[error("the header {0} has another use in every request, so it cannot name the client")]
    HeaderTaken(HeaderName),
    #[error("--source has {addresses} addresses for {clients} clients. Give a wider range")]
    TooFew { addresses: u64, clients: u64 },
    #[error("{0} cannot be reached from the addresses of --source")]
    Unreachable(SocketAddr),
    #[error("--source: {0} is not this host's to use: {1}")]
    NotLocal(IpAddr, std::io::Error),
}

#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The built-in server is told everything that its model needs.
    pub built_in: bool,
    pub header: Option<HeaderName>,
    pub sources: Option<SourceRange>,
    pub values: Arc<Values>,
}

impl Identity {
    /// Whether it can tell this many clients apart at this target.
    pub fn check(&self, target: &Target, clients: u64) -> Result<(), IdentityError> {
        if let Some(name) = self.header.as_ref().filter(|name| target.parts.reserves(name)) {
            return Err(IdentityError::HeaderTaken(name.clone()));
        }
        let Some(range) = self.sources else { return Ok(()) };
        if range.size < clients {
            return Err(IdentityError::TooFew { addresses: range.size, clients });
        }
        let is_reachable = |address: SocketAddr| {
            range.first.is_ipv4() == address.is_ipv4()
                && (address.ip().is_loopback() || !range.first.is_loopback())
        };
        if !target.addresses().any(is_reachable) {
            return Err(IdentityError::Unreachable(target.address));
        }
        for address in [0, clients.saturating_sub(1) as u32].map(|client| range.address(client)) {
            UdpSocket::bind((address, 0)).map_err(|why| IdentityError::NotLocal(address, why))?;
        }
        Ok(())
    }

    /// The headers that make one attempt its own. `client` is its number within the group, and
    /// `trial` keeps idempotency keys apart from those of other trials, unless the request `has_key`.
    pub fn headers(
        &self,
        has_key: bool,
        request: &Request,
        group: &GroupSpec,
        client: u32,
        trial: u64,
    ) -> Vec<Header> {
        let mut headers = Vec::new();
        if self.built_in {
            let mut value = Vec::with_capacity(48);
            tag::write(request, &mut value);
            headers.push((const { HeaderName::from_static(tag::HEADER) }, value));
        }
        if let Some(name) = self.header.as_ref().filter(|_| !request.keyless) {
            let value = match &group.arrival {
                Arrival::Trace(trace) => trace.keys[client as usize].expose().into(),
                _ => format!("{}-{}", group.name, client + 1),
            };
            // A key from a file must not be able to end its header.
            let value = percent_encoding::utf8_percent_encode(&value, percent_encoding::CONTROLS)
                .to_string();
            headers.push((name.clone(), value.into()));
        }
        let key = const { HeaderName::from_static(IDEMPOTENCY_KEY) };
        if request.idempotent && !has_key {
            headers.push((key, format!("{trial:016x}-{}", request.call).into()));
        }
        if group.connection == Connection::PerAttempt {
            headers.push((http::header::CONNECTION, b"close".into()));
        }
        headers
    }

    /// The address to connect from, when `open` connections exist already.
    pub fn source(&self, client: u32, open: u64) -> Option<IpAddr> {
        // Connecting slows sharply once one address has used half its ports.
        let spare_loopback = (open / 10_000) as u32;
        match self.sources {
            Some(range) => Some(range.address(client)),
            None if self.built_in && spare_loopback > 0 && cfg!(target_os = "linux") => {
                Some(Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + spare_loopback).into())
            }
            None => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_leaves_out_its_network_and_broadcast_addresses() {
        let range: SourceRange = "127.0.3.9/16".parse().unwrap();
        assert_eq!(range.size, 65_534);
        assert_eq!(
            [0, 65_533].map(|client| range.address(client).to_string()),
            ["127.0.0.1", "127.0.255.254"]
        );
        let single: SourceRange = "127.0.0.7/32".parse().unwrap();
        assert_eq!((single.size, single.address(0).to_string()), (1, "127.0.0.7".into()));
        assert!("127.0.0.0/33".parse::<SourceRange>().is_err());
    }
}
