"""A command in a pseudo-terminal, with a person who reads its prompts and types."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path

ENTER = ""


class Terminal:
    def __init__(
        self, command: list[str | Path], environment: dict[str, str], folder: Path, patience: int = 60
    ) -> None:
        """`patience` is the longest silence, in seconds."""
        self._patience = patience
        self._controller, terminal = os.openpty()
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        # A job in the background ignores Ctrl-C, and would pass that on. A handler is not inherited.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._process = subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True, **streams)
        os.close(terminal)
        self._shown, self._answered = b"", 0

    @property
    def screen(self) -> str:
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def _read(self) -> bool:
        """False once the command has ended."""
        assert select.select([self._controller], [], [], self._patience)[0], f"It hangs:\n{self.screen}"
        with contextlib.suppress(OSError):
            self._shown += (new := os.read(self._controller, 65536))
            return bool(new)
        return False

    def next_prompt(self) -> str | None:
        """Gives all that is shown up to it, or None if the command ends first."""
        while not self._shown[self._answered :].endswith((b"]: ", b"): ")):
            if not self._read():
                return None
        new, self._answered = self._shown[self._answered :], len(self._shown)
        return new.decode(errors="replace")

    def type(self, line: str) -> None:
        os.write(self._controller, f"{line}\n".encode())

    def expect(self, words: str) -> None:
        assert words in (self.next_prompt() or ""), f"No prompt has {words!r}:\n{self.screen}"

    def answer(self, *dialogue: tuple[str, str]) -> None:
        """Each pair has words that come with the next prompt, and the line to type."""
        for words, line in dialogue:
            self.expect(words)
            self.type(line)

    def press_ctrl_c(self) -> None:
        """Python misses one that comes between its prompt and its read, so silence gets a second."""
        os.killpg(self._process.pid, signal.SIGINT)
        if not select.select([self._controller], [], [], 10)[0]:
            os.killpg(self._process.pid, signal.SIGINT)

    def exit_code(self) -> int:
        assert self.next_prompt() is None, f"It still asks:\n{self.screen}"
        os.close(self._controller)
        return self._process.wait()
