"""The second example: a case with other data, which must tell new work from yesterday's."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mdos.api import (
    Block,
    Run,
    UsageError,
    common,
    markdown,
    one_line,
    snapshots,
    wording,
)
from mdos_plugins.improve.evals.cases import Case, parse_cases
from mdos_plugins.learn.asking import Unusable
from mdos_plugins.learn.copies import Copy, copy_of
from mdos_plugins.learn.material import starting_files
from mdos_plugins.learn.recording import Recording

_KINDS = ("inputs", "sh setup", "sh check")


class NoExample(Exception):
    """Its writer found that the task has no single right result."""


def read_example(run: Run, recording: Recording, reply: str, inputs: Mapping[str, str]) -> str:
    """The reply as a section of a file of cases. Raises Unusable or NoExample."""
    try:
        text = _section(run, recording, recording.relative(reply))
        case = as_case(text)
    except UsageError as error:
        raise Unusable(f"the example can't be read: {error.problem}") from error
    if recording.has_secret(text):
        raise Unusable("the example holds a secret")
    for name, value in inputs.items():
        if case.inputs.get(name, value) == value:
            raise Unusable(f"the example must give the input `{name}` another value")
    for name in case.inputs:
        if name not in inputs:
            raise Unusable(f"the example gives `{name}`, which is not an input")
    with set_up(run, recording, case) as copy:
        if copy.passes(case.checks):
            raise Unusable("the example's checks pass with no work")
        copy.put(recording.result)
        if copy.passes(case.checks):
            raise Unusable("the example's checks pass with the first run's result")
    return text


def as_case(section: str) -> Case:
    return parse_cases(section, "the example")[0]


@contextmanager
def set_up(run: Run, recording: Recording, case: Case) -> Iterator[Copy]:
    with copy_of(run, recording, case.inputs, empty=True) as copy:
        if failure := copy.failure(Block("run", text) for text in case.setup):
            raise Unusable(f"the example's setup fails: {failure}")
        yield copy


def _section(run: Run, recording: Recording, reply: str) -> str:
    """Only the reply's blocks are taken, so its words can't hint at the answer in a trial."""
    fences = markdown.Document(reply).fences.values()
    if reply.strip() and not fences:
        raise NoExample(one_line(reply, 200).rstrip("."))
    objective = wording.objective(recording.state)
    parts = [f"## {common.prose(objective, 60)} ({run.state.run})", common.prose(objective)]
    for fence in fences:
        if fence.info.strip() == "keep":
            parts.append(common.fenced(_kept(run, recording, fence.code), "sh setup"))
    for fence in fences:
        kind = " ".join(fence.info.replace("bash", "sh").split())
        if kind in _KINDS and fence.code.strip():
            parts.append(common.fenced([fence.code], kind))
    return "\n\n".join(parts) + "\n"


def _kept(run: Run, recording: Recording, paths: str) -> list[str]:
    """Commands that write these files of the project's, so that the case stands alone."""
    files, commands = starting_files(run, recording), []
    for line in filter(str.strip, paths.splitlines()):
        path = posixpath.normpath(line.strip())
        entry = files.get(path)
        data = run.files.store.read(entry)
        if not entry or data is None or b"\0" in data:
            raise Unusable(f"`keep` names {path}, which is not one of the project's text files")
        name = shlex.quote(f"./{path}")
        if folder := posixpath.dirname(path):
            commands.append(f"mkdir -p {shlex.quote(f'./{folder}')}")
        commands.append(f"printf %s {shlex.quote(data.decode(errors='replace'))} > {name}")
        if snapshots.mode_of(entry) & 0o100:
            commands.append(f"chmod +x {name}")
    return commands
