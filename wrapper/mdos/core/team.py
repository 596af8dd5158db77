"""Who works on a run: its model, any worker, and its reviewer. Each is opened on first use."""

import re
from dataclasses import replace

from mdos.core.agents.base import Agent
from mdos.core.journal import OUTSIDE
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.core.plugins.loading import plugins
from mdos.core.plugins.registry import ANY_AGENT, Registered
from mdos.system.common import UsageError
from mdos.system.models import Model, is_client
from mdos.workspace.config import NO_WORKER, Settings


class NoModel(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "this needs a model, and none is set up",
            fix="pass --model local for a small one that runs here with no key, start Ollama, "
            "or set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY",
        )


class Team:
    """The steps are done by one of three kinds of agent.

    mdos's own `model` converses with it. A `worker` is a plug-in's agent that mdos starts, and the
    model then only reviews. An agent that is outside has called mdos, and works between commands.

    A `stand_in` is another run's open model, which this run uses as its own.
    """

    def __init__(
        self,
        options: Options,
        settings: Settings,
        model: str = "",
        base_url: str = "",
        worker: str = "",
        stand_in: Model | None = None,
    ) -> None:
        self.options, self.settings = options, settings
        self.model, self.base_url, self.worker = model, base_url, worker
        self._stand_in = stand_in
        self._opened: dict[str, Model] = {}

    @property
    def name(self) -> str:
        """Of whoever does the steps."""
        return self.worker or self.model

    @property
    def is_outside(self) -> bool:
        """Whether the steps are done by whoever called mdos, between its commands."""
        return self.model == OUTSIDE and not self.worker

    @property
    def converses(self) -> bool:
        """Whether the steps are done by a model in mdos's own loop."""
        return not (self.is_outside or self.worker)

    def named_in(self, options: Options) -> Options:
        """The options with this team as their flags."""
        model, base_url = self.model or None, self.base_url or None
        return replace(options, model=model, base_url=base_url, worker=self.worker or NO_WORKER)

    def require(self) -> None:
        """Raises UsageError unless someone can do a model step."""
        if not self.converses:
            self.check_agent()
        if self.model or not self.worker:
            self.models()

    def is_ready(self) -> bool:
        """As `require`, but False if no model is set up at all."""
        try:
            self.require()
        except NoModel:
            return False
        return True

    def check_agent(self) -> Agent:
        """The plug-in's agent, once it is known that it can start. Raises UsageError."""
        registered = self.registered_agent()
        agent: Agent = registered(self.name)
        with registered.blamed():
            agent.check(self.options.project)
        return agent

    def registered_agent(self) -> Registered:
        loaded = plugins()
        if self.worker and (self.worker == OUTSIDE or not loaded.find("agent", self.worker)):
            return loaded.find("agent", ANY_AGENT) or loaded.require("agent", self.worker)
        return loaded.require("agent", self.name)

    def models(self) -> list[Model]:
        """The run's model, then its fallbacks. Raises UsageError if they cannot be used."""
        if self._stand_in:
            return [self._stand_in]
        from mdos.system.models.choose import default_model

        self.model = self.model or default_model()
        if not self.model:
            raise NoModel
        if self.model == OUTSIDE:
            return []
        names = dict.fromkeys([self.model, *self.settings.fallback])
        return [self._open(name, spare=name != self.model) for name in names]

    def reviewers(self) -> list[Model]:
        """Those that review before the run's own model does."""
        name = self.settings.review_model
        return [self._open(name)] if name else []

    def escalate(self, name: str) -> None:
        """Give the steps to another. Raises UsageError, and changes nothing, if it can't start."""
        if self.worker and is_client(name):
            Team(self.options, self.settings, worker=name).require()
            self.worker = name
        else:
            self._open(name)
            self.base_url = _url_for(name, self.model, self.base_url)
            self.model, self.worker = name, ""

    def close(self) -> None:
        for model in self._opened.values():
            model.close()

    def _open(self, name: str, *, spare: bool = False) -> Model:
        if name not in self._opened:
            base_url = _url_for(name, self.model, self.base_url)
            self._opened[name] = open_model(name, base_url, self.options, spare=spare)
        return self._opened[name]


def choose_team(options: Options, settings: Settings, last: ev.Opened) -> Team:
    """As far as they are named. A run keeps the team that it `last` had, until a flag says."""
    worker = _choose_worker(options, settings, last)
    had_own_model = last.model not in ("", last.worker) and not (worker and last.model == OUTSIDE)
    if had_own_model:
        model = options.model or last.model
        base_url = options.base_url or _url_for(model, last.model, last.base_url)
        return Team(options, settings, model, base_url, worker)
    model = settings.model
    if worker and model in ("", OUTSIDE):
        model = worker if is_client(worker) else ""
    elif not model and plugins().caller():
        model = OUTSIDE
    return Team(options, settings, model, settings.base_url, worker)


def _choose_worker(options: Options, settings: Settings, last: ev.Opened) -> str:
    """The setting does not take a step from an agent that called mdos."""
    if options.worker:
        name = options.worker
    elif options.model == OUTSIDE:
        name = ""
    elif last.was_driven:
        name = last.worker
    else:
        name = "" if plugins().caller() else settings.worker
    return "" if name.strip() == NO_WORKER else name.strip()


def open_model(name: str, base_url: str, options: Options, *, spare: bool = False) -> Model:
    """Raises UsageError. Nothing is sent until the first use."""
    if registered := _registered_model(name):
        model: Model = registered(name, options.watcher.say, spare=spare)
        return model
    from mdos.system.models import choose

    try:
        return choose.open_model(name, base_url, options.watcher.say)
    except UsageError as error:
        if absences := plugins().absences():
            raise UsageError(error.problem, fix=f"{error.fix}; or {absences}") from error
        raise


def _registered_model(name: str) -> Registered | None:
    return plugins().find("model", re.split("[:/]", name)[0])


def _url_for(name: str, primary: str, base_url: str) -> str:
    """A base URL is its provider's alone, so that no other provider's key is sent there."""
    providers = {model.partition("/")[0] if "/" in model else "" for model in (name, primary)}
    keyless = primary == OUTSIDE or is_client(primary) or _registered_model(primary)
    return base_url if len(providers) == 1 or keyless else ""
