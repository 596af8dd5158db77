"""`mdos mcp`, driven by the official client."""

from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from mdos.system.common import UsageError, Workspace
from mdos_plugins.mcp.task import client_task
from support.box import MDOS, wait_until
from support.model_server import call, review, write

SCRIPT = "## Steps\n1. Do it\n   ```sh run\n   {}\n   ```\n"
GREET = (
    "---\ndescription: Greet someone\ninputs:\n  name: {description: whom}\n"
    "  times: {description: how often, default: 1}\n---\n"
    + SCRIPT.format('echo "$name $times" > hi.txt')
    + "## Done when\n- `test -s hi.txt`\n"
)


class Session:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def __call__(self, tool, /, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error == (result.structured_content["status"] in ("invalid", "error"))
        return result.structured_content


@contextmanager
def connect(box, *flags, **options):
    server = StdioServerParameters(
        command=MDOS[0], args=[*MDOS[1:], "mcp", *flags], env=box.env, cwd=box.root
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Session(portal, client)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_runs_a_workflow(box, mode):
    box.write("WORKFLOWS/greet.md", GREET)
    box.write("WORKFLOWS/status.md", GREET)
    box.write("WORKFLOWS/diff.md", GREET)
    box.write("WORKFLOWS/broken.md", "```sh chek\n")
    with connect(box, mode=mode) as mdos:
        tools = mdos.tools()
        commands = {"run", "status", "resume", "plan", "verify", "continue", "diff"}
        assert set(tools) == {*commands, "greet", "status_", "diff_"}
        assert tools["diff_"].description == "Greet someone"
        assert tools["greet"].input_schema["required"] == ["name"]
        assert mdos("greet")["status"] == "invalid"
        result = mdos("greet", name="--yes $(x)", times=2)
        assert (result["status"], result["checks"][0]["author"]) == ("achieved", "person")
        assert box.read("hi.txt") == "--yes $(x) 2\n"
        assert mdos("status", run=result["run"]) == result
        (box.root / "hi.txt").unlink()
        assert mdos("verify")["status"] == "not-achieved"


def test_the_client_continues_a_run_and_reads_its_diff(box, model):
    quoted = call("remember", type="Fact", statement="See a.", quote="What is in a?")
    model.script(quoted, "Nothing yet.", write("a", "one\n"), "Wrote it.", reviews=[review()])
    with connect(box) as mdos:
        assert "no run yet" in mdos("continue", task="More.")["message"]
        first = mdos("run", task="What is in a?")
        assert "does not count" in model.heard() and not box.has("MEMORY.md")
        assert "cannot have" in mdos("continue", task=SCRIPT.format("touch x"))["message"]
        second = mdos("continue", task="Then write it.", checks=["test -s a"])
        assert (second["status"], second["checks"][0]["author"]) == ("achieved", "model")
        assert "Nothing yet." in model.heard()
        assert mdos("diff")["patch"].endswith("+one\n")
        assert mdos("diff", run=first["run"])["patch"] == ""


def test_the_client_cannot_approve(box):
    box.write("WORKFLOWS/ship.md", "## Steps\n1. Sign\n   ```confirm\n   Ship it?\n   ```\n")
    with connect(box) as mdos:
        assert mdos("ship")["waiting_for"] == "approval"
        for arguments in ({"yes": True}, {"budget": 9}, {"run": "--yes"}, {"answer": "yes"}):
            assert mdos("resume", **arguments)["status"] == "invalid"
        assert mdos("approve")["status"] == "invalid"
        assert mdos("resume")["waiting_for"] == "approval"
        assert box.json("approve")["status"] == mdos("status")["status"] == "achieved"


def test_approved_needs_do_not_stand_for_a_clients_inputs(box):
    box.write("WORKFLOWS/greet.md", GREET.replace("sh run", "sh run network"))
    box.cli("run", "greet", "-i", "name=Ann")
    assert box.json("approve")["status"] == "achieved"
    with connect(box) as mdos:
        assert "inputs that a model chose" in mdos("greet", name="Bo")["message"]
        assert mdos("run", task="greet")["waiting_for"] == "answer"
        assert mdos("resume", answer="Bo")["waiting_for"] == "approval"
    assert box.json("run", "greet", "-i", "name=Cy")["status"] == "achieved"


def test_the_client_is_the_host(box):
    with connect(box) as mdos:
        assert mdos("run", task="Write a note", host=True)["waiting_for"] == "host"
        assert mdos("plan", steps=["Write it"], checks=["test -e note"])["waiting_for"] == "host"
        assert mdos("resume", summary="Done")["waiting_for"] == "host"
        box.write("note", "x")
        result = mdos("resume", summary="Done")
    assert (result["status"], result["checks"][0]["author"]) == ("achieved", "model")


def test_the_clients_checks_are_a_models_and_its_runs_files_no_persons(box, model):
    model.script(write("next.md", SCRIPT.format("true")), reviews=[review()])
    box.write("mine.md", SCRIPT.format("true"))
    with connect(box) as mdos:
        result = mdos("run", task="Go.\n## Done when\n- `test -e next.md`", checks=["true"])
        assert [check["author"] for check in result["checks"]] == ["model", "model"]
        assert "that a run wrote" in mdos("run", task="next.md")["message"]
        assert mdos("run", task="mine.md")["status"] == "achieved"


def test_a_cancelled_call_interrupts_its_run(box):
    box.write("WORKFLOWS/slow.md", SCRIPT.format("touch began; sleep 600"))
    with connect(box) as mdos:
        pending = mdos.portal.start_task_soon(mdos.client.call_tool, "slow")
        wait_until(lambda: box.has("began"))
        assert mdos("status")["status"] == "running"
        pending.cancel()
        wait_until(lambda: mdos("status")["status"] == "interrupted")


@pytest.mark.parametrize(
    "text",
    [
        SCRIPT.format("true"),
        "---\nmay_change: ['**']\n---\nGo.",
        "---\noutputs: [precious]\n---\nGo.",
        "---\nworkflow: greet\n---\nGo.",
        "Go.\n## Done when\n```sh check network\ntrue\n```",
        "Go.\n## Steps\n1. One\n   ```sh check\n   true\n   ```",
        "Go.\n## After\n1. More",
        "-",
        "../outside.md",
    ],
)
def test_a_clients_text_widens_nothing(box, monkeypatch, text):
    box.write("WORKFLOWS/greet.md", GREET)
    box.write("../outside.md", "Go.")
    monkeypatch.chdir(box.root)
    with pytest.raises(UsageError, match=r"cannot have|is empty|outside the project"):
        client_task(text, [], {}, Workspace(box.root), box.root)


def test_a_worker_does_the_steps_unless_the_client_offers_to(box):
    with connect(box, "--worker", "touch a.txt") as mdos:
        result = mdos("run", task="Make a.txt.", checks=["test -f a.txt"])
        assert result["changed"]["added"] == ["a.txt"]
        assert mdos("run", task="Make b.txt.", host=True)["waiting_for"] == "host"
