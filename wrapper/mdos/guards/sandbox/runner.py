"""The wrapper's side of running commands: it keeps one helper process, and talks to it."""

import os
import select
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mdos.guards.bash import find_bash
from mdos.guards.sandbox import helper
from mdos.guards.sandbox.environment import environment
from mdos.guards.sandbox.fence import Fence, Finished, Grants
from mdos.record.errors import MdosError

_GRACE = 15.0  # Seconds beyond a command's timeout after which the helper is taken to be stuck.
_LONGEST = 365 * 86400.0  # select() refuses an endless timeout.


def open_sandbox(fence: Fence, mode: str) -> "Sandbox":
    """The sandbox for a run, by the `sandbox` setting. It starts up in the background."""
    return Sandbox(fence, "off" if mode == "off" else "none")


class Sandbox:
    """Runs a run's commands, one at a time.

    `temp` is their TMPDIR; it lasts until `close` or an interruption. `holds_read_only` says
    whether the fence's read-only paths are out of their reach.
    """

    holds_read_only = False

    def __init__(self, fence: Fence, name: str) -> None:
        self.fence = fence
        self.name = name
        self.temp = _make_temp(fence.project)
        self._helper: _Helper | None = _Helper(self.temp)

    def run(
        self, script: str, *, variables: Mapping[str, str], timeout: float, grants: Grants
    ) -> Finished:
        """Run `script` in bash from the project's root, and end all that it started."""
        if "\0" in script:
            return Finished(126, b"bash cannot run a command that holds a NUL byte\n")
        env = environment(self.fence.project, self.temp, (*self.fence.env, *grants.env))
        request = {
            "bash": find_bash(),
            "script": _encode(script),
            "env": {_encode(name): _encode(text) for name, text in {**env, **variables}.items()},
            "folder": str(self.fence.project),
            "timeout": min(timeout, _LONGEST),
        }
        self.temp.mkdir(mode=0o700, exist_ok=True)  # An earlier command may have removed it.
        if self._helper is None or not self._helper.alive:
            self._helper = _Helper(self.temp)
        return self._helper.run(request)

    def close(self) -> None:
        if self._helper:
            self._helper.stop()
            self._helper = None
        shutil.rmtree(self.temp, ignore_errors=True)


class _Helper:
    """One helper process. It has its own session, so commands have no terminal to open."""

    def __init__(self, temp: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", helper.__file__, str(temp)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={k: v for k, v in os.environ.items() if k.endswith("LD_LIBRARY_PATH")},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    @property
    def alive(self) -> bool:
        if self._process.poll() is not None:
            self.stop()
        return not self._requests.closed

    def run(self, request: dict[str, Any]) -> Finished:
        shell = None
        try:
            helper.send(self._requests.fileno(), request)
            started = self._reply(_GRACE)
            if isinstance(started, str):
                return Finished(126, _encode(f"bash could not start: {started}\n"))
            shell = started
            code, output = self._reply(request["timeout"] + _GRACE)
        except (EOFError, BrokenPipeError):
            self._process.kill()
            self.stop()
            if shell is None:
                raise MdosError("the process that runs commands did not start") from None
            helper.kill(-shell)
            return Finished(None, b"cut short: the process that runs commands was killed\n")
        except BaseException:
            self.stop()
            raise
        return Finished(code, output, timed_out=code is None)

    def stop(self) -> None:
        """Have the helper end its command and exit, and wait until it has."""
        self._requests.close()
        self._replies.close()
        if self._process.returncode is None:
            # Popen.wait(timeout) polls, which would slow the end of every run.
            watchdog = threading.Timer(_GRACE, self._process.kill)
            watchdog.start()
            try:
                self._process.wait()
            finally:
                watchdog.cancel()

    def _reply(self, seconds: float) -> Any:
        if not select.select([self._replies], [], [], max(seconds, _GRACE))[0]:
            raise EOFError
        return helper.receive(self._replies.fileno())


def _encode(text: str) -> bytes:
    """Bytes for bash. File names that are not UTF-8 keep theirs."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _make_temp(project: Path) -> Path:
    """A private folder, outside the project if possible so that its files are not the run's."""
    bases = [Path(base).resolve() for base in (os.environ.get("TMPDIR"), "/tmp") if base]
    for base in sorted(bases, key=lambda base: base.is_relative_to(project)):
        with suppress(OSError):
            (temp := base / f"mdos-{os.urandom(6).hex()}").mkdir(mode=0o700)
            return temp
    raise MdosError("cannot make a temporary folder: set TMPDIR to a folder that can be written")
