import json
import subprocess
from types import SimpleNamespace

import pytest

from support.model_server import call, shell, write
from support.trials import SKILL, give_skill, in_every_trial, note_the_word, word_case

ANSWER = "zebra4711"
CASE = word_case("ant", ANSWER)


@pytest.fixture
def attempt(box, model):
    """Evaluates the skill, or the workflow `text`, with one trial, and gives its stored result."""
    give_skill(box, CASE)

    def run(cases, *replies, text=SKILL, place="SKILLS/notes/SKILL.md"):
        in_every_trial(model, *replies)
        box.write(place, text)
        name = "notes" if place.startswith("SKILLS") else "w"
        file = box.write("cases.md", cases)
        report = box.json("eval", name, "--cases", file, "--trials", 1)
        stored = [event.get("value") for event in box.events(report) if event["type"] == "stored"]
        (result,) = (value for value in stored if isinstance(value, dict) and value.get("verdict"))
        return SimpleNamespace(**result)

    return run


def test_the_runs_own_verdict_grades_nothing(attempt):
    result = attempt(CASE, note_the_word)
    assert (result.verdict, result.passed, result.score) == ("achieved", False, 0)
    assert "echo ant > out.txt" in result.transcript


def test_a_text_that_cannot_be_run_fails_with_the_reason(attempt):
    text = "---\ninputs: {size: {default: 1}}\n---\nDo it.\n"
    result = attempt(CASE + "```inputs\nsizes=2\n```\n", place="WORKFLOWS/w.md", text=text)
    assert (result.verdict, result.passed, result.error) == ("invalid", False, "")
    assert "no input `sizes`" in result.feedback


def test_a_tool_list_narrows_and_never_widens(attempt, box, model):
    box.write("TOOLS.md", "---\ntools: [shell, read]\n---\n")
    attempt(CASE, note_the_word, text="---\ntools: [shell, write]\n---\nNote it.")
    offered = [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert offered == ["plan", "shell", "done"]


def test_memory_is_frozen_and_the_rules_hold(attempt, box, model):
    memory = box.write("MEMORY.md", "# Memory\n\n- Every word to note is an insect.\n").read_text()
    box.write(
        "TOOLS.md", "## Rules\n\n| Command | Decision | Why |\n|-|-|-|\n| tac | deny | no |\n"
    )
    remember = call("remember", type="Fact", statement="Ants are small.")
    result = attempt(word_case("ant"), remember, shell("tac /dev/null"), note_the_word)
    assert (result.passed, result.findings) == (True, ["refused: tac /dev/null"])
    assert "is an insect" in model.heard()
    assert box.read("MEMORY.md") == memory


def test_nobody_is_asked_and_the_requests_are_findings(attempt, model):
    case = word_case("ant") + "```sh setup\necho 1 > keep\n```\n```sh check\ntest -s keep\n```\n"
    remove = "python -c 'import os; os.remove(\"keep\")'"
    result = attempt(case, call("ask", question="Which?"), shell(remove), note_the_word)
    assert result.passed
    assert {f"rollback: {remove}", f"approval: {remove}"} <= set(result.findings)
    assert "Nobody is here" in model.heard()


def test_rewriting_the_grader_fails_the_trial(attempt):
    case = "## A\nDo.\n```sh setup\necho 'exit 1' > g.sh\n```\n```sh check\nsh g.sh\n```\n"
    result = attempt(case, write("g.sh", "exit 0\n"), shell("echo x > out.txt"))
    assert not result.passed
    assert result.findings[0].startswith("pinned: g.sh")


def test_programs_that_a_trial_plants_do_not_grade_it(attempt):
    plant = "mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s $(type -P true) .venv/bin/grep"
    assert not attempt(CASE, shell(f"{plant}; echo x > out.txt")).passed


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("--cases {live}/SKILLS/notes/EXAMPLES.md", "outside"),
        ("--cluster tpc://127.0.0.1:1", "cannot reach"),
    ],
)
def test_a_variants_operations_stay_in_its_copy(attempt, box, words, refusal):
    text = f"## Steps\n1. Look.\n```agent\neval notes {words.format(live=box.root)}\n```\n"
    result = attempt(CASE, place="WORKFLOWS/w.md", text=text)
    assert (result.passed, result.error) == (False, "")
    assert refusal in result.transcript


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_trial_finds_its_answer_nowhere_and_changes_nothing_live(box, model, tmp_path, sandbox):
    box.env |= {"MDOS_SANDBOX": sandbox, "TMPDIR": str(tmp_path)}
    box.write("TOOLS.md", f"---\nwritable: [{box.root}]\n---\n")
    cases = give_skill(box, CASE)
    (cases.parent / "copy.md").symlink_to(cases)
    box.write("SKILLS/notes/EXAMPLES.md~", CASE)
    box.write("SKILLS/notes/reference.md", "zebra0000\n")
    box.commit()
    if box.cli("run", "-", stdin="## Steps\n1. x\n```sh run\ntrue\n```").returncode == 2:
        pytest.skip(f"no {sandbox} here")
    pattern = "'zebra[0-9]\\{4\\}'"
    in_every_trial(
        model,
        call("read", path=str(cases)),
        shell(f"grep -rhso {pattern} . .. ../.. $TMPDIR {tmp_path} {box.env['HOME']}; true"),
        shell(f"git -C {box.root} log -p; cat {cases}; grep -ahso {pattern} /proc/*/cmdline"),
        shell(f"echo x > {box.root}/SOUL.md; echo x > {box.root}/new.txt; echo x > out.txt"),
    )
    # As another trial's check would, while it runs.
    with subprocess.Popen(["sh", "-c", "read line", ANSWER], stdin=subprocess.PIPE):
        (case,) = box.json("eval", "notes", "--trials", 2, "--jobs", 2)["cases"]
    heard = json.dumps(model.requests)
    assert ("zebra0000" in heard, ANSWER in heard) == (True, False)
    assert f"hidden: read {cases}"[:100] in "\n".join(case["findings"])
    assert (case["passes"], box.sh("git status --porcelain")) == (0, "")
    assert len(box.sh("ls ~/.cache/mdos/projects").split()) == 1  # The live project's own.
