"""One question to whoever does the run's work: a model, a worker or a host."""

import re
from collections.abc import Callable
from typing import TypeVar

from mdos.api import (
    OUTSIDE,
    MdosError,
    Run,
    Store,
    Waiting,
    as_data,
    models,
    one_line,
    program,
    render,
)
from mdos.api import events as ev
from mdos_plugins.learn.copies import copy_of
from mdos_plugins.learn.recording import Recording

T = TypeVar("T")

TRIES = 3
REPLY_FILE = "mdos-reply.md"

_WRAPPED = re.compile(r"(?ms)^(`{3,}) ?(?:markdown|md)\n(.*)^\1")


class Unusable(Exception):
    """Says what is wrong with a reply, in words for its writer and for the person."""


def ask_until_usable(
    run: Run, recording: Recording, request: str, use: Callable[[str], T], *, fresh: bool = False
) -> T:
    """What `use` makes of a reply. Raises Unusable once the tries are used up.

    No call remembers another, except a host's. It is told when it should find a `fresh` mind.
    """
    text = request
    for number in range(TRIES):
        kept = Store(f"{run.key}.reply{number}", str)
        if (reply := kept.get(run.state)) is None:
            run.meter.check()
            reply = _ask(run, recording, text, f"{kept.key}.asked", fresh)
            run.emit(kept.set(reply))
        wrapped = _WRAPPED.search(reply)
        try:
            return use(wrapped[2] if wrapped else reply)
        except Unusable as error:
            problem = run.scrub(str(error))
        run.say(f"    That reply can't be used: {one_line(problem)}")
        again = render(
            "learn/again", reply=as_data("reply", reply), problem=as_data("problem", problem)
        )
        text = f"{request}\n\n{again}"
    raise Unusable(problem)


def is_blind(run: Run) -> bool:
    """Whether a fresh call can be made. From a host's own command, no model may be in reach."""
    return not run.team.is_outside or bool(
        run.settings.review_model and not run.state.opened.thread
    )


def _ask(run: Run, recording: Recording, text: str, key: str, fresh: bool) -> str:
    team = run.team
    if team.worker and team.worker != team.model:
        return _ask_worker(run, recording, text)
    if team.is_outside and not (fresh and is_blind(run)):
        return _ask_host(run, text, key, fresh)
    messages = [models.Message("system", render("learn/system")), models.Message("user", text)]
    reply = run.call_model("learn", models.Request(messages), reviewer=team.is_outside)
    return reply.message.content


def _ask_host(run: Run, text: str, key: str, fresh: bool) -> str:
    """The host replies with the summary of its `resume`."""
    asked = Store(key, int)
    if (since := asked.get(run.state)) is not None:
        for event in run.events[since:]:
            if isinstance(event, ev.Claimed) and event.summary.strip():
                return event.summary
    parts = [render("learn/system"), text, render("learn/subagent") if fresh else ""]
    parts.append(render("learn/host", program=program(), run=run.state.run))
    run.files.notice_drift()
    run.emit(asked.set(len(run.events)), run.hold())
    raise Waiting(OUTSIDE, "\n\n".join(filter(None, parts)))


def _ask_worker(run: Run, recording: Recording, text: str) -> str:
    """It works in a copy of the starting files, so that the project stays as it is."""
    from mdos_plugins.workers.launch import Job, open_worker
    from mdos_plugins.workers.report import Report

    worker = open_worker(run.team.worker, run.project)
    message = "\n\n".join([render("learn/system"), text, render("learn/worker", file=REPLY_FILE)])
    report = Report(lambda did: run.say(f"    {one_line(run.scrub(did), 160)}"))
    with copy_of(run, recording) as copy, run.meter.engage(worker.account, report) as usd:
        report.most_usd = usd
        folder, record = copy.run.project, copy.run.files.writes.record
        job = Job(
            message, folder, record, run.meter.seconds_left(), usd, effort=run.settings.effort
        )
        run.emit(ev.ModelAsked("learn", (models.Message("user", message),)))
        code = worker.work(job, report)
        file = folder / REPLY_FILE
        reply = file.read_text("utf-8", "replace") if file.is_file() else report.words
    run.emit(ev.ModelReplied("learn", models.Message("assistant", run.scrub(reply))))
    if code != 0 or report.failure:
        run.meter.check()
        why = report.failure or report.words or "it gave no reply"
        raise MdosError(f"The worker {worker.title} failed: {one_line(why)}")
    return reply
