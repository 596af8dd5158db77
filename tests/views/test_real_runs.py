import json

from jsonschema import validate

from support.box import MDOS
from support.model_server import done, shell
from support.terminal import Terminal
from support.views import SCHEMA

TASK = """
---
inputs:
  who: {description: whom to greet}
---
# Greeting

## Steps

1. Greet them in hello.txt, and remove old.txt.

## Done when

- `grep -q Ada hello.txt`
"""


def test_a_run_is_watched_answered_and_approved_in_place(box, model):
    box.write("old.txt", "mine\n")
    box.write("task.md", TASK)
    model.script(shell("echo Ada > hello.txt"), shell("rm old.txt"), done("Greeted."))
    with Terminal([*MDOS, "run", "task.md"], box.env, box.root) as tty:
        tty.expect("Answer (")
        tty.type("Ada\n")
        tty.expect("Approve?")
        assert box.has("old.txt")
        tty.type("y\n")
        screen = tty.finish()
        assert tty.process.returncode == 0, screen
    assert "fail -> pass  grep -q Ada hello.txt (by a person)" in screen
    assert "deleted   old.txt" in screen
    receipt = box.read(screen.rpartition("Receipt: ")[2])
    assert "**Approved**" in receipt and "Input `who`: `Ada`" in receipt
    state = json.loads(box.read("STATE/TASK_STATE.json"))
    validate(state, SCHEMA)
    assert [approval["decision"] for approval in state["approvals"]] == ["approved"]


def test_json_stays_whole_under_the_live_view(box):
    box.write("task.md", "## Steps\n1. Greet.\n   ```sh run\n   echo hello\n   ```\n")
    with Terminal(
        ["bash", "-c", '"$@" run task.md --json > ../out', "-", *MDOS], box.env, box.root
    ) as tty:
        assert "| hello" in tty.finish()
    assert json.loads(box.read("../out"))["status"] == "achieved"


def test_a_run_records_its_end_when_its_terminal_closes(box):
    box.write("task.md", "## Steps\n1. Wait.\n   ```sh run\n   sleep 600\n   ```\n")
    with Terminal([*MDOS, "run", "task.md"], box.env, box.root) as tty:
        tty.expect("$ sleep 600")
        tty.hang_up()
    assert json.loads(box.read("STATE/TASK_STATE.json"))["status"] == "interrupted"
