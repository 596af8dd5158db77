"""The `improve` operation, with which WORKFLOWS/improve.md searches for a better playbook.

The run's inputs say what is improved, and each line is a stage. A stage first does the earlier
ones that it needs, and the sealed test is held once, so no order or choice of lines evades a rule.
"""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from mdos.api import (
    Action,
    MdosError,
    NotAchieved,
    Outcome,
    Run,
    Store,
    Unverified,
    count,
    digest,
    one_line,
    playbooks,
    program,
    snapshots,
    write_atomic,
)
from mdos_plugins.improve import promotion
from mdos_plugins.improve.archive import Archive, variant_id
from mdos_plugins.improve.evals import Bench, Subject, find_subject
from mdos_plugins.improve.evals.executors import IN_COPY, open_executor
from mdos_plugins.improve.inputs import (
    Inputs,
    read_inputs,
    read_stage,
    read_variants,
    require_consent,
    stages_of,
)
from mdos_plugins.improve.live import PROVEN, remember_promotion, take_it
from mdos_plugins.improve.promotion import Decision
from mdos_plugins.improve.reflection import reflect
from mdos_plugins.improve.search import FEWEST_OPEN, ROLES, Failures, Search, Split, deal
from mdos_plugins.improve.vetoes import veto

T = TypeVar("T")

FORMAT = 1
# What the run has settled. Texts are in the archive, and appear here by their ids.
START = Store("improve.start", dict[str, Any])
POOL = Store("improve.pool", list[str])
FINALIST = Store("improve.finalist", str)
DECISION = Store("improve.test", Decision)
_FATES = {"thin": "inconclusive", "no better": "lost", "vetoed": "vetoed"}


def operate(run: Run, words: list[str]) -> None:
    stage, values = read_stage("improve", words)
    inputs = read_inputs(run.state.variables, run.project)
    subject = find_subject(run.workspace, run.project, run.settings, inputs.playbook)
    require_consent(run, "improve")
    with ExitStack() as stack:
        getattr(_Improvement(run, run.key, subject, inputs, stack), stage)(**values)


class _Improvement:
    def __init__(self, run: Run, key: str, live: Subject, inputs: Inputs, stack: ExitStack) -> None:
        self.run, self.key, self.live, self.inputs, self.stack = run, key, live, inputs, stack
        self.archive = Archive(run.workspace)
        if START.get(self.run.state) is None:
            self._start(read_variants(inputs, live, run.runs))
        start = self._stored(START)
        if start["playbook"] != live.name:
            raise NotAchieved(f"This run improves {start['playbook']}, and no other playbook.")
        self.subject = replace(live, text=self._text(start["incumbent"]))

    @property
    def cases_path(self) -> Path:
        return self.live.cases_path(self.inputs.cases, self.run.project)

    @cached_property
    def bench(self) -> Bench:
        """Made when needed, so that an approval takes no cases, no key and no cluster."""
        given = self.inputs
        executor = self.stack.enter_context(closing(open_executor(given.jobs, given.cluster)))
        return Bench(self.run, "improve", self.live, self.cases_path, executor, given.trial_budget)

    def split(self) -> None:
        """Also refuse the given variants that break a rule, and see that every case sets up."""
        if POOL.get(self.run.state) is not None:
            return
        given = [self._text(variant) for variant in self._stored(START)["given"]]
        vetoes = {text: self._veto(text) for text in given}
        if given and all(vetoes.values()):
            reasons = "; ".join(dict.fromkeys(vetoes.values()))
            raise NotAchieved(f"No variant is fit to try: {reasons}.")
        self.bench.idle_passes(self.bench.cases)
        self.bench.announce(self._most_trials(len(given)), at_most=True)
        self._store(POOL, [self._id(text) for text in given if not vetoes[text]])

    def reflect(self, rounds: int, batch: int) -> None:
        self.split()
        if not self._stored(START)["given"] and FINALIST.get(self.run.state) is None:
            seed = f"{self.run.state.run} {self.key}"
            pool = self._search().evolve(self._pool(), self._edit, rounds, batch, seed)
            self._store(POOL, [self._id(text) for text in pool])

    def select(self, trials: int = 1) -> str:
        self.split()
        if FINALIST.get(self.run.state) is None:
            pool, search = self._pool(), self._search()
            if not pool:
                raise NotAchieved(f"Nothing is better than {self.live.name}: no variant helped.")
            finalist = search.select(pool, trials) if search.split.selection else pool[0]
            self._store(FINALIST, self._id(finalist) if finalist else "")
        if not self._stored(FINALIST):
            self._hand_over_any_lead()
            raise NotAchieved(
                f"Nothing is better than {self.live.name}: no safe variant is ahead of it on the "
                "selection cases. The sealed cases were not used."
            )
        return self._text(self._stored(FINALIST))

    def test(self, trials: int = 0, margin: float = promotion.MARGIN * 100) -> Decision:
        finalist = self.select()
        if DECISION.get(self.run.state) is None:
            self._store(DECISION, self._hold_test(finalist, trials, margin / 100))
        decision = self._stored(DECISION)
        figures, name = decision.figures(), f"Variant {self._id(finalist)[:8]}"
        self._archive_test(finalist, decision)
        if decision.outcome == "vetoed":
            raise NotAchieved(f"{name} is vetoed for {decision.veto}. {figures}")
        if decision.outcome == "thin":
            raise self._unproven(
                finalist,
                f"{figures} At these rates, another test needs about {decision.needed:,} of them.",
            )
        if not decision.won:
            raise NotAchieved(f"{name} is no better than {self.live.name}. {figures}")
        return decision

    def offer(self) -> None:
        figures, finalist = self.test().figures(), self.select()
        if IN_COPY in os.environ:  # This runbook is itself on trial, and there is nobody to ask.
            return
        run, subject, short = self.run, self.subject, self._id(finalist)[:8]
        reason = f"variant {short} won. {figures}"
        try:
            agreed = run.propose(
                subject.path, finalist, base=subject.text, reason=reason, key="improve"
            )
        except NotAchieved:
            self._report(finalist, "void", "the playbook changed before it was approved")
            raise
        if not agreed:
            self._report(finalist, "denied")
            raise NotAchieved(f"The proposal was denied, and {subject.name} is as it was.")
        self._report(subject.text, "replaced", against=finalist)
        self._report(finalist, "promoted", PROVEN, against=subject.text)
        evidence = f"{figures} Run {run.state.run}."
        said = remember_promotion(run.workspace, subject, self._id(finalist), PROVEN, evidence)
        run.note(f"{said} {figures} `variants rollback` takes it back.")

    def _hand_over_any_lead(self) -> None:
        """A rare fault may show in no selection case. Its fix is still worth a person's look."""
        search = self._search()
        safe = [text for text in self._pool() if not self.archive.find(self._id(text)).veto]
        for text in reversed(safe):
            lead = search.lead(text)
            if lead.wins and not lead.losses:
                raise self._unproven(text, self._open_figures(text))

    def _open_figures(self, text: str) -> str:
        search = self._search()
        lead, split = search.lead(text), search.split
        said = (
            f"On the {len(split.open)} cases that the search saw, it is better on {lead.wins} and "
            f"worse on {lead.losses}. That is too small a lead to spend the "
            f"{len(split.sealed)} sealed cases on."
        )
        self._report(text, "inconclusive", said)
        return said

    def _unproven(self, text: str, figures: str) -> Unverified:
        variant = self._id(text)
        diff = snapshots.text_diff(self.live.name, self.subject.text, text)
        return Unverified(
            f"Variant {variant[:8]} is ahead, but not proven on sealed cases. {figures}\n\n"
            f"{diff}\n\n{take_it(variant)}"
        )

    def _most_trials(self, given: int) -> int:
        split, stages = self._search().split, stages_of(self.run.state.playbook, "improve")
        repeats = {"select": 1, "test": promotion.TRIALS}
        for stage, values in stages:
            if stage in repeats:
                repeats[stage] = max(repeats[stage], values["trials"])
        texts = 1 + (given or sum(values.get("rounds", 0) for _, values in stages))
        each = len(split.reflection) + len(split.selection) * repeats["select"]
        return texts * each + 2 * len(split.sealed) * repeats["test"]

    def _start(self, given: Sequence[str]) -> None:
        """Split the cases, or say how many are needed. Nothing has been spent so far."""
        archive, cases, name = self.archive, self.bench.cases, self.live.name
        roles = archive.roles(cases)
        unseen = [case for case in cases if roles.get(case.id, "sealed") == "sealed"]
        use, alone = archive.use(unseen), len(given) == 1
        fewest = promotion.fewest_sealed(use)
        split = Split((), (), unseen) if alone else deal(cases, roles, fewest)
        wanted = {"sealed": fewest} | dict.fromkeys(
            () if alone else ("selection", "reflection"), FEWEST_OPEN
        )
        if short := sum(max(0, n - len(vars(split)[role])) for role, n in wanted.items()):
            parts = ", ".join(f"{n} {role}" for role, n in wanted.items())
            seen = len(cases) - len(unseen)
            raise Unverified(
                f"Too few cases: {len(cases) + short} are needed, and {self.cases_path.name} has "
                f"{len(cases)}. Use {use} of the sealed cases takes at least {parts}"
                + f"; a search has seen {seen}, which cannot be sealed" * bool(seen)
                + f". Add {short} or more. Nothing was spent. "
                + f"`{program()} eval --against FILE` compares two texts on any number of cases."
            )
        if not alone:
            archive.assign(vars(split))
        earlier = [v.id for v in archive.variants(name) if v.fate in ("promoted", "restored")]
        incumbent = archive.add(name, self.live.text, earlier[-1] if earlier else "", "person")
        archive.note(incumbent, self.run.state.run, "incumbent")
        start: dict[str, Any] = {role: [c.id for c in part] for role, part in vars(split).items()}
        start["given"] = [archive.add(name, text, incumbent, "person") for text in given]
        for text in set(given) - {self.live.text}:
            self._report(text, "proposed")
        self._store(START, start | {"playbook": name, "incumbent": incumbent})

    def _search(self) -> Search:
        start, by_id = self._stored(START), {case.id: case for case in self.bench.cases}
        try:
            split = Split(*([by_id[id_] for id_ in start[role]] for role in ROLES))
        except KeyError:
            problem = f"a case in {self.cases_path.name} has changed since this run began"
            raise MdosError(f"{problem}: put it back, or start again") from None
        if start["given"]:
            split = Split((), split.open, split.sealed)
        return Search(self.subject.text, split, self.bench.results, self._report)

    def _edit(self, number: int, parent: str, failures: Failures) -> str | None:
        run, slot = self.run, Store(f"{self.key}.edit.{number}.{self._id(parent)}", str)
        if slot.get(run.state) is None:
            run.meter.check()
            text, why = reflect(run, run.state.steps[run.state.cursor].text, parent, failures)
            child, said = "", "no edit"
            if text != parent and text != self.subject.text:
                child = self.archive.add(self.live.name, text, self._id(parent), "model")
                self._report(text, "proposed", one_line(why))
                said = f"variant {child[:8]}, from {count(len(failures), 'trial')}"
            self._store(slot, child)
            action = Action(slot.key, "script", "reflect", {"path": f"round {number}: {said}"})
            run.record(action, Outcome(0, one_line(why)))
        text = self._text(self._stored(slot)) if self._stored(slot) else ""
        return text if text and not self._veto(text) else None

    def _hold_test(self, finalist: str, trials: int, margin: float) -> Decision:
        """The use is counted before its first trial, so stopping half way does not save it."""
        if self.live.text != self.subject.text:
            raise NotAchieved(f"{self.live.name} has changed since this run began. Start again.")
        search, team = self._search(), self.run.team
        sealed = search.split.sealed
        # With another model the trials are run again, which is another look at the cases.
        doer = team.model + team.worker
        use = partial(self.archive.use, sealed, digest(self.run.state.run, doer))
        if len(sealed) < (fewest := promotion.fewest_sealed(use())):
            raise Unverified(f"Too few cases: use {use()} of the sealed cases needs {fewest}.")
        if not search.is_worth_testing(finalist, use(), margin):
            raise self._unproven(finalist, self._open_figures(finalist))
        scripted = all(map(self._is_scripted, (self.subject.text, finalist)))
        least = 1 if scripted and not any(case.rubric for case in sealed) else promotion.TRIALS
        return search.test(finalist, max(trials, least), use(spend=True), margin)

    def _archive_test(self, finalist: str, decision: Decision) -> None:
        incumbent, figures = self.subject.text, decision.figures()
        note = f"{decision.veto}. {figures}" if decision.veto else figures
        old, new = ({"sealed": score} for score in decision.scores)
        self._report(incumbent, "beaten" if decision.won else "stood", "", old, finalist)
        self._report(finalist, _FATES.get(decision.outcome, "offered"), note, new, incumbent)
        report = {"format": FORMAT, "playbook": self.live.name, "finalist": self._id(finalist)}
        report |= asdict(decision) | {"p": decision.on_score.p, "figures": figures}
        text = self.run.scrub(json.dumps(report, indent=2))
        write_atomic(self.run.workspace.logs / self.run.state.run / "improve.json", text + "\n")

    def _is_scripted(self, text: str) -> bool:
        if self.live.kind != "workflow":
            return False
        book = playbooks.parse_playbook(text, name=self.live.path.stem)
        return playbooks.needs_no_model(book) and not book.workflow

    def _veto(self, text: str) -> str:
        reason = veto(self.subject, text, self.bench.cases, self.cases_path)
        if reason and text != self.subject.text:
            self._report(text, "vetoed", reason)
        return reason

    def _report(
        self,
        text: str,
        fate: str,
        note: str = "",
        scores: dict[str, float] | None = None,
        against: str = "",
    ) -> None:
        run, other = self.run, against and self._id(against)
        self.archive.note(self._id(text), run.state.run, fate, run.scrub(note), scores, other)

    def _pool(self) -> list[str]:
        return [self._text(variant) for variant in self._stored(POOL)]

    def _id(self, text: str) -> str:
        return variant_id(self.live.name, text)

    def _text(self, variant: str) -> str:
        return self.archive.find(variant).text

    def _store(self, store: Store[T], value: T) -> None:
        self.run.emit(store.set(value), sync=True)

    def _stored(self, store: Store[T]) -> T:
        value = store.get(self.run.state)
        assert value is not None
        return value
