"""What a file seems to say, but that no run will follow. Lint and the run both say so."""

import re
from pathlib import Path

from mdos.system.common import UsageError
from mdos.system.common.phrases import first
from mdos.workspace.markdown import Document, FrontMatter, plain
from mdos.workspace.playbooks.procedure import Series, explicit_form
from mdos.workspace.playbooks.sections import PROSE, STEPS, Section, unnumbered_steps

_PLACEHOLDER = re.compile(r"\$ARGUMENTS\b|\$\{\{ *(?:github|inputs)\.|(?<!\S)!`(?=\w)")
_SHOWN = {"$A": "`$ARGUMENTS`", "${": "`${{ … }}`", "!`": "each `!` command"}
_BOX = re.compile(r"\s*(?:[-*+]|\d+[.)])?\s*(?:\[[ xX]?\] |[\u2610-\u2612])")


def as_notice(doubt: UsageError) -> str:
    place = Path(doubt.path or "").name + (f":{doubt.line}" if doubt.line else "")
    return f"{place}: {doubt.problem}" + (f"; {doubt.fix}." if doubt.fix else ".")


def inert_keys(front: FrontMatter, keys: list[str]) -> list[UsageError]:
    """One notice for all the keys that do nothing."""
    names = ", ".join(first([f"`{key}`" for key in keys], 12))
    said = f"the keys {names} do" if len(keys) > 1 else f"the key {names} does"
    return [front.error(keys[0], f"{said} nothing here", "")] if keys else []


def placeholders(document: Document) -> list[UsageError]:
    """What another tool would fill in before a model saw it."""
    rows = enumerate(document.rows)
    found = [(line, said) for line, row in rows for said in _PLACEHOLDER.findall(row)]
    names = " and ".join(dict.fromkeys(_SHOWN[said[:2]] for _, said in found))
    problem = f"a model is shown {names} as written, as mdos fills in no text"
    fix = "use `inputs` for values, and a `sh run` block for a command's output"
    return [document.error(found[0][0], problem, fix)] if found else []


def guessed_steps(sections: list[Section]) -> list[UsageError]:
    """How a page was read, if nothing on it says which are the steps."""
    guessed = [section for section in sections if section.guess]
    if not guessed:
        return []
    names = " and ".join(first(list(dict.fromkeys(section.guess for section in guessed)), 4))
    problem = f"with no Steps heading, the steps are taken to be {names}, all done in turn"
    if others := _background_headings(sections):
        problem += f", and what is under {', '.join(first(others, 6))} is only background"
    return [guessed[0].nodes[0].error(problem, explicit_form())]


def _background_headings(sections: list[Section]) -> list[str]:
    """The subheadings that have prose under them and no step."""
    names = []
    for section, following in zip(sections, [*sections[1:], Section(PROSE)], strict=True):
        if section.name != PROSE or len(section.nodes) < 2 or following.guess:
            continue
        heading = section.nodes[0]
        if heading.kind == "heading" and heading.level > 1:
            names.append(f"“{plain(heading.text)}”")
    return names


def unfollowed(
    document: Document, sections: list[Section], unread: list[Series], is_workflow: bool
) -> list[UsageError]:
    """Checklists and numbered lists that a model is only shown, and so may skip."""
    steps = [section for section in sections if section.name == STEPS]
    loose = [s for s in sections if s.name == PROSE or (s.name == STEPS and not s.heading)]
    boxes = [
        node
        for section in loose
        for node in section.nodes
        if node.kind == "item" and _BOX.match(node.row) and not node.depth
    ]
    in_steps = sum(len(section.nodes) for section in steps if section.heading)
    if len(boxes) > max(1, len(steps), in_steps):
        problem = f"the {len(boxes):,} checkboxes from here on are not steps"
        fix = "run the file with `--mission` to have each one done and ticked"
        fix += ", or put those that must hold at the end under `## Done when`" * bool(steps)
        found, unread = [boxes[0].error(problem, fix)], unread if steps else []
    else:
        found = []
    if unread:
        names = " and ".join(first([series.name for series in unread], 4))
        problem = f"a model is shown {names} only as background, and may skip any of it"
        found.append(unread[0].starts[0].error(problem, explicit_form()))
    if extra := [node for section in steps for node in unnumbered_steps(section)]:
        names = " and ".join(first([f"“{plain(node.text)}”" for node in extra], 4))
        problem = f"the steps include {names}, without a number"
        found.append(extra[0].error(problem, "put `## Notes` above what is only background"))
    if is_workflow and not steps:
        problem = "this workflow has no steps, so a model plans it"
        found.append(document.error(0, problem, explicit_form()))
    return found
