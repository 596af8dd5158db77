"""What asks and what does not, with no rules of the user's. Only approved deletions are run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mdos.core.journal import Needs
from mdos.guards.policy import defaults
from mdos.system.sandbox import Grants
from mdos.workspace.config.rules import read_rules
from mdos.workspace.markdown import Document
from support.box import REPOSITORY

ORDINARY = (Path(__file__).parent / "ordinary.txt").read_text().splitlines()
URL = "https://example.invalid/x"
SPELLINGS = [
    "{}",
    "/usr/bin/{}",
    "\\{}",
    "env {}",
    "env -i A=1 {}",
    "env -S '{}'",
    "A=1 {}",
    "command {}",
    "exec {}",
    "time nice -n 5 timeout 10 nohup {}",
    "uv run {}",
    "xargs {}",
    "find . -maxdepth 0 -exec {} \\;",
    "bash -c '{}'",
    'sh -euc "{}"',
    "bash -o pipefail -c \"sh -c '{}'\"",
    "bash <<'END'\n{}\nEND",
    "bash <<'END'\n\\{}\nEND",
    "bash <<< '{}'",
    "echo '{}' | sh",
    "eval '{}'",
    "x='{}'; $x",
    "x='{}'; eval \"$x\"",
    "x='{}' bash -c '$x'",
    'x=({}); "${{x[@]}}"',
    "trap '{}' EXIT",
    "f() {{ {}; }}; f",
    'f() {{ "$@"; }}; f {}',
    "f() {{ {}; }}; export -f f",
    "true && {} > log 2>&1",
    "! {} | cat",
    "a | b | c\n{}",
    "({}) &",
    "if true; then :; else {}; fi",
    "while {}; do :; done",
    "until false; do {}; done",
    "case x in x) {} ;; esac",
    "echo $({})",
    'echo "`{}`"',
    "echo `echo \\`{}\\``",
    "x=$({})",
    "[[ -n $({}) ]]",
    "cat <({})",
    "echo > $({})",
    "echo ${{x:-$({})}}",
    "echo ${{x:-`{}`}}",
    "cat <<END\n`{}`\nEND",
    "cat <<END\n  $({})\nEND",
    "cat <<END && {}\nx\nEND",
]


def test_ordinary_commands_raise_no_prompt(judge):
    assert len(ORDINARY) >= 100
    rulings = {line: judge(line.replace("⏎", "\n")) for line in ORDINARY}
    assert {line: r.reason for line, r in rulings.items() if r.decision != "allow"} == {}
    assert not any(r.may_delete or r.grants != Grants() for r in rulings.values())


def test_starter_workflows_ask_only_for_their_declared_needs(project):
    shutil.copytree(REPOSITORY / "SKILLS", project.root / "SKILLS")
    commands = []
    for path in (REPOSITORY / "WORKFLOWS").glob("*.md"):
        if path.stem in ("budget", "examine", "verify"):  # They are no tasks, and hold no command.
            assert not re.search(r"(?m)^\s*```sh", path.read_text())
            continue
        shown = project.json("run", project.write("task.md", path.read_text()), "--dry-run")
        assert shown["exit"] == 0, (path, shown)
        assert [ask for ask in shown["asks"] if not ask.startswith("the input")] == []
        for step in shown["steps"]:
            commands += step["commands"]
            for ask in step["asks"]:
                is_need = ask.startswith("approval: it asks for") and ", and it" not in ask
                assert is_need or ask.startswith("a sign-off"), ask
    assert len(commands) > 5


def test_each_row_of_the_defaults_decides_as_it_says(judge):
    path = Path(defaults.__file__).with_suffix(".md")
    rules = read_rules(Document(path.read_text(), path, 1))
    assert len(rules) == sum(map(len, defaults.table().values()))
    for rule in rules:
        ruling = judge(" ".join(rule.words).replace("*", "x"))
        decision = "allow" if rule.words in defaults.listed("Look-ups") else rule.decision
        assert ruling.decision == decision, rule
        assert decision == "allow" or rule.why in ruling.reason


@pytest.mark.parametrize("plain", ["rm notes.txt", "git push", "pip install x"])
def test_every_spelling_gets_the_plain_form_s_ruling(judge, plain):
    expected = judge(plain)
    assert expected.decision == "ask"
    rulings = {form: judge(form.format(plain)) for form in SPELLINGS}
    wrong = {f: r for f, r in rulings.items() if expected.reason not in r.reason}
    assert wrong == {}
    assert {ruling.files for ruling in rulings.values()} == {expected.files}


@pytest.mark.parametrize("plain", ["rm notes.txt", "git push", "pip install x"])
def test_every_spelling_is_denied_by_a_rule(preview, plain):
    said = preview(*(form.format(plain) for form in SPELLINGS), rules={plain.split()[0]: "deny"})
    assert [f for f, one in zip(SPELLINGS, said, strict=True) if one.decision != "deny"] == []


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("git -C src -c a.b=c --no-pager push", "pushes"),
        ("g'i't pu\"sh\"", "pushes"),
        ("git {push,origin}", "pushes"),
        ("git pu\\\nsh", "pushes"),
        ("git > log push", "pushes"),
        ("git push origin main -uf", "overwrites"),
        ("git reset HEAD --har", "discards"),
        ("git checkout .", "discards"),
        ("git checkout HEAD src", "discards"),
        ("git checkout notes.txt", "discards"),
        ("git clean -fdx", "does not track"),
        ("python3.12 -I -m pip -q install x", "installs"),
        (".venv/bin/pip3 install x", "installs"),
        ("npm --prefix web install", "installs"),
        ("cargo +nightly install x", "installs"),
        ("yarn", "installs"),
        ("npx -y cowsay", "installs"),
        ('curl "$url"', "network"),
        (f"curl localhost:80 {URL}", "network"),
        ("curl http://localhost@example.invalid/", "network"),
        ("echo > /dev/tcp/example.invalid/80", "network"),
        ("sudo -u me ls", "another user"),
        ("psql -c 'drop table users'", "DROP TABLE"),
        ("mysql -e'TRUNCATE users'", "TRUNCATE"),
        ("sqlite3 app.db <<END\nDELETE\nFROM users;\nEND", "DELETE FROM"),
        ("echo 'UPDATE t SET a = 1' | psql", "UPDATE"),
        ("cat <<'END' | psql\nDROP SCHEMA x;\nEND", "DROP SCHEMA"),
        ('q="DROP TABLE $t"; docker exec db psql -c "$q"', "DROP TABLE"),
        ("psql <<END\n\\c app\nDROP TABLE t;\nEND", "DROP TABLE"),
        ("redis-cli flushall", "FLUSHALL"),
    ],
)
def test_asks(preview, command, reason):
    (said,) = preview(command)
    assert said.decision == "ask"
    assert reason in said.reason


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("find . -exec {} \\;", "only known"),
        ("coproc x { ls; }", "can't tell"),
        ("bash <<'E'''\nls\nE", "can't tell"),
        ("bash -$flags 'ls'", "only known"),
        ("$tool x", "only known"),
        ('eval "$(cat x)"', "only known"),
        ("cat x | sh", "only known"),
        ("git $what", "only known"),
        ("/bin/r? notes.txt", "only known"),
        ("git -c alias.p=push p", "only known"),
        ("x=ls; if a; then x=rm; fi; $x notes.txt", "only known"),
    ],
)
def test_a_model_s_command_that_cannot_be_read_asks(requested, command, reason):
    assert reason in requested(command)["reason"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("rm 'a b.txt' scratch.tmp", ["a b.txt"]),
        ("rm a\\ b.txt", ["a b.txt"]),
        ("rm *.txt", ["a b.txt", "notes.txt"]),
        ("rm > log -rf build", ["build/keep.c"]),
        ("rm -r -- ./build/", ["build/keep.c"]),
        ("rm src/{app,old}.py", ["src/app.py", "src/old.py"]),
        ("cd src && unlink old.py", ["src/old.py"]),
        ("(cd src); shred -u notes.txt", ["notes.txt"]),
        ("cd src/deep; cd ..; rm ../notes.txt", ["notes.txt"]),
        ('d=src; rm "$PWD/$d/old.py"', ["src/old.py"]),
        ('for f in app old; do rm "src/$f.py"; done', ["src/app.py", "src/old.py"]),
        ('for f in src/*.py; do rm "$f"; done', ["src/app.py", "src/old.py"]),
        ("git -C src rm -r deep", ["src/deep/x.md"]),
        ("echo notes.txt | xargs rm", ["notes.txt"]),
        ("bash -c 'rm \"$1\"' _ notes.txt", ["notes.txt"]),
        ("find . -name '*.py' ! -name 'app*' -delete", ["src/old.py"]),
        ("find -maxdepth 1 -type f -name 'n*' -exec rm {} +", ["notes.txt"]),
        ("find src -type d -name deep -exec rm -rf {} +", ["src/deep/x.md"]),
    ],
)
def test_a_visible_deletion_names_the_files(project, requested, command, files):
    if command.startswith("git"):
        project.commit()
    assert sorted(requested(command)["files"]) == files
    approved = project.json("approve")
    assert approved["waiting_for"] is None
    assert [name for name in files if project.has(name)] == []


@pytest.mark.parametrize(
    "command",
    [
        "rm src",
        'rm -rf "$unknown"',
        'cd "$unknown" && rm notes.txt',
        "ls | xargs rm",
        "find . -mtime +30 -delete",
    ],
)
def test_a_deletion_that_cannot_be_seen_is_left_to_the_snapshot(judge, command):
    ruling = judge(command)
    assert (ruling.decision, ruling.files, ruling.may_delete) == ("allow", (), False)


def test_a_command_that_bash_cannot_parse_is_not_allowed(judge):
    ruling = judge("echo 'never closed")
    assert ruling.decision == "ask" and "can't tell" in ruling.reason


def test_git_clean_names_what_it_would_take(judge, box):
    box.commit()
    box.write("src/draft.md", "mine")
    assert judge("git clean -fd").files == ("src/draft.md",)
    assert "dist/" in judge("git clean -fdx").files


def test_links_are_removed_and_not_followed(judge, box):
    (box.root / "link").symlink_to("src")
    assert judge("rm -r link").decision == "allow"
    assert judge("rm link/old.py").files == ("src/old.py",)
    assert "src/old.py" in judge("rm -r link/").files


def test_deleting_under_a_writable_folder_asks(judge, tmp_path):
    outside = tmp_path.resolve() / "outside"
    outside.mkdir()
    (outside / "data").write_text("x")
    ruling = judge("rm -r ../outside", fence={"writable": (outside,)})
    assert ruling.files == (str(outside / "data"),)
    assert "no snapshot" in ruling.reason


def test_a_person_s_block_is_judged_by_its_inputs_and_otherwise_left_to_the_sandbox(judge):
    for block in ("$tool", 'eval "$tool"', 'bash -c "$tool"'):
        assert judge(block, "script").decision == "allow"
        assert judge(block, "check", inputs={"tool": "pytest -q"}).decision == "allow"
        assert judge(block, "script", inputs={"tool": "rm notes.txt"}).files == ("notes.txt",)
        assert judge(block, "check", author="model").decision == "ask"
    assert judge('echo "$x" $x', "script", inputs={"x": "$(git push); rm *"}).decision == "allow"


def test_the_fence_decides_what_counts_as_the_network(judge):
    local = "curl http://localhost:8000/"
    assert judge(local).grants == Grants()
    assert judge(local, sandbox="landlock").grants == Grants(network=True)
    assert judge(local, sandbox="landlock", fence={"network": ("localhost:8000",)}).reason == ""
    assert judge(local, sandbox="landlock", fence={"network": ("localhost:1",)}).reach_only
    assert judge("python x.py", network=True).grants.network
    everything = {"network": ("all",)}
    assert judge(f"curl {URL}", network=True, fence=everything).decision == "allow"
    assert judge("pip install x", fence=everything).decision == "ask"


def test_with_no_sandbox_a_model_s_commands_ask(judge):
    for actor, more in [("model", {}), ("probe", {}), ("check", {"author": "model"})]:
        assert "no sandbox" in judge("ls", actor, sandbox="none", **more).reason
        assert judge("ls", actor, sandbox="off", **more).decision == "allow"
    assert judge("ls", "script", sandbox="none").decision == "allow"
    assert judge("make test", sandbox="none", rules={"make test": "allow"}).decision == "allow"


@pytest.mark.parametrize(
    "command",
    ["cat ~/.ssh/id", 'wc < "$HOME/.ssh/id"', "cd ~; cp .ssh/id .", "tool --key=~/.ssh/id"],
)
def test_a_secret_asks_and_only_that_secret_is_granted(judge, command):
    ruling = judge(command)
    assert ruling.reach_only
    assert ruling.grants == Grants(read=(str(Path.home() / ".ssh/id"),))


def test_a_push_is_granted_what_its_remote_needs(judge, box):
    box.sh(
        "git init -q . && git init -q --bare ../near.git && git remote add origin ../near.git"
        f" && git remote add web {URL} && git remote add far git@example.invalid:x"
    )
    near = Grants(write=(str(box.root.resolve().parent / "near.git"),))
    assert judge("git push").grants == near
    assert judge('git push -- "$to" main', "script", inputs={"to": "origin"}).grants == near
    assert judge("git fetch").decision == "allow"
    assert judge("git push ~").grants.write == ()
    assert judge("git push -u far").grants == Grants(True, ("SSH_AUTH_SOCK",), ("~/.ssh",))
    assert "~/.git-credentials" in judge("git fetch web").grants.read
    assert not judge("git push web").may_delete


def test_a_block_s_needs_cover_only_what_they_name(judge):
    assert judge(f"curl {URL}", "script", needs=Needs(network=True)).reach_only
    assert not judge(f"curl {URL}", "script", needs=Needs(env=("A",))).reach_only
    assert not judge("cat ~/.ssh/id", "script", needs=Needs(network=True)).reach_only
    assert judge("cat ~/.ssh/id", "script", needs=Needs(read=("~/.ssh",))).reach_only
    for command in ("git push -f", "npm publish", f"curl {URL}; rm notes.txt"):
        assert not judge(command, "script", needs=Needs(network=True)).reach_only


def test_a_plain_command_needs_no_parser():
    code = (
        "import sys; from mdos.system.shell import Reader;"
        "assert Reader('/', {}).read('echo \"a b\" > c').commands[0].words == ('echo', 'a b');"
        "assert 'tree_sitter' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
