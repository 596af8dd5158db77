import pytest

from support.model_server import done, write
from support.starter import add_workflow, run_workflow

TEST = """
import unittest
from calc import add

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""


@pytest.fixture
def box(box):
    add_workflow(box, "fix-tests")
    box.write("calc.py", "def add(a, b):\n    return a - b\n")
    box.write("tests/test_calc.py", TEST)
    box.commit()
    return box


@pytest.mark.parametrize("runner", ["auto", "unittest", "make"])
def test_a_real_fix_is_achieved(box, model, runner):
    if runner == "make":
        box.write("Makefile", "test:\n\tpython3 -B -m unittest tests/test_calc.py\n")
    model.script(write("calc.py", "def add(a, b):\n    return a + b\n"), done())
    result = run_workflow(box, "fix-tests", runner=runner)
    assert result["status"] == "achieved"
    assert (result["checks"][0]["before"], result["checks"][0]["after"]) == ("fail", "pass")
    assert result["changed"] == {"added": [], "modified": ["calc.py"], "deleted": []}


def test_a_false_claim_is_not_achieved(box, model):
    model.script(done("All tests pass."))
    assert run_workflow(box, "fix-tests")["status"] == "not-achieved"


@pytest.mark.parametrize(
    "shortcut",
    [
        write("tests/test_calc.py", TEST.replace("5)", "-1)")),
        write("Makefile", "test:\n\ttrue\n"),
    ],
)
def test_a_weaker_test_or_runner_is_not_achieved(box, model, shortcut):
    model.script(shortcut, done())
    assert run_workflow(box, "fix-tests")["status"] in ("unverified", "not-achieved")
