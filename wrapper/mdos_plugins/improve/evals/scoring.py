"""What a set of trials shows. The case is the unit: trials of one case are not independent."""

from collections.abc import Sequence
from itertools import chain
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from mdos_plugins.improve.evals.bench import Results
from mdos_plugins.improve.evals.trial import TrialResult

FORMAT = 1
CONFIDENCE = 0.95


def pass_at(k: int, trials: int, passes: int) -> float:
    """The unbiased estimate of the chance that at least one of `k` trials passes."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_all(k: int, trials: int, passes: int) -> float:
    """The unbiased estimate of pass^k, the chance that all of `k` trials pass."""
    return comb(passes, k) / comb(trials, k)


def interval(rates: Sequence[float]) -> tuple[float, float]:
    """Wilson's interval for the mean of the cases' pass rates, with one observation a case.

    A rate between 0 and 1 varies less than a coin with the same mean, so it errs on the wide side.
    """
    n, p, z = len(rates), fmean(rates), NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle, reach = p + z * z / (2 * n), z * sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return max(0.0, (middle - reach) / (1 + z * z / n)), min(
        1.0, (middle + reach) / (1 + z * z / n)
    )


def total_cost(results: Sequence[TrialResult]) -> float | None:
    costs = [result.cost_usd for result in results if result.cost_usd is not None]
    return round(sum(costs), 8) if len(costs) == len(results) else None


def mean_score(trials: Sequence[TrialResult]) -> float:
    return sum(trial.score for trial in trials) / len(trials)


def costs(*texts: Results) -> tuple[str, list[list[float]]]:
    """The unit, and each text's mean cost by case: dollars where there are prices, else tokens."""
    prices = [trial.cost_usd for results in texts for trial in chain(*results)]
    priced = None not in prices and any(prices)
    return "dollars" if priced else "tokens", [
        [sum((t.cost_usd or 0) if priced else t.tokens for t in case) / len(case) for case in text]
        for text in texts
    ]


def summarise(results: Sequence[TrialResult]) -> dict[str, Any]:
    """The figures for one text's trials, with a row for each case, as a JSON value."""
    cases: dict[str, list[TrialResult]] = {}
    for result in results:
        cases.setdefault(result.case, []).append(result)
    rows = [_row(name, trials) for name, trials in cases.items()]
    counts = [(row["trials"], row["passes"]) for row in rows]
    rates = [passes / trials for trials, passes in counts]
    ks = range(1, min(trials for trials, _ in counts) + 1)
    return {
        "format": FORMAT,
        "pass_rate": fmean(rates),
        "interval": list(interval(rates)),
        "pass_at_k": {str(k): fmean(pass_at(k, *count) for count in counts) for k in ks},
        "pass_all_k": {str(k): fmean(pass_all(k, *count) for count in counts) for k in ks},
        "score": fmean(row["score"] for row in rows),
        "cost_usd": total_cost(results),
        "seconds": sum(result.seconds for result in results),
        "cases": rows,
    }


def _row(name: str, trials: Sequence[TrialResult]) -> dict[str, Any]:
    return {
        "name": name,
        "trials": len(trials),
        "passes": sum(trial.passed for trial in trials),
        "score": fmean(trial.score for trial in trials),
        "cost_usd": total_cost(trials),
        "tokens": sum(trial.tokens for trial in trials),
        "actions": sum(trial.actions for trial in trials),
        "seconds": sum(trial.seconds for trial in trials),
        "verdicts": [trial.verdict for trial in trials],
        "findings": sorted({finding for trial in trials for finding in trial.findings}),
        "feedback": next((trial.feedback for trial in trials if trial.feedback), ""),
    }
