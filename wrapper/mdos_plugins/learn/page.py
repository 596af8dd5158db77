"""A learned workflow as Markdown: a new page, or an old one with its mended steps."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from mdos.api import (
    Block,
    Check,
    Extra,
    Input,
    NotAchieved,
    Playbook,
    Step,
    common,
    memory,
    playbooks,
    render,
    wording,
)
from mdos_plugins.learn.draft import Draft
from mdos_plugins.learn.recording import Recording

# A `python` block, as the parser writes it out for bash.
_PYTHON = re.compile(r"""(?s)"\$MDOS_PYTHON" - <<'(PYTHON_*)'\n((?:(?!\1).)*)\n\1""")


def new_page(name: str, recording: Recording, draft: Draft) -> str:
    """The draft's steps, with all that the person wrote around them."""
    state, playbook = recording.state, recording.playbook
    heading = playbook.brief
    if not heading.startswith("#") and heading.strip() != playbook.title:
        heading = f"# {common.prose(wording.objective(state), 80)}\n\n{heading}".strip()
    steps = []
    for one in draft.steps:
        why = f"\n<!-- A model step: {one.why.replace('--', '-')}. -->" if one.why else ""
        steps.append(replace(one.step, text=(one.step.text or one.step.title) + why))
    checks = [check for check in playbook.checks if check.author == "person"]
    checks += [Check("", command, "model") for command in draft.checks]
    parts = [
        _front_matter(name, recording, draft),
        heading,
        render("learn/new-inputs") if draft.inputs else "",
        steps_text(steps),
        done_when(replace(playbook, checks=tuple(checks))),
        steps_text(playbook.after, "After"),
        steps_text([step for step in playbook.on_failure if step.rollback], "Rollback"),
        steps_text([step for step in playbook.on_failure if not step.rollback], "On failure"),
        steps_text(playbook.always, "Always"),
    ]
    text = recording.relative("\n\n".join(filter(None, parts))) + "\n"
    if recording.has_secret(text):
        raise NotAchieved(
            "The task's text or one of its checks holds a secret, which no workflow may. "
            "Pass it as an input, run the task again, and learn that run."
        )
    return text


def _front_matter(name: str, recording: Recording, draft: Draft) -> str:
    state, playbook, task = recording.state, recording.playbook, recording.state.started.task
    inputs: dict[str, dict[str, str]] = {}
    for declared in (*(playbook.inputs or map(Input, recording.inputs)), *draft.inputs):
        inputs[declared.name] = (
            {"description": declared.description} if declared.description else {}
        )
        if declared.default is not None and not recording.has_secret(declared.default):
            inputs[declared.name]["default"] = declared.default
    learned = {
        "run": state.run,
        "task": memory.origin(task).get("task") if task.workflow else memory.fingerprint(task),
        "model_calls": state.spending.model_calls,
        "cost_usd": state.result().cost_usd,
    }
    values = {
        "description": playbook.description or draft.description or wording.objective(state),
        "inputs": inputs,
        "skills": () if all(one.step.scripted for one in draft.steps) else playbook.skills,
        "outputs": playbook.outputs or draft.outputs,
        "may_change": playbook.may_change,
        "protect": playbook.protect,
        "tools": playbooks.TOOLS.get(playbook),
        "timeout": f"{playbook.timeout:g}s" if playbook.timeout else "",
        "tries": playbook.tries,
        "budget": "" if playbook.budget is None else f"{playbook.budget:f}".rstrip("0").rstrip("."),
        "repair": True,
        "learned": {key: value for key, value in learned.items() if value is not None},
    }
    if name == playbook.workflow:  # Under another name, a schedule would do the job twice.
        values |= {key: Extra(key, str).get(playbook) for key in ("every", "project")}
    lines = [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in values.items() if v]
    return "\n".join(["---", *lines, "---"])


def steps_text(steps: Sequence[Step], section: str = "Steps") -> str:
    written = []
    for number, step in enumerate(steps, 1):
        marker = f"{number}. "
        body = "\n".join([step.text or step.title, *map(_block, step.blocks)])
        written.append(marker + indent(body, " " * len(marker), lambda line: line != "\n").lstrip())
    return "\n".join([f"## {section}\n", *written]) if written else ""


def done_when(playbook: Playbook) -> str:
    goals = [*map(_check, playbook.checks), *playbook.criteria]
    return f"## Done when\n\n{common.bullets(goals)}" if goals else ""


def _block(block: Block) -> str:
    kind = block.kind if block.kind in ("confirm", "agent") else f"sh {block.kind}"
    text = block.text
    if python := _PYTHON.fullmatch(text):
        kind, text = f"python {block.kind}", python[2]
    return common.fenced([text], " ".join(filter(None, [kind, str(block.needs), str(block.pace)])))


def _check(check: Check) -> str:
    command = check.command.strip()
    plain = check.claim.strip("`") in ("", command, command.partition("\n")[0])
    bare = not (check.needs or str(check.pace))
    if plain and check.author == "person" and bare and common.code(command) == f"`{command}`":
        return common.code(command)
    claim = "This passes." if plain else common.prose(check.claim)
    claim += f" {playbooks.BY_MODEL}" if check.author == "model" else ""
    return f"{claim}\n{_block(Block('check', command, needs=check.needs, pace=check.pace))}"


def mended_page(path: Path, recording: Recording, draft: Draft) -> str:
    """The workflow's text with new scripts for the steps that a model mended. All else stays."""
    workflow = playbooks.load_playbook(path)
    lines = workflow.text.split("\n")
    for index in sorted(recording.state.progress.repaired, reverse=True):
        before, after = recording.playbook.steps[index], draft.steps[index].step
        present = next((s for s in workflow.steps if _texts(s) == _texts(before)), None)
        if present is None:
            raise NotAchieved(f"The step “{before.title}” is no longer in {workflow.name}.")
        scripts = "\n".join(map(_block, after.of("run")))
        for number, block in reversed(list(enumerate(present.of("run")))):
            lead, fence = re.split(r"(?=[`~]{3})", lines[block.line - 1], maxsplit=1)
            mark = re.match(r"`+|~+", fence)
            closing = (
                n
                for n in range(block.line, len(lines))
                if mark and lines[n].strip().startswith(mark[0])
            )
            text = lead + indent(scripts, " " * len(lead.expandtabs(4))).lstrip(" ")
            lines[block.line - 1 : next(closing) + 1] = [] if number else text.split("\n")
    return "\n".join(lines)


def _texts(step: Step) -> tuple[str, ...]:
    return step.title, *(block.text for block in step.of("run"))
