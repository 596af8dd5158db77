"""A model's draft, joined to what the person wrote, and the proof that it reproduces the run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePosixPath

from mdos.api import (
    Block,
    Input,
    Playbook,
    Run,
    Step,
    UsageError,
    common,
    first,
    playbooks,
    render,
    snapshots,
)
from mdos_plugins.learn.asking import Unusable
from mdos_plugins.learn.copies import Copy, copy_of
from mdos_plugins.learn.recording import Files, Recording

_DATES = ("%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%a %b %e", "%d %B %Y")
_TIME = re.compile(r"\d\d:\d\d:\d\d(\.\d+)?")
_JUDGEMENT = "the draft leaves it to a model's judgement"


@dataclass(frozen=True)
class DraftStep:
    """A step whose script is `drafted` has yet to be proven. `why` it has none, if it was open.

    On the run's own data, it `left` these files, and made a `commit` with this subject.
    """

    step: Step
    drafted: bool = False
    why: str = ""
    left: Files = field(default_factory=dict)
    commit: str = ""


@dataclass(frozen=True)
class Draft:
    """`inputs` are those that the draft adds. Its `checks` and `outputs` held on both days."""

    steps: tuple[DraftStep, ...]
    inputs: tuple[Input, ...] = ()
    description: str = ""
    checks: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @property
    def scripts(self) -> list[int]:
        return [index for index, one in enumerate(self.steps) if one.drafted]

    def values(self, recording: Recording) -> dict[str, str]:
        """Each input's value in the run."""
        return {i.name: i.default or "" for i in self.inputs} | recording.inputs


def unscripted(recording: Recording, why: str) -> Draft:
    """The workflow in which a model does all that it did in the run."""
    if recording.is_prose:
        return Draft((DraftStep(Step(render("learn/whole-task")), why=why),))
    steps = [DraftStep(step) for step in recording.playbook.steps]
    for index in recording.open_steps:
        steps[index] = DraftStep(_with_scripts(steps[index].step, ()), why=why)
    return Draft(tuple(steps))


def without_scripts(recording: Recording, draft: Draft, reasons: Mapping[int, str]) -> Draft:
    """The draft with these steps left to a model. A drafter's words may tell the day's answer."""
    steps = list(draft.steps)
    for index, why in reasons.items():
        step = _with_scripts(steps[index].step, ())
        if recording.is_prose:
            files = [common.code(path) for path in steps[index].left if recording.names(path)]
            part = render("learn/files", files=", ".join(first(files, 4)))
            step = Step(part if files else render("learn/rest"))
        steps[index] = replace(steps[index], step=step, drafted=False, why=why)
    draft = replace(draft, steps=tuple(steps))
    if draft.scripts:
        return draft
    if recording.is_prose:
        return unscripted(recording, "; ".join(dict.fromkeys(one.why for one in steps)))
    return replace(draft, inputs=())


def what_needs_a_model(run: Run, recording: Recording) -> dict[int, str]:
    """The open steps in which something happened that no copy can show, and what it was.

    Where the settings let commands reach out unasked, those that did are the ones that fail here.
    """
    found = dict(recording.needs_model)
    has_reach = bool(run.settings.writable or run.settings.network)
    with copy_of(run, recording) as copy:
        for done in recording.actions:
            action = done.action
            if action.actor == "model" and done.outcome.ok:
                block = Block("run", recording.relative(action.label))
                if action.tool == "shell":
                    beyond = copy.reaches_out(block) or (has_reach and bool(copy.failure([block])))
                elif action.tool in ("write", "edit"):
                    beyond = not (done.outcome.changes or done.outcome.touched)
                else:
                    beyond = action.tool not in ("read", "worker")
                if beyond:
                    found[done.step] = "it reached beyond the project"
            if has_reach:
                copy.put({change.path: change.after for change in done.outcome.changes})
    return {step: why for step, why in found.items() if step in recording.open_steps}


def read_draft(run: Run, recording: Recording, reply: str, needs_model: dict[int, str]) -> Draft:
    """Of a reply, only the open steps, new inputs and the description count. Raises Unusable."""
    written = _parse(recording.relative(reply))
    if recording.has_secret(written.text):
        raise Unusable("the draft holds a secret")
    known = {*recording.state.variables, *(i.name for i in recording.playbook.inputs)}
    inputs = tuple(i for i in written.inputs if i.name not in known)
    for declared in inputs:
        if declared.default is None:
            raise Unusable(f"the input `{declared.name}` has no default")
    if recording.is_prose:
        steps = _own_steps(written, needs_model.get(0, ""))
    else:
        steps = _persons_steps(recording, written, needs_model)
    draft = Draft(steps, inputs, written.description)
    if not draft.scripts:
        return without_scripts(recording, draft, {})
    return _reproduced(run, recording, draft)


def _parse(reply: str) -> Playbook:
    start = re.search(r"(?m)^(---|#+ .*)$", reply)
    try:
        written = playbooks.parse_playbook(reply[start.start() if start else 0 :], name="draft")
    except UsageError as error:
        raise Unusable(f"the draft can't be read: {error.problem}") from error
    if not written.steps:
        raise Unusable("the draft has no numbered list under `## Steps`")
    return written


def _own_steps(written: Playbook, needs_model: str) -> tuple[DraftStep, ...]:
    if needs_model and all(step.scripted for step in written.steps):
        raise Unusable(f"part of the task must stay a step with no script, as {needs_model}")
    steps = []
    for step in written.steps:
        if step.blocks != step.of("run"):
            raise Unusable("a step of the draft has a block other than `sh run` or `python run`")
        why = "" if step.blocks else needs_model or _JUDGEMENT
        steps.append(DraftStep(step, bool(step.blocks), why))
    return tuple(steps)


def _persons_steps(
    recording: Recording, written: Playbook, needs_model: dict[int, str]
) -> tuple[DraftStep, ...]:
    own = recording.playbook.steps
    if len(written.steps) != len(own):
        raise Unusable(f"the task has {len(own)} steps, and the draft has {len(written.steps)}")
    steps = [DraftStep(step) for step in own]
    for index in recording.open_steps:
        scripts = () if index in needs_model else written.steps[index].of("run")
        why = "" if scripts else needs_model.get(index, _JUDGEMENT)
        steps[index] = DraftStep(_with_scripts(own[index], scripts), bool(scripts), why)
    return tuple(steps)


def _with_scripts(step: Step, scripts: tuple[Block, ...]) -> Step:
    blocks = (*step.of("when"), *scripts, *step.of("check"), *step.of("undo"))
    return replace(step, blocks=blocks)


def _reproduced(run: Run, recording: Recording, draft: Draft) -> Draft:
    """The draft, with what each step leaves. The record stands in for all but its own scripts."""
    steps = []
    with copy_of(run, recording, draft.values(recording)) as copy:
        start = dict(copy.manifest)
        for index, one in enumerate(draft.steps):
            before, refs = dict(copy.manifest), copy.run.state.moved_refs
            if not one.drafted:
                copy.put(_recorded(recording, draft, index, copy.changed_since(start)))
            elif failure := copy.failure(one.step.of("run")):
                raise Unusable(f"step {index + 1} of the draft fails on the run's data: {failure}")
            commit = copy.last_subject() if copy.run.state.moved_refs != refs else ""
            steps.append(replace(one, left=copy.changed_since(before), commit=commit))
        _require_same_files(copy, recording, copy.changed_since(start))
        if all(one.step.scripted for one in steps):  # A model's step may be the one to commit.
            _require_same_refs(copy, recording)
            _require_checks(copy, recording)
    return replace(draft, steps=tuple(steps))


def _recorded(recording: Recording, draft: Draft, index: int, made: Files) -> Files:
    """What a step left in the run. Where the steps are the draft's own, their words must tell."""
    if not recording.is_prose:
        return recording.left_by(index)
    text, is_last = draft.steps[index].step.text, index == len(draft.steps) - 1
    return {
        path: entry
        for path, entry in recording.result.items()
        if path not in made and (is_last or PurePosixPath(path).name in text)
    }


def _require_same_files(copy: Copy, recording: Recording, made: Files) -> None:
    """The draft may leave out only a new file that the task does not name, such as a helper."""
    wanted = {without_clock(recording, path): path for path in recording.result}
    got = {without_clock(recording, path): path for path in made}
    for name, path in got.items():
        if name not in wanted:
            raise Unusable(f"the draft changes {path}, which the run did not")
        then = _comparable(copy, recording, recording.result[wanted[name]])
        now = _comparable(copy, recording, made[path])
        if then != now:
            diff = snapshots.text_diff(path, then, now)[:2000]
            raise Unusable(f"the draft does not leave {path} as the run did:\n{diff}")
    for name, path in wanted.items():
        if name not in got and (path in recording.start or recording.names(path)):
            raise Unusable(f"the run changed {path}, and the draft does not")


def _require_same_refs(copy: Copy, recording: Recording) -> None:
    moved = recording.moved_by_model & {ref.path for ref in recording.state.moved_refs}
    then = sorted(without_clock(recording, ref) for ref in moved)
    now = sorted(without_clock(recording, ref.path) for ref in copy.run.state.moved_refs)
    if then != now:
        raise Unusable(
            f"in git, the run moved {then or 'nothing'}, and the draft {now or 'nothing'}"
        )


def _require_checks(copy: Copy, recording: Recording) -> None:
    for check in recording.playbook.checks:
        command = recording.relative(check.command)
        block = Block("check", command, needs=check.needs)
        if not copy.reaches_out(block) and (failure := copy.failure([block])):
            raise Unusable(f"after the draft, the check `{command}` fails: {failure}")


def _comparable(copy: Copy, recording: Recording, entry: str | None) -> str:
    """Archives and databases hold dates, so only the second example can judge a binary file."""
    data = copy.run.files.store.read(entry) if snapshots.content_of(entry) else None
    if data is None:
        return entry or "(removed)"
    if b"\0" in data:
        return "(binary)"
    return without_clock(recording, data.decode(errors="backslashreplace"))


def without_clock(recording: Recording, text: str) -> str:
    """The text with no time of day, and with neither the run's date nor today's."""
    for day in (date.fromtimestamp(recording.state.started.at), date.today()):
        for spelling in _DATES:
            text = text.replace(day.strftime(spelling), "DATE")
    return _TIME.sub("TIME", text)
