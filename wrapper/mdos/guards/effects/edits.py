"""A person's uncommitted edits, which are lost when a file goes back to a version that git had."""

import os
from collections.abc import Iterator

from mdos.core.journal import Change, content_of, in_git
from mdos.core.journal import events as ev
from mdos.guards.effects.attribution import Seen
from mdos.guards.effects.project import Project
from mdos.guards.effects.refs import object_path
from mdos.system.snapshots import git
from mdos.system.snapshots.index import is_version


def discarded(project: Project, seen: Seen) -> list[Change]:
    """The changes that did that, unless a commit or a stash holds the edit."""
    reverted = list(_reverted(project, seen))
    if not reverted:
        return []
    events, store = project.journal.events, project.store
    moves = [ref for e in events if isinstance(e, ev.RefsMoved) for ref in e.changes]
    commits = {ref.before for ref in moves if ref.path == "HEAD"} | {seen.refs[0].get("HEAD")}
    commits |= {ref.after for ref in git.moved_refs(*seen.refs)}
    kept = _blobs(project, [c for c in commits if c], [change.path for change in reverted])
    persons = _persons_versions(events)
    lost = []
    for change in reverted:
        versions = (change.before, persons.get(change.path, {}).get(change.before, change.before))
        blobs = kept.get(change.path, ())
        is_kept = any(is_version(store, entry, blob) for entry in versions for blob in blobs)
        if versions[1] not in (None, change.after) and not is_kept:
            lost.append(change)
    return lost


def _reverted(project: Project, seen: Seen) -> Iterator[Change]:
    """The changes that took a file back to how it is staged, unless the action staged that.

    After git has run, the file may have been written again on top of that version.
    """
    used_git = any(path.endswith("/index.lock") for path in seen.written)
    stored: set[str] | None = None
    for change in seen.changes:
        was, now = content_of(change.before), content_of(change.after)
        if not (was and now) or was == now or in_git(change.path):
            continue
        blob = project.tracker.index.blob(change.path)
        if not blob:
            continue
        is_staged = is_version(project.store, change.after, blob)
        if is_staged or (used_git and _drops_all_new_lines(project, change, blob)):
            if stored is None:
                paths = (*seen.written, *(one.path for one in seen.changes))
                stored = {path[-len(object_path(blob)) :] for path in paths}
            if object_path(blob) not in stored:
                yield change


def _drops_all_new_lines(project: Project, change: Change, blob: str) -> bool:
    """Whether the file had lines that `blob` lacks, and now has none of them."""
    was, now = project.store.read(change.before), project.store.read(change.after)
    if was is None or now is None:
        return False
    staged = git.output(project.root, "cat-file", "blob", blob) or b""
    new = set(was.splitlines()) - set(staged.splitlines())
    return bool(new) and new.isdisjoint(now.splitlines())


def _blobs(project: Project, commits: list[str], paths: list[str]) -> dict[str, set[str]]:
    """What each of the commits has at each of the paths."""
    asked = [(path, commit) for path in paths if "\n" not in path for commit in commits]
    given = os.fsencode("".join(f"{commit}:./{path}\n" for path, commit in asked))
    answer = git.output(project.root, "cat-file", "--batch-check=%(objectname)", stdin=given)
    found: dict[str, set[str]] = {}
    for (path, _), line in zip(asked, os.fsdecode(answer or b"").split("\n"), strict=False):
        if line.isalnum():
            found.setdefault(path, set()).add(line)
    return found


def _persons_versions(events: list[ev.Event]) -> dict[str, dict[str | None, str | None]]:
    """For each version that the run gave a file, the last under it that may be the person's."""
    found: dict[str, dict[str | None, str | None]] = {}
    for event in events:
        if isinstance(event, ev.Drifted):
            for change in event.changes:
                found.get(change.path, {}).pop(change.after, None)
        elif isinstance(event, ev.ActionFinished):
            unsure = set(event.outcome.uncertain)
            for change in (c for c in event.outcome.changes if c.path not in unsure):
                known = found.setdefault(change.path, {})
                known.setdefault(change.after, known.get(change.before, change.before))
    return found
