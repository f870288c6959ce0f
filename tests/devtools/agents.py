"""The real Claude Code, Codex and OpenCode, each set up to reach nothing but the scripted model."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .sandbox import call

# For a million tokens. They are those of Claude Code's model here, in its own list and in Hermes's.
PRICE = {"in": 3, "cached": 0.3, "out": 15}


@dataclass
class Agent:
    name: str
    model: str
    shell_tool: str
    shell_argument: str

    def shell(self, command: str, **step: Any) -> dict[str, Any]:
        """A step of the model's script."""
        return call(self.shell_tool, {self.shell_argument: command}, **step)

    def is_installed(self) -> bool:
        return "AGENTS_BIN" in os.environ and Path(os.environ["AGENTS_BIN"], self.name).exists()

    def subagent(self, prompt: str, **step: Any) -> dict[str, Any]:
        if self.name == "codex":
            return call("spawn_agent", {"message": prompt}, namespace="multi_agent_v1", **step)
        tool, kind = ("Agent", "general-purpose") if self.name == "claude" else ("task", "general")
        return call(tool, {"description": "Help", "prompt": prompt, "subagent_type": kind}, **step)


CLAUDE = Agent("claude", "claude-sonnet-4-5", "Bash", "command")
CODEX = Agent("codex", "gpt-4.1", "exec_command", "cmd")
OPENCODE = Agent("opencode", "mock/scripted", "bash", "command")
AGENTS = [CLAUDE, CODEX, OPENCODE]


def environment(home: Path, model_url: str) -> dict[str, str]:
    """For all three, with `home` as their empty home. Update checks and telemetry are off."""
    variables = {"HOME": str(home), "PATH": f"{os.environ['AGENTS_BIN']}:{os.environ['PATH']}"}

    variables |= {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_MAX_RETRIES": "1"}
    for switch in ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"):
        variables[switch] = "1"
    variables["DISABLE_ERROR_REPORTING"] = "1"

    (home / ".codex").mkdir(parents=True, exist_ok=True)
    (home / ".codex" / "config.toml").write_text(f"""
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        [model_providers.mock]
        name = "mock"
        base_url = "{model_url}/v1"
        env_key = "OPENAI_API_KEY"
        wire_api = "responses"
        request_max_retries = 1
        stream_max_retries = 1
    """)
    variables["OPENAI_API_KEY"] = "none"

    cost = {"input": PRICE["in"], "cache_read": PRICE["cached"], "output": PRICE["out"]}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model_url}/v1", "apiKey": "none"},
        "models": {"scripted": {"cost": cost, "modalities": {"input": ["text", "image"], "output": ["text"]}}},
    }
    variables["OPENCODE_CONFIG_CONTENT"] = json.dumps({"enabled_providers": ["mock"], "provider": {"mock": provider}})
    for switch in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"):
        variables[f"OPENCODE_DISABLE_{switch}"] = "1"
    return variables | {"OPENCODE_PURE": "1", "npm_config_offline": "true"}
