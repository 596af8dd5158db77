"""Loading tasks and workflows, and linting them."""

from pathlib import Path

import pytest

from mdos.system.common import UsageError, Workspace
from mdos.workspace.playbooks import (
    find_workflow,
    load_task,
    needs_no_model,
    parse_playbook,
    resolve_inputs,
    workflow_named,
)
from mdos.workspace.playbooks.lint import lint_paths

DIGEST = """\
---
inputs:
  since: {default: HEAD~10}
  team: {description: who reads it}
outputs: a
---
Be brief.
## Steps
1. Write it.
## Done when
- `test -s a`
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("WORKFLOWS", "SCRATCH"):
        Path(folder).mkdir()
    Path("WORKFLOWS/digest.md").write_text(DIGEST)
    Path("my task.md").write_text("Tidy up.")
    Path("notes.md").write_text("Notes.")
    return Workspace(tmp_path.resolve())


@pytest.mark.parametrize("task", ["digest", "Digest", "digest.md", "./WORKFLOWS/digest.md"])
def test_a_workflow_by_name_or_path(workspace, task):
    Path("digest").write_text("a program of the same name")
    book, values = load_task(task, workspace)
    assert (book.workflow, book.steps[0].title, values) == ("digest", "Write it.", {})


@pytest.mark.parametrize(
    "task",
    ["fix notes.md", "Summarise docs/a.md", "tidy", "x " * 3000 + "y", "~nobody is/here now"],
    ids=range(5),
)
def test_a_sentence(workspace, task):
    book, _ = load_task(task, workspace)
    assert (book.brief, book.path, book.steps) == (task, "", ())


def test_a_file_and_standard_input(workspace):
    assert load_task("my task.md", workspace)[0].path == str(workspace.root / "my task.md")
    assert load_task("-", workspace, stdin=lambda: "Hi.".encode("utf-16"))[0].brief == "Hi."


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("ntoes.md", "`notes.md`"),
        ("notes", "`notes.md`"),
        ("my tsak.md", "`my task.md`"),
        ("digets", "`digest`"),
        ("tasks/new one.md", "no file"),
        ("no-such-workflow", "no file or workflow"),
        ("WORKFLOWS", "is a folder"),
        ("", "empty"),
        (" \n<!-- nothing -->", "empty"),
    ],
)
def test_what_is_no_task(workspace, task, said):
    with pytest.raises(UsageError, match=said):
        load_task(task, workspace)


@pytest.mark.parametrize(
    "task", ["SCRATCH/a.md", "link.md", "folder/a.md", "linked", "SCRATCH/b.md"]
)
def test_scratch_is_refused_through_links(workspace, task):
    Path("SCRATCH/a.md").write_text("Pasted.")
    Path("SCRATCH/b.md").symlink_to("../notes.md")
    Path("link.md").symlink_to("SCRATCH/a.md")
    Path("folder").symlink_to("SCRATCH")
    Path("WORKFLOWS/linked.md").symlink_to("../SCRATCH/a.md")
    with pytest.raises(UsageError, match="untrusted"):
        load_task(task, workspace)


@pytest.mark.parametrize("data", [b"\x89PNG\0\0\1\0", b"\xff\xfea", b"x" * 2_000_000], ids=range(3))
def test_a_file_that_is_not_text(workspace, data):
    Path("task.md").write_bytes(data)
    with pytest.raises(UsageError, match=r"task\.md: .*\n  fix: "):
        load_task("task.md", workspace)


def test_a_task_that_names_a_workflow(workspace):
    Path("task.md").write_text(
        "---\nworkflow: digest\ninputs: {since: 1.10}\noutputs: b\n---\nFor Ops.\nDone when: `true`"
    )
    book, values = load_task("task.md", workspace)
    assert (book.name, book.workflow, values) == ("task", "digest", {"since": "1.10"})
    assert [check.command for check in book.checks] == ["test -s a", "true"]
    assert (book.outputs, book.brief) == (("a", "b"), "For Ops.\n\nBe brief.")
    assert resolve_inputs(book, values) == {"since": "1.10"}


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("workflow: digets", r"task\.md:2: .*\n.*`digest`"),
        ("workflow: ../notes", "no workflow"),
        ("workflow: digest\ninputs: {snice: x}", "`since`"),
        ("workflow: circle", "circle"),
    ],
)
def test_a_bad_reference(workspace, header, said):
    Path("WORKFLOWS/circle.md").write_text("---\nworkflow: circle\n---\n")
    Path("task.md").write_text(f"---\n{header}\n---\n")
    with pytest.raises(UsageError, match=said):
        load_task("task.md", workspace)


def test_inputs(workspace):
    digest, sentence = find_workflow(workspace, "digest"), load_task("Do it", workspace)[0]
    assert resolve_inputs(digest, {"team": ""}) == {"since": "HEAD~10", "team": ""}
    assert resolve_inputs(sentence, {"any": "$(x)"}) == {"any": "$(x)"}
    for book in (digest, sentence):
        with pytest.raises(UsageError, match="PATH"):
            resolve_inputs(book, {"PATH": "x"})


def test_lint(workspace):
    assert lint_paths(workspace, []) == []
    Path("TOOLS.md").write_text("---\nmodle: x\n---\n")
    Path("WORKFLOWS/other.md").write_text("---\nworkflow: gone\n---\n")
    Path("task.md").write_text(
        "---\ncolour: red\n---\n## Steps\n1. Get sign-off from the owner.\n"
        "2. Go.\n```sh run\ntouch ran\nfi\n```\n"
        "## Done when\n- `report.md`\n- `./check.sh`\n- `pytest` passes\n- `grep \u201ca\u201d b`\n"
    )
    findings = lint_paths(workspace, [])
    assert [(Path(f.path).name, f.line, f.level) for f in findings] == [
        ("TOOLS.md", 2, "error"),
        ("other.md", 2, "error"),
        ("task.md", 2, "warning"),
        ("task.md", 9, "error"),
        ("task.md", 12, "warning"),
        ("task.md", 14, "warning"),
        ("task.md", 15, "warning"),
    ]
    assert all(finding.fix for finding in findings)
    assert not Path("ran").exists()
    assert lint_paths(workspace, [Path("gone.md")])[0].level == "error"


@pytest.mark.parametrize("section", ["After", "On failure", "Always"])
def test_a_step_in_prose_needs_a_model_in_any_section(section):
    script = "1. Do it.\n   ```sh run\n   true\n   ```\n"
    opening = f"## Steps\n\n{script}\n## {section}\n\n"
    assert needs_no_model(parse_playbook(opening + script))
    assert not needs_no_model(parse_playbook(opening + "1. Tidy up.\n"))


def test_of_two_workflows_that_differ_in_case_the_exact_name_wins(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.workflows.mkdir()
    for name in ("Ship", "ship"):
        (workspace.workflows / f"{name}.md").write_text(name)
    assert workflow_named(workspace, "ship").read_text() == "ship"
    assert workflow_named(workspace, "SHIP") and not workflow_named(workspace, "ship.md")
