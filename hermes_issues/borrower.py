"""Has a confined Hermes use the logins that the runner lends it. The other half is `lender.py`.

It is run as text before `driver.py`, and imports nothing of ours. If Hermes no longer has what is replaced here, the
agent fails once its access token has expired. The user's own login is safe all the same.
"""

from __future__ import annotations

import importlib
import json
import os
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LONGEST_WAIT_SECONDS = 90


class Borrower:
    def __init__(self, file: Path, ask_for_renewal: Callable[[str], None]) -> None:
        self.file, self.ask_for_renewal = file, ask_for_renewal
        # A token that is refused as soon as it is new will not be mended by another.
        self.has_untried_token = False

    def logins(self) -> dict[str, Any]:
        """It also renews the private `auth.json`, where Hermes's side tasks look."""
        lent = json.loads(self.file.read_text())
        draft = Path(os.environ["HERMES_HOME"], f"auth.{time.monotonic_ns()}")
        draft.write_text(json.dumps(lent["store"]))
        draft.replace(draft.with_suffix(".json"))
        logins: dict[str, Any] = lent["logins"]
        return logins

    def login_for(self, provider: str) -> dict[str, Any] | None:
        return next((login for login in self.logins().values() if login.get("provider") == provider), None)

    def renew(self, agent: Any) -> bool:
        """After a 401. True if the agent has another token now."""
        version, login = self.file.stat().st_ino, self.login_for(agent.provider)
        if login and login["api_key"] == agent.api_key and not self.has_untried_token:
            self.ask_for_renewal(agent.provider)
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while self.file.stat().st_ino == version and time.monotonic() < deadline:
                time.sleep(0.1)
            login = self.login_for(agent.provider)
        if not login or login["api_key"] == agent.api_key:
            return False
        self.has_untried_token = True
        key, url = login["api_key"], login["base_url"]
        entry = types.SimpleNamespace(id=None, runtime_api_key=key, runtime_base_url=url, base_url=url)
        agent._swap_credential(entry)
        return bool(agent.api_key == key)

    def note_working_call(self, **_: Any) -> None:
        self.has_untried_token = False

    def install(self) -> None:
        if not self.logins():
            return
        providers: Any = importlib.import_module("hermes_cli.runtime_provider")
        agent_class = importlib.import_module("run_agent").AIAgent
        resolve, recover = providers.resolve_runtime_provider, agent_class._recover_with_credential_pool

        def resolve_lent(**request: Any) -> Any:
            name = providers.resolve_requested_provider(request.get("requested"))
            login = self.logins().get(name) or self.login_for(name)
            if not login or request.get("explicit_api_key"):
                return resolve(**request)
            if "error" in login:
                raise importlib.import_module("hermes_cli.auth").AuthError(login["error"])
            return login

        def recover_lent(agent: Any, **failure: Any) -> Any:
            if failure.get("status_code") == 401 and self.renew(agent):
                return True, failure["has_retried_429"]
            return recover(agent, **failure)

        providers.resolve_runtime_provider = resolve_lent
        agent_class._recover_with_credential_pool = recover_lent
