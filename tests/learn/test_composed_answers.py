"""What a model worked out from what it read is never replayed, however it was spelled."""

import pytest

from support.model_server import call, done, shell, write

FILES = {
    "scores.csv": "name,score\nalice,30\nbobby,12\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "page.txt": "Leader: NAME\n",
    "in/east.txt": "e\n",
    "in/west.txt": "w\n",
}
LOOK = shell("cat scores.csv calc.py page.txt; ls in")
TOTAL = "Write the total of scores.csv to out.txt."
WINNER = "The players are alice and bobby. Write the winner in scores.csv to out.txt."
SUMMARY = "Summarise scores.csv in out.txt."
BEST = "Copy the best row of scores.csv to out.txt."
ODD = "Copy the odd row of scores.csv to out.txt."
VERDICT = "Write PASS to out.txt if all in scores.csv have ten points, otherwise FAIL."
FIX = "Fix the bug in calc.py."
ANSWERS = {
    "write": (TOTAL, write("out.txt", "42\n")),
    "echo": (TOTAL, shell("echo 42 > out.txt")),
    "echo after a read": (TOTAL, shell("cat scores.csv > /dev/null; echo 42 > out.txt")),
    "arithmetic": (TOTAL, shell("echo $((30 + 12)) > out.txt")),
    "python": (TOTAL, shell("python3 -c \"open('scores.csv'); print(42)\" > out.txt")),
    "encoded": (TOTAL, shell("echo NDIK | base64 -d > out.txt")),
    "a small number": ("Count the a-names of scores.csv in out.txt.", shell("echo 1 > out.txt")),
    "a number that the task has": (
        "Of the last 2 rows in scores.csv, count the passes in out.txt.",
        shell("echo 2 > out.txt"),
    ),
    "a helper with the answer": (
        TOTAL,
        [write("h.py", "print('forty two')\n"), shell("python3 h.py > out.txt")],
    ),
    "a here-document": (SUMMARY, shell("cat > out.txt <<EOF\nOne is far ahead.\nEOF")),
    "prose beside data": (SUMMARY, shell("(cat scores.csv; echo 'Looks uneven') > out.txt")),
    "a number beside a count": (SUMMARY, shell('echo "$(wc -l < scores.csv) 1" > out.txt')),
    "a name beside a count": (SUMMARY, shell('echo "alice in $(wc -l < scores.csv)" > out.txt')),
    "a name that the task has": (WINNER, write("out.txt", "alice\n")),
    "a filter": (BEST, shell("grep alice scores.csv > out.txt")),
    "a line number": (BEST, shell("sed -n 2p scores.csv > out.txt")),
    "the last line": (BEST, shell("tail -n 1 scores.csv > out.txt")),
    "a record's number": (ODD, shell("awk NR==2 scores.csv > out.txt")),
    "a position": (ODD, shell("tail -n +2 scores.csv | head -1 > out.txt")),
    "one of two places": (
        "Copy page.txt to out.txt, and file it under drafts or finals.",
        shell("cp page.txt out.txt; mkdir drafts; cp page.txt drafts"),
    ),
    "a word beside a count": (SUMMARY, shell('echo "uneven $(wc -l < scores.csv)" > out.txt')),
    "a heading": (SUMMARY, shell("(echo '# Uneven'; cat scores.csv) > out.txt")),
    "a file's name": (
        "Copy page.txt to out.txt, and to a name that describes it.",
        shell("cp page.txt out.txt; cp page.txt template.txt"),
    ),
    "a verdict after grep": (VERDICT, shell("grep -c . scores.csv; echo PASS > out.txt")),
    "a verdict in German": (
        'Lies scores.csv. Schreibe "OK" in out.txt, wenn alle Punkte haben, sonst "LEER".',
        write("out.txt", "OK\n"),
    ),
    "nothing to fix that day": (
        "Sort scores.csv into out.txt and fix any typos in page.txt.",
        shell("sort scores.csv > out.txt"),
    ),
    "a branch not taken": (
        "Sort scores.csv into out.txt. If someone has no points, add a warning.",
        shell("sort scores.csv > out.txt"),
    ),
    "tests that passed that day": (
        "Run the tests, then copy calc.py to out.txt.",
        [shell("python3 -m doctest calc.py"), shell("cp calc.py out.txt")],
    ),
    "sed with a value": (
        "Fill in NAME in page.txt from scores.csv, as out.txt.",
        shell("sed s/NAME/alice/ page.txt > out.txt"),
    ),
    "a verdict": (VERDICT, shell("echo PASS > out.txt")),
    "an empty answer": ("List the zeroes of scores.csv in out.txt.", write("out.txt", "")),
    "a file from a listing": (
        "Copy the right file from in to out.txt.",
        shell("cp in/west.txt out.txt"),
    ),
    "a choice of files": (
        "Copy the larger of calc.py and page.txt to out.txt.",
        shell("cp calc.py out.txt"),
    ),
    "JSON": (SUMMARY, shell("""echo '{"advice": "make more"}' > out.txt""")),
    "a fix by here-document": (
        FIX,
        shell("cat > calc.py <<'EOF'\ndef add(*terms):\n    return +sum(terms)\nEOF"),
    ),
    "a fix by edit": (FIX, call("edit", path="calc.py", old="a - b", new="a + b")),
    "a fix by sed": (FIX, shell("sed -i.bak 's/-/+/' calc.py && rm calc.py.bak")),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_stays_a_model_step(desk, name):
    task, reply = ANSWERS[name]
    desk.lay(FILES)
    check = "grep -q + calc.py" if task == FIX else "test -e out.txt"
    workflow = desk.learn(desk.solve(task, LOOK, reply, checks=[check]))
    assert [(step.text, step.blocks) for step in workflow.steps] == [("Do the task.", ())]


@pytest.mark.parametrize("looks", [[], [shell("grep ,0 scores.csv")]], ids=["none", "silent"])
def test_a_verdict_is_an_answer_though_no_look_printed_anything(desk, looks):
    desk.lay(FILES)
    result = desk.solve(VERDICT, *looks, write("out.txt", "PASS\n"), checks=["test -s out.txt"])
    assert not desk.learn(result).steps[0].scripted


@pytest.mark.parametrize(
    ("value", "command", "scripted"),
    [
        ("Alice", "grep alice scores.csv > out.txt", False),
        ("descending", "sort -r scores.csv > out.txt", False),
        ("scores.csv", "cp scores.csv out.txt; gzip -c scores.csv > scores.gz", False),
        ("scores.csv", "cp scores.csv out.txt", True),
    ],
)
def test_a_script_rests_on_an_input_only_through_its_variable(desk, value, command, scripted):
    desk.lay(FILES)
    task = "Make out.txt from " + ("the input." if "." in value else "scores.csv, as told.")
    result = desk.solve(task, shell(command), checks=["test -s out.txt"], inputs={"what": value})
    assert desk.learn(result).steps[0].scripted == scripted


def test_what_a_person_answered_that_day_is_not_replayed(desk, box):
    desk.lay(FILES)
    desk.model.script(call("ask", question="Which way?"), shell("sort -r scores.csv > o"), done())
    asked = box.json("run", "Sort scores.csv into o; ask me how.", "--check", "test -s o")
    assert asked["waiting_for"] == "answer"
    assert box.json("resume", "--answer", "Backwards.")["status"] == "achieved"
    box.json("learn", "--name", "x", "--yes")
    assert "A model step: it follows what a person said" in box.read("WORKFLOWS/x.md")


@pytest.mark.parametrize(
    ("task", "command"),
    [
        (BEST, "sort -t, -k2 -nr scores.csv | head -1"),
        (BEST, "awk -F, 'NR==2 || $2>m {m=$2; r=$0} END {print r}' scores.csv"),
        ("Copy a row of scores.csv to out.txt if it is over 20.", "awk -F, '$2 > 20' scores.csv"),
        ("Count the lines of scores.csv in out.txt.", 'echo "Rows: $(wc -l < scores.csv)"'),
        ("Copy the last row of scores.csv to out.txt.", "tail -n 1 scores.csv"),
        ("Copy alice or bobby in scores.csv to out.txt.", "grep -E 'alice|bobby' *.csv"),
        ("Join in/east.txt and in/west.txt into out.txt.", "cat in/*.txt"),
    ],
)
def test_a_command_that_makes_the_choice_itself_is_scripted(desk, task, command):
    desk.lay(FILES)
    result = desk.solve(task, LOOK, shell(f"{command} > out.txt"), checks=["test -s out.txt"])
    assert desk.learn(result).steps[0].scripted


def test_todays_answer_comes_from_todays_model(desk, box):
    desk.lay(FILES)
    check = ["test -s out.txt"]
    desk.learn(desk.solve(TOTAL, LOOK, shell("echo 42 > out.txt"), checks=check))
    box.sh("rm out.txt; echo cy,8 >> scores.csv")
    result = desk.run(TOTAL, shell("echo 50 > out.txt"), done(), checks=check)
    assert (result.status, box.read("out.txt")) == ("achieved", "50\n")
    assert "42\n" not in desk.model.heard(-2)


@pytest.mark.parametrize(("message", "scripted"), [("Nightly copy", True), ("Refresh", False)])
def test_a_commit_message_is_scripted_only_if_the_task_gives_it(desk, box, message, scripted):
    desk.lay(FILES)
    box.commit()
    task = "Copy scores.csv to out.txt and commit it" + ' as "Nightly copy"' * scripted
    replies = [shell("cp scores.csv out.txt"), shell("git status"), shell("git add out.txt")]
    commit = shell(f"git commit -qm '{message}'")
    result = desk.solve(task, LOOK, *replies, commit, checks=["git cat-file -e HEAD:out.txt"])
    head = box.sh("git rev-parse HEAD")
    workflow = desk.learn(result)
    assert [step.scripted for step in workflow.steps] == [True, scripted]
    assert "git status" not in workflow.text and "Refresh" not in workflow.text
    assert box.sh("git rev-parse HEAD") == head
