"""Going back after a failure: `sh undo`, a Rollback that asks, and a sign-off that is denied."""

import pytest

from support.box import steps, wait_until
from support.learning import draft, example, holds
from support.model_server import done, shell, write

ROLLBACK = (
    "## Rollback\n1. Back\n```sh run\necho back >> log\n```\n"
    "2. Again\n```sh run\necho again >> log\n```\n"
)
TELL = "## On failure\n1. Tell\n```sh run\necho told >> log\n```\n"
SIGN_OFF = "```confirm\nGo on?\n```\n"


def step(name, command="true", *, before="", undo="true", options=""):
    return (
        f"1. Do {name}\n{before}```sh run {options}\necho {name} >> log; {command}\n```\n"
        f"```sh undo\n{undo}; echo un{name} >> log\n```\n"
    )


def runbook(*parts):
    return "## Steps\n" + "".join(parts)


def log(box):
    return " ".join(box.read("log").split()) if box.has("log") else ""


def test_steps_that_began_are_taken_back_last_first_and_a_resume_does_them_again(box):
    skipped = step("b", before="```sh when\nfalse\n```\n")
    result = box.run(runbook(step("a"), skipped, step("c", "test -f ok"), step("d"), TELL))
    assert (result["exit"], log(box)) == (1, "a c unc una told")
    assert "Taken back: “Do c”, “Do a”" in result["message"]
    receipt = box.read(result["receipt"])
    assert "[ ] Do a (taken back" in receipt and "[ ] Undo: Do d (skipped" in receipt
    box.write("ok", "")
    box.write("log", "")
    assert (box.json("resume")["exit"], log(box)) == (0, "a c d")


def test_a_block_with_the_network_runs_again_once_it_is_taken_back(box):
    assert box.run(runbook(step("a", options="network"), step("b", "test -f ok")))["exit"] == 4
    assert box.json("approve")["exit"] == 1
    box.write("ok", "")
    box.write("log", "")
    assert (box.json("resume")["exit"], log(box)) == (0, "a b")


def test_an_undo_that_fails_stops_the_rest_and_says_what_stands(box):
    result = box.run(runbook(step("a"), step("b", "false", undo="false"), TELL))
    assert log(box) == "a b told"
    assert "Not taken back: “Do b”, “Do a”." in result["message"]


def test_a_kill_repeats_no_undo(box):
    held = step("a", undo="echo x >> held; test -f go || sleep 60")
    box.write("task.md", runbook(held, step("b", "false")))
    with box.spawn("run", "task.md") as process:
        wait_until(lambda: box.has("held") and box.read("held"))
        process.kill()
    assert "cut short" in box.json("resume")["message"]
    box.write("go", "")
    assert (box.json("approve")["exit"], log(box)) == (1, "a b unb una")


def test_a_failed_verification_takes_back_a_models_step(box, model):
    model.script(write("made", "x"), done())
    task = "---\ntries: 1\n---\n## Steps\n1. Make it\n```sh undo\nrm made\n```\n"
    result = box.run(f"{task}## Verification\n- `test -s out.txt`\n")
    assert (result["status"], box.has("made")) == ("not-achieved", False)


def test_a_denied_step_did_not_begin(box):
    box.run(runbook(step("a"), step("b", before=SIGN_OFF), TELL))
    assert (box.json("deny")["exit"], log(box)) == (1, "a una told")


@pytest.mark.parametrize(("answer", "ran"), [("approve", "back again told"), ("deny", "told")])
def test_a_rollback_asks_once_for_each_failure_and_names_the_steps_that_ran(box, answer, ran):
    result = box.run(steps("true", "false", "true", more=ROLLBACK + TELL))
    assert (result["waiting_for"], log(box)) == ("approval", "")
    assert "These steps ran: “Step 1” (done), “Step 2” (failed)." in result["message"]
    result = box.json(answer)
    assert (result["status"], log(box)) == ("not-achieved", ran)
    assert result["message"].startswith("Step 2 failed")
    assert (box.json("resume")["waiting_for"], log(box)) == ("approval", ran)
    box.cli("cancel")
    assert (box.json("status")["status"], log(box)) == ("not-achieved", ran)


RESTORE = """\
---
inputs: {db: shop}
---
## Steps
1. See that there is a backup
   ```sh run
   test -s backup
   ```
2. Restore it
   ```confirm
   Restore $db, at a cost of $5?
   ```
   ```sh run
   cp live safety; cp backup live
   ```
## Rollback
1. Put it back
   ```sh run
   cp safety live
   ```
"""


def test_denying_a_restore_runs_nothing(box):
    for name in ("live", "safety", "backup"):
        box.write(name, name)
    assert "Restore shop, at a cost of $5?" in box.run(RESTORE + TELL)["message"]
    result = box.json("deny")
    assert (result["status"], box.read("live"), log(box)) == ("not-achieved", "live", "")
    assert "denied before any step had acted" in box.read(result["receipt"])


def test_a_sign_off_denied_in_a_called_workflow_spares_the_callers_on_failure(box):
    box.write("WORKFLOWS/inner.md", runbook(step("a", before=SIGN_OFF)))
    box.run(f"## Steps\n1. Call\n```agent\nrun inner\n```\n```sh undo\necho x >> log\n```\n{TELL}")
    assert (box.json("deny")["exit"], log(box)) == (1, "")


def test_a_call_that_is_taken_back_starts_over_on_a_resume(box):
    box.write("WORKFLOWS/inner.md", steps("echo a >> log", "test -f ok", more=ROLLBACK))
    result = box.run("## Steps\n1. Call\n```agent\nrun inner\n```\n```sh undo\n: > log\n```\n")
    assert "Run the Rollback" in result["message"]
    assert (box.json("approve")["exit"], log(box)) == (1, "")
    box.write("ok", "")
    assert (box.json("resume")["exit"], log(box)) == (0, "a")


def test_a_mission_takes_back_only_the_item_that_failed(box):
    plan = (step("a") + step("b", "false")).replace("1. Do", "- [ ] Do")
    assert (box.run(plan, "--mission")["exit"], log(box)) == (1, "a b unb")


def test_each_row_is_asked_about_its_own_rollback(box):
    box.write("rows.csv", "name\nx\ny\n")
    result = box.run(steps('test "$name" = x', more=ROLLBACK), "--each", "rows.csv")
    assert [row["status"] for row in result["rows"]] == ["achieved", "waiting"]
    assert [row["status"] for row in box.json("deny")["rows"]] == ["achieved", "not-achieved"]


def test_a_dry_run_shows_the_undo_steps_in_their_order(box):
    box.write("task.md", runbook(step("a"), step("b")))
    shown = box.json("run", "task.md", "--dry-run")["steps"]
    assert [(one["section"], one["commands"][0].split()[-3]) for one in shown[2:]] == [
        ("Undo", "unb"),
        ("Undo", "una"),
    ]


def test_a_learned_workflow_keeps_its_undo_and_a_rollback_that_asks(box, model):
    box.write("in.txt", "b\na\n")
    model.script(shell("sort in.txt > out.txt"), done())
    task = "## Steps\n1. Sort in.txt into out.txt\n```sh undo network\nrm out.txt\n```\n"
    assert box.run(f"{task}## Verify\n- `test -s out.txt`\n{ROLLBACK}")["exit"] == 0
    second = example({"in.txt": "z\ny\n"}, holds("out.txt", "y\nz\n"))
    model.script(draft("sort in.txt > out.txt"), second)
    assert box.cli("learn", "--name", "sorter", "--yes").returncode == 0
    shown = box.json("run", "sorter", "--dry-run")["steps"]
    assert [(one["section"], one["commands"]) for one in shown[:3]] == [
        ("", ["sort in.txt > out.txt"]),
        ("Undo", ["rm out.txt"]),
        ("Rollback", ["echo back >> log"]),
    ]
