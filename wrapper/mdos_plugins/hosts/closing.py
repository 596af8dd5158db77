"""How a turn closes: it is judged, or if it was cut short, only kept for `undo`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdos.api import History, MdosError, Workspace, common
from mdos_plugins.hosts import background, turns
from mdos_plugins.hosts.call import Reply
from mdos_plugins.hosts.threads import Thread, Turn, open_turns
from mdos_plugins.hosts.timeline import Timeline

WAIT_SECONDS = 60


def present_turns(thread: Thread, reply: Reply) -> list[Turn]:
    """The thread's open turns. One whose project is gone is over."""
    for turn in thread.turns:
        if not (os.path.isdir(turn.project) and os.path.isdir(turn.workspace)):
            thread.end(turn)
            if turns.entries_of(turn):
                reply.shown.append(f"{turn.project} was removed, so the turn there is not tested.")
    return thread.turns


def judge(turn: Turn, said: str, reply: Reply, *, may_go_back: bool) -> None:
    """Make a run of the turn's work, and test it. The turn stays open if its host must go back."""
    turn, thread = turns.as_it_stands(turn), Thread(turn.thread)
    if not (turn.run or turns.work_of(turn, None)):
        return thread.end(turn)
    with when_free(turns.timeline_of(turn)):
        work = turns.work_of(turn, turns.followed_run(turn))
        if turn.run or work:
            from mdos_plugins.hosts import judging

            state = judging.judge(turn, work, said, may_go_back=may_go_back)
            if judging.is_sent_back(state):
                return reply.back.append(state.result().message)
            reply.shown.append(judging.account(state))
            reply.context.append(judging.what_broke(state))
    return thread.end(turn)


@contextmanager
def when_free(timeline: Timeline) -> Iterator[None]:
    """Hooks judge one at a time, and wait a while for any run that holds the project."""
    with common.locked(timeline.folder / "judging"):
        deadline = time.monotonic() + WAIT_SECONDS
        while common.is_locked(timeline.project):
            if time.monotonic() > deadline:
                raise MdosError("another run is working in the project, so this turn is not tested")
            time.sleep(0.1)
        yield


def supersede(thread: Thread, reply: Reply) -> None:
    """At a new prompt: close the thread's turns. A subagent's tool goes on into the next."""
    for turn in present_turns(thread, reply):
        background.close_windows(turn, lambda window: bool(window.agent and not window.task))
        if turn.waiting:
            judge(turn, "", reply, may_go_back=False)
        else:
            _cut(turn, "The turn did not reach its end", reply, ends=True)


def settle(workspace: Workspace, project: Path, *, every: bool = False) -> list[str]:
    """Record the project's turns whose host is gone, or what `every` turn has done so far."""
    reply = Reply()
    for turn in open_turns(project):
        if turn.workspace != str(workspace.root):
            continue
        if turn.pid > 0 and not _is_alive(turn.pid):
            background.close_windows(turn, lambda _: False)
            _cut(turn, f"{turn.host} ended before its turn did", reply, ends=True)
        elif every:
            turns.timeline_of(turn).catch_up()
            _cut(turn, "The turn did not reach its end", reply, ends=False)
    return reply.shown


def _cut(turn: Turn, cause: str, reply: Reply, *, ends: bool) -> None:
    """While a run holds the project, the turn stays open for a later try."""
    try:
        turn = turns.as_it_stands(turn)
        work = turns.work_of(turn, turns.followed_run(turn))
        if work or (ends and turn.run and not _has_verdict(turn)):
            if common.is_locked(Path(turn.project)):
                return
            from mdos_plugins.hosts import judging

            reply.shown.append(judging.account(judging.untested(turn, work, cause)))
    except MdosError as error:
        reply.shown.append(f"an earlier turn of {turn.host}'s could not be recorded: {error}")
    if ends:
        Thread(turn.thread).end(turn)


def _has_verdict(turn: Turn) -> bool:
    return History(Workspace(Path(turn.workspace))).load(turn.run).has_verdict


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except (PermissionError, OverflowError):
        pass
    return True
