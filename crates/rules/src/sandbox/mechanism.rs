//! The ways to confine a process, and what each leaves open.

use std::fmt;

use super::network::Network;
use crate::error::{Code, Error};
use crate::settings::{Sandbox, SandboxChoice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Bubblewrap,
    Landlock(LandlockAbi),
    Seatbelt,
}

/// The version of Landlock that a kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LandlockAbi(pub u8);

impl LandlockAbi {
    /// Linux 5.19. Before it no file can move between folders, which breaks cargo and uv.
    pub const OLDEST_USABLE: Self = Self(2);
    /// Linux 6.2.
    pub const STOPS_TRUNCATING: Self = Self(3);
    /// Linux 6.7.
    pub const CLOSES_PORTS: Self = Self(4);
    /// Linux 6.12.
    pub const STOPS_SIGNALS: Self = Self(6);
    /// Linux 7.1.
    pub const CLOSES_UNIX_SOCKETS: Self = Self(9);
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bubblewrap => f.write_str("bubblewrap"),
            Self::Landlock(LandlockAbi(abi)) => write!(f, "Landlock (ABI {abi})"),
            Self::Seatbelt => f.write_str("sandbox-exec"),
        }
    }
}

impl Mechanism {
    /// Whether it can keep a process from this machine's ports.
    pub fn closes_ports(self) -> bool {
        !matches!(self, Self::Landlock(abi) if abi < LandlockAbi::CLOSES_PORTS)
    }

    /// Whether it gives all that the user has asked for. The default is enforced as far as it can be.
    pub fn can_enforce(self, settings: &Sandbox) -> bool {
        self == Self::Bubblewrap || !matches!(settings.network, Some(Network::Limited(_)))
    }

    /// What can be reached from inside, beyond what the settings add to the manual's table.
    pub fn gaps(self, settings: &Sandbox) -> Vec<&'static str> {
        let is_older = |needed| matches!(self, Self::Landlock(abi) if abi < needed);
        let is_landlock = matches!(self, Self::Landlock(_));
        let shares_network = settings.network == Some(Network::Host);
        let limits_ports_only = self != Self::Bubblewrap && !shares_network;
        let gaps = [
            (shares_network, "the whole network, with Hermes's dashboard, which gives the token away"),
            (shares_network && is_older(LandlockAbi::CLOSES_UNIX_SOCKETS), "Unix sockets, such as Docker's"),
            (limits_ports_only, "private addresses, UDP, and whatever your proxy leads to"),
            (limits_ports_only && self.closes_ports(), "this machine's ports 53, 80 and 443, and those opened later"),
            (limits_ports_only && !self.closes_ports(), "this machine's services"),
            (self != Self::Bubblewrap, "other processes' command lines, and your other terminals"),
            (is_landlock, "/dev/shm, and the modes and times of your files"),
            (is_older(LandlockAbi::STOPS_SIGNALS), "signals to your processes"),
            (is_older(LandlockAbi::STOPS_TRUNCATING), "emptying your files"),
        ];
        gaps.into_iter().filter_map(|(is_open, gap)| is_open.then_some(gap)).collect()
    }
}

/// The choices to try, in order.
pub fn candidates(choice: SandboxChoice, is_macos: bool) -> Vec<SandboxChoice> {
    match choice {
        SandboxChoice::Auto if is_macos => vec![SandboxChoice::Seatbelt],
        SandboxChoice::Auto => vec![SandboxChoice::Bubblewrap, SandboxChoice::Landlock],
        SandboxChoice::Wrapper | SandboxChoice::Off => Vec::new(),
        named => vec![named],
    }
}

pub const HOW_TO_GET_BUBBLEWRAP: &str = "Install the package bubblewrap. Ubuntu 24.04 also needs its AppArmor profile \
                                         bwrap-userns-restrict, and a container must allow user namespaces.";

/// `failures` has a reason for each mechanism that was tried.
pub fn none_works(failures: &[String]) -> Error {
    let hint = format!(
        "{HOW_TO_GET_BUBBLEWRAP} Or bring a sandbox of your own with wrapper_command, or set `sandbox: off` to let \
         agents do all that you can."
    );
    Error::new(Code::HostError, format!("no agent starts, since no sandbox works: {}", failures.join("; "))).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(network: Option<Network>) -> Sandbox {
        Sandbox { network, ..Sandbox::default() }
    }

    #[test]
    fn only_bubblewrap_enforces_a_limit_that_the_user_has_set() {
        let landlock = Mechanism::Landlock(LandlockAbi(9));
        for (mechanism, network, expected) in [
            (Mechanism::Bubblewrap, Some(Network::public()), true),
            (landlock, None, true),
            (landlock, Some(Network::Host), true),
            (landlock, Some(Network::public()), false),
            (Mechanism::Seatbelt, Some(Network::Limited(Vec::new())), false),
        ] {
            assert_eq!(mechanism.can_enforce(&with(network.clone())), expected, "{mechanism} {network:?}");
        }
    }

    #[test]
    fn an_older_landlock_leaves_more_open() {
        for (gap, last_abi_with_it) in [("emptying", 2), ("this machine's services", 3), ("signals", 5)] {
            let has_gap = |abi| Mechanism::Landlock(LandlockAbi(abi)).gaps(&with(None)).join(";").contains(gap);
            assert!(has_gap(last_abi_with_it), "{gap}");
            assert!(!has_gap(last_abi_with_it + 1), "{gap}");
        }
    }

    #[test]
    fn bubblewrap_leaves_open_only_what_is_asked_for() {
        assert_eq!(Mechanism::Bubblewrap.gaps(&with(None)), [""; 0]);
        assert!(Mechanism::Bubblewrap.gaps(&with(Some(Network::Host)))[0].contains("dashboard"));
    }
}
