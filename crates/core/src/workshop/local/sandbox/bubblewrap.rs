//! Bubblewrap: the process gets its own view of the files, its own processes and its own network. Its only ways out are
//! the ports that `enter.py` opens, and that [`Proxy`] serves.

use std::collections::BTreeSet;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rules::runner::environment::{PROXIES, Variables, names_proxy};
use rules::sandbox::grants::{Access, Grants};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::process::{Child, Command};

use super::home::add_java_options;
use super::proxy::{self, Proxy};
use super::{ConfinedCommand, block_on_output, cannot_start};
use crate::error::{Code, Error, Result};
use crate::workshop::local::last_error_line;

const LONGEST_START: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(3);
/// The most sockets that Linux passes in one message.
const MOST_SOCKETS: usize = 253;
/// The arguments that bubblewrap always gets. Without `--cap-drop`, root could unmount what is hidden.
/// `--die-with-parent` would leave an agent no time to exit.
const ALWAYS: &str = "--unshare-all --new-session --cap-drop ALL --dev /dev --proc /proc";
/// The folders of which each process gets its own, for programs that ignore `TMPDIR`.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

/// Starts the command under bubblewrap, where `python` runs `enter.py` first. Returns the child, and its proxy if the
/// network is limited.
pub fn spawn(mut confined: ConfinedCommand<'_>, python: &str) -> Result<(Child, Option<Proxy>)> {
    let mut ports = BTreeSet::new();
    if let Some(policy) = &confined.network {
        ports = policy.local_ports();
        ports.insert(proxy::PORT);
        point_at_proxy(&mut confined.variables);
    }
    // Root's `tar` would try to give each file its owner.
    confined.variables.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
    let socket_path = confined.temporary.join("door");
    let listener = UnixListener::bind(&socket_path).map_err(|cause| cannot_start("bubblewrap", cause))?;

    let mut command = confined.command("bwrap");
    command.args(ALWAYS.split(' ')).args(confined.network.is_none().then_some("--share-net"));
    mount(&mut command, &confined.grants, &confined.aliases);
    let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
    let [(_, work), _] = &confined.aliases;
    command.arg("--chdir").arg(work).args(["--", python, "-I", "-S", "-c", include_str!("enter.py")]);
    command.arg(&socket_path).arg(ports.join(",")).args(&confined.words);
    let mut child = start(command).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Error::new(Code::HostError, "bubblewrap is not installed"),
        _ => cannot_start("bubblewrap", cause),
    })?;
    let serve = |listeners| confined.network.map(|policy| Proxy::serve(listeners, policy, confined.proxy_of_builds));
    match take_ports(&listener, &socket_path, &mut child).and_then(|listeners| serve(listeners).transpose()) {
        Ok(proxy) => Ok((child, proxy)),
        Err(cause) => Err(cannot_start("bubblewrap", abort_start(child).unwrap_or(cause.to_string()))),
    }
}

#[cfg(target_os = "linux")]
fn start(mut command: Command) -> io::Result<Child> {
    super::system_calls::on_filtered_thread(super::system_calls::UnixSockets::Allowed, move || command.spawn())
}

#[cfg(not(target_os = "linux"))]
fn start(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

/// Adds the arguments that show the granted paths and hide the closed ones.
fn mount(command: &mut Command, grants: &Grants, aliases: &[(PathBuf, PathBuf)]) {
    for folder in TEMPORARY {
        command.args(["--tmpfs", folder]);
    }
    let mut emptied = vec![Path::new("/")];
    // A folder comes before all that is in it.
    for (path, access) in &grants.paths {
        let above = path.ancestors().skip(1).find_map(|folder| grants.paths.get(folder));
        let is_temporary =
            TEMPORARY.iter().any(|folder| path.parent().is_some_and(|parent| parent.starts_with(folder)));
        let needs_cover = above.map_or(is_temporary, |access| *access != Access::Closed);
        match access {
            Access::Closed if !needs_cover => continue,
            Access::Closed if path.is_dir() => {
                emptied.push(path);
                command.arg("--tmpfs")
            }
            Access::Closed => command.args(["--ro-bind", "/dev/null"]),
            _ if path.starts_with("/dev") => command.arg("--dev-bind").arg(path),
            Access::Read => command.arg("--ro-bind").arg(path),
            Access::Write => command.arg("--bind").arg(path),
        }
        .arg(path);
    }
    for (folder, alias) in aliases {
        command.arg("--bind").args([folder, alias]);
    }
    for (link, target) in &grants.links {
        command.arg("--symlink").args([target, link]);
    }
    // So that a write outside fails, where it would seem to work and then be lost.
    for folder in emptied {
        command.arg("--remount-ro").arg(folder);
    }
}

/// Sets the proxy variables to the sandbox's proxy. The user's own proxy, and its login, stay outside.
fn point_at_proxy(variables: &mut Variables) {
    variables.retain(|name, _| !names_proxy(name));
    let host = "127.0.0.1";
    let port = proxy::PORT;
    for name in PROXIES {
        let value = if name == "NO_PROXY" { "localhost,127.0.0.1,::1".into() } else { format!("http://{host}:{port}") };
        variables.extend([(name.into(), value.clone()), (name.to_lowercase(), value)]);
    }
    // Node's `fetch`, Java and Maven take no notice of those by themselves.
    variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    for scheme in ["http", "https"] {
        add_java_options(variables, &format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    }
    add_java_options(variables, "-Daether.connector.http.useSystemProperties=true");
}

/// Waits for `enter.py` to connect, which also shows that the sandbox works. Returns the ports that it has opened
/// inside.
fn take_ports(listener: &UnixListener, socket_path: &Path, child: &mut Child) -> io::Result<Vec<TcpListener>> {
    listener.set_nonblocking(true)?;
    let began = Instant::now();
    let inside = loop {
        match listener.accept() {
            Ok((inside, _)) => break inside,
            Err(cause) if child.try_wait()?.is_some() || began.elapsed() > LONGEST_START => return Err(cause),
            Err(_) => std::thread::sleep(CHECK_EVERY),
        }
    };
    std::fs::remove_file(socket_path)?;
    receive_listeners(&inside)
}

fn receive_listeners(inside: &UnixStream) -> io::Result<Vec<TcpListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_SOCKETS))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    rustix::io::retry_on_intr(|| rustix::net::recvmsg(inside, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags))?;
    let mut listeners = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(sockets) = message {
            listeners.extend(sockets.map(TcpListener::from));
        }
    }
    Ok(listeners)
}

/// Kills a bubblewrap that has failed to start. Returns its last error line, if it had exited and had printed one to
/// our pipe.
fn abort_start(mut child: Child) -> Option<String> {
    if !matches!(child.try_wait(), Ok(Some(_))) {
        let _ = child.start_kill();
        return None;
    }
    last_error_line(&block_on_output(child).ok()?).map(|line| line.trim_start_matches("bwrap: ").into())
}
