"""The real Codex CLI and Claude Code, with mdos installed as their plug-in."""

import re
import shutil

import pytest

from support import claude as claude_items
from support import codex as codex_items
from support.box import REPOSITORY, Box, wait_until

BREAK = "sed -i 's/w . h/w + h/' $(git ls-files | grep -w shapes.py)"
MEND = "sed -i 's/w . h/h * w/' $(git ls-files | grep -w shapes.py)"


def install(request, name, box):
    """The README's commands, from a git URL that git itself turns into a folder."""
    client = request.getfixturevalue(name)
    items = {"codex": codex_items, "claude": claude_items}[name]
    client.name, client.sh, client.say = name, items.sh, items.say
    source = Box(box.root.with_name(f"{name}-source"), box.env)
    for folder in (".claude-plugin", "plugin"):
        shutil.copytree(REPOSITORY / folder, source.root / folder)
    source.commit()
    url = f"{client.server.root}/mdos.git"
    box.sh(f"git config --global url.file://{source.root}.insteadOf {url}")
    (line,) = re.findall(rf"(?m)^{name} plugin .*", (REPOSITORY / "README.md").read_text())
    if name == "codex":
        client.config.write_text(client.config.read_text().replace("{ plugins = false,", "{"))
    box.sh(line.replace("add ./ ", f"add {url} "))
    if name == "codex":
        client.trust()
    return client


@pytest.fixture
def shop(project):
    """The project with nothing for any host, after the README's plain `init`."""
    project.sh("rm -rf .claude .codex .agents AGENTS.md CLAUDE.md ~/.local/state/mdos")
    project.sh("mkdir src; mv *.py src; sed -i 's/unittest/& discover -s src/' .mdos/TOOLS.md")
    assert project.cli("init").returncode == 0
    project.sh("git add -A && git commit -qm plain")
    return project


@pytest.fixture(params=["codex", "claude"])
def host(request, shop):
    return install(request, request.param, shop)


def breaks_and_mends(host, turn):
    turn(host.sh(BREAK), host.say("Done."), host.sh(MEND), host.say("Mended."))
    assert "test_area" not in host.heard(-3) and "test_area" in host.heard(-2)


def test_one_session_from_a_subfolder(shop, host):
    sh, say, mdos = host.sh, host.say, "python -m mdos"
    start = f"{mdos} run 'Write zebra.txt.' --check 'test -s zebra.txt'"
    with host.session(cwd=shop.root / "src") as turn:
        breaks_and_mends(host, turn)
        assert "Use tabs." in host.heard(0) and "Verified work with mdos" in host.heard(0)
        count = shop.root / "src/count"
        for number in range(2, 6):
            turn(sh(f"echo {number} >> {count}"), say("Counted."))
        for left in ("2\n3\n4\n", "2\n3\n", "2\n", None):
            assert shop.json("undo")["restored"] == ["src/count"]
            assert (count.read_text() if count.exists() else None) == left
        assert shop.json("undo")["restored"] == ["src/shapes.py"] and not shop.sh("git status -s")
        assert all(shop.cli("redo").returncode == 0 for _ in range(5))
        assert count.read_text() == "2\n3\n4\n5\n" and "h * w" in shop.read("src/shapes.py")

        if host.name == "codex":  # Its sandbox covers only the folder where it started.
            turn(sh(start), say("It can't."))
            assert "start the agent in" in host.heard()

    with host.session() as turn:
        turn(sh(start), *[say("No.")] * 4)
        turn(say("A summary."), prompt="/compact")
        turn(sh(f"{mdos} approve"), say("Here is my plan."), plan=True)
        assert "Use tabs." in host.heard() and "Go on with it if the user" in host.heard()
        refusal = {"codex": "their own terminal", "claude": "Only they can say yes"}[host.name]
        assert refusal in host.heard()
    (row,) = [
        row for row in shop.json("doctor")["rows"] if row["name"].lower().startswith(host.name)
    ]
    assert row["status"] == "ok" and "plug-in's hooks would run; they last ran" in row["detail"]


def test_work_that_ends_after_the_first_stop_in_a_worktree_and_a_clone(shop, host):
    sh, say = host.sh, host.say
    if host.name == "claude":
        worktree = shop.root / ".claude/worktrees/x"
        session = host.session("--worktree", "x")
    else:
        shop.sh("git worktree add -q ../linked")
        worktree = shop.root.with_name("linked")
        session = host.session(cwd=worktree)
    go = shop.root.with_name("go")

    def has_stopped():
        turns = shop.sh("cat ~/.local/state/mdos/turns/*")
        return '"waiting": true' in turns

    def after_the_stop(item):
        return lambda: wait_until(has_stopped) or item

    with session as turn:
        helper = [after_the_stop(sh(BREAK)), say("Helped.")]
        mending = [sh(MEND), say("Mended.")]
        if host.name == "claude":  # It is woken, and answers for its subagent.
            turn(host.spawn_agent(*helper), say("Started."), say("It is done."), *mending)
        else:
            turn(host.spawn_agent(*helper, *mending), say("Started."))
        assert "test_area" not in host.heard(-3) and "test_area" in host.heard(-2)
        assert shop.json("undo", cwd=worktree)["restored"] == ["src/shapes.py"]

        later = f"until test -e {go}; do sleep 0.1; done; {BREAK}"
        host.polls = False
        flag = {"run_in_background": True} if host.name == "claude" else {"yield_time_ms": 250}
        turn(sh(later, **flag), say("Started."))
        assert has_stopped()
        host.script()
        go.touch()
        if host.name == "codex":  # Nothing wakes it but a prompt.
            wait_until(lambda: "w + h" in (worktree / "src/shapes.py").read_text())
            turn(say("I see."))
        wait_until(lambda: host.heard().count("The work broke") == 1 + (host.name == "claude"))
    assert shop.json("undo", cwd=worktree)["restored"] == ["src/shapes.py"]
    assert not shop.json("runs")["runs"]

    shop.sh("git clone -q . ../clone")
    clone = shop.root.with_name("clone")
    with host.session(cwd=clone) as turn:
        assert "approve --settings" in turn(say("Hello."))
        assert shop.cli("approve", "--settings", cwd=clone).returncode == 0
        breaks_and_mends(host, turn)
    assert shop.json("undo", cwd=clone)["restored"] == ["src/shapes.py"]


def test_both_clients_and_a_person_with_the_plug_in_and_the_projects_hooks(request, project):
    codex, claude = (install(request, name, project) for name in ("codex", "claude"))

    def meanwhile():
        project.write("thesis.txt", "mine")
        codex.work(codex.sh(BREAK), *[codex.say("Done.")] * 4)
        return claude.sh("touch b.txt")

    write = claude_items.tool("Write", file_path=str(project.root / "a.txt"), content="a")
    claude.work(write, meanwhile, claude.say("Done."))
    assert codex.heard().count("The work broke") == 3 and "The work broke" not in claude.heard()
    assert claude.heard().count("Use tabs.") == codex.heard().count("Use tabs.") == 1
    claudes, codexs = project.json("runs")["runs"]
    assert project.json("undo", codexs["run"])["restored"] == ["shapes.py"]
    assert project.json("undo", claudes["run"])["restored"] == ["a.txt", "b.txt"]
    assert project.has("thesis.txt")
