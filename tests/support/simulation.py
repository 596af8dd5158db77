"""Whole searches in which each text's true pass rates are known, and trials are coin tosses."""

import random
from functools import cache

from mdos.api import models
from mdos_plugins.improve import promotion
from mdos_plugins.improve.evals import Case, TrialResult
from mdos_plugins.improve.search import Search, deal


@cache
def split_of(number):
    return deal([Case(f"case {n}", f"task {n}") for n in range(number)], {}, 6)


@cache
def result(passed, tokens=100):
    return TrialResult("", passed, float(passed), usage=models.Usage(input=tokens))


def simulate(seed, gain, cases=100, tokens=100, uneven=False, use=1):
    """The finalist of one search, if it had one, and whether that won.

    Every variant's pass rate is `gain` above the incumbent's on average, and its trials cost about
    `tokens` against 100. Cases run from hopeless to easy. An `uneven` variant is better on some
    cases and worse on others, so that its trials of one case agree.
    """
    dice, split, chances, tried = random.Random(seed), split_of(cases), {}, {}

    def chance(name, text):
        if (name, text) not in chances:
            if text == "incumbent" or uneven:
                base = dice.betavariate(0.7, 0.7) * (1 - abs(gain)) - min(0, gain)
            else:
                base = chance(name, "incumbent")
            chances[name, text] = base + (0 if text == "incumbent" else gain)
        return chances[name, text]

    def trial(wanted):
        key = wanted.case.name, wanted.text, wanted.attempt
        if key not in tried:
            cost = (100 if wanted.text == "incumbent" else tokens) * (0.5 + dice.random())
            tried[key] = result(dice.random() < chance(*key[:2]), int(cost))
        return tried[key]

    search = Search("incumbent", split, lambda wanted: [*map(trial, wanted)], lambda *_: None)
    pool = search.evolve([], lambda number, *_: f"variant {number}", 8, 3, str(seed))
    finalist = search.select(pool, 1)
    if finalist and search.is_worth_testing(finalist, use, promotion.MARGIN):
        return finalist, search.test(finalist, promotion.TRIALS, use, promotion.MARGIN).won
    return finalist, False


def offers(runs=1000, **world):
    """The shares of searches that had a finalist, and that ended in an offer."""
    endings = [simulate(seed, **world) for seed in range(runs)]
    return tuple(sum(map(bool, column)) / runs for column in zip(*endings, strict=True))
