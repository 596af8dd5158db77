"""The core of `chat`: who is heard, what their words mean, and which run each place follows."""

import logging
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mdos.api import (
    History,
    MdosError,
    Runs,
    State,
    UsageError,
    Workspace,
    one_line,
    phrases,
    program,
)
from mdos_plugins.chat.job import Job, Order, stamp
from mdos_plugins.chat.service import Heard, Service, Undelivered, split
from mdos_plugins.chat.words import HELP, describe

PROGRESS_SECONDS = 2.0
MOST_PARTS = 8
log = logging.getLogger("mdos.chat")

_COMMAND = re.compile(r"(?s)[/!]([A-Za-z]+)(?:@\w+)?(?:\s+(.*))?")
_BARE = ("approve", "deny", "status", "stop", "cancel", "resume", "help")


@dataclass
class Place:
    """A chat, channel or thread. `shown` is the stamp of the wait that was last shown there."""

    run: str = ""
    shown: str = ""
    job: Job | None = None


@dataclass
class Chat:
    """`start` makes the job for an order. `scrub` takes the secrets out of all that is sent."""

    service: Service
    users: Collection[str]
    workspace: Workspace
    project: Path
    start: Callable[[Order], Job]
    scrub: Callable[[str], str]
    _places: dict[str, Place] = field(default_factory=lambda: defaultdict(Place))
    _followers: dict[Job, threading.Thread] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def serve(self) -> None:
        """Listen until interrupted. The runs under way are then interrupted too, and resumable."""
        try:
            for heard in self.service.listen():
                if heard.user not in self.users:
                    log.warning("Ignored user %s, who is not listed.", one_line(heard.user, 40))
                    continue
                try:
                    with self._lock:
                        self._hear(heard)
                except (MdosError, OSError) as error:
                    self._say(heard.place, str(error))
        finally:
            for job, follower in list(self._followers.items()):
                job.process.terminate()
                follower.join(30)

    def _hear(self, heard: Heard) -> None:
        where, place, text = heard.place, self._places[heard.place], heard.text.strip()
        if place.job:
            place.run = place.job.said.get("run", place.run)
        if found := _COMMAND.fullmatch(text):
            verb, text = found[1].lower(), found[2] or ""
        elif text.lower() in _BARE:
            verb, text = text.lower(), ""
        else:
            verb = self._meaning(place)
        if verb in ("run", "ask", "tell", "answer") and not text:
            raise UsageError(f"!{verb} needs some text after it")
        match verb:
            case "run":
                self._begin(where, {"do": "run", "text": text})
            case "ask":
                self._follow(where, self.start({"do": "ask", "text": text}))
            case "tell":
                Runs.at(self.workspace, self.project).tell(self._current(place).run, text)
                self._say(where, "Passed to the run. Its model gets it before its next action.")
            case "approve" | "deny" | "answer":
                self._reply(where, verb, text)
            case "resume":
                budget = _dollars(text) if text else None
                self._begin(where, {"do": verb, "run": self._current(place).run, "budget": budget})
            case "stop" | "cancel":
                self._stop(where, text)
            case "status":
                self._status(where, text)
            case "wait":
                self._show(where, self._current(place), "First approve, deny or !stop this.\n\n")
            case _:
                self._say(where, HELP)

    def _meaning(self, place: Place) -> str:
        """What a plain message is. It is never taken for a yes."""
        if place.job:
            return "tell"
        with suppress(UsageError):
            state = self._current(place)
            if state.ended is None:
                return "tell"
            if not state.footprint.undone and state.ended.waiting_for in ("answer", "approval"):
                return "wait" if state.request else "answer"
        return "run"

    def _current(self, place: Place) -> State:
        if place.run:
            return History(self.workspace).load(place.run)
        if place.job:
            raise UsageError("the run has not begun yet", fix="try again in a moment")
        raise UsageError("there is no run here", fix="send a task, or !status to turn to one")

    def _find(self, given: str) -> str:
        if not re.fullmatch(r"[0-9a-f-]{0,40}", given):
            raise UsageError(f"`{one_line(given, 40)}` is not a run's id")
        return History(self.workspace).find(self.project, given)

    def _status(self, where: str, given: str) -> None:
        place = self._places[where]
        if not place.job and (given or not place.run):
            place.run = self._find(given)
        named = History(self.workspace).load(self._find(given)) if given else None
        self._show(where, named or self._current(place))

    def _reply(self, where: str, verb: str, text: str) -> None:
        """A button names its run and wait. Typed words mean the wait that was last shown here."""
        place = self._places[where]
        if verb != "answer" and text:
            if not (named := re.fullmatch(r"(\S+) ([0-9a-f]{16})", text)):
                raise UsageError(f"!{verb} takes no words", fix="turn to a run with !status RUN")
            state, shown = History(self.workspace).load(self._find(named[1])), named[2]
        else:
            state, shown = self._current(place), place.shown
        wanted = "answer" if verb == "answer" else "approval"
        if not state.ended or state.ended.waiting_for != wanted:
            raise UsageError(f"run {state.run} is not waiting for an {wanted}")
        if shown != stamp(state):
            return self._show(where, state, "Nothing was decided. The run now asks this.\n\n")
        return self._begin(where, {"do": verb, "run": state.run, "stamp": shown, "text": text})

    def _stop(self, where: str, given: str) -> None:
        place = self._places[where]
        if given and self._find(given) != place.run:
            raise UsageError("that is another run", fix="turn to it with !status RUN")
        if not place.job:
            self._begin(where, {"do": "stop", "run": self._current(place).run})
        elif not place.job.stopped and place.job.order["do"] != "stop":
            place.job.stopped = True
            place.job.process.terminate()

    def _begin(self, where: str, order: Order) -> None:
        place = self._places[where]
        if place.job:
            raise UsageError("a run is working here", fix="wait for it, or send !stop")
        place.job = self.start(order)
        place.run, place.shown = order.get("run", ""), ""
        self._follow(where, place.job)

    def _follow(self, where: str, job: Job) -> None:
        def follow() -> None:
            with closing(job):
                self._show_progress(where, job)
                with self._lock:
                    try:
                        self._finish(where, job)
                    except (MdosError, OSError) as error:
                        self._say(where, str(error))
            del self._followers[job]

        self._followers[job] = thread = threading.Thread(target=follow, daemon=True)
        thread.start()

    def _show_progress(self, where: str, job: Job) -> None:
        """One message, edited now and then, because the services limit how fast a bot writes.

        The last edit stays, since what a script printed may be what the person asked for.
        """
        message, shown, ended = "", "", False
        while not ended:
            ended = job.ended_within(PROGRESS_SECONDS)
            lines = [line[:80] for line in phrases.lines_of(self.scrub(job.progress))[-16:]]
            if ended and (not lines or "message" in job.said):
                return
            if (text := "\n".join(lines).strip() or "Working.") != shown:
                with suppress(Undelivered):
                    if message:
                        self.service.edit(where, message, text)
                    else:
                        message = self.service.send(where, text, {})
                    shown = text

    def _finish(self, where: str, job: Job) -> None:
        place, said = self._places[where], job.said
        if place.job is job:
            place.job, place.run = None, said.get("run", place.run)
            if job.stopped and not place.run:
                self._say(where, "Stopped before it began.")
                return None
            if job.stopped and self._current(place).status in ("interrupted", "waiting", "error"):
                return self._begin(where, {"do": "stop", "run": place.run})
            if place.run and (job.stopped or "message" not in said):
                return self._show(where, self._current(place))
        self._say(where, said.get("message", "The process died."))
        return None

    def _show(self, where: str, state: State, opening: str = "") -> None:
        """Only a request that was shown whole can be approved from here."""
        text = self._clean(History(self.workspace).scrubber(state)(opening + describe(state)))
        buttons = {}
        if state.request and len(split(text, self.service.limit)) > MOST_PARTS:
            self._say(
                where, f"The request is too long for chat. See `{program()} resume {state.run}`."
            )
            return
        if state.request:
            buttons = {v.title(): f"!{v} {state.run} {stamp(state)}" for v in ("approve", "deny")}
        place = self._places[where]
        if self._say(where, text, buttons) and place.run == state.run:
            place.shown = stamp(state)

    def _clean(self, text: str) -> str:
        return phrases.visible(self.scrub(text))

    def _say(self, where: str, text: str, buttons: Mapping[str, str] | None = None) -> bool:
        parts = split(self._clean(text), self.service.limit)
        if len(parts) > MOST_PARTS:
            parts[MOST_PARTS - 2 : -1] = ["(Some is left out.)"]
        try:
            for number, part in enumerate(parts, 1):
                self.service.send(where, part, buttons if buttons and number == len(parts) else {})
        except Undelivered as error:
            log.warning("A message was not sent: %s", error)
            return False
        return True


def _dollars(text: str) -> float:
    if not re.fullmatch(r"\$?[0-9]{1,6}(\.[0-9]+)?", text):
        raise UsageError(f"`{one_line(text, 40)}` is not a budget", fix="send !resume 2.50")
    return float(text.lstrip("$"))
