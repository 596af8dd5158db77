"""The words in which every view, on a page or a terminal, describes a run."""

import shlex

from mdos.core.journal import VERDICTS, CheckResult, Part, State, stores
from mdos.core.journal.events import CommitKept, Judged
from mdos.system.common import program
from mdos.system.common.phrases import count, dollars, first, name, one_line


def spend(state: State) -> str:
    """What the run has cost. An unknown cost is never shown as free."""
    usd, amount = state.spending.spent_usd, dollars(state.spending.spent_usd)
    if state.spending.cost_known:
        return amount
    return f"at least {amount}" if usd >= 0.0001 else "cost unknown"


def bill(state: State) -> list[str]:
    """The spend, the model calls and their tokens."""
    usage = state.spending.usage
    parts = [spend(state), count(state.spending.model_calls, "model call")]
    if usage.input or usage.output:
        cached = f" ({usage.cached:,} cached)" if usage.cached else ""
        parts.append(f"{usage.input:,} tokens in{cached}, {usage.output:,} out")
    return parts


def objective(state: State) -> str:
    """What was asked, in one line."""
    task = state.started.task
    return one_line(task.title or task.description or task.brief or task.name, 200)


def verdict(state: State) -> str:
    """The status in words, such as `not achieved` or `waiting for approval`."""
    words = state.status.replace("-", " ")
    if state.ended and state.ended.cancelled:
        words = "cancelled"
    elif state.ended and (awaited := state.ended.waiting_for):
        words += " for " + {"answer": "an answer", "host": "the host"}.get(awaited, awaited)
    return f"{words}, undone" if state.footprint.undone else words


def troubles(part: Part) -> list[str]:
    """Why a part is not achieved, and which of a row's files were not brought back."""
    lines = [one_line(part.message)] if part.message and part.status != "achieved" else []
    lines += first([f"Conflict: {name(path)}: {why}." for path, why in part.conflicts.items()], 5)
    return lines + ([f"The row's version is in {part.kept}."] if part.kept else [])


def origin(check: CheckResult) -> str:
    """Who wrote a check, and where if that was not under Done when."""
    where = {
        "task": "",
        "step": ", in a step",
        "workspace": ", in verify.md",
        "test": ", in TOOLS.md",
    }[check.scope]
    return f"by {'a person' if check.author == 'person' else 'the model'}{where}"


def before_and_after(check: CheckResult) -> str:
    after = check.after or "not run"
    return f"{check.before} -> {after}" if check.before else after


def crosswise(check: CheckResult) -> list[list[str]]:
    """The table of a check that ran crosswise, as rows of cells."""
    if not (check.old_tests or check.old_code):
        return []
    return [
        ["", "tests as they were", "tests as they are"],
        ["code as it was", check.before or "not run", check.old_code or "not run"],
        ["code as it is", check.old_tests or "not run", check.after or "not run"],
    ]


def test_diff(state: State, judged: Judged | None = None) -> str:
    """How the run changed what its checks expect, if its verdict or `judged` rests on that."""
    doubted = any(reason.code == "tests-changed" for reason in (judged or state.result()).reasons)
    return (stores.TEST_DIFF.get(state) or "") if doubted else ""


def kept_commit(kept: CommitKept) -> str:
    """What fell out of reach, and the command that brings it back."""
    where = "" if kept.repository == ".git" else f" --git-dir={shlex.quote(kept.repository)}"
    return (
        f"The commit {kept.commit[:12]} of {kept.was} fell out of reach, and is kept. "
        f"`git{where} branch kept-{kept.commit[:12]} {kept.ref}` brings it back."
    )


def next_commands(state: State) -> list[tuple[str, str]]:
    """The commands that go on with the run or take it back, each with what it does."""
    ended, run = state.ended, state.run
    if ended is None or state.footprint.undone or state.started.origin:
        return []
    commands = []
    if ended.waiting_for == "approval":
        commands += [(f"approve {run}", "allows it and goes on"), (f"deny {run}", "refuses it")]
    elif ended.waiting_for == "answer":
        commands.append((f"resume {run} --answer TEXT", "answers and goes on"))
    elif ended.waiting_for == "budget":
        commands.append((f"resume --budget USD {run}", "goes on with a new budget"))
    elif ended.status not in ("achieved", "unverified") and not ended.cancelled:
        commands.append((f"resume {run}", "goes on"))
    if ended.status in VERDICTS and state.progress.model_steps and not state.started.parent:
        commands.append((f"continue --run {run} TEXT", "asks for more"))
    if state.changed().paths:
        commands += [(f"diff {run}", "shows the changes"), (f"undo {run}", "puts the files back")]
    merge = [(f"git merge {state.branch}", "takes the work")] * bool(state.branch)
    ours = [(f"{program()} {command}", effect) for command, effect in commands]
    return ours + merge * (ended.status in VERDICTS)
