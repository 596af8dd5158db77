"""Where a run's `remember` goes, by how the run ended."""

import signal
import threading

import pytest

from support.model_server import Failure, call, done, plan, write

TASK = "Write out.\n\n## Done when\n- `test -s out`\n"
REMEMBER = call("remember", type="Fact", statement="Use port 1.")
WORK = write("out", "x")
ASK = call("ask", question="Which?")


@pytest.fixture
def finish(box, model):
    def finish(*replies, task=TASK):
        model.script(*replies)
        return box.run(task)["status"]

    return finish


def waiting(box):
    return [held["statement"] for held in box.json("memory", "review")["waiting"]]


def entries(box):
    found = box.json("memory", "search", "port")["results"]
    return [one["entry"] for one in found if one["entry"]]


def test_an_achieved_run_adds_an_observation_once(box, finish):
    assert finish(REMEMBER, WORK) == "achieved"
    box.cli("resume")
    (entry,) = entries(box)
    assert (entry["type"], entry["statement"]) == ("Fact", "Use port 1.")
    assert (entry["source"], waiting(box)) == ("observation", [])
    assert box.read("MEMORY.md").count("Use port 1.") == 1


@pytest.mark.parametrize(
    ("replies", "task", "status"),
    [
        ([call("read", path="SCRATCH/page.md"), REMEMBER, WORK], TASK, "achieved"),
        ([REMEMBER], TASK, "not-achieved"),
        ([plan("true"), REMEMBER, WORK], "Write out.", "unverified"),
    ],
)
def test_otherwise_it_waits_for_review(box, finish, replies, task, status):
    box.write("SCRATCH/page.md", "Pasted.\n")
    assert finish(*replies, task=task) == status
    assert (box.has("MEMORY.md"), waiting(box)) == (False, ["Use port 1."])


def test_a_cancelled_runs_observation_waits_for_review(box, finish):
    finish(REMEMBER, ASK)
    box.cli("cancel")
    assert (box.has("MEMORY.md"), waiting(box)) == (False, ["Use port 1."])


@pytest.mark.parametrize(("reply", "status"), [(ASK, "waiting"), (Failure(401), "error")])
def test_a_paused_run_files_nothing(box, finish, reply, status):
    assert finish(REMEMBER, reply) == status
    assert (box.has("MEMORY.md"), waiting(box)) == (False, [])


def test_an_interrupted_run_files_nothing(box, model):
    over = threading.Event()

    def interrupt(body):
        process.send_signal(signal.SIGINT)
        over.wait(60)
        return done()

    model.script(REMEMBER, interrupt)
    with box.spawn("run", box.write("task.md", TASK)) as process:
        process.communicate(timeout=240)
    over.set()
    assert process.returncode == 130
    assert (box.has("MEMORY.md"), waiting(box)) == (False, [])


def test_success_on_resuming_ends_the_wait(box, model, finish):
    assert finish(REMEMBER) == "not-achieved"
    model.script(WORK)
    assert box.json("resume")["status"] == "achieved"
    assert (len(entries(box)), waiting(box)) == (1, [])


def test_nothing_to_remember_touches_nothing(box, finish):
    assert finish(WORK) == "achieved"
    assert not box.has("MEMORY.md") and not list(box.root.glob("STATE/memory-*"))


def test_a_torn_line_in_the_queue_loses_nothing_else(box, finish):
    box.write("STATE/memory-review.jsonl", '{"format": 2}\n{"format": 1, "ent')
    finish(REMEMBER)
    assert len(waiting(box)) == 1
    assert box.read("STATE/memory-review.jsonl").startswith('{"format": 2}\n')


def test_an_unwritable_memory_keeps_the_observation(box, finish):
    memory = box.root / "MEMORY.md"
    assert finish(REMEMBER, WORK, lambda body: memory.mkdir() or done()) == "achieved"
    memory.rmdir()
    assert len(waiting(box)) == 1


def test_a_child_run_writes_nothing_and_leaves_that_to_its_parent(box, finish):
    box.write("WORKFLOWS/child.md", TASK)
    parent = "## Steps\n1. Call.\n```agent\nrun child\n```\n2. Agree.\n```confirm\n```\n"
    assert finish(REMEMBER, WORK, task=parent) == "waiting"
    assert not box.has("MEMORY.md") and not list(box.root.glob("STATE/memory-*"))
    run = box.json("approve")["run"]
    assert [entry["notes"] for entry in entries(box)] == [f"run {run}"]
