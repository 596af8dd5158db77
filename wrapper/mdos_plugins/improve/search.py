"""The search for a better text: a pure procedure over the trials and edits that it is handed.

Given the same seed, trials and edits, it takes the same path, which is how a run resumes. Parents
are drawn as in GEPA (Agrawal et al., 2025), from the texts that are best on some case.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from mdos_plugins.improve import promotion
from mdos_plugins.improve.evals import Case, Results, TrialResult, Wanted, meet
from mdos_plugins.improve.evals.scoring import costs, mean_score
from mdos_plugins.improve.promotion import Decision, Signs

ROLES = ("reflection", "selection", "sealed")
FEWEST_OPEN = 2
"""The fewest cases for reflection, and for selection."""

Failures = Sequence[tuple[Case, TrialResult]]
Edit = Callable[[int, str, Failures], str | None]
"""From a round's number, a parent and its failed trials to a text that is fit to try, if any."""


@dataclass(frozen=True)
class Split:
    reflection: Sequence[Case]
    selection: Sequence[Case]
    sealed: Sequence[Case]

    @property
    def open(self) -> list[Case]:
        return [*self.reflection, *self.selection]


def deal(cases: Sequence[Case], roles: Mapping[str, str], fewest_sealed: int) -> Split:
    """Cases keep the `roles` that they have, by id. New ones fill up each part, in order of id.

    Half are sealed, or more if that is too few. The order and the names of the cases play no part.
    """
    ordered = sorted(cases, key=lambda case: case.id)
    parts = {role: [c for c in ordered if roles.get(c.id) == role] for role in ROLES}
    new = [case for case in ordered if case.id not in roles]
    open_cases = len(cases) - max(fewest_sealed, (len(cases) + 1) // 2)
    wanted = [("sealed", fewest_sealed), ("selection", FEWEST_OPEN), ("reflection", FEWEST_OPEN)]
    wanted += [("sealed", len(cases) - open_cases), ("selection", open_cases // 2)]
    sizes, left = {role: len(part) for role, part in parts.items()}, len(new)
    for role, size in [*wanted, ("reflection", len(cases))]:
        more = min(left, max(0, size - sizes[role]))
        sizes[role], left = sizes[role] + more, left - more
    for role, part in parts.items():
        more = sizes[role] - len(part)
        parts[role], new = part + new[:more], new[more:]
    return Split(**parts)


def front(scores: Mapping[str, Sequence[float]]) -> dict[str, int]:
    """The texts that no other dominates and that are best on some case, each with on how many."""
    best = [max(column) for column in zip(*scores.values(), strict=True)]

    def dominated(own: Sequence[float]) -> bool:
        others = (other for other in scores.values() if other != own)
        return any(all(a >= b for a, b in zip(other, own, strict=True)) for other in others)

    return {
        text: tops
        for text, own in scores.items()
        if (tops := sum(a == b for a, b in zip(own, best, strict=True))) and not dominated(own)
    }


def _batches(cases: Sequence[Case], size: int) -> list[Sequence[Case]]:
    return [cases[start : start + size] for start in range(0, len(cases), size)]


@dataclass(frozen=True)
class Search:
    """`trials` must give the same result whenever it is asked for the same trial.

    `report` is told a text's fate, why, and its scores.
    """

    incumbent: str
    split: Split
    trials: Callable[[Sequence[Wanted]], list[TrialResult]]
    report: Callable[[str, str, str, dict[str, float]], None]

    def evolve(
        self, pool: Sequence[str], edit: Edit, rounds: int, batch: int, seed: str
    ) -> list[str]:
        """The `pool` of variants, with each new one that beat its parent where that had failed."""
        dice = random.Random(seed)
        scores = {text: self._selection_scores(text) for text in (self.incumbent, *pool)}
        for number in range(1, rounds + 1):
            parents = front(scores)
            parent = dice.choices(list(parents), list(parents.values()))[0]
            failures = self._failures(parent, batch, dice)
            child = edit(number, parent, failures) if failures else None
            if child is None or child in scores:
                continue
            score = mean_score(self.trials([Wanted(case, child) for case, _ in failures]))
            if score > mean_score([result for _, result in failures]):
                scores[child] = self._selection_scores(child)
                self.report(child, "kept", "", {"reflection": score})
            else:
                why = "it did no better where its parent had failed"
                self.report(child, "dropped", why, {"reflection": score})
        return list(scores)[1:]

    def select(self, pool: Sequence[str], repeats: int) -> str | None:
        """The best variant on the selection cases, if it is ahead of the incumbent there."""
        texts = [self.incumbent, *pool]
        results = [self._by_case(text, self.split.selection, repeats) for text in texts]
        scores = [round(fmean(map(mean_score, result)), 12) for result in results]
        spent = [sum(by_case) for by_case in costs(*results)[1]]
        spent[0] *= 1 - promotion.SAVING
        vetoes = [promotion.regression(results[0], result) for result in results]
        safe = [n for n, veto in enumerate(vetoes) if not veto]
        best = max(safe, key=lambda n: (scores[n], -spent[n]))
        for n, text in enumerate(texts):
            fate = "vetoed" if vetoes[n] else "finalist" if n == best else "outscored"
            self.report(text, fate if n else "compared", vetoes[n], {"selection": scores[n]})
        return texts[best] if best else None

    def lead(self, text: str) -> Signs:
        """How it fares against the incumbent on all the cases that are not sealed."""
        old, new = meet(self.trials, (self.incumbent, text), self.split.open, 1)
        return Signs.of([mean_score(b) - mean_score(a) for a, b in zip(old, new, strict=True)])

    def is_worth_testing(self, finalist: str, use: int, margin: float) -> bool:
        """False if, at the rate of its wins so far, the sealed cases are too few to show them."""
        sealed, seen = len(self.split.sealed), len(self.split.open)
        if not seen or promotion.can_win_on_cost(sealed, use, margin):
            return True
        return self.lead(finalist).wins / seen * sealed >= promotion.fewest_sealed(use)

    def test(self, finalist: str, repeats: int, use: int, margin: float) -> Decision:
        """Both texts on the sealed cases. To stop early can cost a win, and never gives one."""
        texts, cases = (self.incumbent, finalist), self.split.sealed
        old, new = meet(self.trials, texts, cases, 1)
        first = promotion.decide(old, new, use, margin)
        if repeats > 1 and not promotion.could_win(first, old, new, [c.is_scored for c in cases]):
            return replace(first, stopped=True)
        old, new = meet(self.trials, texts, cases, repeats)
        return promotion.decide(old, new, use, margin)

    def _failures(self, parent: str, batch: int, dice: random.Random) -> Failures:
        """From the first batch that has any. A case with its own score can always do better.

        A rare fault may show in no reflection case, so the selection cases come after those.
        """
        cases = dice.sample(self.split.reflection, len(self.split.reflection))
        for some in (*_batches(cases, batch), *_batches(self.split.selection, batch)):
            tried = zip(some, self.trials([Wanted(case, parent) for case in some]), strict=True)
            if failures := [(c, got) for c, got in tried if c.is_scored or not got.passed]:
                return failures
        return []

    def _selection_scores(self, text: str) -> list[float]:
        return list(map(mean_score, self._by_case(text, self.split.selection, 1)))

    def _by_case(self, text: str, cases: Sequence[Case], repeats: int) -> Results:
        results = self.trials([Wanted(case, text, n) for case in cases for n in range(repeats)])
        return [results[start : start + repeats] for start in range(0, len(results), repeats)]
