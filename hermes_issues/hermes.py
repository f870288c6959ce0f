"""Everything that the plugin asks of Hermes but for cron, and every difference between Hermes's versions.

Nothing here is cached: one process may serve several profiles, and Hermes knows which by the calling thread.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .package import PLUGIN, TOKEN_VARIABLE, Failure

# Imported on first use, which keeps `register()` quick.
_module = functools.cache(importlib.import_module)


def home() -> Path:
    return Path(_module("hermes_constants").get_hermes_home())


@functools.cache
def _data_dir_finder() -> Callable[[str], Path | str]:
    try:
        finder: Callable[[str], Path | str] = _module("plugins.plugin_storage").plugin_data_dir
    except ImportError:  # 0.19
        # Not with pathlib, which is slow for something that every hook does.
        return lambda name: f"{_module('hermes_constants').get_hermes_home()}{os.sep}plugin-data{os.sep}{name}"
    return finder


def data_dir() -> str:
    """Only the folder: `plugin_db()` would open the file with a second SQLite, which drops the library's locks."""
    return str(_data_dir_finder()(PLUGIN))


def settings() -> Any:
    """The whole table: 0.19 has no `get_config`, and a later one cannot list the keys that `doctor` checks."""
    entry: Any = _module("hermes_cli.config").load_config_readonly()
    for key in ("plugins", "entries", PLUGIN):
        entry = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(entry, dict):
        return None
    current, legacy = entry.get("settings"), entry.get("config")
    return {**legacy, **current} if isinstance(legacy, dict) and isinstance(current, dict) else current or legacy


def secret(name: str) -> str | None:
    value: str | None = _module("agent.secret_scope").get_secret(name)
    return value


def store_repo(repo: str) -> None:
    _module("hermes_cli.config").set_config_value(f"plugins.entries.{PLUGIN}.settings.repo", repo, force=True)


def store_token(token: str) -> None:
    _module("hermes_cli.config").save_env_value(TOKEN_VARIABLE, token)


def load_profile() -> None:
    """What Hermes does at its own start, for a process that it did not start."""
    _module("hermes_cli.env_loader").load_hermes_dotenv(hermes_home=home())


def oauth_request(method: str, url: str, headers: dict[str, str], json: Any, timeout: float) -> dict[str, Any]:
    """Hermes names the calling plugin by this file's place on disk, so the call must be made from here."""
    # 0.22 has the function, but not for plugins' own providers.
    if importlib.util.find_spec("hermes_cli.plugin_oauth") is None:
        hint = f"Update Hermes, or run `hermes config set plugins.entries.{PLUGIN}.settings.auth_method pat`."
        raise Failure("oauth_unavailable", "this Hermes has no OAuth for plugins", hint)
    send = _module("hermes_cli.plugin_provider_requests").credentialed_provider_request
    sign_in = f"Run `hermes auth add {PLUGIN}:github` in a terminal."
    try:
        response = send("github", method, url, json=json, headers=headers, timeout=timeout)
    except (PermissionError, ValueError) as error:
        hint = "OAuth works only with api.github.com, and only when the plugin was installed by git. Use a token."
        raise Failure("oauth_unavailable", f"Hermes refused the request: {error}", hint) from error
    except Exception as error:
        if type(error).__name__ in ("ProviderNotSignedIn", "AuthError"):
            raise Failure("not_signed_in", f"not signed in to GitHub: {error}", sign_in) from error
        cause = f"cannot reach GitHub through Hermes ({type(error).__name__})"
        raise Failure("unavailable", cause, "Try again in a few minutes.") from error
    return {"status": response.status, "headers": dict(response.headers), "body": response.text}
