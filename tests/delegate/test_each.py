"""`run --each`."""

import re
import signal
import threading

import pytest

from mdos.core.journal import Playbook
from mdos.workspace.memory import fingerprint
from support.box import steps, wait_until
from support.inline import inline
from support.model_server import done, write

HEAD = "---\ninputs: [name]\n---\n"
GREET = f'{HEAD}## Steps\n1. Greet.\n\n## Done when\n- `test -s "$name.txt"`\n'
PRICES = "---\nprices: {openai/scripted: {input: 100, output: 100}}\n---\n"


def each(box, text, names, *flags):
    box.write("WORKFLOWS/job.md", text)
    box.write("rows.csv", "\n".join(["name", *names]))
    return "run", "job", "--each", "rows.csv", *flags


def statuses(result):
    return [row["status"] for row in result["rows"]]


def greet(model, first=lambda name: None):
    def reply(body):
        if any(message["role"] == "assistant" for message in body["messages"]):
            return done()
        name = re.search(r"name=(\w+)", body["messages"][1]["content"])[1]
        first(name)
        return write(f"{name}.txt", "hello")

    model.replies = [reply] * 100


def test_rows_run_side_by_side_on_one_bill(box, model):
    box.write("WORKFLOWS/budget.md", PRICES)
    box.commit()
    together = threading.Barrier(3, timeout=60)
    greet(model, lambda _: together.wait())
    result = box.json(*each(box, GREET, "abc", "--budget", "20"))
    assert (result["exit"], statuses(result)) == (0, ["achieved"] * 3), result
    assert result["changed"]["added"] == ["a.txt", "b.txt", "c.txt"]
    assert (result["model_calls"], result["cost_usd"]) == (9, pytest.approx(0.099))
    assert inline(box).json("costs")["total"]["cost_usd"] == pytest.approx(0.099)
    for row in result["rows"]:
        assert box.has(row["receipt"]) and row["run"] in box.read(result["receipt"])
    assert re.search(r"achieved +Row 2 \(name=b\)", box.cli("status").stdout)
    assert box.json("undo")["restored"] == ["a.txt", "b.txt", "c.txt"]


def test_only_achieved_rows_come_back_and_a_failed_row_resumes(box, here):
    make = 'test ! -e out; mkdir out; echo "$RANDOM" > "out/$name"; echo same > shared.txt'
    result = box.json(*each(box, HEAD + steps(make, '[ "$name" != b ] || test -e fix'), "abc"))
    assert (result["exit"], statuses(result)) == (1, ["achieved", "not-achieved", "achieved"])
    assert result["changed"]["added"] == ["out/a", "out/c", "shared.txt"]
    box.write("fix", "")
    box.write("out/a", "mine")
    again = here.resume()
    assert again.status == "achieved" and box.has("out/b") and box.read("out/a") == "mine"
    assert [row.run for row in again.rows] == [row["run"] for row in result["rows"]]


def test_conflicts_are_reported_and_nothing_is_overwritten(box, model):
    box.write("all.txt", "before\n")
    greet(model, lambda _: box.write("a.txt", "mine"))
    script = '2. Sign.\n   ```sh run\n   echo "$name" | tee -a all.txt WORKFLOWS/new.md\n   ```\n'
    result = box.json(*each(box, GREET.replace("\n\n", f"\n{script}\n"), "ab"))
    assert (result["status"], statuses(result)) == ("not-achieved", ["achieved"] * 2)
    assert (box.read("all.txt"), box.read("a.txt")) == ("before\n", "mine")
    assert result["changed"] == {"added": ["b.txt"], "modified": [], "deleted": []}
    first = result["rows"][0]
    assert first["conflicts"] == {
        "a.txt": "it was changed in the project meanwhile",
        "all.txt": "parts 1, 2 differ on it",
        "WORKFLOWS/new.md": "no run may change it",
    }
    assert box.read(f"{first['kept']}/all.txt") == "before\na\n"
    assert box.read(f"{first['kept']}/a.txt") == "hello"


def test_each_row_that_needs_a_person_is_asked_in_turn(box, here):
    for name in "ab":
        box.write(f"{name}.old", name)
    result = box.json(*each(box, HEAD + steps('rm -f "$name.old"; touch "$name.new"'), "abc"))
    assert (result["exit"], statuses(result)) == (4, ["waiting", "waiting", "achieved"])
    assert result["message"].startswith("Row 1") and box.has("c.new")
    assert here.resume(approve=True).message.startswith("Row 2")
    result = here.resume(approve=False)
    assert [row.status for row in result.rows] == ["achieved", "not-achieved", "achieved"]
    assert (result.changed.deleted, box.has("b.old")) == (["a.old"], True)


def test_the_workspaces_rules_and_standing_approvals_hold(box, here):
    box.write(
        "TOOLS.md", "## Rules\n\n| Command | Decision | Why |\n|-|-|-|\n| date | deny | no |\n"
    )
    assert statuses(box.json(*each(box, HEAD + steps("date"), "a"))) == ["not-achieved"]
    needy = HEAD + steps('touch "$name"').replace("sh run", "sh run env=COLOUR")
    assert statuses(box.json(*each(box, needy, "ab"))) == ["waiting"] * 2
    assert here.resume(approve=True).status == "achieved"
    assert box.json(*each(box, needy, "c"))["status"] == "achieved"


def test_rows_share_one_cap(box, model, here):
    box.write("WORKFLOWS/budget.md", PRICES)
    model.usage = lambda _: {"prompt_tokens": 2000, "completion_tokens": 500}
    greet(model)
    result = box.json(*each(box, GREET, "abc", "--budget", "1.5"))
    assert result["waiting_for"] == "budget" and f"resume {result['run']}" in result["message"]
    assert 0 < result["cost_usd"] <= 1.5
    again = here.resume(budget=10)
    assert (again.status, again.model_calls, again.cost_usd) == ("achieved", 9, pytest.approx(2.25))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_resumes_with_no_row_begun_twice(box, model, here, how):
    box.write("WORKFLOWS/budget.md", PRICES.replace("100", "1"))
    begun, release = [], threading.Event()
    greet(model, lambda name: (begun.append(name), name == "b" and release.wait(60)))
    with box.spawn(*each(box, GREET, "abc", "--jobs", "1")) as process:
        wait_until(lambda: "b" in begun)
        process.send_signal(how)
    release.set()
    result = here.resume()
    assert (result.status, result.changed.added) == ("achieved", ["a.txt", "b.txt", "c.txt"])
    assert begun.count("a") == 1 and len(list((box.root / "LOGS").iterdir())) == 4
    assert result.model_calls == 9 and result.cost_usd < (0.1 if how == signal.SIGINT else 1.1)


def test_a_row_of_totals_or_units_is_asked_about(box):
    box.write("task.md", "---\ninputs: [name, n]\n---\n" + steps("true"))
    box.write("rows.csv", "name,n\na,10\nb,20\nTotal,30\n")
    for answer, rows in ("deny", [1, 2]), ("approve", [1, 2, 3]):
        asked = box.json("run", "task.md", "--each", "rows.csv", "--jobs", "1")
        assert "rows.csv:4: the last row may be a total" in asked["message"]
        assert (asked["waiting_for"], asked.get("rows", [])) == ("approval", [])
        result = box.json(answer)
        assert (result["status"], [row["row"] for row in result["rows"]]) == ("achieved", rows)
    box.write("rows.csv", "name,n\na,1\nb,2\nc,3\n")
    assert box.json("run", "task.md", "--each", "rows.csv", "--dry-run")["notices"] == []
    for last, is_noticed in ("Summe;1.002,75 €", True), ("Total;7", False):
        box.write("rows.csv", f"name;n\na;1.000,50 €\nb;2,25 €\n{last}\n")
        shown = box.json("run", "task.md", "--each", "rows.csv", "--dry-run")
        assert (len(shown["rows"]), bool(shown["notices"])) == (3, is_noticed)
    box.write("rows.csv", "name,n\nwho,kg\na,10\nb,20\n")
    (notice,) = box.json("run", "task.md", "--each", "rows.csv", "--dry-run")["notices"]
    assert notice.startswith("rows.csv:2: the first row may be part of the header")


def test_a_bad_row_or_no_model_stops_everything(box):
    refused = box.cli(*each(box, HEAD + steps("touch ran"), ["a", "b,c"]))
    assert refused.returncode == 2 and "rows.csv:3:" in refused.stderr
    assert "needs a model" in box.cli(*each(box, GREET, "a")).stderr
    assert "--model" in box.cli(*each(box, GREET, "a", "--model", "host")).stderr
    tidied = HEAD + steps("touch ran") + "\n## Always\n1. Tidy up.\n"
    assert "--model" in box.cli(*each(box, tidied, "a", "--model", "host")).stderr
    assert not box.has("LOGS")


def test_rows_delegate_and_each_gets_its_own_answer(box, model, here):
    box.write("SKILLS/host/SKILL.md", "---\nname: host\ndescription: Greet\n---\nBe warm.\n")
    box.write("WORKFLOWS/sign.md", "---\ninputs: [name, by]\n---\n" + steps('touch "$name.$by"'))
    role = (
        '1. Greet.\n   ```agent\n   role host\n   ```\n   ```sh check\n   ls "$name.txt"\n   ```\n'
    )
    sign = "2. Sign.\n   ```agent\n   run sign name=$name\n   ```\n"
    greet(model)
    result = box.json(*each(box, f"{HEAD}## Steps\n{role}{sign}", "ab"))
    assert result["waiting_for"] == "answer" and result["message"].startswith("Row 1")
    assert here.resume(answer="x").message.startswith("Row 2")
    result = here.resume(answer="y")
    assert (result.status, result.model_calls) == ("achieved", 6)
    assert result.changed.added == ["a.txt", "a.x", "b.txt", "b.y"]


def test_every_row_of_a_learned_task_follows_its_workflow(box):
    task = "Greet the person."
    learned = f"learned: {{task: {fingerprint(Playbook('', task))}}}"
    head = f"---\ninputs: {{name: {{default: first}}}}\n{learned}\n---\n"
    each(box, head + steps('touch "$name.txt"'), "ab")
    result = box.json("run", task, "--each", "rows.csv")
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["a.txt", "b.txt"])


def test_a_folder_that_cannot_come_back_is_named_and_is_no_output(box):
    head = "---\ninputs: [name]\noutputs: [env/tool]\n---\n"
    make = "mkdir env __pycache__; touch env/pyvenv.cfg env/tool"
    result = box.json(*each(box, head + steps(make), "a"))
    assert (result["status"], statuses(result)) == ("not-achieved", ["achieved"])
    assert "env/tool is missing" in result["message"]
    assert re.findall(r"(\S+) is a dependency", box.read(result["receipt"])) == ["env/"]


def test_links_lead_out_of_the_project_and_within_the_copy(box):
    box.write("../data/a", "outside\n")
    box.sh("mkdir in out; ln -s ../../data in/data; ln -s ../out in/out")
    result = box.json(*each(box, HEAD + steps('cp "in/data/$name" in/out/'), "a"))
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["out/a"])
    assert box.read("out/a") == "outside\n"


def test_a_row_can_be_learned_but_not_the_whole(box, model):
    greet(model)
    box.write("task.md", GREET)
    box.write("rows.csv", "name\na\n")
    (row,) = box.json("run", "task.md", "--each", "rows.csv")["rows"]
    assert "one row" in box.json("learn", "--name", "greet")["message"]
    model.script("## Steps\n1. Greet them.\n")
    assert box.json("learn", row["run"], "--name", "greet")["waiting_for"] == "approval"


def second_row_waits(box):
    box.write("old.txt", "mine")
    script = """[ "$name" = a ] || python3 -c 'import os; os.remove("old.txt")'"""
    whole = box.json(*each(box, HEAD + steps(script), "ab"))
    assert statuses(whole) == ["achieved", "waiting"]
    return whole


def test_rows_are_cancelled_and_undone_through_the_whole(box):
    whole = second_row_waits(box)
    refused = box.cli("undo", whole["rows"][0]["run"])
    assert refused.returncode == 2 and whole["run"] in refused.stderr
    assert statuses(box.json("cancel")) == ["achieved", "not-achieved"]
    found = sorted(run["status"] for run in box.json("runs")["runs"])
    assert found == ["achieved", "not-achieved", "not-achieved"]


def test_undoing_a_whole_that_waits_ends_its_rows(box):
    whole = second_row_waits(box)
    assert box.cli("undo").returncode == 0
    assert statuses(box.json("status", whole["run"])) == ["achieved", "not-achieved"]
    found = sorted(run["status"] for run in box.json("runs")["runs"])
    assert found == ["achieved", "not-achieved", "not-achieved"]
    assert box.read("old.txt") == "mine"
