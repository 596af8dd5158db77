"""Whose each change is, given the events that the real clients send."""

import os
import random
import subprocess
import sys

import pytest

from mdos_plugins.hosts import scanning
from support.inline import inline

BREAK = "sed -i 's/w . h/w + h/' shapes.py"
MEND = "sed -i 's/w . h/h * w/' shapes.py"
SEEDS = int(os.environ.get("MDOS_TEST_SESSIONS", "2"))


@pytest.fixture
def claude(hook):
    return hook.other("claude", "a")


def test_a_turn_is_tested_in_the_worktree_that_it_moves_to_and_spares_others(project, claude):
    project.sh("git worktree add -q .claude/worktrees/y")
    claude("UserPromptSubmit", prompt="Add them.")
    claude.sh("git worktree add -q .claude/worktrees/x; touch new .claude/worktrees/y/theirs")
    claude.cwd = project.root / ".claude/worktrees/x"
    claude.sh(BREAK)
    assert "test_area" in claude("Stop")["reason"]
    assert project.json("undo", cwd=claude.cwd)["restored"] == ["shapes.py"]
    assert project.json("undo")["restored"] == ["new"]

    claude.sh(BREAK)
    project.sh("git worktree remove --force .claude/worktrees/x")
    assert "x was removed" in claude("Stop")["systemMessage"] and claude("Stop") == {}


def test_a_switch_of_branch_is_no_work(project, hook):
    project.sh("git switch -qc old; echo 'area = max' | tee shapes.py > old.py")
    project.sh("git add old.py; git commit -qam old; git switch -q -")
    hook("UserPromptSubmit", prompt="Show me the old branch, and add a file.")
    hook.sh("git switch -q old; touch new.txt")
    assert "reason" not in hook("Stop")
    assert project.json("undo")["restored"] == ["new.txt"] and project.has("old.py")


def test_only_the_session_that_broke_a_test_goes_back_and_undo_keeps_other_lines(
    project, claude, hook
):
    for session in (claude, hook):
        session("UserPromptSubmit", prompt="Work.")
    claude.write("notes.txt", "first\nmine\n")
    slow = claude.begin(command="make")
    hook.sh(BREAK)
    claude("PostToolUse", **slow)
    project.sh("echo last >> notes.txt; touch thesis.txt")
    claude.sh("touch a.txt")
    assert "2 files" in claude("Stop")["systemMessage"]
    run = project.json("status")["run"]
    assert "test_area" in hook("Stop")["reason"]
    undone = project.json("undo", run)
    assert (undone["restored"], undone["uncertain"]) == (["a.txt", "notes.txt"], ["a.txt"])
    assert project.read("notes.txt") == "mine\nlast\n" and "w + h" in project.read("shapes.py")
    project.sh("echo more >> thesis.txt")
    assert project.json("undo")["restored"] == ["shapes.py"]


def test_what_a_run_or_an_undo_does_within_a_command_is_not_the_turns(project, hook):
    hook("UserPromptSubmit", prompt="One.")
    hook.write("one.txt", "1")
    hook("Stop")
    hook("UserPromptSubmit", prompt="Undo that, and run a task.")
    mdos = "CODEX_THREAD_ID=mine python -m mdos"
    hook.sh(f"{mdos} undo; {mdos} run 'Write a.' --check 'test -s a' || true")
    hook.write("a", "x")
    project.write("thesis.txt", "mine")
    hook.sh(f"{mdos} resume")
    assert hook("Stop") == {}
    added = [run["changed"]["added"] for run in project.json("runs")["runs"]]
    assert added == [["a"], ["one.txt"]]


def test_a_turn_that_another_sessions_undo_cut_is_still_tested(project, claude, hook):
    for session in (claude, hook):
        session("UserPromptSubmit", prompt="Work.")
    claude.sh(BREAK)
    hook.write("b.txt", "b")
    assert project.json("undo")["restored"] == ["b.txt"]
    assert "test_area" in claude("Stop")["reason"] and hook("Stop") == {}


def test_work_in_the_background_is_judged_at_the_next_prompt_at_the_latest(project, claude):
    claude("UserPromptSubmit", prompt="Serve.", prompt_id="1")
    use = claude.begin(command="./serve", run_in_background=True)
    claude("PostToolUse", **use, tool_response={"backgroundTaskId": "t"})
    running = [{"id": "t", "type": "shell", "status": "running"}]
    assert claude("Stop", background_tasks=running) == {}
    project.sh(BREAK)
    answer = claude("UserPromptSubmit", prompt="Next.", prompt_id="2")
    assert "test_area" in answer["hookSpecificOutput"]["additionalContext"]
    project.write("thesis.txt", "mine")
    assert claude("Stop", background_tasks=running) == {}
    assert project.json("undo")["restored"] == ["shapes.py"]


def test_a_tool_that_never_ends_answers_only_for_its_first_minutes(project, hook, monkeypatch):
    hook("UserPromptSubmit", prompt="Add them.")
    hook.begin(command=BREAK)
    project.sh(BREAK)
    assert "test_area" in hook("Stop")["reason"]
    project.write("thesis.txt", "mine")
    hook.sh(MEND)
    assert "1 file" in hook("Stop")["systemMessage"]

    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        dead.wait()
    killed = hook.other(pid=dead.pid)
    killed("UserPromptSubmit", prompt="Tidy.")
    killed.begin(command="rm notes.txt")
    project.sh("rm notes.txt; echo later > mine.txt")
    monkeypatch.setattr(scanning, "GRACE_SECONDS", -60)
    started = hook.other(thread="next", box=inline(project))("SessionStart")
    assert "Claude Code ended before" in started["systemMessage"]
    assert project.json("undo")["restored"] == ["notes.txt"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_two_sessions_and_a_person_in_any_order(project, claude, hook, seed):
    """Each makes, changes and deletes files of its own. Commands of two sessions never overlap."""
    chance = random.Random(seed)
    project.write(".mdos/TOOLS.md", "")
    project.cli("approve", "--settings")
    names = {who: [f"{who}/{n}.txt" for n in range(3)] for who in ("a", "mine", "person")}
    for name in [own[0] for own in names.values()]:
        project.write(name, "start\n")

    def files(who):
        return {name: project.read(name) for name in names[who] if project.has(name)}

    def change(name):
        if project.has(name) and chance.random() < 0.3:
            (project.root / name).unlink()
        else:
            project.write(name, f"{chance.random()}\n")

    def moves(session):
        session("UserPromptSubmit", prompt=session.thread)
        for _ in range(4):
            yield
            name = chance.choice(names[session.thread])
            if chance.random() < 0.5:
                use = session.begin(command="edit")
                change(name)
            elif session.host == "claude":
                use = session.begin("Edit", file_path=str(project.root / name))
            else:
                use = session.begin("apply_patch", command=f"*** Update File: {name}")
            if use["tool_name"] != "Bash":  # Others may act while a tool that names its file does.
                yield
                change(name)
                yield
            session("PostToolUse", **use)
        yield
        stops[session.thread] = session("Stop").get("systemMessage", "")

    def persons_moves():
        for _ in range(6):
            change(chance.choice(names["person"]))
            yield

    start, stops = {who: files(who) for who in names}, {}
    actors = [moves(claude), moves(hook), persons_moves()]
    while actors:
        actor = chance.choice(actors)
        if next(actor, "over") == "over":
            actors.remove(actor)
    wanted = {who: files(who) for who in names}
    for who in chance.sample(sorted(stops), 2):
        if wanted[who] != start[who]:
            run = stops[who].partition(" undo ")[2].partition("`")[0]
            assert project.json("undo", run)["exit"] == 0
        wanted[who] = start[who]
        assert {one: files(one) for one in names} == wanted
