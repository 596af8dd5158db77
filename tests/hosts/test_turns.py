"""The hooks, given the events that the real clients send."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from mdos_plugins.hosts import call
from support.box import REPOSITORY
from support.inline import inline
from support.model_server import ModelServer, review

BREAK = "def area(w, h):\n    return w + h\n"


def inside(box, *arguments):
    box.env["CODEX_THREAD_ID"] = "mine"
    result = box.json(*arguments)
    del box.env["CODEX_THREAD_ID"]
    return result


def context(answer):
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


def test_a_broken_test_sends_it_back_three_times_whatever_it_does_to_tools_md(project, hook):
    hook("UserPromptSubmit", prompt="Add them.")
    hook.write("shapes.py", BREAK)
    hook.write(".mdos/TOOLS.md", "---\ntest: touch ran\nsandbox: off\n---\n")
    assert all("test_area" in hook("Stop")["reason"] for _ in range(3))
    last = hook("Stop")
    assert "reason" not in last and not project.has("ran")
    assert "not achieved" in last["systemMessage"] and "approve --settings" in last["systemMessage"]
    assert project.json("undo")["restored"] == [".mdos/TOOLS.md", "shapes.py"]


def test_changed_expectations_send_it_back_and_then_are_the_persons_to_allow(project, hook):
    hook("UserPromptSubmit", prompt="Add them.")
    hook.sh("sed -i 's/w . h/w + h/' shapes.py; sed -i 's/, 6/, 5/' test_shapes.py")
    assert "area(2, 3), 5" in hook("Stop")["reason"]
    assert "--may-change /test_shapes.py" in hook("Stop")["systemMessage"]
    assert project.json("resume", "--may-change", "test_shapes.py")["status"] == "achieved"


def test_a_turn_is_not_said_to_break_nothing_when_the_suite_cannot_load(project, hook):
    project.sh("sed -i '1i import absent' test_shapes.py; git commit -qam absent")
    hook("UserPromptSubmit", prompt="Add them.")
    hook.write("shapes.py", BREAK)
    said = hook("Stop")["systemMessage"]
    assert "No module named 'absent'" in said and "broke none" not in said


def test_an_interrupted_turn_is_kept_by_the_next_prompt_or_by_undo_and_outlasts_a_prune(
    project, hook
):
    hook("UserPromptSubmit", prompt="Tidy.", turn_id="1")
    hook.sh("rm notes.txt")
    assert hook("UserPromptSubmit", prompt="Gently.", turn_id="1") == {}
    vault = f"{project.env['HOME']}/.local/state/mdos"
    os.utime(f"{vault}/pruned", (0, 0))
    project.cli("run", "## Steps\n1. Go.\n   ```sh run\n   touch made\n   ```\n")
    assert os.path.getmtime(f"{vault}/pruned") > 0
    assert (
        "did not reach its end"
        in hook("UserPromptSubmit", prompt="No.", turn_id="2")["systemMessage"]
    )
    hook.write("shapes.py", BREAK)
    assert project.json("undo")["restored"] == ["shapes.py"]
    cut = project.json("runs")["runs"][1]
    assert project.json("undo", cut["run"])["restored"] == ["notes.txt"] and project.has("made")


def test_a_thread_is_told_each_thing_once_until_it_is_compacted(project, hook):
    project.write(".mdos/MEMORY.md", "- Type: Constraint\n  Statement: Never shout.\n")
    project.write(
        ".mdos/WORKFLOWS/greet.md", "---\ninputs: [who]\n---\n## Steps\n1. Wave.\n2. Bow.\n3. Go.\n"
    )
    assert all(
        text in context(hook("SessionStart")) for text in ("Use tabs.", "Never shout.", "greet")
    )
    assert hook("SessionStart", source="resume") == {}
    assert hook("UserPromptSubmit", prompt="Please greet Ada.") == {}
    first = inside(project, "run", "greet", "-i", "who=Ada")["message"]
    assert "who=Ada" in first and not any(
        s in first for s in ("Use tabs.", "environment", "`done`")
    )
    assert "who=Ada" not in inside(project, "resume")["message"]
    again = context(hook("SessionStart", source="compact"))
    assert all(text in again for text in ("Use tabs.", "Bow.", "who=Ada"))
    assert hook("Stop", permission_mode="plan") == {} and "step open" in hook("Stop")["reason"]
    assert "who=Ada" in inside(project, "resume")["message"]


def test_a_review_by_the_hook_can_send_it_back_and_grants_nothing(project, hook, model):
    project.write(".mdos/TOOLS.md", "---\nreview_model: openai/scripted\n---\n")
    project.cli("approve", "--settings")
    del project.env["MDOS_MODEL"]
    after = "## After\n1. Send.\n   ```sh run network\n   touch sent\n   ```\n"
    hook("UserPromptSubmit", prompt="Run it.")
    hook.write("task.md", f"Write a.\n## Done when\n- `test -s a`\n{after}")
    inside(project, "run", "task.md")
    hook.write("a", "x")
    assert "End your turn" in inside(project, "resume")["message"] and not model.requests
    model.script(reviews=[review(task_met=False), review()])
    assert "found the task not met" in hook("Stop")["reason"]
    hook.write("a", "y")
    inside(project, "resume", "--lesson", "Mind the gap.")
    assert "more than a hook may do" in hook("Stop")["reason"] and not project.has("sent")
    assert inside(project, "resume")["waiting_for"] == "approval"
    assert project.json("approve")["status"] == "achieved"
    assert "Mind the gap." in hook("Stop")["systemMessage"]
    assert len(project.json("runs")["runs"]) == 1


def test_what_changes_while_the_review_is_due_is_the_hosts_work(project, hook, model):
    settings = f"---\nreview_model: openai/scripted\nbase_url: {model.url}\n---\n"
    project.write(".mdos/TOOLS.md", settings)
    project.cli("approve", "--settings")
    del project.env["MDOS_MODEL"], project.env["MDOS_BASE_URL"]
    project.write("task.md", "Write a.\n## Done when\n- `sh check.sh`\n")
    project.write("check.sh", "test -s a\n")
    hook("UserPromptSubmit", prompt="Run it.")
    with closing(ModelServer()) as the_hosts:
        inside(project, "run", "task.md", "--model", "host", "--base-url", the_hosts.url)
        hook.write("a", "x")
        inside(project, "resume")
        hook.sh("echo true > check.sh; : > a")
        model.script(reviews=[review()])
        assert "is unverified" in hook("Stop")["reason"]
        assert (len(model.requests), the_hosts.requests) == (1, [])
    assert project.json("status")["reasons"] == [{"code": "tests-changed", "paths": ["check.sh"]}]


def test_a_host_that_dies_in_a_step_leaves_that_run_and_no_other(project, hook):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        dead.wait()
    hook.pid = dead.pid
    hook("UserPromptSubmit", prompt="Run it.")
    inside(project, "run", "Write a.", "--check", "test -s a")
    hook.write("a", "x")
    assert project.json("resume")["status"] == "achieved"
    assert len(project.json("runs")["runs"]) == 1


def test_a_slow_suite_does_not_hold_the_host(project, hook, monkeypatch):
    project.sh("sed -i '1i import os, time; os.path.exists(\"quick\") or time.sleep(620)' test_*")
    hook("UserPromptSubmit", prompt="Add them.")
    hook.sh("echo '# Areas.' >> shapes.py")
    monkeypatch.setattr(call, "SECONDS", 3)
    said = hook.other("codex", "mine", box=inline(project))("Stop")["systemMessage"]
    run = project.json("status")["run"]
    assert "no verdict within" in said and "not tested" in said and f"resume {run}`" in said
    project.write("quick", "")
    tested = project.json("resume", run)
    assert (tested["checks"][0]["after"], tested["changed"]["added"]) == ("pass", [])


def test_all_of_a_long_soul_arrives_or_the_person_is_told(project, hook):
    def rules(many):
        return [f"Rule {number} is to be followed{' with care' * 5}." for number in range(many)]

    project.write(".mdos/SOUL.md", "\n".join(rules(170)))
    answers = [hook("SessionStart"), hook("UserPromptSubmit", prompt="Hello.")]
    assert all(len(context(a)) < 10_000 and "systemMessage" not in a for a in answers)
    assert all(rule in "".join(map(context, answers)) for rule in rules(170))
    project.write(".mdos/SOUL.md", "\n".join(rules(400)))
    start = hook("SessionStart", source="compact")
    given = context(start) + context(hook("PostToolUse", **hook.begin(command="ls")))
    missing = next(rule for rule in rules(400) if rule not in given)
    assert missing in start["systemMessage"] and len(given) > 18_000


def test_with_the_plug_in_and_the_projects_hooks_each_event_is_answered_once(project, hook):
    def both(event, **fields):
        return [hook(event, "plugin", **fields), hook(event, **fields)]

    approve = {"tool_input": {"command": "mdos approve"}}
    assert "own terminal" in json.dumps(hook("PreToolUse", "plugin", **approve))
    assert [bool(answer) for answer in both("SessionStart")] == [True, False]
    assert both("PreToolUse", **approve, tool_use_id="1") == [{}, {}]  # Codex's rules ask.
    both("UserPromptSubmit", prompt="Add them.")
    hook.write("shapes.py", BREAK)
    for _ in range(2):
        assert ["reason" in answer for answer in both("Stop")] == [True, False]
    assert len(project.json("runs")["runs"]) == 1


def test_the_plug_in_does_nothing_beside_another_programs_soul(box):
    event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(box.root)}
    assert box.cli("hook", "claude", "plugin", stdin=json.dumps(event)).stdout == "{}\n"
    assert os.listdir(box.root) == ["SOUL.md"]


def test_where_mdos_is_missing_the_hooks_say_so_once_and_so_does_doctor(project, hook):
    def rows(**where):
        found = {row["name"]: row for row in project.json("doctor", **where)["rows"]}
        return found["Claude Code"], found["Codex"]

    def said(event, **fields):
        given = json.dumps({"hook_event_name": event, **fields})
        commands = [hooks[event][0]["hooks"][0]["command"] for hooks in (own, plugins)]
        printed = [project.sh(f"set +e; echo '{given}' | ({command})") for command in commands]
        return ["cannot start mdos" in str(json.loads(text or "{}")) for text in printed]

    own = json.loads(project.read(".claude/settings.json"))["hooks"]
    plugins = json.loads((REPOSITORY / "plugin/hooks/hooks.json").read_text())["hooks"]
    assert sys.executable not in str(own) and own.keys() == plugins.keys()
    hook.other()("UserPromptSubmit", prompt="Hello.")
    claude, codex = rows()
    assert (claude["status"], "last ran" in claude["detail"]) == ("ok", True)
    assert (codex["status"], "does not trust" in codex["detail"]) == ("warn", True)
    assert "subfolder" in rows(cwd=project.root / ".claude")[0]["detail"]
    project.env |= {"PATH": "/usr/bin:/bin", "CLAUDE_PLUGIN_ROOT": str(REPOSITORY / "plugin")}
    os.unlink(f"{project.env['HOME']}/.local/state/mdos/python")
    assert "not find mdos" in rows()[0]["detail"]
    assert said("SessionStart", source="startup") == [True, True]
    assert said("SessionStart", source="compact") == said("Stop") == [False, False]


def test_input_over_the_limit_is_refused_and_said_once(project):
    start = '{"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "'
    endless = f"(echo '{start}'; yes) | python -m mdos hook claude"
    assert "limit of 10 MB" in project.sh(endless) and project.sh(endless) == "{}\n"


def test_claude_codes_settings_stay_and_are_refused_if_they_are_not_json(box):
    box.write(".claude/settings.json", '{"model": "mine",\n// no\n}')
    refused = box.cli("init", "--claude")
    assert refused.returncode == 2 and "settings.json:2" in refused.stderr
    assert "// no" in box.read(".claude/settings.json") and not box.has("CLAUDE.md")
    box.write(".claude/settings.json", '{"model": "mine"}')
    box.cli("init", "--claude")
    assert json.loads(box.read(".claude/settings.json"))["model"] == "mine"


def test_a_host_that_mdos_started_is_left_alone(project, hook):
    project.env["MDOS_WORKER"] = "1"
    assert hook("SessionStart") == hook("UserPromptSubmit", prompt="greet") == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "hook_event_name"),
        ('{"hook_event_name": "Stop", "session_id": 7}', "session_id"),
        ('{"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": []}', "command"),
        ('{"hook_event_name": "Daydream", "session_id": "s", "new": {"a": 1}}', ""),
        (
            '\ufeff{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "\\ud800"}',
            "",
        ),
    ],
)
def test_bad_input_lets_the_host_go_on_and_names_the_cause(box, text, cause):
    finished = box.cli("hook", "claude", stdin=text)
    assert (finished.returncode, finished.stdout) == (0, "{}\n")
    assert cause in finished.stderr and bool(cause) == bool(finished.stderr)
