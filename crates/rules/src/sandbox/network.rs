//! Which connections may leave the sandbox.

use core::net::{IpAddr, Ipv4Addr};
use std::collections::BTreeSet;
use std::fmt;

use url::{Host, Url};

/// Its page holds the key to every secret of the profile.
pub const DASHBOARD_PORT: u16 = 9119;
/// Landlock closes a port on all hosts at once, and public hosts need these.
const NEEDED_ELSEWHERE: [u16; 3] = [53, 80, 443];

/// The setting `sandbox_network`.
#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    /// No limit.
    Host,
    Limited(Vec<HostPattern>),
}

impl Network {
    pub fn public() -> Self {
        Self::Limited(vec![HostPattern::Public])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostPattern {
    /// Every host that has a public address.
    Public,
    /// With no port, all of its ports.
    One(Host, Option<u16>),
    /// `*.example.com`, stored as `.example.com`.
    Below(String),
}

impl HostPattern {
    /// A pasted URL stands for its host.
    pub fn parse(typed: &str) -> Option<Self> {
        if typed == "public" {
            return Some(Self::Public);
        }
        let typed = typed.split_once("://").map_or(typed, |(_, rest)| rest);
        let parent = typed.strip_prefix("*.");
        // This scheme has no usual port, so a port that is typed is kept.
        let url = Url::parse(&format!("any://{}", parent.unwrap_or(typed))).ok()?;
        let host = host_named(url.host_str().filter(|host| !host.contains('*'))?)?;
        let is_address_range = !matches!(host, Host::Domain(_)) && url.path().len() > 1;
        match (parent, host, url.port()) {
            (Some(_), Host::Domain(name), None) => Some(Self::Below(format!(".{name}"))),
            (None, host, port) if !is_address_range => Some(Self::One(host, port)),
            _ => None,
        }
    }

    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::One(host, _) if is_loopback(host))
    }

    fn names(&self, address: &Address) -> bool {
        match (self, &address.host) {
            (Self::One(host, port), _) => *host == address.host && port.is_none_or(|port| port == address.port),
            (Self::Below(parent), Host::Domain(name)) => name.ends_with(parent),
            _ => false,
        }
    }
}

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: Host,
    pub port: u16,
}

impl Address {
    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        Some(Self { host: host_named(url.host_str()?)?, port: url.port_or_known_default()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn host_named(name: &str) -> Option<Host> {
    Host::parse(name.trim_end_matches('.')).ok()
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => Place::of((*address).into()) == Place::ThisMachine,
        Host::Ipv6(address) => Place::of((*address).into()) == Place::ThisMachine,
    }
}

/// Where a name leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    ThisMachine,
    /// With link-local addresses, where a cloud hands out the machine's credentials.
    Private,
    Public,
}

impl Place {
    /// By the number alone. The caller knows which further addresses this machine has.
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if address.is_loopback() || address.is_unspecified() => Self::ThisMachine,
            IpAddr::V4(address) => {
                let is_carriers = matches!(address.octets(), [100, 64..=127, ..]);
                let is_special = matches!(address.octets(), [0 | 224.., ..] | [192, 0, 0, _] | [168, 63, 129, 16]);
                let is_private = address.is_private() || address.is_link_local() || is_carriers || is_special;
                if is_private { Self::Private } else { Self::Public }
            }
            IpAddr::V6(address) => match address.segments() {
                // NAT64 leads to the IPv4 address in the last bits.
                [0x64, 0xff9b, ..] => Self::of(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
                [0x2000..=0x3fff, ..] => Self::Public,
                _ => Self::Private,
            },
        }
    }
}

/// What one process may connect to.
#[derive(Clone, Debug)]
pub struct Policy {
    pub hosts: Vec<HostPattern>,
    /// The setting `sandbox_ports`.
    pub ports: Vec<u16>,
    /// The addresses of its model and of the user's package mirrors, wherever they are.
    pub needed: Vec<Address>,
}

impl Policy {
    /// A name that can never be allowed is not looked up, since the look-up itself could carry data out.
    pub fn check_name(&self, address: &Address) -> Result<(), Refusal> {
        self.check(address, if is_loopback(&address.host) { Place::ThisMachine } else { Place::Public })
    }

    pub fn check(&self, address: &Address, place: Place) -> Result<(), Refusal> {
        let is_needed = self.needed.contains(address);
        let is_listed = self.hosts.iter().any(|pattern| pattern.names(address));
        let is_allowed = match place {
            Place::ThisMachine => address.port != DASHBOARD_PORT && (is_needed || self.ports.contains(&address.port)),
            Place::Private => is_needed || is_listed,
            Place::Public => is_needed || is_listed || self.hosts.contains(&HostPattern::Public),
        };
        if is_allowed { Ok(()) } else { Err(Refusal { address: address.clone(), place }) }
    }

    /// The ports that lead to this machine's own under the name `localhost`.
    pub fn local_ports(&self) -> BTreeSet<u16> {
        let needed = self.needed.iter().filter(|address| is_loopback(&address.host)).map(|address| address.port);
        needed.chain(self.ports.iter().copied()).filter(|port| *port != DASHBOARD_PORT).collect()
    }

    /// For a mechanism that cannot tell hosts apart. `listening` are the ports of this machine's services.
    pub fn closed_ports(&self, listening: &[u16]) -> BTreeSet<u16> {
        let is_open = |port: &u16| {
            NEEDED_ELSEWHERE.contains(port)
                || self.ports.contains(port)
                || self.needed.iter().any(|address| address.port == *port)
        };
        listening.iter().copied().filter(|port| !is_open(port)).chain([DASHBOARD_PORT]).collect()
    }
}

/// A connection that may not be made. It reads as a sentence that names the setting to change.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    address: Address,
    place: Place,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = &self.address;
        write!(f, "The sandbox refused a connection to {}. ", self.address)?;
        match self.place {
            Place::ThisMachine if *port == DASHBOARD_PORT => write!(f, "That is Hermes's dashboard."),
            Place::ThisMachine => write!(f, "To allow it, add {port} to the setting sandbox_ports."),
            Place::Private => write!(f, "To allow that private address, add it to sandbox_network: [public, {host}]."),
            Place::Public => write!(f, "To allow it, add {host} to the setting sandbox_network."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Place::{Private, Public, ThisMachine};
    use super::*;

    fn address(typed: &str) -> Address {
        Address::of_url(&format!("https://{typed}")).unwrap()
    }

    fn policy(hosts: &str) -> Policy {
        Policy {
            hosts: hosts.split_whitespace().map(|typed| HostPattern::parse(typed).unwrap()).collect(),
            ports: vec![5432],
            needed: ["localhost:11434", "mirror.corp:8081", "localhost:9119"].map(address).into(),
        }
    }

    #[test]
    fn the_place_of_an_address() {
        for (addresses, expected) in [
            ("127.0.0.1 127.8.0.1 0.0.0.0 ::1 :: ::ffff:127.0.0.1 64:ff9b::7f00:1", ThisMachine),
            ("10.0.0.1 172.31.0.1 192.168.1.1 169.254.0.1 100.64.0.1 224.0.0.1 0.1.2.3", Private),
            ("fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::a00:1", Private),
            ("203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107", Public),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(Place::of(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn what_may_be_reached() {
        for (hosts, to, place, expected) in [
            ("public", "example.com", Public, true),
            ("public", "example.com", Private, false),
            ("public", "example.com", ThisMachine, false),
            ("public", "localhost:5432", ThisMachine, true),
            ("public", "db.corp:5432", Private, false),
            ("public", "localhost:11434", ThisMachine, true),
            ("public", "localhost:9119", ThisMachine, false),
            ("public", "mirror.corp:8081", Private, true),
            ("public", "mirror.corp:22", Private, false),
            ("public git.corp", "git.corp", Private, true),
            ("public git.corp", "git.corp", ThisMachine, false),
            ("pypi.org", "PyPI.org.", Public, true),
            ("pypi.org", "example.com", Public, false),
            ("pypi.org", "files.pypi.org", Public, false),
            ("pypi.org:443", "pypi.org:80", Public, false),
            ("*.pypi.org", "a.b.pypi.org", Public, true),
            ("*.pypi.org", "notpypi.org", Public, false),
            ("", "mirror.corp:8081", Public, true),
        ] {
            assert_eq!(policy(hosts).check(&address(to), place).is_ok(), expected, "{hosts}: {to} {place:?}");
        }
    }

    #[test]
    fn a_refusal_names_the_setting() {
        for (to, expected) in [
            ("0x7f.1:6379", "to 127.0.0.1:6379. To allow it, add 6379 to the setting sandbox_ports."),
            ("example.com", "to example.com:443. To allow it, add example.com to the setting sandbox_network."),
        ] {
            let said = policy("pypi.org").check_name(&address(to)).unwrap_err().to_string();
            assert_eq!(said, format!("The sandbox refused a connection {expected}"));
        }
    }

    #[test]
    fn the_dashboards_port_is_never_open() {
        assert_eq!(policy("public").local_ports(), [5432, 11434].into());
        assert_eq!(policy("public").closed_ports(&[22, 443, 5432, 6379, 8081]), [22, 6379, 9119].into());
    }
}
