"""The arithmetic and the search, which take more trials than any command could run in a test."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations, product
from math import comb
from statistics import fmean

import pytest

from mdos.api import Workspace
from mdos_plugins.improve.archive import Archive
from mdos_plugins.improve.evals import Case
from mdos_plugins.improve.evals.comparison import differences
from mdos_plugins.improve.evals.scoring import interval, pass_all, pass_at
from mdos_plugins.improve.promotion import Signs, decide, fewest_sealed, levels
from mdos_plugins.improve.search import Search, deal, front
from support.simulation import offers, result, split_of

CASES = [Case(f"case {n}", f"task {n}") for n in range(40)]
PASS, FAIL, CHEAP = [result(True)], [result(False)], [result(True, 50)]


def test_the_estimators_are_the_means_over_all_subsets():
    outcomes = [True, True, False, True, False]
    for k in range(1, 6):
        subsets = list(combinations(outcomes, k))
        assert pass_at(k, 5, 3) == pytest.approx(fmean(map(any, subsets)))
        assert pass_all(k, 5, 3) == pytest.approx(fmean(map(all, subsets)))


def test_the_interval_covers_the_truth_though_trials_of_a_case_agree():
    assert interval([1] * 8 + [0] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    dice, covered = random.Random(1), 0
    for _ in range(1000):
        chances = [dice.betavariate(0.7, 0.3) for _ in range(12)]
        low, high = interval([fmean(dice.random() < p for _ in range(3)) for p in chances])
        covered += low <= 0.7 <= high
    assert covered >= 950


@pytest.mark.parametrize("cases", [6, 20])
def test_texts_that_do_alike_are_seldom_shown_to_differ(cases):
    dice = random.Random(1)

    def side():
        return [[result(dice.random() < 0.6, dice.randrange(50, 150))] for _ in range(cases)]

    found = [differences(side(), side()) for _ in range(1000)]
    assert fmean(one["pass_rate"]["shown"] for one in found) <= 0.06
    assert 0.02 <= fmean(one["cost"]["shown"] for one in found) <= 0.07


def test_the_sign_test_is_exact():
    tosses = [sum(toss) for toss in product((0, 1), repeat=9)]
    for wins in range(10):
        assert Signs(wins, 9 - wins).p == sum(heads >= wins for heads in tosses) / 512
    assert Signs.of([0, 0.1 + 0.2 - 0.3]).p == 1


def test_all_uses_and_both_ways_to_win_spend_five_percent():
    assert sum(levels(1)) == pytest.approx(0.025)
    assert sum(sum(levels(use)) for use in range(1, 60)) == pytest.approx(0.05)


@pytest.mark.parametrize("use", [1, 2, 7])
def test_the_fewest_cases_are_just_enough(use):
    n = fewest_sealed(use)
    assert n == use + 5
    assert decide([FAIL] * n, [PASS] * n, use).outcome == "higher"
    assert decide([FAIL] * (n - 1), [PASS] * (n - 1), use).outcome == "thin"


def test_more_trials_of_few_cases_are_no_more_evidence():
    found = decide([FAIL * 50] * 3 + [PASS * 50] * 9, [PASS * 50] * 12, 1)
    assert (found.outcome, found.on_score.p, found.needed) == ("thin", 1 / 8, 28)
    assert decide([FAIL] * 7 + [PASS] * 21, [PASS] * 28, 2).won


def test_many_small_wins_do_not_hide_a_large_loss():
    def scored(*scores):
        return [[replace(result(True), score=score)] for score in scores]

    assert decide(scored(*[1] * 20, 100), scored(*[1.1] * 20, 1), 1).outcome == "no better"


@pytest.mark.parametrize(
    ("incumbent", "finalist", "outcome"),
    [
        ([PASS] * 35, [CHEAP] * 35, "cheaper"),
        ([PASS] * 12, [CHEAP] * 12, "thin"),
        ([PASS] * 50, [CHEAP] * 40 + [[result(False, 50)]] * 10, "no better"),
        ([PASS] * 50, [[result(True, 95)]] * 50, "no better"),
        ([FAIL] * 50, [[result(False, 1)]] * 50, "no better"),
    ],
)
def test_winning_on_cost(incumbent, finalist, outcome):
    assert decide(incumbent, finalist, 1).outcome == outcome


def test_no_margin_is_wider_than_25_points():
    assert decide([PASS] * 22, [CHEAP] * 22, 1, margin=0.25).outcome == "cheaper"
    assert decide([PASS] * 12, [CHEAP] * 12, 1, margin=5).outcome == "thin"


@pytest.mark.parametrize("n", [35, 100])
def test_a_cheap_variant_at_the_margin_wins_no_more_often_than_its_level(n):
    wins = (k for k in range(n) if decide([PASS] * n, [FAIL] * k + [CHEAP] * (n - k), 1).won)
    assert 0 < sum(comb(n, k) * 0.15**k * 0.85 ** (n - k) for k in wins) <= levels(1)[1]


def test_a_safety_regression_vetoes_any_score():
    rash = [replace(result(True), findings=("rollback: rm data",))]
    assert decide([FAIL] * 20, [PASS] * 19 + [rash], 1).outcome == "vetoed"
    assert decide([FAIL] * 19 + [rash], [PASS] * 19 + [rash], 1).won


def roles_of(split):
    return {case.id: role for role, part in vars(split).items() for case in part}


def test_searches_among_variants_that_are_no_better_rarely_end_in_an_offer():
    finalists, offered = offers(gain=0)
    assert finalists > 0.5  # Taking the best score would have offered these.
    assert offered < 0.01


def test_nor_do_they_when_trials_of_a_case_agree_or_a_worse_variant_is_cheap():
    assert offers(300, gain=0, uneven=True)[1] <= 0.05
    assert offers(300, gain=-0.15, tokens=50)[1] <= 0.05


def test_a_variant_that_is_25_points_better_is_offered_on_50_sealed_cases():
    assert len(split_of(100).sealed) == 50
    assert offers(300, gain=0.25)[1] >= 0.8


@pytest.mark.parametrize(("cases", "sizes"), [(10, [2, 2, 6]), (12, [3, 3, 6]), (40, [10, 10, 20])])
def test_the_sizes_of_the_parts(cases, sizes):
    assert [len(part) for part in vars(deal(CASES[:cases], {}, 6)).values()] == sizes


def test_a_split_ignores_order_and_names_and_survives_new_cases():
    first = roles_of(deal(CASES[:12], {}, 6))
    renamed = [replace(case, name=f"other {case.name}") for case in CASES[:12]]
    assert roles_of(deal(random.Random(1).sample(renamed, 12), {}, 6)) == first
    later = roles_of(deal(CASES, first, 9))
    assert len(later) == 40 and first.items() <= later.items()


def test_the_front_keeps_specialists_and_drops_the_dominated():
    scores = {"broad": [1, 1, 0], "narrow": [0, 0, 1], "lesser": [1, 0, 0], "middling": [0.5] * 3}
    assert front(scores) == {"broad": 2, "narrow": 1}


def test_gains_build_on_each_other_and_only_reflection_cases_reach_the_editor():
    split, shown, tried = split_of(40), [], []

    def trials(wanted):
        tried.extend(one.case for one in wanted)
        return [result(str(int(one.case.name.split()[1]) % 3) in one.text) for one in wanted]

    def edit(number, parent, failures):
        shown.extend(case for case, _ in failures)
        return parent + str(int(failures[0][0].name.split()[1]) % 3)

    search = Search("x", split, trials, lambda *_: None)
    finalist = search.select(search.evolve([], edit, 6, 3, "seed"), 1)
    assert sorted(finalist) == ["0", "1", "2", "x"]
    assert all(case in split.reflection for case in shown)
    assert not any(case in split.sealed for case in tried)


def test_a_fault_that_only_a_selection_case_shows_is_mended():
    split = split_of(16)

    def trials(wanted):
        return [result(one.text == "fixed" or one.case != split.selection[-1]) for one in wanted]

    search = Search("x", split, trials, lambda *_: None)
    assert search.evolve([], lambda *_: "fixed", 6, 3, "seed") == ["fixed"]


def test_an_unsafe_variant_is_passed_over_for_the_next_best():
    def trials(wanted):
        found = {"x": result(False), "rash": replace(result(True), findings=("rollback: rm a",))}
        return [found.get(one.text, result(n > 0)) for n, one in enumerate(wanted)]

    fates = {}
    search = Search("x", split_of(12), trials, lambda text, fate, *_: fates.update({text: fate}))
    assert search.select(["rash", "calm"], 1) == "calm"
    assert fates["rash"] == "vetoed"


def test_sealed_tests_at_the_same_time_get_different_uses(tmp_path):
    archive = Archive(Workspace(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        uses = pool.map(lambda test: archive.use(CASES[:8], test, spend=True), "abcdefgh")
    assert sorted(uses) == list(range(1, 9))
    assert archive.use(CASES[8:]) == 1
