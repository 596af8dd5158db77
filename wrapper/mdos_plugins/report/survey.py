"""Every run in brief, and the sums over them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

from mdos.api import History, State, UsageError, Workspace, fold, phrases, views, wording
from mdos.api import events as ev
from mdos_plugins.heartbeat.escalations import without_advice

Scrub = Callable[[str], str]
OUTCOMES = {
    "achieved": "Achieved",
    "unverified": "Unverified",
    "not-achieved": "Not achieved",
    "open": "No verdict",
}


@dataclass(frozen=True)
class Row:
    """`outcome` is one of OUTCOMES. `waits` is the message of a run that a person could move on."""

    run: str
    folder: str
    parent: str
    origin: str
    at: float
    objective: str
    playbook: str
    outcome: str
    verdict: str
    checks: tuple[int, int]
    seconds: float
    usd: float | None
    spend: str
    model_calls: int
    charges: list[ev.Spent]
    waits: str
    commands: list[tuple[str, str]]


@dataclass
class Sum:
    """Some runs, and some money. `usd` is the part that is known."""

    rows: list[Row] = field(default_factory=list)
    charges: list[ev.Spent] = field(default_factory=list)

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(row.outcome for row in self.rows)

    @property
    def usd(self) -> float:
        return sum(spent.cost_usd or 0.0 for spent in self.charges)

    @property
    def unpriced(self) -> int:
        return sum(spent.cost_usd is None for spent in self.charges)

    @property
    def spend(self) -> str:
        if not self.unpriced:
            return phrases.dollars(self.usd)
        return f"at least {phrases.dollars(self.usd)}" if self.usd >= 0.0001 else "unknown"

    @property
    def seconds(self) -> float:
        return median([row.seconds for row in self.rows] or [0.0])


class Survey:
    """`rows` are newest first, each followed by its parts. Only a whole run counts as a run."""

    def __init__(self, workspace: Workspace, scrub: Scrub) -> None:
        found: dict[str, Row] = {}
        self.unreadable: list[str] = []
        for folder in History(workspace).ids(imported=True):
            try:
                row = _row(folder, *read(workspace, folder, scrub))
                found[row.run] = row
            except (UsageError, OSError):
                self.unreadable.append(folder)
        self.parts: dict[str, list[Row]] = defaultdict(list)
        for row in found.values():
            self.parts[_whole(row, found).run].append(row)
        self.whole = sorted((found[run] for run in self.parts), key=lambda row: -row.at)
        for row in self.whole:
            self.parts[row.run] = [part for part in self.parts[row.run][::-1] if part is not row]
        self.rows = [each for row in self.whole for each in (row, *self.parts[row.run])]
        self.total = self.sum_of(self.whole)

    def sum_of(self, whole: Iterable[Row]) -> Sum:
        rows = list(whole)
        every = (each for row in rows for each in (row, *self.parts[row.run]))
        return Sum(rows, [spent for row in every for spent in row.charges])

    def grouped(self, key: Callable[[Row], str]) -> list[tuple[str, Sum]]:
        """The most run first."""
        groups = defaultdict(list)
        for row in self.whole:
            groups[key(row)].append(row)
        ranked = sorted(groups, key=lambda name: -len(groups[name]))
        return [(name, self.sum_of(groups[name])) for name in ranked]


def read(workspace: Workspace, folder: str, scrub: Scrub) -> tuple[State, list[ev.Event]]:
    """From the copy in LOGS/, which has lost the secrets of its time. `scrub` knows today's."""
    history, events = History(workspace), list[ev.Event]()
    path = history.path(folder)
    with suppress(UsageError, OSError):
        events = history.parse(_scrubbed(path.read_bytes(), scrub), path)[0]
    if not events or not isinstance(events[0], ev.Started):
        events = history.parse(_scrubbed(history.text(folder), scrub), path)[0]
    state = fold(events)
    state.ended = state.ended or history.load(folder).ended
    return state, events


def _scrubbed(data: bytes, scrub: Scrub) -> bytes:
    return scrub(data[: data.rfind(b"\n") + 1].decode(errors="replace")).encode()


def _whole(row: Row, found: dict[str, Row]) -> Row:
    """The outermost run of which `row` is a part."""
    line = {row.run: row}
    while row.parent in found:
        row = found[row.parent]
        if row.run in line:
            return next(iter(line.values()))
        line[row.run] = row
    return row


def _row(folder: str, state: State, events: list[ev.Event]) -> Row:
    checks, commands = state.check_results(), wording.next_commands(state)
    stopped = state.status in ("waiting", "error", "interrupted")
    onward = [command for command in commands if f" undo {state.run}" not in command[0]]
    message = without_advice(state.result().message) or wording.verdict(state)
    cancelled = state.ended is not None and state.ended.cancelled
    return Row(
        run=state.run,
        folder=folder,
        parent=state.started.parent,
        origin=state.started.origin,
        at=state.started.at,
        objective=wording.objective(state),
        playbook=views.playbook_of(state),
        outcome=state.status if state.status in OUTCOMES and not cancelled else "open",
        verdict=wording.verdict(state).capitalize(),
        checks=(sum(check.after == "pass" for check in checks), len(checks)),
        seconds=state.spending.seconds,
        usd=state.spending.spent_usd if state.spending.cost_known else None,
        spend=wording.spend(state),
        model_calls=state.spending.model_calls,
        charges=list(views.charges(state, events)),
        waits=phrases.one_line(message) if stopped and onward else "",
        commands=onward,
    )
