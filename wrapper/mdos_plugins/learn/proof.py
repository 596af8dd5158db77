"""The proof of a draft on the second example.

The draft must pass it. That shows something of a script only if the example would notice that
script giving yesterday's answer: as a whole, in one file, or in one line.
"""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mdos.api import Block, Run, one_line, snapshots
from mdos_plugins.improve.evals.cases import Case
from mdos_plugins.learn.copies import Copy
from mdos_plugins.learn.draft import Draft, DraftStep, without_clock, without_scripts
from mdos_plugins.learn.example import set_up
from mdos_plugins.learn.recording import Files, Recording

# Fixed lines are taken out in at most this many groups, as each costs a run of the checks.
MOST_GROUPS = 20


class Unproven(Exception):
    def __init__(self, steps: Sequence[int], why: str) -> None:
        self.reasons = dict.fromkeys(steps, one_line(why, 300))


def prove(run: Run, recording: Recording, draft: Draft, case: Case) -> Draft:
    """The draft with only those scripts that the case proves."""
    while draft.scripts:
        try:
            return _proven(run, recording, draft, case)
        except Unproven as unproven:
            draft = without_scripts(recording, draft, unproven.reasons)
    return draft


def _proven(run: Run, recording: Recording, draft: Draft, case: Case) -> Draft:
    with set_up(run, recording, case) as copy:
        start = dict(copy.manifest)
        left = _play(copy, recording, draft)
        checks = _passed_checks(copy, draft, case, left)
        lasting = _lasting_checks(copy, recording, draft)
        for index in draft.scripts:
            for path in left[index]:
                if why := _unnoticed(copy, recording, checks, path, start.get(path)):
                    raise Unproven([index], why)
    for index in draft.scripts:
        with set_up(run, recording, case) as copy:
            try:
                _play(copy, recording, draft, as_yesterday=index)
            except Unproven:
                continue  # A later step missed its work.
            if copy.passes(checks):
                raise Unproven([index], "the second example passes without its script")
    made = (path for index in draft.scripts for path in left[index] if path not in start)
    outputs = (
        glob.escape(path) for path in made if recording.result.get(path) and recording.names(path)
    )
    return replace(draft, checks=lasting, outputs=tuple(dict.fromkeys(outputs)))


def _play(copy: Copy, recording: Recording, draft: Draft, as_yesterday: int = -1) -> list[Files]:
    """Do the steps on the example's data, and return what each left.

    Yesterday's files stand in for a model's step, and for the step `as_yesterday`.
    """
    left = []
    for index, one in enumerate(draft.steps):
        before = dict(copy.manifest)
        if index == as_yesterday or not one.step.scripted:
            copy.put(one.left)
        elif _is_due(copy, one) and (failure := copy.failure(one.step.of("run"))):
            if one.drafted:
                raise Unproven([index], f"its script fails on the second example: {failure}")
            raise Unproven(
                draft.scripts, f"step {index + 1} fails on the second example: {failure}"
            )
        repeats = one.drafted and one.commit and copy.last_subject() == one.commit
        if repeats and not recording.names(one.commit):
            raise Unproven([index], "it would repeat a commit message that the model wrote")
        left.append(copy.changed_since(before))
    return left


def _is_due(copy: Copy, one: DraftStep) -> bool:
    """A person's step that reaches beyond the copy is skipped, and the setup stands in for it."""
    acting = (block for block in one.step.blocks if block.kind in ("run", "agent"))
    if not one.drafted and any(map(copy.reaches_out, acting)):
        return False
    return not copy.failure(block for block in one.step.of("when") if not copy.reaches_out(block))


def _passed_checks(copy: Copy, draft: Draft, case: Case, left: list[Files]) -> list[str]:
    """The case's checks, but for those that fail on a file which a model's step is to write."""
    by_model = [path for one in draft.steps if not one.step.scripted for path in one.left]
    passed = []
    for check in case.checks:
        failure = copy.failure([Block("check", check)])
        if not failure:
            passed.append(check)
        elif not any(path in check for path in by_model):
            named = [index for index in draft.scripts if any(path in check for path in left[index])]
            why = f"its script gives the wrong result on the second example: {failure}"
            raise Unproven(named or draft.scripts, why)
    return passed


def _lasting_checks(copy: Copy, recording: Recording, draft: Draft) -> tuple[str, ...]:
    """The checks that the run's model wrote, if they hold on other data too."""
    if not all(one.step.scripted for one in draft.steps):
        return ()  # Yesterday's files stand in for a step, so yesterday's answer would pass.
    own = (c for c in recording.playbook.checks if c.author == "model" and not c.needs)
    commands = (recording.relative(check.command) for check in own)
    return tuple(command for command in commands if copy.passes([command]))


def _unnoticed(
    copy: Copy, recording: Recording, checks: list[str], path: str, before: str | None
) -> str:
    """What of yesterday's the checks would let pass in a file that both days' work wrote."""
    made, yesterdays = copy.manifest.get(path), recording.result.get(path)
    if not (made and yesterdays):
        return ""
    for why, entry in _spoilt(copy, recording, path, before, made):
        copy.put({path: entry})
        passes = copy.passes(checks)
        copy.put({path: made})
        if passes:
            return why
    return ""


def _spoilt(
    copy: Copy, recording: Recording, path: str, before: str | None, made: str
) -> Iterator[tuple[str, str | None]]:
    """The file as it was yesterday, then without the lines that the script wrote on both days."""
    yesterdays = recording.result[path]
    yield f"the second example passes with the first run's {path}", yesterdays
    lines, old = _lines(copy, made), set(_lines(copy, yesterdays)) - set(_lines(copy, before))
    fixed = [
        line
        for line in dict.fromkeys(lines)
        if line in old and line.strip() and without_clock(recording, line) == line
    ]
    for number in range(min(len(fixed), MOST_GROUPS)):
        group = fixed[number::MOST_GROUPS]
        data = "".join(line for line in lines if line not in group).encode(errors="surrogateescape")
        entry = f"f:{snapshots.mode_of(made):o}:{len(data)}:{copy.run.files.store.put(data)}"
        yield (
            f"it always writes “{group[0].strip()}”, which the second example doesn't ask for",
            entry,
        )


def _lines(copy: Copy, entry: str | None) -> list[str]:
    data = copy.run.files.store.read(entry) if snapshots.content_of(entry) else None
    if data is None or b"\0" in data:
        return []
    return data.decode(errors="surrogateescape").splitlines(keepends=True)
