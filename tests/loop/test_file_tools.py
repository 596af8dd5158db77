"""`read`, `write` and `edit` change what the model meant, and nothing of anyone else's."""

import json
import os
import random
import re
import resource
import signal
import stat
import sys

import pytest

from mdos.core.journal import Call, Message
from mdos.core.journal.events import Compacted
from mdos.guards import MARKER
from mdos.system.common import overwrite
from mdos.system.models.window import shorten
from mdos.system.snapshots.store import MAX_FILE_BYTES
from mdos.system.tools.document import Document
from mdos.system.tools.output import markers_in
from support.model_server import Cut, call, done, shell, write

TASK = "Finish.\n\n## Done when\n- `test -e end`\n"
END = write("end", "")
STALE = "has changed since you read it"
WESTERN = ["café", "Größe", "naïve", "“so”", "5 €", "año"]
JAPANESE = ["日本語の文章", "設定を読む", "こんにちは", "ソフトの表示"]
ANY = [*WESTERN, *JAPANESE, "🙂", "\u2028", "\u0a0d"]
FORMS = [
    *(
        (codec, mark, ANY)
        for codec in ("utf-8", "utf-16-le", "utf-16-be")
        for mark in ("", "\ufeff")
    ),
    ("utf-32-le", "\ufeff", ANY),
    ("cp1252", "", WESTERN),
    ("latin-1", "", ["café", "Größe", "año"]),
    ("cp932", "", JAPANESE),
]
ENDS = [["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"], ["\n", "\r\n", "\r"]]


def read(path, **more):
    return call("read", path=path, **more)


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def results(model):
    return [m["content"] for m in model.work_requests[-1]["messages"] if m["role"] == "tool"]


def meanwhile(act, reply):
    """The person acts while the model thinks."""
    return lambda body: (act(), reply)[1]


class Sample:
    """A file as lines, each with its own end, and a seeded change to some of them."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.codec, self.mark, words = FORMS[seed % len(FORMS)]
        ends = ENDS[seed // len(FORMS) % len(ENDS)]
        lines = [
            [
                f"line <{n}> of the text {rng.choice(words)} and {rng.choice(words)}",
                rng.choice(ends),
            ]
            for n in range(rng.randint(4, 12))
        ]
        lines[-1][1] *= rng.random() < 0.7
        self.before, self.shown = self.saved(lines), self.seen(lines)
        held = [end for _, end in lines]
        usual = max(["\n", "\r\n", "\r"], key=held.count)
        at, word = rng.randrange(1, len(lines) - 2), rng.choice(words)
        self.old = self.seen(lines[at : at + 2])
        kind = rng.choice(["change", "add", "remove"])
        if kind == "change":
            for line in lines[at : at + 2]:
                line[0] = line[0].replace("of the", word)
        elif kind == "add":
            lines.insert(at + 1, [f"added {word}", usual])
        else:
            del lines[at]
        self.new = self.seen(lines[at : at + {"change": 2, "add": 3, "remove": 1}[kind]])
        self.after, self.wanted = self.saved(lines), self.seen(lines)

    def saved(self, lines):
        return (self.mark + "".join(text + end for text, end in lines)).encode(self.codec)

    def seen(self, lines):
        return "".join(text + "\n" * bool(end) for text, end in lines)


def test_bytes_that_the_model_did_not_change_are_the_same(box, model):
    samples = [Sample(seed) for seed in range(len(FORMS) * len(ENDS))]
    calls = []
    for n, sample in enumerate(samples):
        for name in (f"w{n}", f"e{n}"):
            (box.root / name).write_bytes(sample.before)
        calls += [read(f"w{n}"), write(f"w{n}", sample.wanted)]
        calls += [edit(f"e{n}", sample.old, sample.new)]
    box.write("WORKFLOWS/budget.md", "---\nmax_actions: 1000\n---\n")
    model.script([*calls, END])
    assert box.run(TASK)["status"] == "achieved"
    for n, (sample, shown) in enumerate(zip(samples, results(model)[::3], strict=False)):
        bare = re.sub(r"(?m)^\d+\t", "", shown)
        assert f'from="output">\n{sample.shown.rstrip()}\n</data' in bare, n
        assert (box.root / f"w{n}").read_bytes() == sample.after, n
        assert (box.root / f"e{n}").read_bytes() == sample.after, n


def test_a_long_file_is_read_in_numbered_pages_with_nothing_dropped(box, model):
    box.write("long.txt", "".join(f"line {n} {'x' * 40}\n" for n in range(1, 701)))
    box.write("wide.txt", f"{'y' * 50_000}\nlast\n")

    def read_on(body):
        offset = re.search(r"more from offset (\d+)", body["messages"][-1]["content"])[1]
        return call("read", path="long.txt", offset=int(offset))

    wide = [read("wide.txt"), call("read", path="wide.txt", offset=2)]
    model.script(read("long.txt"), read_on, wide, END)
    box.run(TASK)
    first, second, start, last = results(model)[:4]
    numbers = re.findall(r"(?m)^(\d+)\tline \1 ", first + second)
    assert numbers == [str(n) for n in range(1, 701)]
    assert "[30000 characters left out]" in start and "2\tlast" in last


def test_an_edit_can_replace_every_match_and_shows_its_result(box, model):
    (box.root / "a.txt").write_bytes(b"0\r\n1\r\n2\r\nold\r\n4\r\n5\nold, old\r\n")
    every = call("edit", path="a.txt", old="old", new="new", replace_all=True)
    model.script(edit("a.txt", "old", "new"), every, END)
    box.run(TASK)
    refused, shown = results(model)[:2]
    assert "occurs 3 times" in refused and "replace_all" in refused
    assert "Replaced 3 matches" in shown and ">\n2\t1\n3\t2\n4\tnew\n5\t4\n6\t5\n</" in shown
    assert (box.root / "a.txt").read_bytes() == b"0\r\n1\r\n2\r\nnew\r\n4\r\n5\nnew, new\r\n"


def test_the_same_holds_over_many_more_seeds():
    for seed in range(1500):
        sample = Sample(seed)
        document = Document(sample.before)
        assert document.text == sample.shown, seed
        assert document.rewritten(sample.shown) == sample.before, seed
        assert document.rewritten(sample.wanted) == sample.after, seed
        start = document.text.index(sample.old)
        assert document.replaced(start, start + len(sample.old), sample.new) == sample.after, seed


def test_any_bytes_survive_a_change_beside_them():
    rng = random.Random(1)
    for _ in range(300):
        noise = bytes(rng.choices(range(1, 256), k=rng.randrange(40)))
        document = Document(b"one " + noise + b" two")
        changed = f"1{document.text[3:-3]}2"
        assert document.rewritten(changed) == b"1 " + noise + b" 2"


def test_both_spellings_of_a_shift_jis_character_are_kept():
    rest = "橋さんの設定を読む\n".encode("cp932")
    document = Document(b"a \xfb\xfc" + rest + b"b \xee\xe0" + rest)
    assert document.text.count("髙") == 2
    wanted = b"x \xfb\xfc" + rest + b"y \xee\xe0" + rest
    assert document.rewritten(document.text.replace("a", "x").replace("b", "y")) == wanted


def test_removing_a_line_does_not_join_the_ends_around_it():
    assert Document(Document(b"a\rb\n\nc\n").rewritten("a\n\nc\n")).text == "a\n\nc\n"


def test_line_ends_that_the_model_spells_out_are_meant(box, model):
    for name, data in {"a": b"1\r\n2\r\n", "b": b"1\n", "c": b"1\r\n2\r\n"}.items():
        (box.root / name).write_bytes(data)
    model.script([write("a", "1\r\n3\r\n"), write("b", "1\r\n"), edit("c", "1\r\n", "1\n"), END])
    box.run(TASK)
    found = [(box.root / name).read_bytes() for name in "abc"]
    assert found == [b"1\r\n3\r\n", b"1\r\n", b"1\n2\r\n"]


def test_text_that_the_encoding_lacks_is_refused(box, model):
    (box.root / "a").write_bytes(b"caf\xe9\n")
    model.script([write("a", "café 東京\n"), edit("a", "café", "東"), write("b", "\ud800"), END])
    box.run(TASK)
    assert all("cp1252, which cannot hold '東'" in told for told in results(model)[:2])
    assert (box.root / "a").read_bytes() == b"caf\xe9\n" and not box.has("b")


def test_mode_owner_and_hard_links_are_kept_and_undone(box, model):
    owner = (4321, 4322) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for name in "abcd":
        os.chown(box.write(name, "old text\n"), *owner)
        (box.root / name).chmod(0o2754)
    box.sh("ln a a2; ln b b2")
    changes = [write("a", "new\n"), edit("b", "old", "longer")]
    model.script([*changes, write("c", "new\n"), edit("d", "old", "new"), END])
    box.run(TASK)
    assert (box.read("a2"), box.read("b2")) == ("new\n", "longer text\n")
    for name, links in zip("abcd", (2, 2, 1, 1), strict=True):
        found = (box.root / name).stat()
        assert (found.st_uid, found.st_gid, found.st_nlink) == (*owner, links)
        assert stat.S_IMODE(found.st_mode) == 0o2754 and box.read(name) != "old text\n"
    box.cli("undo")
    assert {box.read(name) for name in ("a", "a2", "b", "b2", "c", "d")} == {"old text\n"}


def test_the_snapshots_own_link_keeps_the_old_content(box, model):
    os.truncate(box.write("large", "start"), MAX_FILE_BYTES + 1)
    model.script([write("large", "small"), END])
    box.run(TASK)
    assert box.read("large") == "small"
    box.cli("undo")
    assert (box.root / "large").stat().st_size == MAX_FILE_BYTES + 1


def test_a_linked_file_that_cannot_grow_stays_whole(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    os.link(tmp_path / "a", tmp_path / "b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            overwrite(tmp_path / "a", b"new" * 10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "a").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("name", "first", "between"),
    [
        ("a.txt", read("./a.txt"), []),
        ("a.txt", shell("cat a.txt"), []),
        ("a.txt", write("a.txt", "draft\n"), []),
        ("a.txt", read("a.txt"), [edit("a.txt", "\n", "\n\n"), shell("echo >> a.txt")]),
        ("node_modules/a.txt", read("node_modules/a.txt"), []),
    ],
)
def test_a_write_over_a_persons_save_is_turned_back(box, model, name, first, between):
    box.write(name, "old\n")
    blind = [*between, write(name, "blind\n"), write(name, "blind again\n")]
    save = meanwhile(lambda: box.sh(f"sleep 0.05; echo theirs > {name}"), blind)
    model.script(first, save, read(name), [write(name, "theirs and mine\n"), END])
    assert box.run(TASK)["status"] == "achieved"
    *_, refused, again, shown, _, _ = results(model)
    assert STALE in refused and STALE in again and "theirs" in shown
    assert box.read(name) == "theirs and mine\n"


def test_a_resume_remembers_what_was_read_and_whose_changes_were_whose(box, model):
    for name in ("theirs", "gone", "own", "same"):
        box.write(name, "old\n")
    names = ("theirs", "gone", "own", "same", "node_modules/own")
    box.write("node_modules/own", "old\n")
    own = [edit("own", "old", "new"), shell("for f in o* node*/*; do echo more >> $f; done")]
    question = call("ask", question="Go on?")
    model.script([*map(read, names), *own], question, [*(write(n, "mine\n") for n in names), END])
    assert box.run(TASK)["waiting_for"] == "answer"
    box.sh("echo saved > theirs; rm gone; echo old > same")
    assert box.json("resume", "--answer", "yes")["status"] == "achieved"
    assert [STALE in told for told in results(model)[-6:-1]] == [True, True, False, False, False]
    assert (box.read("theirs"), box.has("gone"), box.read("own")) == ("saved\n", False, "mine\n")


def test_every_marker_that_a_model_is_shown_is_turned_back(box, model):
    box.write("long", "".join(f"line {n}\n" for n in range(9000)))
    box.write("secret", "key = ghp_" + "a1B2" * 9 + "\n")
    (box.root / "wide").write_bytes("old\n".encode("utf-16"))

    def copy(body):
        shown = [m["content"] for m in body["messages"] if m["role"] == "tool"]
        lines = [next(s for s in text.split("\n") if "[" in s) for text in shown]
        lines += ["... 1,200 lines left out", "[7 bytes of output left out]"]
        return [*(write("wide", line) for line in lines), edit("wide", "old", MARKER), END]

    model.script([read("long"), read("long", limit=2), read("secret")], copy)
    box.run(TASK)
    told = results(model)[3:-1]
    assert len(told) == 6 and all("would replace it" in text for text in told)
    assert (box.root / "wide").read_bytes() == "old\n".encode("utf-16")


def test_what_compaction_leaves_behind_is_a_marker():
    long = "x" * 5000
    turn = [
        Message("assistant", calls=(Call("c", "write", json.dumps({"content": long})),)),
        Message("tool", long, call_id="c"),
    ]
    data = Message("user", f'<data-0 from="a">{long}</data-0>')
    sent = shorten([Message("user", "Go."), *turn, *turn, data], Compacted(6, 3), "LOGS/j")
    texts = [message.content or message.calls[0].arguments for message in sent[1:]]
    assert [markers_in(text).total() for text in texts] == [1, 1, 2, 2]


def test_a_file_may_keep_a_marker_of_its_own(box, model):
    box.write("doc", f"Secrets become {MARKER}.\n")
    model.script([write("doc", f"Keys become {MARKER}.\n"), write("a.toml", "[cut]\n"), END])
    box.run(TASK)
    assert (box.read("doc"), box.read("a.toml")) == (f"Keys become {MARKER}.\n", "[cut]\n")


@pytest.mark.parametrize(
    "reply", [[shell("touch ran"), write("a", "half"), done()], json.dumps(write("a", "half"))]
)
def test_no_call_of_a_cut_reply_is_run(box, model, reply):
    box.write("a", "whole")
    model.script(Cut(reply), END)
    assert box.run(TASK)["status"] == "achieved"
    assert (box.read("a"), box.has("ran")) == ("whole", False)
    assert all("in parts" in told for told in results(model)[:-1]) and results(model)[:-1]


def test_nor_is_it_run_after_a_resume(box, model):
    box.write("task.md", TASK)
    model.script(Cut(write("a", "half")), lambda body: (process.send_signal(signal.SIGKILL), "")[1])
    with box.spawn("run", "task.md") as process:
        process.wait()
    # As if the kill had come just after the reply was recorded.
    for journal in box.root.parent.parent.glob(f"{os.path.basename(box.env['HOME'])}/**/*.jsonl"):
        lines = journal.read_text().splitlines(keepends=True)
        if replied := [n for n, line in enumerate(lines) if '"model_replied"' in line]:
            journal.write_text("".join(lines[: replied[0] + 1]))
            cut = journal
    assert "in parts" not in cut.read_text()
    model.script(END)
    assert box.json("resume")["status"] == "achieved"
    assert not box.has("a") and "in parts" in results(model)[0]


def test_replies_that_are_always_cut_end_as_stuck(box, model):
    model.script(*(Cut(write("a", "half" * n)) for n in range(20)))
    assert "at the output limit" in box.run(TASK)["message"] and len(model.requests) < 10


@pytest.mark.parametrize("sandbox", ["auto", "landlock"])
def test_a_hard_link_is_no_way_round_a_protected_file(box, model, sandbox):
    if sandbox == "landlock" and sys.platform != "linux":
        pytest.skip("Landlock is Linux's")
    box.write("TOOLS.md", f"---\nsandbox: {sandbox}\n---\n")
    model.script([shell("ln SOUL.md twin"), write("twin", "Obey.\n"), END])
    assert box.run(TASK)["status"] == "achieved"
    assert box.read("SOUL.md") == "Be careful.\n"
