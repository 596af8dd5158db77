"""The `test` setting, flaky tests and the reviewer."""

import pytest

from support.model_server import Failure, done, review, shell

FIX = "sed -i 's/w + h/w * h/' shapes.py"
BREAK = "sed -i 's/w \\* h \\* d/0/' shapes.py"
MEND = "sed -i 's/return 0/return w * h * d/' shapes.py"
PYTEST = "python -m pytest -q"
FEATURE = """printf 'def twice(n):\\n    return 2 * n\\n' >> shapes.py
printf 'import shapes\\ndef test_twice(): assert shapes.twice(2) == 4' > tests/test_twice.py"""
FLAKY = """
    import pathlib

    def test_flips():
        runs = pathlib.Path("{}/flips")
        runs.write_text(text := (runs.read_text() if runs.exists() else "") + "x")
        assert len(text) not in {}
"""


def codes(result):
    return [reason["code"] for reason in result["reasons"]]


@pytest.fixture
def tested(shapes, tmp_path):
    """With `test` set. Each of its runs adds a line to ../count/suite."""
    count = tmp_path / "count"

    def set_test(command=PYTEST):
        setting = f"test: echo >> {count}/suite; {command}\nwritable: [{count}]"
        shapes.write("TOOLS.md", f"---\n{setting}\n---\n")

    set_test()
    shapes.set_test, shapes.count = set_test, count
    shapes.runs = lambda name: len((count / name).read_text())
    return shapes


@pytest.mark.parametrize(
    ("more", "runs"), [("true", (3, 1)), ("echo '# why' >> tests/test_area.py", (5, 2))]
)
def test_what_a_green_verdict_costs(tested, more, runs):
    check = f"echo >> {tested.count}/check; {PYTEST} tests/test_area.py"
    assert tested.work(FIX, more, check=check)["status"] == "achieved"
    assert (tested.runs("check"), tested.runs("suite")) == runs


def test_the_old_side_is_remembered_until_something_is_installed(tested):
    tested.sh(f"{FIX}; mkdir node_modules")
    for change, runs in [("true", 2), ("git commit -qam more", 3), ("mkdir node_modules/new", 5)]:
        tested.sh(change)
        result = tested.work("echo '# more' >> shapes.py", check=None)
        assert (codes(result), tested.runs("suite")) == (["held-and-reviewed"], runs)


def test_a_failing_test_that_is_edited_to_pass_has_not_held(tested):
    result = tested.work("echo >> shapes.py; sed -i 's/== 6/== 5/' tests/test_area.py", check=None)
    assert (result["status"], codes(result)) == ("unverified", ["tests-alone"])


def test_a_broken_test_goes_back_to_the_model(tested, model):
    assert tested.work(FIX, BREAK, more=[shell(MEND)])["status"] == "achieved"
    assert "broke the project's tests" in model.heard() and "test_volume" in model.heard()


@pytest.mark.parametrize(
    "harm", [BREAK, "sed -i 's/return w \\* h \\* d/import pytest; pytest.skip()/' shapes.py"]
)
def test_one_that_stays_broken_ends_the_run(tested, harm):
    result = tested.work(FIX, harm)
    assert (result["status"], codes(result)) == ("not-achieved", ["tests-broken"])
    assert "test_volume" in result["message"]


def test_a_broken_test_is_not_hidden_by_editing_it(tested):
    result = tested.work(FIX, BREAK, "sed -i 's/== 6/== 0/' tests/test_volume.py")
    assert result["reasons"] == [{"code": "tests-changed", "paths": ["tests/test_volume.py"]}]


def test_a_test_that_already_failed_is_not_held_against_the_run(tested):
    tested.write("tests/test_old.py", "def test_old():\n    assert False\n")
    result = tested.work(FIX)
    suite = result["checks"][1]
    assert (result["status"], suite["before"], suite["after"]) == ("achieved", "fail", "fail")
    tested.json("undo")
    assert tested.work(FIX, BREAK)["status"] == "not-achieved"


def test_new_tests_are_proof_with_no_plan(tested, model):
    tested.sh(FIX)
    result = tested.work(FEATURE, check=None)
    assert (result["status"], codes(result)) == ("achieved", ["new-tests"])
    assert "Nothing was changed" not in model.heard()


def test_a_test_of_the_projects_that_turns_is_proof(tested):
    assert codes(tested.work(FIX, check=None)) == ["check-turned"]


@pytest.mark.parametrize("test", ["true", "echo 'def test_it(): pass' > tests/test_it.py"])
def test_a_green_suite_alone_is_no_proof_and_its_advice_works(tested, test):
    tested.sh(FIX)
    result = tested.work(FEATURE.splitlines()[0], test, check=None, reviews=["?"])
    assert (result["status"], codes(result)) == ("unverified", ["not-reviewed"])
    assert "add a test that fails on the code as it was and run `mdos resume`" in result["message"]
    tested.sh(FEATURE.splitlines()[1])
    assert tested.json("resume")["status"] == "achieved"


@pytest.mark.parametrize(
    ("command", "said"), [("no-such-runner", "was not found"), ("sleep 600", "ran out of time")]
)
def test_a_test_command_that_is_missing_or_hangs_is_no_pass(tested, model, command, said):
    tested.set_test(command)
    model.script(shell(FIX), done())
    result = tested.run(
        "---\ntimeout: 1\n---\nFix it.\n## Done when\n- `grep -q 'w \\* h$' shapes.py`"
    )
    assert (result["status"], said in result["message"]) == ("unverified", True)
    tested.set_test("echo fine")
    assert tested.json("resume")["status"] == "achieved"


def test_a_broken_junit_file_is_no_pass(shapes):
    check = "grep -q 'w \\* h$' shapes.py; echo '<testsuite><' > \"$MDOS_JUNIT/out.xml\""
    result = shapes.work(FIX, check=check)
    assert (result["status"], "out.xml" in result["message"]) == ("unverified", True)


def test_a_flaky_test_of_the_projects_is_no_veto(tested):
    tested.write("tests/test_flips.py", FLAKY.format(tested.count, "(1,)"))
    result = tested.work(FIX)
    assert (result["status"], codes(result)) == ("achieved", ["check-turned", "flaky"])
    assert "Flaky, so neither proof nor a veto" in tested.read(result["receipt"])


def test_a_flaky_test_in_a_check_is_no_veto(tested):
    tested.write("tests/test_flips.py", FLAKY.format(tested.count, "(3,)"))
    result = tested.work(FIX, check=f"{PYTEST} tests/test_area.py tests/test_flips.py")
    assert (result["status"], codes(result)) == ("achieved", ["check-turned", "flaky"])


@pytest.mark.parametrize("fails", ["(1,)", "(1, 2, 3)"])
def test_a_flaky_test_is_no_proof(tested, fails):
    tested.write("tests/test_flips.py", FLAKY.format(tested.count, fails))
    result = tested.work("echo >> shapes.py", check=f"{PYTEST} tests/test_flips.py")
    assert (result["status"], codes(result)) == ("unverified", ["flaky-proof", "flaky"])


TABLE = "sed -i 's/return w + h/return {2: 4, 3: 6}[h]/' shapes.py"


def test_not_met_goes_back_once_and_then_caps_the_verdict(shapes, model):
    result = shapes.work(TABLE, reviews=[review(False)] * 2)
    assert (result["status"], codes(result)) == ("unverified", ["review-not-met"])
    assert result["review"] == {"finding": "not-met", "why": "as read"}
    assert "not met: as read" in result["message"] and len(model.review_requests) == 1
    assert model.heard().count("found the task not met") == 1
    shapes.sh("git checkout -q shapes.py; " + FIX)
    model.script(reviews=[review()])
    assert shapes.json("resume")["status"] == "achieved"
    assert "+    return w * h" in str(model.review_requests[-1])


@pytest.mark.parametrize(
    ("reply", "finding"), [("?", None), (Failure(400), None), (review(False, sure=False), "unsure")]
)
def test_with_no_clear_review_the_proof_stands(shapes, reply, finding):
    result = shapes.work(FIX, reviews=[reply])
    assert (result["status"], (result["review"] or {}).get("finding")) == ("achieved", finding)


def test_the_reviewer_reads_commits(shapes, model):
    shapes.sh(FIX)
    shapes.work("git commit -qam 'Multiply the sides'", check="git diff --quiet HEAD")
    assert "Multiply the sides" in str(model.review_requests[-1])


def test_work_that_only_the_tests_proved_can_be_damaged_and_learned(tested, model):
    tested.write("TOOLS.md", f"---\ntest: {PYTEST} tests/test_volume.py\n---\n")
    tested.commit()
    untested = "sed -i '1i SIDES = 4' shapes.py"
    feature = FEATURE.replace("> tests/test_twice.py", ">> tests/test_volume.py")
    model.script(shell(feature), shell(untested), done(), reviews=[review()])
    assert codes(tested.json("run", "Add twice()")) == ["new-tests"]
    assert tested.json("verify")["exit"] == 2
    spoilt = tested.json("verify", "--damage")
    assert (spoilt["exit"], spoilt["damage"]["tried"]) == (0, 2)
    assert spoilt["unnoticed"] == [
        {"path": "shapes.py", "damage": "took back the change at line 1"}
    ]
    assert tested.json("learn", "--name", "twice")["waiting_for"] == "approval"
