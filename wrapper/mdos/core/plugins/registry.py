"""What the loaded plug-ins have registered. It is read before every command, so it stays light."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

from mdos.system.common import MdosError, UsageError

Target = Any
"""The thing itself, or `"module:name"`, which is imported when it is first needed."""
Kind = Literal[
    "command",
    "shortcut",
    "flags",
    "operation",
    "tool",
    "agent",
    "model",
    "place",
    "adopter",
    "function",
    "on",
]
Moment = Literal[
    "command", "caller", "lookup", "start", "held", "preview", "summary", "lint", "doctor"
]

ANY_AGENT = "*"
"""An agent of this name takes each `--worker` that names no other."""
OTHER_JOB = "Plug-ins"

_CORE = "mdos"
_TAKEN: dict[Kind, str] = {
    "command": "run continue diff status approve deny resume undo redo runs ask tell cancel verify "
    "init doctor lint completion plugins memory skills costs",
    "operation": "checks outputs claims pins steps test old_tests old_code review examine "
    "damage require",
    "tool": "plan shell read write edit remember ask done",
    "agent": "none",
}


class PluginError(MdosError):
    """A plug-in's own fault. It names the plug-in."""


@dataclass(frozen=True)
class Registered:
    """One thing that a plug-in registered. `details` differ by its kind."""

    plugin: str
    kind: Kind
    name: str
    target: Target
    details: Mapping[str, Any] = field(default_factory=dict)

    def load(self) -> Any:
        return self.resolve(self.target)

    def resolve(self, target: Target) -> Any:
        if not isinstance(target, str):
            return target
        module, _, name = target.partition(":")
        try:
            found = import_module(module)
            return getattr(found, name) if name else found
        except Exception as error:
            problem = f"the plug-in `{self.plugin}` cannot load {target}: {describe(error)}"
            raise PluginError(problem) from error

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with self.blamed():
            return self.load()(*arguments, **named)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the plug-in in any exception that it did not raise on purpose."""
        try:
            yield
        except Exception as error:
            if _is_meant(error):
                raise
            part = f"the {self.kind} `{self.name}`" if self.kind != "on" else f"`{self.name}`"
            problem = f"the plug-in `{self.plugin}` failed in {part}: {describe(error)}"
            raise PluginError(problem) from error


def _is_meant(error: Exception) -> bool:
    """mdos's own exceptions are how a plug-in fails a step or waits. An OSError explains itself."""
    homes = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return isinstance(error, OSError) or not homes.isdisjoint({"mdos", "click"})


def describe(error: BaseException) -> str:
    """The error, with the file and line that raised it."""
    text, trace = f"{type(error).__name__}: {error}", error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    file = trace.tb_frame.f_code.co_filename if trace else "<"
    if not trace or file.startswith("<") or file == __file__:
        return text
    return f"{text} ({file}:{trace.tb_lineno})"


class Registry:
    """What a plug-in's `register` is given. Nothing counts unless that returns."""

    def __init__(self, plugin: str) -> None:
        self._plugin = plugin
        self.registered: list[Registered] = []

    def command(
        self, command: Target, name: str = "", summary: str | None = None, job: str = OTHER_JOB
    ) -> None:
        """A click command. `--help` lists it under `job`, unless its summary is empty."""
        if isinstance(command, str) and not (name and summary is not None):
            raise ValueError(f"the command {command} needs a name and a summary")
        if summary is None:
            summary = "" if command.hidden else command.get_short_help_str(70) or " "
        self._add("command", name or command.name, command, summary=summary, job=job)

    def shortcut(self, name: str, function: Target) -> None:
        """`function(arguments)` does a built-in command that cannot wait for click to load."""
        self._add("shortcut", name, function)

    def flags(self, name: str, command: Target) -> None:
        """Adds a click command's options to the command `name`, which then calls it."""
        self._add("flags", name, command)

    def operation(self, name: str, function: Target, *, foresee: Target = None) -> None:
        """`function(run, words)` does a line of an `agent` block. It is called again on resume.

        `foresee(runs, task)` gives the playbooks that the task's lines are sure to start.
        """
        self._add("operation", name, function, foresee=foresee)

    def tool(self, name: str, function: Target, description: str, **parameters: Any) -> None:
        """`function(run, **arguments)` returns the model's text. Parameters are JSON schemas."""
        self._add("tool", name, function, description=description, parameters=parameters)

    def toolbox(self, name: str, factory: Target) -> None:
        """`factory(run, limits)` gives `Tool`s, when a model is first offered any."""
        self._add("tool", name, factory)

    def agent(self, name: str, factory: Target) -> None:
        """`factory(name)` gives the `Agent` that `--worker NAME` means. `*` takes any name."""
        self._add("agent", name, factory)

    def model(self, name: str, factory: Target) -> None:
        """`factory(name, say, spare=…)` opens `--model NAME`, `NAME/…` and `NAME:…`."""
        self._add("model", name, factory)

    def place(self, name: str, kind: Target) -> None:
        """A `PlaceKind`, in which a run can be started."""
        self._add("place", name, kind)

    def adopter(self, name: str, adopter: Target) -> None:
        """An `Adopter`, which finds the work for a run that only judges."""
        self._add("adopter", name, adopter)

    def function(self, name: str, function: Target) -> None:
        """The body of a function of the `mdos` package."""
        self._add("function", name, function)

    def on(self, moment: Moment, function: Target) -> None:
        self._add("on", moment, function)

    def _add(self, kind: Kind, name: str, target: Target, **details: Any) -> None:
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"{name!r} cannot be a name")
        self.registered.append(Registered(self._plugin, kind, name, target, details))


@dataclass
class Plugin:
    """`problem` says why it did not load. One that is not `wanted` was never tried."""

    name: str
    module: str
    wanted: bool = True
    problem: str = ""
    registered: list[Registered] = field(default_factory=list)


class Plugins:
    """All the plug-ins that were found, in order."""

    def __init__(self) -> None:
        self.found: list[Plugin] = []
        self._registered: list[Registered] = []
        self._owners = {(kind, n): _CORE for kind, names in _TAKEN.items() for n in names.split()}

    def add(self, plugin: Plugin, register: Callable[[Registry], object]) -> None:
        """A plug-in that raises, or takes a name that is in use, registers nothing."""
        self.found.append(plugin)
        if not plugin.wanted:
            return
        registry = Registry(plugin.name)
        try:
            register(registry)
        except (Exception, SystemExit) as error:
            plugin.problem = describe(error)
            return
        owners = dict(self._owners)
        for one in registry.registered:
            if one.kind not in ("on", "flags") and (one.kind, one.name) in owners:
                owner = owners[one.kind, one.name]
                plugin.problem = f"the {one.kind} `{one.name}` is taken by `{owner}`"
                return
            owners[one.kind, one.name] = plugin.name
        self._owners, plugin.registered = owners, registry.registered
        self._registered += registry.registered

    def all(self, kind: Kind, name: str | None = None) -> list[Registered]:
        return [one for one in self._registered if one.kind == kind and name in (None, one.name)]

    def find(self, kind: Kind, name: str) -> Registered | None:
        return next(iter(self.all(kind, name)), None)

    def require(self, kind: Kind, name: str) -> Registered:
        if found := self.find(kind, name):
            return found
        fix = self.absences() or "install the plug-in that has it"
        raise UsageError(f"there is no {kind} `{name}`", fix=fix)

    def call(self, moment: Moment, *arguments: Any) -> list[Any]:
        """Call all that waits for the moment. Returns the answers that are not None."""
        answers = (one(*arguments) for one in self.all("on", moment))
        return [answer for answer in answers if answer is not None]

    def caller(self) -> str:
        """The conversation of the agent whose command this process is, or "" for a person's."""
        return next(filter(None, self.call("caller")), "")

    def absences(self) -> str:
        """Which plug-ins are not loaded, as advice for a name that none has registered."""
        said = [f"mend the plug-in `{p.name}`: {p.problem}" for p in self.found if p.problem]
        if off := [plugin.name for plugin in self.found if not plugin.wanted]:
            said.append(f"add its plug-in to MDOS_PLUGINS, which leaves out {', '.join(off)}")
        return "; or ".join(said)
