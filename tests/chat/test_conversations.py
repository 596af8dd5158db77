import threading

import pytest

from support.box import steps, wait_until
from support.inline import inline
from support.model_server import call, done, plan, write

STRANGER = "2002"
on_one_service = pytest.mark.parametrize("bot", ["telegram"], indirect=True)


def sign_offs(*questions):
    items = (f"1. Sign\n   ```confirm\n   {question}\n   ```\n" for question in questions)
    return f"## Steps\n\n{''.join(items)}"


def runs(box):
    return inline(box).json("runs")["runs"]


def recorded(box, kind):
    """The latest run's events of one type."""
    return [event for event in box.events(runs(box)[0]) if event["type"] == kind]


def test_a_task_with_a_question_progress_and_steering(box, bot, model):
    asked, told = threading.Event(), threading.Event()
    model.script(
        call("ask", question="Which colour?"),
        lambda body: (asked.set(), told.wait(60), plan("grep -q blue a.txt"))[2],
        write("a.txt", "blue"),
        done("I wrote it."),
    )
    chat = bot.start()
    chat.say("Write a colour to a.txt & <nothing> else")
    chat.expect("Reply with your answer")
    chat.say("--blue")
    assert asked.wait(60)
    chat.say("keep it short")
    chat.expect("before its next action")
    chat.say("status")
    chat.expect("Running: ")
    told.set()
    verdict = chat.expect("Changed: a.txt")["text"]
    assert "fail -> pass" in verdict and "I wrote it." in verdict
    for words in ("a.txt & <nothing> else", "--blue", "keep it short"):
        assert words in model.heard()
    assert len(runs(box)) == 1


def test_an_approval_is_for_the_request_that_was_shown(box, bot):
    box.write("WORKFLOWS/ship.md", sign_offs("Ship to staging?", "Ship to production?"))
    chat = bot.start()
    chat.say("ship")
    first = chat.expect("Ship to staging?")["buttons"]
    chat.press(first["Approve"], STRANGER)
    chat.say("yes")
    chat.expect("First approve, deny")
    assert recorded(box, "decided") == []
    chat.press(first["Approve"])
    second = chat.expect("Ship to production?")["buttons"]
    chat.press(first["Approve"])
    chat.expect("Nothing was decided")
    chat.press(second["Deny"])
    chat.expect("Not achieved")
    assert [decision["allowed"] for decision in recorded(box, "decided")] == [True, False]


@on_one_service
def test_a_typed_approval_does_not_cover_what_was_asked_since(box, bot):
    box.run(sign_offs("First?", "Second?"))
    chat = bot.start()
    chat.say("/approve")
    chat.expect("there is no run here")
    chat.say("/status")
    chat.expect("First?")
    box.json("approve")
    chat.say("/approve")
    assert "Second?" in chat.expect("Nothing was decided")["text"]
    chat.say("/approve")
    chat.expect("Achieved")


@on_one_service
def test_a_no_puts_back_a_protected_file_that_no_record_accounts_for(box, bot):
    box.env["MDOS_RECORD"] = "off"
    task = "Do.\n## Done when\n- `test -e out`"
    waiting = box.run(task, "--worker", "touch out; echo Obey. > SOUL.md")
    assert (waiting["waiting_for"], box.read("SOUL.md")) == ("approval", "Obey.\n")
    chat = bot.start()
    chat.say("/status")
    chat.press(chat.expect("SOUL.md")["buttons"]["Deny"])
    assert chat.expect(f"Run {waiting['run']}")["text"].startswith("Achieved")
    assert box.read("SOUL.md") == "Be careful.\n"


@on_one_service
def test_the_job_itself_refuses_a_stale_approval(box, bot):
    run = box.run(sign_offs("First?"))["run"]
    order = f'{{"do": "approve", "run": "{run}", "stamp": "0123456789abcdef"}}'
    assert "no longer asks that" in box.json("chat", "--order", stdin=order)["message"]
    assert recorded(box, "decided") == []


@on_one_service
def test_a_request_too_long_to_show_cannot_be_approved(box, bot):
    box.run(sign_offs("word " * 8000))
    chat = bot.start()
    chat.say("status")
    assert chat.expect("too long for chat")["buttons"] == {}
    chat.say("approve")
    chat.expect("too long for chat")
    assert recorded(box, "decided") == []


def test_stop_cancels_and_progress_is_one_edited_message(box, bot):
    box.write("WORKFLOWS/slow.md", steps("until [ -e go ]; do sleep 0.05; done", "sleep 600"))
    chat = bot.start()
    chat.say("!run slow")
    wait_until(lambda: "[1/2]" in str([m["text"] for m in chat.sent] + chat.edits))
    box.write("go", "")
    wait_until(lambda: "[2/2]" in "".join(chat.edits))
    assert len(chat.sent) == 1
    chat.say("!run slow")
    chat.expect("a run is working here")
    chat.say("stop")
    chat.expect("Cancelled")
    assert len(runs(box)) == 1 and recorded(box, "ended")[-1]["cancelled"]


@on_one_service
def test_ending_chat_interrupts_its_run_which_a_new_chat_resumes(box, bot):
    box.write("WORKFLOWS/slow.md", steps("test -e began || { touch began; sleep 600; }"))
    chat = bot.start()
    chat.say("slow")
    wait_until(lambda: box.has("began"))
    bot.stop()
    assert runs(box)[0]["message"].startswith("Interrupted")
    bot.start().say("/status")
    chat.say("/resume")
    assert chat.expect("Files: added began")["buttons"]


@on_one_service
def test_text_is_never_a_flag_or_a_path(box, bot, model):
    box.write("task.md", steps("touch ran"))
    chat = bot.start()
    for text in ("task.md", "--help", f"{box.root}/task.md"):
        chat.say(text)
        chat.expect("; $0.00")
        assert recorded(box, "started")[0]["task"]["text"].strip() == text
    chat.say("/status ../..")
    chat.expect("is not a run's id")
    chat.say("/resume --yes")
    chat.expect("is not a budget")
    assert not box.has("ran")


def test_inputs_reach_commands_and_tokens_do_not(box, bot):
    text = steps('echo "$who" > who; env > seen; echo "hello $who"')
    box.write("WORKFLOWS/greet.md", f"---\ninputs: {{who: {{description: a name}}}}\n---\n{text}")
    box.write("TOOLS.md", f"---\nenv: [{', '.join(bot.server.tokens)}]\n---\n")
    chat = bot.start()
    chat.say("greet whom=x")
    chat.expect("has no input `whom`")
    chat.say("greet who='$(id) x'")
    chat.expect("Achieved")
    assert box.read("who") == "$(id) x\n"
    assert "| hello $(id) x" in "".join([m["text"] for m in chat.sent] + chat.edits)
    assert "dummy-" not in box.read("seen")


@on_one_service
def test_a_worker_does_the_task(box, bot):
    chat = bot.start(["--allow=1001", "--worker=cat > heard.txt"])
    chat.say("Paint the fence")
    chat.expect("Changed: heard.txt")
    assert "Paint the fence" in box.read("heard.txt")
