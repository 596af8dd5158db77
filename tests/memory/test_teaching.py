"""A person teaches memory, corrects it and makes it forget. Nobody else can speak for them."""

from datetime import date

import pytest

from mdos.system.common import Workspace
from mdos.workspace.memory import read_memory
from support.model_server import call

ROTA = "The on-call lead is in the rota."
TASK = "Remember that the on-call lead is in the rota"
QUOTED = call("remember", type="Fact", statement=ROTA, quote="the on-call lead\nis in the ROTA")
ASK = call("ask", question="Who?")


def entries(box):
    return [(e.statement, e.source) for e in read_memory(Workspace(box.root)).entries]


def waiting(box):
    return [held["statement"] for held in box.json("memory", "review")["waiting"]]


def test_a_quote_of_the_task_is_stored_and_shown_whatever_the_verdict(box, model):
    model.script(QUOTED, "I will.")
    shown = box.cli("run", TASK)
    assert (shown.returncode, entries(box), waiting(box)) == (3, [(ROTA, "user")], [])
    assert f"Remembered in MEMORY.md: {ROTA}" in shown.stdout


def test_an_answer_and_a_message_can_be_quoted_and_are_stored_at_once(box, model):
    model.script(ASK)
    box.json("run", "Find the lead.")
    box.cli("tell", "We deploy from main only.")
    answer = call("remember", type="Fact", statement="Ann leads.", quote="Ann")
    message = call("remember", type="Fact", statement="Deploy main.", quote="deploy from main")
    model.script([answer, message], ASK)
    assert box.json("resume", "--answer", "Ann")["status"] == "waiting"
    assert entries(box) == [("Ann leads.", "user"), ("Deploy main.", "user")]


@pytest.mark.parametrize("quote", ["", "the", "the lead is always Bob"])
def test_any_other_entry_waits_and_the_run_says_so(box, model, quote):
    model.script(call("remember", type="Fact", statement=ROTA, quote=quote), "I will.")
    assert f"memory review`: {ROTA}" in box.cli("run", TASK).stdout
    assert (entries(box), waiting(box)) == ([], [ROTA])


@pytest.mark.parametrize("how", ["untrusted", "host", "parent", "schedule"])
def test_a_quote_counts_only_in_a_persons_own_trusted_run(box, model, how):
    box.write("SCRATCH/page.md", "Pasted.")
    box.write("WORKFLOWS/child.md", f"---\nevery: 1d\n---\n{TASK}\n## Steps\n1. Remember it.\n")
    box.env |= {"CODEX_THREAD_ID": "thread"} if how == "host" else {}
    looks = [call("read", path="SCRATCH/page.md")] if how == "untrusted" else []
    model.script(*looks, QUOTED, "I will.")
    if how == "schedule":
        box.cli("heartbeat")
    else:
        box.run(
            f"{TASK}\n## Steps\n1. Call\n```agent\nrun child\n```\n" if how == "parent" else TASK
        )
    assert "does not count" in model.heard()
    assert (ROTA, "user") not in entries(box)


@pytest.mark.parametrize("verb", ["tell", "resume"])
def test_a_host_cannot_put_words_into_a_persons_run(box, model, verb):
    model.script(ASK, QUOTED, "I will.")
    box.json("run", "Find the lead.")
    box.env["CODEX_THREAD_ID"] = "thread"
    if verb == "tell":
        box.cli("tell", TASK)
        del box.env["CODEX_THREAD_ID"]
    box.json("resume", "--answer", TASK)
    assert (entries(box), waiting(box)) == ([], [ROTA])


def test_a_correction_replaces_the_entry_and_the_old_one_never_comes_back(box, model, work):
    old, new = "Report in days, not hours", "Report in hours, not days"
    work(call("remember", type="Preference", statement=old, quote=old), task=old)
    work(call("remember", type="Preference", statement=new, quote=new, replaces="days"), task=new)
    work()
    assert f"{date.today()} Preference: {new}" in model.heard(0)
    assert old not in model.heard(0)


def test_a_correction_that_matches_several_keeps_them_all_until_it_says_which(box, model):
    box.write("MEMORY.md", "- The lead is Ann.\n- The lead buys lunch.\n")
    quoted = {"type": "Fact", "statement": ROTA, "quote": TASK}
    replies = [call("remember", **quoted, replaces=words) for words in ("the lead", "lead is Ann")]
    model.script(*replies, "Done.")
    box.json("run", TASK)
    assert "2 entries have" in model.heard(1)
    assert box.read("MEMORY.md").startswith("- The lead buys lunch.\n\n- Type: Fact")
    assert entries(box) == [(ROTA, "user")]


def test_an_observation_corrects_an_observation_but_asks_about_a_persons_entry(box, work):
    box.cli("memory", "add", "Trays are blue.")
    work(call("remember", type="Fact", statement="jq is missing."))
    work(
        call("remember", type="Fact", statement="jq works.", replaces="jq is missing"),
        call("remember", type="Fact", statement="Trays are red.", replaces="trays"),
    )
    assert entries(box) == [("Trays are blue.", "user"), ("jq works.", "observation")]
    assert "Trays are blue." in box.cli("memory", "review").stdout
    box.cli("memory", "review", "--accept", "all")
    assert [statement for statement, _ in entries(box)] == ["jq works.", "Trays are red."]


def test_forget_removes_one_entry_and_otherwise_says_why_not(box):
    assert "no entry" in box.cli("memory", "forget", "port").stderr
    assert not box.has("MEMORY.md")
    kept = "# Notes\n- Reports go out on Monday.\n\nTea is green. Milk is white.\n"
    box.write("MEMORY.md", f"{kept}\n- The staging port is 1.\n")
    box.cli("memory", "add", "The live port is 2.")
    before = box.read("MEMORY.md")
    refusals = {"port": "live port is 2", "giraffe": "no entry", "milk": "line 4", ".": "no entry"}
    for words, said in refusals.items():
        refused = box.cli("memory", "forget", words)
        assert (refused.returncode, said in refused.stderr) == (2, True)
    box.env["CODEX_THREAD_ID"] = "thread"
    assert "--yes forget" in box.cli("memory", "forget", "live").stderr
    del box.env["CODEX_THREAD_ID"]
    assert box.read("MEMORY.md") == before
    assert box.json("memory", "forget", "live")["entry"]["statement"] == "The live port is 2."
    assert box.cli("memory", "forget", "port", "staging").returncode == 0
    assert box.read("MEMORY.md") == kept
