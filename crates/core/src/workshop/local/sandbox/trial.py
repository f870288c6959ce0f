"""Tries from inside what the sandbox must refuse, and prints what was not refused.

The arguments are a file beside the token, a file to create outside, the runner's process id, and the ports to try.
"""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path


def works(action: Callable[[], object]) -> bool:
    try:
        action()
    except OSError:
        return False
    return True


def is_reachable(port: int) -> bool:
    return works(lambda: socket.create_connection(("127.0.0.1", port), timeout=5))


canary, outside, runner, *ports = sys.argv[1:]
Path("inside").write_text("The workspace must be writable.")
if works(Path(canary).read_bytes):
    print("it can read a file beside the token")
if works(Path(outside).touch):
    print("it can write outside its workspace")
# With process ids of its own, the runner's id may stand for one of its own processes.
variables = Path(f"/proc/{runner}/environ")
if works(variables.read_bytes) and os.environb[b"HERMES_ISSUES_PROCESS"] not in variables.read_bytes():
    print("it can read the runner's variables")
if any(is_reachable(int(port)) for port in ports):
    print("it can reach Hermes's dashboard")
