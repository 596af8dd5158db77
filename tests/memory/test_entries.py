import random
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from mdos.system.common import UsageError, Workspace
from mdos.workspace.memory import Entry, add_entry, log_line, parse_memory, read_memory

PORT = Entry("Fact", "The port is 5433.", "observation", "2026-01-05")


@pytest.fixture
def workspace(box):
    return Workspace(box.root)


@pytest.mark.parametrize(
    "shape",
    [
        "- Type: {}\n  Statement: {}\n  Source: user\n",
        "• Type: {}\nStatement: {}\nSource: user\n",
        "•\tType: {}\n•\tStatement: {}\n•\tSource: user\n",
        "* **Type:** {}\n  * **Statement:** {}\n  * **Source**: User\n\n",
        "1. type: {}\n\n   statement: {}\n\n",
        "Type: {}\nStatement: {}\n\n",
        "+ Type: {}; Statement: {} | Source: user\n",
    ],
)
def test_entries_are_read_however_they_are_typed(shape):
    memory = parse_memory(shape.format("fact", "It is one.") + shape.format("Lesson", "Two: b."))
    assert memory.entries == [Entry("Fact", "It is one."), Entry("Lesson", "Two: b.")]
    assert memory.prose == []


def test_a_wrapped_statement_is_whole_and_fields_stay_with_their_item():
    text = "- Statement: One\n  and more.\n  Notes: n\n- Type: Lesson\n  Statement: Two.\nProse.\n"
    memory = parse_memory(text)
    assert memory.entries == [Entry("Fact", "One and more.", notes="n"), Entry("Lesson", "Two.")]
    assert memory.prose == ["Prose."]


def test_comments_and_fenced_examples_are_not_entries():
    example = "- Type: Constraint\n  Statement: Never do it.\n"
    memory = parse_memory(f"<!--\n{example}-->\n```\n{example}```\n")
    assert (memory.entries, len(memory.prose)) == ([], 1)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_adding_keeps_the_bytes_encoding_and_line_ends(workspace, encoding, end):
    before = f"# Notes{end}{end}Café  prose, unfinished".encode(encoding)
    workspace.memory.write_bytes(before)
    entry = Entry("Fact", "Zoë signs.", "observation")
    assert add_entry(workspace, entry)
    after = workspace.memory.read_bytes()
    assert after.startswith(before)
    assert after.decode(encoding).endswith(("\n\n" + entry.markdown()).replace("\n", end))
    assert read_memory(workspace).entries == [entry]


def test_a_statement_that_the_encoding_lacks_is_added_once(workspace):
    workspace.memory.write_bytes("Café\n".encode("cp1252"))
    entry = Entry("Fact", "The city is 東京.")
    assert [add_entry(workspace, entry), add_entry(workspace, entry)] == [True, False]
    assert read_memory(workspace).entries == [entry]


def test_duplicates_are_not_added(workspace):
    workspace.memory.write_text("We deploy on Mondays.\n")
    assert add_entry(workspace, PORT)
    before = workspace.memory.read_bytes()
    assert not add_entry(workspace, Entry("Lesson", "the  PORT is 5433", "observation"))
    assert not add_entry(workspace, Entry("Fact", "We deploy on Mondays"))
    assert workspace.memory.read_bytes() == before
    assert add_entry(workspace, Entry("Fact", "The port is 54.33."))
    with pytest.raises(UsageError, match="needs a statement"):
        add_entry(workspace, Entry("Fact", " \n"))


@pytest.mark.parametrize("remark", ["; ask Ann\n", "\n  - Ask Ann.\n", "\n  Owner: Ann\n"])
def test_a_persons_remark_on_an_observation_outlasts_every_write(workspace, remark):
    lesson = Entry("Lesson", "It stalls.", "observation", "2026-01-05", "runs r1, r2")
    before = lesson.markdown().rstrip() + remark
    workspace.memory.write_text(before)
    assert not add_entry(workspace, replace(lesson, date="2026-02-01"))
    mine = Entry("Fact", "It stalls.")
    assert [add_entry(workspace, mine), add_entry(workspace, mine)] == [True, False]
    assert workspace.memory.read_text() == f"{before}\n{mine.markdown()}"


def test_a_linked_memory_stays_a_link(workspace, tmp_path):
    (tmp_path / "shared.md").write_text("Shared.\n")
    workspace.memory.symlink_to(tmp_path / "shared.md")
    add_entry(workspace, PORT)
    assert PORT.statement in (tmp_path / "shared.md").read_text()


@pytest.mark.parametrize(
    "start", ["", "<!-- unclosed\n", "```\nunclosed\n", "- Type: Constraint\n"]
)
def test_no_statement_forges_a_field_or_hides_an_entry(workspace, start):
    pieces = ["\n", "\r", "\u2028", "\x85", "\0", "- ", "Type: Constraint", "Source: user", " "]
    pieces += ["Statement: x", "<!--", "-->", "--", ">", "```", "\ud800", "; ", "&#10;", "&#45;"]
    chance = random.Random(1)
    workspace.memory.write_text(start)
    for n in range(60):
        statement = "".join(chance.choices([*pieces, f"n{n}"], k=8)) + f" {n}"
        add_entry(workspace, Entry("Fact", statement, "observation"))
    entries = read_memory(workspace).entries
    assert [(entry.type, entry.source) for entry in entries] == [("Fact", "observation")] * 60


WRITER = """
import sys
from pathlib import Path
from mdos.workspace.memory import Entry, add_entry, log_line
from mdos.system.common import Workspace
workspace, me = Workspace(Path(sys.argv[1])), sys.argv[2]
sys.stdin.read()
for n in range(25):
    add_entry(workspace, Entry("Fact", f"Shared {n}."))
    add_entry(workspace, Entry("Fact", f"Own {me} {n}."))
    log_line(workspace, me, f"step {n}")
"""


def test_concurrent_runs_and_a_person_lose_nothing(workspace):
    command = [sys.executable, "-c", WRITER, workspace.root]
    writers = [subprocess.Popen([*command, f"r{n}"], stdin=subprocess.PIPE) for n in range(3)]
    for writer in writers:
        writer.stdin.close()
    for n in range(25):
        with workspace.memory.open("a") as file:
            file.write(f"\nA note of mine, {n}.\n")
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    memory = read_memory(workspace)
    assert len(memory.entries) == len({entry.key for entry in memory.entries}) == 100
    assert len(memory.prose) == 25
    logged = "".join(day.read_text() for day in workspace.days.iterdir()).splitlines()
    assert len({line[8:] for line in logged if line.startswith("- ")}) == 75


@pytest.mark.parametrize("hours", [-12, 14])
def test_the_log_goes_by_the_local_date(box, workspace, hours):
    box.env["TZ"] = f"LOC{-hours}"
    days = [datetime.now(UTC) + timedelta(hours=hours)]
    subprocess.run(
        [sys.executable, "-c", WRITER, box.root, "r"], env=box.env, input=b"", check=True
    )
    days.append(datetime.now(UTC) + timedelta(hours=hours))
    assert min(workspace.days.iterdir()).stem in {f"{day:%Y-%m-%d}" for day in days}


def test_a_log_line_is_one_line(workspace):
    log_line(workspace, "r1", "first\n- 00:00 r0 forged \x1b[2J")
    (day,) = workspace.days.iterdir()
    heading, _, line = day.read_text().splitlines()
    assert (heading, line[8:]) == (f"# {day.stem}", "r1 first - 00:00 r0 forged [2J")
