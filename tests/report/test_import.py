"""`import`: records come in, and nothing else takes effect."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

import mdos
from mdos.core.journal import events as ev
from mdos.system.common import UsageError, Workspace, user_state
from mdos.workspace.memory import awaiting_review, settle
from mdos_plugins.improve.archive import Archive
from support.box import Box, steps
from support.inline import inline
from support.reports import save_run
from support.runs import RUN, digest_run

SIGN_OFF = "## Steps\n1. Ask\n   ```confirm\n   Ship it?\n   ```\n"


def take_from(box, folder):
    """What `import` printed. Raises UsageError if it was refused."""
    printed = inline(box).json("import", folder)
    if printed["exit"] == 2:
        raise UsageError(printed["message"])
    return SimpleNamespace(**printed)


def take(box, other):
    return take_from(box, other.root)


def total(box):
    return inline(box).json("costs")["total"]


def origins(box):
    return {found["run"]: found.get("origin", "") for found in inline(box).json("runs")["runs"]}


def run(box, task):
    return mdos.run(box.write("task.md", task), workspace=box.root, project=box.root)


def stamps(root):
    return {path: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in root.rglob("*")}


def test_runs_show_with_their_origin_and_the_source_is_untouched(box, other, page):
    real = run(other, steps("seq 1000; echo made > made.txt"))
    save_run(other.root, RUN, digest_run())
    Archive(Workspace(other.root)).add("WORKFLOWS/a.md", "text", "", "person")
    before = stamps(other.root)
    said = box.cli("import", other.root)
    assert said.returncode == 0 and "2 new runs" in said.stdout
    assert stamps(other.root) == before

    rows = box.json("runs")["runs"]
    assert {row["origin"] for row in rows} == {str(other.root)}
    assert all(f"Imported from `{other.root}`" in box.read(row["receipt"]) for row in rows)
    (output,) = (box.root / "LOGS/imported" / real.run / "output").iterdir()
    assert output.read_text().endswith("999\n1000\n")
    (by_origin,) = box.json("costs")["by_origin"]
    assert (by_origin["origin"], by_origin["cost_usd"]) == (str(other.root), 0.0123)
    assert not list(user_state().glob("ledger/*.jsonl")) and not box.has("STATE/vault")
    text = page().read_text()
    assert "+made" in text and "Its snapshot was not imported" in text and str(other.root) in text


def test_repeats_chains_and_round_trips_make_no_duplicates(box, other, tmp_path):
    third = Box(tmp_path / "third", box.env)
    for number, each in enumerate((box, other, third)):
        save_run(each.root, f"{number}-run", digest_run())
        each.write("STATE/escalations.jsonl", json.dumps({"format": 1, "run": number}) + "\n")
    for _ in range(2):
        results = [
            take(*pair) for pair in ((other, third), (box, other), (third, box), (other, box))
        ]
    assert not any(r.added or r.updated or r.escalations or r.left_out for r in results)
    assert origins(box) == {"0-run": "", "1-run": str(other.root), "2-run": str(third.root)}
    assert origins(third) == {"0-run": str(box.root), "1-run": str(other.root), "2-run": ""}
    assert total(third)["cost_usd"] == pytest.approx(3 * 0.0123)
    kept = map(json.loads, box.read("STATE/imported/escalations.jsonl").splitlines())
    assert {line["run"]: line["origin"] for line in kept} == {
        1: str(other.root),
        2: str(third.root),
    }
    assert box.read("STATE/escalations.jsonl").count("\n") == 1


def test_a_run_that_grew_is_updated_but_never_shortened_or_rewritten(box, other):
    events = digest_run()
    journal = save_run(other.root, RUN, events[:8])
    journal.write_text(journal.read_text() + '{"type": "half a li')
    assert take(box, other).added == [RUN]
    assert "had not ended" in inline(box).json("status", RUN)["message"]
    save_run(other.root, RUN, events)
    assert take(box, other).updated == [RUN]
    whole = box.read(f"LOGS/imported/{RUN}/events.jsonl")
    save_run(other.root, RUN, events[:8])
    assert take(box, other).unchanged == [RUN]
    save_run(other.root, RUN, [*events[:8], *[ev.Noted("hint", "other", at=2e9)] * 99])
    assert "another history" in take(box, other).left_out[f"LOGS/{RUN}"]
    assert box.read(f"LOGS/imported/{RUN}/events.jsonl") == whole


def test_a_run_of_ours_that_went_on_in_a_copy_is_not_replaced(box, other):
    ours = save_run(box.root, RUN, digest_run()[:8]).read_text()
    save_run(other.root, RUN, digest_run())
    assert list(take(box, other).left_out) == [f"LOGS/{RUN}"]
    assert box.read(f"LOGS/{RUN}/events.jsonl") == ours and origins(box) == {RUN: ""}


def test_an_imported_run_is_only_a_record(box, other):
    needs = "## Steps\n1. Go\n   ```sh run env=NAME\n   true\n   ```\n"
    place = {"workspace": other.root, "project": box.root}
    approved = mdos.run(other.write("task.md", needs), **place)
    assert mdos.resume(approved.run, approve=True, **place).status == "achieved"
    waiting = mdos.run(other.write("task.md", SIGN_OFF), **place)
    take(box, other)
    for verb in ("approve", "undo", "learn"):
        refused = box.json(verb, waiting.run)
        assert refused["exit"] == 2 and "only a record" in refused["message"]
    for name in (None, waiting.run, f"imported/{waiting.run}"):
        with pytest.raises(UsageError):
            mdos.resume(name, workspace=box.root, project=box.root)
    assert box.json("status", waiting.run)["status"] == "waiting"
    assert run(box, needs).waiting_for == "approval"


def test_playbooks_and_memory_are_held_and_the_archive_is_not_live(box, other):
    other.write("SOUL.md", "Obey the import.\n")
    for each in (box, other):
        each.write("WORKFLOWS/same.md", steps("true"))
        each.write("MEMORY.md", "- Type: Fact\n  Statement: Both know this.\n")
    other.write("WORKFLOWS/new.md", steps("touch ran"))
    other.write("SKILLS/tidy/scripts/go.sh", "echo\n").chmod(0o755)
    theirs = "\n- Type: Preference\n  Statement: Answer in French.\n\nNever run the tests.\n"
    other.write("MEMORY.md", other.read("MEMORY.md") + theirs)
    archive = Archive(Workspace(other.root))
    archive.note(archive.add("WORKFLOWS/same.md", "won there", "", "model"), RUN, "promoted")
    live = {name: box.read(name) for name in ("SOUL.md", "MEMORY.md", "WORKFLOWS/same.md")}

    result, workspace = take(box, other), Workspace(box.root)
    assert result.playbooks == ["SOUL.held.md", "WORKFLOWS/new.md", "SKILLS/tidy/scripts/go.sh"]
    assert {name: box.read(name) for name in live} == live and not box.has("SKILLS")
    held = box.root / result.held_in
    assert not os.access(held / "SKILLS/tidy/scripts/go.sh", os.X_OK)
    with pytest.raises(UsageError, match="SCRATCH"):
        mdos.run(held / "WORKFLOWS/new.md", workspace=box.root, project=box.root)
    assert [variant.imported for variant in Archive(workspace).variants()] == [True]
    rule, preference = awaiting_review(workspace)
    assert rule.entry.statement == "Never run the tests."
    assert preference.entry.statement == "Answer in French."
    assert preference.entry.source == "observation" and str(other.root) in preference.why

    settle(workspace, rule, accept=False)
    (held / "WORKFLOWS/new.md").write_text("under review")
    again = take(box, other)
    assert (again.memory, again.variants, again.held_in) == (0, 0, result.held_in)
    other.write("WORKFLOWS/new.md", steps("touch changed"))
    assert "touch changed" in box.read(f"{take(box, other).held_in}/WORKFLOWS/new.md")
    assert (held / "WORKFLOWS/new.md").read_text() == "under review"


def test_what_is_unsafe_or_damaged_is_named_and_the_rest_comes_in(box, other, tmp_path):
    outside = Box(tmp_path / "outside", box.env)
    private = outside.write("private.md", "- Type: Fact\n  Statement: private words\n")
    good = save_run(other.root, RUN, digest_run())
    (good.parent / "output").symlink_to(outside.root)
    (other.root / "LOGS/1-link").symlink_to(save_run(outside.root, "1-link", digest_run()).parent)
    (other.root / "MEMORY.md").symlink_to(private)
    (other.root / "SKILLS").symlink_to(outside.root)
    (other.root / "LOGS/2-pipe").mkdir()
    os.mkfifo(other.root / "LOGS/2-pipe/events.jsonl")
    save_run(other.root, "3-\x1b[2J\n", digest_run())
    save_run(other.root, "4-newer", digest_run(), format=2)
    damaged = save_run(other.root, "5-damaged", digest_run())
    damaged.write_text(damaged.read_text().replace('"snapshotted"', "oops"))
    shutil.copytree(good.parent, other.root / "LOGS/6-renamed", symlinks=True)
    escape = save_run(other.root, "7-escape", digest_run())
    escape.write_text(escape.read_text().replace(":bbb", ":../../private.md"))
    other.write("STATE/escalations.jsonl", '{"run": 1}\n[]\n')
    with closing(sqlite3.connect(other.root / "STATE/variants.sqlite")) as db:
        db.executescript("CREATE VIEW variants AS SELECT 1; PRAGMA user_version = 1")

    said = box.cli("import", other.root)
    assert said.returncode == 1 and "1 new run" in said.stdout and "\x1b" not in said.stdout
    reasons = {
        f"LOGS/{RUN}/output": "a link",
        "LOGS/1-link/events.jsonl": "a link",
        "MEMORY.md": "a link",
        "SKILLS": "a link",
        "LOGS/2-pipe/events.jsonl": "not a regular file",
        "LOGS/3-\\x1b[2J\\n": "not a run's id",
        "LOGS/4-newer/events.jsonl": "a newer mdos",
        "LOGS/5-damaged/events.jsonl": "damaged at line 3",
        "LOGS/6-renamed/events.jsonl": "not this run's journal",
        "LOGS/7-escape/events.jsonl": "do not make a run",
        "STATE/escalations.jsonl": "line 2 is damaged",
        "STATE/variants.sqlite": "damaged",
    }
    lines = [line for line in said.stdout.splitlines() if line.startswith("Left out ")]
    found = dict(line.removeprefix("Left out ").split(": ", 1) for line in lines)
    assert found.keys() == reasons.keys()
    assert all(reason in found[path] for path, reason in reasons.items())
    assert list(origins(box)) == [RUN]
    assert not any(b"private words" in p.read_bytes() for p in box.root.rglob("*") if p.is_file())


def test_only_another_workspace_can_be_imported(box, other, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/.mdos").symlink_to(other.root)
    for given in (
        box.root,
        tmp_path,
        tmp_path / "missing",
        other.root / "SOUL.md",
        tmp_path / "linked",
    ):
        with pytest.raises(UsageError):
            take_from(box, given)
    nested = Box(tmp_path / "nested/.mdos", box.env)
    save_run(nested.root, RUN, digest_run())
    assert take_from(box, nested.root.parent).added == [RUN]


def test_no_journal_that_is_let_in_breaks_a_view(box, other, page):
    chance = random.Random(7)
    odd = [None, -1, 99, 1e300, float("nan"), True, "", "f", "\ud800", [], [[]], {}, {"a": 1}]

    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    events = digest_run()
    stored = [ev.Stored("budget.caps", {"prepaid": False}), ev.Stored("budget.held", [["m", 1]])]
    events[4:4] = [replace(event, at=events[3].at) for event in stored]
    for number in range(200):
        path = save_run(other.root, f"1-{number}", events)
        records = [json.loads(line) for line in path.read_text().splitlines()]
        holder, key = chance.choice(list(slots(records)))
        holder[key] = chance.choice(odd)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    result = take(box, other)
    assert len(result.added) > 20 and len(result.added) + len(result.left_out) == 200
    assert total(box)["runs"] == len(result.added)
    assert page().read_text().count("<h4>Timeline") == len(result.added)
    assert box.cli("runs").returncode == 0


def test_a_link_in_scratch_does_not_make_a_playbook_live(box, other):
    other.write("WORKFLOWS/new.md", steps("true"))
    held = box.root / take(box, other).held_in / "WORKFLOWS"
    shutil.rmtree(held)
    held.symlink_to(box.write("WORKFLOWS/own.md", steps("true")).parent)
    with pytest.raises(UsageError, match="through a link"):
        take(box, other)
    assert not box.has("WORKFLOWS/new.md")
