"""intake.md, budget.md and persist.md, and workflows as tools."""

import json

import pytest

from support.box import steps
from support.model_server import call, done, review, shell, write

TASK = "Make a.txt.\n## Done when\n- `test -f a.txt`\n"
ROUTE = 'case $MDOS_TASK in *back*) printf "workflow=restore\\nday=fri\\n" >> "$MDOS_VARS";; esac'
RESTORE = "---\ninputs: [day]\n---\n## Steps\n1. Go\n```confirm\nTo $day?\n```\n"
RESTORE += '```sh run\necho "$day" > live\n```\n'


def test_what_intake_prints_is_data_and_its_files_are_no_work(box, model):
    box.write("WORKFLOWS/intake.md", steps('echo x >> seen; echo "On call for $MDOS_TASK: Ada"'))
    assert box.run(steps("true"))["status"] == "achieved" and not box.has("seen")
    model.script(done(), write("a.txt", "a"), done(), reviews=[review()])
    result = box.run(TASK)
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["a.txt"])
    assert box.read("seen") == "x\n"
    system, user = (message["content"] for message in model.requests[0]["messages"])
    assert "On call for Make a.txt.: Ada" in user and "Ada" not in system
    assert box.cli("undo").returncode == 0 and not box.has("seen")


def test_intake_routes_a_task_with_no_model_and_its_sign_off_holds(box):
    box.write("WORKFLOWS/intake.md", steps(ROUTE))
    box.write("WORKFLOWS/restore.md", RESTORE)
    assert "To fri?" in box.json("run", "Roll the data back")["message"]
    result = box.json("approve")
    assert (result["status"], result["model_calls"], box.read("live")) == ("achieved", 0, "fri\n")
    assert "model" in box.json("run", "Say hello")["message"]


@pytest.mark.parametrize(
    ("runbook", "said"),
    [
        (steps("echo no rota; exit 3"), "“Step 1” failed (exit 3).\nno rota"),
        ("---\ntimeout: 0.2\n---\n" + steps("sleep 600"), "stopped after 0.2 seconds"),
        (steps('echo workflow=gone >> "$MDOS_VARS"'), "there is no workflow `gone`"),
    ],
)
def test_a_failed_intake_stops_the_run_until_it_is_mended(box, model, runbook, said):
    box.write("WORKFLOWS/intake.md", runbook)
    result = box.run(TASK)
    assert result["status"] == "error" and not model.requests
    assert "intake.md" in result["message"] and said in result["message"]
    box.write("WORKFLOWS/intake.md", steps("true"))
    model.script(write("a.txt", "a"), done(), reviews=[review()])
    assert box.json("resume")["status"] == "achieved"


def test_persist_reads_each_verdict_once_also_across_an_approval(box):
    runbook = steps("echo x >> times", 'cp "$MDOS_RESULT" result.json')
    box.write("WORKFLOWS/persist.md", runbook.replace("run\n   cp", "run env=HOOK\n   cp"))
    assert box.run(steps("test -f ready"))["waiting_for"] == "approval"
    result = box.json("approve")
    assert result.pop("exit") == 1 and json.loads(box.read("result.json")) == result
    box.write("ready", "")
    assert box.json("resume")["status"] == "achieved"
    assert json.loads(box.read("result.json"))["status"] == "achieved"
    assert box.read("times") == "x\nx\n"


@pytest.mark.parametrize(
    ("runbook", "said"),
    [
        ("---\ntimeout: 0.2\n---\n" + steps("sleep 600"), "stopped after 0.2 seconds"),
        (steps("terraform destroy"), "TOOLS.md denies"),
        ("## Steps\n1. Ask\n```confirm\n```\n", "waits for a sign-off"),
    ],
)
def test_the_verdict_outlasts_a_failed_persist(box, runbook, said):
    box.write("TOOLS.md", "## Rules\n|Command|Decision|Why|\n|-|-|-|\n|`terraform`|deny||\n")
    box.write("WORKFLOWS/persist.md", runbook)
    result = box.run(steps("true"))
    assert result["exit"] == 0 and "persist.md failed" in result["message"]
    assert said in box.read(result["receipt"]) and "achieved" in box.sh("cat memory/*")


def test_budget_steps_run_at_a_cap(box, model):
    runbook = steps('cp "$MDOS_RESULT" capped.json', more="2. Warn\n```agent\nwarn 50%\n```\n")
    box.write("WORKFLOWS/budget.md", f"---\nmax_actions: 1\n---\n{runbook}")
    model.script(shell("true"), shell("ls"))
    assert box.run(TASK)["waiting_for"] == "budget"
    assert "max_actions" in json.loads(box.read("capped.json"))["message"]
    assert box.json("lint")["findings"] == []


STOCK = """
---
description: Look up an item's stock
inputs: {item: {description: its name}, shop: main}
---
## Steps
1. Find it.
   ```sh run
   echo "$item" >> asked
   echo "count=$(grep "^$item " stock.txt | cut -d' ' -f2)" >> "$MDOS_VARS"
   ```
   ```sh undo
   echo undone >> asked
   ```
2. Say it.
   ```sh run
   echo "$count in $shop"
   ```
## Done when
- `test -n "$count"`
"""


def test_a_workflow_is_a_tool_with_inputs_of_its_own(box, model):
    box.write("WORKFLOWS/stock.md", STOCK)
    box.write("stock.txt", "tea 7\n")
    box.write("TOOLS.md", "---\ntools: [shell, stock]\n---\n")
    calls = call("stock", item="tea"), call("stock", item="$(touch x)"), call("stock")
    model.script(*calls, shell('echo "$item" > a.txt'), done(), reviews=[review()])
    result = box.run(TASK, "-iitem=mine")
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert offered["stock"]["description"] == "Look up an item's stock"
    assert offered["stock"]["parameters"]["required"] == ["item"]
    assert all(said in model.heard() for said in ("7 in main", "“Done when” failed", "required"))
    assert box.read("asked") == "tea\n$(touch x)\nundone\n" and box.read("a.txt") == "mine\n"
    assert result["changed"]["added"] == ["a.txt", "asked"]


def test_a_tools_needs_are_approved_for_each_value_that_a_model_chose(box, model):
    box.write(
        "WORKFLOWS/stock.md", STOCK.replace('run\n   echo "$count', 'run env=A\n   echo "$count')
    )
    box.write("stock.txt", "tea 7\nrye 2\n")
    model.script(call("stock", item="tea"), call("stock", item="rye"))
    assert "item=tea" in box.run(f"---\ntools: [stock]\n---\n{TASK}")["message"]
    assert "item=rye" in box.json("approve")["message"]
    assert box.read("asked") == "tea\nrye\n"


@pytest.mark.parametrize(
    ("name", "said"),
    [("shel", "did you mean `shell`"), ("restore", "sign-off"), ("think", "a model would have")],
)
def test_what_is_no_tool_is_refused_before_the_run(box, name, said):
    box.write("WORKFLOWS/restore.md", RESTORE)
    box.write("WORKFLOWS/think.md", "## Steps\n1. Think.\n")
    box.write("TOOLS.md", f"---\ntools: [read, {name}]\n---\n")
    for command in (["run", "Say hello"], ["lint"]):
        finished = box.cli(*command)
        assert finished.returncode == 2 and said in finished.stdout + finished.stderr
