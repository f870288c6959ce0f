"""Hermes's real dashboard, and a real browser for it."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from playwright.sync_api import Browser, sync_playwright

from .hermes import PLUGIN, Hermes
from .sandbox import direct

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
DARK, LIGHT = "default", "nous-blue"


class Dashboard:
    def __init__(self, hermes: Hermes) -> None:
        self.hermes = hermes

    def __enter__(self) -> Self:
        log = self.hermes.home / "dashboard.log"
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            self._process = self.hermes.start("dashboard", "--no-open", "--port", "0", **options)
        while not (ready := re.search(r"READY port=(\d+)\n", log.read_text())):
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.1)
        self.url = f"http://127.0.0.1:{ready[1]}"
        self.board_url = f"{self.url}/issues"
        with direct.open(self.url) as page:
            self._token = re.findall(r'SESSION_TOKEN__="([^"]+)"', page.read().decode())[0]
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def ask(self, page: str, signed_in: bool = True, **parameters: Any) -> Any:
        """One of the board's routes."""
        address = f"{self.url}/api/plugins/{PLUGIN}/{page}?{urllib.parse.urlencode(parameters)}"
        headers = {"X-Hermes-Session-Token": self._token} if signed_in else {}
        with direct.open(urllib.request.Request(address, headers=headers)) as answer:
            return json.load(answer)

    def set_theme(self, name: str) -> None:
        self.hermes.change_config(dashboard={"theme": name})


@contextmanager
def chromium() -> Iterator[Browser]:
    """It can reach nothing but this machine."""
    assert CHROMIUM, "Chromium is not on the PATH"
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=offline) as browser:
        yield browser
