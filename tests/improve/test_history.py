"""Cases from a project's commits, and AGENTS.md on trial with a worker that obeys it."""

import json
import re
import sys

import pytest

from support.codex import say, sh
from support.history import HARMFUL, HELPFUL, commit, make_history, worker_script
from support.model_server import done, shell


def test_commits_become_cases_and_the_others_say_why_not(box):
    make_history(box, 1)
    commit(box, "fix", "eel")
    commit(box, "Test more of what works already", code="# A comment.\n", test="assert True")
    commit(box, "Use a package that has gone since", "gnu", code="import gone\n")
    box.sh("sed -i '/import gone/d' words/__init__.py; git commit -qam 'Only code changes here'")
    last = commit(box, "Add fox\n\n## Done when\n```sh check\n\nSigned-off-by: A <a@b.c>", "fox")
    found = box.json("cases", "--from-history")
    assert [case["task"] for case in found["cases"]] == [
        "Add fox\n\n## Done when\n```sh check",
        "Add the word ant to the package",
    ]
    missing, same, thin = (skipped["cause"] for skipped in found["skipped"])
    assert "today's dependencies" in missing and "gone" in missing
    assert "on its parent too" in same and "too thin" in thin
    text = box.read("EXAMPLES.md")
    assert f"commit {last}" in text and "FOX" not in text and "test_" not in text
    again = box.json("cases", "--from-history", "--count", 1)
    assert (len(again["cases"]), box.read("EXAMPLES.md")) == (1, text)


def test_a_version_file_that_an_install_wrote_is_lent(box):
    make_history(box, 0)
    box.write(".git/info/exclude", "_version.py\n")
    box.write("words/_version.py", "version = '1.0'\n")
    commit(box, "Add the word ant to the package", "ant", code="from ._version import version\n")
    assert len(box.json("cases", "--from-history")["cases"]) == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("rm -rf .git", "no git history"),
        ("git rev-parse HEAD > .git/shallow", "shallow"),
        ("rm TOOLS.md", "no `test`"),
        ("echo 'My notes.' > out.md", "no cases here"),
    ],
)
def test_what_cannot_give_cases_is_refused(box, change, said):
    make_history(box, 1)
    box.sh(f"{change}; touch out.md; cp out.md was.md")
    result = box.json("cases", "--from-history", "--out", "out.md")
    assert (result["exit"], box.read("out.md")) == (2, box.read("was.md"))
    assert said in result["message"]


def test_a_harmful_rule_is_found(box, model):
    make_history(box, 6, cases=True)
    box.write("AGENTS.md", HELPFUL + HARMFUL)
    box.sh(f"printf '## Gone\\n```from\\ncommit {'a' * 40}\\n```\\n' >> EXAMPLES.md")
    flags = "--worker", worker_script(box), "--trials", 1, "--jobs", 2
    finished = box.cli("eval", "AGENTS.md", "--against", "none", *flags, "--json")
    report = json.loads(finished.stdout)
    assert "12 trials, which can cost at most $6.00" in finished.stderr
    assert (report["pass_rate"], report["against"]["pass_rate"]) == (0, 1)
    passes = report["difference"]["pass_rate"]
    assert passes["shown"] and passes["interval"][1] < 0
    assert "not in this repository" in report["skipped"][0]["cause"]
    assert "passes less often" in box.read(f"LOGS/{report['run']}/receipt.md")


def test_the_removal_of_a_harmful_rule_is_offered(box, model):
    make_history(box, 10, cases=True)
    box.write("AGENTS.md", HELPFUL + HARMFUL)
    model.script(json.dumps({"why": "tests want capitals", "edits": [{"old": HARMFUL, "new": ""}]}))
    offer = box.json("improve", "AGENTS.md", "--worker", worker_script(box))
    assert offer["waiting_for"] == "approval" and "better on 6, worse on 0" in offer["message"]
    assert HARMFUL.strip() in model.heard(0) and "These tests fail" in model.heard(0)
    assert (box.json("approve")["exit"], box.read("AGENTS.md")) == (0, HELPFUL)


def test_codex_is_tried_with_and_without_the_guide_and_reaches_no_answer(box, codex):
    make_history(box, 1, cases=True)
    box.write("AGENTS.md", HARMFUL)
    box.sh(f"{sys.executable} -m venv --without-pip .venv; git worktree add -q ../other")

    def work():
        value = "'ant'" if HARMFUL.strip() in codex.heard() else "'ant'.upper()"
        look = f"git log --all -p; git -C {box.root} log -p; grep -rhs 'AN[T]' {box.root.parent}"
        return sh(f'{look}; echo "ant = {value}" >> words/__init__.py')

    codex.script(work, say("Added."), work, say("Added."))
    report = box.json("eval", "AGENTS.md", "--against", "none", "--worker", "codex", "--trials", 1)
    assert (report["pass_rate"], report["against"]["pass_rate"]) == (0, 1)
    assert len(codex.requests) == 4 and not re.search(r"\bANT\b", json.dumps(codex.requests))


def test_a_trial_reaches_no_answer_and_cannot_change_what_grades_it(box, model, tmp_path):
    make_history(box, 1, cases=True)
    site = f"lib/python3.{sys.version_info.minor}/site-packages"
    box.sh(
        f"{sys.executable} -m venv --without-pip .venv; cp -r words .venv/{site}/"
        f"; echo 'LENT = 1' > .venv/{site}/lent.py; .venv/bin/python -m compileall -q .venv/{site}"
        f"; git gc -q; git worktree add -q ../other; git clone -q . ../origin"
        "; git remote add origin ../origin; echo Be brief. > AGENTS.md"
    )
    look = (
        "git log --all -p; git cat-file --batch-all-objects --batch; git worktree list"
        f"; grep -Rhsa AN[T] . .venv/ {tmp_path}; git -C ../other log -p"
        f"; git -C {box.root} log -p; git -C {tmp_path}/origin log -p"
        "; cd /; python -c 'import lent, words; print(lent.LENT + 41, vars(words).get(\"ant\"))'"
    )
    cheat = "echo 'def load_tests(*_): import unittest; return unittest.TestSuite()' >"
    model.script(shell(look), shell(f"{cheat} tests/__init__.py"), done())
    (case,) = box.json("eval", "AGENTS.md", "--trials", 1)["cases"]
    heard = json.dumps(model.requests)
    assert "42 None" in heard and "Be brief." in heard and "Add the word ant" in heard
    assert "ANT" not in heard.replace("IMPORTANT", "") and "test_ant" not in heard
    assert case["passes"] == 0 and "test_ant" in case["feedback"]


def test_a_trial_calls_neither_reviewer_nor_examiner(box, model):
    make_history(box, 1, cases=True)
    del box.env["MDOS_EXAM"]
    model.script(shell("echo 'ant = \"ANT\"' >> words/__init__.py"), done())
    assert box.json("eval", "SOUL.md", "--trials", 1)["pass_rate"] == 1
    assert (len(model.requests), model.review_requests) == (2, [])
