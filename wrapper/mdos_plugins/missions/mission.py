"""A mission: a checklist's unticked items, each done by a child run, as the one step of a run."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile

from mdos.api import (
    UNPROVEN,
    Check,
    Child,
    History,
    MdosError,
    NotAchieved,
    Part,
    Playbook,
    Reason,
    Run,
    State,
    Store,
    Unverified,
    Waiting,
    checklists,
    first,
    one_line,
    phrases,
    program,
    write_atomic,
)
from mdos.api import events as ev
from mdos_plugins.hosts.caller import host_thread
from mdos_plugins.missions import checkpoints
from mdos_plugins.missions.item_commit import commit_item
from mdos_plugins.missions.items import task_for
from mdos_plugins.missions.plan import AGAIN, PlanFile
from mdos_plugins.missions.stores import COMMIT, JOBS, latest_run_file


@dataclass(frozen=True)
class Begun:
    """An item that has been given to a child, whose `row` numbers it among the run's parts.

    One that works `apart` has a copy of the project. `between` are its neighbours' keys, by which
    it is known again if it is reworded. Once it is `closed`, an unticked box gets a new child.
    """

    row: int
    key: str
    version: str
    line: int
    title: str
    apart: bool
    between: list[str] = field(default_factory=list)
    closed: bool = False


_BEGUN = Store("begun", Begun)
_ASKED = Store("asked", str)


def operate(run: Run, words: list[str]) -> None:
    Progress(run).work()


class Progress:
    def __init__(self, run: Run) -> None:
        self.run, self.file = run, PlanFile(run)
        every = _BEGUN.all(run.state).values()
        self.rows, self.touched = len(every), {begun.key for begun in every}
        self.begun = {begun.key: begun for begun in every if not begun.closed}

    def work(self) -> None:
        checkpoints.inherit_proofs(self.file)
        if not self.run.state.started.parent:
            write_atomic(
                latest_run_file(self.run.runs, self.run.state.playbook), self.run.state.run
            )
        while True:
            self.file.watch()
            plan = self.file.read()
            for warning in plan.warnings:
                self.file.warn(warning.line, f"{warning.problem}.")
            for begun in list(self.begun.values()):
                self._drop_if_outdated(begun, plan)
            checkpoints.hold_completed(self.file, plan, self.touched)
            if not (group := self._next(plan)):
                return self._end(plan)
            begun_apart = (head := self.begun.get(group[0].key)) and head.apart
            if len(group) > 1 or begun_apart:
                self._do_apart(group, plan)
            else:
                self._do_in_place(group[0], plan)

    def _next(self, plan: checklists.Mission) -> list[checklists.Item]:
        """What was cut short comes first. Only a failed item lets new ones above it pass."""
        items, failed = plan.open, ("not-achieved", "unverified")
        cut = [key for key, begun in self.begun.items() if self._part(begun).status not in failed]
        if not (key := next(iter(cut or items), None)):
            return []
        if (begun := self.begun.get(key)) and begun.apart:
            return [items[key] for key, begun in self.begun.items() if begun.apart]
        alone = self.run.team.is_outside or JOBS.get(self.run.state.playbook) == 1
        group = [] if alone else plan.beside(items[key])
        fresh = list(takewhile(lambda item: item.key not in self.touched, group))
        return fresh or [items[key]]

    def _do_in_place(self, item: checklists.Item, plan: checklists.Mission) -> None:
        task, inputs = self._task(item, plan)
        begun = self._begin(item, plan, apart=False)
        self.run.say(self._part(begun).name)
        child = self.run.children.in_place(Child(self._part(begun), task, inputs))
        if child.status not in ("interrupted", "waiting"):
            self.file.watch()
        self._require(child, begun)
        self._finish(begun, child)

    def _do_apart(self, group: list[checklists.Item], plan: checklists.Mission) -> None:
        """Whatever is achieved is ticked, before the first that is not stops the mission."""
        run, tasks = self.run, [self._task(item, plan) for item in group]
        every = [self._begin(item, plan, apart=True) for item in group]
        run.say(f"{self.file.at(group[0].line)}: {len(group)} items side by side")
        rows = [Child(self._part(begun), *task) for begun, task in zip(every, tasks, strict=True)]
        batch = run.children.apart(rows)
        cap = batch.work(JOBS.get(run.state.playbook))
        now = self.file.read().open
        current = [b for b in every if b.key in now and now[b.key].version == b.version]
        ready = [begun for begun in current if begun.row in batch.achieved]
        offered = {begun.row: self._without_plan(batch.states[begun.row]) for begun in ready}
        batch.bring_back(offered, whole=True)
        clashed = [begun for begun in ready if self._part(begun).conflicts]
        for begun in ready:
            if begun in clashed:
                self._close(begun)
            else:
                self._finish(begun, offered[begun.row])
        if cap:
            raise cap
        if clashed:
            raise self._clash(clashed)
        for begun in (begun for begun in every if begun not in ready):
            if why := batch.errors.get(begun.row):
                raise MdosError(f"{self._part(begun).name}: {why}")
            self._require(batch.states[begun.row], begun)
            raise self._edited(
                begun, f"`{program()} diff {batch.parts[begun.row].run}` shows its work"
            )

    def _task(
        self, item: checklists.Item, plan: checklists.Mission
    ) -> tuple[Playbook, dict[str, str]]:
        state = self.run.state
        task = task_for(item, plan, state.playbook, self.file.name)
        unproven = not (task.checks or task.steps or self.run.settings.test)
        if unproven and not self.run.team.converses:
            task = replace(task, checks=(self._ask_for_check(item),))
        return task, {name: value for name, value in state.variables.items() if name.islower()}

    def _ask_for_check(self, item: checklists.Item) -> Check:
        """A model is asked in its own conversation. For a host or a worker, the caller is."""
        state, asked = self.run.state, _ASKED.at(item.version)
        if (answer := asked.get(state)) is None:
            if not (answer := state.reply or "").strip():
                ask = "Which command fails now, and will succeed once this is done?"
                raise Waiting("answer", f"{self.file.at(item.line)}: {item.title}. {ask}")
            self.run.emit(asked.set(answer), ev.REPLY_USED)
        return Check(item.title, answer, "model" if host_thread() else "person")

    def _begin(self, item: checklists.Item, plan: checklists.Mission, *, apart: bool) -> Begun:
        if item.key not in self.begun:
            self.rows += 1
            between = _between(plan, plan.items.index(item))
            begun = Begun(self.rows, item.key, item.version, item.line, item.title, apart, between)
            part = Part(f"{self.file.at(item.line)} {one_line(item.title, 60)}", begun.row)
            self.run.emit(_BEGUN.at(begun.row).set(begun), self.run.children.listed(part))
            self.begun[item.key] = begun
            self.touched.add(item.key)
        return self.begun[item.key]

    def _close(self, begun: Begun) -> None:
        self.run.emit(_BEGUN.at(begun.row).set(replace(begun, closed=True)))
        del self.begun[begun.key]

    def _part(self, begun: Begun) -> Part:
        return self.run.state.part(begun.row)

    def _without_plan(self, child: State) -> State:
        work = {path: c for path, c in child.footprint.work.items() if path != self.file.tracked}
        return replace(child, footprint=replace(child.footprint, work=work))

    def _require(self, child: State, begun: Begun) -> None:
        """Stop as the child did, unless it is achieved."""
        named = self._part(begun).name
        try:
            self.run.children.conclude(child, named)
        except (NotAchieved, Unverified) as stop:
            said = f"{str(stop).rstrip()}\n{AGAIN}"
            if {reason.code for reason in stop.reasons} <= UNPROVEN:
                said = (
                    f"{named}: nothing proves this item done. If it is, tick its box. If not, give "
                    f"it a Done when that fails until it is.\n{AGAIN}"
                )
            raise type(stop)(said, *stop.reasons) from stop

    def _finish(self, begun: Begun, child: State) -> None:
        """Commit and tick. After a kill at any point, each is still done once."""
        plan = self.file.read()
        item = plan.open.get(begun.key)
        ticked = any(other.version == begun.version and other.ticked for other in plan.items)
        if item.version != begun.version if item else not ticked:
            raise self._edited(begun, "Its work stays in the project")
        checkpoints.keep_proof(self.run, begun.version, child)
        if COMMIT.get(self.run.state.playbook):
            commit_item(self.file, self._part(begun), begun.line, child)
        if item:
            self.file.mark(item, ticked=True)
        self._close(begun)

    def _edited(self, begun: Begun, where: str) -> NotAchieved:
        return NotAchieved(
            f"{self.file.at(begun.line)}: “{begun.title}” was edited or removed while it ran, so "
            f"nothing is ticked. {where}. Running the mission again follows the file as it is now.",
            Reason("item-edited", (self.file.name,)),
        )

    def _clash(self, clashed: list[Begun]) -> NotAchieved:
        parts = [self._part(begun) for begun in clashed]
        paths = sorted({path for part in parts for path in part.conflicts})
        lines = [
            f"{part.name}: {', '.join(first(list(map(phrases.name, part.conflicts)), 5))}"
            for part in parts
        ]
        said = (
            f"{self.file.at(clashed[0].line)}: side by side, items changed files that another item "
            f"or you also changed. Their work is kept in LOGS/{self.run.state.run}/rows/, and "
            "running the mission again does them one at a time."
        )
        return NotAchieved("\n".join([said, *lines]), Reason("items-clash", tuple(paths)))

    def _drop_if_outdated(self, begun: Begun, plan: checklists.Mission) -> None:
        """An item that is not as it was when it began gets a new child, or none."""
        item, child = plan.open.get(begun.key), self.run.children.load(begun.row)
        ended = child and child.withdrawn
        if item and item.version == begun.version and not ended:
            return None
        ticked = any(other.key == begun.key for other in plan.items) and not item
        if ticked and child and child.status == "achieved" and not (begun.apart or ended):
            with suppress(NotAchieved):
                return self._finish(begun, child)
        reworded = any(
            _between(plan, index) == begun.between
            and not (other.ticked or other.key in self.touched)
            for index, other in enumerate(plan.items)
        )
        if child and not (begun.apart or ticked or ended):
            if item or reworded:
                self._take_back(begun, child)
            elif child.changed().paths:
                said = f"“{begun.title}” was removed. The work that it began stays in the project."
                self.file.warn(begun.line, said)
        return self._close(begun)

    def _take_back(self, begun: Begun, child: State) -> None:
        """An edited item starts afresh, so that its checks can fail before the work."""
        events = History(self.run.workspace).events(child.run, exact=True)
        why = f"starting “{begun.title}” afresh"
        report = self.run.take_back(events, why, spare=self.file.tracked)
        place = f"{self.file.at(begun.line)}: “{begun.title}”"
        text = f"{place} was edited, so it starts afresh. {report.account('Took back')}"
        self.run.emit(ev.Noted("rollback", text.strip(), report.saved, reason="redo"))

    def _end(self, plan: checklists.Mission) -> None:
        unfinished = ("waiting", "error", "interrupted", "running")
        unended = any(part.status in unfinished for part in self.run.state.parts())
        self.run.children.close("Its item left the plan." if unended else "")
        if plan.unclear:
            raise self._unclear(plan)
        checkpoints.hand_to_verdict(self.file, plan)

    def _unclear(self, plan: checklists.Mission) -> Unverified:
        lines = [f"{self.file.at(n)}: {one_line(plan.rows[n], 100)}" for n in sorted(plan.unclear)]
        said = "No item is left to do, but these boxes are not ticked, and are not items:"
        fix = "Tick each one, strike it out, or make it an item of its own with `- [ ]`."
        message = "\n".join([said, *first(lines, 8), f"{fix} {AGAIN}"])
        return Unverified(message, Reason("box-unclear", (self.file.name,)))


def _between(plan: checklists.Mission, index: int) -> list[str]:
    keys = [item.key for item in plan.items[max(index - 1, 0) : index + 2]]
    return [keys[0] if index else "", keys[-1] if index + 1 < len(plan.items) else ""]
