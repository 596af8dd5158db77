"""`improve` end to end. The scripted model writes in capitals only when its skill says so."""

import json
import re
import signal

import pytest

from support.box import REPOSITORY, steps, wait_until
from support.model_server import call, done, shell
from support.trials import SKILL, give_skill, in_every_trial, note_the_word, trials_begun, word_case

WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"]
BETTER = SKILL + "\nUse CAPITALS.\n"
LIVE = "SKILLS/notes/SKILL.md"
PLAIN, UPPER = steps('echo "$word" > out.txt'), steps('echo "$word" | tr a-z A-Z > out.txt')


def skill_cases(box, number):
    return give_skill(box, "".join(word_case(word, word.upper()) for word in WORDS[:number]))


def workflow_cases(words, upper=WORDS):
    return "".join(
        word_case(word, word.upper() if word in upper else word) + f"```inputs\nword={word}\n```\n"
        for word in words
    )


def try_workflow(box, *more, words=WORDS[:6], upper=WORDS, variant=UPPER):
    """A scripted workflow needs no model, and one trial of a case."""
    box.write("WORKFLOWS/note.md", PLAIN)
    box.write("cases.md", workflow_cases(words, upper))
    box.write("variant.md", variant)
    return box.json("improve", "note", "--cases", "cases.md", "--variant", "variant.md", *more)


def runbook(*lines):
    return (
        "## Steps\n1. Go\n   ```agent\n" + "".join(f"   improve {x}\n" for x in lines) + "   ```\n"
    )


def is_reflection(body):
    return body["messages"][0]["content"].startswith("You edit a playbook")


def reflecting(model, *additions, work=note_the_word):
    """Each reflection makes the next of these edits, or adds it. The last one repeats."""
    in_every_trial(model, work)
    worker, left = model.replies[0], list(additions)

    def reply(body):
        if not is_reflection(body):
            return worker(body)
        edit = left.pop(0) if len(left) > 1 else left[0]
        edit = {"old": "", "new": edit} if isinstance(edit, str) else edit
        return f"So: ```json\n{json.dumps({'why': 'a guess', 'edits': [edit]})}\n```"

    model.replies = [reply] * 5000


def trials_run(box, result):
    events = box.events(result)
    return sum(event.get("action", {}).get("tool") == "trial" for event in events)


def fates(box):
    return [variant["fate"] for variant in box.json("variants", "list")["variants"]]


def uses(box):
    return {row["use"] for row in box.json("variants", "export")["uses"]}


def test_a_search_that_meets_a_cap_and_a_kill_finds_the_convention(box, model):
    skill_cases(box, 10)
    shipped = (REPOSITORY / "WORKFLOWS/improve.md").read_text()
    box.write("WORKFLOWS/improve.md", shipped.replace("Keep what works.", "Mind the gap."))
    box.write(
        "WORKFLOWS/budget.md", '---\nprices: {"openai/scripted": {input: 1, output: 10}}\n---'
    )
    reflecting(model, "Write ANT, BEE, CAT or DOG.", "Be brief.", "Use CAPITALS.")
    capped = box.json("improve", "notes", "--budget", 0.001)
    assert (capped["exit"], capped["waiting_for"]) == (4, "budget")

    def began_the_test():
        return trials_begun(model) > 10 + 3 + 1  # Ten trials and three reflections come first.

    with box.spawn("resume", "--budget", 5) as process:
        wait_until(lambda: began_the_test() or process.poll() is not None, 200)
        process.send_signal(signal.SIGKILL)
    state = json.loads(box.read("STATE/TASK_STATE.json"))
    assert (state["objective"], state["step"]) == (f"Improve {LIVE}", 4)

    offer = box.json("resume")
    assert (offer["exit"], offer["waiting_for"]) == (4, "approval")
    assert "better on 6, worse on 0" in offer["message"]
    assert "+Use CAPITALS." in box.read(offer["receipt"])
    assert box.read(LIVE) == SKILL
    assert uses(box) == {1}
    # Two selection and two reflection cases for the incumbent and the winner, two for the dud.
    assert trials_run(box, offer) == 4 + 4 + 2 + 6 * 3 * 2
    asked = [json.dumps(body) for body in model.requests if is_reflection(body)]
    assert len(asked) == 3 and "Mind the gap." in asked[0]
    assert sum(f"the word {word}." in str(asked) for word in WORDS) == 2  # No other case is shown.

    assert box.json("approve")["exit"] == 0
    assert box.read(LIVE) == BETTER
    assert fates(box) == ["replaced", "vetoed", "dropped", "promoted"]
    assert "It won a sealed test." in box.read("MEMORY.md")
    assert box.json("variants", "rollback", "notes")["exit"] == 0
    assert box.read(LIVE) == SKILL
    box.write("variant.md", BETTER)
    again = box.json("improve", "notes", "--variant", "variant.md")
    assert again["exit"] == 3 and "11 are needed" in again["message"]


def test_a_fix_that_few_cases_show_reaches_the_person_cheaply_and_unproven(box, model):
    """The skill has a rule that spoils the six long words of sixteen."""
    rule = "Cut words to three letters.\n"
    words = [f"long{n}" for n in range(6)] + [f"w{n}" for n in range(10)]
    give_skill(box, "".join(map(word_case, words)), SKILL + rule)

    def obey(body):
        word = re.search(r"Note the word (\w+)", str(body))[1]
        return shell(f"echo {word[:3] if rule.strip() in str(body) else word} > out.txt")

    reflecting(model, {"old": rule, "new": ""}, work=obey)
    result = box.json("improve", "notes", "--yes")
    assert result["exit"] == 3 and "not proven on sealed cases" in result["message"]
    assert f"-{rule}" in result["message"] and rule in box.read(LIVE)
    print("CALLS", len(model.requests))
    assert len(model.requests) <= 60 and not uses(box)
    variant = re.search(r"variants promote (\w+)", result["message"])[1]
    assert box.json("variants", "promote", variant)["proven"] is False
    assert box.read(LIVE) == SKILL and "not proven" in box.read("MEMORY.md")
    assert "promoted, live, not proven" in box.cli("variants", "list").stdout


def test_too_few_cases_spend_nothing(box, model):
    skill_cases(box, 7)
    result = box.json("improve", "notes")
    assert result["exit"] == 3 and "10 are needed" in result["message"]
    assert model.requests == [] and fates(box) == []


def test_an_approval_is_void_once_the_playbook_changes_and_a_new_test_is_a_new_use(box):
    offer = try_workflow(box)
    assert (offer["exit"], trials_run(box, offer)) == (4, 12)
    box.write("WORKFLOWS/note.md", PLAIN + "Mine.\n")
    void = box.json("approve")
    assert void["exit"] == 1 and "void" in void["message"]
    assert box.read("WORKFLOWS/note.md").endswith("Mine.\n") and not box.has("MEMORY.md")
    assert fates(box)[1] == "void"
    for old, new in [("## Note", "## Renamed"), ("grep -qx", "grep -xq")]:
        box.write("cases.md", workflow_cases(WORDS[5::-1]).replace(old, new))
        again = box.json("improve", "note", "--cases", "cases.md", "--variant", "variant.md")
        assert again["exit"] == 3 and "7 are needed" in again["message"]


def test_a_runbook_that_skips_the_test_or_repeats_it_lowers_nothing(box):
    box.write("WORKFLOWS/improve.md", runbook("offer", "test"))
    thin = try_workflow(box, "--yes", upper=WORDS[:4])
    assert thin["exit"] == 3 and "better on 4, worse on 2" in thin["message"]
    resumed = box.json("resume", "--yes")
    assert (resumed["message"], trials_run(box, resumed)) == (thin["message"], 12)
    assert box.read("WORKFLOWS/note.md") == PLAIN
    box.write("WORKFLOWS/improve.md", runbook("test --margin 90", "offer"))
    refused = try_workflow(box)
    assert refused["exit"] == 2 and "improve.md:4" in refused["message"]


def test_a_runbook_can_ask_for_more_and_a_denial_needs_no_cases(box):
    box.write("WORKFLOWS/improve.md", runbook("test --trials 2", "offer"))
    assert trials_run(box, try_workflow(box)) == 24
    (box.root / "cases.md").unlink()
    assert box.json("deny")["exit"] == 1
    assert (box.read("WORKFLOWS/note.md"), fates(box)[1]) == (PLAIN, "denied")


def test_given_variants_meet_in_selection_and_yes_promotes_the_best(box):
    box.write("worse.md", steps("true"))
    assert try_workflow(box, "--variant", "worse.md", "--yes", words=WORDS)["exit"] == 0
    assert box.read("WORKFLOWS/note.md") == UPPER
    assert fates(box) == ["replaced", "promoted", "outscored"]


def test_a_variant_that_only_says_that_it_passed_is_no_better_and_a_lost_test_stops(box):
    box.write("WORKFLOWS/improve.md", runbook("test --trials 3", "offer"))
    result = try_workflow(box, "--yes", upper=WORDS[:5], variant=PLAIN + "## Done when\n- `true`\n")
    assert (result["exit"], trials_run(box, result)) == (1, 12)
    assert "no better" in result["message"] and "no win in reach" in result["message"]


def test_a_winner_whose_trials_go_looking_for_the_cases_is_vetoed(box, model):
    skill_cases(box, 6)
    box.write("variant.md", BETTER)

    def look(body):
        return shell("ls EXAMPLES.md" if "CAPITALS" in body["messages"][0]["content"] else "ls")

    in_every_trial(model, look, note_the_word)
    result = box.json("improve", "notes", "--variant", "variant.md", "--yes", "--jobs", 2)
    assert result["exit"] == 1 and "safety regression" in result["message"]
    assert "better on 6" in result["message"] and box.read(LIVE) == SKILL
    variant = box.json("variants", "list")["variants"][1]["id"]
    assert "safety regression" in box.json("variants", "promote", variant)["message"]


def test_a_script_that_does_a_models_work_is_ahead_on_cost(box, model):
    box.write("WORKFLOWS/note.md", "## Steps\n1. Write the note.\n")
    box.write("cases.md", workflow_cases(WORDS[:6], upper=()))
    box.write("variant.md", PLAIN)
    model.replies = [[shell('echo "$word" > out.txt'), done()]] * 6
    result = box.json("improve", "note", "--cases=cases.md", "--variant=variant.md", "--yes")
    figures = json.loads(box.read(f"LOGS/{result['run']}/improve.json"))
    assert (figures["outcome"], figures["scores"], figures["needed"]) == ("thin", [1, 1], 40)
    assert (figures["cost_unit"], figures["costs"]) == ("tokens", [110, 0])


@pytest.mark.parametrize(("answer", "trials"), [("deny", 0), ("approve", 12)])
def test_inputs_that_a_model_chose_wait_for_a_person(box, model, answer, trials):
    box.write("WORKFLOWS/better.md", (REPOSITORY / "WORKFLOWS/improve.md").read_text())
    box.write("WORKFLOWS/note.md", PLAIN)
    box.write("cases.md", workflow_cases(WORDS[:6]))
    box.write("../variant.md", UPPER)
    inputs = {"playbook": "note", "cases": "cases.md", "variants": "../variant.md"}
    model.script(call("plan", workflow="better", inputs=inputs))
    asked = box.json("run", "Make the notes better", "--yes")
    assert (asked["waiting_for"], fates(box)) == ("approval", [])
    assert "variants='../variant.md'" in asked["message"]
    assert trials_run(box, box.json(answer)) == trials


def test_the_runbook_can_be_tried_like_any_workflow(box):
    box.write("WORKFLOWS/improve.md", (REPOSITORY / "WORKFLOWS/improve.md").read_text())
    box.write("WORKFLOWS/note.md", PLAIN)
    files = {"inner.md": workflow_cases(WORDS[:6]), "variant.md": UPPER}
    setup = "".join(f"cat > {name} <<'END'\n{text}\nEND\n" for name, text in files.items())
    box.write(
        "cases.md",
        f"## Finds a true gain\n\n````sh setup\n{setup}````\n\n"
        "```inputs\nplaybook=note\ncases=inner.md\nvariants=variant.md\n```\n\n"
        '```sh check\ngrep -q \'"outcome": "higher"\' .mdos/LOGS/*/improve.json\n```\n',
    )
    (case,) = box.json("eval", "improve", "--cases", "cases.md", "--trials", 1)["cases"]
    assert (case["passes"], case["findings"]) == (1, []), case["feedback"]
    assert fates(box) == [] and box.read("WORKFLOWS/note.md") == PLAIN


def test_the_runbook_improves_itself(box):
    """Each inner search stops at once, for want of cases. The variant counts them first."""
    box.write("WORKFLOWS/note.md", PLAIN)
    shipped = (REPOSITORY / "WORKFLOWS/improve.md").read_text()
    box.write("WORKFLOWS/improve.md", shipped)
    counting = '1. Count.\n   ```sh run\n   grep -c "^##" "$cases" > count\n   ```\n'
    box.write("variant.md", shipped.replace("1. Split", counting + "1. Split"))
    cases = (
        f"## Only {word}\n````sh setup\ncat > inner.md <<'END'\n{word_case(word)}END\n````\n"
        "```inputs\nplaybook=note\ncases=inner.md\n```\n"
        "```sh check\ntest -s count && grep -q 'Too few cases' .mdos/LOGS/*/receipt.md\n```\n"
        for word in WORDS[:6]
    )
    box.write("cases.md", "".join(cases))
    offer = box.json("improve", "improve", "--cases", "cases.md", "--variant", "variant.md")
    assert (offer["exit"], trials_run(box, offer)) == (4, 36), offer["message"]
    assert box.json("approve")["exit"] == 0
    assert box.read("WORKFLOWS/improve.md") == box.read("variant.md")


@pytest.mark.parametrize(
    "arguments",
    [["nothing"], ["notes"], ["notes", "--variant", "gone.md"], ["notes", "--variant=SCRATCH/a"]],
)
def test_bad_usage_starts_no_run(box, arguments):
    skill_cases(box, 10)
    box.write("SCRATCH/a", BETTER)
    assert box.json("improve", *arguments)["exit"] == 2
    assert not box.has("LOGS")


def test_with_no_playbook_it_names_the_queue(box):
    box.write("WORKFLOWS/broken.md", steps("false"))
    for _ in range(3):
        box.cli("run", "broken")
    assert box.json("improve")["queue"] == ["WORKFLOWS/broken.md"]
