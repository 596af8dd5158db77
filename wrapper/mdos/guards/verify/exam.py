"""The exam: which work gets one, which of the examiner's files count, and what their runs show."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mdos.core.journal import Change, Report, content_of, in_git, is_file, mode_of
from mdos.guards.verify.comparing import failing
from mdos.guards.verify.pins import Read, is_code, is_generated, is_test

_MORE_CODE = re.compile(r"\.(h|hpp|cxx|m|mm|vue|svelte|sql|pl|pm|[rR]|jl|hs|ml|erl|clj|zig|pyx)$")


@dataclass
class Marks:
    """The exam's tests on the new code. `turned` are those of the passed that fail on the old."""

    passed: int = 0
    failed: set[str] = field(default_factory=set)
    turned: set[str] = field(default_factory=set)
    flaky: set[str] = field(default_factory=set)
    unloaded: set[str] = field(default_factory=set)


def changes_code(changes: Iterable[Change]) -> bool:
    """Documents, settings and lock files are not code."""
    return any(is_code(c.path) or _MORE_CODE.search(c.path) or _is_program(c) for c in changes)


def _is_program(change: Change) -> bool:
    if os.path.splitext(change.path)[1] or not (change.after and content_of(change.after)):
        return False
    return bool(mode_of(change.after) & 0o100)


def sort_files(changes: Iterable[Change], read: Read) -> tuple[list[Change], list[str]]:
    """The test files that the examiner added or added to, and the paths of its other changes."""
    tests, others = [], []
    for change in changes:
        if change.before == change.after or in_git(change.path) or is_generated(change.path):
            continue
        if content_of(change.after) and is_test(change.path) and _only_adds(change, read):
            tests.append(change)
        elif is_file(change.before) or is_file(change.after):
            others.append(change.path)
    return tests, others


def _only_adds(change: Change, read: Read) -> bool:
    """Whether every line that the file had is still there, in order."""
    if change.before is None:
        return True
    old, new = read(change.before), iter((read(change.after) or b"").splitlines())
    return old is not None and all(line in new for line in old.splitlines())


def own_failures(with_exam: Report, plain: Report) -> set[str]:
    """What fails in a run with the exam, and is not one of the tests of the run without it."""
    return failing(with_exam) - plain.tests.keys()


def own_passes(with_exam: Report, plain: Report) -> int:
    if plain.whole and _names_all_it_ran(with_exam):
        return len(with_exam.named("pass") - plain.tests.keys())
    return max(0, with_exam.passed - plain.passed)


def stopped_short(report: Report) -> bool:
    """Whether some tests were never reached, as after a panic in Go."""
    return bool(report.cut) or (not report.whole and _names_all_it_ran(report))


def _names_all_it_ran(report: Report) -> bool:
    return len(report.tests) >= report.passed + report.failed + report.skipped


def test_named(name: str, tests: Sequence[str]) -> str | None:
    """The one test that has this id, or an id that ends in these words."""
    name = name.strip()
    if name in tests:
        return name
    found = [test for test in tests if re.search(rf"\W{re.escape(name)}$", test)]
    return found[0] if name and len(found) == 1 else None


def is_quoted(quote: str, task: str) -> bool:
    """Whether the task holds these whole words, however its lines are broken."""
    words = r"\s+".join(map(re.escape, quote.split()))
    return any(map(str.isalnum, quote)) and bool(re.search(rf"(?<!\w){words}(?!\w)", task))
