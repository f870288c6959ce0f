//! Chooses the mechanism, by a trial inside each. None is used that has not kept the trial from the token.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use rules::runner::environment::Viewer;
use rules::sandbox::mechanism::{self, LandlockAbi, Mechanism};
use rules::sandbox::network::{DASHBOARD_PORT, Network};
use rules::settings::{Runner, SandboxChoice};

use super::{Role, RoleFolders, Sandbox, SpawnedProcess, Streams, block_on_output};
use crate::error::{Code, Error, Result};
use crate::workshop::Confinement;
use crate::workshop::local::invocation::Invocation;
use crate::workshop::local::user::LocalUser;
use crate::workshop::local::{last_error_line, new_name, on_disk, remove_folder_now};

/// Returns the best mechanism that the settings allow and that passes its trial. This blocks while the trials run.
pub fn choose(settings: &Runner, user: &LocalUser, marker: &str) -> Result<Confinement> {
    let candidates = mechanism::candidates(settings.sandbox.choice, cfg!(target_os = "macos"));
    let mut passed_over = Vec::new();
    if candidates.is_empty() {
        return Ok(Confinement { mechanism: None, passed_over });
    }
    // The wrapper is the user's own, and must not decide the trial.
    let settings = Runner { wrapper_command: String::new(), ..settings.clone() };
    for candidate in candidates {
        let mechanism = match mechanism_for(candidate) {
            Ok(mechanism) => mechanism,
            Err(missing) => {
                passed_over.push(missing.into());
                continue;
            }
        };
        if !mechanism.can_enforce(&settings.sandbox) {
            return Err(cannot_enforce(mechanism, &passed_over));
        }
        let sandbox = Sandbox::new(Some(mechanism), &settings, user, marker);
        sandbox.check_paths()?;
        match sandbox.try_out(mechanism, DASHBOARD_PORT) {
            Ok(()) => return Ok(Confinement { mechanism: Some(mechanism), passed_over }),
            Err(failure) => passed_over.push(failure.message),
        }
    }
    Err(mechanism::none_works(&passed_over))
}

/// Returns the mechanism for a choice, or why this system does not have it.
fn mechanism_for(choice: SandboxChoice) -> Result<Mechanism, &'static str> {
    #[cfg(target_os = "linux")]
    let kernels_abi = super::landlock::kernels_abi;
    #[cfg(not(target_os = "linux"))]
    let kernels_abi = || None;
    match choice {
        SandboxChoice::Landlock => match kernels_abi() {
            Some(abi) if abi >= LandlockAbi::OLDEST_USABLE => Ok(Mechanism::Landlock(abi)),
            Some(_) => Err("Landlock needs Linux 5.19 or later"),
            None => Err("this kernel has no Landlock"),
        },
        SandboxChoice::Seatbelt if cfg!(target_os = "macos") => Ok(Mechanism::Seatbelt),
        SandboxChoice::Seatbelt => Err("seatbelt needs macOS"),
        _ => Ok(Mechanism::Bubblewrap),
    }
}

fn cannot_enforce(mechanism: Mechanism, passed_over: &[String]) -> Error {
    let because: String = passed_over.iter().map(|reason| format!(", and {reason}")).collect();
    Error::new(Code::InvalidSetting, format!("the setting sandbox_network cannot be enforced by {mechanism}{because}"))
        .hint(format!(
            "Remove that setting, and the default holds as far as it can. Or use bubblewrap. {}",
            mechanism::HOW_TO_GET_BUBBLEWRAP
        ))
}

impl Sandbox {
    /// Puts a canary file beside the token, runs the trial, and cleans up.
    fn try_out(&self, mechanism: Mechanism, dashboard: u16) -> Result<()> {
        let workspace = self.user.runner.join(format!("trial-{}", new_name()));
        let canary = Path::new(&self.user.hermes.home).join(format!(".canary-{}", new_name()));
        let tried = fs::write(&canary, "")
            .map_err(on_disk(&canary))
            .and_then(|()| self.run_trial(mechanism, dashboard, &workspace, &canary));
        let _ = fs::remove_file(&canary);
        remove_folder_now(&workspace).and(tried)
    }

    /// Runs `trial.py` in the sandbox, and fails with each thing that it could reach and should not.
    fn run_trial(&self, mechanism: Mechanism, dashboard: u16, workspace: &Path, canary: &Path) -> Result<()> {
        let failure = |what: &str| Error::new(Code::HostError, format!("under {mechanism}, {what}"));
        let folders = RoleFolders::new(workspace, Role::Command);
        fs::create_dir_all(&folders.work).map_err(on_disk(workspace))?;
        // The dashboard may not be running now, or may have another port.
        let stand_in = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(|cause| failure(&cause.to_string()))?;
        let mut ports = Vec::new();
        if self.settings.network != Some(Network::Host) {
            ports.push(dashboard);
            ports.extend(stand_in.local_addr().ok().map(|address| address.port()).filter(|_| mechanism.closes_ports()));
        }
        let variables = Viewer { agent: None, listed: &[] }.view_of(&self.user.variables());
        let mut trial = Invocation::new(&self.user.hermes.base_python, variables);
        trial.add_arguments(["-I", "-S", "-c", include_str!("trial.py")]);
        trial.add_arguments([canary, &workspace.join("outside")].map(Path::to_string_lossy));
        trial.add_arguments(
            [std::process::id()].into_iter().chain(ports.into_iter().map(u32::from)).map(|it| it.to_string()),
        );

        let SpawnedProcess { child, enclosure: _enclosure } = self.spawn(trial, &folders, None, Streams::Piped)?;
        let output = block_on_output(child).map_err(|cause| failure(&cause.to_string()))?;
        let leaks = String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>().join(", and ");
        if !output.status.success() {
            let said = last_error_line(&output).unwrap_or_else(|| output.status.to_string());
            return Err(failure(&format!("a trial could not run: {said}")));
        }
        if leaks.is_empty() { Ok(()) } else { Err(failure(&leaks)) }
    }
}

/// An older Landlock is imitated by asking this kernel for only its rights.
#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    fn older_landlock(abi: u8) -> Option<Mechanism> {
        let is_there = crate::workshop::local::sandbox::landlock::kernels_abi() >= Some(LandlockAbi(abi));
        assert!(is_there || abi > 6 || std::env::var_os("REQUIRE_SANDBOX").is_none());
        is_there.then_some(Mechanism::Landlock(LandlockAbi(abi)))
    }

    /// Runs the trial under the mechanism `real`, while the sandbox takes itself to be `claimed`.
    fn try_beside_a_dashboard(real: Option<Mechanism>, claimed: Mechanism) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _context = runtime.enter();
        let folder = tempfile::tempdir().unwrap();
        let dashboard = TcpListener::bind("127.0.0.1:0").unwrap();
        Sandbox::for_test(real, folder.path()).try_out(claimed, dashboard.local_addr().unwrap().port())
    }

    #[test]
    fn a_sandbox_that_confines_nothing_fails_each_part_of_the_trial() {
        assert_eq!(
            try_beside_a_dashboard(None, Mechanism::Bubblewrap).unwrap_err().message,
            "under bubblewrap, it can read a file beside the token, and it can write outside its workspace, and it can \
             read the runner's variables, and it can reach Hermes's dashboard"
        );
    }

    #[test]
    fn a_landlock_that_closes_no_port_fails_while_the_dashboard_runs() {
        let Some(older) = older_landlock(3) else { return };
        let Some(newer) = older_landlock(4) else { return };
        let message = try_beside_a_dashboard(Some(older), older).unwrap_err().message;
        assert_eq!(message, "under Landlock (ABI 3), it can reach Hermes's dashboard");
        assert!(try_beside_a_dashboard(Some(newer), newer).is_ok());
    }

    #[test]
    fn every_landlock_keeps_a_process_from_unix_sockets() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _context = runtime.enter();
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let can_connect = |mechanism| {
            let folders = RoleFolders::new(&folder.path().join("runner/w1"), Role::Command);
            fs::create_dir_all(&folders.work).unwrap();
            let mut client = Invocation::new("/usr/bin/python3", Default::default());
            let connect =
                "import socket, sys; print(end='ran', flush=True); socket.socket(socket.AF_UNIX).connect(sys.argv[1])";
            client.add_arguments(["-c", connect, socket.to_str().unwrap()]);
            let process =
                Sandbox::for_test(mechanism, folder.path()).spawn(client, &folders, None, Streams::Piped).unwrap();
            let output = block_on_output(process.child).unwrap();
            assert_eq!(output.stdout, b"ran");
            output.status.success()
        };
        assert!(can_connect(None));
        for mechanism in [2, 6, 9].into_iter().filter_map(older_landlock) {
            assert!(!can_connect(Some(mechanism)), "{mechanism}");
        }
    }
}
