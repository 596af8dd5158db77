"""Showing runs: progress on stderr, and the ending or a list of runs on stdout."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Protocol

from mdos.cli.view_lines import event_lines
from mdos.cli.view_style import bold, dim, is_terminal, mark, paint, write
from mdos.cli.views import wording
from mdos.core.journal import OUTSIDE, State
from mdos.core.journal import events as ev
from mdos.system.common import Workspace, phrases, program
from mdos.system.common.phrases import first, lines_of, one_line


class View(Protocol):
    @property
    def on_words(self) -> Callable[[str], None] | None:
        """What shows a model's words as they stream, if anything does."""

    def on_event(self, event: ev.Event, state: State) -> None:
        """Show `event`, which `state` already includes."""

    def say(self, text: str) -> None:
        """Show progress that is no event, such as a download or a wait for another run."""


class PlainView:
    """Lines for a pipe or a log. A reader who goes away does not stop the run."""

    on_words = None

    def on_event(self, event: ev.Event, state: State) -> None:
        self._write(event_lines(event, state))

    def say(self, text: str) -> None:
        self._write(lines_of(text))

    def _write(self, lines: list[str]) -> None:
        if lines:
            with suppress(OSError):
                write(sys.stderr, lines)


@contextmanager
def open_view(workspace: Workspace | None = None) -> Iterator[View]:
    """A live view on a terminal, else plain lines. Only the live view imports rich."""
    if not is_terminal(sys.stderr):
        yield PlainView()
        return
    from mdos.cli.view_live import LiveView

    with closing(LiveView(workspace)) as view:
        yield view


def show_result(state: State, workspace: Workspace) -> None:
    """Print how the run ended, or where it stands."""
    result = state.result()
    opening, *rest = lines_of(result.message) or [""]
    verdict = paint(wording.verdict(state).capitalize(), result.status, bold=True)
    lines = [f"{verdict}: {opening}", *_indented(rest)]
    if result.waiting_for == OUTSIDE and state.opened.pid == os.getpid():
        return write(sys.stdout, lines)  # An agent pays for each word of a hand-over.
    sections = {
        "Steps": [] if result.status in ("achieved", "unverified") else _steps(state),
        "The model's account": _account(state.summary),
        "Items" if state.playbook.has_parts else "Rows" if result.rows else "Parts": _parts(state),
        "Checks": _checks(state),
        "Changed tests": first(lines_of(wording.test_diff(state)), 40),
        "Changed": _changed(state),
        "The change": first(lines_of(state.request.diff), 80) if state.request else [],
        "Hints": [one_line(note.text, 600) for note in state.notes if note.kind == "hint"],
        "Next": _next(state) if is_terminal(sys.stdout) else [],
    }
    for title, body in sections.items():
        lines += ["", bold(title), *_indented(body)] if body else []
    receipt = workspace.root / result.receipt
    nearest = min(os.path.relpath(receipt), str(receipt), key=len)
    totals = "; ".join([*wording.bill(state), phrases.duration(state.spending.seconds)])
    lines += ["", *[f"{dim('Branch:')} {one_line(state.branch or '')}"] * bool(state.branch)]
    lines += [f"{dim('Cost:')} {totals}", f"{dim('Receipt:')} {phrases.name(nearest)}"]
    return write(sys.stdout, [""] * is_terminal(sys.stdout) + lines)


def show_runs(states: Iterable[State]) -> None:
    """Print a table with a row for each run, in the order given."""
    rows: list[tuple[str, list[str]]] = [(state.status, _row(state)) for state in states]
    if not rows:
        write(sys.stdout, [f"No runs yet. Start one with `{program()} run TASK`."])
        return
    header = ["RUN", "STATUS", "CHECKS", "COST", "TASK"]
    rows.insert(0, ("", header))
    widths = [max(len(cells[n]) for _, cells in rows) for n in range(len(header) - 1)]
    room = shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths)
    lines = []
    for status, (*cells, task) in rows:
        cells = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        cells[1] = paint(cells[1], status) if status else cells[1]
        cells.append(one_line(task, max(room, 16)) if is_terminal(sys.stdout) else task)
        lines.append("  ".join(cells))
    write(sys.stdout, [dim(lines[0]), *lines[1:]])


def _row(state: State) -> list[str]:
    checks = state.check_results()
    origin = f"[from {one_line(state.started.origin)}] " if state.started.origin else ""
    return [
        one_line(state.run),
        wording.verdict(state),
        f"{sum(check.after == 'pass' for check in checks)}/{len(checks)}" if checks else "-",
        wording.spend(state),
        origin + wording.objective(state),
    ]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _account(summary: str) -> list[str]:
    """Fitted to a terminal, unless it holds code, which must stay whole to be copied."""
    if not (summary and is_terminal(sys.stdout)) or "```" in summary:
        return lines_of(summary)
    from mdos.cli.view_work import wrapped

    return wrapped(summary, shutil.get_terminal_size().columns - 2)


def _steps(state: State) -> list[str]:
    """Where a run of several steps stopped: the current step, with those around it."""
    start, lines = max(0, state.cursor - 5), []
    for index, step in enumerate(state.steps[start:], start):
        status = state.step_status(index)
        title = f"{index + 1}. {one_line(step.title)} {dim(f'({status})')}"
        lines.append(f"{mark(status, sys.stdout)} {title}")
    return (
        first(lines, 12)
        if len(state.steps) > 1 and state.cursor < state.playbook.wind_up_index
        else []
    )


def _parts(state: State) -> list[str]:
    parts, lines = state.parts(), []
    width = max((len(part.name) for part in parts), default=0)
    for part in parts:
        status = paint(part.status.replace("-", " ").ljust(12), part.status)
        cells = f"{status} {one_line(part.name).ljust(width)}  {dim(part.run or '')}"
        lines.append(f"{mark(part.status, sys.stdout)} {cells}")
        lines += [dim(f"    {line}") for line in wording.troubles(part)]
    return lines


def _checks(state: State) -> list[str]:
    checks = sorted(state.check_results(), key=lambda check: check.after == "pass")
    width = max((len(wording.before_and_after(check)) for check in checks), default=0)
    lines = []
    for check in checks:
        results = paint(wording.before_and_after(check).ljust(width), check.after)
        claim = f"{one_line(check.claim or check.command, 160)} {dim(f'({wording.origin(check)})')}"
        lines.append(f"{mark(check.after, sys.stdout)} {results}  {claim}")
        lines += [dim(f"    {a:16}{b:20}{c}") for a, b, c in wording.crosswise(check)]
    return first(lines, 20)


def _next(state: State) -> list[str]:
    commands = wording.next_commands(state)
    width = max((len(command) for command, _ in commands), default=0)
    return [f"{one_line(command).ljust(width)}  {dim(effect)}" for command, effect in commands]


def _changed(state: State) -> list[str]:
    changed = state.changed()
    kinds = [
        (paint("deleted ", "fail"), changed.deleted),
        (paint("modified", "waiting"), changed.modified),
        (paint("added   ", "pass"), changed.added),
        ("git ref ", [ref.path for ref in state.moved_refs]),
    ]
    return [f"{kind}  {phrases.name(path)}" for kind, paths in kinds for path in first(paths, 12)]
