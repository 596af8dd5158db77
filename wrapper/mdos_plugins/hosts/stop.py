"""The hooks at the end of a host's turn: let it stop, or send it back."""

from dataclasses import replace

from mdos.api import REVIEW_DUE, History, State, count, first, memory, one_line, program, render
from mdos_plugins.hosts import accepted, background, closing, turns
from mdos_plugins.hosts.call import Call, Reply
from mdos_plugins.hosts.threads import Turn
from mdos_plugins.hosts.timeline import Timeline

TIMES_A_STEP = 3


def stop(call: Call, here: Timeline | None, reply: Reply) -> None:
    open_turns = closing.present_turns(call.thread, reply)
    waits = [background.is_under_way(call, turn) for turn in open_turns]
    here = here or next(map(turns.timeline_of, open_turns), None)
    if here and not call.only_plans and not background.has_agents(call):
        _attend_to_own_run(call, here, reply)
    if reply.back:
        return
    for turn, is_waiting in zip(open_turns, waits, strict=True):
        if is_waiting:
            _wait(call, turn, reply)
        else:
            _judge(call, turn, reply)
    if here and open_turns and not reply.back:
        notices = (_lessons(here), accepted.reminder(here.workspace))
        reply.shown += map(call.thread.once, notices)


def subagent_stop(call: Call, here: Timeline | None, reply: Reply) -> None:
    """Where the host is not woken by this, the last subagent to end answers for the turn."""
    with call.thread.noting() as notes:
        notes.agents = [agent for agent in notes.agents if agent != call.text("agent_id")]
    if call.host.wakes:
        return
    for turn in closing.present_turns(call.thread, reply):
        if turn.waiting and not background.is_under_way(call, turn):
            _judge(call, turn, reply)


def _judge(call: Call, turn: Turn, reply: Reply) -> None:
    said = call.text("last_assistant_message")
    closing.judge(turn, said, reply, may_go_back=not call.only_plans)


def _wait(call: Call, turn: Turn, reply: Reply) -> None:
    call.thread.keep(replace(turn, waiting=True))
    if turns.work_of(turn, turns.followed_run(turn)):
        said = "a turn is tested when its work in the background ends, or at your next prompt."
        reply.shown.append(call.thread.once(said))


def _attend_to_own_run(call: Call, here: Timeline, reply: Reply) -> None:
    """Have the run that the thread follows reviewed, or send the host back to finish it."""
    own = turns.own_run(here.workspace, call.thread.id)
    if own and _awaits_review(here, own):
        from mdos_plugins.hosts import judging

        with closing.when_free(here):
            own = judging.review(here.workspace, here.project, own.run)
        if _may_return(call, f"{own.run} review"):
            reply.back.append(_reviewed(own))
        reply.shown.append(f"run {own.run} is {own.status}: {one_line(own.result().message, 500)}")
    elif own and (why := _unfinished(own)) and _may_return(call, f"{own.run} {own.cursor}"):
        reply.back.append(render("hooks/sent-back", why=why, run=own.run, program=program()))


def _awaits_review(here: Timeline, state: State) -> bool:
    """The host can write its run's journal, so the project named there is not trusted."""
    waits = state.status == "waiting" and REVIEW_DUE.get(state) and not state.footprint.undone
    return bool(waits) and History(here.workspace).project(state) == here.project


def _reviewed(state: State) -> str:
    message = state.result().message
    if state.status == "waiting":
        return message
    return render("hooks/verdict", run=state.run, status=state.status, message=message)


def _unfinished(state: State) -> str:
    """What is left for the host to do. Nothing is, while a person is awaited."""
    ended, names = state.ended, {"run": state.run, "program": program()}
    if state.withdrawn:
        return ""
    if ended is None:
        return render("hooks/working", **names)
    if ended.waiting_for == "host":
        held = state.footprint.open_action and not REVIEW_DUE.get(state)
        steps = state.steps[state.cursor :] if held else ()
        return (
            render("hooks/open", step=steps[0].title, **names)
            if steps
            else render("host/go-on", **names)
        )
    failing = any(check.after == "fail" for check in state.check_results())
    return render("hooks/failed", **names) if ended.status == "not-achieved" and failing else ""


def _may_return(call: Call, place: str) -> bool:
    """Count one more return to this place, unless it has had them all."""
    with call.thread.noting() as notes:
        notes.returns[place] = notes.returns.get(place, 0) + 1
    return notes.returns[place] <= TIMES_A_STEP


def _lessons(here: Timeline) -> str:
    """What waits for the person's review."""
    held = [one_line(h.entry.statement, 200) for h in memory.awaiting_review(here.workspace)]
    if not held:
        return ""
    newest = " ".join(first([f"“{text}”" for text in reversed(held)], 3))
    return f"{count(len(held), 'lesson')} to review with `{program()} memory review`: {newest}"
