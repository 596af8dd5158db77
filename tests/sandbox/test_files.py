"""What commands can write and see."""

import os

import pytest

from support.box import wait_until


def test_commands_write_only_inside_the_fence(site):
    kept, shared = site.write("../outside/kept"), site.root / "shared"
    site.open(writable=(shared,))
    site.ok(f'touch a {shared}/b "$TMPDIR/c" "$XDG_CACHE_HOME/d"; echo > /dev/null')
    for script in (
        f"echo x > {kept}",
        f"rm {kept}",
        f"mv {kept} here",
        f"ln -s {kept} link; echo x > link",
        f"ln {kept} hard && echo x > hard",
        f"python -Sc \"import os; os.truncate('{kept}', 0)\"",
        f"python -Sc \"import os; os.open('{kept}', os.O_TRUNC)\"",
        "touch ~/new",
    ):
        assert site.run(script).exit, script
    assert kept.read_text() == "dummy-secret\n"
    assert f"`writable: [{kept.parent}]`" in site.run(f"touch {kept.parent}/new").blocked
    assert "`writable: [~]`" in site.run("python -Sc \"open('$HOME/new', 'w')\"").blocked
    site.ok(f"touch {kept.parent}/new", write=(str(kept.parent),))
    assert site.run(f"rm {kept.parent}/new").exit


def test_secrets_are_hidden_unless_granted_for_one_command(site):
    names = ("~/.ssh/id", "~/.netrc", "~/.config/mdos/keys.env", "~/.local/state/mdos/x", "../held")
    secrets = [site.write(name) for name in names]
    skill = site.write("~/.claude/skills/a/SKILL.md", "a skill")
    site.open(hidden=(site.root / "held",), read_only=(skill.parents[1],))
    secrets.append(site.write("~/.aws/credentials"))
    for path in secrets:
        assert b"dummy-secret" not in site.run(f"cat {path}; ln -sf {path} link; cat link").output
    assert site.ok(f"cat {skill}") == "a skill"
    assert "`read=~/.ssh/id`" in site.run("cat ~/.ssh/id").blocked
    assert site.ok("cat ~/.ssh/id ../held", read=("~/.ssh", "../held")) == "dummy-secret\n" * 2
    assert site.run("cat ~/.netrc || touch ~/.ssh/new", read=("~/.ssh",)).exit
    assert site.run("cat ~/.ssh/id").exit
    site.write("~/later.txt", "new")
    assert site.ok("cat ~/later.txt") == "new"


def test_a_hidden_folder_may_hold_the_project(site):
    site.write("../other/answer")
    site.open(hidden=(site.root,))
    assert site.ok("echo mine > file; python -Sc 'print(open(\"file\").read())'") == "mine\n\n"
    assert site.run("cat ../other/answer").exit
    assert site.run("touch ../new").exit


def test_protected_paths_are_held_even_when_replaced_or_new(site):
    soul, late = site.write("deep/er/SOUL.md", "one"), site.project / "WORKFLOWS"
    site.open(read_only=(soul, late))
    assert site.holds_read_only == site.mounts
    if not site.mounts:
        return
    for text in ("two", "three"):
        for script in (
            f"echo x > {soul}",
            f"rm {soul}",
            "mv deep d",
            "mv deep/er e",
            f"ln {soul} h",
        ):
            assert site.run(script).exit, script
        for _ in range(2):  # The second save may get the first file's inode.
            saved = site.write("saved", text)
            saved.chmod(0o666)
            saved.replace(soul)
    site.write("WORKFLOWS/a.md").chmod(0o666)
    assert "is protected" in site.run("echo x > WORKFLOWS/a.md").blocked
    assert site.run(f"echo x > {soul}").exit
    assert soul.read_text() == "three"
    site.ok("touch deep/er/ordinary")


def test_a_protected_link_is_not_claimed_to_be_held(site):
    target = site.write("docs/soul.md")
    (site.project / "SOUL.md").symlink_to(target)
    site.open(read_only=(site.project / "SOUL.md", target))
    assert not site.holds_read_only


def test_a_link_that_a_command_plants_does_not_move_the_fence(site):
    site.write("~/.ssh/id")
    site.write("../forged/HEAD")
    site.write(".git", "gitdir: ../forged\n")
    site.open(read_only=(site.project / ".agents",))
    site.ok("ln -s ~/.ssh .agents")
    assert site.run("cat .agents/id || touch ../forged/new").exit


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_the_real_git_folder_takes_commits_but_no_hooks_or_settings(site, kind):
    site.sh("cd ..; git init -q main; git -C main commit -qm a --allow-empty")
    if kind == "worktree":
        site.project = site.root / "main"
        site.sh("git worktree add -q ../tree")
        site.project, real = site.root / "tree", site.root / "main/.git"
    else:
        site.project = site.root
        site.sh("git init -q top; git -C top -c protocol.file.allow=always submodule add ../main")
        site.project, real = site.root / "top/main", site.root / "top/.git/modules/main"
    config = (real / "config").read_text()
    site.open()
    site.ok("echo a > a; git add a; git commit -qm b")
    assert site.run("git config core.pager changed").exit
    assert site.run(f"echo x > {real}/hooks/pre-commit").exit
    assert (real / "config").read_text() == config
    assert not (real / "hooks/pre-commit").exists()


def test_the_cache_lasts_between_runs(site):
    site.open()
    site.ok('echo kept > "$XDG_CACHE_HOME/file"')
    site.open()
    assert site.ok('cat "$XDG_CACHE_HOME/file"') == "kept\n"


def test_commands_cannot_reach_the_wrapper_or_the_helper(site, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-secret")
    site.open()
    pid = site.wrapper.pid
    assert b"dummy-secret" not in site.run(f"cat /proc/{pid}/environ").output
    assert site.run(f"kill -0 {pid}").exit
    assert site.run("readlink /proc/$PPID/fd/1 || : < /proc/$PPID/mem").exit
    assert site.run("kill -TERM $PPID; kill -KILL $PPID; sleep 0.05; exit 7").exit == 7
    site.ok("sleep 60 & kill $!")


def test_commands_and_their_files_go_when_the_wrapper_is_killed(site):
    site.open()
    site.ok('touch "$TMPDIR/file"')
    site.wrapper.kill()
    wait_until(lambda: not os.path.exists(site.temp))


def test_ordinary_failures_are_not_put_down_to_the_sandbox(site, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "dummy")
    script = site.write("../plain.sh")
    site.open()
    for failing in (
        "cat missing ~/.ssh/missing ../missing",
        f"{script}",
        "touch f; chmod 0 f; ./f",
        "echo 'AssertionError: expected Permission denied'; false",
        "echo 'warning: cannot write /usr/x: Read-only file system'; false",
        "set -u; echo $NEVER_SET",
        "echo 'DATABASE_URL has the wrong scheme'; false",
    ):
        finished = site.run(failing)
        assert finished.exit
        assert not finished.blocked, failing
    assert "`env: [DATABASE_URL]`" in site.run("set -u; echo $DATABASE_URL").blocked
    lookup = "python -Sc \"import os; os.environ['DATABASE_URL']\""
    assert "`env: [DATABASE_URL]`" in site.run(lookup).blocked
