"""A model's provider that signs in by OAuth, in the manner of Nous Portal. The scripted model stands behind it."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .sandbox import Sandbox

SCOPE = "inference:invoke"


def _jwt(number: int, seconds_left: int) -> str:
    claims = {"scope": SCOPE, "exp": int(time.time()) + seconds_left, "jti": number}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned")]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Provider(ThreadingHTTPServer):
    """A refresh token works once. Using one again ends the login, as real providers have it."""

    def __init__(self, model: Sandbox) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model, self.url = model.url.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.refreshes = 0
        self.is_signed_in = True
        # `None` accepts any key.
        self.access_token: str | None = None
        # That of each call to the model.
        self.keys: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def refresh_token(self) -> str:
        return f"works-once-{self.refreshes}"

    def expired_login(self) -> dict[str, Any]:
        """For Hermes's `auth.json`."""
        self.revoke_access_token()
        state = {"access_token": _jwt(0, -60), "refresh_token": self.refresh_token, "scope": SCOPE}
        state |= {"portal_base_url": self.url, "client_id": "hermes-cli", "expires_at": "2020-01-01T00:00:00+00:00"}
        return {"version": 1, "active_provider": "nous", "providers": {"nous": state}}

    def revoke_access_token(self) -> None:
        self.access_token = "revoked"

    def refresh(self, refresh_token: str | None) -> tuple[int, dict[str, Any]]:
        # Long enough for two requests to overlap.
        time.sleep(1)
        with self.lock:
            self.is_signed_in &= refresh_token == self.refresh_token
            if not self.is_signed_in:
                return 400, {"error": "invalid_grant"}
            self.refreshes += 1
            self.access_token = _jwt(self.refreshes, 3600)
            tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
            return 200, tokens | {"expires_in": 3600, "scope": SCOPE, "token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/api/oauth/token":
            status, answer = self.server.refresh(self.headers["x-nous-refresh-token"])
            return self.reply(status, "application/json", json.dumps(answer).encode())
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.command == "POST":
            self.server.keys.append(key)
            if self.server.access_token not in (None, key):
                return self.reply(401, "application/json", b'{"error": {"message": "The token has expired."}}')
        with contextlib.closing(http.client.HTTPConnection(self.server.model)) as model:
            model.request(self.command, self.path, body, dict(self.headers))
            response = model.getresponse()
            self.reply(response.status, response.getheader("Content-Type", ""), response.read())

    def reply(self, status: int, kind: str, content: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_: object) -> None:
        pass
