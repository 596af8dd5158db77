"""Bringing a batch's changes back into the project, without overwriting anyone's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from mdos.core.change import change as own_change
from mdos.core.change import own_action
from mdos.core.journal import (
    LEFT_OUT,
    Change,
    Manifest,
    Part,
    State,
    Store,
    backwards,
    is_cache,
    is_file,
    is_folder,
    listed,
)
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.system.common.phrases import first, name
from mdos.system.snapshots import applied, differences, restore

Offers = dict[str, dict[int, Change]]
"""For each path, what each child made of it."""


def starting_point(run: Run, without: Iterable[Change] = ()) -> Manifest:
    """The project as children get it: without STATE/ and LOGS/, and `without` some changes."""
    project = run.project
    project.notice_drift()
    entries = applied(project.tracker.manifest, backwards(without))
    records = (f"{run.workspace.state}/", f"{run.workspace.logs}/")
    return {
        path: entry
        for path, entry in entries.items()
        if not f"{project.root}/{path}/".startswith(records)
    }


def left_behind(child: State) -> Iterator[ev.Noted]:
    """What a child made that cannot come back."""
    if child.footprint.refs:
        yield ev.Noted(
            "warning", "Only files come back from a copy: its commits and branches do not."
        )
    for path, change in child.footprint.work.items():
        if change.after == LEFT_OUT and not is_cache(path):
            said = f"{name(path)}/ is a dependency or build folder, so it stays in the copy."
            yield ev.Noted("warning", said)


def bring_back(run: Run, key: str, achieved: Mapping[int, State], *, whole: bool = False) -> None:
    """Apply what has not yet come back, as one action."""
    parts = {part.row: part for part in run.state.parts()}
    brought = Store(f"{key}.back", list[int])
    back = set(brought.get(run.state) or ())
    offers: Offers = defaultdict(dict)
    for number, state in sorted(achieved.items()):
        for path, change in state.footprint.work.items():
            waits = number not in back or path in parts[number].conflicts
            if waits and change.before != change.after and LEFT_OUT not in vars(change).values():
                offers[path][number] = change
    if not offers:
        return
    run.project.notice_drift()
    conflicts = {path: why for path in offers if (why := _conflict(run, path, offers))}
    held = {number for path in conflicts for number in offers[path]} if whole else set()
    free = ((p, c) for p, by in offers.items() for number, c in by.items() if number not in held)
    wanted = {path: change.after for path, change in free if path not in conflicts}
    with own_change(run.project, own_action(f"{key}#back", "bring the parts' files back")) as edit:
        conflicts |= edit.restore(run.project.towards(wanted)).failed
        edit.events.append(brought.set(sorted(back.union(achieved))))
        for number in achieved:
            paths = offers if number in held else conflicts
            lost = {path: offers[path][number] for path in paths if number in offers[path]}
            if lost or parts[number].conflicts:
                edit.events.append(listed(_keep(run, parts[number], lost, conflicts)))


def _conflict(run: Run, path: str, offers: Offers) -> str:
    """Why a path cannot come back, if it cannot."""
    project, changes = run.project, offers[path].values()
    if project.protected.kind_of(f"{project.root}/{path}"):
        return "no run may change it"
    for place in (path, *map(str, PurePosixPath(path).parents)):
        afters = {change.after for change in offers.get(place, {}).values()}
        if len(afters) > 1 and not all(map(is_folder, afters)):
            numbers = first([str(number) for number in offers[place]], 5)
            return f"parts {', '.join(numbers)} differ on it"
    now = project.tracker.manifest.get(path)
    if all(now in (c.before, c.after) or (is_folder(now) and is_folder(c.after)) for c in changes):
        return ""
    if path in run.state.footprint.work and run.state.footprint.work[path].after == now:
        return "another part has changed it"
    return "it was changed in the project meanwhile"


def _keep(run: Run, part: Part, lost: dict[str, Change], why: dict[str, str]) -> Part:
    """Save the child's versions beside the run's receipt."""
    files = {path: str(change.after) for path, change in lost.items() if is_file(change.after)}
    kept = f"LOGS/{run.state.run}/rows/{part.row}"
    folder = run.workspace.logs.resolve() / kept.partition("/")[2]
    restore(folder, run.project.store, differences({}, files), folder)
    conflicts = {path: why[path] for path in lost if path in why}
    return replace(part, conflicts=conflicts, kept=kept if files else None)
