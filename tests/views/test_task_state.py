import json
from dataclasses import replace

from jsonschema import Draft202012Validator

from mdos.core.journal import events as ev
from support.inline import inline
from support.reports import save_run
from support.runs import RUN, digest_run, until
from support.views import SCHEMA, task_state


def test_the_schema_is_sound_and_names_every_key():
    Draft202012Validator.check_schema(SCHEMA)
    assert set(task_state(digest_run())) == {*SCHEMA["properties"]} >= {*SCHEMA["required"]}


def test_every_moment_of_a_run_fits_the_schema():
    events, phases = digest_run(), []
    for end in range(1, len(events) + 1):
        data = task_state(events[:end])
        Draft202012Validator(SCHEMA).validate(data)
        assert json.loads(json.dumps(data)) == data
        phases.append(data["phase"])
    assert set(phases) == {"intake", "plan", "execute", "observe", "persist"}


def test_it_is_the_result_and_where_the_run_stands(box):
    stored = [ev.Stored("budget.caps", {"per_run_usd": 5}), ev.Stored("stop_when", "It is done")]
    events = digest_run()
    events += [replace(event, at=events[-1].at) for event in stored]
    save_run(box.root, RUN, events)
    data = task_state(events)
    assert data.items() >= json.loads(inline(box).cli("status", RUN, "--json").stdout).items()
    assert (data["step"], data["retries"], data["stop_when"]) == (2, 1, "It is done")
    assert [(s["status"], s["scripted"]) for s in data["steps"]] == [
        ("done", True),
        ("done", False),
    ]
    assert data["last_observation"]["action"] == "rm old.txt"
    assert [approval["decision"] for approval in data["approvals"]] == ["approved"]
    assert data["budget"]["caps"] == {"per_run_usd": 5}
    assert (data["budget"]["spent_usd"], data["budget"]["tokens"]["cached"]) == (0.0123, 1000)


def test_a_waiting_run_lists_its_request():
    data = task_state(until(digest_run(), lambda event: isinstance(event, ev.Ended)))
    assert data["steps"][data["step"] - 1]["status"] == "waiting"
    assert [(a["decision"], a["files"]) for a in data["approvals"]] == [("pending", ["old.txt"])]
