"""A program on a real pseudo-terminal, with the screen that a person would see."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

import pyte

from support.box import wait_until


class Terminal:
    """`raw` is every byte that the program wrote. Use it in a `with` block."""

    def __init__(self, command, env, cwd=None, columns=100, rows=60):
        self.screen = pyte.Screen(columns, rows)
        self.stream, self.raw = pyte.ByteStream(self.screen), b""
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.process = subprocess.Popen(
            command,
            env={"TERM": "xterm-256color", **env},
            cwd=cwd,
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        os.close(self.master)
        self.process.wait()

    @property
    def text(self):
        # Linux reports the program's end as an error, macOS as an empty read.
        with suppress(OSError):
            while select.select([self.master], [], [], 0)[0]:
                if not (data := os.read(self.master, 65536)):
                    break
                self.raw += data
                self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def expect(self, wanted, times=1):
        def settled():
            ended, text = self.process.poll() is not None, self.text
            assert text.count(wanted) >= times or not ended, f"no {wanted!r} in:\n{text}"
            return text.count(wanted) >= times

        wait_until(settled)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def hang_up(self):
        """Close the terminal under the program, and wait for it to end."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self.master)
        self.process.wait(60)

    def finish(self):
        """The screen once the program has ended."""
        wait_until(lambda: self.text is not None and self.process.poll() is not None)
        return self.text
