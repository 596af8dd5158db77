"""A scratch home and project, with the real command line run in them."""

import atexit
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from support.launcher import launch

REPOSITORY = Path(__file__).resolve().parents[2]
MDOS = [sys.executable, "-m", "mdos"]
# Bound but never listening, so that the search for a model cannot find a developer's Ollama.
_CLOSED = socket.socket()
_CLOSED.bind(("127.0.0.1", 0))
atexit.register(_CLOSED.close)


def scrubbed_environment(home):
    """All that a test's processes get: nothing of the machine's keys, settings or home."""
    home.mkdir(parents=True, exist_ok=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin:/usr/bin:/bin"])
    no_ollama = f"127.0.0.1:{_CLOSED.getsockname()[1]}"
    models = {"OLLAMA_HOST": no_ollama, "MDOS_RETRY_SECONDS": "0", "MDOS_EXAM": "off"}
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", **models}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.01)


def steps(*commands, more=""):
    """A workflow with a scripted step for each one-line command."""
    blocks = (f"{n}. Step {n}\n   ```sh run\n   {c}\n   ```\n" for n, c in enumerate(commands, 1))
    return f"## Steps\n\n{''.join(blocks)}\n{more}"


class Box:
    """`root` is both the project and a bare workspace. `env` is what its commands get."""

    def __init__(self, root, env):
        self.root, self.env = root, dict(env)
        self.prefix = []
        self.write("SOUL.md", "Be careful.\n")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).removeprefix("\n"))
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def has(self, name):
        return os.path.lexists(self.root / name)

    def sh(self, command):
        """Run a command as the user would, outside mdos."""
        return subprocess.run(
            [*self.prefix, "bash", "-ec", command],
            cwd=self.root,
            env=self.env,
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    def commit(self):
        self.write(".gitignore", "STATE/\nLOGS/\nmemory/\nSKILLS_INDEX.md\n__pycache__/\ndist/\n")
        self.sh("git init -q . && git add -A && git commit -qm start")

    def spawn(self, *arguments, cwd=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.prefix, *MDOS, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.env,
            text=True,
            **pipes | options,
        )

    def cli(self, *arguments, stdin="", cwd=None):
        words, finished = [str(argument) for argument in arguments], None
        if not self.prefix:
            finished = launch(words, env=self.env, cwd=cwd or self.root, stdin=stdin, timeout=240)
        finished = finished or self.afresh(*words, stdin=stdin, cwd=cwd)
        stderr = finished.stderr
        assert "\nTraceback" not in f"\n{stderr}" and "internal error" not in stderr, stderr
        return finished

    def afresh(self, *arguments, stdin="", cwd=None):
        """As `cli`, in a Python that starts from nothing and imports what the command needs."""
        with self.spawn(*arguments, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=240)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        """The command's `--json` object, with its exit code under `exit`."""
        finished = self.cli(*arguments, "--json", **options)
        assert finished.stdout, finished.stderr
        return {**json.loads(finished.stdout), "exit": finished.returncode}

    def run(self, task, *arguments):
        """Save `task` as task.md and run it."""
        self.write("task.md", task)
        return self.json("run", "task.md", *arguments)

    def events(self, result):
        journal = self.read(f"LOGS/{result['run']}/events.jsonl")
        return [json.loads(line) for line in journal.splitlines()]
