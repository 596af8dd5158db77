"""Asking the reviewer, and trying the probes of its objections."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mdos.core.copies import is_record
from mdos.core.failure_text import from_project
from mdos.core.journal import LEFT_OUT, Action, Change, Message, Store
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.core.team import NoModel
from mdos.guards.verify import reviewer, rules
from mdos.guards.verify.rules import Evidence, Ground
from mdos.system.common import MdosError, digest
from mdos.system.common.phrases import one_line
from mdos.system.models import Failover
from mdos.system.models.window import observation_limit
from mdos.system.prompts import as_data, render
from mdos.system.shell.script import can_fail
from mdos.system.snapshots import diff, git
from mdos.system.tools import clip

# Under `!`, a probe that is merely wrong succeeds, and only its output gives it away.
_COMPLAINT = re.compile(
    r"(?im)^(usage:|traceback|[\w./-]+: .*(no such file|invalid|unrecognized|unmatched|expected))"
)
MOST_ROUNDS = 3
"""How often a reviewer may ask for files before it must judge."""
MOST_PAGES = 20
_REPLIES = Store("review.reply", str)


def review(
    run: Run, evidence: Evidence, criteria: tuple[str, ...], guidance: str, *, ask: bool
) -> None:
    """Add the reviewer's opinion to the evidence, with its findings and upheld objections."""
    found = _consult(run, evidence, criteria, guidance) if ask else None
    _weigh(
        run, evidence, found.findings if found else [reviewer.Finding(c, None) for c in criteria]
    )
    if found is None:
        return
    evidence.opinion = found.opinion
    for number, objection in enumerate(found.objections):
        if upheld := _probe(run, number, objection.probe):
            evidence.upheld.append(objection.claim)
        fate = "Upheld" if upheld else "Not borne out"
        _note(run, f"{fate} by `{one_line(objection.probe)}`: {objection.claim}")
    for text in reviewer.take_rulings(run.state, found, evidence):
        _note(run, text)


def _weigh(run: Run, evidence: Evidence, findings: Sequence[reviewer.Finding]) -> None:
    for finding in findings:
        if finding.met is False:
            text = f"Not met: {finding.criterion} ({finding.why})"
            evidence.vetoes.append(Ground("criterion-not-met", text))
        elif finding.met is None:
            text = f"No reviewer judged this: {finding.criterion}"
            advice = f"put a `review_model` in TOOLS.md and {rules.judge_again(run.state)}"
            evidence.doubts.append(Ground("criterion-not-judged", text, advice))
        word = {True: "Met", False: "Not met", None: "Not judged"}[finding.met]
        _note(run, f"{word}: {finding.criterion} {finding.why}")


def _consult(
    run: Run, evidence: Evidence, criteria: tuple[str, ...], guidance: str
) -> reviewer.Review | None:
    """The cheap reviewer first, if there is one; the run's own model when that is unsure."""
    found, problems = None, []
    for open_panel in (_first_reviewers, _own_model):
        try:
            if (panel := open_panel(run)) is None:
                continue
            found = _ask(run, panel, evidence, criteria, guidance)
        except NoModel:
            continue
        except MdosError as error:
            problems.append(str(error))
            continue
        said = {True: "the task met", False: "the task not met", None: "nothing readable"}
        _note(run, f"{panel.current.name} found {said[found.task_met]}. {found.why}")
        if found.is_conclusive:
            break
    lead = "A reviewer was" if found else "There was no review, because the reviewer was"
    for problem in problems:
        _note(run, f"{lead} out of reach: {problem}")
    if not (found or problems):
        _note(run, "There was no review, because no review_model or other model is set up.")
    return found


def _ask(
    run: Run, panel: Failover, evidence: Evidence, criteria: tuple[str, ...], guidance: str
) -> reviewer.Review:
    """A reviewer that has judged this very work is not paid to do so again."""
    state, limit = run.state, observation_limit(panel.current.window)
    files = [(path, run.project.tracker.manifest.get(path)) for path in state.footprint.work]
    subject = [
        reviewer.task_words(state),
        criteria,
        files,
        state.moved_refs,
        evidence.exam_failures,
        rules.WITHDRAWN.get(state),
    ]
    kept = _REPLIES.at(digest(panel.current.name, repr(subject), str(evidence.exam_proves)))
    if reply := kept.get(state):
        return reviewer.read(reply, criteria)
    changes, extras = _changes(run, 2 * limit), _extras(run, evidence, limit)
    request = reviewer.request(state, criteria, changes, guidance, extras)
    for rounds_left in range(MOST_ROUNDS, -1, -1):
        message = run.call_model("review", request, panel).message
        found = reviewer.read(message.content, criteria)
        if found.is_conclusive or not (found.reads and rounds_left):
            break
        texts = [_read(run, path, limit // len(found.reads)) for path in found.reads]
        if rounds_left == 1:
            texts.append(render("review/last"))
        answer = Message("user", "\n".join(texts))
        request = replace(request, messages=[*request.messages, message, answer])
    if found.is_conclusive:
        run.emit(kept.set(message.content))
    return found


def _extras(run: Run, evidence: Evidence, limit: int) -> reviewer.Extras:
    failures = evidence.exam_outputs
    pages = sorted(_pages(run).glob("*"))[:MOST_PAGES]
    return reviewer.Extras(
        [from_project(run, str(page.relative_to(run.workspace.root))) for page in pages],
        {
            test: clip(text, max(200, limit // 2 // len(failures)))
            for test, text in failures.items()
        },
        diff(run.project.store, evidence.exam_files, limit // 2, headers=False) if failures else "",
        evidence.changed_expectations if evidence.exam_proves else (),
    )


def _pages(run: Run) -> Path:
    return run.workspace.logs / run.state.run / "fetched"


def _read(run: Run, path: str, limit: int) -> str:
    """A file of the project's, or a fetched page. mdos's records hold the worker's account."""
    text = "This is not one of the project's files."
    if path.isprintable():
        place = Path(os.path.realpath(run.project.root / path))
        is_own = place.is_relative_to(run.project.root) and not is_record(run, place)
        if place.parent == _pages(run) or is_own:
            key = f"probe{len(run.journal.events)}"
            text = run.gate.perform(Action(key, "probe", "read", {"path": str(place)})).output
    return f"{path}:\n{as_data('file', clip(text, limit))}"


def _first_reviewers(run: Run) -> Failover | None:
    models = run.team.reviewers()
    alone = run.team.is_outside or not run.team.model  # or the run's model can stand in at once
    return run.failover(models, slow_retries=alone) if models else None


def _own_model(run: Run) -> Failover | None:
    return run.model if run.team.models() else None


def _changes(run: Run, limit: int) -> str:
    """The run's files as they now are, and the commits that it made."""
    state, now = run.state, run.project.tracker.manifest
    files = [
        Change(path, change.before, now.get(path)) for path, change in state.footprint.work.items()
    ]
    moved = state.moved_refs
    tips = [*(r.after for r in moved if r.after), *(f"^{r.before}" for r in moved if r.before)]
    log = ("log", "--stdin", "-n20", "--name-status", "--format=commit %h%d: %B")
    commits = git.git(run.project.root, *log, stdin=tips) if any(r.after for r in moved) else None
    said = "\n".join(commits or ())[: limit // 4]
    changed = diff(run.project.store, files, limit - len(said), headers=False)
    return "\n".join(filter(None, [changed, said]))


def _probe(run: Run, number: int, probe: str) -> bool:
    """Whether a probe bears its objection out. One that is broken or cannot fail does not."""
    if not probe.strip() or not can_fail(probe):
        return False
    key = f"probe{run.state.spending.model_calls}.{number}"
    outcome = run.gate.perform(Action(key, "probe", "shell", {"command": probe}, read_only=True))
    wrote = outcome.wrote or any(change.after != LEFT_OUT for change in outcome.changes)
    return outcome.ok and not (outcome.blocked or wrote or _COMPLAINT.search(outcome.output))


def _note(run: Run, text: str) -> None:
    run.emit(ev.Noted("review", one_line(text, 600)))
