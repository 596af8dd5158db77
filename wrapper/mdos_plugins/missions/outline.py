"""How a mission was read, as `run --dry-run` and `lint` show it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mdos.api import (
    Block,
    Check,
    Playbook,
    Runs,
    Step,
    checklists,
    config,
    count,
    one_line,
    playbooks,
    terminal,
)
from mdos_plugins.missions.plan import path_of
from mdos_plugins.missions.stores import COMMIT

_PROOFS = {"test": "proven by `test`", "asked": "will be asked for a check"}


def preview(
    runs: Runs, task: Playbook, inputs: Mapping[str, str]
) -> tuple[list[str], dict[str, Any]] | None:
    """The lines and the JSON. The items are previewed as if they were one run's steps."""
    if not task.has_parts:
        return None
    outline = Outline(task, runs)
    found = runs.preview(outline.as_one_run(), inputs)
    around = [step for step in found.steps[outline.steps :] if step.section != playbooks.UNDO]
    lines, data = outline.show(found.steps[: outline.steps])
    for number, step in enumerate(around, 1):
        lines += terminal.step_lines(number, step)
    lines += [f"! would ask for {one_line(question)}" for question in found.asks]
    data["notices"] += found.notices
    return lines, terminal.as_json(replace(found, steps=around)) | data


def summary(whole: Playbook) -> str | None:
    if not whole.has_parts:
        return None
    plan = _plan(whole)
    milestones = {item.milestone for item in plan.items if item.milestone.level}
    said = f"a mission of {count(len(plan.items), 'item')}, {len(plan.open)} unticked"
    return said + f", in {count(len(milestones), 'milestone')}" * (len(milestones) > 1)


class Outline:
    """`steps` is how many the mission has when it is seen `as_one_run`."""

    def __init__(self, whole: Playbook, runs: Runs) -> None:
        settings = config.load_settings(runs.workspace)
        runs.foresee(whole)
        self.whole, self.plan, self.tested = whole, _plan(whole), bool(settings.test)
        self.steps = len(self.plan.open) or 1

    def as_one_run(self) -> Playbook:
        written = tuple(check for point in self.plan.checkpoints for _, check in point.done.checks)
        steps = tuple(map(_as_step, self.plan.open.values())) or self.whole.steps
        return replace(self.whole, steps=steps, checks=written + self.whole.checks)

    def show(self, steps: list[terminal.PlannedStep]) -> tuple[list[str], dict[str, Any]]:
        whole, plan = self.whole, self.plan
        planned, groups = (
            dict(zip(plan.open.values(), steps, strict=False)),
            dict[checklists.Item, list[checklists.Item]](),
        )
        for item in planned:
            groups |= {} if item in groups else dict.fromkeys(group := plan.beside(item), group)
        lines, items, shown = [one_line(whole.title)], [], set[checklists.Milestone]()
        for item in plan.items:
            for milestone in item.milestone.chain[1:]:
                if milestone not in shown and milestone.title != whole.title:
                    lines += ["", f"{'#' * milestone.level} {one_line(milestone.title)}"]
                shown.add(milestone)
            items.append(_item(item, planned.get(item), groups.get(item, [item]), self.tested))
            lines += _item_lines(items[-1], len(groups.get(item, ())))
            for point in (point for point in plan.checkpoints if point.items[-1] is item):
                lines.append(f"Done when, for {one_line(point.milestone.title or whole.title)}")
                lines += _conditions([c.command for _, c in point.done.checks], point.done.criteria)
        lines += ["", "Each achieved item is committed."] if COMMIT.get(whole) else [""]
        lines += ["At the end, every check runs once more."]
        lines += _conditions([check.command for check in whole.checks], ())
        milestones = [
            {
                "title": point.milestone.title,
                "line": point.line,
                "items": [item.line for item in point.items],
                "checks": [check.command for _, check in point.done.checks],
                "criteria": point.done.criteria,
            }
            for point in plan.checkpoints
        ]
        notices = [playbooks.as_notice(warning) for warning in plan.warnings]
        return lines, {"items": items, "milestones": milestones, "notices": notices}


def _plan(whole: Playbook) -> checklists.Mission:
    return checklists.load_mission(path_of(whole))


def _as_step(item: checklists.Item) -> Step:
    checks = tuple(_as_block(check) for _, check in item.done.checks)
    return Step(item.title, item.text, item.blocks + checks, item.line)


def _as_block(check: Check) -> Block:
    return Block("check", check.command, needs=check.needs, pace=check.pace)


def _item(
    item: checklists.Item,
    step: terminal.PlannedStep | None,
    group: list[checklists.Item],
    tested: bool,
) -> dict[str, Any]:
    """`group` is the line of the first item that runs at the same time."""
    by = "script" if _as_step(item).scripted else "model"
    otherwise = "script" if by == "script" else "test" if tested else "asked"
    return {
        "line": item.line,
        "title": item.title,
        "ticked": item.ticked,
        "milestone": item.milestone.title,
        "group": group[0].line,
        "by": by,
        "proof": "checks" if item.done.checks else otherwise,
        "commands": step.commands if step else [],
        "undo": [block.text.strip() for block in _as_step(item).of("undo")],
        "checks": [check.command for _, check in item.done.checks],
        "criteria": item.done.criteria,
        "asks": step.asks if step else [],
    }


def _item_lines(item: dict[str, Any], together: int) -> list[str]:
    title = f"line {item['line']}: {one_line(item['title'], 160)}"
    if item["ticked"]:
        return [f"[x] {title}"]
    how = [item["by"], _PROOFS.get(item["proof"]), f"{together} side by side" * (together > 1)]
    lines = [f"[ ] {title} [{', '.join(filter(None, how))}]"]
    lines += [line for text in item["commands"] for line in terminal.command_lines("run", text)]
    lines += [line for text in item["undo"] for line in terminal.command_lines("undo", text)]
    lines += _conditions(item["checks"], item["criteria"])
    return lines + [f"   ! would ask for {one_line(question)}" for question in item["asks"]]


def _conditions(commands: list[str], criteria: tuple[str, ...]) -> list[str]:
    lines = [line for command in commands for line in terminal.command_lines("check", command)]
    return lines + [f"     {one_line(text)} [the reviewer judges]" for text in criteria]
