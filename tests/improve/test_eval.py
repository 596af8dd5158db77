import json
import signal
import threading

import pytest

from support.box import MDOS, steps, wait_until
from support.model_server import Failure, review, shell
from support.terminal import Terminal
from support.trials import SKILL, give_skill, in_every_trial, note_the_word, trials_begun, word_case

PRICED = '---\nprices: {"openai/scripted": {input: 1, output: 10}}\n---\n'
CALL_USD = (100 * 1 + 10 * 10) / 1e6


@pytest.fixture(autouse=True)
def skill(box, model):
    give_skill(box, word_case("ant") + word_case("bee", "BEE"))
    in_every_trial(model, note_the_word)


def test_eval_reports_each_case_and_is_a_run(box, model):
    box.write("WORKFLOWS/budget.md", PRICED)
    report = box.json("eval", "notes", "--trials", 2, "--jobs", 2)
    assert (report["exit"], report["pass_rate"]) == (0, 0.5)
    assert report["pass_at_k"] == report["pass_all_k"] == {"1": 0.5, "2": 0.5}
    assert [(c["name"], c["passes"]) for c in report["cases"]] == [("Note ant", 2), ("Note bee", 0)]
    assert "grep -qx BEE" in report["cases"][1]["feedback"]
    assert report["cost_usd"] == pytest.approx(len(model.requests) * CALL_USD)
    status = box.json("status")
    assert (status["run"], status["cost_usd"]) == (report["run"], pytest.approx(report["cost_usd"]))
    assert status["model_calls"] == len(model.requests)
    assert json.loads(box.read(f"LOGS/{report['run']}/eval.json"))["cases"] == report["cases"]
    assert not box.has("out.txt")


def test_another_text_takes_the_skills_place_on_the_same_cases(box, model):
    box.write("variant.md", SKILL + "Use CAPITALS.\n")
    report = box.json("eval", "SKILLS/notes", "--against", "variant.md", "--trials", 1)
    passes = [[case["passes"] for case in side["cases"]] for side in (report, report["against"])]
    assert passes == [[1, 0], [0, 1]] and box.read("SKILLS/notes/SKILL.md") == SKILL
    bee = report["against"]["cases"][1]
    assert (bee["verdicts"], bee["findings"], bee["actions"]) == (["achieved"], [], 3)
    assert 4 * bee["tokens"] == 110 * len(model.requests)
    assert not any(figure["shown"] for figure in report["difference"].values())


def test_equal_texts_are_not_shown_to_differ(box):
    box.write("same.md", SKILL)
    shown = box.cli("eval", "notes", "--against", "same.md", "--trials", 1).stdout
    assert "are not shown to differ, on 2 cases. It takes at least 6 to tell." in shown


def test_evaluators_score_a_trial_that_cannot_read_them(box, model):
    box.write("WORKFLOWS/length.md", steps("echo TELLTALE; wc -c < out.txt"))
    box.write("WORKFLOWS/fixed.md", steps("echo 8"))
    give_skill(box, "---\nevaluators: {length: 3, fixed: 1}\n---\n" + word_case("ant"))
    in_every_trial(model, shell("cat .mdos/WORKFLOWS/*"), note_the_word)
    assert box.json("eval", "notes", "--trials", 1)["score"] == (3 * 4 + 8) / 4
    assert "TELLTALE" not in model.heard()
    box.write("WORKFLOWS/fixed.md", steps("cat out.txt"))
    late = box.json("eval", "notes", "--trials", 1)
    assert late["exit"] == 5 and "`fixed` gave no number: its last line is `ant`" in late["message"]


def test_soul_is_scored_on_a_file_of_cases(box):
    box.write("SOUL.md", "Use CAPITALS.\n")
    box.write("my cases.md", word_case("bee", "BEE"))
    assert "--cases" in box.json("eval", "SOUL.md")["message"]
    assert box.json("eval", "SOUL.md", "--cases", "my cases.md", "--trials", 1)["pass_rate"] == 1


def test_a_scripted_workflow_takes_inputs_and_needs_no_model(box):
    del box.env["MDOS_MODEL"], box.env["MDOS_BASE_URL"], box.env["OPENAI_API_KEY"]
    steps = '## Steps\n\n1. Copy.\n   ```sh run\n   cp in.txt "$name"\n   ```\n'
    box.write("WORKFLOWS/copy.md", "---\ninputs:\n  name: {description: where}\n---\n" + steps)
    blocks = {
        "inputs": "name=a b",
        "sh setup": '"$MDOS_PYTHON" -c "print(2.5)" > in.txt',
        "sh check": 'cmp in.txt "$name"',
        "sh score": "cat 'a b'",
    }
    box.write("c.md", "## Copy\n" + "".join(f"```{k}\n{v}\n```\n" for k, v in blocks.items()))
    report = box.json("eval", "copy", "--cases", "c.md", "--trials", 1)
    assert (report["pass_rate"], report["score"], report["cost_usd"]) == (1, 2.5, 0)


def test_a_rubric_can_fail_a_trial_and_the_worker_never_sees_it(box, model):
    give_skill(box, word_case("ant") + "```rubric\nIt rhymes.\n```\n")
    verdicts = iter([True, False])
    model.reviews = [
        lambda body: review(criteria=[next(verdicts)] if "It rhymes" in str(body) else [])
    ] * 9
    (case,) = box.json("eval", "notes", "--trials", 2)["cases"]
    assert (case["passes"], case["feedback"]) == (1, "Not met: It rhymes. (as read)")
    assert "rhymes" not in model.heard()


def test_a_paid_reviewer_of_a_free_worker_has_the_trials_budget(box, model):
    box.write("TOOLS.md", "---\nreview_model: openai/judge\n---\n")
    box.write("WORKFLOWS/budget.md", PRICED.replace("scripted", "judge"))
    give_skill(box, word_case("ant") + "```rubric\nIt rhymes.\n```\n")
    model.reviews = [review(criteria=[True])]
    report = box.json("eval", "notes", "--trials", 1)
    assert (report["pass_rate"], report["cost_usd"]) == (1, pytest.approx(CALL_USD))
    assert box.json("status")["cost_usd"] == pytest.approx(CALL_USD)
    assert len(model.review_requests) == 1  # The rubric's. The trial calls none of its own.


def test_a_budget_that_is_no_number_is_refused(box, model):
    assert (box.json("eval", "notes", "--trial-budget", "nan")["exit"], model.requests) == (2, [])


def test_a_case_that_passes_with_no_work_is_reported(box):
    give_skill(box, word_case("ant") + "```sh setup\necho ant > out.txt\n```\n" + word_case("bee"))
    assert (
        "no work, so they show nothing: Note ant." in box.cli("eval", "notes", "--trials", 1).stdout
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("rm SKILLS/notes/EXAMPLES.md", "no such file of cases"),
        ("printf '```sh chek\\nx\\n```\\n' >> SKILLS/notes/EXAMPLES.md", "EXAMPLES.md:17"),
        ("printf -- '---\\nsandbox: off\\n---\\n' > TOOLS.md", "need a sandbox"),
        ("mv SKILLS/notes SKILLS/note; echo Hi > SKILLS/note/SKILL.md", "did you mean `note`"),
        ("sed -i '1i ---\\nevaluators: {gone: 1}\\n---' SKILLS/notes/EXAMPLES.md", "`gone`"),
        ("sed -i '1i ---\\nevaluators: {a: -1}\\n---' SKILLS/notes/EXAMPLES.md", "above 0"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(box, model, change, said):
    box.sh(change)
    result = box.json("eval", "notes")
    assert (result["exit"], model.requests, box.has("LOGS")) == (2, [], False)
    assert said in result["message"]


def test_a_broken_setup_stops_it_before_any_spend(box, model):
    give_skill(box, word_case("ant") + word_case("bee") + "```sh setup\ncat nothing\n```\n")
    result = box.json("eval", "notes")
    assert (result["exit"], model.requests) == (5, [])
    assert "`Note bee` failed" in result["message"]


def test_a_providers_failure_is_retried_and_never_scored(box, model):
    give_skill(box, word_case("ant"))
    model.replies.insert(0, Failure(400))
    assert box.json("eval", "notes", "--trials", 1)["pass_rate"] == 1
    model.replies[:0] = [Failure(400)] * 3
    assert box.json("eval", "notes", "--trials", 1)["status"] == "error"
    assert "passes 100%" in box.cli("resume").stdout


def test_at_the_cap_it_waits_and_after_the_daily_prune_a_resume_repeats_no_trial(box, model):
    box.write("WORKFLOWS/budget.md", PRICED)
    caps = "--trial-budget", 0.1, "--budget", 0.101
    waiting = box.json("eval", "notes", "--jobs", 2, "--trials", 2, *caps)
    assert (waiting["exit"], waiting["waiting_for"], trials_begun(model)) == (4, "budget", 2)
    box.sh("touch -d '2 days ago' ~/.local/state/mdos/pruned")
    box.run(steps("true"))
    assert not box.sh("find ~/.local/state/mdos/pruned -mtime +0")
    assert box.json("resume", waiting["run"], "--budget", 1)["status"] == "achieved"
    assert trials_begun(model) == 4


def test_a_trial_that_runs_out_of_money_says_so(box, model):
    box.write("WORKFLOWS/budget.md", PRICED)
    report = box.json("eval", "notes", "--trials", 1, "--trial-budget", 0.0001)
    assert (report["pass_rate"], model.requests) == (0, [])
    assert "--trial-budget" in report["cases"][0]["feedback"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_evaluation_resumes_with_its_workspace_still_frozen(box, model, number, tmp_path):
    box.env["TMPDIR"], held = str(tmp_path), threading.Event()

    def stall(body):
        if trials_begun(model) == 4 and not held.is_set():
            held.set()
            process.send_signal(number)
            return shell("sleep 600")
        return note_the_word(body)

    in_every_trial(model, stall)
    with box.spawn("eval", "notes") as process:
        process.communicate(timeout=120)
    wait_until(lambda: not list(tmp_path.glob("mdos-copies-*/*")))
    box.write("SOUL.md", "Use CAPITALS.\n")
    result = box.json("resume")
    report = json.loads(box.read(f"LOGS/{result['run']}/eval.json"))
    assert ([case["passes"] for case in report["cases"]], trials_begun(model)) == ([3, 0], 7)


def test_a_terminal_gets_a_bar_and_then_the_table(box):
    with Terminal([*MDOS, "eval", "notes", "--trials=1"], box.env, box.root) as terminal:
        screen = terminal.finish()
    assert b"2/2" in terminal.raw
    assert "Note ant  1/1" in screen
    assert "passes 50% of the time (95% interval 9% to 91%, over 2 cases)" in screen
