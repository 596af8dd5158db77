"""Git's own ways of taking files away, and repositories that lie outside the project."""

import re

import pytest

from support.box import Box, steps
from support.model_server import shell


@pytest.fixture
def branches(box):
    box.write(".gitattributes", "*.bat eol=crlf\n")
    box.commit()
    box.sh(
        r"git branch old; printf 'a\r\n' > run.bat; echo x > keep; git add .; git commit -qm more"
    )
    return box


def test_switching_and_stashing_never_ask_and_files_stay_the_users(branches):
    branches.sh("echo new > staged; git add staged")
    result = branches.run(
        steps("git stash -q", "git switch -q old", "git switch -q main", "rm keep")
    )
    assert (result["exit"], result["message"].startswith("`rm keep`")) == (4, True)


@pytest.fixture
def worktree(branches):
    branches.sh("git worktree add -q ../linked old; git switch -qc feature")
    branches.sh("git commit -q --allow-empty -m only-here; git switch -q main")
    return Box(branches.root.with_name("linked"), branches.env)


def bring_back(box, result):
    """Run the commands that the receipt gives, and return the subjects of what they brought."""
    for command in re.findall(r"`(git .*branch kept-.*?)`", box.read(result["receipt"])):
        box.sh(command)
    return box.sh("git for-each-ref --format='%(subject)' 'refs/heads/kept-*'").split()


@pytest.mark.parametrize(
    "script",
    [
        "git branch -D feature",
        'rm "$(git rev-parse --git-common-dir)/refs/heads/feature"',
        "git branch -f feature main",
    ],
)
@pytest.mark.parametrize("where", ["checkout", "worktree"])
def test_a_commit_that_falls_out_of_reach_is_kept(branches, worktree, where, script):
    box = worktree if where == "worktree" else branches
    if where == "worktree" and script.startswith("rm"):
        box.env["MDOS_RECORD"] = "off"  # A recorded command is refused that.
    box.write("tidy.sh", script)
    result = box.run(steps("sh tidy.sh"))
    assert result["status"] == "achieved"
    assert "only-here" not in box.sh("git log --branches --format=%s")
    box.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert bring_back(box, result) == ["only-here"]


def test_the_model_is_told_of_a_kept_commit(worktree, box, model):
    worktree.env |= box.env
    worktree.write("tidy.sh", "git branch -D feature")
    model.script(shell("sh tidy.sh"))
    assert worktree.run("Tidy.\n## Done when\n- `true`")["waiting_for"] is None
    assert "of refs/heads/feature fell out of reach, and is kept" in model.heard()


def test_a_dropped_stash_is_kept_and_an_older_one_needs_no_keeping(branches):
    branches.sh("echo 1 >> keep; git stash -q; echo 2 >> keep; git stash -q; echo 3 >> keep")
    branches.write("tidy.sh", "git stash drop -q 'stash@{1}'")
    first = branches.sh("git rev-parse 'stash@{1}'")
    assert branches.run(steps("git stash -q", "sh tidy.sh"))["status"] == "achieved"
    second = branches.sh("git for-each-ref --format='%(objectname)' refs/mdos")
    assert second not in ("", first) and branches.sh(f"git show {second.strip()}:keep") == "x\n2\n"


PRUNE = "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now"


@pytest.mark.parametrize("folder", [".", "lib"])
def test_a_pruned_commit_is_put_back_in_a_submodule_too(branches, folder):
    branches.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib")
    branches.sh(f"git commit -qm lib; cd {folder}; git commit -q --allow-empty -m unpushed")
    commit = branches.sh(f"git -C {folder} rev-parse HEAD")
    branches.write("tidy.sh", f"cd {folder}; {PRUNE}")
    result = branches.run(steps("sh tidy.sh"))
    assert result["status"] == "achieved"
    assert branches.sh(f"git -C {folder} rev-parse HEAD") != commit
    bring_back(branches, result)
    assert branches.sh(f"cd {folder}; git fsck >&2; git rev-parse kept-{commit[:12]}") == commit


def test_a_repository_that_was_made_anew_waits_and_keeps_the_old_history(branches):
    branches.write("tidy.sh", "rm -rf .git; git init -q; git add keep; git commit -qm anew")
    assert "destroys git history" in branches.run(steps("sh tidy.sh"))["message"]
    assert bring_back(branches, branches.json("deny")) == ["more"]
    assert branches.sh("git fsck >&2; git log -1 --format=%s old") == "start\n"


def test_the_runs_own_repository_may_come_and_go(box):
    box.write("tidy.sh", "rm -rf made")
    made = "git init -q made; git -C made commit -q --allow-empty -m x"
    result = box.run(steps(made, "sh tidy.sh"))
    assert (result["status"], box.has("made")) == ("achieved", False)


def test_history_that_cannot_come_back_is_not_called_rolled_back(worktree):
    worktree.env["MDOS_RECORD"] = "off"
    objects = '"$(git rev-parse --git-common-dir)"/objects/??/*'
    moves = "git update-ref refs/heads/feature main"
    worktree.write("tidy.sh", f"{moves}; chmod u+w {objects}; truncate -s 0 {objects}")
    result = worktree.run(steps("sh tidy.sh"))
    assert result["exit"] == 1 and "had no snapshot" in result["message"], result["message"]
