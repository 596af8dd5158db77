"""`attempts` and `escalate`."""

import pytest

from support.model_server import done, shell, write

TASK = "Write hello in a.txt.\n## Done when\n- `grep -x hello a.txt`\n"
WRONG = [shell("echo wrong-path > junk.txt; echo more >> mine.txt"), done()]
RIGHT = [write("a.txt", "hello\n"), done()]


def front(**keys):
    return "---\n" + "".join(f"{key}: {value}\n" for key, value in keys.items()) + "---\n"


def test_the_next_model_starts_from_the_first_files_and_hears_only_what_failed(box, model):
    box.write("TOOLS.md", front(escalate="[openai/bigger]"))
    box.write("mine.txt", "mine\n")

    def meanwhile(_):
        box.write("theirs.txt", "saved meanwhile")
        return done()

    model.script(WRONG[0], meanwhile, *RIGHT)
    result = box.run(front(attempts=2, tries=1) + TASK)
    assert result["status"] == "achieved"
    assert result["changed"] == {"added": ["a.txt"], "modified": [], "deleted": []}
    assert (box.read("mine.txt"), box.has("junk.txt"), box.has("theirs.txt")) == (
        "mine\n",
        False,
        True,
    )
    assert [body["model"] for body in model.requests[:4]] == ["scripted"] * 2 + ["bigger"] * 2
    assert "No such file" in model.heard(2) and "wrong-path" not in model.heard(2)
    assert box.json("undo")["exit"] == 0 and not box.has("a.txt")


def test_a_stuck_run_starts_afresh_and_the_last_attempts_work_stays(box, model):
    model.script(write("first.txt", "x"), *[shell("true")] * 6, write("last.txt", "x"), done())
    result = box.run(front(tries=1) + TASK, "--attempts", "2")
    assert (result["status"], result["changed"]["added"]) == ("not-achieved", ["last.txt"])
    assert not box.has("first.txt") and "stuck" in model.heard()


def test_one_budget_covers_all_attempts_and_an_unusable_model_is_passed_over(box, worker):
    box.write("TOOLS.md", front(escalate="[openai/no-key]"))
    costs = """echo '{"type": "usage", "cost_usd": 0.5}'"""
    command = worker(f"{costs}; echo $N >> count; [ $N != 3 ] || echo hello > a.txt")
    result = box.run(front(attempts=5, tries=1) + TASK, "--worker", command, "--budget", "1")
    assert (result["waiting_for"], len(worker.briefs())) == ("budget", 2)
    assert "OPENAI_API_KEY" in box.read(result["receipt"])
    assert box.json("resume", "--budget", "2")["status"] == "achieved"
    assert box.read("count") == "3\n"


def test_scripted_steps_run_again_but_not_one_that_reached_the_network(box, worker):
    task = f"""{front(attempts=2, tries=1)}## Steps
1. Send.
   ```sh run network
   echo $RANDOM$RANDOM >> sent.txt
   ```
2. Prepare.
   ```sh run
   echo ready >> ready.txt
   ```
3. {TASK}"""
    command = worker(f"cp sent.txt {worker.folder}/sent$N; [ $N = 1 ] || echo hello > a.txt")
    assert box.run(task, "--worker", command)["waiting_for"] == "approval"
    assert box.json("approve")["status"] == "achieved"
    assert box.read("sent.txt") == (worker.folder / "sent1").read_text()
    assert box.read("ready.txt") == "ready\n"


def test_what_is_learned_leaves_out_the_failed_attempt(box, model):
    box.write("mine.txt", "mine\n")
    model.script(*WRONG, shell("echo hello > a.txt"), done())
    assert box.run(front(attempts=2, tries=1) + TASK)["status"] == "achieved"
    box.json("learn", "--name", "greet", "--yes")
    assert "echo hello > a.txt" in model.heard() and "junk" not in model.heard()


@pytest.mark.parametrize("value", ["0", "many", "1.5"])
def test_a_bad_number_is_refused(box, value):
    result = box.run(front(attempts=value) + TASK, "--worker", "true")
    assert result["exit"] == 2 and "attempts" in result["message"]


def test_each_row_has_its_own_attempts_and_a_model_can_take_over_from_a_worker(box, model):
    box.write("TOOLS.md", front(escalate="openai/bigger"))
    box.write("rows.csv", "name\neasy\nhard\n")
    task = front(tries=1, inputs="{name: x}") + 'Make it.\n## Done when\n- `test -f "$name"`\n'
    model.script(write("hard", "x"), done())
    command = '[ "$name" = easy ] && touch easy || touch junk'
    result = box.run(task, "--each", "rows.csv", "--attempts", "2", "--worker", command)
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["easy", "hard"])
    assert "bigger" in {body["model"] for body in model.requests}
