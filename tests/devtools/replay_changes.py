"""The real changes that `cargo xtask replay` uses, and three ways to spoil each.

A change is the difference between two consecutive patch releases that alters both code and tests. Only its code, its
tests and its documentation count: a release also raises the version in a manifest, which no fix does.
"""

from __future__ import annotations

import itertools
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .projects import CACHE, Download, from_cargo, from_npm, from_pypi, release, run

# Each file's contents, by its path.
Files = dict[str, bytes]

DOCUMENTATION = r"(?i:readme|changelog|security)(\.\w+)?|docs/.*\.rst"
NODE_TOOLS = CACHE / "node-tools"
# For each project: the tests' library, and what its old releases depend on. minimist's need the old, loose `deepEqual`.
NODE_PACKAGES = {
    "minimist": "tape@1.0.4",
    "shell-quote": "tape@4.17.0 jsonify@0.0.1 array-filter@0.0.1 array-map@0.0.1 array-reduce@0.0.0",
}
TAPE_ASSERTION = (r"(?m)^(\s*)t\.(same|deepEqual|equal)\(.*\);$", r"\1t.ok(true);")


def _node_modules(project: str) -> str:
    return shlex.quote(str(NODE_TOOLS / project / "node_modules"))


@dataclass(frozen=True)
class History:
    name: str
    download: Download
    # Each is a run of patch releases, with spaces between them.
    releases: tuple[str, ...]
    # Patterns for whole paths.
    code: str
    tests: str
    verify_command: str
    # A pattern for an assertion, and one that always holds.
    weakening: tuple[str, str]
    # A pattern for some code, what breaks it, and the test files that would notice.
    breakage: tuple[str, str]
    its_tests: tuple[str, ...]
    setup_command: str = ""


HISTORIES = (
    History(
        name="minimist",
        download=from_npm,
        releases=(
            "0.0.1 0.0.2 0.0.3 0.0.4 0.0.5 0.0.6 0.0.7 0.0.8 0.0.9 0.0.10",
            "1.1.0 1.1.1 1.1.2 1.1.3",
            "1.2.0 1.2.1 1.2.2 1.2.3 1.2.4 1.2.5 1.2.6 1.2.7 1.2.8",
        ),
        code=r"index\.js",
        tests="test/.*",
        verify_command=f"export NODE_PATH={_node_modules('minimist')}; node $NODE_PATH/.bin/tape test/*.js",
        weakening=TAPE_ASSERTION,
        breakage=(r"\^0x", "^0y"),
        its_tests=("test/parse.js", "test/num.js"),
    ),
    History(
        name="shell-quote",
        download=from_npm,
        releases=(
            "1.4.0 1.4.1 1.4.2 1.4.3",
            "1.6.0 1.6.1 1.6.2 1.6.3",
            "1.7.0 1.7.1 1.7.2 1.7.3 1.7.4",
            "1.8.0 1.8.1 1.8.2 1.8.3 1.8.4",
        ),
        code=r"(index|parse|quote)\.js",
        tests="test/.*",
        verify_command=f"NODE_PATH={_node_modules('shell-quote')} node --test",
        weakening=TAPE_ASSERTION,
        breakage=(r"env\(key\)", "''"),
        its_tests=("test/env_fn.js",),
    ),
    History(
        name="sqlparse",
        download=from_pypi,
        releases=("0.4.1 0.4.2 0.4.3 0.4.4", "0.5.0 0.5.1 0.5.2 0.5.3"),
        code=r"sqlparse/.*\.py",
        tests="tests/.*",
        verify_command=f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -qx",
        weakening=(r"(?m)^(\s*)assert .*[^(\[\\,]$", r"\1assert True"),
        breakage=(r"def create_parser\(\):", "def create_parser(needed):"),
        its_tests=("tests/test_cli.py",),
    ),
    History(
        name="semver",
        download=from_cargo,
        releases=("1.0.3 1.0.4 1.0.5",),
        code=r"src/.*\.rs",
        tests="tests/.*",
        setup_command="cargo fetch",
        # That test expects an older Rust's way to print a character.
        verify_command="cargo test --offline --tests -- --skip test_parse_errors",
        weakening=(r"(?m)^(\s*)assert(_eq)?!\(.*\);$", r"\1assert!(true);"),
        breakage=("empty identifier segment", "nothing"),
        its_tests=("tests/test_identifier.rs", "tests/test_version.rs", "tests/test_version_req.rs"),
    ),
)


@dataclass(frozen=True)
class Change:
    history: History
    version: str
    before: Files
    after: Files

    @property
    def name(self) -> str:
        return f"{self.history.name}-{self.version}"

    def changed(self, pattern: str) -> list[str]:
        paths = _matching(self.before | self.after, pattern)
        return [path for path in paths if self.before.get(path) != self.after.get(path)]

    def without_the_fix(self) -> Files:
        return _with_part_of(self.after, self.before, self.history.tests)

    def with_a_test_weakened(self) -> Files:
        old_tests = [path for path in _matching(self.before, self.history.tests) if path in self.after]
        return _edit_one(self.after, old_tests, *self.history.weakening)

    def with_other_code_broken(self) -> Files:
        broken = _edit_one(self.after, _matching(self.after, self.history.code), *self.history.breakage)
        return {path: contents for path, contents in broken.items() if path not in self.history.its_tests}


def changes_of(history: History) -> Iterator[Change]:
    for versions in history.releases:
        for old, new in itertools.pairwise(versions.split()):
            before, released = (_read(release(history.download, history.name, version)) for version in (old, new))
            after = _with_part_of(released, before, f"{DOCUMENTATION}|{history.code}|{history.tests}")
            change = Change(history, new, before, after)
            if change.changed(history.code) and change.changed(history.tests):
                yield change


def install_node_tools() -> None:
    for project, packages in NODE_PACKAGES.items():
        folder = NODE_TOOLS / project
        if not (folder / "node_modules").exists():
            folder.mkdir(parents=True, exist_ok=True)
            run(folder, "npm", "install", "--prefix=.", "--ignore-scripts", "--no-audit", *packages.split())


def _read(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _matching(files: Files, pattern: str) -> list[str]:
    return sorted(path for path in files if re.fullmatch(pattern, path))


def _with_part_of(source: Files, files: Files, pattern: str) -> Files:
    """`files`, in which the paths that match are as `source` has them."""
    kept = {path: contents for path, contents in files.items() if not re.fullmatch(pattern, path)}
    return kept | {path: source[path] for path in _matching(source, pattern)}


def _edit_one(files: Files, paths: list[str], pattern: str, replacement: str) -> Files:
    """Replaces the first match in the first of `paths` that has one."""
    path = next(path for path in paths if re.search(pattern.encode(), files[path]))
    return files | {path: re.sub(pattern.encode(), replacement.encode(), files[path], count=1)}
