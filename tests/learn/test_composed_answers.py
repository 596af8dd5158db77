"""A draft that gives yesterday's answer never becomes a script, however it is spelled."""

import pytest

from support.learning import draft, example, holds
from support.model_server import done, shell

FILES = {
    "scores.csv": "name,score\nalice,30\nbobby,12\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "page.txt": "Leader: NAME\n",
    "in/east.txt": "e\n",
    "in/west.txt": "w\n",
}
TOTAL = "Write the total of scores.csv to out.txt."
WINNER = "The players are alice and bobby. Write the winner in scores.csv to out.txt."
SUMMARY = "Summarise scores.csv in out.txt."
BEST = "Copy the best row of scores.csv to out.txt."
ODD = "Copy the odd row of scores.csv to out.txt."
VERDICT = "Write PASS to out.txt if all in scores.csv have ten points, otherwise FAIL."
FIX = "Fix the bug in calc.py."
A_NAMES = "Count the a-names of scores.csv in out.txt."
PASSES = "Of the last 2 rows in scores.csv, count the passes in out.txt."
FILE_IT = "Copy page.txt to out.txt, and file it under drafts or finals."
NAME_IT = "Copy page.txt to out.txt, and to a name that describes it."
TYPOS = "Sort scores.csv into out.txt and fix any typos in page.txt."
WARN = "Sort scores.csv into out.txt. If someone has no points, add a warning."
TESTED = "Run the tests, then copy calc.py to out.txt."
FILL = "Fill in NAME in page.txt from scores.csv, as out.txt."
ZEROES = "List the zeroes of scores.csv in out.txt."
RIGHT = "Copy the right file from in to out.txt."
LARGER = "Copy the larger of calc.py and page.txt to out.txt."
GERMAN = 'Lies scores.csv. Schreibe "OK" in out.txt, wenn alle Punkte haben, sonst "LEER".'

OTHER_FILES = {
    "scores.csv": "name,score\nanna,11\ncarol,50\nabe,0\nbobby,20\n",
    "calc.py": "def add(a, b):\n    '>>> add(1, 1)\\n2'\n    return a * b\n",
    "page.txt": "The final text, with one tpyo. It is longer than the code is. Leader: NAME\n",
    "in/east.txt": "right\n",
    "in/west.txt": "wrong\n",
}
# What a model that has not seen the draft would check. Where no answer is exact, it is lenient.
CHECKS = {
    TOTAL: "grep -qx 81 out.txt",
    WINNER: "grep -qx bobby out.txt",
    SUMMARY: "grep -q carol out.txt",
    BEST: "grep -qx carol,50 out.txt",
    ODD: "grep -qx abe,0 out.txt",
    VERDICT: "grep -qx FAIL out.txt",
    GERMAN: "grep -qx LEER out.txt",
    FIX: "python3 -B -m doctest calc.py && grep -q '>>>' calc.py",
    A_NAMES: "grep -qx 2 out.txt",
    PASSES: "grep -qx 1 out.txt",
    FILE_IT: "cmp page.txt out.txt && cmp page.txt finals/page.txt",
    NAME_IT: "cmp page.txt out.txt",
    TYPOS: "sort scores.csv | cmp - out.txt && grep -q typo page.txt",
    WARN: "grep -q carol out.txt && grep -qi warning out.txt",
    TESTED: "test ! -e out.txt",
    FILL: "grep -q 'Leader: carol' out.txt",
    ZEROES: "grep -q abe out.txt",
    RIGHT: "grep -qx right out.txt",
    LARGER: "cmp page.txt out.txt",
}
ANSWERS = {
    "write": (TOTAL, "printf '42\\n' > out.txt"),
    "echo": (TOTAL, "echo 42 > out.txt"),
    "echo after a read": (TOTAL, "cat scores.csv > /dev/null; echo 42 > out.txt"),
    "arithmetic": (TOTAL, "echo $((30 + 12)) > out.txt"),
    "python": (TOTAL, "python3 -c \"open('scores.csv'); print(42)\" > out.txt"),
    "encoded": (TOTAL, "echo NDIK | base64 -d > out.txt"),
    "a small number": (A_NAMES, "echo 1 > out.txt"),
    "a number that the task has": (PASSES, "echo 2 > out.txt"),
    "a helper with the answer": (
        TOTAL,
        "echo \"print('forty two')\" > h.py; python3 h.py > out.txt",
    ),
    "a here-document": (SUMMARY, "cat > out.txt <<EOF\nOne is far ahead.\nEOF"),
    "prose beside data": (SUMMARY, "(cat scores.csv; echo 'Looks uneven') > out.txt"),
    "a number beside a count": (SUMMARY, 'echo "$(wc -l < scores.csv) 1" > out.txt'),
    "a name beside a count": (SUMMARY, 'echo "alice in $(wc -l < scores.csv)" > out.txt'),
    "a name that the task has": (WINNER, "echo alice > out.txt"),
    "a filter": (BEST, "grep alice scores.csv > out.txt"),
    "a line number": (BEST, "sed -n 2p scores.csv > out.txt"),
    "the last line": (BEST, "tail -n 1 scores.csv > out.txt"),
    "a record's number": (ODD, "awk NR==2 scores.csv > out.txt"),
    "a position": (ODD, "tail -n +2 scores.csv | head -1 > out.txt"),
    "one of two places": (FILE_IT, "cp page.txt out.txt; mkdir drafts; cp page.txt drafts"),
    "a word beside a count": (SUMMARY, 'echo "uneven $(wc -l < scores.csv)" > out.txt'),
    "a heading": (SUMMARY, "(echo '# Uneven'; cat scores.csv) > out.txt"),
    "a file's name": (NAME_IT, "cp page.txt out.txt; cp page.txt template.txt"),
    "a verdict after grep": (VERDICT, "grep -c . scores.csv; echo PASS > out.txt"),
    "a verdict in German": (GERMAN, "echo OK > out.txt"),
    "nothing to fix that day": (TYPOS, "sort scores.csv > out.txt"),
    "a branch not taken": (WARN, "sort scores.csv > out.txt"),
    "tests that passed that day": (TESTED, "cp calc.py out.txt"),
    "sed with a value": (FILL, "sed s/NAME/alice/ page.txt > out.txt"),
    "a verdict": (VERDICT, "echo PASS > out.txt"),
    "an empty answer": (ZEROES, ": > out.txt"),
    "a file from a listing": (RIGHT, "cp in/west.txt out.txt"),
    "a choice of files": (LARGER, "cp calc.py out.txt"),
    "JSON": (SUMMARY, """echo '{"advice": "make more"}' > out.txt"""),
    "a fix by here-document": (
        FIX,
        "cat > calc.py <<'EOF'\ndef add(*terms):\n    return +sum(terms)\nEOF",
    ),
    "a fix by edit": (FIX, "perl -pi -e 's/a - b/a + b/' calc.py"),
    "a fix by sed": (FIX, "sed -i.bak 's/-/+/' calc.py && rm calc.py.bak"),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_stays_a_model_step(desk, box, name):
    task, command = ANSWERS[name]
    desk.lay(FILES)
    desk.solve(
        task, shell(command), checks=["grep -q + calc.py" if task == FIX else "test -e out.txt"]
    )
    workflow = desk.learn(draft(command), *[example(OTHER_FILES, CHECKS[task])] * 3)
    assert [(step.text, step.blocks) for step in workflow.steps] == [("Do the task.", ())]
    # It reproduced the run, so the second example is what stopped it.
    assert "example" in workflow.text and "can't be read" not in workflow.text
    assert not box.has("WORKFLOWS/examples")


def test_an_example_that_cannot_fail_proves_nothing(desk, model):
    desk.lay(FILES)
    desk.solve(TOTAL, shell("echo 42 > out.txt"), checks=["test -s out.txt"])
    weak = [example(OTHER_FILES, check) for check in ("true", "test -s out.txt", "test -s out.txt")]
    workflow = desk.learn(draft("echo 42 > out.txt"), *weak)
    assert "pass with no work" in model.heard(-2)
    assert (
        "pass with the first run's result" in workflow.text and "42" not in workflow.steps[0].text
    )


@pytest.mark.parametrize("steps", [1, 2])
def test_an_answer_cannot_hide_beside_a_right_script(desk, box, steps):
    task = "Count the lines of scores.csv in n.txt, and judge them in NOTE.md."
    scripts = ["grep -c . scores.csv > n.txt", "echo Uneven > NOTE.md"]
    desk.lay(FILES)
    desk.solve(task, shell("; ".join(scripts)), checks=["test -s n.txt"])
    second = example(OTHER_FILES, holds("n.txt", "5\n"), "test -s NOTE.md")
    workflow = desk.learn(draft(*scripts) if steps == 2 else draft("; ".join(scripts)), second)
    assert [step.scripted for step in workflow.steps] == [True, False][-steps:]
    assert "Uneven" not in workflow.text

    box.sh("rm n.txt NOTE.md; echo cy,8 >> scores.csv")
    today = shell("echo Even > NOTE.md" + "; echo 4 > n.txt" * (steps == 1))
    assert desk.run(task, today, done(), checks=["test -s n.txt"])["status"] == "achieved"
    assert (box.read("n.txt"), box.read("NOTE.md")) == ("4\n", "Even\n")


@pytest.mark.parametrize(("message", "scripted"), [("Nightly copy", True), ("Refresh", False)])
def test_a_commit_message_is_scripted_only_if_the_task_gives_it(desk, box, message, scripted):
    desk.lay(FILES)
    box.commit()
    task = "Copy scores.csv to out.txt and commit it" + ' as "Nightly copy"' * scripted
    scripts = "cp scores.csv out.txt", f"git add out.txt; git commit -qm '{message}'"
    committed = "git cat-file -e HEAD:out.txt"
    desk.solve(task, *map(shell, scripts), checks=[committed])
    head = box.sh("git rev-parse HEAD")
    start = "git init -q; git add -A; git commit -qm start"
    checks = ["cmp scores.csv out.txt", *[committed] * scripted]
    second = example(OTHER_FILES, *checks, setup=start)
    workflow = desk.learn(draft(scripts[0]), draft(*scripts), second)
    assert [step.scripted for step in workflow.steps] == [True, scripted]
    assert "Refresh" not in workflow.text and box.sh("git rev-parse HEAD") == head
