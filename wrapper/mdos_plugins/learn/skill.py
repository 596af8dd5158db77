"""`learn --skill`: a SKILL.md of what worked in some runs, and those runs as its cases."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mdos.api import (
    OUTSIDE,
    Run,
    Store,
    UsageError,
    common,
    count,
    one_line,
    render,
    wording,
)
from mdos_plugins.improve.evals.from_run import add_case
from mdos_plugins.learn.offer import READ_CLOSELY, Proposed, offer
from mdos_plugins.learn.recording import Recording, read_recording
from mdos_plugins.learn.sources import admit

MOST_FAILURES = 5


def learn(run: Run, name: str, sources: Sequence[str]) -> None:
    """The draft is kept, so that a yes covers what was shown."""
    kept = Store(run.key, dict[str, Any])
    if (draft := kept.get(run.state)) is None:
        recordings = [read_recording(run, source) for source in sources]
        admit(run.workspace, [recording.state for recording in recordings], name, "skill")
        draft = _draft(run, name, recordings)
        run.emit(kept.set(draft))
    folder = f"{run.workspace.skills.name}/{name}"
    files = [Proposed(f"{folder}/{file}", text) for file, text in draft["files"].items()]
    offer(run, "skill", name, files, draft["reason"])
    run.note(f"Learned the skill {name}. {draft['reason']}")


def _draft(run: Run, name: str, recordings: Sequence[Recording]) -> dict[str, Any]:
    """The skill's `files`, and the `reason` to say yes. Its commands never run."""
    tasks = list(dict.fromkeys(wording.objective(recording.state) for recording in recordings))
    recipes, failures = [], []
    for done in (done for recording in recordings for done in recording.actions):
        action, outcome = done.action, done.outcome
        if action.tool != "shell" or action.actor == "script":
            continue
        if outcome.exit:
            failures.append(f"{common.code(one_line(action.label, 120))} exited {outcome.exit}.")
        elif outcome.ok and (outcome.changes or action.actor == OUTSIDE):
            recipes.append(common.fenced([action.label], "sh"))
    failed = common.bullets(list(dict.fromkeys(failures))[:MOST_FAILURES])
    skill = render(
        "learn/skill",
        name=name,
        description=json.dumps(one_line(f"For tasks like: {' '.join(tasks)}"), ensure_ascii=False),
        title=name.replace("-", " ").capitalize(),
        tasks=common.bullets([common.prose(task) for task in tasks]),
        recipes="\n\n".join(dict.fromkeys(recipes)),
        failures=render("learn/failures", failures=failed) if failed else "",
    )
    cases, left_out = _cases(run, recordings)
    files = {"SKILL.md": skill.rstrip() + "\n"} | ({"EXAMPLES.md": cases} if cases else {})
    for recording in recordings:
        files = {file: recording.safe(text) for file, text in files.items()}
    said = [f"It is drafted from {count(len(recordings), 'run')}, and has not been scored."]
    if any(note.kind == "untrusted" for one in recordings for note in one.state.notes):
        said.append(READ_CLOSELY)
    return {"files": files, "reason": " ".join(said + left_out)}


def _cases(run: Run, recordings: Sequence[Recording]) -> tuple[str, list[str]]:
    left_out = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "EXAMPLES.md")
        path.write_text("# Cases\n")
        for recording in recordings:
            try:
                add_case(run.workspace, recording.state, path)
            except UsageError as refusal:
                left_out.append(f"One is no case: {refusal.problem}.")
        return path.read_text() if len(left_out) < len(recordings) else "", left_out
