"""What a run changed, as diffs from the snapshot store, and the secrets that they must not show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mdos.api import (
    Change,
    History,
    MdosError,
    State,
    Workspace,
    common,
    phrases,
    snapshots,
)
from mdos_plugins.report.survey import Scrub

MOST_FILES, MOST_LINES, LINES_A_RUN, WIDTH = 40, 200, 800, 400
LONGEST_COMPARED = 20_000


@dataclass(frozen=True)
class Diff:
    """`note` says why there are no `lines`, or not all of them."""

    lines: Sequence[str] = ()
    note: str = ""
    added: int = 0
    removed: int = 0


def compare(before: str, after: str, limit: int = MOST_LINES) -> Diff:
    if before and after and max(before.count("\n"), after.count("\n")) > LONGEST_COMPARED:
        return Diff(note="Too long to compare.")
    lines = snapshots.text_diff("", before, after).split("\n")[2:]
    if not lines:
        return Diff(note="No line differs, secrets aside." if before or after else "Empty.")
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    shown = [line if len(line) <= WIDTH else line[: WIDTH - 3] + "..." for line in lines[:limit]]
    note = f"{len(lines) - limit:,} more lines are left out." if len(lines) > limit else ""
    return Diff(phrases.lines_of("\n".join(shown)), note, added, removed)


class RunFiles:
    """`scrub` knows what the run's own scrubber did, as far as that can still be learned."""

    def __init__(self, workspace: Workspace, folder: str) -> None:
        self._store = snapshots.Store(workspace.vaults)
        history = History(workspace)
        state = history.load(folder)
        secrets = history.scrubber(state)
        manifest = state.footprint.snapshot.manifest if state.footprint.snapshot else ""
        changed = [
            change for change in state.footprint.work.values() if common.is_env_file(change.path)
        ]
        entries = [entry for change in changed for entry in (change.before, change.after)]
        entries += _env_entries(workspace.vaults, manifest)
        self._private = {
            snapshots.content_of(entry) for entry in entries if snapshots.size_of(entry)
        }
        for entry in entries:
            text = (self._store.read(entry) or b"").decode("utf-8-sig", "surrogateescape")
            for name, value in common.assignments(text):
                secrets.add(*common.secrets_of(name, value, suspect=True))
            # Whole lines too, secret or not, wherever a command has printed or copied them.
            secrets.add(*(line for line in text.splitlines() if "=" in line and len(line) >= 8))
        self.scrub: Scrub = secrets

    def diffs(self, state: State) -> list[tuple[str, str, Diff]]:
        """What befell each file, its path and its diff. The task's outputs come first."""
        kinds = {path: kind for kind, paths in vars(state.changed()).items() for path in paths}
        paths = sorted(kinds, key=lambda path: (path not in state.playbook.outputs, path))
        found, left = [], LINES_A_RUN
        for path in paths[:MOST_FILES]:
            diff = self._diff(
                state.footprint.work[path], min(left, MOST_LINES), bool(state.started.origin)
            )
            found.append((kinds[path], path, diff))
            left -= len(diff.lines)
        return found

    def _diff(self, change: Change, limit: int, imported: bool) -> Diff:
        entries = [
            entry if snapshots.is_file(entry) else None for entry in (change.before, change.after)
        ]
        if common.is_env_file(change.path) or self._private.intersection(
            map(snapshots.content_of, entries)
        ):
            return Diff(note="The content of a .env file is never shown.")
        texts = []
        for entry in entries:
            if snapshots.size_of(entry) > snapshots.MAX_TEXT_BYTES:
                return Diff(note=f"Too large to show: {snapshots.size_of(entry):,} bytes.")
            if not snapshots.content_of(entry):
                texts.append(f"(a link to {entry[2:]})" if entry else "")
            elif (data := self._store.read(entry)) is None:
                return Diff(note=f"Its snapshot was {'not imported' if imported else 'pruned'}.")
            elif b"\0" in data:
                return Diff(note=f"Binary, {snapshots.size_of(entries[1] or entry):,} bytes.")
            else:
                texts.append(data.decode(errors="replace"))
        return compare(self.scrub(texts[0]), self.scrub(texts[1]), limit)


@cache
def _env_entries(vaults: tuple[Path, ...], manifest: str) -> list[str]:
    """The .env files of a snapshot, if it is still there."""
    with suppress(MdosError):
        entries = snapshots.Store(vaults).load(manifest).items()
        return [entry for path, entry in entries if ".env" in path and common.is_env_file(path)]
    return []
