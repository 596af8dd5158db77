import os
import re
import subprocess
from pathlib import Path

import pytest

from mdos.workspace import starter
from support.box import REPOSITORY

RUN_TIME = ["STATE/a.json", "LOGS/r/x", "SCRATCH/x", "memory/2030-01-02.md", "SKILLS_INDEX.md"]


@pytest.fixture
def empty(box):
    (box.root / "SOUL.md").unlink()
    return box


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def assert_run_time_files_are_ignored(box, workspace):
    box.sh("git init -q . && git add -A && git commit -qm start")
    for name in RUN_TIME:
        box.write(f"{workspace}/{name}", "x")
    assert box.sh("git status --short") == ""
    assert "STATE/python" not in box.sh("git ls-files")


@pytest.mark.parametrize("before", ["true", "git init -q ."])
def test_an_empty_folder_becomes_the_workspace(empty, before):
    empty.sh(before)
    assert empty.json("init")["workspace"] == str(empty.root)
    workflows = [f"WORKFLOWS/{path.name}" for path in REPOSITORY.glob("WORKFLOWS/*.md")]
    for name in ["SOUL.md", "TOOLS.md", "MEMORY.md", "task.md", "agent", *workflows]:
        assert empty.read(name) == (REPOSITORY / name).read_text()
    assert os.listdir(empty.root / "LOGS") == [".gitkeep"]
    assert ".venv" not in empty.read(".gitignore")
    assert empty.cli("lint").returncode == 0
    assert_run_time_files_are_ignored(empty, ".")


def test_an_existing_project_gains_only_a_hidden_workspace_and_the_launcher(empty):
    empty.write(".gitignore", "*.o")
    assert "./agent run .mdos/task.md" in empty.cli("init").stdout
    assert sorted(os.listdir(empty.root)) == [".gitignore", ".mdos", "agent"]
    assert empty.read(".gitignore") == "*.o"
    assert_run_time_files_are_ignored(empty, ".mdos")


def test_an_existing_workspace_is_completed(box):
    mine = {"skills/a/SKILL.md": "a", "WORKFLOWS/release.md": "b", "agent": "c"}
    for name, text in {**mine, ".gitignore": "*.o"}.items():
        box.write(name, text)
    (box.root / "MEMORY.md").symlink_to("elsewhere.md")
    report = box.json("init")
    assert "TOOLS.md" in report["created"]
    assert {"SOUL.md", "agent", "MEMORY.md"} <= set(report["kept"])
    assert {name: box.read(name) for name in mine} == mine
    assert not {".mdos", "SKILLS", "elsewhere.md"} & set(os.listdir(box.root))
    assert box.read(".gitignore").startswith("*.o\n")
    assert_run_time_files_are_ignored(box, ".")


@pytest.mark.parametrize("first", [None, "main.c", "SOUL.md"])
def test_a_second_init_changes_nothing(empty, first):
    if first:
        empty.write(first, "x")
    empty.cli("init")
    before = contents(empty.root)
    assert empty.json("init")["created"] == []
    assert contents(empty.root) == before


@pytest.mark.parametrize("arguments", [[], ["LOGS"]])
def test_a_file_in_the_way_is_refused_and_nothing_changes(box, arguments):
    box.write("LOGS", "mine")
    before = contents(box.root)
    finished = box.cli("init", *arguments)
    assert finished.returncode == 2
    assert "LOGS" in finished.stderr and "fix:" in finished.stderr
    assert contents(box.root) == before


@pytest.mark.parametrize("existing", [False, True])
def test_the_first_task_works_with_mdos_off_the_path(empty, existing):
    if existing:
        empty.write("click.py", "raise SystemExit('shadowed')")
        empty.sh("git init -q .")
    empty.cli("init", empty.root, cwd=empty.root.parent)
    empty.env |= {"PATH": "/usr/bin:/bin", "PYTHONPATH": "."}
    empty.sh(f"./agent run {'.mdos/' * existing}task.md")
    assert "no git history" in empty.read("mdos-out/DIGEST.md")


def test_a_launcher_linked_as_mdos_does_not_call_itself(empty, tmp_path):
    empty.cli("init")
    (tmp_path / "mdos").symlink_to(Path("project/agent"))
    empty.env["PATH"] = f"{tmp_path}:/usr/bin:/bin"
    assert "Usage" in empty.sh("mdos --help")

    (empty.root / "STATE/python").unlink()
    lost = subprocess.run(["mdos"], env=empty.env, capture_output=True, text=True, timeout=60)
    assert lost.returncode == 5 and "fix:" in lost.stderr


def test_the_first_request_of_a_new_workspace_is_small(empty, model):
    empty.cli("init")
    empty.json("run", "Write hello to a.txt", "--check", "test -s a.txt")
    assert "Make the smallest change" in model.heard(0)
    assert "<!--" not in model.heard(0)
    assert model.sizes[0] <= 6000


def test_the_projects_test_command_is_filled_in(empty):
    empty.write("go.mod", "module m\n")
    assert "The test command is `go test ./...`" in empty.cli("init").stdout
    assert "\ntest: go test ./...\n" in empty.read(".mdos/TOOLS.md")
    assert "go test ./... (not run)" in empty.cli("doctor").stdout
    assert empty.json("init")["advice"] == []


def test_an_existing_tools_file_is_kept_and_the_test_line_advised(box):
    box.write("Makefile", "test:\n")
    box.write("TOOLS.md", "# Mine\n")
    assert "`test: make test`" in box.cli("init").stdout
    assert box.read("TOOLS.md") == "# Mine\n"
    assert "fix: add `test: make test`" in box.cli("doctor").stdout


def test_files_that_were_never_edited_are_brought_up_to_date(box, monkeypatch):
    tools = (REPOSITORY / "TOOLS.md").read_text()
    old = {
        "WORKFLOWS/verify.md": "Old.\n",
        "WORKFLOWS/budget.md": "Old.\n",
        "TOOLS.md": f"{tools}Old.\n",
    }
    for name, text in old.items():
        box.write(name, text)
    released = "".join(f"{box.sh(f'git hash-object {name}').strip()} {name}\n" for name in old)
    monkeypatch.setattr(starter, "RELEASED", box.write("released.txt", released))
    test = "test:\n- make a\n- make b"
    box.write("TOOLS.md", re.sub("# test: .*", test, old["TOOLS.md"]).replace("\n", "\r\n"))
    box.write("WORKFLOWS/budget.md", "Mine.\n")
    report = starter.lay_down(box.root)
    assert report.updated == ["TOOLS.md", "WORKFLOWS/verify.md"]
    assert box.read("TOOLS.md") == re.sub("# test: .*", test, tools)
    assert box.read("WORKFLOWS/verify.md") == (REPOSITORY / "WORKFLOWS/verify.md").read_text()
    assert box.read("WORKFLOWS/budget.md") == "Mine.\n"
    assert "kept WORKFLOWS/budget.md, which you edited" in box.cli("init").stdout
