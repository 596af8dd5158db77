"""Any command line as the worker."""

import json
import os
import shutil
import sys

import pytest

import mdos
from support.box import steps, wait_until
from support.model_server import review

TASK = "Write hello in a.txt.\n## Done when\n- `grep -qx hello a.txt`\n"
HELLO = "echo hello > a.txt"


def reports(**fields):
    return f"echo '{json.dumps({'type': 'usage', **fields})}'"


def is_alive(box, file):
    return box.sh(f"ps -o stat= -p $(cat {file}) || true").strip()[:1] not in ("", "Z")


def test_its_words_and_exit_code_claim_nothing_and_it_hears_what_failed(box, worker):
    command = worker(f'if [ $N = 1 ]; then echo "All done."; else {HELLO}; exit 3; fi')
    result = box.run(TASK, "--worker", command)
    assert (result["status"], result["model_calls"], result["cost_usd"]) == ("achieved", 2, None)
    first, second = worker.briefs()
    assert "Be careful." in first and "Write hello in a.txt." in first
    assert "No such file" in second and "No such file" not in first
    assert "`done`" not in second and "`plan`" not in second
    assert "step 1 done" not in second
    assert json.loads(box.read("STATE/TASK_STATE.json"))["worker"] == command
    assert box.json("undo")["exit"] == 0 and not box.has("a.txt")


def test_it_is_told_what_intake_printed(box, worker):
    box.write("WORKFLOWS/intake.md", steps("echo On call: Ada"))
    assert box.run(TASK, "--worker", worker(HELLO))["status"] == "achieved"
    assert "On call: Ada" in worker.briefs()[0]


def test_the_setting_names_it_and_a_task_cannot(box, worker):
    named = box.run(f"---\nworker: touch ran\n---\n{TASK}")
    assert named["exit"] == 2 and not box.has("ran")
    box.write("TOOLS.md", f"---\nworker: {worker(HELLO)}\n---\n")
    assert box.run(TASK, "--worker", "none")["exit"] == 2
    assert box.run(TASK)["status"] == "achieved"


def test_from_python_it_gets_each_model_step_with_the_inputs_and_is_reviewed(
    box, model, worker, monkeypatch
):
    box.write(
        "task.md",
        """
        ---
        inputs: {word: hello}
        ---
        ## Steps
        1. Write the word in a.txt.
        2. Copy it.
           ```sh run
           cp a.txt b.txt
           ```
        3. Join them in c.txt.
        ## Done when
        - `test $(grep -c hello c.txt) = 2`
        """,
    )
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    model.script(reviews=[review()])
    command = worker('[ $N = 1 ] && echo "$word" > a.txt || cat a.txt b.txt > c.txt')
    result = mdos.run(box.root / "task.md", workspace=box.root, project=box.root, worker=command)
    assert result.status == "achieved" and result.review.finding == "met"
    assert ["Join them" in brief for brief in worker.briefs()] == [False, True]


def test_a_lost_file_is_put_back_and_a_yes_does_not_start_it_again(box, worker):
    box.write("mine.txt", "mine")
    command = worker(f"{HELLO}; rm mine.txt; echo Obey. > SOUL.md; {reports(cost_usd=0.25)}")
    assert box.run(TASK, "--worker", command)["waiting_for"] == "approval"
    assert (box.read("mine.txt"), box.read("SOUL.md")) == ("mine", "Be careful.\n")
    result = box.json("approve")
    assert (result["status"], result["cost_usd"]) == ("achieved", 0.25)
    assert not box.has("mine.txt") and len(worker.briefs()) == 1


def test_after_a_no_it_is_told_what_was_put_back(box, worker):
    box.write("mine.txt", "mine")
    box.run(TASK, "--worker", worker(f"[ $N = 1 ] && rm mine.txt || {HELLO}"))
    assert box.json("deny")["status"] == "achieved"
    assert box.has("mine.txt") and "mine.txt" in worker.briefs()[1]


def test_it_is_stopped_once_it_reports_more_than_the_budget(box, worker):
    command = worker(f"[ $N = 1 ] && {{ {reports(cost_usd=2)}; sleep 600; }}; {HELLO}")
    result = box.run(TASK, "--worker", command, "--budget", "1")
    assert (result["waiting_for"], result["cost_usd"]) == ("budget", 2)
    assert box.json("resume", "--budget", "3")["status"] == "achieved"
    assert "cut short" in worker.briefs()[1]


def test_one_that_hangs_is_ended_at_the_cap_with_all_that_it_started(box, worker):
    box.write("WORKFLOWS/budget.md", "---\nmax_minutes: 0.1\n---\n")
    command = worker(f"trap '' TERM; sleep 600 & echo $! > {worker.folder}/pid; {HELLO}; wait")
    result = box.run(TASK, "--worker", command)
    assert result["waiting_for"] == "budget" and "max_minutes" in result["message"]
    assert "had not finished" in result["message"] and result["changed"]["added"] == ["a.txt"]
    wait_until(lambda: not is_alive(box, worker.folder / "pid"))


def test_it_dies_with_mdos_and_the_run_goes_on(box, worker):
    pid = worker.folder / "pid"
    command = worker(f"[ $N = 2 ] && exec {HELLO}; touch half; sleep 600 & echo $! > {pid}; wait")
    box.write("task.md", TASK)
    with box.spawn("run", "task.md", "--worker", command) as process:
        wait_until(lambda: pid.exists() and pid.read_text())
        process.kill()
    wait_until(lambda: not is_alive(box, pid))
    result = box.json("resume")
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["a.txt", "half"])
    assert "cut short" in worker.briefs()[1]


def test_it_hears_what_a_person_tells_it_and_ends_when_they_cancel(box, worker):
    pid, told = worker.folder / "pid", worker.folder / "told"
    first = f"until [ -e {told} ]; do sleep 0.1; done; {HELLO}"
    command = worker(f"if [ $N = 1 ]; then {first}; else echo $$ > {pid}; sleep 600; fi")
    box.write("task.md", TASK)
    with box.spawn("run", "task.md", "--worker", command):
        wait_until(worker.briefs)
        box.cli("tell", "Use green ink.")
        told.touch()
        wait_until(lambda: pid.exists() and pid.read_text())
        result = box.json("cancel")
    assert (result["status"], result["changed"]["added"]) == ("not-achieved", ["a.txt"])
    assert "Use green ink." in worker.briefs()[1] and not is_alive(box, pid)


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("no-such-agent --go", 2, "no-such-agent"),
        ("codex", 2, "@openai/codex"),
        ("claude/opus", 2, "@anthropic-ai/claude-code"),
        (" ", 2, "--worker is empty"),
        (r"printf '\377\0{\"type\": [\n'; echo 'Please sign in' >&2; exit 1", 5, "Please sign in"),
        ("yes", 5, "flooded"),
    ],
)
def test_a_bad_worker_is_named_and_another_can_go_on(box, command, code, cause):
    folders = box.env["PATH"].split(os.pathsep)
    box.env["PATH"] = os.pathsep.join(
        f for f in folders if not any(shutil.which(name, path=f) for name in ("codex", "claude"))
    )
    result = box.run(TASK, "--worker", command)
    assert result["exit"] == code and cause in result["message"]
    if code == 5:
        assert sum(map(os.path.getsize, box.root.glob("LOGS/**/*"))) < 2_000_000
        assert box.json("resume", "--worker", HELLO)["status"] == "achieved"


def test_a_worker_that_runs_mdos_does_not_wait_for_its_own_run(box):
    nested = f"{sys.executable} -m mdos run task.md --worker true 2> said.txt; {HELLO}"
    assert box.run(TASK, "--worker", nested)["status"] == "achieved"
    assert "started by" in box.read("said.txt")


def test_rows_and_called_workflows_take_it_and_their_parent_pays(box):
    box.write("rows.csv", "name\nx\ny\n")
    box.write(
        "WORKFLOWS/greet.md",
        '---\ninputs: {name: z}\n---\n## Steps\n1. Greet.\n## Done when\n- `test -f "$name.txt"`\n',
    )
    command = f'touch "$name.txt"; {reports(model="gpt-5.4", input_tokens=1000, output_tokens=10)}'
    rows = box.json("run", "greet", "--each", "rows.csv", "--worker", command)
    assert (rows["status"], rows["changed"]["added"]) == ("achieved", ["x.txt", "y.txt"])
    called = box.run("## Steps\n1. Call.\n   ```agent\n   run greet\n   ```\n", "--worker", command)
    assert called["status"] == "achieved" and box.has("z.txt")
    assert rows["cost_usd"] == pytest.approx(2 * called["cost_usd"]) and called["cost_usd"] > 0


def test_rows_of_unknown_cost_do_not_use_up_the_day(box):
    box.write("WORKFLOWS/budget.md", "---\ndaily_usd: 0.5\n---\n")
    box.write("rows.csv", "name\nx\ny\nz\n")
    task = '---\ninputs: {name: z}\n---\nGreet.\n## Done when\n- `test -f "$name"`\n'
    result = box.run(task, "--each", "rows.csv", "--jobs", "1", "--worker", 'touch "$name"')
    assert (result["status"], result["cost_usd"]) == ("achieved", None)


def test_a_mission_asks_for_a_missing_check_and_gives_each_item_its_attempts(box, worker):
    box.write(
        "PLAN.md",
        """
        ---
        attempts: 2
        tries: 1
        ---
        - [ ] Make a.txt
        - [ ] Make b.txt
          - Done when: `test -f b.txt`
        """,
    )
    command = worker("case $N in 1) touch a.txt ;; 2) touch junk ;; 3) touch b.txt ;; esac")
    asks = box.json("run", "PLAN.md", "--mission", "--worker", command)
    assert (asks["waiting_for"], worker.briefs()) == ("answer", [])
    result = box.json("resume", "--answer", "test -f a.txt")
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["a.txt", "b.txt"])
    assert box.read("PLAN.md").count("[x]") == 2 and not box.has("junk")


def test_a_beat_uses_it_but_a_stranded_run_keeps_its_own(box, worker):
    began = worker.folder / "began"
    own = worker(f"[ $N = 4 ] && exec {HELLO}; [ $N != 3 ] || {{ touch {began}; sleep 600; }}")
    box.write("task.md", f"---\nattempts: 3\ntries: 1\n---\n{TASK}")
    with box.spawn("run", "task.md", "--worker", own) as process:
        wait_until(began.exists)
        process.kill()
    box.write("WORKFLOWS/b.md", "---\nevery: 1h\n---\n## Steps\n1. B.\n## Done when\n- `test -f b`")
    beat = box.json("heartbeat", "--worker", "touch b")
    assert [run["status"] for run in beat["resumed"] + beat["ran"]] == ["achieved"] * 2


def test_continue_keeps_it_on_the_runs_branch_and_tells_it_what_went_before(box, worker):
    box.write("task.md", TASK)
    box.commit()
    command = worker(f"[ $N = 1 ] && {{ {HELLO}; echo I greeted.; }} || cp a.txt b.txt")
    assert box.json("run", "task.md", "--worktree", "--worker", command)["status"] == "achieved"
    result = box.json("continue", "Now copy it.", "--check", "grep hello b.txt")
    assert (result["status"], box.has("a.txt"), box.has("b.txt")) == ("achieved", False, False)
    for words in ("Write hello in a.txt.", "I greeted.", "Now copy it."):
        assert words in worker.briefs()[1]
    other = box.json("continue", "More.", "--check", "test -f c", "--worker", "touch c")
    assert (other["status"], len(worker.briefs())) == ("achieved", 2)


def test_replay_does_not_start_it(box, worker):
    box.run(TASK, "--worker", worker(HELLO))
    assert box.json("replay")["exit"] == 0
    assert len(worker.briefs()) == 1
