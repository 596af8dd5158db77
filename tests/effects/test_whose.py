"""What a command writes is the run's, and what a person saves meanwhile stays theirs."""

import os
import signal
import socket
import subprocess

import psutil
import pytest

from support import users
from support.box import MDOS, steps
from support.model_server import done, review, shell
from support.people import Pause, recorded

MEANWHILE = "echo mine >> notes.txt; echo mine > thesis.txt"
LINES = "seq 20 > lines"


@pytest.fixture
def pause(box):
    box.sh(f"echo old > notes.txt; {LINES}")
    box.commit()
    return Pause(box)


def run(box, pause, task, person, *more):
    box.write("task.md", task)
    return pause.during(box, lambda: box.sh(person), "run", "task.md", *more)


def assert_theirs_stay(box):
    assert box.sh("cat notes.txt thesis.txt").split() == ["old", "mine", "mine"]


@pytest.mark.parametrize("sandbox", [*users.BACK_ENDS, "off"])
def test_undo_takes_back_the_commands_files_alone(box, pause, sandbox):
    users.require(sandbox)
    box.env["MDOS_SANDBOX"] = sandbox
    result = run(box, pause, steps(f"touch a; {pause}; mkdir d; touch d/b"), MEANWHILE)
    assert result["changed"] == {"added": ["a", "d/b"], "modified": [], "deleted": []}
    undone = box.json("undo")
    assert (undone["restored"], undone["uncertain"]) == (["a", "d/b"], [])
    assert_theirs_stay(box)


def test_a_save_before_or_after_the_commands_write_to_the_same_file_stays(box, pause):
    box.sh("seq 20 > early; seq 20 > late")

    def person():
        recorded(box, "leave", "late")
        box.sh("sed -i 1s/.*/mine/ early late")

    box.write("task.md", steps(f"echo run >> late; {pause}; echo run >> early"))
    assert pause.during(box, person, "run", "task.md")["status"] == "achieved"
    assert "+mine" not in box.cli("diff").stdout
    assert box.json("undo")["exit"] == 0
    assert box.read("early") == box.read("late") == box.sh("echo mine; seq 2 20")


def test_a_save_that_the_command_then_deletes_comes_back(box, pause):
    box.write("tidy.sh", "rm thesis.txt; git checkout -q notes.txt")
    result = run(box, pause, steps(f"{pause}; sh tidy.sh"), MEANWHILE)
    assert result["waiting_for"] == "approval"
    assert_theirs_stay(box)


def test_a_server_that_logs_answers_only_for_its_own_files(box, pause, model):
    server = "echo up > conf; exec > log; python -m http.server 0 -b 127.0.0.1"

    def person(_):
        recorded(box, "leave", "conf")
        box.sh(f"{MEANWHILE}; echo mine >> conf")
        return shell("touch out")

    model.script(shell(server, background=True), person)
    assert box.run("Serve.\n## Done when\n- `test -e out`")["status"] == "achieved"
    undone = box.json("undo")
    assert (undone["restored"], list(undone["conflicts"])) == (["log", "out"], ["conf"])
    assert_theirs_stay(box)


@pytest.mark.parametrize("answer", [None, "approve", "deny"], ids=["recorded", "yes", "no"])
def test_a_fresh_attempt_asks_only_about_what_is_uncertain(box, pause, model, answer):
    box.env |= {"MDOS_RECORD": "off"} if answer else {}
    model.script(shell(f"touch wrong; {pause}"), done(), shell("touch out"), done())
    task = "---\nattempts: 2\ntries: 1\n---\nMake out.\n## Done when\n- `test -e out`"
    result = run(box, pause, task, MEANWHILE)
    if answer:
        assert "notes.txt, thesis.txt, wrong" in result["message"]
        assert_theirs_stay(box)
        result = box.json(answer)
    assert (result["status"], box.has("wrong")) == ("achieved", answer == "deny")
    assert box.has("thesis.txt") == (answer != "approve")


def test_a_mission_commits_none_of_the_persons_saves(box, pause):
    item = f"- [ ] Make a\n  ```sh run\n  touch a; {pause}\n  ```\n"
    assert run(box, pause, item, MEANWHILE, "--mission", "--commit")["status"] == "achieved"
    assert box.sh("git show --name-only --format=").split() == ["a"]
    assert_theirs_stay(box)


def test_with_no_record_undo_names_what_may_be_the_persons(box, pause):
    box.env["MDOS_RECORD"] = "off"
    run(box, pause, steps(f"touch a; {pause}"), MEANWHILE)
    assert box.json("undo")["uncertain"] == ["a", "notes.txt", "thesis.txt"]


def test_a_command_that_reaches_a_server_outside_is_not_fully_recorded(box, pause):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        box.write("TOOLS.md", f"---\nnetwork: [localhost:{port}]\n---\n")
        box.write("call.py", f"import socket; socket.create_connection(('127.0.0.1', {port}))")
        run(box, pause, steps(f"touch a; python call.py; {pause}"), "touch by-the-server")
    undone = box.json("undo")
    assert (undone["restored"], undone["uncertain"]) == (["a", "by-the-server"], ["by-the-server"])


PROTECTED = "echo mine >> MEMORY.md; echo x > WORKFLOWS/new.md; git remote add up ../up"


def protected_files(box):
    return box.sh("cat MEMORY.md WORKFLOWS/new.md || true; git remote").split()


@pytest.mark.parametrize("during", ["a worker", "landlock"])
def test_a_persons_changes_to_protected_files_stay(box, pause, during):
    box.sh("mkdir WORKFLOWS; touch MEMORY.md")
    task, flags = steps(f"touch out; {pause}"), []
    if during == "landlock":
        users.require("landlock")
        box.env["MDOS_SANDBOX"] = "landlock"
    else:
        task, flags = "Do.\n## Done when\n- `test -e out`", ["--worker", f"touch out; {pause}"]
    assert run(box, pause, task, PROTECTED, *flags)["status"] == "achieved"
    assert protected_files(box) == ["mine", "x", "up"]


@pytest.mark.parametrize(("answer", "left"), [("approve", ["mine", "x", "up"]), ("deny", [])])
def test_with_no_record_protected_files_wait_and_instruct_nothing(box, pause, answer, left):
    box.sh("mkdir WORKFLOWS; touch MEMORY.md")
    box.env["MDOS_RECORD"] = "off"
    task, worker = "Do.\n## Done when\n- `test -e out`", f"touch out; {pause}"
    assert run(box, pause, task, PROTECTED, "--worker", worker)["waiting_for"] == "approval"
    assert protected_files(box) == ["mine", "x", "up"]
    refused = box.cli("run", "task.md", "--worker", "true")
    assert (refused.returncode, "WORKFLOWS/new.md" in refused.stderr) == (2, True)
    assert box.json("resume")["waiting_for"] == "approval"
    result = box.json(answer)
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["out"])
    assert protected_files(box) == left


def test_an_undecided_notify_command_is_not_run(box):
    box.env["MDOS_RECORD"] = "off"
    box.write("WORKFLOWS/daily.md", "---\nevery: daily\n---\nDo.\n## Done when\n- `test -e out`")
    box.write("new", "---\nnotify: touch told\n---\n")
    beat = box.json("heartbeat", "--worker", "cp new TOOLS.md; touch out")
    assert ("TOOLS.md changed" in beat["notify_error"], box.has("told")) == (True, False)
    box.cli("approve", beat["escalations"][0]["run"])
    assert (box.json("heartbeat")["notify_error"], box.has("told")) == (None, True)


@pytest.mark.parametrize("whole_tree", [False, True], ids=["mdos", "all of its processes"])
def test_after_a_kill_the_record_tells_what_the_action_did(box, pause, whole_tree):
    box.write("task.md", steps(f"echo half >> lines; {pause}"))
    with box.spawn("run", "task.md") as process:
        pause.wait(process)
        recorded(box, "leave", "lines")
        doomed = psutil.Process(process.pid).children(recursive=True) if whole_tree else []
        for pid in (process.pid, *(child.pid for child in doomed)):
            subprocess.run(["kill", f"-{signal.SIGKILL}", str(pid)], capture_output=True)
    box.sh("rm notes.txt; touch thesis.txt ../go")
    assert "Files at stake: modified lines." in box.json("resume")["message"]
    assert box.json("approve")["changed"] == {"added": [], "modified": ["lines"], "deleted": []}
    assert (box.has("notes.txt"), box.has("thesis.txt")) == (False, True)


@pytest.mark.parametrize(
    "how",
    ["git reset -q --hard", "git show HEAD:notes.txt > notes.txt", "git stash -q; git stash drop"],
)
def test_a_discarded_edit_is_put_back_and_asked_about(box, pause, how):
    box.sh("echo mine >> notes.txt")
    box.write("clean.sh", how)
    result = box.run(steps("echo run >> notes.txt", "bash clean.sh"))
    assert "discards your uncommitted edits" in result["message"]
    assert box.read("notes.txt") == "old\nmine\nrun\n"
    assert (box.json("approve")["status"], box.read("notes.txt")) == ("achieved", "old\n")


def test_committing_or_stashing_an_edit_loses_nothing(box, pause):
    box.sh("echo mine >> notes.txt")
    box.write("more.sh", "echo run >> lines; git checkout -q lines")
    work = ["git stash -q", "git stash pop -q", "echo run >> notes.txt; git add notes.txt"]
    result = box.run(steps(*work, "echo more >> notes.txt; git commit -qam all", "sh more.sh"))
    assert result["status"] == "achieved"


@pytest.mark.parametrize("back_end", users.BACK_ENDS)
@pytest.mark.parametrize("commands", [["git stash; git stash pop"], ["git stash", "git stash pop"]])
def test_a_stash_of_protected_files_leaves_the_edits_in_place(box, model, back_end, commands):
    users.confine(box, back_end, "root" if os.geteuid() == 0 else "ordinary")
    box.sh("echo old > TOOLS.md; echo old > README.md")
    box.commit()
    box.sh("echo mine >> TOOLS.md; echo mine >> README.md")
    model.script(*map(shell, commands))
    box.run("Try.\n## Done when\n- `true`")
    assert box.read("TOOLS.md") == box.read("README.md") == "old\nmine\n"


@pytest.mark.parametrize("record", ["on", "off"])
def test_a_large_file_is_copied_before_it_is_overwritten(box, record):
    box.env["MDOS_RECORD"] = record
    box.sh("echo b > data.csv; truncate -s 68M data.csv; echo a >> data.csv")
    whole = box.sh("cksum data.csv")
    assert box.run(steps("sort data.csv > data.csv"))["waiting_for"] == "approval"
    assert box.sh("cksum data.csv") == whole
    assert box.json("approve")["exit"] == box.json("undo")["exit"] == 0
    assert box.sh("cksum data.csv") == whole


def test_a_file_that_is_too_large_to_copy_is_overwritten_only_if_a_person_agrees(box, model):
    box.write("TOOLS.md", "---\nsnapshot_limit: 2 MB\n---\n")
    box.sh("truncate -s 3M data.bin")
    for answer, code, size in ("deny", 1, 3 << 20), ("approve", 0, 0):
        result = box.run(steps(": > data.bin"))
        assert (result["exit"], "over `snapshot_limit`" in result["message"]) == (4, True)
        assert (box.json(answer)["exit"], box.sh("wc -c < data.bin")) == (code, f"{size}\n")
    box.sh("truncate -s 3M data.bin")
    model.script(shell("echo > data.bin"), reviews=[review()])
    assert box.run("Do.\n## Done when\n- `test $(wc -c < data.bin) = 1`")["exit"] == 4
    assert box.json("approve")["status"] == "achieved"
    box.sh("truncate -s 3M data.bin")
    box.write("TOOLS.md", "---\nsnapshot_limit: 2 MB\ndisposable: [data.bin]\n---\n")
    assert box.run(steps("echo > data.bin"))["status"] == "achieved"


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk takes root")
def test_a_full_disk_keeps_a_large_file_from_being_overwritten(box):
    box.sh("truncate -s 68M data.csv; mkdir ../state")
    box.write("task.md", steps("sort data.csv > data.csv"))
    box.env["XDG_STATE_HOME"] = str(box.root.with_name("state"))
    script = f"mount -t tmpfs -o size=8m none ../state; {' '.join(MDOS)} run task.md 2>&1 || true"
    assert "No space left on device. Make room in" in box.sh(f"unshare -m sh -c '{script}'")
    assert box.sh("wc -c < data.csv") == f"{68 << 20}\n"


@pytest.mark.parametrize("file", ["tools/run.py", "node_modules/patched/index.js"])
def test_a_tracked_file_among_dependencies_is_guarded(box, file):
    box.write(file, "old\n")
    box.commit()
    box.sh(f"echo mine >> {file}; mkdir -p tools/lib node_modules/other")
    box.sh("touch tools/pyvenv.cfg tools/lib/x node_modules/other/x")
    box.write("tidy.sh", f"rm {file}")
    result = box.run(steps("sh tidy.sh"))
    assert (result["waiting_for"], box.read(file)) == ("approval", "old\nmine\n")
    left_out = "`tools/lib`" if file.startswith("tools") else "`node_modules/other`"
    assert left_out in box.read(result["receipt"])


def test_a_workers_child_ends_with_it(box):
    child = "setsid sh -c 'echo $$ > ../pid; sleep 600'"
    worker = f"{child} & until test -s ../pid; do sleep 0.01; done; touch a"
    assert box.run("Do.\n## Done when\n- `test -e a`", "--worker", worker)["status"] == "achieved"
    assert not psutil.pid_exists(int(box.read("../pid")))


@pytest.mark.parametrize("record", ["on", "off"])
def test_the_files_of_a_switch_of_branch_are_not_work(box, pause, record):
    box.env["MDOS_RECORD"] = record
    box.sh("git switch -qc side; mkdir d; touch d/theirs; echo side >> lines; git add .")
    box.sh("echo side >> notes.txt; git commit -qam side; git switch -q main")
    result = box.run(steps("git switch -q side; touch new; echo run >> notes.txt"))
    assert result["changed"] == {"added": ["new"], "modified": ["notes.txt"], "deleted": []}
    assert box.json("undo")["exit"] == 0
    assert box.sh("git status --short") == "?? task.md\n"


def test_with_no_record_a_worktree_inside_the_project_is_another_project(box, pause):
    box.env["MDOS_RECORD"] = "off"
    box.sh("git worktree add -q trees/y")
    result = run(box, pause, steps(f"touch a; {pause}"), "touch trees/y/theirs")
    assert result["changed"]["added"] == ["a"]


def test_an_edit_is_lost_also_if_the_file_is_then_written_again(box, pause):
    box.sh("echo mine >> notes.txt")
    box.write("clean.sh", "git checkout -q notes.txt; echo run >> notes.txt")
    assert "discards your uncommitted edits" in box.run(steps("sh clean.sh"))["message"]
    assert box.read("notes.txt") == "old\nmine\n"


def test_going_back_to_the_persons_staged_version_loses_nothing(box, pause):
    box.sh("echo mine >> notes.txt; git add notes.txt")
    assert box.run(steps("echo debug >> notes.txt", "sed -i /debug/d notes.txt"))["exit"] == 0


def test_a_pop_that_uncovers_a_stash_of_protected_files_stands(box, pause):
    box.sh("echo more | tee -a SOUL.md notes.txt; git stash -q; echo mine >> notes.txt")
    assert box.run(steps("git stash -q", "git stash pop -q"))["status"] == "achieved"
    assert box.read("notes.txt") == "old\nmine\n"


def test_a_busy_command_lets_go_of_a_file_that_it_has_closed(box, pause):
    busy = "import os\nprint(21, file=open('lines', 'a'))\n"
    busy += f"while not os.path.exists('{pause.go}'):"
    box.write("busy.py", f"{busy} sum(range(10**6))")

    def person():
        recorded(box, "leave", "lines")
        box.sh("sed -i 1s/.*/mine/ lines")

    box.write("task.md", steps('touch "$TMPDIR/begun"; python busy.py'))
    assert pause.during(box, person, "run", "task.md")["status"] == "achieved"
    assert (box.json("undo")["exit"], box.read("lines")) == (0, box.sh("echo mine; seq 2 20"))


def test_a_file_stays_the_runs_when_it_sets_its_time(box, pause):
    box.write("touch.py", "import os; os.utime('new', (1, 1))")
    box.run(steps("echo x > new; sleep 0.3; python touch.py"))
    assert (box.json("undo")["exit"], box.has("new")) == (0, False)


def test_undo_removes_a_file_that_came_back_by_a_merge(box, pause):
    made = "git switch -qc side; echo x > new; git add new; git commit -qm new"
    box.run(steps(made, "git switch -q main", "git merge -q side"))
    assert (box.json("undo")["exit"], box.has("new")) == (0, False)


def test_a_database_that_is_too_large_to_copy_can_be_read(box):
    box.write("TOOLS.md", "---\nsnapshot_limit: 2 MB\n---\n")
    box.write("sql.py", "import sqlite3, sys; sqlite3.connect('db').executescript(sys.argv[1])")
    box.sh("python sql.py 'create table t as select zeroblob(3000000)'")
    assert box.run(steps("python sql.py 'select count(*) from t'"))["status"] == "achieved"
