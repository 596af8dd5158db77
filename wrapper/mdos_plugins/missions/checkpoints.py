"""What a mission checks beyond each item's own run: its milestones, and at the end everything."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

from mdos.api import (
    Check,
    History,
    NotAchieved,
    Reason,
    Run,
    State,
    Store,
    Unverified,
    UsageError,
    checklists,
    digest,
    phrases,
    program,
)
from mdos.api import events as ev
from mdos_plugins.missions.plan import AGAIN, PlanFile
from mdos_plugins.missions.stores import EARLIER

_PROOFS = Store("proof", list[list[str]])
"""The claim and command of each check that a model wrote for an item, by the item's version."""
_HELD = Store("held", bool)


def hold_completed(file: PlanFile, plan: checklists.Mission, touched: Set[str]) -> None:
    """Check each milestone that this run has completed, before it goes on to other items."""
    run = file.run
    for checkpoint in plan.checkpoints if plan.open else ():
        keys = [item.key for item in checkpoint.items]
        if touched.isdisjoint(keys) or not all(item.ticked for item in checkpoint.items):
            continue
        held = _HELD.at(digest(*keys, *checkpoint.done.terms))
        if not held.get(run.state):
            for line, check in checkpoint.done.checks:
                _hold(run, f"after.{held.key}", check, file.at(line))
            run.emit(held.set(True))


def _hold(run: Run, key: str, check: Check, place: str) -> None:
    seen = run.observe(key, check)
    if seen.status == "error":
        failure = f"{place}: the milestone's check could not run: {seen.detail.rstrip('.')}."
        raise Unverified(f"{failure} To settle it, mend that and run `{program()} resume`.")
    if seen.status == "fail":
        failure = f"{place}: the milestone's check failed: {check.claim}"
        advice = f"Mend that, or add an item to the milestone that will. {AGAIN}"
        lines = [failure, *phrases.excerpt(seen.detail, 5, 25), advice]
        raise NotAchieved("\n".join(lines), Reason("check-failed"))
    run.say(f"{place} holds: {check.claim}")


def keep_proof(run: Run, version: str, child: State) -> None:
    written = [[c.claim, c.command] for c in child.playbook.checks if c.author == "model"]
    if written:
        run.emit(_PROOFS.at(version).set(written))


def inherit_proofs(file: PlanFile) -> None:
    """What models wrote for items in the mission's last run still binds."""
    run = file.run
    with suppress(UsageError):  # That run was deleted, or the file's fault is reported next.
        if earlier := EARLIER.get(run.state):
            proofs = _PROOFS.all(History(run.workspace).load(earlier))
            ticked = {item.version for item in file.read().items if item.ticked}
            if new := (ticked & proofs.keys()) - _PROOFS.all(run.state).keys():
                run.emit(*(_PROOFS.at(version).set(proofs[version]) for version in sorted(new)))


def hand_to_verdict(file: PlanFile, plan: checklists.Mission) -> None:
    """Make every check of the file the run's own, so that its verdict runs each once more."""
    run = file.run
    whole = next(e.playbook for e in reversed(run.events) if isinstance(e, ev.Planned))
    written = [pair for checkpoint in plan.checkpoints for pair in checkpoint.done.checks]
    for item in plan.items:
        proofs = _PROOFS.at(item.version).get(run.state) or []
        written += item.done.checks or [(item.line, Check(a, b, "model")) for a, b in proofs]
    found: dict[str, Check] = {}
    for line, check in sorted(written, key=lambda pair: pair[0]):
        found.setdefault(check.command, replace(check, claim=f"{file.at(line)}: {check.claim}"))
    found |= {check.command: check for check in whole.checks}
    criteria = tuple(text for checkpoint in plan.checkpoints for text in checkpoint.done.criteria)
    judged = replace(run.state.playbook, checks=tuple(found.values()), criteria=criteria)
    run.emit(ev.ChecksAdded(judged))
