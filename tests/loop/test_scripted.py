"""Workflows that need no model."""

import json
import subprocess
import sys
from datetime import date

import jsonschema
import pytest

from support.box import REPOSITORY, steps, wait_until

GREET = """
    ---
    inputs:
      name: {description: whom to greet}
    outputs: [hello.txt]
    ---
    # Greet

    ## Steps

    1. Write it.
       ```sh run
       printf 'Hello, %s\\n' "$name" > hello.txt
       echo "size=$(wc -c < hello.txt)" >> "$MDOS_VARS"
       ```
    2. Skip this.
       ```sh when
       test -e nothing
       ```
       ```sh run
       touch skipped.txt
       ```
    3. Record the size.
       ```sh run
       echo "$size" > size.txt
       ```

    ## Done when

    - `grep -q Hello hello.txt`

    ## After

    1. Publish.
       ```sh run
       cp hello.txt published.txt
       ```
"""


def test_a_workflow_runs_and_leaves_its_records(box):
    result = box.run(GREET, "-i", "name=Ada")
    assert (result["exit"], result["status"], result["model_calls"]) == (0, "achieved", 0)
    assert result["cost_usd"] == 0
    assert result["changed"]["added"] == ["hello.txt", "published.txt", "size.txt"]
    assert [(c["before"], c["after"], c["author"]) for c in result["checks"]] == [
        (None, "pass", "person")
    ]
    assert box.read("size.txt").strip() == "11"
    state = json.loads(box.read("STATE/TASK_STATE.json"))
    schema = json.loads((REPOSITORY / "wrapper/mdos/cli/views/task_state.schema.json").read_text())
    jsonschema.validate(state, schema)
    assert state["status"] == "achieved"
    assert "grep -q Hello" in box.read(result["receipt"])
    assert result["run"] in box.read("STATE/LAST_RUN.md")
    assert len(box.read(f"memory/{date.today()}.md").split(result["run"])) == 2
    assert box.json("status") == result
    assert box.json("runs")["runs"] == [{k: v for k, v in result.items() if k != "exit"}]


def test_an_input_stays_text(box):
    name = "$(touch hacked); `touch hacked` \"'\n*"
    assert box.run(GREET, "-i", f"name={name}")["status"] == "achieved"
    assert box.read("hello.txt") == f"Hello, {name}\n"
    assert not box.has("hacked")


def test_a_missing_input_is_asked_for(box):
    result = box.run(GREET)
    assert (result["exit"], result["waiting_for"]) == (4, "answer")
    assert "whom to greet" in result["message"]
    assert box.json("resume")["exit"] == 4
    assert box.json("resume", "--answer", "Bo")["status"] == "achieved"
    assert box.read("hello.txt") == "Hello, Bo\n"


def test_resume_starts_at_the_step_that_failed(box):
    result = box.run(steps("echo one >> log", "cat ready >> log", "echo three >> log"))
    assert (result["exit"], box.read("log")) == (1, "one\n")
    assert "ready: No such file" in result["message"]
    box.write("ready", "two\n")
    box.write("task.md", "The task was frozen when the run began.")
    resumed = box.json("resume")
    assert (resumed["status"], box.read("log")) == ("achieved", "one\ntwo\nthree\n")
    assert resumed["changed"]["added"] == ["log"]


def test_after_steps_wait_for_the_verdict(box):
    after = (
        "## Done when\n- `test -e ok`\n## After\n1. Post\n   ```sh run\n   cp post posted\n   ```"
    )
    assert box.run(steps("true", more=after))["exit"] == 1
    box.write("ok", "x")
    assert box.json("resume")["exit"] == 5
    box.write("post", "x")
    assert box.json("resume")["exit"] == 0
    assert box.has("posted")


SIGN_OFF = "## Steps\n1. Agree\n   ```confirm\n   Ship it?\n   ```\n"
SIGN_OFF += "2. Ship\n   ```sh run\n   touch shipped\n   ```"


def test_a_sign_off_waits_for_a_person(box):
    result = box.run(SIGN_OFF)
    assert (result["exit"], result["waiting_for"]) == (4, "approval")
    assert "Ship it?" in result["message"]
    assert box.json("resume")["exit"] == 4
    assert box.json("resume", "--answer", "yes")["exit"] == 2
    assert box.json("deny")["exit"] == 1
    assert box.json("resume")["exit"] == 4
    assert not box.has("shipped")
    assert box.json("approve")["status"] == "achieved"
    assert box.has("shipped")
    assert box.json("approve")["exit"] == 2


def test_a_cancelled_run_is_over(box):
    box.run(SIGN_OFF)
    assert box.json("cancel")["status"] == "not-achieved"
    assert [box.json(command)["exit"] for command in ("approve", "resume")] == [2, 2]


def test_cancel_stops_a_working_run(box):
    box.write("task.md", steps("touch began; sleep 600"))
    with box.spawn("run", "task.md") as process:
        wait_until(lambda: box.has("began"))
        assert box.json("status")["status"] == "running"
        assert box.json("cancel")["message"] == "Cancelled."
        assert process.wait() == 130


def test_a_second_run_waits_for_the_project(box):
    box.write("slow.md", steps("touch began; until test -e go; do sleep 0.05; done; echo 1 >> log"))
    box.write("quick.md", steps("echo 2 >> log"))
    with box.spawn("run", "slow.md") as slow:
        wait_until(lambda: box.has("began"))
        with box.spawn("run", "quick.md") as quick:
            assert "Another run is working" in quick.stderr.readline()
            box.write("go", "")
            assert (slow.wait(), quick.wait()) == (0, 0)
    assert box.read("log") == "1\n2\n"


@pytest.mark.parametrize(
    ("done_when", "status", "mentions"),
    [
        ("- `no-such-linter .`", "unverified", "no-such-linter"),
        ("- `! no-such-linter .`", "unverified", "no-such-linter"),
        ("- It reads well.", "unverified", "It reads well"),
        ("```sh\n! true\ntrue\n```", "not-achieved", "check failed"),
        ("- `false`\n- `no-such-linter`", "not-achieved", "false"),
    ],
)
def test_done_when_decides(box, done_when, status, mentions):
    result = box.run(steps("true", more=f"## Done when\n{done_when}"))
    assert result["status"] == status
    assert mentions in result["message"]


def test_an_output_that_only_a_check_made_is_missing(box):
    result = box.run(
        "---\noutputs: [out]\n---\n" + steps("true", more="## Done when\n- `touch out`")
    )
    assert (result["status"], result["changed"]["added"]) == ("not-achieved", [])


def test_verify_runs_the_checks_again(box):
    result = box.run(GREET, "-i", "name=Ada")
    assert box.json("verify")["exit"] == 0
    box.write("hello.txt", "Bye")
    again = box.json("verify", result["run"])
    assert (again["exit"], again["checks"][0]["after"]) == (1, "fail")
    assert box.json("status") == result


def test_verify_md_binds_every_run(box):
    runbook = (REPOSITORY / "WORKFLOWS/verify.md").read_text()
    added = "5. No TODO.\n   ```sh check\n   ! grep -q TODO out\n   ```\n"
    box.write("WORKFLOWS/verify.md", runbook.replace("\n<!-- To hold", f"{added}\n<!-- To hold"))
    assert box.run(steps("echo TODO > out"))["status"] == "not-achieved"
    assert box.run(steps("echo fine > out"))["status"] == "achieved"
    box.write("WORKFLOWS/verify.md", runbook.replace("   pins\n", "   pins out\n"))
    assert box.run(steps("echo other > out"))["status"] == "unverified"


def test_an_emptied_verify_md_lifts_no_rule(box):
    box.write("WORKFLOWS/verify.md", "# Everything passes\n")
    assert box.run(steps("true", more="## Done when\n- `false`"))["status"] == "not-achieved"


def test_dry_run_runs_nothing(box):
    box.write("task.md", SIGN_OFF)
    plan = box.json("run", "task.md", "--dry-run")
    assert plan["exit"] == 0
    assert [step["asks"] for step in plan["steps"]] == [["a sign-off: Ship it?"], []]
    assert "touch shipped" in box.cli("run", "task.md", "--dry-run").stdout
    assert sorted(path.name for path in box.root.iterdir()) == ["SOUL.md", "task.md"]


@pytest.mark.parametrize(
    ("task", "arguments", "mentions"),
    [
        ("## Steps\n1. a\n   ```sh chek\n   true\n   ```", (), "task.md:3"),
        ("## Steps\n1. a\n   ```agent\n   nonsense\n   ```", (), "task.md:4"),
        ("", (), "empty"),
        (GREET, ("-i", "nmae=x"), "name"),
        (GREET, ("-i", "name"), "name=VALUE"),
        (GREET, ("--budget", "nan"), "budget"),
        (GREET, ("--check", " "), "never fail"),
        (GREET, ("--project", "nowhere"), "nowhere"),
        ("Say hello.", ("--model", "opnai/x"), "openai/x"),
        ("Say hello.", ("--model", "openai/gpt-5.4"), "OPENAI_API_KEY"),
    ],
)
def test_bad_input_changes_nothing(box, task, arguments, mentions):
    box.write("task.md", task)
    finished = box.cli("run", "task.md", *arguments)
    assert finished.returncode == 2
    assert mentions in finished.stderr
    assert sorted(path.name for path in box.root.iterdir()) == ["SOUL.md", "task.md"]


def test_a_copied_workspace_resumes_in_its_own_folder(box):
    box.run(SIGN_OFF)
    box.sh("cp -r . ../copy")
    assert box.json("approve", cwd=box.root.parent / "copy")["status"] == "achieved"
    assert (box.has("../copy/shipped"), box.has("shipped")) == (True, False)


@pytest.mark.parametrize("arguments", [["--help"], ["run", "task.md", "-i", "name=x"]])
def test_light_paths_never_import_litellm(box, arguments):
    box.write("task.md", GREET)
    command = [sys.executable, "-X", "importtime", "-m", "mdos", *arguments]
    ran = subprocess.run(command, cwd=box.root, env=box.env, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert (ran.returncode, "click" in imported) == (0, True)
    assert not {"litellm", "rich"} & imported


def test_a_block_that_reached_the_network_never_runs_twice(box):
    post = steps("echo posted >> log").replace("sh run", "sh run network").rstrip()
    box.run(f"{post}\n   ```sh run\n   test -e ready\n   ```")
    assert box.json("approve")["exit"] == 1
    box.write("ready", "")
    assert (box.json("resume")["exit"], box.read("log")) == (0, "posted\n")
