"""The process that starts a run's commands, and ends all that they leave behind.

It is run as a script, with `python -I -S`, and imports nothing of mdos. Requests come on stdin
and replies go to stdout, as pipes: Codex's sandbox denies sockets. When stdin closes, as it does
however the wrapper dies, it ends the command, removes the temporary folder and exits.
"""

import marshal
import os
import select
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KEPT = 4 * 1024 * 1024  # Bytes kept from each end of a command's output.
_LINGER = 0.05  # Seconds for a `> >(tee log)` to write its last lines after the shell exits.
_PATIENCE = 5.0  # Seconds to wait for a process that cannot be killed, such as one under sudo.
_PR_SET_CHILD_SUBREAPER = 36

# Bash holds still until its stdin closes, by when the wrapper knows its id. The script comes
# on descriptor 3, since an argument is limited in size and would be matched by `pgrep -f`.
_START = 'read; IFS= read -rd "" __mdos <&3; exec 3<&- </dev/null; eval "$__mdos"'


def send(descriptor: int, message: "Any") -> None:
    body = marshal.dumps(message)
    rest = memoryview(len(body).to_bytes(8, "big") + body)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> "Any":
    """The next message. Raises EOFError if the other side has gone."""

    def exactly(size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(descriptor, min(size - len(data), 1 << 20))):
                raise EOFError
            data += chunk
        return data

    return marshal.loads(exactly(int.from_bytes(exactly(8), "big")))


def kill(target: int) -> bool:
    """Kill a process, or a group if `target` is negative, and say whether there was one."""
    try:
        os.kill(target, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class _Output:
    """The head and tail of what comes down a pipe."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.open = True
        self.data = bytearray()
        self.dropped = 0

    def read(self) -> None:
        chunk = os.read(self.descriptor, 1 << 16)
        self.open = bool(chunk)
        self.data += chunk
        if len(self.data) > 3 * KEPT:
            self._trim()

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.open and (left := deadline - time.monotonic()) > 0:
            if select.select([self.descriptor], [], [], left)[0]:
                self.read()

    def kept(self) -> bytes:
        self._trim()
        if self.dropped:
            self.data[KEPT:KEPT] = b"\n[%d bytes of output left out]\n" % self.dropped
        return bytes(self.data)

    def _trim(self) -> None:
        self.dropped += max(0, len(self.data) - 2 * KEPT)
        del self.data[KEPT:-KEPT]


def _children() -> list[int]:
    """This process's children. As a subreaper it inherits every orphan, on Linux."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):  # It has just exited.
            continue
    return found


def _end_everything(group: int) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        alive = kill(-group)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            if not alive:
                return
        for child in _children():
            kill(child)
        time.sleep(0.001)


def _script_file(script: bytes, temp: str) -> int:
    if hasattr(os, "memfd_create"):  # Works on a full disk.
        descriptor = os.memfd_create("script")
    else:
        path = f"{temp}/.script-{os.urandom(8).hex()}"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(script)
        file.seek(0)
    return descriptor


def _start(request: "dict[str, Any]", temp: str, sink: int) -> int:
    os.chdir(request["folder"])
    script = _script_file(request["script"], temp)
    held, release = os.pipe()
    try:
        shell = os.posix_spawn(
            request["bash"],
            ["bash", "--norc", "-c", _START],
            request["env"],
            file_actions=[
                (os.POSIX_SPAWN_DUP2, source, target)
                for target, source in enumerate((held, sink, sink, script))
            ],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT),
        )
        try:
            send(1, shell)
        except BrokenPipeError:
            kill(shell)
        return shell
    finally:
        for descriptor in (script, held, release):
            os.close(descriptor)


def _wait(shell: int, output: _Output, timeout: float, signals: int) -> int | None:
    """The shell's exit code, or None if time ran out."""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        watched = [0, signals, output.descriptor] if output.open else [0, signals]
        ready = select.select(watched, [], [], min(left, 3600))[0]
        if 0 in ready:
            raise EOFError
        if output.descriptor in ready:
            output.read()
        if signals in ready:
            os.read(signals, 4096)
            # Orphans are reaped as they exit, or `kill -0` would find them for ever.
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == shell:
                    output.drain(_LINGER)
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
    return None


def _run(request: "dict[str, Any]", temp: str, signals: int) -> None:
    """Reply with the shell's id and then its result, or with why it could not start."""
    source, sink = os.pipe()
    try:
        try:
            shell = _start(request, temp, sink)
        except (OSError, ValueError) as error:
            send(1, str(error))
            return
        finally:
            os.close(sink)
        output = _Output(source)
        try:
            code = _wait(shell, output, request["timeout"], signals)
        finally:
            _end_everything(shell)
        output.drain(_LINGER)
        send(1, (code, output.kept()))
    finally:
        os.close(source)


def _serve(temp: str) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        while True:
            _run(receive(0), temp, signals)
    except (EOFError, BrokenPipeError):
        remove = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
        os.execve("/bin/sh", ["sh", "-c", remove, temp], {"PATH": os.defpath})


if __name__ == "__main__":
    _serve(sys.argv[1])
