"""Stepping back with `undo` and forward with `redo`, around a person's edits."""

import json
import signal

import pytest

from support.box import Box, steps
from support.trees import tree

ANYTHING = ("--may-change", "*")
DIE_BEFORE = """
import os, sys
def die(event, arguments):
    if event == "{event}" and "{words}" in str(arguments):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
"""


def kill(box, verb, event, words):
    box.write("../hook/sitecustomize.py", DIE_BEFORE.format(event=event, words=words))
    doomed = Box(box.root, box.env | {"PYTHONPATH": str(box.root.with_name("hook"))})
    assert doomed.cli(verb).returncode == -signal.SIGKILL


def test_undo_steps_back_and_redo_steps_forward(box):
    box.write("a", "0\n")
    first = box.run(steps("echo 1 > a; mkdir node_modules; echo x > node_modules/x"))["run"]
    second = box.run(steps("echo 2 > a; echo new > b"))["run"]
    box.run(steps("cat a"))
    refused = box.json("redo")
    assert refused["exit"] == 2 and "nothing to redo" in refused["message"]
    assert (box.json("undo")["run"], box.read("a"), box.has("b")) == (second, "1\n", False)
    assert (box.json("undo")["run"], box.read("a")) == (first, "0\n")
    assert not box.has("node_modules")
    refused = box.json("undo")
    assert refused["exit"] == 2 and "nothing to undo" in refused["message"]
    assert (box.json("redo")["run"], box.sh("cat a node_modules/x")) == (first, "1\nx\n")
    assert (box.json("redo")["restored"], box.sh("cat a b")) == (["a", "b"], "2\nnew\n")
    assert box.json("redo", second)["exit"] == 2
    assert (box.json("undo")["removed"], box.read("a")) == (["b"], "1\n")


def test_a_persons_lines_and_modes_stay_in_both_directions(box):
    box.sh("seq 9 > a")
    box.run(steps("sed -i s/2/run/ a", "test -e ready", "sed -i s/8/run/ a"), *ANYTHING)
    box.sh("touch ready; sed -i s/4/during/ a")
    assert box.json("resume")["exit"] == 0
    box.sh("sed -i s/6/after/ a; chmod 755 a")
    undone = box.json("undo")
    assert (undone["exit"], undone["merged"], undone["uncertain"]) == (0, ["a"], [])
    assert box.sh("xargs < a") == "1 2 3 during 5 after 7 8 9\n"
    box.sh("echo later >> a")
    assert "merged    a" in box.cli("redo").stdout
    assert box.sh("test -x a; xargs < a") == "1 run 3 during 5 after 7 run 9 later\n"


@pytest.mark.parametrize("mine", ["mine\n", "old\n\0"], ids=["same line", "binary"])
def test_a_redo_that_collides_leaves_the_file_and_can_be_tried_again(box, mine):
    box.write("a", "old\n")
    box.run(steps("echo run > a; touch b c"), *ANYTHING)
    box.sh("rm c")
    box.json("undo")
    box.write("a", mine)
    redone = box.json("redo")
    assert (redone["exit"], list(redone["conflicts"]), redone["restored"]) == (1, ["a"], ["b"])
    assert "cannot be merged" in redone["message"]
    assert (box.read("a"), box.has("c")) == (mine, False)
    box.sh("echo old > a; rm b")
    assert (box.json("redo")["exit"], box.read("a"), box.has("b")) == (0, "run\n", False)


def test_a_killed_merge_is_finished_and_redone_exactly(box):
    box.sh("seq 9 | tee a > z")
    box.run(steps("sed -i 2d a z"), *ANYTHING)
    box.sh("echo mine | tee -a a >> z")
    before = tree(box.root)
    kill(box, "undo", "os.link", box.root / "z")
    assert box.json("undo")["restored"] == ["z"]
    assert box.read("a") == box.read("z") == box.sh("seq 9; echo mine")
    assert (box.json("redo")["exit"], tree(box.root)) == (0, before)


def test_a_worktrees_branch_follows_even_after_a_kill(box):
    box.write("task.md", steps("echo 1 > a"))
    box.commit()
    branch = box.json("run", "task.md", "--worktree")["branch"]
    kill(box, "undo", "subprocess.Popen", "--show-current")
    assert box.json("undo")["exit"] == 0
    assert box.sh(f"git diff --name-only main {branch}") == ""
    assert box.json("redo")["restored"] == ["a"]
    assert (box.sh(f"git show {branch}:a"), box.has("a")) == ("1\n", False)


def test_a_mission_comes_back_with_its_ticks(box):
    box.write("PLAN.md", "- [ ] One\n  ```sh run\n  touch a\n  ```\n  ```sh check\n  ls a\n  ```\n")
    assert box.json("run", "PLAN.md", "--mission")["exit"] == 0
    after = tree(box.root)
    assert box.json("undo")["restored"] == ["PLAN.md", "a"]
    assert box.json("undo")["exit"] == 2
    assert (box.json("redo")["exit"], tree(box.root)) == (0, after)


def test_a_very_large_file_goes_back_and_forth(box):
    box.sh("truncate -s 70M big; echo old >> big")
    box.run(steps("truncate -s 70M new; echo end >> new; mv new big"), *ANYTHING)
    for _ in range(2):
        assert (box.json("undo")["exit"], box.sh("tail -c 4 big")) == (0, "old\n")
        assert (box.json("redo")["exit"], box.sh("tail -c 4 big")) == (0, "end\n")


def test_a_hosts_turns_step_back_and_forward_within_another(box):
    def hook(name, **fields):
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(box.root), **fields}
        return json.loads(box.cli("hook", "claude", stdin=json.dumps(event)).stdout)

    for text in ("one", "two"):
        hook("UserPromptSubmit", prompt=text)
        tool = {"tool_name": "Write", "tool_use_id": text, "tool_input": {"file_path": "a"}}
        hook("PreToolUse", **tool)
        box.write("a", text)
        hook("PostToolUse", **tool)
        hook("Stop")
    hook("UserPromptSubmit", prompt="Wait.")
    assert (box.json("undo")["exit"], box.read("a")) == (0, "one")
    assert (box.json("undo")["exit"], box.has("a")) == (0, False)
    assert (box.json("redo")["exit"], box.read("a")) == (0, "one")
    assert hook("Stop") == {}


def test_the_python_api(box):
    run = box.run(steps("touch a"))["run"]
    script = """
        import os, mdos
        print(mdos.undo().removed, os.path.exists("a"), mdos.redo().run, os.path.exists("a"))
        try:
            mdos.redo()
        except mdos.UsageError:
            print("refused")
    """
    box.write("../script.py", script)
    assert box.sh("python ../script.py").split() == ["['a']", "False", run, "True", "refused"]
