"""`hermes issues setup`: gets the library, and asks for the settings that have no default."""

from __future__ import annotations

import argparse
import contextlib
import getpass
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import abi, hermes, library, package
from .package import Failure

_TOOLS_HINT = "Install Rust 1.89 or later (https://rustup.rs) and a C compiler, then run `hermes issues setup` again."
_BUILD_VARIABLE = re.compile(
    r"""
    PATH | HOME | USER | LOGNAME | SHELL | TERM | NO_COLOR | LANG | LC_\w+ | TMPDIR | TE?MP | XDG_\w+
    | CARGO\w* | RUST\w* | SCCACHE_DIR
    | (HTTPS?|ALL|NO)_PROXY | SSL_CERT_(FILE|DIR) | CURL_CA_BUNDLE
    # C compilers, also under a target's name, and where Nix, conda and macOS keep them.
    | (HOST_|TARGET_)?(CC|CXX|AR|LD|RANLIB|(C|CXX|CPP|LD)FLAGS)(_[\w-]+-\w+|_\w+_(gnu|musl|darwin|msvc))?
    | (DY)?LD_LIBRARY_PATH | LIBRARY_PATH | CPATH | C_INCLUDE_PATH | NIX_\w+ | CONDA_(PREFIX|BUILD_SYSROOT)
    | SDKROOT | DEVELOPER_DIR | MACOSX_DEPLOYMENT_TARGET
    # Windows, and Visual Studio.
    | SYSTEM(ROOT|DRIVE) | WINDIR | COMSPEC | PATHEXT | USERPROFILE | (LOCAL)?APPDATA | PROGRAM(DATA|FILES.*|W6432)
    | INCLUDE | LIB(PATH)? | (VC|VS)INSTALLDIR | VCTOOLS\w+ | VSCMD_\w+ | WINDOWSSDK\w+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile("TOKEN|SECRET|PASSWORD|KEY", re.IGNORECASE)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("hermes issues setup", description="Build the library and set the plugin up.")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="the repository to work on; on Gitea, its URL")
    parser.add_argument("--runner", action="store_true", help="set the runner up; with no terminal, as proposed")
    parser.add_argument("--new-token", action="store_true", help="ask for the token even if one is set")
    parser.add_argument("--library", metavar="FILE", type=Path, help="take a library that was built elsewhere")
    parser.add_argument("--build-only", action="store_true", help="stop once the library is in place")
    return parser.parse_args(argv)


def install(given: Path | None, is_quiet: bool = False) -> str:
    """Gives a line for the person. With `is_quiet`, cargo prints only its errors."""
    if package.IS_WHEEL:
        if given:
            raise Failure("invalid_argument", "a wheel brings its own library", "Leave out --library.")
        return "The library has come with the wheel."
    sources = package.fingerprint()
    target = package.library_path(Path(hermes.data_dir()), sources)
    if not given and target.exists() and _problem_with(target, sources) is None:
        return "The library is up to date."
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Never in the plugin's folder: Hermes scans that on every update, and refuses binaries.
        with tempfile.TemporaryDirectory(prefix="build-", dir=target.parent) as scratch:
            staged = Path(shutil.copy(given or _build(Path(scratch), sources, is_quiet), Path(scratch, "staged")))
            if problem := _problem_with(staged, sources):
                raise Failure("library_broken", f"{given or 'the build'} {problem}", "Run `hermes issues setup` alone.")
            # A new file, since writing into one that a running Hermes has mapped would crash it.
            staged.replace(target)
    except OSError as error:
        raise Failure(
            "library_missing", str(error), "Check that path, then run `hermes issues setup` again."
        ) from error
    for older in set(target.parent.glob(f"*-{package.LIBRARY_NAME}")) - {target}:
        with contextlib.suppress(OSError):  # Windows keeps a library that is in use.
            older.unlink()
    return f"The library is at {target}. Restart any Hermes that is running."


def _build(scratch: Path, sources: str, is_quiet: bool) -> Path:
    cargo = shutil.which("cargo") or shutil.which("cargo", path=Path.home() / ".cargo" / "bin")
    if cargo is None:
        raise Failure("library_missing", "cargo, which builds the library, is not installed", _TOOLS_HINT)
    target_dir = Path(os.environ.get("CARGO_TARGET_DIR") or scratch).resolve()
    if target_dir.is_relative_to(package.ROOT.resolve()):
        raise Failure("invalid_argument", "CARGO_TARGET_DIR is inside the plugin's folder", "Unset it, or move it.")
    print("Building the library. This takes a few minutes, once for each version.", flush=True)
    command = [cargo, "build", "--release", "--locked", f"--target-dir={target_dir}", *["--quiet"] * is_quiet]
    environment = _build_environment() | {"HERMES_ISSUES_SOURCES": sources}
    # Cargo obeys the configuration of the folder that it runs in: ours, not that of whatever checkout the user is in.
    if subprocess.run(command, cwd=package.ROOT, env=environment, stdin=subprocess.DEVNULL, check=False).returncode:
        raise Failure("library_missing", "the build failed; cargo's messages are above", _TOOLS_HINT)
    return target_dir / "release" / package.LIBRARY_NAME


def _build_environment() -> dict[str, str]:
    """Dependencies' build scripts have no business with the keys that Hermes has loaded, or any other secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if _BUILD_VARIABLE.fullmatch(name) and not _SECRET_VARIABLE.search(name)
    }


def _problem_with(file: Path, sources: str) -> str | None:
    """Tries the file in a process of its own, since a library cannot be unloaded."""
    probe = (
        f"import sys; sys.path[0] = {str(package.ROOT)!a}; from hermes_issues import setup; setup.probe(*sys.argv[1:])"
    )
    tried = subprocess.run([sys.executable, "-c", probe, file, sources], capture_output=True, text=True, check=False)
    return (tried.stdout.strip() or "is not a library for this machine") if tried.returncode else None


def probe(file: str, sources: str) -> None:
    built = library.exchange(abi.Functions(abi.load(file)), {"call": "version", "data_dir": ""})
    if built["version"] != package.REGISTRATION["version"] or built["sources"] not in (None, sources):
        print("was built from another version of the plugin")
        sys.exit(1)


def configure(repo: str | None, new_token: bool, is_guess: bool = False) -> None:
    """Without a terminal it asks nothing; `doctor` then says what is missing."""
    can_ask = sys.stdin.isatty()
    has_moved = False
    while repo is not None:
        try:
            has_moved = _store_repo(repo, is_guess)
            break
        except Failure as failure:
            if not can_ask:
                raise
            print(failure)
            repo, is_guess = ask_for_repo(None), False
    wanted = library.call({"call": "token_wanted", "settings": settings()})
    if wanted and new_token and not can_ask:
        hint = f"Run `hermes config set {wanted['variable']} TOKEN`."
        raise Failure("missing_token", "--new-token needs a terminal", hint)
    if wanted and can_ask and (new_token or has_moved or not hermes.secret(wanted["variable"])):
        ask_for_token(wanted["variable"], wanted["how_to_make"])


def settings() -> dict[str, Any]:
    table = hermes.settings(hermes.config())
    return table if isinstance(table, dict) else {}


def ask_for_repo(proposal: str | None) -> str | None:
    shown = f" [{''.join(filter(str.isprintable, str(proposal)))}]" if proposal else ""
    return input(f"Repository (owner/name or URL){shown}: ").strip() or proposal


def ask_for_token(variable: str, how_to_make: str) -> None:
    print(how_to_make)
    keeps = "; Enter keeps the one that is set" if hermes.secret(variable) else ""
    if token := getpass.getpass(f"Token (not shown{keeps}): ").strip():
        hermes.store_secret(variable, token)


def _store_repo(typed: str, is_guess: bool) -> bool:
    """True if the repository is on another site than the settings named, which a stored token may not be for."""
    found = library.call({"call": "settings_for_repo", "text": typed, "settings": settings()})
    if not found.pop("ok"):
        raise Failure(**found)
    if is_guess and "api_url" in found and settings().get("api_url") and _has_token_for(settings() | found):
        problem = "this folder's origin is on another site than the setting api_url, which your token is for"
        raise Failure("invalid_argument", problem, "Name the repository yourself: hermes issues setup --repo ADDRESS")
    for key, value in found.items():
        hermes.store_setting(key, value)
    return "api_url" in found


def _has_token_for(site: dict[str, Any]) -> bool:
    wanted = library.call({"call": "token_wanted", "settings": site})
    return bool(wanted and hermes.secret(wanted["variable"]))
