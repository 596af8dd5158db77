"""What the page says."""

import html
import re
import shutil
from dataclasses import replace

import pytest

import mdos
from mdos.core.journal import events as ev
from mdos.system.common import Workspace, user_state
from mdos_plugins.improve.archive import Archive
from support.box import steps
from support.inline import inline
from support.reports import save_run
from support.runs import RUN, digest_run

DAY = 86_400


def words(path, section=None):
    text = path.read_text().partition("</style>")[2]
    if section:
        text = text.partition(f'<section id="{section}">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def run(box, task):
    return mdos.run(box.write("task.md", task), workspace=box.root, project=box.root)


def priced(usd, status="achieved", workflow=""):
    events = [replace(e, cost_usd=usd) if isinstance(e, ev.Spent) else e for e in digest_run()]
    events[0] = replace(events[0], task=replace(events[0].task, workflow=workflow))
    return [*events[:-1], replace(events[-1], status=status)]


def test_an_empty_workspace_says_so_and_bad_targets_are_refused(box):
    made = box.json("report", "--html", "out/report.html")
    assert (made["exit"], made["runs"]) == (0, 0)
    text = words(box.root / "out/report.html")
    assert "No runs yet" in text and "No workflow has been learned" in text and "$" not in text
    for target in ("SOUL.md", "out", "SOUL.md/report.html", "-"):
        assert box.cli("report", "--html", target).returncode == 2
    assert box.read("SOUL.md") == "Be careful.\n"


def test_diffs_come_from_the_snapshot_until_it_is_pruned(box, page):
    box.write("notes.txt", "one\ntwo\n")
    edits = ("sed -i.bak s/two/three/ notes.txt", "printf 'a\\0b' > blob", "seq 500 > long")
    run(box, "---\noutputs: [long]\n---\n" + steps(*edits, "ln -s notes.txt link"))
    box.write("notes.txt", "edited afterwards\n")
    text = words(page())
    assert "notes.txt modified +1 \u22121 @@ -1,2 +1,2 @@ one -two +three" in text
    assert "long output added +500" in text and "301 more lines are left out" in text
    assert "Binary, 3 bytes" in text and "+(a link to notes.txt)" in text
    assert "edited afterwards" not in text
    shutil.rmtree(user_state())
    assert "notes.txt modified Its snapshot was pruned. " in words(page())


def test_no_secret_and_no_env_file_is_shown(box, page, monkeypatch):
    box.write("app/.env", "DB_PASSWORD=old-hunter-22\nREGION=plain-setting\n")
    box.write("given", "in-the-environment-77 ghp_" + "a1" * 15 + "\n")
    box.write("next", "DB_PASSWORD=new-hunter-33\nZONE=other-setting\n")
    monkeypatch.setenv("SERVICE_TOKEN", "in-the-environment-77")
    box.env["SERVICE_TOKEN"] = "in-the-environment-77"
    commands = (
        "cat app/.env",
        "cat app/.e* | tee copy; cut -d= -f2 app/.e* | head -1 > value",
        "cat given > token",
        "cat next > app/.env",
    )
    assert run(box, steps(*commands)).status == "achieved"
    (box.root / "app/.env").unlink()
    text = words(page())
    assert not re.search("hunter|-setting|in-the-environment|ghp_", text)
    assert "app/.env modified The content of a .env file is never shown" in text
    assert "value added +1 \u22120 @@ -0,0 +1 @@ +[redacted by mdos]" in text


def test_spend_agrees_with_costs_and_an_unknown_cost_is_not_free(box, page):
    save_run(box.root, "1-a", priced(None))
    assert "Spend unknown 1 call of unknown cost" in words(page())
    save_run(box.root, "2-b", priced(1.5), later=DAY)
    save_run(box.root, "3-c", priced(0.25, "not-achieved"), later=DAY, parent="2-b")
    box.write("LOGS/4-d/events.jsonl", "rubbish\n\n")
    assert "at least $1.75" in inline(box).cli("costs").stdout.partition("\ntotal")[2]
    text = words(page(), "summary")
    assert "2 of 2 runs achieved" in text and "Spend at least $1.75" in text
    assert "1 run with no readable journal (4-d)" in text


@pytest.mark.parametrize(("days", "unit"), [(59, "day"), (300, "week"), (3000, "month")])
def test_the_charts_keep_to_sixty_bars(box, page, days, unit):
    save_run(box.root, "1-a", priced(1))
    save_run(box.root, "2-b", priced(2), later=days * DAY)
    path = page()
    assert f"Spend by {unit}" in words(path) and path.read_text().count('class="money"') <= 60
    assert ("show the latest 60 months" in words(path)) == (unit == "month")


def test_savings_subtract_what_later_runs_cost(box, page):
    learned = "---\nlearned: {run: '2', task: a, model_calls: 9%s}\n---\n" + steps("true")
    box.write("WORKFLOWS/digest.md", learned % ", cost_usd: 0.50")
    box.write("WORKFLOWS/unpriced.md", learned % "")
    later = [(0, "achieved"), (0, "achieved"), (0.1, "achieved"), (0.2, "not-achieved")]
    for number, (usd, status) in enumerate(later):
        save_run(box.root, f"3-{number}", priced(usd, status, "digest"))
    save_run(box.root, "1-before", priced(7, workflow="digest"))
    save_run(box.root, "4-other", priced(0, workflow="unpriced"))
    text = words(page())
    assert "digest $0.50 3 of 4 $0.30 23 $1.20 unpriced unknown 1 of 1 $0.00 8 unknown" in text
    assert "Saved by learning $1.20 without 1 workflow of unknown cost" in text


def test_lineage_puts_children_under_parents_and_marks_the_live_text(box, page):
    name, archive = "WORKFLOWS/a.md", Archive(Workspace(box.root))
    box.write(name, "third\n")
    root = archive.add(name, "first\n", "", "person")
    child = archive.add(name, "second\n", root, "model")
    sibling = archive.add(name, "fourth\n", root, "model")
    winner = archive.add(name, "third\n", child, "model")
    archive.note(winner, RUN, "promoted", "It won.", {"sealed": 0.9})
    path = page()
    placed = re.findall(r'depth-(\d)">\s*<summary><code>(\w+)', path.read_text())
    assert placed == [("0", root[:8]), ("1", child[:8]), ("2", winner[:8]), ("1", sibling[:8])]
    assert "promoted live by the model" in words(path) and "-second +third" in words(path)
    archive.path.write_text("not a database")
    assert "cannot use the archive" in words(page(), "variants")


def test_no_command_under_need_you_could_reach_another_run(box, page):
    waiting = run(box, "## Steps\n1. Ask\n   ```confirm\n   Ship it?\n   ```\n").run
    assert words(page(), "waiting").endswith(f"Ship it? mdos approve {waiting} mdos deny {waiting}")


def test_waiting_runs_come_first_with_their_commands(box, page):
    events = digest_run()
    waits = next(n for n, event in enumerate(events) if isinstance(event, ev.Ended))
    save_run(box.root, RUN, events[: waits + 1])
    assert f"Approve it. mdos approve {RUN} mdos deny {RUN}" in words(page(), "waiting")


def test_many_runs_are_all_counted_and_the_limits_are_stated(box, page):
    events = digest_run()
    for number in range(2010):
        save_run(box.root, f"1-{number:04}", [events[0], events[-1]], later=number)
    notes = [ev.Noted("warning", f"note {n}", at=events[-1].at) for n in range(500)]
    save_run(box.root, RUN, [events[0], *notes, events[-1]], later=DAY)
    text = words(page(limit=3))
    assert "2,011 of 2,011 runs achieved" in text and text.count("Timeline") == 3
    assert "The latest 3 open in detail, and 2,000 of 2,011 are listed" in text
    assert "401 events left out" in text and "note 499" in text
