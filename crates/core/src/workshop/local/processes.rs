//! Finds and ends what the runner has started. Agents start commands outside their process group, and process ids are
//! used again. So ours are known by a marker in their environment.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Child;

pub const MARKER_VARIABLE: &str = "HERMES_ISSUES_PROCESS";
/// How long a process has between SIGTERM and SIGKILL. With the time to save the work and release the claim, this must
/// fit into the 15 s of a shutdown.
const TIME_TO_EXIT: Duration = Duration::from_secs(4);
const TIME_TO_DIE: Duration = Duration::from_secs(20);
const POLL_EVERY: Duration = Duration::from_millis(20);

/// Returns the id of a child that has just started, which is also that of any group that it leads.
pub fn id_of(child: &Child) -> Pid {
    child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).expect("nothing has waited for it yet")
}

/// Ends each process whose marker starts with `marker`, and those in `group`, which may have dropped theirs. They get
/// SIGTERM first. This blocks until they are gone.
pub fn end_all(marker: &str, group: Option<Pid>) {
    let began = Instant::now();
    if signal_all(Signal::TERM, marker, group) > 0 {
        while began.elapsed() < TIME_TO_EXIT && !find_marked(marker).is_empty() {
            std::thread::sleep(POLL_EVERY);
        }
    }
    kill_all(marker, group);
}

/// Kills the same processes as [`end_all`], with no time to exit.
pub fn kill_all(marker: &str, group: Option<Pid>) {
    let began = Instant::now();
    while signal_all(Signal::KILL, marker, group) > 0 && began.elapsed() < TIME_TO_DIE {
        std::thread::sleep(POLL_EVERY);
    }
}

/// Signals the marked processes and the group, and returns the number of marked processes.
fn signal_all(signal: Signal, marker: &str, group: Option<Pid>) -> usize {
    let found = find_marked(marker);
    // Each of these fails only for a process that has gone, or is no longer ours to signal.
    for &process in &found {
        let _ = kill_process(process, signal);
    }
    if let Some(group) = group {
        let _ = kill_process_group(group, signal);
    }
    found.len()
}

/// Returns the processes whose marker starts with `marker`. A zombie has no environment, and so counts as gone.
#[cfg(target_os = "linux")]
pub fn find_marked(marker: &str) -> Vec<Pid> {
    let wanted = format!("{MARKER_VARIABLE}={marker}");
    let mut found = Vec::new();
    for folder in super::entries("/proc".as_ref()) {
        let Some(Ok(id)) = folder.file_name().map(|name| name.to_string_lossy().parse()) else { continue };
        let environment = std::fs::read(folder.join("environ")).unwrap_or_default();
        if environment.split(|&byte| byte == 0).any(|variable| variable.starts_with(wanted.as_bytes())) {
            found.extend(Pid::from_raw(id));
        }
    }
    found
}

#[cfg(not(target_os = "linux"))]
pub fn find_marked(marker: &str) -> Vec<Pid> {
    let wanted = format!(" {MARKER_VARIABLE}={marker}");
    let listed = std::process::Command::new("ps").args(["-xEww", "-o", "pid=,command="]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let mut found = Vec::new();
    for line in String::from_utf8_lossy(&listed).lines().filter(|line| line.contains(&wanted)) {
        if let Some(Ok(id)) = line.split_whitespace().next().map(str::parse) {
            found.extend(Pid::from_raw(id));
        }
    }
    found
}
