"""`cases --from-history`: the project's own commits, as cases."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any
from uuid import uuid4

import click

from mdos.api import (
    Cli,
    UsageError,
    command,
    common,
    config,
    count,
    executors,
    first,
    git,
    one_line,
    phrases,
    program,
    sandbox,
    snapshots,
)
from mdos_plugins.improve.evals import Case, TrialResult, history, starts
from mdos_plugins.improve.evals.bench import try_trial
from mdos_plugins.improve.evals.cases import Unusable, append, load_cases
from mdos_plugins.improve.evals.frozen import freeze, live_paths
from mdos_plugins.improve.evals.grading import require_sandbox
from mdos_plugins.improve.evals.subjects import GUIDES, project_cases
from mdos_plugins.improve.evals.trial import Trial

MOST_MISSES = 20
"""After so many in a row, older commits are unlikely to do better."""
_HEADING = """\
# Cases from the project's history

Each case starts from its commit's parent, and the commit's tests grade it. The commit's message is
the task, unless you write another under the heading.

"""


@command()
@click.option("--from-history", is_flag=True, help="Use the commits that changed code and tests.")
@click.option("--out", metavar="FILE", help="By default, the workspace's EXAMPLES.md.")
@click.option(
    "--count",
    "wanted",
    type=click.IntRange(1, 10_000),
    default=20,
    show_default=True,
    help="How many.",
)
@click.option("--jobs", type=click.IntRange(1, 256), default=1, help="Commits tried at a time.")
def cases(cli: Cli, from_history: bool, out: str | None, wanted: int, jobs: int) -> None:
    """Make cases of the commits whose tests fail on their parent, and pass on them.

    It needs no model. A file that is there keeps its cases, and gets those that it lacks.
    """
    if not from_history:
        raise UsageError("say where the cases come from", fix="add --from-history")
    path = Path(os.path.abspath(os.path.expanduser(out))) if out else project_cases(cli.workspace)
    settings = cli.runs().team().settings
    _admit(cli, settings, path)
    is_new = not (path.exists() and path.stat().st_size)
    known = [] if is_new else [case.commit for case in load_cases(path) if case.commit]
    began, survey = time.monotonic(), _Survey(cli, settings, wanted, known)
    try:
        survey.run(jobs)
    finally:  # What was found before an interruption is kept.
        if new := [commit for commit in survey.chosen() if not survey.is_known(commit)]:
            append(path, _HEADING * is_new + "\n".join(map(_section, new)))
    if not survey.chosen():
        raise UsageError(f"no commit makes a case. {survey.limit()}", fix=survey.advice())
    _show(cli, survey, path, time.monotonic() - began)


def _admit(cli: Cli, settings: config.Settings, path: Path) -> None:
    if not git.resolve(cli.project, "HEAD"):
        fix = "run this in a git repository that has commits"
        raise UsageError(f"{cli.project} has no git history", fix=fix)
    if not settings.tests:
        problem = "there is no `test`, by which a commit's case is graded"
        raise UsageError(problem, path=cli.workspace.tools, fix="set it, as in `test: pytest`")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError("no file can be written here", path=path, fix="give --out another")
    require_sandbox(sandbox.choose(settings.sandbox))


@dataclass
class _Survey:
    """Tries commits, newest first. Those that are `known` are cases already."""

    cli: Cli
    settings: config.Settings
    wanted: int
    known: list[str]
    seen: dict[str, history.Commit] = field(default_factory=dict)
    valid: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)
    suite_seconds: list[float] = field(default_factory=list)
    misses: int = 0

    def run(self, jobs: int) -> None:
        caches = sandbox.project_cache(Path(uuid4().hex))
        try:
            with closing(executors.LocalPool(jobs)) as pool:
                for trial, result in pool.map(try_trial, self._trials(caches)):
                    self._take(trial.case.commit, result)
        finally:
            snapshots.remove_tree(caches)

    def chosen(self) -> list[history.Commit]:
        return [commit for name, commit in self.seen.items() if name in self.valid][: self.wanted]

    def is_known(self, commit: history.Commit) -> bool:
        return commit.id.startswith(tuple(self.known))

    def limit(self) -> str:
        """Why there are no more."""
        if self.misses >= MOST_MISSES:
            return f"The search stopped after {MOST_MISSES} in a row that would not do."
        if history.is_shallow(self.cli.project):
            return "This clone is shallow: `git fetch --unshallow` brings its older commits."
        return f"The history has {count(len(self.seen), 'commit')} that changed code and tests."

    def advice(self) -> str:
        causes = [f"{name[:10]}: {why}" for name, why in self.skipped.items()]
        return "\n  ".join([f"see that `{program()} doctor --test` passes", *first(causes, 5)])

    def _trials(self, caches: Path) -> Iterator[Trial]:
        workspace, project, settings = self.cli.workspace, self.cli.project, self.settings
        files, hidden = freeze(workspace, project, settings), live_paths([workspace.root, project])
        blank = Trial(Case("", ""), "soul", "", None, files, hidden=hidden, caches=str(caches))
        for commit in history.candidates(project):
            if len(self.valid) >= self.wanted or self.misses >= MOST_MISSES:
                return
            self.seen[commit.id] = commit
            case = Case(commit.subject, commit.message, commit=commit.id)
            if self.is_known(commit):
                self.valid.add(commit.id)
            elif commit.is_thin:
                self._skip(commit.id, "its message is too thin to be a task")
            else:
                try:
                    start = starts.load_start(case, workspace, project, settings.tests)
                except Unusable as why:
                    self._take(commit.id, TrialResult("", unusable=str(why)))
                else:
                    yield replace(blank, case=case, start=start)

    def _take(self, commit: str, result: TrialResult | UsageError | executors.Lost) -> None:
        if isinstance(result, UsageError):
            raise result
        if isinstance(result, executors.Lost) or result.unusable:
            self.misses += 1
            self._skip(
                commit, result.why if isinstance(result, executors.Lost) else result.unusable
            )
            return
        self.misses = 0
        self.valid.add(commit)
        self.suite_seconds.append(sum(standard.seconds for standard in result.standards))
        self._say(commit, f"case {len(self.valid)}")

    def _skip(self, commit: str, why: str) -> None:
        self.skipped[commit] = why
        self._say(commit, f"skipped: {why}")

    def _say(self, commit: str, what: str) -> None:
        line = f"{commit[:10]} {one_line(self.seen[commit].subject, 50)}: {one_line(what, 300)}"
        click.echo(phrases.visible(line), err=True)


def _name(commit: history.Commit) -> str:
    return f"{common.prose(commit.subject, 100)} ({commit.id[:10]})"


def _section(commit: history.Commit) -> str:
    return f"## {_name(commit)}\n\n```from\ncommit {commit.id}\n```\n"


def _show(cli: Cli, survey: _Survey, path: Path, seconds: float) -> None:
    chosen = survey.chosen()
    one_run = median(survey.suite_seconds) if survey.suite_seconds else None
    shown = os.path.relpath(path) if path.is_relative_to(cli.project) else path
    lines = [f"{shown} has {count(len(chosen), 'case')} from the history."]
    if len(chosen) < survey.wanted:
        lines.append(survey.limit())
    if one_run:
        lines.append(
            f"It took {phrases.duration(seconds)}, or {seconds / one_run:.0f} runs of `test`."
        )
    guide = next((name for name in GUIDES if (cli.project / name).is_file()), "SOUL.md")
    flag = "" if path == project_cases(cli.workspace) else f" --cases {shown}"
    lines.append(f"Next: `{program()} eval {guide} --against none{flag}`.")
    data: dict[str, Any] = {
        "format": 1,
        "path": str(path),
        "cases": [{"name": _name(c), "commit": c.id, "task": c.message} for c in chosen],
        "skipped": [{"commit": name, "cause": why} for name, why in survey.skipped.items()],
        "seconds": round(seconds, 3),
        "test_seconds": one_run,
        "message": " ".join(lines),
    }
    cli.show(data, phrases.visible("\n".join(lines)))
