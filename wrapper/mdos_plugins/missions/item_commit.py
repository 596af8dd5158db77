"""`--commit`: one commit for an achieved item, however often the mission is killed."""

from dataclasses import replace

from mdos.api import Change, History, Part, State, Store, first, one_line, phrases
from mdos.api import events as ev
from mdos_plugins.branches import committing
from mdos_plugins.missions.plan import PlanFile

SUBJECT_CHARACTERS = 72


def commit_item(file: PlanFile, part: Part, line: int, child: State) -> None:
    run, kept = file.run, Store("commit", committing.Prepared).at(part.row)
    root, prepared = run.project, kept.get(run.state)
    while not (prepared and committing.publish(root, prepared)):
        changes, message = _work(file, child), _message(file, child)
        prepared = committing.prepare(root, run.files.store, changes, message)
        run.emit(kept.set(prepared), sync=True)
    if left_out := [f"{phrases.name(path)} ({why})" for path, why in prepared.left_out.items()]:
        file.warn(line, f"not committed: {', '.join(first(left_out, 8))}.")
    if prepared.commit:
        moved = Change("HEAD", prepared.parent or None, prepared.commit)
        run.emit(ev.RefsMoved((moved,)), run.children.listed(replace(part, commit=prepared.commit)))
        if said := committing.skipped_hooks(root):
            run.note(said, "warning")


def _message(file: PlanFile, child: State) -> str:
    title = file.run.scrub(child.started.task.title)
    paragraphs = dict.fromkeys([one_line(title, SUBJECT_CHARACTERS), one_line(title)])
    return "\n\n".join([*paragraphs, f"An item of {file.name}, achieved in run {child.run}."])


def _work(file: PlanFile, child: State) -> list[Change]:
    """Each change that the child's steps made, in order. The plan is the person's."""
    is_work, changes, new = False, list[Change](), set(child.footprint.by_checks)
    for event in History(file.run.workspace).events(child.run, exact=True):
        if isinstance(event, ev.ActionStarted):
            is_work = event.action.is_work
        elif isinstance(event, ev.ActionFinished) and is_work:
            made = event.outcome.changes
            changes += [replace(c, before=None) if c.path in new else c for c in made]
            new -= {change.path for change in made}
    return [change for change in changes if change.path != file.tracked]
