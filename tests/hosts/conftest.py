import json
import os

import pytest

AREA = "def area(w, h):\n    return w * h\n"
TEST = """
import unittest
from shapes import area

class Shapes(unittest.TestCase):
    def test_area(self):
        self.assertEqual(area(2, 3), 6)
"""


@pytest.fixture
def project(box):
    """A git repository with a passing test and an untracked file, set up for both hosts."""
    (box.root / "SOUL.md").unlink()
    box.write("shapes.py", AREA)
    box.write("test_shapes.py", TEST)
    box.write(".gitignore", "__pycache__/\n")
    box.write(".mdos/TOOLS.md", "---\ntest: python -B -m unittest -v\n---\nUse tabs.\n")
    box.sh("git init -q .")
    assert box.cli("init", "--codex", "--claude").returncode == 0
    box.sh("git add -A && git commit -qm start")
    box.write("notes.txt", "mine\n")
    return box


class Session:
    """Sends a host's events, with the fields that the real clients give."""

    def __init__(self, box, host, thread, cwd=None, pid=None):
        self.box, self.host, self.thread = box, host, thread
        self.cwd, self.pid = cwd or box.root, pid or os.getpid()

    def __call__(self, event, *words, **fields):
        self.box.env["MDOS_HOST_PID"] = str(self.pid)
        given = {"session_id": self.thread, "hook_event_name": event, "cwd": str(self.cwd)}
        finished = self.box.cli("hook", self.host, *words, stdin=json.dumps(given | fields))
        assert (finished.returncode, finished.stderr) == (0, "")
        return json.loads(finished.stdout)

    def other(self, host="claude", thread="other", box=None, **more):
        return Session(box or self.box, host, thread, **more)

    def begin(self, tool="Bash", agent=None, **given):
        """The hook before a tool. Returns the fields for the hook after it."""
        use = {"tool_name": tool, "tool_input": given, "tool_use_id": os.urandom(4).hex()}
        use |= {"agent_id": agent} if agent else {}
        self("PreToolUse", **use)
        return use

    def sh(self, command, agent=None):
        use = self.begin(command=command, agent=agent)
        printed = self.box.sh(f"cd '{self.cwd}'; {command}")
        self("PostToolUse", **use)
        return printed

    def write(self, name, text):
        path = self.cwd / name
        if self.host == "claude":
            use = self.begin("Write", file_path=str(path))
        else:
            use = self.begin("apply_patch", command=f"*** Update File: {name}\n")
        self.box.write(path, text)
        self("PostToolUse", **use)


@pytest.fixture
def hook(project):
    return Session(project, "codex", "mine")
