"""What `test` did not show is never reported as fine, and what it did show goes back whole."""

import json

import pytest

from support.model_server import done, review, shell

FIX = "sed -i 's/w + h/w * h/' shapes.py"
BREAK = "sed -i 's/w \\* h \\* d/0/' shapes.py"
FIXED = "grep -q 'w \\* h$' shapes.py"
PYTEST = "python -m pytest -q"
OLD_FAILURE = "def test_old():\n    assert 'known' == 'failure'\n"
# Prints the lines of points.txt as tape would: `ok` or `no`, then a name.
TAPE = """
    number=0
    echo 'TAP version 13'
    while read -r word name; do
      if [ "$word" = '#' ]; then echo "# $name"; continue; fi
      number=$((number + 1))
      if [ "$word" = ok ]; then echo "ok $number $name"; continue; fi
      printf 'not ok %s %s\\n  ---\\n    actual: %s\\n  ...\\n' "$number" "$name" "$word"
      failed=1
    done < points.txt
    printf '1..%s\\n# pass  %s\\n' "$number" "$(grep -c ^ok points.txt)"
    exit "${failed:-0}"
"""


def codes(result):
    return [reason["code"] for reason in result["reasons"]]


@pytest.fixture
def judge(shapes):
    """Commits the project with `test` set, makes a change, and judges it."""

    def verdict(test, change, *arguments):
        shapes.write("TOOLS.md", f"---\ntest: {json.dumps(test)}\n---\n")
        shapes.commit()
        shapes.sh(change)
        result = shapes.json("verify", "Mend it", "--base", "HEAD", *arguments)
        return result | {"page": shapes.read(result["receipt"])}

    return verdict


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("no-such-runner", "`no-such-runner` was not found"),
        ("true", "it printed nothing"),
        ("exit 7", "exited with 7 and no report of its tests: it printed nothing"),
        (f"{PYTEST} -k nothing", "no test ran"),
        ("echo '<testsuite><' > $MDOS_JUNIT/out.xml", "cannot read the test report"),
        (f"python -c 'import absent' && {PYTEST}", "No module named 'absent'"),
    ],
)
def test_a_suite_that_did_not_run_caps_the_verdict_and_says_why(judge, test, cause):
    result = judge(test, f"{FIX}; {BREAK}", "--check", FIXED)
    assert (result["status"], codes(result)) == ("unverified", ["suite-not-run"])
    assert cause in result["message"]


def test_a_script_that_passes_in_silence_is_not_said_to_have_run_tests(shapes, judge):
    shapes.write("check.py", "import shapes\nassert shapes.volume(1, 2, 3) == 6\n")
    result = judge("python check.py", FIX, "--check", FIXED)
    assert result["status"] == "achieved" and "no test is known to have run" in result["message"]


@pytest.mark.parametrize("flags", ["", " -x"])
def test_a_file_that_cannot_load_does_not_stop_the_others(shapes, judge, flags):
    shapes.write("tests/test_absent.py", "import absent\n")
    assert codes(judge(PYTEST + flags, BREAK)) == ["tests-broken"]


def test_the_verdict_names_what_did_not_load_and_what_still_fails(shapes, judge):
    shapes.write("tests/test_absent.py", "import absent\n")
    shapes.write("tests/test_old.py", OLD_FAILURE)
    result = judge(PYTEST, FIX)
    assert result["status"] == "achieved"
    assert "ran 4 tests, of which 1 failed" in result["message"]
    assert "their tests did not run: tests/test_absent.py" in result["message"]


AREA, VOLUME = f"{PYTEST} tests/test_area.py", f"{PYTEST} tests/test_volume.py"


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        (f"{AREA} && {VOLUME}", "suite-not-run"),
        ("make test", "suite-not-run"),
        ([AREA, VOLUME], "tests-broken"),
        (f"{PYTEST} && echo more tests", "tests-broken"),
    ],
)
def test_one_test_already_fails_and_the_work_breaks_another(shapes, judge, test, reason):
    shapes.write("Makefile", f"test:\n\t{AREA}\n\t{VOLUME}\n")
    assert codes(judge(test, BREAK)) == [reason]


def test_a_chain_that_reached_its_last_command_is_read(judge):
    result = judge(f"cd tests && cd .. && {VOLUME} && {AREA}", "echo '# why' >> shapes.py")
    assert codes(result) == ["not-reviewed"] and "none anew" in result["message"]


def test_a_suite_that_no_longer_loads_was_broken_by_the_work(judge):
    result = judge(f"python shapes.py && {PYTEST}", "echo 'import absent' >> shapes.py")
    assert codes(result) == ["tests-broken"] and "absent" in result["page"]


def test_a_test_that_fails_once_on_the_old_code_is_no_proof(shapes, judge, tmp_path):
    (count := tmp_path / "count").mkdir()
    shapes.env["MDOS_WRITABLE"] = str(count)
    shapes.write(
        "tests/test_chance.py",
        f"""
        import os, tempfile
        def test_chance():
            tempfile.mkstemp(dir="{count}")
            assert len(os.listdir("{count}")) != 2
        """,
    )
    result = judge(f"{PYTEST} tests/test_chance.py", "echo Hello > README.md")
    assert (result["status"], codes(result)) == ("unverified", ["flaky-proof", "flaky"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [("1i ok should be equal", "not-reviewed"), ("3s/ok/no/", "tests-broken")],
)
def test_assertions_that_share_a_name_are_compared_by_count(shapes, judge, change, reason):
    shapes.write("tape.sh", TAPE)
    shapes.write("points.txt", "no should be equal\n" * 2 + "ok should be equal\n")
    assert codes(judge("bash tape.sh", f"sed -i '{change}' points.txt")) == [reason]


def test_a_subtest_that_joins_failing_ones_was_broken(shapes, judge):
    shapes.write(
        "test_sides.py",
        """
        import unittest, shapes
        class Sides(unittest.TestCase):
            def test_both(self):
                for found in (shapes.area(2, 3), shapes.volume(1, 2, 3)):
                    with self.subTest():
                        self.assertEqual(found, 6)
        """,
    )
    assert codes(judge("python -m unittest test_sides", BREAK)) == ["tests-broken"]


def test_the_model_gets_the_newly_failing_block_and_a_log_that_it_can_open(box, model):
    (box.root / "SOUL.md").rename(box.write(".mdos/TOOLS.md", "").with_name("SOUL.md"))
    box.write(".mdos/TOOLS.md", "---\ntest: bash tape.sh\n---\n")
    box.write("tape.sh", TAPE)
    passing = "ok should be equal\n" * 800
    box.write("points.txt", f"# old\nstale should be equal\n{passing}# mid\nok should be equal\n")
    box.sh(f"printf '# end\\n{passing}' >> points.txt")
    box.commit()
    model.script(shell("sed -i '804s/ok/needle/' points.txt"), done(), reviews=[review()])
    assert box.json("run", "Edit points.txt")["status"] == "not-achieved"
    told = model.heard().partition("The work broke the project's tests")[2]
    assert "actual: needle" in told and "stale" not in told
    assert "needle" in box.read(told.partition("The whole output is in ")[2].partition("]")[0])


def test_a_missions_item_is_not_ticked_on_a_suite_that_did_not_run(shapes, model):
    shapes.write("TOOLS.md", f"---\ntest: python -c 'import absent' && {PYTEST}\n---\n")
    shapes.write("plan.md", "- [ ] Tidy shapes.py\n")
    model.script(shell(BREAK), done(), reviews=[review()])
    result = shapes.json("run", "plan.md", "--mission")
    assert (codes(result), shapes.read("plan.md")[:5]) == (["suite-not-run"], "- [ ]")
