"""`run --worktree`: the work lands on a branch, and the checkout is the person's alone."""

import time
from concurrent.futures import ThreadPoolExecutor

from support.box import steps
from support.model_server import call, shell, write

LOOK = "git status --short; git rev-parse HEAD; git branch --show-current; git worktree list"


def files_on(box, branch):
    return box.sh(f"git diff --name-only main {branch}").split()


def test_a_run_its_follow_up_and_its_undo_are_commits_on_one_branch(box, model):
    box.commit()
    box.write("mine.txt", "not committed")
    before = box.sh(LOOK)
    model.script(shell("ls"), call("ask", question="Sure?"), write("a", "one\n"), "Wrote a.")
    waiting = box.json("run", "Write the file a", "--check", "test -s a", "--worktree")
    first = box.json("resume", "--answer", "Yes")
    assert (waiting["status"], first["status"]) == ("waiting", "achieved")
    branch = first["branch"]
    assert "mine.txt" not in model.heard()
    assert "uncommitted changes: mine.txt" in box.read(first["receipt"])
    assert box.sh(f"git log -1 --format=%B {branch}").startswith("Write the file a\n\nWrote a.")
    assert box.cli("diff").stdout.endswith("+one\n") and box.json("verify")["exit"] == 0

    model.script(write("b", "two\n"), "Wrote b.")
    assert box.json("continue", "Now b.", "--check", "test -s a -a -s b")["branch"] == branch
    assert files_on(box, branch) == ["a", "b"]
    assert box.json("undo")["restored"] == ["b"]
    assert files_on(box, branch) == ["a"]
    assert box.sh(LOOK) == before

    box.sh(f"git switch -q {branch}")
    assert "checked out" in box.json("undo", first["run"])["message"]
    model.script(write("c", "three\n"), "Wrote c.")
    last = box.json("continue", "Now c.", "--check", "test -s c")
    assert (last["branch"], box.has("c")) == (None, True)


def test_a_run_that_changes_nothing_leaves_nothing(box, model):
    box.commit()
    model.script("Nothing.")
    assert box.json("run", "What is here?", "--worktree")["branch"] is None
    assert box.sh("git branch; git worktree list | wc -l").split() == ["*", "main", "1"]
    model.script(write("a", "one\n"), "Wrote a.")
    assert files_on(box, box.json("continue", "Write a.", "--check", "test -s a")["branch"]) == [
        "a"
    ]
    assert not box.has("a")


def test_work_that_git_ignores_keeps_its_worktree(box):
    box.commit()
    result = box.run(steps("mkdir dist; echo built > dist/app"), "--worktree")
    folder = box.sh("git worktree list --porcelain | sed -n 's/^worktree //p'").splitlines()[1]
    assert box.read(f"{folder}/dist/app") == "built\n"
    assert "The worktree stays" in box.read(result["receipt"])


def test_undo_does_not_take_borrowed_dependencies_for_changed(box):
    box.write(".gitignore", "node_modules/\nLOGS/\nSTATE/\nmemory/\n")
    box.sh("git init -q; git add -A; git commit -qm start")
    box.write("node_modules/left/index.js", "")
    box.run(steps("touch made"), "--worktree")
    undone = box.json("undo")
    assert (undone["removed"], undone["unseen"]) == (["made"], [])


def test_it_needs_a_commit_to_start_from(box):
    outside = box.run(steps("touch a"), "--worktree")
    box.sh("git init -q")
    unborn = box.run(steps("touch a"), "--worktree")
    assert "needs a git repository" in outside["message"] and "commit first" in unborn["message"]
    assert (outside["exit"], unborn["exit"], box.json("runs")["runs"]) == (2, 2, [])


def test_the_persons_commits_are_not_the_runs_and_the_rules_stay_out_of_reach(box, model):
    box.write("TOOLS.md", "Be brief.\n")
    box.commit()
    # The action waits in its worktree, while the person commits in the checkout.
    wait = "touch waiting; until git log main --format=%s | grep -q Mine; do sleep 0.1; done"
    model.script(shell(f"{wait}; echo more >> TOOLS.md; echo one > a"), "Wrote a.")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(box.json, "run", "Write a", "--check", "test -s a", "--worktree")
        folder = "$(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1)"
        while not run.done() and not box.sh(f'find "{folder}" -name waiting'):
            time.sleep(0.1)
        box.sh("git commit -q --allow-empty -m Mine")
        result = run.result()
    assert result["status"] == "achieved", result
    assert not any(event["type"] == "refs_moved" for event in box.events(result))
    assert files_on(box, result["branch"]) == ["a", "waiting"]


def test_a_worker_and_rows_work_there_too(box):
    box.write("rows.csv", "word\na\nb\n")
    box.write("task.md", f"---\ninputs: [word]\n---\n{steps('echo 1 > $word')}")
    box.commit()
    before = box.sh(LOOK)
    rows = box.json("run", "task.md", "--each", "rows.csv", "--worktree")
    assert files_on(box, rows["branch"]) == ["a", "b"]
    worker = ["--worker", "sh -c 'cat > c'", "--check", "test -s c"]
    assert box.json("continue", "Now c.", *worker)["status"] == "achieved"
    assert "The last task is over" in box.sh(f"git show {rows['branch']}:c")
    assert box.sh(LOOK) == before
