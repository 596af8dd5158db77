"""A workspace's stored runs, as a plug-in reads them: `mdos.api.History`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mdos.core import journal
from mdos.core.journal import Playbook, State, fold, runs
from mdos.core.journal import events as ev
from mdos.system.common import Workspace
from mdos.system.common.scrubber import Scrubber


@dataclass(frozen=True)
class History:
    """It only reads. A run that is missing or damaged raises UsageError."""

    workspace: Workspace

    def ids(self, *, imported: bool = False) -> list[str]:
        """Newest first."""
        return runs.run_folders(self.workspace) if imported else runs.run_ids(self.workspace)

    def all(self) -> Iterator[State]:
        """Every readable run, newest first."""
        return runs.all_runs(self.workspace)

    def find(self, project: Path, name: str | None = None) -> str:
        """The run that `name` is a unique part of, or else the project's latest."""
        return runs.find(self.workspace, project, name)

    def load(self, run: str) -> State:
        """One whose process died shows as interrupted."""
        return runs.load(self.workspace, run)

    def events(self, run: str, *, exact: bool = False) -> list[ev.Event]:
        """With `exact`, a redacted copy never stands in: use that to run what they say."""
        read = journal.read_true if exact else journal.read
        return read(self.workspace, run)[0]

    def text(self, run: str) -> bytes:
        """The journal from which `events` reads."""
        return journal.read(self.workspace, run)[1]

    def path(self, run: str) -> Path:
        """The redacted journal in LOGS/."""
        return journal.public_path(self.workspace, run)

    def project(self, state: State) -> Path:
        """The person's project in which the run worked, where it is now."""
        return runs.project_of(self.workspace, state)

    def scrubber(self, state: State | None = None) -> Scrubber:
        """Takes out of a text the secrets that the run would know today, or else any run."""
        from mdos.guards.secrets import run_scrubber  # A host's hooks can't wait for the guards.

        if state is None:
            nothing, root = Playbook("", ""), str(self.workspace.root)
            state = fold([ev.Started(ev.FORMAT, "", root, nothing, nothing, "", "")])
        return run_scrubber(self.workspace, state)

    @staticmethod
    def failures(state: State) -> str:
        """What an agent is told of the run's checks that fail."""
        from mdos.guards.verify import rules

        return rules.feedback(rules.failures(state))

    @staticmethod
    def parse(data: bytes, path: Path) -> tuple[list[ev.Event], int]:
        """The whole events in a journal's bytes, and how many bytes they take."""
        return journal.parse(data, path)
