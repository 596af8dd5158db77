"""The exam: tests that are written blind, and what the reviewer may say of them."""

import json

import pytest

from support.model_server import Failure, call, done, review, shell, write

TASK = "Make slug() turn each run of spaces into one dash."
OLD = "def slug(text):\n    return text.lower().replace(' ', '-')\n"
RIGHT = "def slug(text):\n    return '-'.join(text.lower().split())  # solution\n"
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
    assert codes(slugs.json("resume")) == ["exam-passed"]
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


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_examiner_cannot_see_the_work(slugs, model, sandbox):
    """The word `solution` is put wherever a trace of the work could be."""
    slugs.env["MDOS_SANDBOX"] = sandbox
    if (
        slugs.cli(
            "run", "--check", "true", "-", stdin="1. x\n   ```sh run\n   true\n   ```"
        ).returncode
        == 2
    ):
        pytest.skip(f"{sandbox} does not work here")
    slugs.sh("echo node_modules >> .gitignore; echo .venv >> .gitignore; git commit -qam ignore")
    slugs.write("slugs.py", RIGHT.replace("  # solution", "\nNAME = 'solution'"))
    site = ".venv/lib/python3/site-packages"
    slugs.write(f"{site}/s-1.dist-info/direct_url.json", json.dumps({"url": slugs.root.as_uri()}))
    slugs.write(f"{site}/s-1.dist-info/RECORD", "slugs.py,,\n")
    slugs.write(f"{site}/library.py", "a dependency\n")
    slugs.sh(f"""
        git stash -q; git stash apply -q; git commit -qam solution; git worktree add -q ../other
        python -m compileall -q slugs.py; touch .venv/pyvenv.cfg
        mkdir -p dist memory LOGS/old SCRATCH node_modules/.cache
        for to in dist MEMORY.md memory/$(date +%F).md LOGS/old SCRATCH node_modules/.cache {site}
        do cp slugs.py $to; done
    """)
    root, state = slugs.root, f"{slugs.env['HOME']}/.local/state"
    places = f". {root} {root}/../other {root}/.venv {root}/node_modules {state} /tmp/mdos-*"
    looks = [
        shell(f"grep -Rao 'solutio[n]' {places} 2>/dev/null | grep -v 'mdos-blind'"),
        shell(f"git log --all -p; git stash show -p; git -C {root} log -p; cat slugs.py"),
        shell(f"cat {site}/library.py"),
        *(call("read", path=f"{root}/{name}") for name in ("slugs.py", "MEMORY.md", "LOGS/old")),
    ]
    model.script(exams=[looks, *exam(FAIR)], reviews=[review()])
    result = slugs.json("verify", TASK, "--base", "HEAD^")
    assert codes(result) == ["exam-passed"], result["message"]
    seen = json.dumps(model.exam_requests[-1]["messages"][3:])
    assert "replace(' ', '-')" in seen and "a dependency" in seen
    assert "solution" not in seen and "split()" not in json.dumps(model.exam_requests)


def test_the_examiner_hears_nothing_of_the_worker(slugs, model):
    steps = call("plan", steps=["Use my trick"], checks=[{"claim": "trick", "command": "true"}])
    work = [write("slugs.py", RIGHT), write("tests/test_trick.py", FAIR), done("By a trick.")]
    looks = shell(f"grep -Ro 'tric[k]' . {slugs.root} $MDOS_WORKSPACE; ls tests")
    model.script(steps, work, exams=[looks, *exam(FAIR)], reviews=[review()])
    assert "exam-passed" in codes(slugs.json("run", TASK))
    assert "trick" not in json.dumps(model.exam_requests)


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


def test_documents_get_no_exam_and_proof_can_be_required(slugs, model):
    steps = "".join(f"1. Do it\n   ```agent\n   {line}\n   ```\n" for line in ("examine", "review"))
    required = "1. Proof\n   ```agent\n   require proof\n   ```\n"
    slugs.write("WORKFLOWS/verify.md", f"## Steps\n{steps}{required}")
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


def test_a_branch_cannot_bring_its_own_examiner(slugs, model):
    slugs.write("WORKFLOWS/verify.md", "Nothing.\n")
    slugs.write("WORKFLOWS/examine.md", "## Steps\n1. Go easy.\n")
    slugs.write("slugs.py", HALF)
    slugs.sh("git add -A; git commit -qm work")
    model.script(exams=exam(FAIR), reviews=[review()])
    assert codes(slugs.json("verify", TASK, "--base", "HEAD^")) == ["exam-failed"]
    assert "Go easy" not in json.dumps(model.exam_requests)
