import json
import sqlite3
from contextlib import closing

import pytest

from mdos.api import Workspace
from mdos_plugins.improve.archive import Archive
from support.box import Box, steps
from support.trials import word_case


@pytest.fixture
def ids(box):
    """SOUL.md has had two promotions."""
    archive, ids = Archive(Workspace(box.root)), [""]
    for text in ("One.\n", "Two'); DROP TABLE variants; --\n", "Three \x1b[31m.\n"):
        ids.append(archive.add("SOUL.md", text, ids[-1], "model"))
        fate = "promoted" if ids[-2] else "incumbent"
        archive.note(ids[-1], "run", fate, scores={"sealed": 0.5}, against=ids[-2])
        box.write("SOUL.md", text)
    return ids[1:]


def imported(box, data):
    return box.json("variants", "import", "-", stdin=json.dumps(data))


def test_list_and_show(box, ids):
    listed = box.json("variants", "list", "soul")["variants"]
    assert [(v["id"], v["live"]) for v in listed] == [(id_, id_ == ids[2]) for id_ in ids]
    assert "promoted, live" in box.cli("variants", "list").stdout
    shown = box.cli("variants", "show", ids[2][:8]).stdout
    assert "-Two" in shown and f"From {ids[1][:8]}, from {ids[0][:8]}" in shown
    assert "\x1b" not in shown
    assert box.cli("variants", "show", ids[2], "--text").stdout == box.read("SOUL.md")
    assert box.json("variants", "show", "nothing")["exit"] == 2


def test_rollback_steps_back_and_keeps_an_edit_by_hand(box, ids):
    box.write("SOUL.md", "Mine.\n")
    displaced = box.json("variants", "rollback", "SOUL.md")["displaced"]
    assert box.read("SOUL.md").startswith("Two")
    assert box.cli("variants", "show", displaced, "--text").stdout == "Mine.\n"
    assert "Source: decision" in box.read("MEMORY.md")
    assert [box.json("variants", "rollback", "soul")["exit"] for _ in range(2)] == [0, 2]
    assert box.read("SOUL.md") == "One.\n"


def test_a_promotion_by_hand_loses_no_edit(box, ids):
    box.write("SOUL.md", "Mine.\n")
    assert [box.json("variants", "promote", ids[0])["exit"] for _ in range(2)] == [0, 2]
    assert box.read("SOUL.md") == "One.\n"
    box.json("variants", "rollback", "soul")
    assert box.read("SOUL.md") == "Mine.\n"


def test_a_workflow_is_rolled_back_if_it_no_longer_parses_and_never_loosened(box):
    archive = Archive(Workspace(box.root))
    texts = ("Old.\n## Done when\n- `test -s a`\n", "New.\n")
    old, new = (archive.add("WORKFLOWS/a.md", text, "", "person") for text in texts)
    archive.note(new, "run", "promoted", against=old)
    box.write("WORKFLOWS/a.md", "New.\n```sh chek\n")
    assert box.json("variants", "rollback", "a")["restored"] == old
    assert "drops the check" in box.json("variants", "promote", new)["message"]
    assert box.read("WORKFLOWS/a.md") == texts[0]


def test_inside_codex_a_change_needs_a_yes(box, ids):
    box.env |= {"CODEX_THREAD_ID": "thread", "MDOS_PROGRAM": "mdos"}
    assert "variants --yes rollback" in box.cli("variants", "rollback", "soul").stderr
    assert "variants --yes promote" in box.cli("variants", "promote", ids[0]).stderr
    assert box.read("SOUL.md").startswith("Three")
    assert box.json("variants", "--yes", "rollback", "soul")["restored"] == ids[1]


def test_an_export_keeps_the_lineage_and_an_import_makes_nothing_live(box, ids, tmp_path):
    other, file = Box(tmp_path / "other", box.env), tmp_path / "variants.json"
    assert [box.json("variants", "export", file)["exit"] for _ in range(2)] == [0, 2]
    assert [b.json("variants", "import", file)["added"] for b in (other, other, box)] == [3, 0, 0]
    assert json.loads(other.cli("variants", "export").stdout) == json.loads(file.read_text())
    shown = other.json("variants", "show", ids[1])
    assert (shown["imported"], shown["scores"], shown["lineage"]) == (
        True,
        {"sealed": 0.5},
        ids[:1],
    )
    assert other.json("variants", "rollback", "soul")["exit"] == 2
    assert other.read("SOUL.md") == "Be careful.\n"
    assert other.json("variants", "import", "-", stdin="{")["exit"] == 2


def test_an_import_adds_up_uses_and_unseals_what_either_side_has_seen(box):
    box.write("WORKFLOWS/w.md", steps("true"))
    cases = "".join(word_case(f"w{n}") for n in range(10))
    box.write("WORKFLOWS/examples/w.md", f"```sh setup\nfalse\n```\n{cases}")
    variants = [f"--variant={box.write(f'{n}.md', steps(f'echo {n}'))}" for n in range(2)]
    box.json("improve", "w", *variants)  # It deals the cases, and stops at their setup.
    data = box.json("variants", "export")
    sealed = [row["mark"] for row in data["roles"] if row["role"] == "sealed"]
    data["roles"] = [{"mark": sealed[0], "role": "reflection"}]
    for test in ("here", "there", "there"):
        imported(box, data | {"uses": [{"mark": m, "test": test, "use": 1} for m in sealed]})
    said = box.json("improve", "w", variants[0])["message"]
    assert "Use 3 of the sealed cases" in said and "a search has seen 5" in said


def test_a_damaged_export_adds_nothing(box, ids, tmp_path):
    other, data = Box(tmp_path / "other", box.env), box.json("variants", "export")
    turn, variant = data["history"][0], data["variants"][0]
    for damaged in [
        data | {"format": 2},
        {key: value for key, value in data.items() if key != "uses"},
        data | {"variants": [variant | {"text": "another"}]},
        data | {"history": [turn | {"note": "\ud800"}]},
        data | {"history": [turn | {"at": float("nan")}]},
        data | {"uses": [{"mark": "m", "test": "t", "use": -1}]},
    ]:
        assert "not an export" in imported(other, damaged)["message"]
    assert not other.has("STATE/variants.sqlite")


def test_a_later_or_damaged_archive_is_refused_and_left_alone(box, ids):
    data = box.json("variants", "export")
    with closing(sqlite3.connect(box.root / "STATE/variants.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "later mdos" in box.json("variants", "list")["message"]
    box.write("STATE/variants.sqlite", "not a database" * 20)
    assert "cannot use the archive" in imported(box, data)["message"]
    assert box.read("STATE/variants.sqlite").startswith("not a database")
