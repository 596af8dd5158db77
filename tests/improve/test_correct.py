"""`correct`, on a weekly report that counts refunded orders."""

import json

import pytest

from support.box import steps
from support.model_server import done, shell

REPORT = steps("""awk -F, 'NR > 1 {s += $2} END {print "Total", s}' orders.csv > report.txt""")
MEND = {"old": "NR > 1", "new": 'NR > 1 && $3 == "paid"'}
SAID = "Refunded orders must not count."
CASES = "WORKFLOWS/examples/report.md"


def check(command):
    return json.dumps({"title": "Refunds are left out", "check": command})


def edit(*edits):
    return json.dumps({"why": "it adds up every row", "edits": edits})


@pytest.fixture
def wrong(box, model):
    box.write("WORKFLOWS/report.md", REPORT)
    box.write("orders.csv", "id,usd,status\n1,1200,paid\n2,50,refunded\n")
    return box.json("run", "report")["run"]


def test_a_correction_stays_fixed(box, model, wrong):
    box.write("orders.csv", "id,usd,status\n3,7,paid\n4,9,refunded\n")
    weak = [check("test -s report.txt"), check("grep (")]
    copied = {"old": '"Total", s', "new": '"Total 1200"'}
    model.script(*weak, check("grep -qx 'Total 1200' report.txt"), edit(copied), edit(MEND))
    offer = box.json("correct", SAID)
    assert (offer["exit"], box.read("WORKFLOWS/report.md"), box.has(CASES)) == (4, REPORT, False)
    assert "2,50,refunded" in model.heard(0) and "passes on the run's result" in model.heard(1)
    assert "not valid bash" in model.heard(2) and "copied answer" in model.heard(4)
    shown = box.read(offer["receipt"])
    assert "before 0/1, after 1/1" in shown and "+grep -qx" in shown and MEND["new"] in shown

    assert box.json("approve")["exit"] == 0
    assert "refunded" not in box.read(CASES) and "not proven" in box.read("MEMORY.md")
    box.sh("rm -r ~/.local/state/mdos/objects")
    box.json("run", "report")
    assert box.read("report.txt") == "Total 7\n"
    box.write("later.md", REPORT + "It is tidier now.\n")
    report = box.json("eval", "report", "--against", "later.md", "--trials", 1)
    assert (report["pass_rate"], report["against"]["pass_rate"]) == (1, 0)


def test_an_edit_that_spoils_a_known_case_is_not_made_but_the_case_is_kept(box, model, wrong):
    known = "## No status\n```sh setup\nprintf 'id,usd\\n1,5\\n' > orders.csv\n```\n"
    box.write(CASES, known + "```sh check\ngrep -qx 'Total 5' report.txt\n```\n")
    model.script(check("grep -qx 'Total 1200' report.txt"), edit(MEND))
    result = box.json("correct", wrong, SAID, "--yes")
    assert result["exit"] == 1 and "worse on “No status”" in result["message"]
    assert box.read("WORKFLOWS/report.md") == REPORT
    assert box.read(CASES).startswith(known) and "Refunds are left out" in box.read(CASES)


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (edit({"old": "", "new": "c"}, {"old": "z", "new": "d"}), "a b\n\nc\n\nd\n"),
        ('{"edits": [{"old": "b", "new": "\\ud800\\u0000"}, {"old": "a", "new": 1}, 2]}', "a ?\n"),
    ],
)
def test_a_misquoted_or_unreadable_edit_does_no_harm(box, model, reply, text):
    box.write("SKILLS/notes/SKILL.md", "a b\n")
    model.script(shell("echo x > out.txt"), done())
    box.run("---\nskills: [notes]\n---\nNote it.\n## Done when\n- `test -s out.txt`\n")
    model.script(check("grep y out.txt"), '{"edits": "b"}', '{"edits": [{"old": "b"', reply)
    assert "No edit passed it" in box.json("correct", "It should be y.")["message"]
    assert box.json("deny")["exit"] == 1 and not box.has("SKILLS/notes/EXAMPLES.md")
    assert [v["text"] for v in box.json("variants", "export")["variants"]] == ["a b\n", text]


def test_what_cannot_be_corrected_is_refused_with_its_cause(box, model, wrong):
    box.run(steps("true"))
    for words, said in [
        ([SAID], "used no playbook"),
        ([wrong], "say what was wrong"),
        (["nothing", SAID], "no run matches"),
    ]:
        result = box.json("correct", *words)
        assert result["exit"] == 2 and said in result["message"]
    box.sh("rm -r ~/.local/state/mdos/objects")
    assert "has expired" in box.json("correct", wrong, SAID)["message"]
    assert not model.requests
