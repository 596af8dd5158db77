"""A workspace's runs, as commands, plug-ins and the Python API start and steer them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdos.core import adopt, control, intake, opening
from mdos.core.journal import Listener, Manifest, Playbook, SavedJournal, State, fold, runs
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.place import Place
from mdos.core.run import Run
from mdos.core.team import Team
from mdos.guards.budget import read_caps
from mdos.guards.effects import require_decided_settings
from mdos.system.common import UsageError, Workspace
from mdos.workspace.config import Settings, load_settings

if TYPE_CHECKING:
    from mdos.core.plugins.run import PluginRun
    from mdos.core.preview import Preview


class Runs:
    """A method that drives a run returns its state, once it has ended or must wait."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.workspace, self.project = options.workspace, options.project

    @classmethod
    def at(
        cls, workspace: Workspace, project: Path, hidden: Sequence[Path] = (), **options: Any
    ) -> "Runs":
        """`options` are flags, such as `model`, and the other fields of `Options`."""
        return cls(Options(workspace, Place(project, hidden=tuple(hidden)), **options))

    def using(self, project: Path | None = None, **options: Any) -> "Runs":
        return Runs(replace(self.options.at(project or self.project), **options))

    def watched(self, on_event: Listener, **shown: Any) -> "Runs":
        """With one more listener, and with any `say` or `on_words` in place of the last."""
        watcher = self.options.watcher
        return self.using(
            watcher=replace(watcher, listeners=(on_event, *watcher.listeners), **shown)
        )

    def say(self, text: str) -> None:
        self.options.watcher.say(text)

    # Before a run

    def team(self) -> Team:
        """Who would work on a new run, with the `settings`. Close it once it has opened a model."""
        return opening.configure(self.options)

    def settings(self) -> Settings:
        """To act on outside a run. Raises UsageError while a change to them awaits a person."""
        require_decided_settings(self.workspace)
        return load_settings(self.workspace)

    def check_caps(self) -> None:
        """Raise UsageError for a mistake in budget.md, of which a run would only warn."""
        mistakes: list[UsageError] = []
        read_caps(self.workspace.workflows / "budget.md", mistakes.append)
        if mistakes:
            raise mistakes[0]

    def amend(self, task: Playbook, checks: Sequence[str], may_change: Sequence[str]) -> Playbook:
        """The task with its --check and --may-change flags, as whoever called mdos gave them."""
        return intake.amend(task, checks, may_change)

    def check_operations(self, task: Playbook) -> None:
        intake.check_operations(task)

    def check(self, task: Playbook, inputs: Mapping[str, str]) -> None:
        """Raise UsageError if the task would not be admitted."""
        intake.admit("check", task, inputs, self.team(), reusing=False)

    def check_models(self, task: Playbook) -> None:
        """Raise UsageError if the task is sure to need a model that cannot be used."""
        with closing(self.team()) as team:
            intake.require_models(task, team)

    def foresee(self, task: Playbook) -> list[Playbook]:
        """The playbooks that the task is sure to start. Raises UsageError for a wrong line."""
        intake.check_operations(task)
        return intake.called(task, self.options)

    def preview(self, task: Playbook, inputs: Mapping[str, str]) -> "Preview":
        from mdos.core.preview import preview

        return preview(task, inputs, self.options)

    # Driving

    def start(self, task: Playbook, inputs: Mapping[str, str], place: str = "") -> State:
        return control.start(task, inputs, self.options, place)

    def follow(self, run: str, task: Playbook) -> State:
        """Start a run that has the conversation of `run`."""
        return control.follow(run, task, self.options)

    def resume(
        self,
        run: str,
        news: "Callable[[PluginRun], Sequence[ev.Event]] | None" = None,
        work: "Callable[[PluginRun], ev.Judged] | None" = None,
    ) -> State:
        """`news` gives what the run waited for, as events. `work` stands in for the loop's own."""
        return control.resume(run, self.options, _narrowed(news), _narrowed(work))

    def answer(self, run: str, text: str) -> State:
        return control.answer(run, self.options, text)

    def decide(
        self, run: str, allowed: bool, *, always: bool = False, shown: ev.Ended | None = None
    ) -> State:
        """With `shown`, it is refused unless the run still has that very wait."""
        return control.decide(run, self.options, allowed, always=always, shown=shown)

    def cancel(self, run: str) -> State:
        from mdos.core.cancel import cancel

        return cancel(run, self.options)

    def tell(self, run: str, text: str) -> None:
        from mdos.core.inbox import tell

        tell(self.workspace, run, text)

    def ask(self, question: str) -> tuple[str, State]:
        """One answer with no tools, and a state that holds what it cost."""
        from mdos.core.ask import ask

        return ask(question, self.options)

    # Work that was done elsewhere

    def record_held(
        self,
        task: Playbook,
        verify: Playbook,
        since: adopt.Baseline,
        thread: str,
        events: Sequence[ev.Event],
    ) -> str:
        """Record a run whose one step an agent has held `since` then. Returns its id."""
        run = runs.new_id()
        *first, last = [*adopt.held_since(run, task, verify, self.options, since, thread), *events]
        with closing(SavedJournal(self.workspace, run, first)) as journal:
            journal.emit(last, sync=True)
        return run

    def judge(
        self, adopter: str, title: str, task: Playbook, verify: Playbook, events: Sequence[ev.Event]
    ) -> State:
        """Start a run that only judges the work which a registered adopter finds."""
        first = adopt.to_judge(runs.new_id(), task, verify, self.options, adopter, title)
        first += events
        team = opening.configure(self.options, state=fold(first))
        if self.options.model or self.options.base_url:
            team.models()
        return control.begin(first, team)

    # A run that is open, and not driven

    @contextmanager
    def opened(self, run: str) -> Iterator["PluginRun"]:
        with opening.old_run(runs.load(self.workspace, run), self.options) as found:
            yield found.for_plugin()

    @contextmanager
    def unsaved(self, task: Playbook) -> Iterator["PluginRun"]:
        """A run that is metered, but leaves no record."""
        with opening.unsaved_run(task, self.team(), task.name) as run:
            run.journal.listeners += self.options.watcher.listeners
            yield run.for_plugin()

    @contextmanager
    def scratch(
        self, what: str, files: Manifest, events: Sequence[ev.Event]
    ) -> Iterator["PluginRun"]:
        """A run that begins with `events`, in a copy with these files that nothing can leave."""
        from mdos.core.copies import contained, run_in_copy

        settings = contained(self.team().settings, what)
        with run_in_copy(self.options, settings, files, events) as run:
            yield run.for_plugin()


@dataclass
class Launch:
    """A run that is about to start. A plug-in's flags on `run` may change any of it.

    For a dry run, `data` and `lines` are added to what is shown.
    """

    runs: Runs
    task: Playbook
    inputs: dict[str, str]
    dry_run: bool = False
    place: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def start(self, runs: Runs) -> State:
        return runs.start(self.task, self.inputs, self.place)


def _narrowed(function: "Callable[[PluginRun], Any] | None") -> Callable[[Run], Any] | None:
    if function is None:
        return None
    return lambda run: function(run.for_plugin())
