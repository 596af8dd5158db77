"""Git's own ways of taking files away, and repositories that lie outside the project."""

import pytest

from support.box import Box, steps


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


def test_a_branch_deleted_from_a_worktree_comes_back(worktree):
    worktree.write("tidy.sh", "git branch -D feature")
    assert worktree.run(steps("sh tidy.sh"))["exit"] == 4
    assert worktree.sh("git log -1 --format=%s feature") == "only-here\n"


def test_history_that_cannot_come_back_is_not_called_rolled_back(worktree):
    worktree.write("tidy.sh", 'rm -rf "$(git rev-parse --git-common-dir)"/objects/??')
    result = worktree.run(steps("sh tidy.sh"))
    assert (result["exit"], "had no snapshot" in result["message"]) == (1, True)
