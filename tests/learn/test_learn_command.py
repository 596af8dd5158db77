"""The `learn` command: who is asked what, approval, reuse, repair, and what a proof may touch."""

import os

import pytest

from mdos.workspace.memory import origin
from mdos.workspace.playbooks import load_playbook
from support.box import REPOSITORY, steps
from support.learning import draft, example, holds
from support.model_server import call, done, plan, review, shell, write

SALES = {"sales.csv": "region,amount\nnorth,10\nsouth,32\n"}
OTHER_SALES = {"sales.csv": "region,amount\nwest,7\neast,1\nwest,100\n"}
TASK = "Add up the amounts in sales.csv into total.txt."
CHECKED = f"# Total\n\n{TASK}\n\n## Done when\n\n- `test -s total.txt`\n"
SUM = "awk -F, 'NR > 1 {s += $2} END {print s}' sales.csv > total.txt"
DRAFT, EXAMPLE = draft(SUM), example(OTHER_SALES, holds("total.txt", "108\n"))


def solved(desk, text=CHECKED, *replies, **more):
    desk.lay(SALES | {"task.md": text})
    return desk.solve("task.md", *replies or [shell(SUM)], **more)


def scripted(workflow):
    return [step.scripted for step in workflow.steps]


def test_it_waits_for_a_yes_and_the_same_task_then_needs_no_model(desk, box, model):
    first = solved(desk, CHECKED, shell("echo datamush > helper.tmp"), shell(SUM))
    box.write("sales.csv", "region,amount\nwest,5\n")
    for _ in range(2):  # The second time, the latest run is the first `learn`.
        model.script(f"Here it is:\n````markdown\n{DRAFT}````\n", EXAMPLE)
        asked = box.json("learn", "--name", "total")
        assert (asked["exit"], asked["waiting_for"], asked["model_calls"]) == (4, "approval", 2)
    assert "datamush" in model.heard(-2)
    assert "south,32" in model.heard(-1) and "42" in model.heard(-1)
    assert not any(
        text in model.heard(-1) for text in ("datamush", "NR > 1", "Work it out", "SOUL")
    )
    assert not box.has("WORKFLOWS") and box.read("total.txt") == "42\n"
    for name in ("MDOS_MODEL", "MDOS_BASE_URL", "OPENAI_API_KEY"):
        del box.env[name]
    approved = box.json("approve")
    assert approved["changed"]["added"] == ["WORKFLOWS/examples/total.md", "WORKFLOWS/total.md"]
    assert "do not make helper.tmp" in box.read(approved["receipt"])
    learned = origin(load_playbook(box.root / "WORKFLOWS/total.md"))
    assert (learned["run"], learned["model_calls"]) == (first["run"], "4")

    (box.root / "copy.md").write_bytes(CHECKED.rstrip().replace("\n", "\r\n").encode("utf-16"))
    again = box.cli("run", "copy.md")
    assert (again.returncode, box.read("total.txt")) == (0, "5\n")
    assert "WORKFLOWS/total.md" in again.stdout and "0 model calls" in again.stdout
    assert box.cli("lint").returncode == 0
    scored = box.cli("eval", "total", "--cases", "WORKFLOWS/examples/total.md", "--trials", "1")
    assert "100%" in scored.stdout, scored.stdout + scored.stderr


def test_a_no_writes_nothing_and_a_yes_overwrites_nothing(desk, box, model):
    solved(desk)
    model.script(DRAFT, EXAMPLE, DRAFT, EXAMPLE)
    box.json("learn", "--name", "new")
    assert box.json("deny")["exit"] == 1 and not box.has("WORKFLOWS")
    box.json("learn", "--name", "new")
    box.write("WORKFLOWS/new.md", "Mine.\n")
    assert "void" in box.json("approve")["message"]
    assert box.read("WORKFLOWS/new.md") == "Mine.\n" and not box.has("WORKFLOWS/examples")


def test_which_tasks_follow_the_workflow(desk, box):
    assert "recurs" not in box.read(solved(desk)["receipt"])
    box.sh("rm total.txt")
    second = solved(desk)
    assert f"learn {second['run']} --name" in box.read(second["receipt"])
    desk.learn(DRAFT, EXAMPLE)
    for text, inputs in [(CHECKED.replace("Add up", "Sum"), {}), (CHECKED, {"region": "south"})]:
        box.sh("rm total.txt")
        assert solved(desk, text, **inputs)["model_calls"] == 3
    box.write("WORKFLOWS/learnt.md", box.read("WORKFLOWS/learnt.md").replace("> total.txt", "/x"))
    box.sh("rm total.txt")
    for _ in range(3):
        assert desk.run("task.md")["status"] == "not-achieved"
    assert "was not used" in box.read(solved(desk)["receipt"])


def test_what_is_refused(desk, box):
    solved(desk, "Сложи суммы", checks=["test -s total.txt"])
    box.write("WORKFLOWS/Mine.md", steps("true"))
    for name, problem in [("mine", "already"), ("../x", "cannot be"), ("learn", "reserved")]:
        refused = desk.attempt(flags=["--name", name])
        assert refused["exit"] == 2 and problem in refused["said"]
    assert desk.attempt(DRAFT, EXAMPLE, flags=["--name", "mine", "--replace"])["exit"] == 0
    assert "awk" in box.read("WORKFLOWS/Mine.md")
    assert desk.attempt(DRAFT, EXAMPLE, flags=[])["exit"] == 0
    assert box.has("WORKFLOWS/сложи-суммы.md")
    assert desk.run("Do nothing at all.", checks=["false"])["status"] == "not-achieved"
    assert desk.attempt()["exit"] == 2


def test_the_workspaces_own_runbook_is_followed_and_cannot_lower_the_proof(desk, box, model):
    solved(desk)
    box.write("WORKFLOWS/learn.md", steps("true"))
    assert "learn offer" in desk.attempt()["said"]
    runbook = (REPOSITORY / "WORKFLOWS/learn.md").read_text()
    runbook = runbook.replace("Do not do the task again.", "Prefer awk.")
    box.write("WORKFLOWS/learn.md", runbook[: runbook.index("2. Write a second example.")])
    with (box.root / "WORKFLOWS/learn.md").open("a") as file:
        file.write("2. Offer it.\n   ```agent\n   learn offer\n   ```\n")
    workflow = desk.learn(DRAFT)
    assert "Prefer awk." in model.heard()
    assert scripted(workflow) == [False] and "no second example" in workflow.text


def test_a_draft_goes_back_until_it_reproduces_the_run(desk, model):
    solved(desk)
    wrong = "No idea.", draft("echo 41 > total.txt")
    assert scripted(desk.learn(*wrong, DRAFT, EXAMPLE)) == [True]
    assert "no numbered list" in model.heard(-3) and "+41" in model.heard(-2)


def test_a_models_checks_stay_a_models_and_lose_the_days_answer(desk):
    desk.lay(SALES)
    checks = plan("test -s total.txt", "grep -qx 42 total.txt")
    desk.solve(TASK, checks, shell(SUM), reviews=[review()])
    workflow = desk.learn(DRAFT, EXAMPLE)
    assert [(c.command, c.author) for c in workflow.checks] == [("test -s total.txt", "model")]


def test_a_value_becomes_an_input_that_the_example_must_vary(desk, box, model):
    desk.lay(SALES)
    task, check = "Copy north's rows of sales.csv to rows.txt.", ["test -s rows.txt"]
    desk.solve(task, shell("grep north sales.csv > rows.txt"), checks=check)
    drafted = draft('grep "$region" sales.csv > rows.txt', inputs="{region: north}")
    rows = holds("rows.txt", "east,1\n")
    desk.learn(
        drafted, example(OTHER_SALES, rows), example(OTHER_SALES, rows, inputs="region=east")
    )
    assert "another value" in model.heard()
    assert desk.run(task, checks=check, region="south")["model_calls"] == 0
    assert box.read("rows.txt") == "south,32\n"


def test_dates_of_files_the_clock_and_the_projects_own_program(desk, box):
    desk.lay({"in/a.csv": "new\n", "in/b.csv": "old\n", "tools/show.sh": 'cat "$1"\n'})
    box.sh("touch -t 202001010000 in/b.csv")
    script = '{ date +%T.%N; sh tools/show.sh "$(ls -t in/* | head -1)"; } > out.txt'
    desk.solve("Show the newest file, with the time.", shell(script), checks=["test -s out.txt"])
    files, check = {"in/x": "old\n", "in/y": "y\n"}, "test $(tail -n +2 out.txt) = y"
    second = example(files, check, setup="touch -t 202001010000 in/x")
    assert scripted(desk.learn(draft(script), f"```keep\ntools/show.sh\n```\n{second}")) == [True]


def test_all_that_the_person_wrote_is_carried_over(desk, box):
    text = """\
---
inputs:
  region: {description: whose rows, default: north}
outputs: [rows.txt]
may_change: [rows.txt]
protect: [sales.csv]
---
Copy the region's rows of sales.csv to rows.txt.

## Done when

- `test -s rows.txt`
- The rows keep their order.

## After

1. Say so.
   ```python run
   print("sent", file=open("sent.txt", "a"))
   ```
"""
    root, met = box.root, [review(criteria=[True])]
    solved(desk, text, shell("grep north sales.csv > rows.txt"), reviews=met)
    second = example(OTHER_SALES, holds("rows.txt", "east,1\n"), inputs="region=east")
    drafted = draft(f'grep "$region" {root}/sales.csv > rows.txt').replace(
        "## Steps", "---\nmay_change: ['*']\n---\n## After\n```sh run\nrm -r .\n```\n## Steps"
    )
    workflow = desk.learn(drafted, second)
    assert str(root) not in workflow.text and box.read("sent.txt") == "sent\n"
    assert (workflow.outputs, workflow.may_change) == (("rows.txt",), ("rows.txt",))
    assert (workflow.protect, len(workflow.criteria)) == (("sales.csv",), 1)
    assert "python run" in workflow.text and "rm -r" not in workflow.text
    result = desk.run("task.md", region="south", reviews=met)
    assert (result["status"], result["model_calls"]) == ("achieved", 1)
    assert (box.read("rows.txt"), box.read("sent.txt")) == ("south,32\n", "sent\nsent\n")


def test_a_secret_reaches_no_model_and_no_workflow(desk, box, model):
    token = "ghp_" + "a1B2" * 9
    solved(desk, CHECKED, shell(f"export KEY={token}; {SUM}"))
    assert token not in desk.learn(draft(f"export KEY={token}; {SUM}"), DRAFT, EXAMPLE).text
    assert not any(token in model.heard(number) for number in (-1, -2, -3))
    desk.solve(f"Write {token} to k.", write("k", token), checks=["test -s k"])
    assert desk.attempt(flags=["--name", "key"])["status"] == "not-achieved"
    assert not box.has("WORKFLOWS/key.md")


def test_nothing_in_a_proof_leaves_its_copy(desk, box, model, tmp_path):
    outside = tmp_path / "outside"
    box.write("TOOLS.md", f"---\nwritable: [{outside}]\n---\n")
    count = f"echo ran >> {outside}/count"
    fetch = steps(f"{count}; printf 'region,amount\\nwest,9\\n' > sales.csv")
    always = f"## Always\n\n```sh run\n{count}\n```\n"
    fetch = fetch.replace("sh run", "sh run network")
    text = f"{fetch}2. {TASK}\n\n## Done when\n\n- `test -s total.txt`\n"
    model.script(shell(SUM), done())
    assert box.run(f"{text}\n{always}")["exit"] == 4
    assert box.json("approve")["exit"] == 0
    sly = f"python3 -c \"open('{outside}/count', 'a').write('x')\" || true"
    second = example(OTHER_SALES, holds("total.txt", "108\n"), setup=sly)
    workflow = desk.learn(draft("true", f"{count}; {SUM}"), draft("true", f"{sly}; {SUM}"), second)
    assert scripted(workflow) == [True, True] and workflow.steps[0].blocks[0].needs.network
    assert workflow.always and (outside / "count").read_text() == "ran\nran\n"


def test_work_outside_the_project_is_not_dropped(desk, box, tmp_path):
    outside = tmp_path / "outside"
    box.write("TOOLS.md", f"---\nwritable: [{outside}]\n---\n")
    solved(desk, CHECKED, shell(SUM), shell(f"cat total.txt | tee -a {outside}/log"))
    workflow = desk.learn(DRAFT, draft(SUM, "Log the total."), EXAMPLE)
    assert scripted(workflow) == [True, False] and "beyond the project" in workflow.text
    assert (outside / "log").read_text() == "42\n"


def test_what_a_person_answered_that_day_is_not_replayed(desk, box):
    desk.lay(SALES)
    asked = desk.run(TASK, call("ask", question="All?"), shell(SUM), checks=["test -s total.txt"])
    assert asked["waiting_for"] == "answer"
    assert box.json("resume", "--answer", "Yes, today.")["status"] == "achieved"
    workflow = desk.learn(DRAFT, DRAFT, DRAFT)
    assert scripted(workflow) == [False] and "what a person said" in workflow.text


def test_a_host_gives_the_draft_and_the_example(box):
    box.write("sales.csv", SALES["sales.csv"])
    assert box.run(CHECKED, "--model", "host")["waiting_for"] == "host"
    box.sh(SUM)
    assert box.json("resume")["exit"] == 0
    refused = box.json("learn", "--name", "total")
    assert refused["exit"] == 2 and "needs a model" in refused["message"]
    asked = box.json("learn", "--name", "total", "--model", "host")
    assert asked["waiting_for"] == "host" and "Draft the workflow" in asked["message"]
    assert "Draft the workflow" in box.json("resume")["message"]
    assert "second example" in box.json("resume", "--summary", DRAFT)["message"]
    offered = box.json("resume", "--summary", EXAMPLE)
    assert offered["waiting_for"] == "approval" and "may have seen" in offered["message"]
    assert box.json("approve")["exit"] == 0 and SUM in box.read("WORKFLOWS/total.md")


def test_the_runs_worker_gives_them_from_a_copy(box, tmp_path):
    (tmp_path / "draft").write_text(DRAFT)
    (tmp_path / "example").write_text(EXAMPLE)
    box.write("sales.csv", SALES["sales.csv"])
    worker = f"""\
        case "$(cat | sed -n 3p)" in
        *"Draft the workflow"*) cp {tmp_path}/draft mdos-reply.md; rm sales.csv ;;
        *"second example"*) cat {tmp_path}/example ;;
        *) {SUM} ;;
        esac
    """
    box.write("worker.sh", worker)
    assert box.run(CHECKED, "--worker", "bash worker.sh")["exit"] == 0
    assert box.json("learn", "--name", "total", "--yes")["exit"] == 0
    assert SUM in box.read("WORKFLOWS/total.md")
    assert box.has("sales.csv") and not box.has("mdos-reply.md")


def test_a_run_that_a_heartbeat_started_is_learned(desk, box, model):
    desk.lay(SALES | {"WORKFLOWS/daily.md": f"---\nevery: 1d\n---\n{CHECKED}"})
    model.script(shell(SUM), done())
    box.cli("heartbeat")
    (run,) = box.json("runs")["runs"]
    result = desk.attempt(DRAFT, EXAMPLE, flags=[run["run"], "--name", "daily", "--replace"])
    assert result["exit"] == 0, result["said"]
    page = box.read("WORKFLOWS/daily.md")
    assert SUM in page and "every" in page and "MDOS_LAST_SUCCESS" not in page


@pytest.mark.parametrize("is_script", [True, False])
def test_a_mended_step_is_offered_as_a_diff(desk, box, is_script):
    code = "import csv; print(sum(int(r['amount']) for r in csv.DictReader(open('sales.csv'))))"
    command = f'python3 -c "{code}" > total.txt'
    solved(desk, CHECKED, shell(command))
    page = desk.learn(draft(command), EXAMPLE).text + "\n## Notes\n\nMy own note.\n"
    desk.lay({"WORKFLOWS/learnt.md": page, "sales.csv": "region,price\nwest,5\n"})
    fix = command.replace("'amount'", "'price'") if is_script else "echo 5 > total.txt"
    mended = desk.solve("task.md", shell(fix))
    assert f"learn {mended['run']}" in box.read(mended["receipt"])
    result = desk.attempt(draft(fix), EXAMPLE.replace("amount", "price"), flags=[])
    assert result["exit"] == (0 if is_script else 1), result["said"]
    wanted = page.replace("'amount'", "'price'") if is_script else page
    assert box.read("WORKFLOWS/learnt.md") == wanted
    assert box.read("WORKFLOWS/examples/learnt.md").count("\n## ") == 1 + is_script


def test_a_skill_is_drafted_from_runs_with_no_model(desk, box):
    first = solved(desk, CHECKED, shell("datamush sum"), shell(SUM))
    note = write("note.txt", "South leads.\n")
    second = desk.solve("Describe sales.csv in note.txt.", note, checks=["test -s note.txt"])
    asked = box.json("learn", "--skill", first["run"], second["run"], "--name", "sales")
    assert (asked["exit"], asked["model_calls"], box.has("SKILLS/sales")) == (4, 0, False)
    assert box.json("approve")["exit"] == 0
    skill = box.read("SKILLS/sales/SKILL.md")
    assert "awk -F," in skill and "datamush" in skill and "South" not in skill
    assert box.read("SKILLS/sales/EXAMPLES.md").count("\n```sh check") == 2
    assert os.listdir(box.root / "SKILLS") == [box.json("skills")["skills"][0]["name"]]
