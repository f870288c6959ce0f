"""Everything that the plugin asks of Hermes but for storing cron jobs, and every difference between Hermes's versions.

Nothing here is cached: one process may serve several profiles, and Hermes knows which by the calling thread.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import io
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .package import PLUGIN, ROOT, TOKEN_VARIABLES, Failure

_OWN_NAMES = (PLUGIN, ROOT.name)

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


def config() -> dict[str, Any]:
    loaded: dict[str, Any] = _module("hermes_cli.config").load_config_readonly()
    return loaded


def is_enabled(loaded: dict[str, Any]) -> bool:
    """Hermes asks this only as it starts, and never for a cron job's script."""
    plugins = loaded.get("plugins") or {}
    return _is_named_in(plugins.get("enabled")) and not _is_named_in(plugins.get("disabled"))


def _is_named_in(names: Any) -> bool:
    if not names or not isinstance(names, list):
        return False
    # A plugin in a subfolder is listed as `folder/name`.
    return PLUGIN in names or any(str(name).rpartition("/")[2] in _OWN_NAMES for name in names)


def settings_while_enabled() -> Any:
    """The library asks for the settings before it does anything, so this stops it."""
    loaded = config()
    if not is_enabled(loaded):
        hint = f"`hermes plugins enable {PLUGIN}` starts it again. "
        hint += "If you did not disable it, check config.yaml: Hermes ignores all of it if it is not valid YAML."
        raise Failure("invalid_setting", "the plugin is disabled", hint)
    return settings(loaded)


def settings(loaded: dict[str, Any]) -> Any:
    """The whole table: 0.19 has no `get_config`, and a later one cannot list the keys that `doctor` checks."""
    entry: Any = loaded
    # The library checks these for a setting that has slipped out of the table.
    outside: list[str] = []
    for key in ("plugins", "entries", PLUGIN):
        level = entry if isinstance(entry, dict) else {}
        outside += [name for name in level if isinstance(name, str) and not name.isascii()]
        entry = level.get(key)
    entry = entry if isinstance(entry, dict) else {}
    outside += [str(name) for name in entry if name not in ("settings", "config")]
    current, legacy = entry.get("settings"), entry.get("config")
    table = {**legacy, **current} if isinstance(legacy, dict) and isinstance(current, dict) else current or legacy
    return {**(table or {}), "(keys outside)": outside} if outside and isinstance(table, dict | None) else table


def secret(name: str) -> str | None:
    value: str | None = _module("agent.secret_scope").get_secret(name)
    return value or _stored_secret(name)


def _stored_secret(name: str) -> str | None:
    """From the profile's `.env`, where it still is after `hide_token`."""
    value: str | None = _module("agent.secret_scope").build_profile_secret_scope(home()).get(name)
    return value


def hide_token() -> None:
    """Hermes loads `.env` into its environment, and gives that to an agent's shell less the names that it knows.

    A token that was exported instead has to stay: nothing could give it back.
    """
    for name in TOKEN_VARIABLES:
        if name in os.environ and os.environ.get(name) == _stored_secret(name):
            os.environ.pop(name, None)


def is_reviewing_memory() -> bool:
    """0.19 fires a turn's hooks for its private review too, under the session's own id."""
    return threading.current_thread().name == "bg-review"


def _internal(name: str, *modules: str) -> Any:
    """A function that Hermes does not promise, from the first module that has it. None where it has gone."""
    for module in modules:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(_module(module), name)
    return None


def _checkout() -> Path:
    return Path(str(_module("hermes_constants").__file__)).resolve().parent


def installation() -> list[str]:
    """The folders from which this Hermes imports its code."""
    packages = [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    return [str(_checkout()), os.path.dirname(os.__file__), *packages]


def prelude_for_child() -> str:
    """Python source after which a new `sys.executable` imports what this process does.

    Hermes's own installer starts a Python that has no packages, and adds them to its import path. `PYTHONPATH` would
    do the same for a child, but would also reach every Python that an agent runs.
    """
    path = [entry for entry in sys.path if os.path.isabs(entry)]
    sites = [entry for entry in path if os.path.basename(entry) == "site-packages"]
    # `addsitedir` runs the `.pth` files, by which editable packages are found.
    prelude = f"import os, site, sys; [site.addsitedir(it) for it in {sites!a} if it not in sys.path]; "
    prelude += f"sys.path[:] = {path!a}; "
    installers_python = _internal("resolve_store_python", "hermes_cli._launchers")
    if installers_python and installers_python(_checkout()):
        # Or the child might finish an update of Hermes, and restart itself after it has read its prompt.
        prelude += "os.environ['HERMES_DISABLE_LAZY_INSTALLS'] = '1'; "
    return prelude


def job_lacks_tools(job: dict[str, Any]) -> bool:
    enabled = _internal("_resolve_cron_enabled_toolsets", "cron.scheduler")
    disabled = _internal("_resolve_cron_disabled_toolsets", "cron.scheduler")
    if not enabled or not disabled:
        return False
    try:
        toolsets = enabled(job, config())
    except RuntimeError:  # 0.22 refuses to run a job whose toolsets it cannot work out.
        return True
    return PLUGIN in disabled(config()) or (toolsets is not None and PLUGIN not in toolsets)


def model_snapshots(job: dict[str, Any]) -> dict[str, str | None]:
    """What 0.19 would note of the default provider and model if it made the job now. Later versions note nothing."""
    compute = _internal("_compute_provider_model_snapshots", "cron.jobs")
    if not compute:
        return {}
    provider, model = compute(**{key: job.get(key) for key in ("provider", "model", "base_url", "no_agent")})
    return {"provider_snapshot": provider, "model_snapshot": model}


def is_delivery_target(target: str) -> bool:
    platform = target.partition(":")[0].strip().lower()
    is_known = _internal("_is_known_delivery_platform", "cron.scheduler_delivery", "cron.scheduler")
    return platform in ("", "local", "origin", "all", "bot-chat") or not is_known or bool(is_known(platform))


def job_reaches_nobody(job: dict[str, Any]) -> bool:
    targets = _internal("_resolve_delivery_targets", "cron.scheduler_delivery", "cron.scheduler")
    return bool(targets) and not targets(job)


def webhooks_have_tools() -> bool:
    in_config = ((config().get("platforms") or {}).get("webhook") or {}).get("enabled")
    in_environment = os.environ.get("WEBHOOK_ENABLED", "").lower() in ("true", "1", "yes")
    if not in_config and not in_environment:
        return False
    toolsets = _internal("_get_platform_tools", "hermes_cli.tools_config")
    return not toolsets or PLUGIN in toolsets(config(), "webhook")


def own_model_has_price() -> bool:
    model = config().get("model")
    model = model if isinstance(model, dict) else {"default": model}
    look_up = _internal("get_pricing_entry", "agent.usage_pricing")
    with contextlib.suppress(Exception):  # It is private to Hermes, and may ask the provider.
        return bool(look_up(model["default"], provider=model.get("provider"), base_url=model.get("base_url")))
    return False


def store_setting(path: str, value: str | None) -> None:
    """None removes it. Hermes replaces the whole file at once."""
    hermes_config, name = _module("hermes_cli.config"), f"plugins.entries.{PLUGIN}.settings.{path}"
    # Hermes prints a line for each, and exits where it refuses.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            if value is None:
                hermes_config.unset_config_value(name)
            else:
                hermes_config.set_config_value(name, value, force=True)
        except SystemExit:
            if value is not None or "not set" not in complaint.getvalue():
                raise Failure("host_error", complaint.getvalue().strip(), "Edit Hermes's config.yaml.") from None


def store_secret(name: str, value: str) -> None:
    _module("hermes_cli.config").save_env_value(name, value)


def load_profile() -> None:
    """What Hermes does at its own start, for a process that it did not start."""
    _module("hermes_cli.env_loader").load_hermes_dotenv(hermes_home=home())


def oauth_request(method: str, url: str, headers: dict[str, str], json: Any, timeout: float) -> dict[str, Any]:
    """Hermes names the calling plugin by this file's place on disk, so the call must be made from here."""
    # 0.22 has the function, but not for plugins' own providers.
    if importlib.util.find_spec("hermes_cli.plugin_oauth") is None:
        hint = "Update Hermes, or run `hermes issues config auth_method pat`."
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
