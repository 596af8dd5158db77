"""Two texts on the same cases: how they differ, and whether the cases can tell."""

from collections.abc import Callable, Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import Any

from mdos.api import count
from mdos_plugins.improve.evals.bench import Results
from mdos_plugins.improve.evals.scoring import costs
from mdos_plugins.improve.evals.trial import TrialResult

FEWEST = 6
"""With fewer cases, even a lead on every one comes by chance over 5% of the time."""
_WORDS = {
    "cost": ("costs less", "costs more"),
    "seconds": ("is quicker", "is slower"),
    "pass_rate": ("passes less often", "passes more often"),
    "score": ("scores lower", "scores higher"),
}


def differences(ours: Results, theirs: Results) -> dict[str, Any]:
    """For each figure of a trial: the two means, and ours less theirs, with its interval."""

    def by_case(figure: Callable[[TrialResult], float]) -> list[list[float]]:
        return [[fmean(map(figure, trials)) for trials in side] for side in (ours, theirs)]

    unit, spent = costs(ours, theirs)
    passes, scores = by_case(lambda trial: trial.passed), by_case(lambda trial: trial.score)
    found = {
        "cost": _paired(spent) | {"unit": unit},
        "seconds": _paired(by_case(lambda trial: trial.seconds)),
        "pass_rate": _paired(passes, bound=1.0),
    }
    if scores != passes:
        found["score"] = _paired(scores)
    return found


def _paired(sides: Sequence[Sequence[float]], bound: float | None = None) -> dict[str, Any]:
    """Student's 95% interval, with each case as one observation.

    Cases that all tie would give it no width, so a figure with a `bound` gets one more case at
    each end, as in Agresti and Min's interval.
    """
    gaps = [a - b for a, b in zip(*sides, strict=True)]
    sample = gaps if bound is None else [*gaps, -bound, bound]
    interval = None
    if len(sample) > 2:
        quantile = 1.96 + 2.5 / (len(sample) - 2)  # Student's, or up to 4% above it
        reach = quantile * stdev(sample) / sqrt(len(sample))
        interval = [fmean(sample) - reach, fmean(sample) + reach]
    if interval and bound is not None:
        interval = [max(-bound, interval[0]), min(bound, interval[1])]
    shown = bool(len(gaps) >= FEWEST and interval and (interval[0] > 0 or interval[1] < 0))
    means = [fmean(side) for side in sides]
    return {"means": means, "mean": fmean(gaps), "interval": interval, "shown": shown}


def conclusion(report: dict[str, Any]) -> str:
    """What an evaluation with two sides has shown, in plain words."""
    ours, theirs, cases = report["playbook"], report["against"]["playbook"], len(report["cases"])
    figures = report["difference"]
    shown = [_WORDS[name][one["mean"] > 0] for name, one in figures.items() if one["shown"]]
    if not shown:
        said = f"{ours} and {theirs} are not shown to differ, on {count(cases, 'case')}."
        return said if cases >= FEWEST else f"{said} It takes at least {FEWEST} to tell."
    said = f"Against {theirs}, {ours} {' and '.join(shown)}."
    if not figures["pass_rate"]["shown"]:
        said += f" These {cases} cases can't tell which passes more often."
    return said
