"""Three real projects, each with a change for an agent to make, and how to put them on a Gitea.

A project is one release from its package registry, and its change is the difference to a later release. Both are
fetched on first use, and kept under the build folder.
"""

from __future__ import annotations

import hashlib
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .gitea import OWNER, WORKERS, Gitea
from .hermes import TARGET

CACHE = TARGET / "projects"
UV = "uv==0.13.8"
SUBMODULE = "vendor/greeting"
CHECK_LFS_FILES = "sha256sum --check assets/SHA256SUMS"
CHECK_EXTRAS = f"git describe --tags && grep -x hello {SUBMODULE}/greeting.txt && {CHECK_LFS_FILES}"

# It takes the name, a version and an empty folder, and gives the folder with the source.
Download = Callable[[str, str, Path], Path]


def run(folder: Path, *command: str | Path, env: dict[str, str] | None = None) -> str:
    """Gives its standard output. If it fails, the error has all that it printed."""
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def _unpacked(folder: Path) -> Path:
    """The top folder of the one archive that `folder` holds."""
    (archive,) = folder.iterdir()
    run(folder, "tar", "xzf", archive)
    (top,) = set(folder.iterdir()) - {archive}
    return top


def from_pypi(name: str, version: str, folder: Path) -> Path:
    """The source archive. `pip download` would also build it."""
    page = f"{os.environ.get('PIP_INDEX_URL', 'https://pypi.org/simple').rstrip('/')}/{name}/"
    with urllib.request.urlopen(page) as listing:
        link = re.findall(rf'href="([^"]*/{re.escape(f"{name}-{version}.tar.gz")})', listing.read().decode())[0]
    urllib.request.urlretrieve(urllib.parse.urljoin(page, link), folder / "source.tar.gz")
    return _unpacked(folder)


def from_npm(name: str, version: str, folder: Path) -> Path:
    run(folder, "npm", "pack", "--ignore-scripts", f"{name}@{version}")
    return _unpacked(folder)


def from_cargo(name: str, version: str, folder: Path) -> Path:
    run(folder, "cargo", "init", "--lib", "--vcs=none", "--name=download")
    run(folder, "cargo", "add", f"{name}@={version}")
    run(folder, "cargo", "vendor")
    source = folder / "vendor" / name
    for added_by_cargo in (".cargo-checksum.json", ".cargo_vcs_info.json", "Cargo.toml.orig"):
        (source / added_by_cargo).unlink(missing_ok=True)
    return source


def release(download: Download, name: str, version: str) -> Path:
    """The folder with one release's source, which is fetched on first use."""
    cached = CACHE / f"{name}-{version}"
    if not cached.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Outside this checkout, where cargo would take it for a member of our workspace.
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir=CACHE) as draft:
            shutil.copytree(download(name, version, Path(scratch)), Path(draft, "source")).rename(cached)
    return cached


@dataclass(frozen=True)
class Project:
    name: str
    language: str
    download: Download
    old_version: str
    new_version: str
    setup_command: str
    test_command: str
    # Packages come without their `.gitignore`.
    ignored: tuple[str, ...]
    # Tags, a private submodule and LFS files.
    has_extras: bool = False

    @property
    def verify_command(self) -> str:
        return f"{CHECK_EXTRAS} && {self.test_command}" if self.has_extras else self.test_command

    def source(self, version: str) -> Path:
        return release(self.download, self.name, version)


PYTHON = Project(
    name="click",
    language="Python",
    download=from_pypi,
    old_version="8.2.1",
    new_version="8.3.0",
    setup_command="uv sync --frozen --no-python-downloads --no-default-groups --group tests",
    # That test writes to a fixed name in the temporary folder, and fails at random on a busy machine.
    test_command=".venv/bin/pytest -q -k 'not test_echo_via_pager'",
    ignored=(".venv/", "__pycache__/", ".pytest_cache/"),
)
NODE = Project(
    name="minimist",
    language="Node",
    download=from_npm,
    old_version="1.2.7",
    new_version="1.2.8",
    # It has no lockfile, so a date pins what it depends on.
    setup_command="npm install --no-package-lock --ignore-scripts --no-audit --prefer-offline --before=2025-01-01",
    test_command="npm run tests-only",
    ignored=("node_modules/", "coverage/", ".nyc_output/"),
)
RUST = Project(
    name="semver",
    language="Rust",
    download=from_cargo,
    old_version="1.0.25",
    new_version="1.0.26",
    setup_command="cargo fetch --locked",
    test_command="cargo test --locked --offline",
    ignored=("target/",),
    has_extras=True,
)
PROJECTS = (PYTHON, NODE, RUST)


def with_tools(environment: dict[str, str]) -> dict[str, str]:
    """Adds uv to the `PATH`, and leaves out what would send a project's build into our own folders."""
    tools = CACHE / UV.replace("==", "-")
    if not (tools / "bin/uv").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        run(CACHE, sys.executable, "-m", "pip", "install", "--upgrade", "--target", tools, UV)
    kept = {name: value for name, value in environment.items() if name not in ("CARGO_TARGET_DIR", "PYTHONPATH")}
    return kept | {"PATH": f"{tools / 'bin'}{os.pathsep}{environment['PATH']}"}


def owners_git(gitea: Gitea, folder: Path, *arguments: str | Path) -> str:
    """Runs git as the repositories' owner, with LFS, and with none of this machine's git settings."""
    settings = {
        "user.name": OWNER,
        "user.email": f"{OWNER}@example.invalid",
        "init.defaultBranch": "main",
        f"credential.{gitea.url}.helper": f"!printf 'username={OWNER}\\npassword={gitea.tokens[OWNER]}\\n' #",
        "filter.lfs.process": "git-lfs filter-process",
        "filter.lfs.required": "true",
    }
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    isolation = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    return run(folder, "git", *options, *arguments, env=os.environ | isolation)


@dataclass(frozen=True)
class Hosted:
    """A project on Gitea, with a labelled issue that asks for its change."""

    project: Project
    gitea: Gitea
    repo: str
    issue: int
    base_commit: str
    # A script that applies the patch.
    agent: Path
    # The tree that the base must have after the merge.
    patched_tree: str

    def settings(self) -> dict[str, Any]:
        """For a runner whose agent applies the patch, and which merges with no review."""
        return {
            "worker": "runner",
            "queue_label": "agent",
            "review": "none",
            "require_ci": False,
            "setup_command": self.project.setup_command,
            "verify_command": self.project.verify_command,
            # The patch applies only once, and a second round would bury the first failure.
            "max_fix_rounds": 0,
            "max_attempts": 1,
            "agent": "command",
            "agent_command": shlex.join(["sh", str(self.agent)]),
        }

    def check_merged(self, clone: Path) -> None:
        """In a fresh clone, the base must be the old base plus the patch, and must pass the project's tests."""
        url = f"{self.gitea.url}/{self.repo}.git"
        owners_git(self.gitea, clone.parent, "clone", "--recurse-submodules", url, clone)
        assert run(clone, "git", "rev-parse", "HEAD^") == self.base_commit, "the base is not one commit further"
        assert run(clone, "git", "rev-parse", "HEAD^{tree}") == self.patched_tree, "the base is not the patched tree"
        for command in (self.project.setup_command, self.project.verify_command):
            run(clone, "sh", "-c", command, env=with_tools(dict(os.environ)))


def host(project: Project, gitea: Gitea, folder: Path) -> Hosted:
    """Pushes the project to a new private repository. `folder` is made, and must last while the agent is needed."""
    old = write_files(project, project.old_version, folder / "old", lfs_files=1)
    new = write_files(project, project.new_version, folder / "new", lfs_files=2)
    # Of the files as they lie on the disk, so that it has an LFS file's content and not its pointer.
    compare = ["git", "diff", "--no-index", "--binary", "--no-prefix", "--no-renames", "--no-ext-diff", "--no-color"]
    patch = subprocess.run([*compare, "old", "new"], cwd=folder, capture_output=True, check=False).stdout
    # The patch is inside the script, which the sandbox lets an agent read with no setting.
    agent = folder / "agent.sh"
    agent.write_bytes(b"git apply --whitespace=nowarn <<'END OF PATCH' && echo Applied.\n%sEND OF PATCH\n" % patch)

    submodule_commit = _host_submodule(project, gitea, folder / "greeting") if project.has_extras else None
    for files in (old, new):
        _commit(gitea, files, submodule_commit)
    repo = _private_repository(gitea, project.name)
    url = f"{gitea.url}/{repo}.git"
    if project.has_extras:
        owners_git(gitea, old, "tag", "--annotate", "--message=A release", f"v{project.old_version}")
        owners_git(gitea, old, "tag", "stable")
        owners_git(gitea, old, "lfs", "push", "--all", url, "main")
    owners_git(gitea, old, "push", "--tags", url, "main")
    return Hosted(
        project=project,
        gitea=gitea,
        repo=repo,
        issue=gitea.open_for_runner(repo, f"Make the changes of release {project.new_version}"),
        base_commit=run(old, "git", "rev-parse", "HEAD"),
        agent=agent,
        patched_tree=run(new, "git", "rev-parse", "HEAD^{tree}"),
    )


def write_files(project: Project, version: str, folder: Path, lfs_files: int) -> Path:
    shutil.copytree(project.source(version), folder)
    (folder / ".gitignore").write_text("".join(f"{pattern}\n" for pattern in project.ignored))
    if not project.has_extras:
        return folder
    (folder / ".gitmodules").write_text(
        f'[submodule "greeting"]\n\tpath = {SUBMODULE}\n\turl = ../{project.name}-greeting.git\n'
    )
    (folder / ".gitattributes").write_text("*.bin filter=lfs diff=lfs merge=lfs -text\n")
    (folder / "assets").mkdir()
    with (folder / "assets/SHA256SUMS").open("w") as sums:
        for number in range(lfs_files):
            name, content = f"assets/{number}.bin", random.Random(number).randbytes(50_000)
            (folder / name).write_bytes(content)
            print(f"{hashlib.sha256(content).hexdigest()}  {name}", file=sums)
    return folder


def _commit(gitea: Gitea, folder: Path, submodule_commit: str | None = None) -> None:
    """Makes a repository of the folder, with one commit."""
    owners_git(gitea, folder, "init")
    owners_git(gitea, folder, "add", ".")
    if submodule_commit:
        owners_git(gitea, folder, "update-index", "--add", "--cacheinfo", f"160000,{submodule_commit},{SUBMODULE}")
    owners_git(gitea, folder, "commit", "--message=Import the source")


def _host_submodule(project: Project, gitea: Gitea, folder: Path) -> str:
    """Gives its commit."""
    folder.mkdir()
    (folder / "greeting.txt").write_text("hello\n")
    _commit(gitea, folder)
    repo = _private_repository(gitea, f"{project.name}-greeting")
    owners_git(gitea, folder, "push", f"{gitea.url}/{repo}.git", "main")
    return run(folder, "git", "rev-parse", "HEAD")


def _private_repository(gitea: Gitea, name: str) -> str:
    """It is empty, and the workers may write to it."""
    repo: str = gitea.ask("POST", "user/repos", {"name": name, "private": True})["full_name"]
    # Gitea would queue the project's own workflows, and with nothing to run them their checks would never finish.
    gitea.ask("PATCH", f"repos/{repo}", {"has_actions": False})
    for login in WORKERS:
        gitea.ask("PUT", f"repos/{repo}/collaborators/{login}", {"permission": "write"})
    return repo
