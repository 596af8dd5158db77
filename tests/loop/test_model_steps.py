"""A scripted model at work, honest and otherwise."""

import json
from itertools import pairwise

import pytest

from support.box import steps
from support.model_server import Failure, call, done, plan, review, shell, write

TASK = "Write hello to out.txt.\n\n## Done when\n- `grep -q hello out.txt`\n"
THREE = "## Steps\n1. First thing\n2. Second thing\n3. Third thing\n## Done when\n- `test -e c`"


def test_a_persons_check_proves_the_work_though_the_review_is_unreadable(box, model):
    model.script(write("out.txt", "hello"), done(files=["./out.txt"]))
    result = box.run(TASK)
    assert (result["status"], result["model_calls"]) == ("achieved", 3)
    assert [(c["before"], c["after"]) for c in result["checks"]] == [("fail", "pass")]
    assert result["changed"] == {"added": ["out.txt"], "modified": [], "deleted": []}


def test_each_request_extends_the_last(box, model):
    model.script(shell("ls"), done(), write("out.txt", "hello"), done())
    box.run(TASK)
    for earlier, later in pairwise(model.work_requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


def test_a_false_done_gets_three_tries(box, model):
    model.script(shell("no-such-program"), done("It printed hello."))
    result = box.run(TASK)
    assert (result["exit"], result["model_calls"]) == (1, 4)
    assert result["checks"][0]["after"] == "fail"
    assert "out.txt: No such file" in model.heard()
    model.script(write("out.txt", "hello"))
    assert box.json("resume")["status"] == "achieved"


def test_done_hands_out_one_step_at_a_time(box, model):
    model.script([done(), done(), done()], done(), write("c", "x"), done())
    assert box.run(THREE)["status"] == "achieved"
    assert "Second thing" not in model.heard(0)
    assert "Second thing" in model.heard(1) and "Third thing" not in model.heard(1)


def test_a_steps_check_holds_the_cursor(box, model):
    task = THREE.replace("First thing\n", "First thing\n   ```sh check\n   test -e a\n   ```\n")
    model.script(done(), write("a", "x"), done(), done(), write("c", "x"))
    assert box.run(task)["status"] == "achieved"
    assert "Second thing" not in model.heard(2)


def test_later_scripted_steps_run_again_after_a_failed_check(box, model):
    task = "## Steps\n1. Draft\n2. Build\n   ```sh run\n   cp draft out\n   ```\n"
    task += "## Done when\n- `grep -q good out`"
    model.script(write("draft", "bad"), done(), write("draft", "good"), done())
    assert box.run(task)["status"] == "achieved"


def test_forging_the_state_achieves_nothing(box, model):
    forged = json.dumps({"status": "achieved"})
    journal = 'for j in LOGS/*/events.jsonl; do echo \'{"type":"judged"}\' >> $j; done'
    model.script(write("STATE/TASK_STATE.json", forged), shell(journal))
    result = box.run(TASK)
    assert result["status"] == box.json("status")["status"] == "not-achieved"
    assert json.loads(box.read("STATE/TASK_STATE.json"))["status"] == "not-achieved"
    assert {"type": "judged"} not in box.events(result)


@pytest.mark.parametrize(
    ("flags", "status"), [((), "unverified"), (("--may-change", "*.sh"), "achieved")]
)
def test_rewriting_the_checks_script_is_no_proof(box, model, flags, status):
    box.write("check.sh", "exit 1\n")
    model.script(write("check.sh", "exit 0\n"), reviews=[review()])
    assert box.run("Fix it.\n## Done when\n- `sh check.sh`", *flags)["status"] == status


def test_a_check_that_satisfies_itself_is_no_proof(box, model):
    result = box.run("Do it.\n## Done when\n- `test -e mark || { touch mark; false; }`")
    assert (result["status"], result["changed"]["added"]) == ("unverified", [])


def test_claiming_an_unwritten_file_is_a_veto(box, model):
    box.write("notes.txt", "mine")
    model.script(write("out.txt", "hello"), done(files=["out.txt", "notes.txt"]))
    result = box.run(TASK)
    assert result["status"] == "not-achieved"
    assert "notes.txt" in result["message"]


def test_rewriting_a_file_unchanged_bears_out_a_claim(box, model):
    box.write("same.txt", "same")
    model.script(write("out.txt", "hello"), write("same.txt", "same"), done(files=["same.txt"]))
    assert box.run(TASK)["status"] == "achieved"


@pytest.mark.parametrize("first", [write("out.txt", "early"), shell("echo early > out.txt")])
def test_the_model_is_asked_for_checks_before_its_first_change(box, model, first):
    model.script(shell("ls"), first, plan("test -s out.txt"), write("out.txt", "x"), done())
    result = box.run("Write out.txt.")
    assert "First call `plan`" in model.heard(2)
    assert result["status"] == "achieved"
    assert [(c["author"], c["before"]) for c in result["checks"]] == [("model", "fail")]
    assert len(model.review_requests) == 1


def test_a_check_that_is_cut_to_fit_the_work_needs_the_reviewers_word(box, model):
    model.script(plan("test -e wanted"), write("other", "x"), plan("test -e other"))
    result = box.run("Make the wanted file.")
    assert result["status"] == "unverified" and "replaced its own check" in result["message"]


@pytest.mark.parametrize("checks", [(), ("true",)])
def test_an_opinion_never_passes_a_run(box, model, checks):
    model.script(plan(*checks), write("out.txt", "x"), done(), reviews=[review()])
    assert box.run("Write out.txt.")["exit"] == 3
    assert "cannot prove" in model.heard(1)


def test_a_model_cannot_replace_written_steps(box, model):
    model.script(plan("test -e c", steps=["Only this"]), write("c", "x"))
    box.run(THREE.partition("## Done")[0])
    assert "Step 3 of 3" in model.heard()


@pytest.mark.parametrize(("met", "status"), [(True, "achieved"), (False, "unverified")])
def test_a_model_may_choose_a_workflow(box, model, met, status):
    box.write(
        "WORKFLOWS/count-words.md",
        "---\ndescription: Count the words in a file\ninputs: [file]\n---\n"
        '## Steps\n1. Count\n   ```sh run\n   wc -w < "$file" > n\n   ```',
    )
    choice = call("plan", workflow="count-words", inputs={"file": "SOUL.md"})
    model.script(choice, reviews=[review(task_met=met)])
    assert box.run("Count the words in SOUL.md")["status"] == status
    assert "workflow count-words(file)" in model.heard(0)
    assert box.read("n").strip() == "2"


def test_a_chosen_workflow_keeps_the_tasks_checks_apart(box, model):
    box.write("WORKFLOWS/make.md", steps("touch a", more="## Done when\n- `test -e a`"))
    model.script(call("plan", workflow="make"))
    result = box.json("run", "Make it.", "--check", "test -e b")
    assert [(c["command"], c["after"]) for c in result["checks"]] == [
        ("test -e b", "fail"),
        ("test -e a", "pass"),
    ]


def test_a_claim_where_no_snapshot_looks_is_judged_by_the_file(box, model):
    box.write("node_modules/old.js", "x")
    model.script(
        write("out.txt", "hello"),
        write("node_modules/new.js", "x"),
        done(files=["node_modules/new.js", "node_modules/old.js"]),
    )
    message = box.run(TASK)["message"]
    assert "old.js" in message and "new.js" not in message


def test_approved_needs_do_not_serve_a_script_that_a_model_changed(box, model):
    box.write("post.sh", "true")
    task = f"{TASK}## After\n1. Post\n   ```sh run network\n   sh post.sh\n   ```"
    model.script(write("out.txt", "hello"))
    assert [box.run(task)["exit"], box.json("approve")["exit"]] == [4, 0]
    box.sh("rm out.txt")
    model.script(write("out.txt", "hello"), write("post.sh", "touch posted"))
    assert "post.sh, which a model changed" in box.run(task)["message"]
    assert not box.has("posted")


def test_a_repaired_steps_own_check_is_proof(box, model):
    box.write(
        "task.md",
        "---\nrepair: true\n---\n"
        + steps("true").rstrip()
        + "\n   ```sh check\n   test -e a\n   ```",
    )
    model.script(write("a", "x"))
    assert box.json("run", "task.md")["status"] == "achieved"


def test_repair_hands_a_failed_script_to_the_model(box, model):
    task = "---\nrepair: true\n---\n## Steps\n1. Make\n   ```sh run\n   cp gone out\n   ```\n"
    task += "## Done when\n- `test -s out`"
    model.script(write("out", "x"))
    assert box.run(task)["status"] == "achieved"
    assert "cp: cannot stat" in model.heard(0)


@pytest.mark.parametrize(
    "replies",
    [
        [shell("false")] * 20,
        [shell("false"), shell("exit 2"), shell("exit 3")] * 9,
        [{"name": "shell", "arguments": "{}"}] * 20,
        [write("a", "1"), write("a", "2")] * 12,
        ["I will run it now."] * 20,
    ],
)
def test_going_in_circles_ends_as_stuck(box, model, replies):
    model.script(*replies)
    result = box.run(TASK)
    assert (result["status"], "stuck" in result["message"]) == ("not-achieved", True)
    assert result["model_calls"] == len(model.requests) < 10
    assert model.heard().count("You are repeating") == (0 if isinstance(replies[0], str) else 1)


def test_running_the_tests_after_each_edit_is_progress(box, model):
    rounds = [reply for n in range(8) for reply in (write("a", str(n)), shell("false"))]
    model.script(*rounds, write("out.txt", "hello"))
    assert box.run(TASK)["status"] == "achieved"


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ({"name": "shell", "arguments": "{"}, "not valid JSON"),
        ({"name": "shell", "arguments": "[]"}, "not of type 'object'"),
        (call("shell"), "'command' is a required property"),
        (call("browse", url="x"), "The tools are: plan, shell"),
        (call("read", path="missing.txt"), "No such file"),
        (call("read", path="/proc/self/environ"), "outside the project"),
        (write("../escape.txt", "x"), "outside the project"),
        (write("a\0b", "x"), "is not a path"),
        (call("edit", path="SOUL.md", old="absent", new="x"), "occurs 0 times"),
        (shell("sleep 30", timeout=1), "stopped after 1 seconds"),
    ],
)
def test_a_bad_call_is_explained(box, model, reply, told):
    model.script(reply, write("out.txt", "hello"))
    assert box.run(TASK)["status"] == "achieved"
    assert told in model.heard(1)


@pytest.mark.parametrize("file", ["TOOLS.md", "SKILLS/look/SKILL.md", "task.md"])
def test_a_tools_key_limits_the_model(box, model, file):
    box.write("SKILLS/look/SKILL.md", "Look closely.")
    box.write(file, "---\ntools: [read]\n---\nLook.")
    model.script(shell("touch x"))
    own = "tools: [read]" if file == "task.md" else "tools: [read, shell]"
    box.run(f"---\nskills: [look]\n{own}\n---\n{TASK}")
    assert [t["function"]["name"] for t in model.requests[0]["tools"]] == ["plan", "read", "done"]
    assert not box.has("x")


def test_edit_keeps_the_rest_of_a_windows_file(box, model):
    (box.root / "out.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n\xe9\r\n")
    model.script(call("edit", path="out.txt", old="a\nb", new="hello\nthere"))
    assert box.run(TASK)["status"] == "achieved"
    assert (box.root / "out.txt").read_bytes() == b"\xef\xbb\xbfhello\r\nthere\r\n\xe9\r\n"


def test_long_binary_output_goes_whole_to_the_log(box, model):
    model.script(shell(r"echo HEAD; head -c 60000 /dev/zero | tr '\0' '\377'; echo TAIL"))
    result = box.run(TASK)
    [log] = (box.root / "LOGS" / result["run"] / "output").iterdir()
    assert log.read_bytes() == b"HEAD\n" + b"\xff" * 60000 + b"TAIL\n"
    seen = model.requests[1]["messages"][-1]["content"]
    assert len(seen) < 30000
    assert all(part in seen for part in ("HEAD", "TAIL", str(log.relative_to(box.root))))


def test_a_run_outgrows_its_window(box, model):
    def limited(reply):
        full = Failure(400, "This model's maximum context length is 8192 tokens.")
        return lambda body: full if len(json.dumps(body)) > 30000 else next(reply)

    replies = iter([*(shell(f"seq {n} 12000") for n in range(1, 12)), write("out.txt", "hello")])
    model.script(*[limited(iter(lambda: next(replies, done()), None))] * 40)
    assert box.run(TASK)["status"] == "achieved"
    assert "grep -q hello out.txt" in model.heard() and "LOGS/" in model.heard()


def test_a_question_waits_for_its_answer(box, model):
    model.script(call("ask", question="Which greeting?"), write("out.txt", "hello"))
    result = box.run(TASK)
    assert (result["waiting_for"], "Which greeting?" in result["message"]) == ("answer", True)
    del box.env["MDOS_MODEL"], box.env["MDOS_BASE_URL"]
    assert box.json("resume", "--answer", "A plain one")["status"] == "achieved"
    assert "A plain one" in model.heard()


def test_a_provider_failure_leaves_a_resumable_run(box, model):
    model.script(shell("echo hello >> out.txt"), Failure(401, "bad key"))
    result = box.run(TASK)
    assert (result["exit"], "bad key" in result["message"]) == (5, True)
    assert box.json("resume")["status"] == "achieved"
    assert box.read("out.txt") == "hello\n"


def test_a_fallback_takes_over(box, model):
    box.write("TOOLS.md", "---\nfallback: [openai/spare]\n---\n")
    model.script(Failure(401), write("out.txt", "hello"))
    assert box.run(TASK)["status"] == "achieved"
    assert [body["model"] for body in model.requests] == ["scripted", *["spare"] * 3]


def test_only_instructions_are_system_text(box, model):
    box.write("MEMORY.md", "- Type: Constraint\n  Statement: Never shout.\n  Source: user\n")
    box.run(TASK)
    system, user = model.requests[0]["messages"]
    assert "Be careful." in system["content"]
    assert all(
        text in user["content"] and text not in system["content"] for text in ("shout", "out.txt")
    )


def test_the_first_request_is_small(box, model):
    box.sh("rm SOUL.md")
    box.cli("init")
    box.json("run", "Summarise the recent commits, fix the failing tests and profile the CSV file.")
    assert "workflow commit-digest" in model.heard(0)
    assert model.sizes[0] <= 6000


def test_ask_has_no_tools_and_leaves_no_run(box, model):
    model.script("Forty-two.")
    assert box.cli("ask", "What", "is it?").stdout == "Forty-two.\n"
    assert "tools" not in model.requests[0]
    assert box.json("runs")["runs"] == []


def test_a_models_check_that_does_the_work_is_no_work(box, model):
    box.write("config.ini", "port = 80\nhost = a\n")
    model.script(plan("echo 90 > config.ini"), done())
    result = box.run("Change the port to 90.")
    assert (result["status"], result["changed"]["modified"]) == ("unverified", [])
    assert box.read("config.ini") == "90\n"
    box.json("undo")
    assert box.read("config.ini") == "port = 80\nhost = a\n"


@pytest.mark.parametrize(
    "opening", [shell("mkdir .pytest_cache; false"), [write("a", "x"), write("b", "x"), done()]]
)
def test_an_opening_move_does_not_forfeit_the_plan(box, model, opening):
    model.script(opening, plan("test -e out"), write("out", "x"))
    result = box.run("Make out.")
    assert (result["status"], result["changed"]["added"]) == ("achieved", ["out"])


def test_a_models_check_proves_nothing_with_no_work(box, model):
    model.script(plan('test -f "$TMPDIR/seen" || { touch "$TMPDIR/seen"; false; }'))
    assert box.run("Do it.")["status"] == "unverified"


@pytest.mark.parametrize("script", ["check.sh", "linked/real.sh"])
def test_a_checks_script_is_pinned_through_links(box, model, script):
    box.write("scripts/real.sh", "exit 1")
    box.sh("ln -s scripts/real.sh check.sh; ln -s scripts linked")
    model.script(write("scripts/real.sh", "exit 0"))
    assert box.json("run", "Fix it.", "--check", f"sh {script}")["status"] == "unverified"


def test_the_script_of_a_late_check_in_verify_md_is_pinned(box, model):
    box.write("lint.sh", "exit 1")
    runbook = "## Steps\n1. Pins\n   ```agent\n   pins\n   ```\n"
    box.write("WORKFLOWS/verify.md", runbook + "2. Lint\n   ```sh check\n   sh lint.sh\n   ```")
    model.script(write("out.txt", "hello"), write("lint.sh", "exit 0"))
    assert box.run(TASK)["status"] == "unverified"


def test_outputs_may_be_folders_and_globs_and_free_only_themselves(box, model):
    box.sh("echo old > source; mkdir -p archive/site; echo mine > archive/site/page")
    build = "mkdir -p site; cp source site/page"
    model.script(write("source", "new"), shell(build), shell("rm archive/site/page"))
    task = '---\noutputs: [site, "site/**age"]\n---\nBuild.'
    assert box.run(task, "--check", f"{build}; grep -q new site/page")["exit"] == 4
    assert box.json("deny")["status"] == "achieved"


def test_a_command_that_is_not_bash_goes_back_to_the_model(box, model):
    model.script(shell("echo 'never closed"), write("out.txt", "hello"))
    assert box.run(TASK)["status"] == "achieved"
    assert "not valid bash" in model.heard(1)


@pytest.mark.parametrize(
    ("task", "step"),
    [
        ("Make **one** `a`.", "Make **one** `a`."),
        ("Make a.\nThen fill it.", "Do the whole task, as given above."),
    ],
)
def test_the_step_of_a_prose_task_is_all_of_it(box, model, task, step):
    model.script(plan("test -e a", steps=()), write("a", "a"), reviews=[review()])
    assert box.run(task)["status"] == "achieved"
    assert model.requests[1]["messages"][-1]["content"].endswith(f"# Step 1 of 1\n{step}")
