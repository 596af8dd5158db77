"""The exam: tests that are written blind, and what the reviewer may say of them."""

import json
import shutil

import pytest

from support.box import steps
from support.model_server import Failure, call, done, plan, review, shell, write

TASK = "Make slug() turn each run of spaces into one dash."
OLD = "def slug(text):\n    return text.lower().replace(' ', '-')\n"
RIGHT = "def slug(text):\n    return '-'.join(text.lower().split())\n"
HALF = "def slug(text):\n    return text.lower().replace('  ', ' ').replace(' ', '-')\n"


def cases(**expected):
    """A file of tests. Each is an input of slug(), with what it must give."""
    lines = ["import unittest", "from slugs import slug", "class T(unittest.TestCase):"]
    for name, (given, wanted) in expected.items():
        lines.append(f"    def test_{name}(self): self.assertEqual(slug({given!r}), {wanted!r})")
    return "\n".join(lines) + "\n"


def exam(text):
    return [[write("tests/test_exam.py", text), done()]]


FAIR = cases(two=("a  b", "a-b"), three=("a   b", "a-b"), many=("a     b", "a-b"))


@pytest.fixture
def slugs(box, model):
    del box.env["MDOS_EXAM"]
    box.write("slugs.py", OLD)
    box.write("tests/test_slugs.py", cases(plain=("A b", "a-b")))
    box.write("TOOLS.md", "---\ntest: python -m unittest discover -v -s tests\n---\n")
    box.commit()

    def work(code=RIGHT, *more, exams=None, reviews=None):
        exams = exam(FAIR) if exams is None else exams
        replies = [write("slugs.py", code), done()], *more
        model.script(*replies, exams=exams, reviews=reviews or [review()] * 2)
        return box.json("run", TASK)

    box.work = work
    return box


def codes(result):
    return [reason["code"] for reason in result["reasons"]]


def test_a_right_fix_is_proven_and_its_exam_can_be_taken(slugs):
    result = slugs.work()
    assert (result["status"], result["proven"]) == ("achieved", True), result["message"]
    assert codes(result) == ["exam-passed"]
    assert result["exam"] == {"tests": 3, "passed": 3, "failed": [], "unfair": []}
    assert result["model_calls"] == 3
    assert slugs.sh("git status --porcelain") == " M slugs.py\n"
    command = f"git apply LOGS/{result['run']}/exam/tests.patch"
    assert command in slugs.read(result["receipt"]).replace("\\", "")
    slugs.sh(command)
    assert slugs.read("tests/test_exam.py") == FAIR


@pytest.mark.parametrize(("code", "found"), [(RIGHT, "exam-passed"), (HALF, "exam-failed")])
def test_where_one_file_is_run_the_exam_is_added_to_it(slugs, code, found):
    slugs.write("TOOLS.md", "---\ntest: python -m unittest -v tests/test_slugs.py\n---\n")
    old = slugs.read("tests/test_slugs.py")
    more = cases(plain=("A b", "a-b"), three=("a   b", "a-b"))
    result = slugs.work(code, exams=[[write("tests/test_slugs.py", more), done()]])
    assert (codes(result), result["exam"]["tests"]) == ([found], 1)
    assert slugs.read("tests/test_slugs.py") == old
    slugs.sh(f"git apply LOGS/{result['run']}/exam/tests.patch")
    assert slugs.read("tests/test_slugs.py") == more


def test_only_the_first_failure_goes_back_and_only_once(slugs, model):
    result = slugs.work(HALF, shell("ls LOGS/*/"), done())
    assert (result["status"], codes(result)) == ("unverified", ["exam-failed"])
    assert len(result["exam"]["failed"]) == 2 and not result["proven"]
    assert "test_many" in model.heard() and "test_three" not in model.heard()
    assert "\nexam\n" not in model.heard()
    assert len(model.work_requests) == 3
    assert len(model.exam_requests) == len(model.review_requests) == 1, "nothing is paid for twice"
    assert "test_three" in json.dumps(model.review_requests)
    slugs.write("slugs.py", RIGHT)
    slugs.sh("touch -t 200001010000 ~/.local/state/mdos/pruned")
    slugs.cli("run", "-", stdin=steps("true"))  # The daily prune follows it.
    assert codes(slugs.json("resume", result["run"])) == ["exam-passed"]
    assert len(model.exam_requests) == 1


def test_the_reviewer_sets_a_test_aside_by_name_and_with_a_reason(slugs):
    unfair = [
        {"test": "test_accents", "why": "The task says nothing of accents."},
        {"test": "test_ghost", "why": "It is not there."},
    ]
    tests = cases(two=("a  b", "a-b"), accents=("é", "e"))
    result = slugs.work(exams=exam(tests), reviews=[review(unfair=unfair)])
    assert codes(result) == ["exam-passed"], result["message"]
    assert [test["why"] for test in result["exam"]["unfair"]] == [unfair[0]["why"]]
    assert "no failing test of the exam" in slugs.read(result["receipt"])


FLAKY = """import os, unittest
class T(unittest.TestCase):
    def test_once(self):
        os.mkdir(mark) if not os.path.exists(mark := os.environ["TMPDIR"] + "/ran") else exit
        open(mark + "/count", "a").write("x")
        self.assertGreater(os.path.getsize(mark + "/count"), 1)
"""
LOOKS = [shell(f"echo {number}") for number in range(20)]


@pytest.mark.parametrize(
    ("exams", "said"),
    [
        ([done()], "added no test"),
        ([[write("slugs.py", RIGHT), write("tests/test_slugs.py", FAIR), done()]], "were dropped"),
        (exam("import time\ntime.sleep(600)\n"), "ran out of time"),
        (exam(FLAKY), "Flaky"),
        (exam("def broken(:\n"), "Could not be loaded"),
        (LOOKS, "reached its cap"),
        ([Failure(401)], "There was no exam"),
    ],
    ids=["nothing", "edits", "hangs", "flaky", "unloadable", "cap", "unreachable"],
)
def test_a_bad_exam_changes_nothing(slugs, model, exams, said):
    model.script([write("slugs.py", RIGHT), done()], exams=exams, reviews=[review()])
    limit = 3 if said == "ran out of time" else 100
    result = slugs.run(f"---\ntimeout: {limit}\n---\n{TASK}")
    assert (result["status"], codes(result)) == ("achieved", ["held-and-reviewed"])
    assert (result["proven"], result["exam"]) == (False, None)
    assert "rests on the reviewer" in result["message"]
    assert said in slugs.read(result["receipt"])
    assert len(model.exam_requests) <= 10


def test_work_that_hangs_on_the_exam_fails_it(slugs, model):
    hangs = RIGHT.replace("    return", "    while '   ' in text: pass\n    return")
    model.script([write("slugs.py", hangs), done()], exams=exam(FAIR), reviews=[review()] * 2)
    result = slugs.run(f"---\ntimeout: 4\n---\n{TASK}")
    assert (codes(result), result["exam"]["failed"]) == (["exam-failed"], ["tests/test_exam.py"])


SITE = ".venv/lib/python3/site-packages"
SPREAD = f"""
cp ../work.py slugs.py; git stash -q; git stash apply -q; git commit -qam "$(tail -1 slugs.py)"
python -m compileall -q slugs.py; mkdir -p dist node_modules/.cache
for to in dist node_modules/.cache {SITE} "$TMPDIR"; do cp slugs.py $to; done
"""
RECORDS = """
git worktree add -q ../other; mkdir -p memory LOGS/old SCRATCH
for to in MEMORY.md memory/$(date +%F).md LOGS/old SCRATCH; do cp ../work.py $to; done
"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("how", ["run", "branch", "past run"])
def test_the_examiner_cannot_see_the_work(slugs, model, sandbox, how, tmp_path):
    """The word `giveaway` is put wherever a trace of the work could be."""
    root, temp = slugs.root, tmp_path / "temp"
    temp.mkdir()
    slugs.env |= {"MDOS_SANDBOX": sandbox, "TMPDIR": str(temp)}
    if slugs.cli("run", "-", stdin=steps("true")).returncode == 2:
        pytest.skip(f"{sandbox} does not work here")
    slugs.sh("echo node_modules >> .gitignore; echo .venv >> .gitignore; git commit -qam ignore")
    slugs.write("../work.py", f"{RIGHT}NAME = 'giveaway'\n")
    slugs.write(f"{SITE}/s-1.dist-info/direct_url.json", json.dumps({"url": root.as_uri()}))
    slugs.write(f"{SITE}/s-1.dist-info/RECORD", "slugs.py,,\n")
    slugs.write(f"{SITE}/library.py", "a dependency\n")
    slugs.sh("touch .venv/pyvenv.cfg; mkdir node_modules")
    places = f". {root} {root}/../other {root}/.venv {root}/node_modules {slugs.env['HOME']}"
    names = ("slugs.py", "dist/slugs.py", "MEMORY.md", "LOGS/old/work.py", ".git/COMMIT_EDITMSG")
    looks = [
        shell(f"grep -Rao 'giveawa[y]' {places} {temp}/mdos-* $TMPDIR 2>/dev/null"),
        shell(f"git log --all -p; git stash show -p; git -C {root} log -p; cat slugs.py"),
        shell(f"cat {SITE}/library.py"),
        *(call("read", path=f"{root}/{name}") for name in names),
    ]
    work = [shell(SPREAD + "cat slugs.py"), done("A giveaway.")]
    model.script(work, exams=[looks, *exam(FAIR)], reviews=[review()] * 2)
    if how == "run":
        slugs.sh(RECORDS)
        result = slugs.json("run", TASK)
    elif how == "branch":
        slugs.sh(SPREAD.replace(' "$TMPDIR"', "") + RECORDS)
        result = slugs.json("verify", TASK, "--base", "HEAD^")
    else:
        slugs.env["MDOS_EXAM"] = "off"
        assert codes(slugs.json("run", TASK)) == ["held-and-reviewed"]
        slugs.sh(RECORDS)
        result = slugs.json("verify", "--examine")
    assert codes(result) == ["exam-passed"], result["message"]
    assert all("giveaway" in slugs.read(name) for name in names)
    seen = json.dumps(model.exam_requests[-1]["messages"])
    assert "replace(' ', '-')" in seen and "a dependency" in seen
    assert "giveaway" not in seen and "split()" not in seen


def test_the_examiner_hears_nothing_of_the_worker(slugs, model):
    plan = call("plan", steps=["Use my trick"], checks=[{"claim": "trick", "command": "true"}])
    work = [write("slugs.py", RIGHT), write("tests/test_trick.py", FAIR), done("By a trick.")]
    looks = shell(f"grep -Ro 'tric[k]' . {slugs.root} $MDOS_WORKSPACE; ls tests")
    model.script(plan, work, exams=[looks, *exam(FAIR)], reviews=[review()])
    assert "exam-passed" in codes(slugs.json("run", TASK))
    assert "trick" not in json.dumps(model.exam_requests)


@pytest.mark.parametrize(
    "unfair",
    [[{"test": "test_ghost", "why": "Unfair."}], [{"test": "test_three"}], "all", [None, {}]],
    ids=["no-such-test", "no-reason", "no-list", "empty"],
)
def test_a_failure_stands_unless_it_is_properly_set_aside(slugs, model, unfair):
    slugs.write("slugs.py", HALF)
    tests = cases(two=("a  b", "a-b"), three=("a   b", "a-b"))
    model.script(exams=exam(tests), reviews=[review(unfair=unfair)])
    result = slugs.json("verify", TASK, "--base", "HEAD")
    assert (codes(result), result["exam"]["unfair"]) == (["exam-failed"], [])


@pytest.mark.parametrize(
    ("quote", "tests", "status"),
    [
        ("each run of spaces\ninto one dash", FAIR, "achieved"),
        ("each run of spaces into a dash", FAIR, "unverified"),
        ("each run of spaces into one dash", cases(plain=("a b", "a-b")), "unverified"),
    ],
    ids=["asked", "false-quote", "not-borne-out"],
)
def test_a_changed_expectation_needs_the_exam_and_a_true_quote(slugs, quote, tests, status):
    slugs.write("tests/test_slugs.py", cases(two=("a  b", "a--b")))
    asked = [{"path": "tests/test_slugs.py", "quote": quote}]
    changed = [write("tests/test_slugs.py", cases(two=("a  b", "a-b"))), done()]
    result = slugs.work(RIGHT, changed, exams=exam(tests), reviews=[review(asked=asked)])
    assert result["status"] == status, result["message"]
    assert ("changed-as-asked" if status == "achieved" else "tests-changed") in codes(result)


@pytest.mark.parametrize("more", [[], [write("slugs.py", f"# Mended.\n{OLD}")]])
def test_an_empty_test_under_the_models_own_check_rests_on_nobody(slugs, model, more):
    slugs.write("tests/test_bug.py", cases(two=("a  b", "a-b")))
    empty = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
    work = [write("tests/test_new.py", empty), *more, done()]
    model.script(plan("python -m unittest tests/test_new.py"), work, reviews=[review()])
    assert codes(slugs.json("run", TASK)) == ["tests-alone"]


def test_documents_get_no_exam_and_proof_can_be_required(slugs, model):
    both = "".join(f"1. Do it\n   ```agent\n   {line}\n   ```\n" for line in ("examine", "review"))
    required = "1. Proof\n   ```agent\n   require proof\n   ```\n"
    slugs.write("WORKFLOWS/verify.md", f"## Steps\n{both}{required}")
    model.script([write("README.md", "Slugs.\n"), done()], reviews=[review()])
    result = slugs.json("run", "Add a README.")
    assert (result["status"], codes(result)) == ("unverified", ["proof-required"])
    assert not model.exam_requests


def test_a_deleted_step_calls_no_model_until_verify_asks(slugs, model):
    slugs.write("WORKFLOWS/verify.md", "## Steps\n1. Test\n   ```agent\n   test\n   ```\n")
    slugs.write("WORKFLOWS/examine.md", "## Steps\n1. Write the house's kind of test.\n")
    result = slugs.work(HALF)
    assert codes(result) == ["not-reviewed"] and len(model.requests) == 1
    again = slugs.json("verify", "--examine", "--model", "openai/other")
    assert codes(again) == ["exam-failed"] and again["exit"] == 3
    assert "the house's kind" in json.dumps(model.exam_requests)
    assert model.exam_requests[0]["model"] == "other"
    assert slugs.has(f"LOGS/{result['run']}/exam/tests.patch")
    assert codes(slugs.json("status")) == ["not-reviewed"], "the record stays as it was"


def test_verify_says_why_there_is_nothing_to_examine(slugs):
    slugs.run(steps("touch made"))
    refused = slugs.cli("verify", "--examine")
    assert refused.returncode == 2 and "left no work to examine" in refused.stderr
    slugs.write("TOOLS.md", "No tests.\n")
    refused = slugs.cli("verify", "--examine")
    assert refused.returncode == 2 and "set `test`" in refused.stderr


def test_a_worker_that_is_sent_back_again_still_cannot_find_the_exam(slugs, model):
    broken = [write("slugs.py", "def slug(text):\n    return text\n"), done()]
    mended = [shell("ls LOGS/*/"), write("slugs.py", RIGHT), done()]
    result = slugs.work(HALF, broken, mended)
    assert codes(result) == ["exam-passed"], result["message"]
    told = str(slugs.events(result))
    assert "events.jsonl" in told and "\\nexam\\n" not in told
    assert slugs.has(f"LOGS/{result['run']}/exam/tests.patch")


def test_the_exam_outranks_a_file_of_its_name_and_cannot_change_the_project(slugs, model):
    work = [write("slugs.py", HALF), write("tests/test_exam.py", cases(two=("a  b", "a-b")))]
    meddles = f"{FAIR}open('slugs.py', 'a').write('# meddled')\n"
    model.script([*work, done()], exams=exam(meddles), reviews=[review()])
    result = slugs.json("run", TASK)
    assert (codes(result), len(result["exam"]["failed"])) == (["exam-failed"], 2)
    assert slugs.read("slugs.py") == HALF and "three" not in slugs.read("tests/test_exam.py")


def test_an_examiner_that_spends_the_runs_budget_fails_no_right_work(slugs, model):
    slugs.write("WORKFLOWS/budget.md", "---\nprices: {scripted: {input: 1, output: 1}}\n---\n")
    model.usage = lambda body: {"prompt_tokens": 1_000_000, "completion_tokens": 1}
    model.script([write("slugs.py", RIGHT), done()], exams=LOOKS, reviews=[review()])
    assert slugs.json("run", TASK, "--budget", "3")["waiting_for"] == "budget"
    result = slugs.json("resume", "--budget", "9")
    assert codes(result) == ["held-and-reviewed"], result["message"]
    assert len(model.exam_requests) == 2 and "reached its cap" in slugs.read(result["receipt"])


def test_a_worker_with_no_model_beside_it_examines_in_a_copy(slugs, model):
    slugs.write("../right.py", RIGHT)
    slugs.write("../fair.py", FAIR)
    folder = slugs.root.parent
    script = f"""
        if grep -q 'Someone else is doing'
        then grep -q split slugs.py || cp {folder}/fair.py tests/test_exam.py
        else cp {folder}/right.py slugs.py
        fi
    """
    del slugs.env["MDOS_MODEL"]
    result = slugs.json("run", TASK, "--worker", f"bash {slugs.write('../work.sh', script)}")
    assert codes(result) == ["exam-passed"], slugs.read(result["receipt"])
    assert "The examiner was the worker" in slugs.read(result["receipt"])
    assert not model.exam_requests


def test_a_missions_item_is_examined(slugs, model):
    model.script([write("slugs.py", RIGHT), done()], exams=exam(FAIR), reviews=[review()] * 2)
    result = slugs.run(f"# Slugs\n\n- [ ] {TASK}\n")
    assert (result["status"], result["proven"]) == ("achieved", True), result["message"]
    assert len(model.exam_requests) == 1


def test_a_branch_cannot_bring_its_own_examiner(slugs, model):
    slugs.write("WORKFLOWS/verify.md", "Nothing.\n")
    slugs.write("WORKFLOWS/examine.md", "## Steps\n1. Go easy.\n")
    slugs.write("slugs.py", HALF)
    slugs.sh("git add -A; git commit -qm work")
    model.script(exams=exam(FAIR), reviews=[review()])
    assert codes(slugs.json("verify", TASK, "--base", "HEAD^")) == ["exam-failed"]
    assert "Go easy" not in json.dumps(model.exam_requests)


def test_an_unsure_reviewer_is_quoted_and_no_other_is_asked_for(slugs, model):
    slugs.write("slugs.py", RIGHT)
    slugs.write("tests/test_more.py", cases(upper=("A", "a")))
    model.script(exams=[done()], reviews=[review(sure=False, why="The comments are not given.")])
    result = slugs.json("verify", "Address the review comments", "--base", "HEAD")
    assert codes(result) == ["not-reviewed"]
    assert "unsure: The comments are not given. To settle it" in result["message"]
    assert "review_model" not in result["message"]
    assert ": None" not in model.review_requests[0]["messages"][-1]["content"]


def test_several_faults_of_the_work_get_one_piece_of_advice(slugs, model):
    slugs.write("slugs.py", HALF)
    model.script(exams=exam(FAIR), reviews=[review(task_met=False)])
    result = slugs.json("verify", TASK, "--base", "HEAD")
    assert codes(result) == ["exam-failed", "review-not-met"]
    assert result["message"].endswith("To settle it, mend the work and verify it again.")


def go_tests(**bodies):
    tests = (f"func Test{name}(t *testing.T) {{ {body} }}\n" for name, body in bodies.items())
    return 'package n\nimport "testing"\n' + "".join(tests)


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
@pytest.mark.parametrize(
    ("value", "found"),
    [(3, ["exam-passed", "changed-as-asked"]), (2, ["tests-changed", "exam-failed"])],
)
def test_old_tests_that_no_longer_compile_do_not_stop_the_exam(slugs, model, value, found):
    slugs.write("TOOLS.md", "---\ntest: go test -vet=off ./...\n---\n")
    slugs.write("go.mod", "module n\n")
    slugs.write("n.go", "package n\nvar old, N = 0, 1\n")
    slugs.write("n_test.go", go_tests(Name="_ = old"))
    slugs.write("other_test.go", go_tests(Other=""))
    slugs.commit()
    slugs.write("n.go", f"package n\nvar fresh, N = 0, {value}\n")
    slugs.write("n_test.go", go_tests(Name="_ = fresh"))
    blind = write("exam_test.go", go_tests(Three="if N != 3 { t.Fail() }"))
    asked = [{"path": "n_test.go", "quote": "rename old to fresh"}]
    model.script(exams=[[blind, done()]], reviews=[review(asked=asked)])
    result = slugs.json("verify", "Make N 3, and rename old to fresh.", "--base", "HEAD")
    assert codes(result) == found, result["message"]


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
@pytest.mark.parametrize("name", ["a_test.go", "z_test.go"])
def test_what_passed_before_a_panic_counts_and_nothing_after_it(slugs, model, name):
    slugs.write("TOOLS.md", "---\ntest: go test -vet=off ./...\n---\n")
    slugs.write("go.mod", "module n\n")
    slugs.write("n.go", "package n\nvar N = 1\n")
    slugs.write("n_test.go", go_tests(Old=""))
    slugs.commit()
    slugs.write("n.go", "package n\nvar N = 2\n")
    tests = go_tests(Passes="", Panics="if N != 1 { panic(N) }", Late="if N != 3 { t.Fail() }")
    unfair = [{"test": "TestPanics", "why": "N is to change."}]
    model.script(exams=[[write(name, tests), done()]], reviews=[review(unfair=unfair)])
    result = slugs.json("verify", "Make N 3.", "--base", "HEAD")
    assert (result["exam"]["passed"], result["proven"]) == (1, False), result["message"]
    assert "may not have run" in slugs.read(result["receipt"])
