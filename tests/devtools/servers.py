"""Small servers on loopback, for a Hermes to chat over and to connect through."""

from __future__ import annotations

import contextlib
import datetime
import select
import socket
import ssl
import threading
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PATIENCE_SECONDS = 120


class Irc:
    """Takes one client, and lets anybody send it private messages."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE_SECONDS)
        self.port = self._listener.getsockname()[1]

    def welcome(self) -> None:
        connection, _ = self._listener.accept()
        connection.settimeout(PATIENCE_SECONDS)
        self._lines = connection.makefile("rw", encoding="utf-8", newline="\r\n")
        self._next("USER")
        self._send(":irc 001 hermes-bot :Welcome")
        self._next("JOIN")

    def say(self, nick: str, text: str) -> None:
        self._send(f":{nick}!{nick}@localhost PRIVMSG hermes-bot :{text}")

    def next_reply(self) -> tuple[str, str]:
        """To whom, and what."""
        _, nick, text = self._next("PRIVMSG").split(" ", 2)
        return nick, text[1:].strip()

    def _send(self, line: str) -> None:
        print(line, file=self._lines, flush=True)

    def _next(self, command: str) -> str:
        return next(line for line in self._lines if line.startswith(command))


class SocksToSandbox:
    """A SOCKS5 proxy that answers for `https://localhost` itself, and passes each request to the sandbox."""

    def __init__(self, sandbox_url: str, folder: Path) -> None:
        self.certificate = _certificate(folder)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate)
        self._sandbox = ("127.0.0.1", int(sandbox_url.rsplit(":", 1)[1]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            client, _ = self._listener.accept()
            with client, contextlib.suppress(OSError):
                client.recv(512)
                client.sendall(b"\x05\x00")
                client.recv(512)
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
                self._relay(client)

    def _relay(self, client: socket.socket) -> None:
        with self._tls.wrap_socket(client, server_side=True) as near, socket.create_connection(self._sandbox) as far:
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (far if source is near else near).sendall(data)


def _certificate(folder: Path) -> Path:
    """Self-signed, in one file with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file = folder / "localhost.pem"
    file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return file
