"""Reads the user's profile for a confined Hermes agent, and has Hermes refresh its logins. It runs outside the sandbox.

It is run as text, and imports nothing of ours. Its argument is a request, and it prints the profile, both as JSON.
The library decides what of that goes into the sandbox.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import importlib
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

module = importlib.import_module
# Their keys can come from a login outside Hermes's own store.
MAY_SIGN_IN = ("anthropic", "copilot", "vertex")
MODEL_SECTIONS = ("model", "fallback_model", "fallback_providers", "delegation", "auxiliary", "moa")


def values_of(key: str, config: Any) -> Iterator[str]:
    """The texts under that key, at any depth."""
    if isinstance(config, dict):
        if isinstance(config.get(key), str) and config[key]:
            yield config[key]
        config = list(config.values())
    for inner in config if isinstance(config, list) else []:
        yield from values_of(key, inner)


def resolve(requested: str, refused_key: str | None) -> dict[str, Any]:
    """Hermes refreshes a token that has expired. One that the provider has refused is refreshed here."""
    find = module("hermes_cli.runtime_provider").resolve_runtime_provider
    runtime: dict[str, Any] = find(requested=requested)
    pool = runtime.get("credential_pool")
    # If the key is another by now, some other agent has had it refreshed.
    if pool and runtime["api_key"] == refused_key and pool.current() and pool.current().refresh_token:
        pool.try_refresh_current()
        runtime = find(requested=requested)
    return {key: value for key, value in runtime.items() if key != "credential_pool" and not callable(value)}


def signs_in(runtime: dict[str, Any]) -> bool:
    known = module("hermes_cli.auth").PROVIDER_REGISTRY.get(runtime["provider"])
    may_sign_in = runtime["provider"] in MAY_SIGN_IN or (known is not None and known.auth_type.startswith("oauth"))
    return may_sign_in and not str(runtime.get("api_key")).startswith("sk-ant-api")


def lendable(runtime: dict[str, Any]) -> dict[str, Any]:
    """Hermes may fall back on the user's login for GitHub itself, with which an agent could merge."""
    key = str(runtime.get("api_key"))
    is_githubs = runtime["provider"] == "copilot" and key.startswith(("gh", "github_"))
    if is_githubs and key != os.environ.get("COPILOT_GITHUB_TOKEN"):
        return {"error": "No agent gets your GitHub login. Set COPILOT_GITHUB_TOKEN to a token for Copilot alone."}
    return runtime


def read_logins(requested: list[str], refused_keys: dict[str, str]) -> dict[str, Any]:
    auth = module("hermes_cli.auth")
    runtimes = []
    logins: dict[str, Any] = {}
    for name in requested:
        try:
            runtimes.append(runtime := resolve(name, refused_keys.get(name)))
            logins |= {name: lendable(runtime)} if signs_in(runtime) else {}
        except auth.AuthError as error:
            logins[name] = {"error": module("hermes_cli.runtime_provider").format_runtime_provider_error(error)}
        except Exception as error:  # The agent meets the same fault, and reports it as Hermes does.
            print(error, file=sys.stderr)
    providers = [runtime["provider"] for runtime in runtimes]
    known = [auth.PROVIDER_REGISTRY[name] for name in providers if name in auth.PROVIDER_REGISTRY]
    pools = {name: pool for name, pool in auth.read_credential_pool().items() if name != "copilot"}
    store = {
        "active_provider": providers[0] if providers else None,
        "providers": {name: state for name in providers if (state := auth.get_provider_auth_state(name))},
        "credential_pool": {name: pool for name, pool in pools.items() if name.partition(":")[0] in providers},
    }
    return {
        "providers": providers,
        "addresses": [runtime["base_url"] for runtime in runtimes if runtime.get("base_url")],
        "key_names": [name for it in known if it.id not in (*logins, "copilot") for name in it.api_key_env_vars],
        "logins": logins,
        "store": store,
    }


def refused_keys_of(request: dict[str, Any]) -> dict[str, str]:
    lent = json.loads(Path(request["lent"]).read_text())["logins"] if request["refused"] else {}
    return {name: login["api_key"] for name, login in lent.items() if login.get("provider") in request["refused"]}


def main() -> None:
    request, answer = json.loads(sys.argv[1]), os.dup(1)
    os.dup2(2, 1)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--profile")
    parser.add_argument("--provider")
    arguments, _ = parser.parse_known_args(shlex.split(request["agent_args"]))
    if arguments.profile:
        os.environ["HERMES_HOME"] = module("hermes_cli.profiles").resolve_profile_env(arguments.profile)
    home = Path(os.environ["HERMES_HOME"])
    module("hermes_cli.env_loader").load_hermes_dotenv(hermes_home=home)
    settings = module("hermes_cli.config")
    config = settings._expand_env_vars(settings.read_raw_config())

    first = module("hermes_cli.runtime_provider").resolve_requested_provider(arguments.provider)
    others = values_of("provider", [config.get(section) for section in MODEL_SECTIONS])
    requested = dict.fromkeys([first, *(name.strip().lower() for name in others if name not in ("auto", "main"))])
    with open(request["lock"], "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        profile = read_logins(list(requested), refused_keys_of(request))
    profile["key_names"] += [*values_of("key_env", config), *values_of("api_key_env", config)]
    skill_folders = []
    with contextlib.suppress(ImportError, AttributeError):
        skill_folders = module("agent.skill_utils").get_external_skills_dirs()
        config["skills"] = {**(config.get("skills") or {}), "external_dirs": skill_folders}
    profile |= {
        "home": home,
        "name": home.name if arguments.profile and home.parent.name == "profiles" else None,
        "config": config,
        "variables": dict(os.environ),
        "names_in_env_file": list(settings.load_env()),
        "skill_folders": skill_folders,
    }
    with open(answer, "w", encoding="utf-8", errors="replace") as stream:
        json.dump(profile, stream, ensure_ascii=False, default=str)


if __name__ == "__main__":
    main()
