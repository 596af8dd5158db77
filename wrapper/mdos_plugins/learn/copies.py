"""Where all that a model wrote is run: a scratch copy, in a sandbox that nothing can leave."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from mdos.api import Action, Block, History, Refused, Run, phrases, sandbox, snapshots
from mdos.api import events as ev
from mdos_plugins.learn.recording import Files, Recording


@dataclass
class Copy:
    run: Run

    @property
    def manifest(self) -> snapshots.Manifest:
        return self.run.files.tracker.manifest

    def reaches_out(self, block: Block) -> bool:
        """Whether the block needs more than the copy: the network, a secret or another folder."""
        if block.needs or block.kind == "agent":
            return True
        try:
            ruling = self.run.preview(Action("", "script", "shell", {"command": block.text}))
        except Refused:
            return True
        return ruling.grants != sandbox.Grants() or bool(ruling.edits)

    def failure(self, blocks: Iterable[Block]) -> str:
        """Run the blocks in turn. Says how the first one failed, if one does."""
        for block in blocks:
            if self.reaches_out(block):
                return "it reaches beyond the project's own files"
            given: dict[str, object] = {"command": block.text}
            if block.pace.timeout:
                given["timeout"] = block.pace.timeout
            key = f"learn{len(self.run.events)}"
            action = Action(key, "script" if block.kind == "run" else "check", "shell", given)
            outcome = self.run.perform(action)
            if not outcome.ok:
                output = phrases.excerpt(outcome.output, 5, 10)
                return "\n".join([outcome.blocked or f"exit {outcome.exit}", *output])
        return ""

    def passes(self, checks: Iterable[str]) -> bool:
        return not self.failure(Block("check", check) for check in checks)

    def put(self, files: Mapping[str, str | None]) -> None:
        """Give these paths these entries, with the folders that they need."""
        wanted = dict(files)
        for path in (path for path, entry in files.items() if entry):
            for folder in map(str, PurePosixPath(path).parents[:-1]):
                if folder not in self.manifest:
                    wanted.setdefault(folder, "d:755")
        self.run.files.restore(self.run.files.towards(wanted))

    def changed_since(self, before: snapshots.Manifest) -> Files:
        """The files that differ from those of `before`, without git's own."""
        now = self.manifest
        return {
            path: now.get(path)
            for path in sorted({*before, *now})
            if before.get(path) != now.get(path) and not snapshots.in_git(path)
            if snapshots.is_file(before.get(path)) or snapshots.is_file(now.get(path))
        }

    def last_subject(self) -> str:
        """Of the latest commit. A script may have set git up, so it runs in the sandbox."""
        return self.run.shell("git log -1 --format=%s").output.strip()


@contextmanager
def copy_of(
    parent: Run,
    recording: Recording,
    inputs: Mapping[str, str] | None = None,
    *,
    empty: bool = False,
) -> Iterator[Copy]:
    """The project as the run found it, or an `empty` one, with `inputs` over its variables."""
    state = recording.state
    events = [
        replace(state.started, run=parent.state.run),
        ev.Planned(recording.playbook, "person"),
        ev.VarsSet({**state.variables, **(inputs or {})}),
    ]
    project = History(parent.workspace).project(state)
    files = {} if empty else recording.start
    with parent.runs.using(project).scratch("learning", files, events) as run:
        for path, entry in files.items():  # A snapshot has no dates, and `ls -t` goes by them.
            if snapshots.content_of(entry) and not snapshots.in_git(path):
                with suppress(OSError):
                    changed = (project / path).stat().st_mtime_ns
                    os.utime(run.project / path, ns=(changed, changed), follow_symlinks=False)
        yield Copy(run)
