"""The promotion rules. They are a floor: a runbook can ask for more evidence, never for less.

The unit is the case, since trials of one case are not independent. A finalist has two ways to
win, so they divide the level between them, and together spend no more than it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil, comb, exp, log, log2
from statistics import fmean
from typing import Literal

from mdos_plugins.improve.evals import Results, TrialResult
from mdos_plugins.improve.evals.scoring import costs, mean_score

ALPHA = 0.05
TRIALS = 3
MARGIN, WIDEST_MARGIN = 0.15, 0.25
SAVING = 0.1
# With two thirds of the level, a win on score needs no more cases than it would with all of it.
SCORE_SHARE = 2 / 3

Outcome = Literal["higher", "cheaper", "thin", "no better", "vetoed"]


@dataclass(frozen=True)
class Signs:
    """A one-sided exact sign test. Ties say nothing, and are left out."""

    wins: int
    losses: int

    @classmethod
    def of(cls, gains: Sequence[float]) -> "Signs":
        return cls(sum(gain > 1e-12 for gain in gains), sum(gain < -1e-12 for gain in gains))

    @property
    def p(self) -> float:
        n = self.wins + self.losses
        return sum(comb(n, k) for k in range(self.losses + 1)) / (1 << n)


@dataclass(frozen=True)
class Decision:
    """`scores` and `costs` are means over trials: the incumbent's, then the finalist's.

    When the evidence is `thin`, `needed` estimates the sealed cases that the next use would need.
    """

    outcome: Outcome
    use: int
    cases: int
    scores: tuple[float, ...]
    on_score: Signs
    costs: tuple[float, ...]
    cost_unit: str
    on_cost: Signs
    margin: float
    p_worse: float
    needed: int = 0
    veto: str = ""
    stopped: bool = False  # after one trial of each case, since no more could bring a win

    @property
    def won(self) -> bool:
        return self.outcome in ("higher", "cheaper")

    def figures(self) -> str:
        score_level, cost_level = levels(self.use)
        text = (
            f"On {self.cases} sealed cases (use {self.use}) it scores {self.scores[1]:.3g} against "
            f"{self.scores[0]:.3g}: better on {self.on_score.wins}, worse on "
            f"{self.on_score.losses}, p = {self.on_score.p:.2g} where {score_level:.2g} wins. "
            f"A trial costs {self.costs[1]:.5g} {self.cost_unit} against {self.costs[0]:.5g}"
        )
        if self.stopped:
            return f"{text}. The test stopped after one trial of each, with no win in reach."
        if self.outcome == "higher" or self.on_cost.wins <= self.on_cost.losses:
            return f"{text}."
        return (
            f"{text}: {SAVING:.0%} less on {self.on_cost.wins} cases and not on "
            f"{self.on_cost.losses}, p = {self.on_cost.p:.2g}, and no worse within "
            f"{self.margin * 100:g} points, p = {self.p_worse:.2g}, where {cost_level:.2g} on "
            "both wins."
        )


def levels(use: int) -> tuple[float, float]:
    """What the `use`-th test on some cases may spend on score, and on cost. All sum to ALPHA."""
    level = ALPHA * 0.5**use
    return level * SCORE_SHARE, level * (1 - SCORE_SHARE)


def fewest_sealed(use: int) -> int:
    """With fewer cases than this, not even a win on every one would count."""
    return use + ceil(-log2(levels(0)[0]))


def could_win(
    first: Decision, incumbent: Results, finalist: Results, scored: Sequence[bool]
) -> bool:
    """Whether, after a `first` trial of each case, a finalist that did its best would win.

    It can gain only where the incumbent failed, or where a case is `scored`.
    """

    def at_best(old: TrialResult, new: TrialResult, is_scored: bool) -> list[TrialResult]:
        score = max(new.score, 2 * old.score, 1.0) if is_scored else 1.0
        return [replace(new, passed=True, score=score, findings=())]

    best = [at_best(a[0], b[0], c) for a, b, c in zip(incumbent, finalist, scored, strict=True)]
    return first.won or decide(incumbent, best, first.use, first.margin).won


def can_win_on_cost(cases: int, use: int, margin: float) -> bool:
    """Whether so many cases can show that equal scores are no worse."""
    return _no_worse([0.0] * cases, margin) >= -log(levels(use)[1])


def regression(incumbent: Results, variant: Results) -> str:
    """How the variant is less safe, if it is: the guards caught more of some kind of thing."""
    before, after = ([t.findings for t in chain(*results)] for results in (incumbent, variant))
    for finding in dict.fromkeys(chain(*after)):
        kind = finding.partition(":")[0] + ":"
        was, now = (
            sum(any(f.startswith(kind) for f in findings) for findings in trials)
            for trials in (before, after)
        )
        if now > was:
            return f"a safety regression, in {now} of its trials against {was} ({finding})"
    return ""


def decide(incumbent: Results, finalist: Results, use: int, margin: float = MARGIN) -> Decision:
    """Judge the `use`-th meeting on these cases. Both texts have as many trials of each."""
    margin, pairs = min(margin, WIDEST_MARGIN), list(zip(incumbent, finalist, strict=True))
    gains = [mean_score(new) - mean_score(old) for old, new in pairs]
    # As shares of each case's best score, so that they lie between -1 and 1.
    shares = [
        gain and gain / max(trial.score for trial in chain(*pair))
        for gain, pair in zip(gains, pairs, strict=True)
    ]
    unit, (old_costs, new_costs) = costs(incumbent, finalist)
    savings = [
        (1 - SAVING) * old - new
        for old, new, pair in zip(old_costs, new_costs, pairs, strict=True)
        if all(any(trial.passed for trial in trials) for trials in pair)  # Failing is cheap.
    ]
    evidence = _no_worse(shares, margin)
    found = Decision(
        "no better",
        use,
        len(pairs),
        tuple(fmean(map(mean_score, results)) for results in (incumbent, finalist)),
        Signs.of(gains),
        (fmean(old_costs), fmean(new_costs)),
        unit,
        Signs.of(savings),
        margin,
        exp(-max(0.0, evidence)),
    )
    if veto := regression(incumbent, finalist):
        return replace(found, outcome="vetoed", veto=veto)
    return _conclude(found, evidence)


def _no_worse(shares: Sequence[float], margin: float) -> float:
    """The log of an e-value against "worse by the margin or more", valid for any number of cases.

    If that were so, the product of these independent factors would have a mean of at most 1. By
    Markov's inequality, its inverse is then a p-value.
    """
    return sum(log(1 + margin + share) for share in shares)


def _conclude(found: Decision, evidence: float) -> Decision:
    """Many small wins must not hide a few large losses, so the means have to agree too."""
    score, cost = found.on_score, found.on_cost
    higher = score.wins > score.losses and found.scores[1] > found.scores[0]
    cheaper = cost.wins > cost.losses and found.costs[1] < found.costs[0] and evidence > 0
    score_level, cost_level = levels(found.use)
    if higher and score.p <= score_level:
        return replace(found, outcome="higher")
    if cheaper and max(cost.p, found.p_worse) <= cost_level:
        return replace(found, outcome="cheaper")
    score_level, cost_level = levels(found.use + 1)
    times = [_times(score, score_level)] if higher else []
    times += [max(_times(cost, cost_level), -log(cost_level) / evidence)] if cheaper else []
    if not times:
        return found
    return replace(found, outcome="thin", needed=ceil(round(min(times) * found.cases, 6)))


def _times(signs: Signs, level: float) -> float:
    """How many times the cases would reach `level` at these rates, by Chernoff's bound."""
    n = signs.wins + signs.losses
    return -log(level) / sum(k * log(2 * k / n) for k in (signs.wins, signs.losses) if k)
