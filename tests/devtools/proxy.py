"""A proxy in front of Gitea's API and its git, which spares tests the gate's minute and can make requests fail."""

from __future__ import annotations

import collections
import contextlib
import http.client
import random
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .gitea import Gitea


class Proxy(ThreadingHTTPServer):
    """Of the requests that fail, it refuses half, and drops the answers to the others."""

    def __init__(self, gitea: Gitea, failing_share: float = 0, counts: collections.Counter[str] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.failing_share = gitea.url.removeprefix("http://"), failing_share
        self.counts = collections.Counter() if counts is None else counts
        # The time, and the method and path, of each request to the API.
        self.asked: list[tuple[float, str]] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Relay(BaseHTTPRequestHandler):
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fails = random.random() < self.server.failing_share
        self.server.counts["requests"] += 1
        if "/api/" in self.path:
            self.server.asked.append((time.perf_counter(), f"{self.command} {self.path}"))
        self.server.counts["failed requests"] += fails
        if fails and random.random() < 0.5:
            return self.send_error(502)
        with contextlib.closing(http.client.HTTPConnection(self.server.target)) as gitea:
            gitea.request(self.command, self.path, body, dict(self.headers))
            answer = gitea.getresponse()
            content = answer.read()
        if re.search(r"/pulls/\d+/commits", self.path):
            # The gate gives a new commit a minute for its checks to appear. Here none will, so that minute is skipped.
            content = re.sub(rb'"date":"[^"]+"', b'"date":"2020-01-01T00:00:00Z"', content)
        if not fails:
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("transfer-encoding", "content-length"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass
