//! macOS's `sandbox-exec`, with the same grants as a profile. It has never been run; the trial refuses it if it leaks.

use std::collections::BTreeSet;
use std::path::Path;

use rules::sandbox::grants::{Access, Grants};
use tokio::process::Child;

use super::{ConfinedCommand, cannot_start, ports};
use crate::error::Result;

/// The start of every profile. Of the system's services it names only those for users, names, time and certificates.
/// Others can start programs.
const ALWAYS: &str = r##"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm system-socket)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/"))
(allow file-read* file-write* file-ioctl (subpath "/dev/fd") (regex #"^/dev/(null|zero|u?random|tty|ptmx|ttys[0-9]+)$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.notification_center"
  "com.apple.system.logger" "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd" "com.apple.dnssd.service"))
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
"##;

pub fn spawn(confined: ConfinedCommand<'_>) -> Result<Child> {
    let closed_ports = confined.network.as_ref().map(|policy| policy.closed_ports(&ports::of_services()));
    let profile = profile(&confined.grants, &closed_ports.unwrap_or_default());
    let started = confined.command("/usr/bin/sandbox-exec").args(["-p", &profile]).args(&confined.words).spawn();
    started.map_err(|cause| cannot_start("sandbox-exec", cause))
}

/// Returns the profile for these grants and closed ports. A later rule wins, and a folder comes before all that is in
/// it.
fn profile(grants: &Grants, closed_ports: &BTreeSet<u16>) -> String {
    let mut profile = String::from(ALWAYS);
    for (path, access) in &grants.paths {
        let rule = match access {
            Access::Closed => "deny file-read-data file-write*",
            Access::Read => "allow file-read-data file-read*",
            Access::Write => "allow file-read-data file-read* file-write* network-bind network-outbound",
        };
        profile += &format!("({rule} (subpath {}))\n", quoted(path));
    }
    for port in closed_ports {
        profile += &format!("(deny network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    profile
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_and_an_inner_rule_comes_later() {
        let paths = [("/opt/a\") (allow default", Access::Closed), ("/opt", Access::Read)];
        let grants = Grants { paths: paths.map(|(path, access)| (path.into(), access)).into(), ..Grants::default() };
        let expected = r#"(allow file-read-data file-read* (subpath "/opt"))
(deny file-read-data file-write* (subpath "/opt/a\") (allow default"))
(deny network-outbound (remote ip "localhost:9119"))
"#;
        assert_eq!(profile(&grants, &[9119].into()).strip_prefix(ALWAYS), Some(expected));
    }
}
