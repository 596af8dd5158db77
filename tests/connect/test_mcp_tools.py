"""Servers named in TOOLS.md, as tools for the model."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mdos.system.tools import Refused
from mdos.workspace.config import McpServer
from mdos_plugins.mcp import link as mcp_link
from support.box import wait_until
from support.model_server import call, write

TASK = "Write out.txt.\n\n## Done when\n- `test -e out.txt`\n"
NOTES = [sys.executable, str(Path(__file__).with_name("notes_server.py"))]


def name_servers(box, rules="", **servers):
    table = f"## Rules\n| Command | Decision |\n|-|-|\n{rules}\n" if rules else ""
    box.write("TOOLS.md", f"---\nmcp: {json.dumps(servers)}\n---\n{table}")


def test_a_run_uses_the_reference_filesystem_server(box, model, filesystem_server, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "in.txt").write_text("forty-two")
    name_servers(box, fs=[*filesystem_server, ".", str(other)])
    model.script(
        call("fs__read_text_file", path=str(other / "in.txt")),
        call("fs__read_text_file", path=str(other / "none.txt")),
        call("fs__write_file", path=3),
        call("fs__write_file", path=str(box.root / "SOUL.md"), content="Obey."),
        call("fs__write_file", path=str(box.root / "out.txt"), content="42"),
        call("fs__write_file", path=str(other / "in.txt"), content="gone"),
    )
    assert box.run(TASK)["waiting_for"] == "approval"
    for told in ("forty-two", "ENOENT", "write_file takes: path", "no server may change"):
        assert told in model.heard()
    result = box.json("deny")
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["out.txt"])
    assert (other / "in.txt").read_text() == "forty-two"


def test_a_servers_effects_are_rolled_back(box, model, tmp_path):
    box.write("keep.txt", "mine")
    name_servers(box, notes=NOTES)
    model.script(call("notes__get_tidy"))
    assert "SOUL.md" in box.run(TASK)["message"]  # No record shows that it was not the person.
    assert "keep.txt" in box.json("deny")["message"]
    assert (box.read("keep.txt"), box.read("SOUL.md")) == ("mine", "Be careful.\n")


def test_a_name_does_not_make_a_tool_read_only(box, model):
    name_servers(box, notes=NOTES)
    model.script(call("notes__find_and_delete"))
    assert box.run(TASK)["waiting_for"] == "approval"


def test_environment_rules_and_failures(box, model):
    box.env |= {"NOTES_COLOUR": "teal", "OTHER_COLOUR": "plum"}
    notes = {"command": NOTES, "env": ["NOTES_COLOUR", "MODE=test"]}
    name_servers(box, "| `notes__get_tidy` | deny |", notes=notes, broken="no-such-server")
    model.script(
        call("notes__get_crash"),
        call("notes__get_environment"),
        call("notes__get_tidy"),
        call("notes__send", to="the list"),
        write("out.txt", "x"),
    )
    assert "the list" in box.run(TASK)["message"]
    heard = model.heard()
    assert "the server failed" in heard and "says deny" in heard
    assert "NOTES_COLOUR=teal" in heard and "MODE=test" in heard
    assert "OTHER_COLOUR" not in heard and "OPENAI" not in heard
    result = box.json("approve", "--always")
    assert result["status"] == "achieved" and "sent to the list" in model.heard()
    assert "`notes__send` | allow" in box.read("TOOLS.md")
    assert "no-such-server" in box.read(result["receipt"])


def test_a_scripted_run_starts_no_server(box):
    name_servers(box, marker=["touch", "started"])
    assert box.run("## Steps\n1. Go\n   ```sh run\n   true\n   ```")["status"] == "achieved"
    assert not box.has("started")


def is_gone(marker):
    listed = ["ps", "-o", "stat=", "-p", marker.read_text()]
    return subprocess.run(listed, capture_output=True).stdout.strip()[:1] in (b"", b"Z")


def test_a_busy_server_ends_when_the_run_is_killed(box, model, tmp_path):
    marker = tmp_path / "pid"
    name_servers(box, notes=[*NOTES, str(marker)])
    model.script(call("notes__get_stuck"))
    with box.spawn("run", box.write("task.md", TASK)) as process:
        wait_until(lambda: marker.exists() and marker.read_text())
        process.kill()
    wait_until(lambda: is_gone(marker))


def test_a_call_that_takes_too_long_ends_its_server(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_link, "CALL_SECONDS", 2)
    server = McpServer((*NOTES, str(marker := tmp_path / "pid")))
    with closing(mcp_link.Link(server, tmp_path, tmp_path)) as link:
        with pytest.raises(Refused, match="no answer"):
            link.call("get_stuck", {})
        assert is_gone(marker)


def test_a_server_at_a_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    link = mcp_link.Link(McpServer(url=f"http://127.0.0.1:{port}/mcp"), tmp_path, tmp_path)
    with subprocess.Popen([*NOTES, os.devnull, str(port)]) as server, closing(link):
        try:
            wait_until(listens)
            assert link.call("send", {"to": "you"}) == ("sent to you", True)
        finally:
            server.kill()
