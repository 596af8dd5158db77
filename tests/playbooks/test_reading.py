"""`lint` and `run --dry-run` show how a file was read, and name what only looks live."""

from pathlib import Path

import pytest

from mdos.system.common import Workspace
from mdos.workspace.playbooks.lint import lint_paths
from support.box import steps

RUNBOOK = """
# Renew

## Procedure

1. Fetch it.
   ```sh run network retry=2
   echo fetched
   ```
2. Install it.
   ```sh check
   test -s cert
   ```

### Rollback

Put the old one back.
```sh run
echo back
```

## Success criteria

- It is valid.
  ```sh check wait=1m
  grep -q valid cert
  ```
- It lasts a year.
"""


def test_both_show_each_step_who_does_it_its_checks_and_what_asks(box):
    box.write("WORKFLOWS/renew.md", RUNBOOK)
    for arguments in (("run", "renew", "--dry-run"), ("lint", "WORKFLOWS/renew.md")):
        shown = box.cli(*arguments).stdout
        for line in (
            "1. Fetch it. [script, network retry=2]",
            "! would ask for approval: it asks for network",
            "2. Install it. [model]\n     check: test -s cert",
            "3. Put the old one back. [script, only on failure, if you agree]",
            "check wait=60: grep -q valid cert",
            "- It lasts a year. [the reviewer judges]",
        ):
            assert line in shown
    assert "2 steps (1 by script, 1 by model), 2 checks" in box.cli("lint").stdout
    assert not box.has("LOGS")


def test_one_slip_is_reported_once(box):
    box.write("WORKFLOWS/base.md", steps("true").replace("sh run", "sh rnu"))
    box.write("WORKFLOWS/caller.md", "## Steps\n1. Call\n```agent\nrun base\n```\n")
    box.write("task.md", "---\nworkflow: base\n---\n")
    (finding,) = box.json("lint")["findings"]
    assert (Path(finding["path"]).name, finding["line"]) == ("base.md", 4)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("SOUL.md", "```sh check\ntrue\n```", "verify.md"),
        ("WORKFLOWS/prompts/reveiw.md", "Be strict.", "`review`"),
        ("WORKFLOWS/prompts/review.md", "Be strict.", "where its text should go"),
        ("WORKFLOWS/prompts/review.md", "<!-- sytem -->\nx", "`system`"),
        ("WORKFLOWS/prompts/review.md", "Be strict. $guidance", None),
        ("WORKFLOWS/a.md", "## Steps\n1. Fix $ARGUMENTS.", "`inputs`"),
        ("WORKFLOWS/a.md", steps("$ make"), "remove each `$ `"),
        ("WORKFLOWS/a.md", "## Steps\n1. A\n## Verify\n```sh\n$ ls\na\n```", "remove each `$ `"),
        ("WORKFLOWS/a.md", "## Steps\n1. A\n```python run\nprint(\n```", "correct the code"),
    ],
)
def test_what_only_looks_live_is_named(box, name, text, said):
    box.write(name, text)
    fixes = [finding.fix for finding in lint_paths(Workspace(box.root), [], project=box.root)]
    assert [said in fix for fix in fixes] == [True] if said else not fixes


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        (["greet() { echo hi; }", "echo $(greet)"], ["the function `greet` ends with this block"]),
        (["nohup ./server >log 2>&1 &", "./ask"], ["what this block starts with `&` is stopped"]),
        (
            ["f() { :; }; f", "f() { :; }; f", "echo f", "./server & kill $!", "a && b 2>&1", ":"],
            [],
        ),
    ],
)
def test_lint_names_what_a_later_block_will_lack(box, commands, said):
    box.write("task.md", steps(*commands))
    found = [finding["message"] for finding in box.json("lint")["findings"]]
    assert len(found) == len(said) and all(map(str.startswith, found, said))
