"""The first program inside bubblewrap. It opens the ports that lead out, hands them to the runner, and becomes the
program that is to be run. The runner accepts their connections from outside, so nothing of ours stays in the sandbox.

The arguments are the runner's socket, the ports with commas between them, and the program with its own arguments.
"""

import contextlib
import os
import signal
import socket
import sys

runners_socket, ports, *words = sys.argv[1:]
listeners = []
for port in map(int, filter(None, ports.split(","))):
    try:
        listeners.append(socket.create_server(("127.0.0.1", port)))
    except OSError as error:
        sys.exit(f"port {port} cannot be relayed ({error.strerror}), so it needs sandbox_network: host")
    with contextlib.suppress(OSError):
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
with socket.socket(socket.AF_UNIX) as runner:
    runner.connect(runners_socket)
    socket.send_fds(runner, [b"."], [listener.fileno() for listener in listeners])
    # The runner hangs up once its socket is gone, so that the program finds no way out.
    runner.recv(1)
# Python ignores these, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execvp(words[0], words)
