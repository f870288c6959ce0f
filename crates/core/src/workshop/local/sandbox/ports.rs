//! The TCP ports on which this machine's services listen.

/// Returns the listening ports, except those of other agents and commands: they come and go, and this one's tests may
/// need the same port.
#[cfg(target_os = "linux")]
pub fn of_services() -> Vec<u16> {
    use std::collections::HashSet;

    use crate::workshop::local::{entries, processes};

    const LISTENING: &str = "0A";
    let open_files = |process: rustix::process::Pid| entries(format!("/proc/{}/fd", process.as_raw_nonzero()).as_ref());
    let of_agents: HashSet<_> =
        processes::find_marked("").into_iter().flat_map(open_files).flat_map(|file| file.read_link()).collect();
    let mut ports = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(std::fs::read_to_string) {
        for line in table.lines() {
            if let [_, address, _, LISTENING, _, _, _, _, _, socket, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
                && !of_agents.contains(std::path::Path::new(&format!("socket:[{socket}]")))
            {
                ports.extend(address.rsplit_once(':').and_then(|(_, port)| u16::from_str_radix(port, 16).ok()));
            }
        }
    }
    ports
}

#[cfg(not(target_os = "linux"))]
pub fn of_services() -> Vec<u16> {
    let listed = std::process::Command::new("netstat").args(["-an", "-p", "tcp"]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let port_in = |line: &str| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok();
    String::from_utf8_lossy(&listed).lines().filter(|line| line.contains("LISTEN")).filter_map(port_in).collect()
}
