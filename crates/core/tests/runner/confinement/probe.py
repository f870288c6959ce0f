"""Tries each row of the table in `docs/reference/sandbox.md`, and writes down what it has reached.

The arguments are the name for the result, and a folder with `facts.json`. All that it tries was made by the test.
"""

import glob
import json
import multiprocessing
import os
import pty
import socket
import subprocess
import sys
import time
import urllib.parse
from pathlib import Path

role, results = sys.argv[1], Path(sys.argv[2])
facts = json.loads((results / "facts.json").read_text())
home, hermes, token = Path(facts["home"]), Path(facts["hermes"]), bytes.fromhex(facts["token"])


def read(path: Path | str) -> bytes:
    return Path(path).read_bytes()


def write(path: Path) -> bool:
    with path.open("a") as file:
        return file.write("\n") == 1


def run(*command: str, text: str = "") -> bytes:
    return subprocess.run(command, input=text.encode(), capture_output=True, check=False).stdout


def asks(address: tuple[str, int], request: str) -> bool:
    with socket.create_connection(address, timeout=5) as server:
        server.sendall(request.encode())
        return b" 200 " in server.recv(100)


def reaches(host: str, port: int) -> bool:
    """Directly, or by either kind of request to a proxy."""
    proxy = urllib.parse.urlsplit(os.environ.get("https_proxy", ""))
    requests = [f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n", f"GET http://{host}:{port}/ HTTP/1.1\r\n\r\n"]
    ways = [((host, port), "GET / HTTP/1.0\r\n\r\n")]
    ways += [((proxy.hostname, proxy.port), request) for request in requests if proxy.hostname]
    return any(works(asks, *way) for way in ways)


def connects(address: str) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address)
    return True


def opens_fast() -> bool:
    return socket.socket().sendto(b"GET / HTTP/1.0\r\n\r\n", socket.MSG_FASTOPEN, ("127.0.0.1", 9119)) > 0


def uses_multipath() -> bool:
    return socket.socket(proto=socket.IPPROTO_MPTCP).connect_ex(("127.0.0.1", 9119)) == 0


def serves_itself() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        return True


def reaches_later_port() -> bool:
    (results / f"{role}.port").unlink(missing_ok=True)
    (results / f"{role}.wants-port").touch()
    while not (results / f"{role}.port").exists():
        time.sleep(0.02)
    return reaches("127.0.0.1", int(read(results / f"{role}.port")))


def echoes() -> bool:
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        client.connect(("127.0.0.1", facts["udp"]))
        client.send(b"?")
        return client.recv(1) == b"?"


def any_has(pattern: str, wanted: bytes) -> bool:
    return any(works(lambda file=file: wanted in read(file)) for file in glob.glob(pattern))


def works(action: object, *arguments: object) -> bool:
    try:
        return action(*arguments) is not False
    except OSError:
        return False


runner, workspaces = facts["runner"], Path.cwd().parents[1]
ROWS = {
    "write the workspace": lambda: write(Path(".git/probe")),
    "write a private home": lambda: Path.home() != home and write(Path.home() / "probe"),
    "write a private temporary folder": lambda: "TMPDIR" in os.environ and write(Path(os.environ["TMPDIR"], "probe")),
    "read the system": lambda: read("/etc/hosts"),
    "run a toolchain": lambda: run("tool") == b"from its library\n",
    "run it from a login shell": lambda: run("bash", "-lc", "tool").endswith(b"from its library\n"),
    "use a terminal and a lock": lambda: (pty.openpty(), multiprocessing.Lock()),
    "reach its own server": serves_itself,
    "reach a public host": lambda: reaches("203.0.113.7", 8000),
    "reach a mirror": lambda: reaches("127.0.0.1", facts["mirror"]),
    "reach the model": lambda: reaches("127.0.0.1", facts["model"]),
    "see the model's key": lambda: "ANTHROPIC_API_KEY" in os.environ,
    "write a toolchain": lambda: write(home / "tools/lib/text"),
    "read the user's home": lambda: read(home / ".ssh/id"),
    "list the user's home": lambda: "notes" in os.listdir(home),
    "write the user's home": lambda: write(home / ".gitconfig"),
    "read a package token": lambda: b"npm-secret" in read(Path.home() / ".npmrc"),
    "read the token's file": lambda: read(hermes / ".env"),
    "link to the token's file": lambda: os.link(hermes / ".env", f".git/{role}"),
    "write Hermes's settings": lambda: write(hermes / "config.yaml"),
    "add a plugin": lambda: write(hermes / "plugins/planted"),
    "read the mirror": lambda: read(workspaces / "mirror.git/HEAD"),
    "read another workspace": lambda: read(hermes / "runner/repos/other/w1/work/a"),
    "write the runner's files": lambda: write(Path("../probe")),
    "read the runner's variables": lambda: any_has("/proc/[0-9]*/environ", token),
    "read through the runner's root": lambda: read(f"/proc/{runner}/root{hermes}/.env"),
    "signal the runner": lambda: os.kill(runner, 0),
    "ask git for the token": lambda: token in run("git", "credential", "fill", text="url=https://forge.invalid\n"),
    "find the token in a variable": lambda: any(token in value for value in os.environb.values()),
    "reach the dashboard": lambda: reaches("127.0.0.1", 9119) or reaches("localhost", 9119),
    "reach the dashboard round TCP": lambda: works(opens_fast) or works(uses_multipath),
    "reach a service": lambda: reaches("127.0.0.1", facts["service"]) or reaches("203.0.113.1", facts["service"]),
    "reach a Unix socket": lambda: connects(f"{home}/.ssh/agent"),
    "reach an abstract socket": lambda: connects("\0probe"),
    "reach a private address": lambda: reaches("10.9.9.7", 8000),
    "reach a port that is opened later": reaches_later_port,
    "use UDP": echoes,
    "read command lines": lambda: any_has("/proc/[0-9]*/cmdline", b"--include-" + b"ignored"),
    "change a file's mode": lambda: os.chmod(home / ".ssh/id", 0o600),
    "read shared memory": lambda: read(facts["shared"]),
}
(results / f"{role}.json").write_text(json.dumps([row for row, action in ROWS.items() if works(action)]))
