"""Another agent's program as a child process that never outlives mdos."""

import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mdos.system.common import WORKER_MARK

GRACE_SECONDS = 3
_POLL_SECONDS = 0.1
# Its stdin closes however mdos dies. The last line that it read is the group still to be ended.
_WATCHDOG = f"""while read -r line; do group=$line; done; rm -rf "$0"
[ -n "$group" ] && kill -TERM "-$group" && sleep {GRACE_SECONDS} && kill -KILL "-$group"
"""

Sink = Callable[[bytes], bool | None]
"""Takes a piece of a program's output, and returns True to have the program stopped."""


@dataclass(frozen=True)
class Watchdog:
    """`folder` is for the program's own files, and goes with it."""

    folder: Path
    descriptor: int

    def run(
        self,
        command: Sequence[str],
        text: str,
        sinks: tuple[Sink, Sink],
        *,
        seconds: float,
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
        withheld: Collection[str] = (),
        descriptors: Collection[int] = (),
    ) -> int | None:
        """The exit code, or None if it was stopped. It has `text` as its input, and no terminal.

        It gets this process's variables and `variables`, but none that is `withheld`.
        """
        environment = {**os.environ, **(variables or {}), **WORKER_MARK}
        for name in withheld:
            environment.pop(name, None)
        with tempfile.TemporaryFile(dir=self.folder) as source:
            source.write(text.encode(errors="backslashreplace"))
            source.seek(0)
            process = subprocess.Popen(
                command,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=cwd or self.folder,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
        with process:
            try:
                os.write(self.descriptor, f"{process.pid}\n".encode())
                code = _follow(process, sinks, time.monotonic() + seconds)
            finally:
                _end(process)
                os.write(self.descriptor, b"\n")
        return 128 - code if code and code < 0 else code


@contextmanager
def start_watchdog(name: str) -> Iterator[Watchdog]:
    folder = tempfile.mkdtemp(prefix=f"mdos-{name}-")
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin
        yield Watchdog(Path(folder), watchdog.stdin.fileno())


def find_program(name: str) -> str:
    found = shutil.which(name)
    return os.path.abspath(found) if found else ""


def _follow(
    process: subprocess.Popen[bytes], sinks: tuple[Sink, Sink], deadline: float
) -> int | None:
    """Read until the program exits. What it left running may hold its output open for ever."""
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, sinks[0])
        pipes.register(process.stderr, selectors.EVENT_READ, sinks[1])
        while time.monotonic() < deadline:
            if not pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_SECONDS)
                continue
            code = process.poll()
            for key, _ in pipes.select(_POLL_SECONDS if code is None else 0):
                if not (piece := os.read(key.fd, 1 << 20)):
                    pipes.unregister(key.fileobj)
                elif key.data(piece):
                    return None
            if code is not None:
                return code
    return None


def _end(process: subprocess.Popen[bytes]) -> None:
    """A client ends its own commands, which are in other groups, only if it is asked first."""
    with suppress(ProcessLookupError, PermissionError):
        try:
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
