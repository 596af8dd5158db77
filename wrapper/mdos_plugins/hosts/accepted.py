"""The TOOLS.md by which hooks go: the last that a person accepted. A host can write the other."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mdos.api import Workspace, common, config, digest, markdown, program, snapshots, write_atomic


def settings_of(workspace: Workspace) -> Workspace:
    """A folder out of the host's reach, which holds only the accepted TOOLS.md, if there is one."""
    key = Workspace(in_main_checkout(workspace.root)).key
    return Workspace(common.user_state() / "accepted" / "1" / key)


def in_main_checkout(path: Path) -> Path:
    """The same place in the repository's first worktree, if the repository knows of this one."""
    top = common.repository_of(path)
    if top is None or not (top / ".git").is_file():
        return path
    with suppress(OSError):
        own = _named_in(top / ".git", top)
        if _named_in(own / "gitdir", own) == top / ".git":
            shared = _named_in(own / "commondir", own)
            return (shared.parent if shared.name == ".git" else shared) / path.relative_to(top)
    return path


def _named_in(file: Path, start: Path) -> Path:
    return (start / os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").strip()).resolve()


def is_awaited(workspace: Workspace) -> bool:
    """Whether the person has yet to let hooks run anything here, verify.md's steps included."""
    return not settings_of(workspace).tools.exists()


def python_note() -> Path:
    """Names the Python in which a person last set mdos up. Hooks look here, then on PATH."""
    return common.user_state() / "python"


def sealed(workspace: Workspace) -> config.Settings:
    """The accepted settings, less whatever would run outside the sandbox."""
    settings = config.load_settings(settings_of(workspace))
    sandbox = settings.sandbox.replace("off", "auto")
    return replace(settings, sandbox=sandbox, mcp={}, escalate=())


def difference(workspace: Workspace) -> str:
    """How TOOLS.md differs from the accepted one, as a diff."""
    old, new = _content(settings_of(workspace)), _content(workspace)
    if old == new:
        return ""
    texts = [markdown.decode_text(content, workspace.tools) for content in (old, new)]
    return snapshots.text_diff("TOOLS.md", *texts) if texts[0] != texts[1] else ""


def accept(workspace: Workspace) -> None:
    """Raises UsageError for a TOOLS.md that cannot be used."""
    content = _content(workspace)
    config.load_settings(workspace)
    common.user_state().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(settings_of(workspace).tools, content)
    write_atomic(python_note(), os.fsencode(sys.executable) + b"\n")


def reminder(workspace: Workspace) -> str:
    """For the person, while the hooks go by other settings than those that they see."""
    if is_awaited(workspace):
        return (
            "turns here are not tested until you accept the project's TOOLS.md. "
            f"`{program()} approve --settings` shows and accepts it."
        )
    new = _content(workspace)
    if _content(settings_of(workspace)) == new:
        return ""
    return (
        f"TOOLS.md has changed (it is now {digest(new.hex())[:6]}), but the hooks keep to the "
        f"settings you accepted. `{program()} approve --settings` shows and accepts the change."
    )


def _content(workspace: Workspace) -> bytes:
    return workspace.tools.read_bytes() if os.path.isfile(workspace.tools) else b""
