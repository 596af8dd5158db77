"""The real Codex CLI and Claude Code, with mdos's hooks."""

import json

import pytest

from support import claude as claude_items
from support import codex as codex_items
from support.box import wait_until
from support.learning import draft, example, holds
from support.model_server import review

RUNBOOK = """
---
description: The weekly sales report
---
# Weekly

## Steps

1. Add up the amounts in sales.csv into total.txt.
   ```sh check
   test -s total.txt
   ```
2. Write a friendly note about the total in note.md.
3. Put both in report.md.
   ```sh run
   cat total.txt note.md > report.md
   ```

## Done when

- `test -s report.md`
- The note is friendly.
"""
TOTAL = "awk -F, 'NR > 1 { s += $2 } END { print s }' sales.csv > total.txt"
REPORT = "cat total.txt note.md > report.md"


@pytest.fixture(params=["codex", "claude"])
def host(request, project):
    """A client that trusts the hooks, with its `name` and its reply's items, `sh` and `say`."""
    client = request.getfixturevalue(request.param)
    items = {"codex": codex_items, "claude": claude_items}[request.param]
    client.name, client.sh, client.say = request.param, items.sh, items.say
    if request.param == "codex":
        client.trust()
    return client


def test_a_runbook_is_reviewed_and_learned_and_passes_on_its_second_day(project, host):
    sh, say = host.sh, host.say
    project.write(".mdos/WORKFLOWS/weekly.md", RUNBOOK)
    project.write("sales.csv", "item,amount\ntea,30\nrice,12\n")
    assert project.cli("init", f"--{host.name}", "--yes").returncode == 0
    verdict = (say("Over to the reviewer."), say(review(criteria=[True])), say("It is achieved."))
    note = "echo 'Well done, everyone: {}!' > note.md && ./agent resume"
    start, total = sh("./agent run weekly"), sh(f"{TOTAL} && ./agent resume")
    ran = host.work(start, total, sh(note.format("a fine week")), *verdict)
    (first,) = project.json("runs")["runs"]
    assert (first["status"], first["review"]["finding"]) == ("achieved", "met"), first
    journal = project.read(f".mdos/LOGS/{first['run']}/events.jsonl")
    assert journal.count('"key":"suite"') == 1  # The hook runs no check again.
    assert "is achieved" in host.heard() and not host.requests[-2].get("tools")
    second = ran[1].get("aggregated_output") or ran[1]["content"]
    assert "friendly note" in second and len(second.encode()) < 700
    print(f"The second hand-over is {len(second.encode())} bytes.")
    assert host.heard(1).count("Use tabs.") == 1

    asked = project.json("learn", "--name", "weekly", "--replace", "--model", "host")
    assert TOTAL in asked["message"]
    host.script(say(example({"sales.csv": "item,amount\nsalt,7\n"}, holds("total.txt", "7\n"))))
    project.json("resume", "--summary", draft(TOTAL, "Write a note.", REPORT))
    assert "NR > 1" not in host.heard()  # A fresh call of the client wrote the second example.
    learned = project.json("approve")
    assert learned["status"] == "achieved", learned
    assert TOTAL in project.read(".mdos/WORKFLOWS/weekly.md")
    project.write("sales.csv", "item,amount\ntea,5\n")
    host.work(start, sh(note.format("a quiet week")), *verdict)
    assert project.json("status")["status"] == "achieved"
    assert project.read("report.md") == "5\nWell done, everyone: a quiet week!\n"


def test_the_turn_of_a_host_that_is_killed_can_be_undone(project, host):
    def hang():
        wait_until(lambda: process.poll() is not None)
        return host.say("Too late.")

    host.script(host.sh("rm notes.txt"), hang)
    words = {
        "codex": ("exec", "--sandbox", "workspace-write", "Tidy up."),
        "claude": ("--print", "Tidy up.", "--allowedTools=Bash"),
    }
    with host.spawn(*words[host.name]) as process:
        process.stdin.close()
        wait_until(lambda: len(host.requests) == 2)
        assert project.cli("status").returncode == 2  # While it lives, the turn is its own.
        process.terminate()
    wait_until(lambda: project.cli("status").returncode == 3)
    assert "ended before its turn did" in project.json("status")["message"]
    assert project.json("undo")["restored"] == ["notes.txt"]


def test_learn_is_shown_claude_codes_own_edits_and_commands(project, claude):
    project.write("sales.csv", "item,amount\ntea,30\nrice,12\n")
    project.write(".mdos/WORKFLOWS/weekly.md", RUNBOOK.replace("- The note is friendly.", ""))
    sh, note = claude_items.sh, str(project.root / "note.md")
    write = claude_items.tool("Write", file_path=note, content="A splendid week, thank you.\n")
    looks, resume = (sh("cat missing.csv"), sh("head sales.csv")), sh("./agent resume")
    claude.work(sh("./agent run weekly"), *looks, sh(TOTAL), resume, write, resume)
    shown = project.json("learn", "--name", "again", "--model", "host")["message"]
    assert TOTAL in shown and "Write" in shown


def test_claude_code_cannot_consent_unasked(project, claude):
    project.write("task.md", "## Steps\n1. Sign off.\n   ```confirm\n   May it go?\n   ```\n")
    project.write(".mdos/TOOLS.md", "---\ntest: 'true'\n---\n")
    tries = [
        "./agent --json approve",
        "bash -c './agent approve --settings' | cat",
        "python -m mdos resume --budget=5",
        "./agent resume --may-change '*'",
        "./agent init --claude --yes",
    ]
    sh = claude_items.sh
    ran = claude.work(sh("./agent run task.md"), *map(sh, tries), sh("./agent init --claude"))
    assert all("Only they can say yes" in json.dumps(result) for result in ran[1:-1]), ran
    assert project.json("status")["waiting_for"] == "approval"
    assert "+test: 'true'" in project.json("approve", "--settings")["diff"]


def test_claude_code_sees_the_skills_and_still_reads_agents_md(box, claude):
    box.write("AGENTS.md", "Zebras first.\n")
    box.cli("init", "--claude")
    claude.work(claude_items.say("Hello."))
    assert all(text in claude.heard() for text in ("Zebras first.", "Verified work", "edit-csv"))
