"""The Python API."""

import signal

import pytest

import mdos
from support.model_server import write


def test_run_returns_what_the_command_line_prints(box, model):
    model.script(write("out.txt", "hello"))
    events, handler = [], signal.getsignal(signal.SIGTERM)
    result = mdos.run(
        "Write out.txt",
        checks=["test -s out.txt"],
        workspace=box.root,
        project=box.root,
        model="openai/scripted",
        base_url=model.url,
        on_event=events.append,
    )
    assert (result.status, result.exit_code, result.changed.added) == ("achieved", 0, ["out.txt"])
    assert {**result.to_json(), "exit": 0} == box.json("status")
    assert len(events) == len(box.events(result.to_json()))
    assert all(isinstance(event, mdos.Event) for event in events)
    assert signal.getsignal(signal.SIGTERM) == handler


def test_resume_answers_and_approves(box, monkeypatch):
    monkeypatch.chdir(box.root)
    task = box.write(
        "task.md", "---\ninputs: [to]\n---\n## Steps\n1. Send\n   ```confirm\n   Send?\n   ```"
    )
    assert mdos.run(task).waiting_for == "answer"
    assert mdos.resume(answer="me").waiting_for == "approval"
    assert mdos.resume(approve=True).status == "achieved"


def test_bad_input_raises(box):
    with pytest.raises(mdos.UsageError, match="no file or workflow"):
        mdos.run("missing.md", workspace=box.root)
