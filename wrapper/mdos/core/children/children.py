"""What an operation can do with children. Each is a run in a place, with a share of the budget."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mdos.core.cancel import end_parts
from mdos.core.children import link, merge
from mdos.core.children.batch import Batch, folder_of
from mdos.core.children.in_place import work_in_place
from mdos.core.children.link import Child, Link
from mdos.core.children.scheduler import Job, schedule
from mdos.core.journal import Change, Part, State, listed
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.guards.budget import Meter
from mdos.system.executors import Executor
from mdos.system.snapshots import remove_tree


@dataclass(frozen=True)
class Children:
    """The children of one operation. It tells them apart by their parts' numbers."""

    _run: Run
    _key: str

    @property
    def depth(self) -> int:
        """How many parents the run has in this process."""
        payer, depth = self._run.meter.payer, 0
        while isinstance(payer, Meter):
            payer, depth = payer.payer, depth + 1
        return depth

    def load(self, number: int = 0) -> State | None:
        """The child as it stands, if it has begun."""
        return Link(self._run, self._key, number).load()

    def is_retried(self) -> bool:
        """Whether the run has gone back to the step since the child last worked."""
        return Link(self._run, self._key).is_retried()

    def in_place(self, child: Child, *, anew: bool = False) -> State:
        """Take a child as far as it goes, in this run's own place and on its meter.

        One that has begun goes on, unless it is to start `anew`.
        """
        child_link = Link(self._run, self._key, child.part.row)
        return work_in_place(child_link, child, None if anew else child_link.load())

    def apart(self, children: Sequence[Child], without: Iterable[Change] = ()) -> Batch:
        """Children for copies of the project as it is, `without` some changes."""
        return Batch(self._run, self._key, children, merge.starting_point(self._run, without))

    def schedule(self, executor: Executor, queue: deque[Job]) -> None:
        """Do jobs that make their own places. Raises Waiting at a cap."""
        schedule(self._run, executor, queue)

    def listed(self, part: Part) -> ev.Event:
        """The event that puts a child in the run's result and receipt."""
        return listed(part)

    def count_calls(self, calls: int) -> None:
        """Count a job's model calls as the run's."""
        if calls:
            self._run.emit(*[link.MODEL_CALL] * calls)

    def conclude(self, child: State, name: str) -> None:
        """Return if the child is achieved. Otherwise stop this run as the child stopped."""
        link.conclude(child, name)

    def close(self, message: str = "") -> None:
        """Remove the copies. With a `message`, also end the children that are unfinished."""
        if message:
            end_parts(self._run.workspace, self._run.journal, message)
        remove_tree(folder_of(self._run))
