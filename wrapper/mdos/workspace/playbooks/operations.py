"""The lines of `agent` blocks, and those that WORKFLOWS/verify.md may have."""

import shlex
from dataclasses import replace

from mdos.core.journal import Block, Playbook
from mdos.system.common import UsageError, Workspace
from mdos.workspace.markdown import suggest
from mdos.workspace.playbooks.parse import load_playbook

# With the words that each may take. Those up to `old_code` are always done, the rest only if named.
VERIFY_OPERATIONS: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("checks", "outputs", "claims"), ()),
    "pins": None,
    **dict.fromkeys(("steps", "test", "old_tests", "old_code"), ()),
    "review": ("always",),
    "examine": (),
    "damage": (),
    "require": ("proof",),
}


def operation_lines(block: Block, path: str = "") -> list[tuple[int, list[str]]]:
    """An `agent` block's lines, each as its line number and its words."""
    lines = []
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        try:
            lines.append((number, shlex.split(line, comments=True)))
        except ValueError as error:
            raise UsageError(str(error).lower(), path=path, line=number, fix="close it") from error
    return [(number, words) for number, words in lines if words]


def operations_of(playbook: Playbook) -> list[tuple[int, list[str]]]:
    blocks = [block for step in playbook.all_steps for block in step.of("agent")]
    return [line for block in blocks for line in operation_lines(block, playbook.path)]


def load_verify(workspace: Workspace) -> Playbook:
    """WORKFLOWS/verify.md. Without one, the rules of the verdict hold all the same."""
    path = workspace.workflows / "verify.md"
    verify = load_playbook(path) if path.is_file() else Playbook("verify", "")
    for number, (name, *words) in operations_of(verify):
        allowed = VERIFY_OPERATIONS.get(name, ())
        if name not in VERIFY_OPERATIONS:
            fix = suggest(name, list(VERIFY_OPERATIONS))
            raise UsageError(f"there is no operation `{name}`", path=path, line=number, fix=fix)
        if allowed is not None and not set(words) <= set(allowed):
            fix = f"write `{name}`" + "".join(f" or `{name} {word}`" for word in allowed)
            raise UsageError(f"`{name}` cannot take {words}", path=path, line=number, fix=fix)
    if late := verify.all_steps[len(verify.steps) :]:
        problem = f"{verify.section_of(len(verify.steps))} steps cannot run here"
        fix = "put them in the workflows that need them"
        raise UsageError(problem, path=path, line=late[0].line, fix=fix)
    return replace(verify, text="")
