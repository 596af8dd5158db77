"""Approvals through the command line, on scratch folders and a loopback server."""

import pytest

from support.http_server import HttpServer, completion
from support.model_server import done, shell

TASK = "Tidy up.\n\n## Done when\n- `test ! -e a`\n"
POST = """
## Steps
1. Post it.
   ```sh run network env=TOKEN
   curl -fsS -H "X-Token: $TOKEN" -d '{{"text": "{text}"}}' {url}
   ```
"""


def step(command):
    return f"## Steps\n1. Do it.\n   ```sh run\n   {command}\n   ```\n"


@pytest.fixture(autouse=True)
def files(box):
    box.write("a/one.txt", "one")
    box.write("b/two.txt", "two")


@pytest.fixture
def hook(box):
    server = HttpServer()
    server.script(*[completion()] * 5)
    box.env["TOKEN"] = "dummy-token-for-tests"
    yield server
    server.close()


def test_an_approval_covers_one_action(box, model):
    model.script(shell("rm -r a"), shell("rm -r b"), done())
    first = box.run(TASK)
    assert (first["exit"], first["waiting_for"]) == (4, "approval")
    assert "rm -r a" in first["message"] and "a/one.txt" in first["message"]
    assert box.has("a/one.txt")
    second = box.json("approve")
    assert (second["exit"], box.has("a")) == (4, False)
    assert "b/two.txt" in second["message"]
    assert box.json("deny")["status"] == "achieved"
    assert box.read("b/two.txt") == "two"
    assert "denied" in model.heard()


def test_a_deny_rule_holds_however_it_is_spelled(box, model):
    box.write("TOOLS.md", "## Rules\n| `rm` | deny | Move it to the attic |\n")
    spellings = [shell(c) for c in ("/bin/rm -r a", "env rm -r a", "bash -c 'rm -r a'")]
    model.script(spellings, shell("mv a attic"), done())
    assert box.run(TASK)["status"] == "achieved"
    assert box.read("attic/one.txt") == "one"
    assert model.heard().count("Move it to the attic)") == 3


@pytest.mark.parametrize("command", ["rm -r a", "python3 clean.py"])
def test_always_adds_a_rule_that_spares_the_next_run(box, command):
    box.write("clean.py", "import shutil\nshutil.rmtree('a')\n")
    assert box.run(step(command))["exit"] == 4
    assert box.json("approve", "--always")["status"] == "achieved"
    assert f"| `{command.replace('python3', 'python')}` | allow |" in box.read("TOOLS.md")
    box.write("a/new.txt", "new")
    assert (box.run(step(command))["status"], box.has("a")) == ("achieved", False)
    assert (box.run(step("rm -r a b"))["exit"], box.has("b/two.txt")) == (4, True)


def test_a_denied_block_ends_the_run(box):
    box.run(step("rm -r a"))
    assert (box.json("deny")["status"], box.has("a/one.txt")) == ("not-achieved", True)


def test_an_approved_push_reaches_a_local_remote(box):
    box.commit()
    box.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git")
    assert box.run(step("git push -q origin main"))["exit"] == 4
    assert box.sh("git ls-remote origin") == ""
    assert box.json("approve")["status"] == "achieved"
    assert "refs/heads/main" in box.sh("git ls-remote origin")


def test_needs_are_approved_once_for_the_exact_block(box, hook):
    task = POST.format(text="first", url=hook.url)
    assert "network env=TOKEN" in box.run(task)["message"]
    assert hook.seen == []
    assert box.json("approve")["status"] == "achieved"
    assert box.run(task)["status"] == "achieved"
    assert box.run(POST.format(text="other", url=hook.url))["exit"] == 4
    assert [seen.body for seen in hook.seen] == [{"text": "first"}] * 2


def test_needs_never_extend_to_a_model(box, model, hook):
    look = shell('echo "token:${TOKEN:-none}."')
    model.script(look, shell(f"curl -d '{{}}' {hook.url}", network=True), done())
    box.run(POST.format(text="first", url=hook.url) + "2. Post it again.\n")
    result = box.json("approve")
    assert (result["exit"], len(hook.seen)) == (4, 1)
    assert "asks for the network" in result["message"]
    assert "token:none." in model.heard()
