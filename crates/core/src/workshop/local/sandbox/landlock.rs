//! Landlock: a thread gives up its rights and starts the process, which inherits that. It needs no second program, and
//! works in a container with no privileges. `Mechanism::gaps` has what it leaves open.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, LandlockStatus, NetPort, PathBeneath,
    PathFd, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rules::sandbox::grants::{Access, Grants};
use rules::sandbox::mechanism::LandlockAbi;
use rustix::process::{Signal, WaitOptions, kill_process, waitpid};
use rustix::thread::{CapabilitySet, CapabilitySets};
use tokio::process::Child;

use super::system_calls::{UnixSockets, on_filtered_thread};
use super::{ConfinedCommand, cannot_start, ports};
use crate::error::Result;
use crate::workshop::local::{entries, processes};

/// The newest ABI that is asked for. Later ones add nothing that is used here.
const NEWEST: u8 = 9;
const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
    "/dev/tty",
];
/// A shell line that stops itself until the thread that started it has ended. While that thread lives, the process
/// could read the runner's memory through it.
const WAIT_FOR_RUNNER: &str = r#"kill -STOP $$; exec "$@""#;

/// Returns the kernel's Landlock ABI, unless it has no Landlock or has it switched off.
pub fn kernels_abi() -> Option<LandlockAbi> {
    let restrict = || Ruleset::default().handle_access(AccessFs::Execute)?.create()?.restrict_self();
    match std::thread::spawn(restrict).join().ok()?.ok()?.landlock {
        LandlockStatus::Available { effective_abi, kernel_abi } => {
            Some(LandlockAbi(kernel_abi.map_or(effective_abi as u8, |abi| abi as u8)))
        }
        _ => None,
    }
}

pub fn spawn(confined: ConfinedCommand<'_>, abi: LandlockAbi) -> Result<Child> {
    let failure = |cause: &dyn std::fmt::Display| cannot_start("Landlock", cause);
    let policy = confined.network.as_ref().filter(|_| abi >= LandlockAbi::CLOSES_PORTS);
    let closed_ports = policy.map(|policy| policy.closed_ports(&ports::of_services()));
    let rules = rules(&confined.grants, closed_ports, abi).map_err(|cause| failure(&cause))?;
    let can_close_sockets = abi >= LandlockAbi::CLOSES_UNIX_SOCKETS;
    let unix_sockets =
        if can_close_sockets || confined.network.is_none() { UnixSockets::Allowed } else { UnixSockets::Refused };

    let mut command = confined.command("/bin/sh");
    command.args(["-c", WAIT_FOR_RUNNER, "sh"]).args(&confined.words);
    let start = move || {
        drop_capabilities()?;
        rules.restrict_self().map_err(io::Error::other)?;
        command.spawn()
    };
    let child = on_filtered_thread(unix_sockets, start).map_err(|cause| failure(&cause))?;
    let id = processes::id_of(&child);
    let stopped = rustix::io::retry_on_intr(|| waitpid(Some(id), WaitOptions::UNTRACED)).map_err(|it| failure(&it))?;
    if !stopped.is_some_and(|(_, status)| status.stopped()) {
        return Err(failure(&"its shell has ended at once"));
    }
    kill_process(id, Signal::CONT).map_err(|cause| failure(&cause))?;
    Ok(child)
}

/// Drops all of the thread's capabilities but three that `tar` needs. With more, root could read the runner's
/// variables.
fn drop_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let kept = kept & rustix::thread::capabilities(None)?.permitted;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// Returns the ruleset that allows the granted paths, and every TCP port that is not closed.
fn rules(
    grants: &Grants,
    closed_ports: Option<BTreeSet<u16>>,
    abi: LandlockAbi,
) -> Result<RulesetCreated, RulesetError> {
    let version = ABI::from(i32::from(abi.0.min(NEWEST)));
    let mut rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    rules = rules.handle_access(AccessFs::from_all(version))?;
    if abi >= LandlockAbi::STOPS_SIGNALS {
        rules = rules.scope(Scope::from_all(version))?;
    }
    if closed_ports.is_some() {
        rules = rules.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut rules = rules.create()?;
    for (path, rights) in rights_by_path(grants, version) {
        // What has gone since it was granted needs no rule.
        let Ok(file) = PathFd::new(&path) else { continue };
        let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(version) };
        rules = rules.add_rule(PathBeneath::new(file, rights))?;
    }
    // A port can only be allowed, and a test's own server may be on any.
    for port in closed_ports.iter().flat_map(|closed| (1..=u16::MAX).filter(|port| !closed.contains(port))) {
        rules = rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(rules)
}

fn rights_by_path(grants: &Grants, version: ABI) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let to_read = AccessFs::from_read(version);
    let to_write = AccessFs::from_all(version);
    let mut rights = vec![("/proc".into(), to_read)];
    rights.extend(DEVICES.map(|device| (device.into(), to_write)));
    for (path, access) in &grants.paths {
        match access {
            Access::Closed => {}
            // A socket that is listed by itself is meant to be used.
            Access::Read if !path.is_dir() && !path.is_file() => rights.push((path.clone(), to_write)),
            Access::Read => add_around_closed(&mut rights, grants, path, to_read),
            Access::Write => add_around_closed(&mut rights, grants, path, to_write),
        }
    }
    rights
}

/// Grants a right on `path`, but not on what is closed below it. A right holds for all below a folder, so a closed
/// path's neighbours get it one by one.
fn add_around_closed(
    rights: &mut Vec<(PathBuf, BitFlags<AccessFs>)>,
    grants: &Grants,
    path: &Path,
    granted: BitFlags<AccessFs>,
) {
    if !grants.paths.iter().any(|(other, access)| *access == Access::Closed && other.starts_with(path)) {
        return rights.push((path.into(), granted));
    }
    rights.push((path.into(), AccessFs::ReadDir.into()));
    for entry in entries(path) {
        if !entry.is_symlink() && grants.access(&entry) != Access::Closed {
            add_around_closed(rights, grants, &entry, granted);
        }
    }
}
