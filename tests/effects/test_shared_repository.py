"""A run can add to a git folder outside its project, and can't destroy what is in it."""

import os

import pytest

from support import users
from support.box import Box, steps

HARM = """
    common=$(git rev-parse --path-format=absolute --git-common-dir)
    for file in $(find "$common/objects" -type f); do chmod u+w $file; echo > $file; done
    echo > "$common/index"
    echo > "$common/hooks/pre-commit"
    mv "$common/objects" "$common/gone"
    rm -rf "$common"
    true
"""
WORK = """
    set -e
    echo one > a; git add a; git commit -qm mine
    git tag passing; git pack-refs --all; git tag -d passing
    echo two > a; git stash -q; git stash pop -q; git commit -qam more
    git branch spare; git branch -D spare
    git switch -qc topic HEAD~; git commit -q --allow-empty -m last; git rebase -q @{-1}
    git switch -q -; git merge -q topic
"""
LOOK = """
    git fsck --no-dangling 2>&1; git log --format=%s side; git show main:part/kept
    git stash list; git diff --cached --name-only; ls .git/hooks
"""


@pytest.mark.parametrize("back_end", users.BACK_ENDS)
@pytest.mark.parametrize("where", ["mdos's worktree", "the person's worktree", "a subfolder"])
def test_the_repository_stays_whole(box, back_end, where):
    users.confine(box, back_end, users.USERS[os.geteuid() != 0])
    for name, text in {"harm.sh": HARM, "work.sh": WORK, "kept": "old\n"}.items():
        box.write(f"part/{name}", text)
    box.commit()
    box.sh("git gc -q; git switch -qc side; git commit -q --allow-empty -m loose; git switch -q -")
    box.sh("echo stashed > part/kept; git stash -q")
    place, flags = box, []
    if where == "mdos's worktree":
        flags = ["--worktree"]
    elif where == "the person's worktree":
        box.sh("git worktree add -q ../linked")
        place = Box(box.root.with_name("linked"), box.env)
    else:
        flags = ["--project", "part"]
    if where != "a subfolder":
        box.sh("touch staged; git add staged")
    before = box.sh(LOOK)

    start = "cd part 2>/dev/null || true"
    task = steps(f"{start}; sh harm.sh", f"{start}; sh work.sh")
    result = place.run(task, *flags)
    assert result["status"] == "achieved", result["message"]
    assert box.sh(LOOK) == before
    assert {"mine", "more"} <= set(box.sh("git log --branches --format=%s").split())


@pytest.mark.parametrize("by", ["a worker", "a command with no sandbox"])
def test_it_stays_whole_outside_the_sandbox_too(box, by):
    box.write("harm.sh", HARM)
    box.commit()
    if by == "a worker":
        task, flags = "Do.\n## Done when\n- `test -e a`", ["--worker", "sh harm.sh; touch a"]
    else:
        task, flags = steps("sh harm.sh; touch a"), []
        box.env["MDOS_SANDBOX"] = "off"
    assert box.run(task, "--worktree", *flags)["status"] == "achieved"
    assert box.sh("git fsck --no-dangling 2>&1; git log --format=%s") == "start\n"
    assert not box.has(".git/hooks/pre-commit")


@pytest.mark.parametrize("part", ["objects", ""])
def test_with_no_record_what_is_deleted_is_put_back(box, part):
    box.write("harm.sh", f'git gc -q; rm -rf "$(git rev-parse --git-common-dir)/{part}"')
    box.commit()
    box.env |= {"MDOS_RECORD": "off", "MDOS_SANDBOX": "off"}
    result = box.run(steps("git gc -q", "sh harm.sh"), "--worktree")
    assert (result["status"], "put back" in result["message"]) == ("not-achieved", True)
    assert box.sh("git fsck --no-dangling 2>&1; git log --format=%s") == "start\n"
