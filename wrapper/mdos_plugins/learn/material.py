"""What a model is shown of a run. The writer of the second example gets none of its commands."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from mdos.api import (
    Run,
    Step,
    as_data,
    common,
    first,
    render,
    snapshots,
    tools,
)
from mdos_plugins.learn import page
from mdos_plugins.learn.recording import Done, Files, Recording

MOST_NAMES = 100
MOST_FILES = 10
FILE_CHARACTERS = 2000
COMMAND_CHARACTERS = 6000
OUTPUT_CHARACTERS = 600
ACTIONS_CHARACTERS = 20_000


def for_draft(run: Run, recording: Recording) -> str:
    actions = "\n\n".join(_action(recording, done) for done in recording.actions)
    said = as_data("actions", tools.clip(actions, ACTIONS_CHARACTERS))
    text = for_example(run, recording, recording.inputs, recording.result)
    return f"{text}\n\n{recording.safe(render('learn/actions', actions=said))}"


def for_example(run: Run, recording: Recording, inputs: Mapping[str, str], result: Files) -> str:
    start = starting_files(run, recording)
    values = "\n".join(f"{name}={value}" for name, value in inputs.items())
    text = render(
        "learn/material",
        task=as_data("task", _task(recording)),
        inputs=as_data("inputs", values) if values else "None.",
        names=as_data("names", "\n".join(first(sorted(start), MOST_NAMES))),
        start=_contents(run, recording, _used(recording, start)),
        result=_contents(run, recording, result),
    )
    return recording.safe(text)


def starting_files(run: Run, recording: Recording) -> Files:
    """The project's own files, without git's, the workspace's and those that hold secrets."""
    return {
        path: entry
        for path, entry in recording.start.items()
        if snapshots.content_of(entry) and not snapshots.in_git(path)
        if not (path.startswith(".mdos/") or run.files.protected.kind_of(str(run.project / path)))
        if not common.is_env_file(path)
    }


def _task(recording: Recording) -> str:
    task = recording.playbook
    parts = [task.brief or task.description]
    if not recording.is_prose:
        steps = list(task.steps)
        for index in recording.open_steps:
            steps[index] = Step("", f"(open) {steps[index].text or steps[index].title}")
        parts.append(page.steps_text(steps))
    persons = tuple(check for check in task.checks if check.author == "person")
    parts.append(page.done_when(replace(task, checks=persons)))
    return "\n\n".join(filter(None, parts))


def _used(recording: Recording, start: Files) -> Files:
    """The files that the run changed or named, then those in folders that it listed or named."""
    said = [_task(recording), *recording.inputs.values()]
    said += [json.dumps(done.action.arguments, ensure_ascii=False) for done in recording.actions]
    text, outputs = "\n".join(said), "\n".join(done.outcome.output for done in recording.actions)
    named = [path for path in start if path in recording.result or PurePosixPath(path).name in text]
    nested = [path for path in start if "/" in path]
    listed = [path for path in nested if path in outputs]
    nearby = [path for path in nested if str(PurePosixPath(path).parent) in text]
    return {path: start[path] for path in [*named, *(listed or nearby)]}


def _contents(run: Run, recording: Recording, files: Files) -> str:
    shown = []
    for path, entry in list(files.items())[:MOST_FILES]:
        content = "(not shown)" if common.is_env_file(path) else _content(run, entry)
        content = tools.clip(recording.scrub(content), FILE_CHARACTERS)
        shown.append(as_data("file", f"==> {path} <==\n{content}"))
    if len(files) > MOST_FILES:
        shown.append(as_data("names", "\n".join(first(list(files)[MOST_FILES:], MOST_NAMES))))
    return "\n".join(shown) or "None."


def _content(run: Run, entry: str | None) -> str:
    if entry is None:
        return "(removed)"
    data = run.files.store.read(entry)
    if data is None:
        return "(a link, or too large to show)"
    if b"\0" in data:  # Its readable parts tell its format, such as a database's tables.
        data = b"\n".join([b"(binary, with this text in it)", *re.findall(rb"[ -~\n]{8,}", data)])
    return data.decode(errors="replace") or "(empty)"


def _action(recording: Recording, done: Done) -> str:
    action, outcome = done.action, done.outcome
    if action.tool == "shell":
        asked = f"$ {action.label}"
    else:
        asked = f"{action.tool} {json.dumps(action.arguments, ensure_ascii=False)}"
    lines = [
        tools.clip(recording.scrub(asked), COMMAND_CHARACTERS),
        tools.clip(outcome.output, OUTPUT_CHARACTERS),
    ]
    if not outcome.ok:
        lines.append("(failed)")
    return "\n".join(line.rstrip() for line in lines if line)
