"""The receipt and LAST_RUN.md: a run's state as pages for a person."""

import time
from collections.abc import Sequence

from mdos.cli.views import wording
from mdos.core.journal import OUTSIDE, Approval, Change, CheckResult, Part, State
from mdos.core.journal.events import CommitKept
from mdos.system.common import bullets, code, fenced, phrases, prose
from mdos.system.common.phrases import count, excerpt, first

MOST = 40


def receipt(state: State) -> str:
    """The content of LOGS/RUN/receipt.md. A section with nothing to say is left out."""
    commands = [f"{code(command)} {effect}." for command, effect in wording.next_commands(state)]
    sections = {
        "Asked": _asked(state),
        "Checks": _checks(state),
        "Changed tests": [fenced(excerpt(diff, 120), "diff")]
        if (diff := wording.test_diff(state))
        else [],
        "Exam": [_list(_notes(state, "exam"))],
        "Review": _review(state),
        "Steps": [_list(_steps(state))],
        "Parts": [bullets([_part(part) for part in state.parts()])],
        "Changed": _changed(state),
        "Approvals and rollbacks": [_list(_decisions(state) + _notes(state, "rollback"))],
        "Commits kept": [_list([_kept(kept) for kept in state.footprint.kept])],
        "Cannot be undone": [_list(_irreversible(state))],
        "Undone": _undone(state),
        "Notes": [
            _list(
                _notes(state, "warning", "false-done", "cap", "untrusted", OUTSIDE, "told", "hint")
            )
        ],
        "Run": [_list(_facts(state))],
        "Next": [_list(commands)],
    }
    blocks = [_heading(state), *_passage(state.result().message)]
    for title, parts in sections.items():
        blocks += [f"## {title}", *filter(None, parts)] if any(parts) else []
    return "\n\n".join(blocks) + "\n"


def last_run(state: State) -> str:
    """The content of STATE/LAST_RUN.md."""
    result = state.result()
    passed = sum(check.after == "pass" for check in result.checks)
    total = len(result.checks)
    checks = f"{passed} of {count(total, 'check')} passed" if total else "No checks"
    facts = [
        f"Run {code(state.run)} in {code(state.started.project)}, started {_started(state)}",
        f"{checks}; {count(len(result.changed.paths), 'file')} changed",
        "; ".join(wording.bill(state)),
        f"Receipt: [{prose(result.receipt)}](<../{result.receipt}>)",
    ]
    return f"{_heading(state)}\n\n{prose(result.message)}\n\n{bullets(facts)}\n"


def _heading(state: State) -> str:
    return f"# {wording.verdict(state).capitalize()}: {prose(wording.objective(state), 100)}"


def _started(state: State) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(state.started.at))


def _list(items: Sequence[str]) -> str:
    return bullets(first(items, MOST))


def _passage(text: str) -> list[str]:
    """The first line as prose, and any others as they were written."""
    opening, _, rest = text.strip().partition("\n")
    return [prose(opening, 2000), *([fenced(excerpt(rest, 10, 10))] if rest else [])]


def _notes(state: State, *kinds: str) -> list[str]:
    labels = {"warning": "Warning: ", "hint": "Hint: ", "told": "A person said: "}
    return [labels.get(n.kind, "") + prose(n.whole, 1000) for n in state.notes if n.kind in kinds]


def _asked(state: State) -> list[str]:
    task, playbook = state.started.task, state.playbook
    untitled = task.brief.strip().removeprefix(f"# {task.title}").strip()
    words = excerpt(untitled or task.description, 20, width=2000)
    facts = [f"Task: {code(task.path)}"] if task.path else []
    workflow = playbook.workflow or playbook.name if state.planned_by == "choice" else task.workflow
    if workflow:
        chosen = ", chosen by the model" if state.planned_by == "choice" else ""
        facts.append(f"Workflow: {code(workflow)}{chosen}")
    facts += [
        f"Input {code(given.name)}: {code(phrases.one_line(state.variables[given.name]))}"
        for given in playbook.inputs
        if given.name in state.variables
    ]
    facts += [f"Output: {code(output)}" for output in playbook.outputs]
    return [fenced(words) if words else "", _list(facts)]


def _checks(state: State) -> list[str]:
    details = {checked.result: checked.detail for checked in state.progress.checks.values()}
    results = state.check_results()
    if len(results) > MOST:
        results.sort(key=lambda check: check.after == "pass")
    items = [_check(check, details.get(check, "")) for check in results]
    return [_list(items) or "No command checked this run."]


def _check(check: CheckResult, detail: str) -> str:
    command = excerpt(check.command, 15)
    bare = check.claim.strip("` ") in ("", check.command.strip()) and len(command) == 1
    claim = code(command[0]) if bare else prose(check.claim)
    parts = [f"**{wording.before_and_after(check)}**, {wording.origin(check)}: {claim}"]
    parts += [] if bare else [fenced(command, "sh")]
    if rows := [f"| {' | '.join(row)} |" for row in wording.crosswise(check)]:
        parts.append("\n".join(["", rows[0], "|---|---|---|", *rows[1:], ""]))
    if (check.after or check.before) != "pass" and detail.strip():
        parts.append(fenced(excerpt(detail, 60, 15)))
    return "\n".join(parts)


def _review(state: State) -> list[str]:
    """The reviewer's notes, after any criteria that they do not quote."""
    said = " ".join(note.text for note in state.notes if note.kind == "review")
    criteria = [f"Criterion: {prose(text)}" for text in state.playbook.criteria if text not in said]
    return [_list(criteria + _notes(state, "review"))]


def _steps(state: State) -> list[str]:
    items, by_model = (
        [],
        state.progress.model_steps
        | (state.progress.winding.by_model if state.progress.winding else set()),
    )
    for index, step in enumerate(state.steps):
        status = "taken back" if index in state.progress.taken_back else state.step_status(index)
        facts = [status]
        if index in state.progress.repaired:
            facts.append("with a model's repair")
        elif status not in ("pending", "skipped"):
            worker = "the host" if state.opened.model == OUTSIDE else "the model"
            worker = "the worker" if state.opened.worker else worker
            facts.append(f"by {worker}" if index in by_model else "no model")
        if state.progress.tries[index]:
            facts.append(f"sent back {count(state.progress.tries[index], 'time')}")
        section = state.playbook.section_of(index)
        box = "[x]" if status == "done" else "[ ]"
        items.append(f"{box} {section and f'{section}: '}{prose(step.title)} ({', '.join(facts)})")
    return items


def _part(part: Part) -> str:
    text = f"**{part.status.replace('-', ' ')}**: {prose(part.name)}"
    text += f" ([receipt](../{part.run}/receipt.md))" if part.run else ""
    return " ".join([f"{text}.", *map(prose, wording.troubles(part))])


def _changed(state: State) -> list[str]:
    changed = state.changed()
    kinds = {"Deleted": changed.deleted, "Modified": changed.modified, "Added": changed.added}
    items = []
    for kind, paths in kinds.items():
        items += first([f"{kind} {code(path)}" for path in paths], MOST)
    items += first([_ref(ref) for ref in state.moved_refs], MOST)
    parts = [bullets(items) or "No file changed."]
    if account := excerpt(state.summary, 200, width=4000):
        parts += ["The model's own account, which is not evidence:", fenced(account)]
    return parts


def _ref(ref: Change) -> str:
    before, after = (code(commit[:10]) if commit else "" for commit in (ref.before, ref.after))
    if before and after:
        return f"Git ref {code(ref.path)} moved from {before} to {after}"
    return f"Git ref {code(ref.path)} " + (f"made at {after}" if after else f"deleted at {before}")


def _kept(kept: CommitKept) -> str:
    said, command, rest = wording.kept_commit(kept).rsplit("`", 2)
    return f"{prose(said)} {code(command)}{rest}"


def _decisions(state: State) -> list[str]:
    items = [_request("Waiting", state.request)] if state.request else []
    return items + [
        _request("Approved" if decided.allowed else "Denied", decided.approval)
        for decided in state.decisions
    ]


def _request(decision: str, approval: Approval) -> str:
    reason = approval.reason or ("a sign-off" if approval.kind == "confirm" else approval.kind)
    parts = [f"**{decision}**: {prose(reason)}"]
    if approval.files:
        parts[0] += f" ({', '.join(first([code(path) for path in approval.files], 10))})"
    parts.append(fenced(excerpt(approval.subject, 60, width=4000)))
    parts += [fenced(excerpt(approval.diff, 60), "diff")] if approval.diff else []
    return "\n".join(parts)


def _irreversible(state: State) -> list[str]:
    items = _notes(state, "irreversible")
    if state.moved_refs:
        items.append("The git refs above: `undo` restores files, not history.")
    if state.footprint.snapshot and state.footprint.snapshot.left_out:
        paths = ", ".join(first([code(path) for path in state.footprint.snapshot.left_out], 10))
        items.append(f"Any change to what the snapshot left out: {paths}")
    return items


def _undone(state: State) -> list[str]:
    if state.footprint.undone is None:
        return []
    conflicts = state.footprint.undone.conflicts
    items = [f"Left {code(path)} as it was: {prose(why)}" for path, why in conflicts.items()]
    items += [f"Restored {code(path)}" for path in state.footprint.undone.restored]
    return [_list(items) or "Yes.", prose(state.footprint.undone.saved, 2000)]


def _facts(state: State) -> list[str]:
    parent = f", part of {code(state.started.parent)}" if state.started.parent else ""
    used = state.opened.model and (state.spending.model_calls or state.progress.model_steps)
    return [
        f"Run {code(state.run)}{parent}, in {code(state.started.project)}",
        *([f"Follows the run {code(state.continued.run)}"] if state.continued else []),
        *([f"Branch: {code(state.branch)}"] if state.branch else []),
        *([f"Imported from {code(state.started.origin)}"] if state.started.origin else []),
        f"Started {_started(state)}, worked for {phrases.duration(state.spending.seconds)}",
        f"Sandbox: {prose(state.opened.sandbox or 'none')}",
        *([f"Worker: {code(state.opened.worker)}"] if state.opened.worker else []),
        *([f"Model: {code(state.opened.model)}"] if used else []),
        f"Cost: {'; '.join(wording.bill(state))}",
        "Journal: [events.jsonl](events.jsonl)",
    ]
