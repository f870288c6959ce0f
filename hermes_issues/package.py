"""What the plugin is made of, whether it came by git or as a wheel."""

from __future__ import annotations

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

PLUGIN = "hermes-issue-orchestrator"
TOKEN_VARIABLES = (
    "HERMES_ISSUE_ORCHESTRATOR_GITHUB_TOKEN",
    "HERMES_ISSUE_ORCHESTRATOR_GITEA_TOKEN",
    "HERMES_ISSUE_ORCHESTRATOR_GITHUB_APP_KEY",
)

HERE = Path(__file__).parent
ROOT = HERE.parent
LIBRARY_NAME = {"win32": "hermes_issues.dll", "darwin": "libhermes_issues.dylib"}.get(
    sys.platform, "libhermes_issues.so"
)
BUNDLED_LIBRARY = HERE / LIBRARY_NAME
IS_WHEEL = BUNDLED_LIBRARY.exists()
SKILLS = (HERE if IS_WHEEL else ROOT) / "skills"
# Generated from the Rust types.
REGISTRATION: dict[str, Any] = json.loads((HERE / "tools.json").read_text(encoding="utf-8"))


class Failure(Exception):
    """An error in the library's own shape: a stable code, the cause and the fix."""

    def __init__(self, code: str, error: str, hint: str = "", **_: Any) -> None:
        super().__init__(f"{error}\n{hint}".strip())
        self.fields = {"error": error, "code": code, "hint": hint}


def fingerprint() -> str:
    """Stands for the Rust sources, and so for the one library that fits this shim."""
    if IS_WHEEL:
        return f"wheel-{REGISTRATION['version']}"
    patterns = (
        "Cargo.*",
        ".cargo/config.toml",
        "crates/core/Cargo.toml",
        "crates/core/src/**/*",
        "crates/ffi/Cargo.toml",
        "crates/ffi/src/*",
        "crates/rules/Cargo.toml",
        "crates/rules/src/**/*",
    )
    files = {path.relative_to(ROOT).as_posix(): path for glob in patterns for path in ROOT.glob(glob) if path.is_file()}
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(name.encode() + b"\0" + files[name].read_bytes() + b"\0")
    return digest.hexdigest()[:16]


def library_path(data_dir: Path, sources: str) -> Path:
    return BUNDLED_LIBRARY if IS_WHEEL else data_dir / "lib" / f"{sources}-{LIBRARY_NAME}"
