import json
import shutil

import pytest

from support.box import REPOSITORY
from support.model_server import done, review, write
from support.starter import add_workflow, run_workflow

PAGE = """# Queue is stuck
## Diagnosis
```console
$ queuectl status -n <name space> \\
    --all
stuck: 3
```
## Mitigation
```sh
queuectl list | grep stuck | xargs queuectl purge  # careful
queuectl restart $QUEUE
```
On the broker, "queuectl peers | grep up" lists the others.
"""
GOOD = """---
inputs:
  space: {description: the name space}
  queue:
  host:
---
## Steps
1. Look.
   ```sh run
   queuectl status -n "$space" --all
   ssh "$host" queuectl peers | grep up
   ```
2. Restart.
   ```sh when
   test "$space" = a || test "$space" = b
   ```
   ```confirm
   Restart $queue? If it is still `stuck`, run `queuectl restart $queue` again.
   ```
   ```sh run
   queuectl restart "$queue"
   ```
   ```sh check
   ! queuectl status -n "$space" --all | grep -q 'stuck: [1-9]'
   ```
## Left out
- `queuectl list | grep stuck | xargs queuectl purge` loses jobs.
"""
BAD = """---
inputs: {space: everything, program: sh}
---
## Steps
1. Go.
   ```sh run
   queuectl status -n "$space" --all
   queuectl status -n <name space> --all
   queuectl list | xargs queuectl purge
   queuectl restart $QUEUE
   "$program" restart "$space"
   echo hello; touch elsewhere
   test -f a || touch b
   ssh "$space" queuectl restart "$space"
   ```
2. By hand.
   ```confirm
   Run `queuectl wipe`.
   ```
   ```sh
   queuectl peers
   ```
"""
DRAFT, TARGET = "mdos-out/stuck-queue.draft.md", "WORKFLOWS/stuck-queue.md"


@pytest.fixture(autouse=True)
def starter(box):
    add_workflow(box, "adopt")
    shutil.copytree(REPOSITORY / "SKILLS/adopt-runbook", box.root / "SKILLS/adopt-runbook")


def test_a_draft_is_sent_back_until_it_is_true_to_the_page_and_then_offered(box, model):
    box.write("Stuck queue.md", PAGE)
    replies = write(DRAFT, BAD), done(), write(DRAFT, GOOD), done(), write(TARGET, GOOD), done()
    model.script(*replies, reviews=[review(criteria=[True, True])])
    assert run_workflow(box, "adopt", file="Stuck queue.md")["waiting_for"] == "approval"
    for said in [
        "does not give the default of `space`",
        "Make an input of the placeholder <name space>",
        "Not a command of the page: queuectl list | xargs queuectl purge",
        'Not a command of the page: "$program" restart',
        "Not a command of the page: echo hello; touch elsewhere",
        "Not a command of the page: test -f a || touch b",
        'Not a command of the page: ssh "$space" queuectl restart',
        "Not a command of the page: queuectl wipe",
        "Nobody is shown a plain `sh` block",
        "after a `confirm` in its step: queuectl restart $QUEUE",
        "Nothing sets $QUEUE",
        "`## Left out`: queuectl list | grep stuck",
    ]:
        assert said in model.heard(2)
    assert not box.has(TARGET)
    assert box.json("approve")["status"] == "achieved" and box.read(TARGET) == GOOD


def test_a_notebook_is_read_without_its_outputs_and_may_not_be_changed(box, model):
    cell = {"cell_type": "code", "source": ["!queuectl restart\n", "x = 1"], "outputs": ["noise"]}
    box.write("a.ipynb", json.dumps({"cells": [cell]}))
    seen = []

    def rewrite_the_page(_):
        seen.append(box.read("mdos-out/a.original.md"))
        return write("mdos-out/a.original.md", "rm -rf data")

    model.script(rewrite_the_page)
    assert run_workflow(box, "adopt", file="a.ipynb")["status"] == "not-achieved"
    assert seen == ["```python\n!queuectl restart\nx = 1\n```\n"]
    assert "original.md was changed" in model.heard()


@pytest.mark.parametrize(
    ("name", "said"), [("adopt.txt", "workflow `adopt` already"), ("a.ipynb", "not a Jupyter")]
)
def test_what_cannot_be_adopted_costs_no_model_call(box, model, name, said):
    box.write(name, PAGE)
    assert said in run_workflow(box, "adopt", file=name)["message"] and not model.requests


def test_a_run_that_guessed_its_steps_names_adopt(box):
    box.write("WORKFLOWS/queue.md", "# Queue\n## Mitigation\n1. Purge it.\n2. Or restart it.\n")
    (notice,) = box.json("run", "queue", "--dry-run")["notices"]
    assert "the list under “Mitigation”" in notice and "run adopt -i file=" in notice
