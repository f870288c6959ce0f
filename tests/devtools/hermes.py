"""A real Hermes, in a home of its own."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import certifi
import yaml

from .gitea import Gitea
from .sandbox import BOT, REPO, Sandbox, token_of
from .terminal import Terminal

PLUGIN = "hermes-issue-orchestrator"
TOKEN_VARIABLE = "HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN"
GITEA_TOKEN_VARIABLE = "HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN"
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
SCRIPTS = Path(os.environ.get("HERMES_BIN") or sys.executable).parent
# Later versions download a toolchain in order to install a plugin, so there it is copied into place.
INSTALLS_OFFLINE = "HERMES_BIN" not in os.environ

Done = subprocess.CompletedProcess[str]


def git(folder: Path, *args: str) -> str:
    identity = ["-c", "user.name=sandbox", "-c", "user.email=sandbox@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True, encoding="utf-8")
    return done.stdout.strip()


def publish(folder: Path) -> Path:
    """Makes a git repository of the checkout as it is now, uncommitted changes too."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", "target", "dist", "__pycache__", ".*_cache"))
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "The checkout")
    return folder


@functools.cache
def small_bundle() -> Path:
    """Hermes loads its certificates a dozen times in a session, and wants at least one. No test needs them."""
    first = re.findall(r"-+BEGIN CERTIFICATE.*?END CERTIFICATE-+\n", certifi.contents(), re.DOTALL)[0]
    bundle = TARGET / "one-certificate.pem"
    replace_whole(bundle, first)
    return bundle


def replace_whole(file: Path, text: str) -> None:
    """A running Hermes or another test may read the file at any moment, and must not find it empty."""
    draft = file.with_name(f"{file.name}.{os.getpid()}")
    draft.write_text(text)
    draft.replace(file)


class Hermes:
    def __init__(self, home: Path, sandbox: Sandbox, scripts: Path = SCRIPTS) -> None:
        self.home, self.sandbox, self.scripts = home, sandbox, scripts
        self.plugin_dir = home / "plugins" / PLUGIN
        self.data_dir = home / "plugin-data" / PLUGIN
        self.session = ""
        home.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, enabled: bool = False, **settings: Any) -> None:
        """Writes the whole configuration anew. `api_url` is the sandbox, unless it is given."""
        model = {"provider": "custom", "default": "scripted", "api_key": "none", "context_length": 65536}
        config = {
            "model": {**model, "base_url": f"{self.sandbox.url}/v1"},
            "plugins": {
                "enabled": [PLUGIN] if enabled else [],
                "entries": {PLUGIN: {"settings": {"api_url": self.sandbox.url, **settings}}},
            },
            # It would start four more Pythons in each session, to tell the model about pip.
            "agent": {"environment_probe": False},
            "tools": {"tool_search": {"enabled": "off"}},
            "security": {"allow_lazy_installs": False, "tirith_enabled": False},
        }
        replace_whole(self.home / "config.yaml", json.dumps(config))

    def change_config(self, **sections: dict[str, Any]) -> None:
        """Adds keys to top-level sections, whether Hermes or [`configure`] wrote the file last."""
        file = self.home / "config.yaml"
        config = yaml.safe_load(file.read_text())
        for name, keys in sections.items():
            config[name] = {**config.get(name, {}), **keys}
        replace_whole(file, json.dumps(config))

    def set_up(self, login: str = BOT, **settings: Any) -> None:
        self.configure(enabled=True, **{"repo": REPO, "claim_settle_seconds": 0, **settings})
        replace_whole(self.home / ".env", f"{TOKEN_VARIABLE}={token_of(login)}\n")

    def set_up_for_gitea(self, gitea: Gitea, repo: str, login: str = BOT, **settings: Any) -> None:
        self.set_up(**{"forge": "gitea", "api_url": gitea.url, "repo": repo, **settings})
        replace_whole(self.home / ".env", f"{GITEA_TOKEN_VARIABLE}={gitea.token_by_the_manual(login)}\n")

    def install(self, origin: Path) -> Done | None:
        if INSTALLS_OFFLINE:
            return self.run("plugins", "install", origin.as_uri(), "--enable")
        shutil.copytree(origin, self.plugin_dir)
        return self.configure(enabled=True)

    def copy_installation(self, other: Hermes) -> None:
        shutil.copytree(other.plugin_dir, self.plugin_dir, ignore=shutil.ignore_patterns(".git"))
        shutil.copytree(other.data_dir / "lib", self.data_dir / "lib")

    def environment(self, online: bool = False) -> dict[str, str]:
        """Unless cargo has crates to fetch, whatever Hermes would look up outside ends at the sandbox."""
        own = {k: v for k, v in os.environ.items() if not k.startswith(("HERMES_", "PYTHONPATH"))}
        own |= {"HERMES_HOME": str(self.home), "CARGO_TARGET_DIR": str(TARGET), "PYTHONUTF8": "1"}
        if online:
            return own
        proxies = {"https_proxy": self.sandbox.url, "http_proxy": self.sandbox.url, "no_proxy": "127.0.0.1"}
        bundles = dict.fromkeys(BUNDLE_VARIABLES, str(small_bundle()))
        return own | proxies | {name.upper(): value for name, value in proxies.items()} | bundles

    def run(self, *args: str | Path, check: bool = True, program: str = "hermes", **options: Any) -> Done:
        options = {"env": self.environment(), "capture_output": True, "timeout": 900, **options}
        command = [self.scripts / program, *args]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, encoding="utf-8", cwd=self.home, **options)
        assert not check or done.returncode == 0, f"{args} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def issues(self, *args: str | Path, **options: Any) -> Done:
        return self.run("issues", *args, **options)

    def start(self, *args: str, **options: Any) -> subprocess.Popen[str]:
        """A command that lasts."""
        options = {"env": self.environment(), "stdin": subprocess.DEVNULL, "encoding": "utf-8", **options}
        return subprocess.Popen([self.scripts / "hermes", *args], cwd=self.home, **options)

    def status(self) -> Any:
        return json.loads(self.issues("status", "--json", check=False).stdout)

    def workspaces(self) -> list[Path]:
        return list(self.data_dir.glob("runner/repos/*/w*"))

    def build(self, *args: str, **options: Any) -> Done:
        """With no time limit, since a slow machine can take very long."""
        return self.issues("setup", *args, env=self.environment(online=True), timeout=None, **options)

    def set_up_in_terminal(self, *args: str | Path, env: dict[str, str] | None = None) -> Terminal:
        return Terminal([self.scripts / "hermes", "issues", "setup", *args], env or self.environment(), self.home)

    def chat(self, prompt: str, resume: bool = False, toolsets: str = PLUGIN) -> str:
        resuming = ("--resume", self.session) if resume else ()
        done = self.run("chat", "-Q", "-q", prompt, "-t", toolsets, *resuming)
        self.session = re.findall(r"session_id: (\S+)", done.stdout + done.stderr)[-1]
        return re.sub(r"session_id: \S+", "", done.stdout).strip()

    def python(self, code: str) -> str:
        """Runs code in a Hermes process that has loaded its plugins; `plugins` is Hermes's module of that name."""
        prelude = (
            "from hermes_cli import env_loader, plugins\nenv_loader.load_hermes_dotenv()\nplugins.discover_plugins()\n"
        )
        return self.run("-c", prelude + code, program="python").stdout.strip()

    def slash(self, text: str = "") -> str:
        return self.python(f"print(plugins.get_plugin_command_handler('issues')({text!a}))")

    def cron_jobs(self) -> list[dict[str, Any]]:
        return json.loads((self.home / "cron" / "jobs.json").read_text())["jobs"]

    def fire(self, queue: str = "default") -> list[dict[str, Any]]:
        """Runs a queue's cron job now. Gives what the model saw, which is nothing if it was not woken."""
        self.run("cron", "run", f"issues-{queue}")
        return self.sandbox.last_model_messages()


def tool_results(messages: list[dict[str, Any]]) -> list[Any]:
    """The JSON that each tool result starts with."""
    return [json.JSONDecoder().raw_decode(m["content"])[0] for m in messages if m["role"] == "tool"]
