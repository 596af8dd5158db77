"""The checkout, a worktree, a copy and a part of a larger repository give the same verdict."""

import json
import os
import signal

import pytest

from support import users
from support.box import Box, steps, wait_until
from support.model_server import done, review, shell

BREAK = "sed -i 's/a + b/a - b/' calc.py"
# It also notes what it finds around it, with each version of the code.
TEST = """
    import subprocess, calc

    def test_add():
        look = "git describe --tags; cat {top}/lib/word built.txt; git -C {top}/lib log --format=%s"
        found = subprocess.run(look, shell=True, capture_output=True, text=True)
        with open("{log}", "a") as log:
            print(calc.add(2, 1), *found.stdout.split(), file=log)
        assert calc.add(2, 1) == 3
"""
SEEN = {"3 v1 shared generated library", "1 v1 shared generated library"}
TOKEN = "Zq7rT2mXv9LpK4wBn8Yc"


def lay_out(box, part):
    """A repository with a tag, a submodule and an ignored file. Gives the project in `part`."""
    (box.root / "SOUL.md").unlink()
    log = box.root.with_name("log") / "seen"
    project = Box(box.root / part, box.env)
    (project.root / "SOUL.md").unlink()
    project.write("calc.py", "def add(a, b):\n    return a + b\n")
    top = os.path.relpath(box.root, project.root)
    project.write("test_calc.py", TEST.format(top=top, log=log))
    project.write("built.txt", "generated\n")
    settings = f"test: python -B -m pytest -q test_calc.py\nwritable: [{log.parent}]"
    project.write(".mdos/TOOLS.md", f"---\n{settings}\n---\n")
    box.write(".gitignore", "built.txt\n.env\n")
    box.sh("git init -q ../lib; cd ../lib; echo shared > word; git add .; git commit -qm library")
    box.sh("git init -q; git -c protocol.file.allow=always submodule -q add ../lib")
    project.cli("init")
    box.sh("git add -A; git commit -qm start; git tag v1")
    project.seen = lambda: set(log.read_text().splitlines())
    return project


@pytest.mark.parametrize("back_end", users.BACK_ENDS)
@pytest.mark.parametrize(
    ("part", "flags"),
    [(".", ["--worktree"]), ("packages/api", []), ("packages/api", ["--worktree"])],
)
def test_old_and_new_code_find_the_same_surroundings(box, model, back_end, part, flags):
    project = lay_out(users.confine(box, back_end, users.USERS[os.geteuid() != 0]), part)
    model.script(shell(BREAK), done(), done(), done(), done(), reviews=[review()] * 3)
    result = project.json("run", "Tidy add().", "--check", "test -s calc.py", *flags)
    assert result["status"] == "not-achieved" and "test_add" in model.heard()
    assert project.seen() == SEEN
    assert len(box.sh("git worktree list").splitlines()) == 1


def test_a_part_is_judged_against_a_commit_and_from_the_hosts_hook(box):
    project = lay_out(box, "packages/api")
    project.cli("init", "--codex")
    (project.root / "inner").mkdir()
    project.env["MDOS_HOST_PID"] = str(os.getpid())

    def hook(event, **fields):
        given = {"hook_event_name": event, "session_id": "s", "cwd": f"{project.root}/inner"}
        return project.cli("hook", "codex", stdin=json.dumps(given | fields)).stdout

    hook("UserPromptSubmit", prompt="Tidy add().")
    tool = {"tool_name": "Bash", "tool_use_id": "1", "tool_input": {"command": BREAK}}
    hook("PreToolUse", **tool)
    project.sh(BREAK)
    hook("PostToolUse", **tool)
    assert "test_add" in hook("Stop")
    result = project.json("verify", "Tidy add().", "--base", "HEAD", "--check", "test -s calc.py")
    assert result["status"] == "not-achieved" and "calc.py" in result["changed"]["modified"]
    assert project.seen() == SEEN


def test_a_part_takes_commits_and_keeps_those_that_fall_out_of_reach(box):
    project = lay_out(box, "packages/api")
    box.sh("git switch -qc side; git commit -q --allow-empty -m only-here; git switch -q main")
    project.write("tidy.sh", "git branch -D side")
    result = project.run(steps("echo a > a; git add a; git commit -qm mine", "sh tidy.sh"))
    assert result["status"] == "achieved"
    assert box.sh("git show --name-only --format=%s").split() == ["mine", "packages/api/a"]
    assert box.sh("git for-each-ref --format='%(subject)' refs/mdos") == "only-here\n"


def test_an_edit_in_a_submodule_keeps_the_worktree(box):
    project = lay_out(box, ".")
    result = project.run(steps("echo changed > lib/word"), "--worktree")
    assert "lacks lib/word" in project.read(f".mdos/LOGS/{result['run']}/receipt.md")
    assert box.read("lib/word") == "shared\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a checkout away")
def test_safe_directory_is_honoured_from_the_environment(box):
    box.commit()
    box.sh(f"chown -R {users.NOBODY} .")
    settings = {"http.extraHeader": f"Authorization: {TOKEN}", "safe.directory": str(box.root)}
    for number, (key, value) in enumerate(settings.items()):
        box.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    box.env["GIT_CONFIG_COUNT"] = "2"
    check = "git log --oneline && ! git config http.extraHeader"
    result = box.json("verify", "Nothing", "--base", "HEAD", "--check", check)
    assert [check["after"] for check in result["checks"]] == ["pass"]


def test_a_kill_while_the_worktree_is_made_is_tidied(box):
    box.write(".gitattributes", "slow filter=slow\n")
    box.write("slow", "text\n")
    box.commit()
    box.write("task.md", steps("touch a"))
    box.sh(f"git config filter.slow.smudge 'touch {box.root}/begun; sleep 60'")
    with box.spawn("run", "task.md", "--worktree", start_new_session=True) as process:
        wait_until(lambda: box.has("begun"))
        os.killpg(process.pid, signal.SIGKILL)
    assert "mdos/" in box.sh("git config --unset filter.slow.smudge; git branch")
    branch = box.json("run", "task.md", "--worktree")["branch"]
    assert box.sh("git branch --format='%(refname:short)'").split() == ["main", branch]
    assert box.sh("git worktree list | wc -l; ls ~/.local/share/mdos/worktrees") == "1\n"


@pytest.mark.parametrize("whose", ["mdos's", "the person's"])
def test_the_checkouts_secrets_are_known_in_a_worktree(box, model, whose):
    box.write("backend/app.py", "")
    box.commit()
    box.write("backend/.env", f"PAYMENT_KEY={TOKEN}\n")
    place, flags = box, ["--worktree"]
    if whose == "the person's":
        box.sh("git worktree add -q ../linked")
        place, flags = Box(box.root.with_name("linked"), box.env), []
    look = f"cut -d= -f2 {box.root}/backend/.env; echo one > a"
    model.script(shell(look), f"Wrote a, with {TOKEN}.")
    result = place.json("run", f"{TOKEN} is the key. Write a.", "--check", "test -s a", *flags)
    assert result["status"] == "achieved"
    kept = place.sh("find LOGS -type f | xargs cat; git log --all --format=%B; git branch")
    assert TOKEN[:10].lower() not in (model.heard() + kept).lower()
