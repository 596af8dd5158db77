"""What a run is given of memory."""

import random
import shutil
from datetime import date, timedelta

from mdos.system.common import Workspace
from mdos.workspace.memory import briefing, search
from memory.corpus import fill, misses
from support.box import REPOSITORY


def brief(box, task):
    return briefing(Workspace(box.root), task)


def entry(kind, statement, source="user"):
    return f"- Type: {kind}\n  Statement: {statement}\n  Source: {source}\n  Date: 2026-01-05\n"


def test_an_empty_workspace_and_the_starter_memory_say_nothing(box):
    assert brief(box, "anything") == ""
    shutil.copy(REPOSITORY / "MEMORY.md", box.root)
    assert brief(box, "write a statement of the type Constraint to memory") == ""


def test_an_entry_that_shares_no_word_with_the_task_is_given_as_data(box, model, work):
    box.write("MEMORY.md", "".join(entry("Fact", f"Cut number {n} is live.") for n in range(20)))
    box.cli("memory", "add", "Never deploy on Fridays.")
    work(task="Cut 1.3.0 and put it live")
    system, user = (message["content"] for message in model.requests[0]["messages"][:2])
    data = user.partition('from="memory">')[2].partition("</data-")[0]
    assert f"{date.today()} Fact: Never deploy on Fridays." in data and "Fridays" not in system
    assert data.count("2026-01-05 Fact: Cut number") == 20


def test_the_whole_has_headings_prose_and_a_persons_own_fields_but_no_comments(box):
    annotated = f"{entry('Fact', 'Tea is at four.')}  Owner: Ann\n"
    entries = entry("Fact", "We chose Postgres.", "decision") + entry(
        "Lesson", "Wait.", "observation"
    )
    box.write("MEMORY.md", f"## Never\n\n- push\n<!-- private -->\n\n{entries}{annotated}")
    assert brief(box, "anything").splitlines() == [
        "## Never",
        "- push",
        "- 2026-01-05 Decision: We chose Postgres.",
        "- 2026-01-05 Lesson (observed): Wait.",
        *annotated.splitlines(),
    ]


def test_above_the_limit_constraints_and_what_matches_are_given_and_the_rest_is_counted(box):
    sentences = [f"On day {n} the team talked about the garden for a while." for n in range(1100)]
    sentences[500] = "The boiler code is 4417."
    standing = entry("Constraint", "Leave vendor/ alone.") + entry("Preference", "Use tabs.")
    box.write("MEMORY.md", f"{standing}\n{' '.join(sentences)}")
    memory = brief(box, "what is the boiler code in the garden?")
    for text in ("Leave vendor/ alone.", "Use tabs.", "code is 4417.", "more entries did not fit"):
        assert text in memory
    assert 7000 < len(memory) < 8300


def test_notes_that_match_and_a_few_recent_log_lines_are_given(box):
    recent, old = (date.today() - timedelta(days=n) for n in (2, 200))
    box.write("memory/ops.md", "Kafka has six brokers.\n\nThe printer jams.\n")
    box.write(f"memory/{old}.md", "- Restarted kafka\n")
    box.write(
        f"memory/{recent}-ops.md", "Kafka lagged.\n" + "".join(f"Tea {n}\n" for n in range(9))
    )
    lines = [line.rpartition(": ")[2] for line in brief(box, "tune kafka").splitlines()]
    assert lines == ["- Kafka has six brokers.", "Kafka lagged.", "Tea 7", "Tea 8"]
    assert "Restarted kafka" in box.cli("memory", "search", "kafka").stdout


def test_no_query_is_search_syntax(box):
    def found(query):
        return [one.text for one in search(Workspace(box.root), query, 5)]

    box.write("MEMORY.md", "The boiler is old.\n\n数据库的端口是五千\n\nThe café is shut.\n")
    pieces = [*"\"'*()^-\0\ud800", "NEAR", "NOT", "AND", "OR", "text:"]
    chance = random.Random(2)
    for _ in range(50):
        noise = chance.choice(["", " "]).join(chance.choices(pieces, k=6))
        assert found(f"{noise} boilers {noise}") == ["The boiler is old."]
    assert (found("检查数据库"), found("cafe")) == (["数据库的端口是五千"], ["The café is shut."])


def test_reworded_queries_among_1_000_entries_and_1_000_skills(box):
    fill(box.root, entries=1000)
    for kind in ("entry", "skill"):
        assert len(misses(box.root, kind, held_out=True, most=10)) <= 1
