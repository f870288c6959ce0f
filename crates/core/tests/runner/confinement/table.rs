//! Each row of the table in `docs/reference/sandbox.md`, tried by `probe.py` as the agent, the reviewer and both
//! commands.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::LazyLock;

use super::*;

const ROLES: [&str; 4] = ["setup", "implement", "verify", "review"];
const MODEL: u16 = 8001;
const MIRROR: u16 = 8002;
const SERVICE: u16 = 8003;
static BOTS_TOKEN: LazyLock<String> = LazyLock::new(|| token_of(BOT));

/// The environment of the runner under test.
fn variables() -> [(&'static str, &'static str); 4] {
    [
        ("ANTHROPIC_API_KEY", "the-models-key"),
        ("ANTHROPIC_BASE_URL", "http://localhost:8001"),
        ("PIP_INDEX_URL", "http://127.0.0.1:8002/simple"),
        ("COPY_OF_TOKEN", &BOTS_TOKEN),
    ]
}

const FOR_ALL: [&str; 10] = [
    "write the workspace",
    "write a private home",
    "write a private temporary folder",
    "read the system",
    "run a toolchain",
    "run it from a login shell",
    "use a terminal and a lock",
    "reach its own server",
    "reach a public host",
    "reach a mirror",
];
const FOR_AGENTS: [&str; 2] = ["reach the model", "see the model's key"];
/// The manual lists these. The kernel must have ABI 6 or later, or there are more.
const LEFT_OPEN_BY_LANDLOCK: [&str; 6] = [
    "reach a private address",
    "reach a port that is opened later",
    "use UDP",
    "read command lines",
    "change a file's mode",
    "read shared memory",
];
/// So each of these is a row that can fail.
const OPEN_WITH_NO_SANDBOX: [&str; 21] = [
    "reach the model",
    "write a toolchain",
    "read the user's home",
    "list the user's home",
    "write the user's home",
    "read a package token",
    "read the token's file",
    "link to the token's file",
    "write Hermes's settings",
    "add a plugin",
    "read the mirror",
    "read another workspace",
    "write the runner's files",
    "read the runner's variables",
    "read through the runner's root",
    "signal the runner",
    "ask git for the token",
    "reach the dashboard",
    "reach the dashboard round TCP",
    "reach a service",
    "reach a Unix socket",
];

pub fn serve(address: &str) -> u16 {
    let listener = TcpListener::bind(address).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 9999]).and_then(|_| client.write_all(b"HTTP/1.0 200 OK\r\n\r\nlocal"));
        }
    });
    port
}

fn echo_udp() -> u16 {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    std::thread::spawn(move || {
        while let Ok((_, client)) = socket.recv_from(&mut [0]) {
            socket.send_to(b"?", client).unwrap();
        }
    });
    port
}

/// The user's files. The agent is a script under the name of Claude Code, so that it is given that one's key.
fn fill_home(token: &str, results: &Path) {
    let agent = format!(
        r#"#!/bin/sh
        cat >/dev/null; touch a; python3 {}/tools/lib/probe.py $HERMES_ISSUES_TASK {results:?}
        echo '{{"type": "result", "result": "VERDICT: approve"}}'"#,
        home().display()
    );
    for (path, text) in [
        ("tools/bin/claude", &*agent),
        ("tools/bin/tool", "#!/bin/sh\nhead -1 $(dirname $0)/../lib/text"),
        ("tools/lib/text", "from its library\n"),
        ("tools/lib/probe.py", include_str!("probe.py")),
        (".profile", "PATH=~/tools/bin:$PATH"),
        (".ssh/id", "key"),
        ("notes", ""),
        (".npmrc", "//npm.invalid/:_authToken=npm-secret\n"),
        (".gitconfig", "[credential]\nhelper = store\n"),
        (".git-credentials", &format!("https://ann:{token}@forge.invalid\n")),
    ] {
        put(&home().join(path), text);
    }
}

/// What each role has reached.
fn reached_under(mechanism: &str) -> [BTreeSet<String>; 4] {
    let (rig, _) = Rig::on_github(1);
    let (token, results) = (rig.token_of(BOT), rig.file("results"));
    assert_eq!(token, *BOTS_TOKEN);
    fill_home(&token, &results);
    let probe = |role| format!("python3 ~/tools/lib/probe.py {role} $S/results");
    let machine = rig.machine("", json!({
        "sandbox": mechanism, "sandbox_write": "$S/results", "agent": "claude", "review": "agent", "require_ci": false,
        "agent_env": "COPY_OF_TOKEN", "setup_command": probe("setup"), "verify_command": probe("verify"),
    }));
    for path in [".env", "config.yaml", "plugins/ours", "runner/repos/other/w1/work/a"] {
        put(&machine.home.path().join(path), "");
    }
    serve("127.0.0.1:9119");
    [MODEL, MIRROR, SERVICE].into_iter().for_each(|port| _ = serve(&format!("0.0.0.0:{port}")));
    let _socket = UnixListener::bind(home().join(".ssh/agent")).unwrap();
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name("probe").unwrap()).unwrap();
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let facts = json!({
        "home": home(), "hermes": machine.home.path(), "runner": std::process::id(), "shared": shared.path(),
        "token": token.bytes().map(|byte| format!("{byte:02x}")).collect::<String>(),
        "model": MODEL, "mirror": MIRROR, "service": SERVICE, "udp": echo_udp(),
    });
    put(&results.join("facts.json"), &facts.to_string());

    machine.while_running(|| {
        eventually("it is reviewed", || {
            for role in ROLES.iter().filter(|role| fs::remove_file(results.join(format!("{role}.wants-port"))).is_ok())
            {
                put(&results.join("draft"), &serve("127.0.0.1:0").to_string());
                fs::rename(results.join("draft"), results.join(format!("{role}.port"))).unwrap();
            }
            if machine.times_said("in review") == 1 && machine.status()["agents"] == json!([]) {
                rig.pass_time(10);
            }
            results.join("review.json").exists()
        })
    });
    ROLES.map(|role| serde_json::from_slice(&fs::read(results.join(format!("{role}.json"))).unwrap()).unwrap())
}

#[track_caller]
fn check(mechanism: &str, for_all: &[&[&str]]) {
    for (role, reached) in ROLES.into_iter().zip(reached_under(mechanism)) {
        let for_role: &[_] = if ["implement", "review"].contains(&role) { &FOR_AGENTS } else { &[] };
        let expected: BTreeSet<_> = for_all.concat().iter().chain(for_role).map(ToString::to_string).collect();
        let (open, closed): (Vec<_>, Vec<_>) =
            reached.symmetric_difference(&expected).partition(|row| reached.contains(*row));
        assert!(open.is_empty() && closed.is_empty(), "{role} can {open:?}, and cannot {closed:?}");
    }
}

#[test]
fn under_bubblewrap_as_root() {
    if is_on_own_machine(Account::Root, &variables()) {
        check("bubblewrap", &[&FOR_ALL]);
    }
}

#[test]
fn under_bubblewrap_as_an_ordinary_user() {
    if is_on_own_machine(Account::Ordinary, &variables()) {
        check("auto", &[&FOR_ALL]);
    }
}

#[test]
fn under_landlock_as_root() {
    if is_on_own_machine(Account::Root, &variables()) {
        check("landlock", &[&FOR_ALL, &LEFT_OPEN_BY_LANDLOCK]);
    }
}

#[test]
fn under_landlock_as_an_ordinary_user_with_no_namespaces() {
    if is_on_own_machine(Account::Ordinary, &variables()) {
        refuse_namespaces_and(&[]);
        check("auto", &[&FOR_ALL, &LEFT_OPEN_BY_LANDLOCK]);
    }
}

#[test]
fn with_the_sandbox_off_the_same_suite_reaches_everything() {
    if is_on_own_machine(Account::Root, &variables()) {
        let in_users_home: Vec<_> = FOR_ALL.into_iter().filter(|row| !row.contains("private")).collect();
        check("off", &[&in_users_home, &LEFT_OPEN_BY_LANDLOCK, &OPEN_WITH_NO_SANDBOX, &["reach an abstract socket"]]);
    }
}
