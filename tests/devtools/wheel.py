"""`cargo xtask wheel`: the shim, the skills and the library, for this machine's platform."""

from __future__ import annotations

import json
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from .hermes import ROOT, TARGET


def build(out: Path) -> None:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    (library,) = [f for f in (TARGET / "release").glob("*hermes_issues.*") if f.suffix in (".so", ".dylib", ".dll")]
    pack(library, out)


def pack(library: Path, out: Path) -> None:
    # Python's own tag on macOS may claim both architectures.
    tag = f"macosx_11_0_{platform.machine()}" if sys.platform == "darwin" else sysconfig.get_platform()
    with tempfile.TemporaryDirectory() as stage:
        package = Path(stage, "hermes_issues")
        shutil.copytree(ROOT / "hermes_issues", package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "skills", package / "skills")
        # `setup` puts the fingerprint of its sources before a library's name.
        shutil.copy(library, package / library.name.rpartition("-")[2])
        for name in ("packaging/pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, stage)
        Path(stage, "VERSION").write_text(json.loads((package / "tools.json").read_text())["version"])
        options = ["--quiet", "--wheel", f"--outdir={out}", f"--config-setting=--build-option=--plat-name={tag}"]
        subprocess.run([sys.executable, "-m", "build", *options, stage], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
