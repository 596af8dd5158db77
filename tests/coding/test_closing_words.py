"""How a step ends in words, and what becomes of them."""

import pytest

from support.model_server import Cut, done, plan, review, shell, write

TASK = "Write hello to out.txt.\n\n## Done when\n- `grep -q hello out.txt`\n"


def test_plain_text_after_work_ends_the_step_and_its_checks_decide(box, model):
    model.script(write("out.txt", "bye"), "Wrote it.", write("out.txt", "hello"), "Mended it.")
    result = box.run(TASK)
    assert (result["status"], result["summary"]) == ("achieved", "Mended it.")
    assert len(model.requests) - len(model.review_requests) == 4
    assert "This check failed" in model.heard(2)


@pytest.mark.parametrize(
    "reply", [Cut("Now I"), '{"name": "write", "arguments": {"pa', "<think>Hm.</think>"]
)
def test_a_broken_reply_ends_nothing(box, model, reply):
    model.script(shell("ls"), reply, write("out.txt", "hello"), "Wrote it.")
    assert box.run(TASK)["summary"] == "Wrote it."
    assert "This check failed" not in model.heard()


@pytest.mark.parametrize(
    "answer",
    [
        '{"name": "shop", "version": "1.2"}',
        '{"name": "shell", "version": "1.2"}',
        '```json\n[{"name": "plan"}]\n```',
    ],
)
def test_json_is_an_answer_and_a_pipe_gets_it_once(box, model, answer):
    model.script(answer)
    shown = box.cli("run", "Give this project's name and version as JSON.")
    assert len(model.requests) == 1
    assert (shown.stdout + shown.stderr).count('"name"') == shown.stdout.count('"name"') == 1


def test_a_plain_reply_ends_a_step_that_needs_no_tool(box, model):
    model.script("It is 42.", write("out.txt", "hello"), "Wrote it.")
    result = box.run(f"{TASK}## Steps\n1. Say the answer\n2. Write\n")
    assert (result["status"], result["summary"]) == ("achieved", "It is 42.\n\nWrote it.")


def test_planned_steps_that_are_done_already_cost_no_call_until_a_check_fails(box, model):
    planned = plan("grep -q hello out.txt", steps=["Look", "Write", "Tidy"])
    model.script(planned, write("out.txt", "bye"), done(all=True), write("out.txt", "hello"), "Ok.")
    assert box.json("run", "Write hello to out.txt.")["status"] == "achieved"
    assert len(model.requests) - len(model.review_requests) == 5
    assert "`all`" in model.heard(1) and "This check failed" in model.heard(3)


def test_the_summary_has_the_words_of_every_step(box, model):
    model.script(["It is 42.", done("Answered.")], write("out.txt", "hello"), "Wrote it.")
    result = box.run(f"{TASK}## Steps\n1. Say the answer\n2. Write\n")
    assert result["summary"] == "It is 42.\n\nAnswered.\n\nWrote it."


@pytest.mark.parametrize("looks", [[], [shell("cat SOUL.md")]])
def test_a_question_is_answered_with_no_checks_and_no_reviewer(box, model, looks):
    model.script(*looks, "It says \x1b[2Jbe careful.")
    result = box.json("run", "What does SOUL.md say?")
    assert (result["status"], result["summary"]) == ("unverified", "It says \x1b[2Jbe careful.")
    assert (result["model_calls"], result["review"]) == (len(looks) + 1, None)
    assert result["reasons"] == [{"code": "answered", "paths": []}]
    shown = box.cli("status").stdout
    assert "be careful." in shown and "\x1b" not in shown and "--check" not in shown


def test_commit_this_takes_one_action_and_one_reply(box, model):
    box.commit()
    box.write("new.txt", "new")
    command = "git add -A && git commit -q -m \"$(cat <<'E'\nAdd it\nE\n)\" && git log -1 | head"
    model.script(shell(command), "Committed.", reviews=[review()])
    result = box.json("run", "Commit this.")
    assert (result["model_calls"], result["review"]["finding"]) == (3, "met")
    assert box.sh("git log -1 --format=%s; git status --short") == "Add it\n"
    assert "--check" not in result["message"]


def test_an_edit_beside_a_commit_still_needs_its_checks_first(box, model):
    box.commit()
    model.script(shell("echo x > a.txt && git add -A && git commit -qm a"))
    box.json("run", "Make a.txt and commit it.")
    assert "First call `plan`" in model.heard() and not box.has("a.txt")
