"""A model may correct a check of its own that could never have passed."""

import pytest

from support.model_server import done, plan, review, shell, write

TYPO, RIGHT = "grep -qx 42 answr.txt", "grep -qx 42 answer.txt"
WORK = [write("answer.txt", "42\n"), done()]


def checks(result):
    return [(check["command"], check["before"], check["after"]) for check in result["checks"]]


def test_a_mistyped_check_is_replaced_and_the_reviewer_is_told(box, model):
    box.write("answer.txt", "41\n")
    sound = "! grep -q 41 answer.txt"
    model.script(plan(TYPO, sound), WORK, [plan(RIGHT), done()], reviews=[review()])
    result = box.json("run", "Make the answer 42.")
    assert (result["status"], result["proven"]) == ("achieved", True), result["message"]
    assert checks(result) == [(sound, "fail", "pass"), (RIGHT, "fail", "pass")]
    assert "if your own check is mistyped" in model.heard()
    assert TYPO in str(model.review_requests)
    assert f"replaced its own check, which failed: {TYPO}" in box.read(result["receipt"])


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (TYPO, "test -s answer.txt", "does not fail on the files as they were"),
        (TYPO, "no-such-program answer.txt", "could not run"),
        ("python -m unittest test_answer", RIGHT, "whose tests ran and failed"),
    ],
    ids=["passes-before", "cannot-run", "tests-failed"],
)
def test_no_other_check_is_replaced(box, model, first, second, said):
    box.write("answer.txt", "41\n")
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): self.fail()\n"
    box.write("test_answer.py", test)
    model.script(plan(first), WORK, plan(second))
    result = box.json("run", "Make the answer 42.")
    assert (result["status"], checks(result)) == ("not-achieved", [(first, "fail", "fail")])
    assert said in model.heard()


def test_a_persons_check_is_never_replaced(box, model):
    model.script(WORK, plan(RIGHT))
    result = box.json("run", "Make the answer 42.", "--check", TYPO)
    assert (result["status"], checks(result)) == ("not-achieved", [(TYPO, "fail", "fail")])
    assert "fixed once work has begun" in model.heard()


def test_the_new_check_needs_approval_like_any_other(box, model):
    box.write("TOOLS.md", "## Rules\n| Command | Decision | Why |\n|-|-|-|\n| `cmp` | ask | x |\n")
    box.write("wanted.txt", "42\n")
    work = [shell("cp wanted.txt answer.txt"), done()]
    corrected = [plan("cmp wanted.txt answer.txt"), done()]
    model.script(plan(TYPO), work, corrected, reviews=[review()])
    result = box.json("run", "Make the answer 42.")
    assert result["waiting_for"] == "approval"
    while result["status"] == "waiting":
        result = box.json("approve")
    assert result["status"] == "achieved", result["message"]
