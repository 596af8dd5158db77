"""Finding what is wrong, or probably not meant, in playbooks and TOOLS.md."""

import ast
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from warnings import catch_warnings

from mdos.core.journal import Block
from mdos.system.common import UsageError, Workspace, find_project, user_config
from mdos.workspace.config import doubts_about, prompt_paths, read_tools
from mdos.workspace.markdown import Document, Node, Warn, read_text, split_front_matter
from mdos.workspace.playbooks.blocks import is_python
from mdos.workspace.playbooks.mission import read_mission
from mdos.workspace.playbooks.parse import parse_playbook
from mdos.workspace.playbooks.tasks import load_task, workflow_paths

Level = Literal["error", "warning"]

_FILE_NAME = re.compile(r"[\w./-]*\w\.[A-Za-z]\w*|[\w./-]+/|README|LICENSE|Makefile|Dockerfile")
_SCRIPT = re.compile(r"\./[^.]*[^./]|.*/.*\.(sh|bash|py|rb|pl|js)")
_TYPOGRAPHY = re.compile(r" [\u2018\u201c]| [\u2013\u2014]\w")
_PROMPT = re.compile(r"(?:\s*+#.*\n)*+\s*+\$ ")


@dataclass(frozen=True)
class Finding:
    """`line` is 0 for a finding about the whole file."""

    path: str
    line: int
    level: Level
    message: str
    fix: str = ""


def lint_paths(
    workspace: Workspace,
    paths: Sequence[Path],
    *,
    project: Path | None = None,
    mission: bool = False,
) -> list[Finding]:
    """Nothing is run."""
    files = files_to_lint(workspace, paths, project)
    return once_each([finding for file in files for finding in _lint(workspace, file, mission)])


def files_to_lint(workspace: Workspace, paths: Sequence[Path], project: Path | None) -> list[Path]:
    """With no paths: SOUL.md, each TOOLS.md, the workflows, the prompts and task.md."""
    if not paths:
        task = (project or find_project()) / "task.md"
        tools = (workspace.tools, user_config() / workspace.tools.name)
        usual = (workspace.soul, *tools, *workflow_paths(workspace), task)
        paths = [path for path in (*usual, *prompt_paths(workspace)) if os.path.lexists(path)]
    files = (sorted(path.glob("*.md")) if os.path.isdir(path) else [path] for path in paths)
    return list(dict.fromkeys(file for some in files for file in some))


def is_playbook(path: Path) -> bool:
    return path.name not in ("SOUL.md", "TOOLS.md", "SKILL.md") and not _is_prompt(path)


def _is_prompt(path: Path) -> bool:
    return path.absolute().parts[-3:-1] == ("WORKFLOWS", "prompts")


def once_each(findings: list[Finding]) -> list[Finding]:
    """A slip in a workflow is met again in each file that names it."""
    found: dict[tuple[str, int, str], Finding] = {}
    for finding in findings:
        found.setdefault((os.path.realpath(finding.path), finding.line, finding.message), finding)
    return list(found.values())


def _lint(workspace: Workspace, path: Path, mission: bool) -> list[Finding]:
    warnings: list[UsageError] = []
    errors: list[UsageError] = []
    try:
        if path.name == workspace.tools.name:
            read_tools(path, warnings.append)
            warnings += _idle_blocks(path)
        elif path.name == workspace.soul.name:
            warnings += _idle_blocks(path)
        elif _is_prompt(path):
            warnings += doubts_about(path)
        elif path.name == "SKILL.md":
            warnings += split_front_matter(read_text(path), path, lenient=True).problems
        else:
            _lint_playbook(workspace, path, warnings.append, errors.append, mission)
    except UsageError as error:
        errors.append(error)
    levels: dict[Level, list[UsageError]] = {"error": errors, "warning": warnings}
    findings = [
        Finding(problem.path or str(path), problem.line, level, problem.problem, problem.fix)
        for level, problems in levels.items()
        for problem in problems
    ]
    return sorted(findings, key=lambda finding: finding.line)


def _lint_playbook(workspace: Workspace, path: Path, warn: Warn, fail: Warn, mission: bool) -> None:
    text = read_text(path)
    blocks: list[Block] = []
    playbook = parse_playbook(
        text,
        path=str(path),
        name=path.stem,
        mission=mission,
        warn=warn,
        on_check=lambda line, check: blocks.append(Block("check", check.command, line)),
    )
    steps = playbook.all_steps
    blocks += [block for step in steps for block in step.blocks]
    if playbook.has_parts:
        blocks += [b for item in read_mission(playbook.text, str(path)).items for b in item.blocks]
    rows = playbook.text.split("\n")
    front = split_front_matter(playbook.text, lenient=True)
    fences = Document(front.body, path, front.body_line).fences
    for block in blocks:
        if block.line in fences and is_python(fences[block.line]):
            for problem in _python_errors(fences[block.line]):
                fail(problem)
            continue
        if block.kind == "check" and _is_file_name(block.text):
            fix = f"write `test -s {block.text}` to check that it exists, or a command to run it"
            warn(UsageError("this check is only a file name", line=block.line, fix=fix))
        if block.kind in ("run", "check", "when", "undo"):
            if _PROMPT.match(fences[block.line].code if block.line in fences else block.text):
                fix = "remove each `$ `, and any output that was pasted with the commands"
                fail(UsageError("bash would take this `$` for a command", line=block.line, fix=fix))
                continue
            if _TYPOGRAPHY.search(re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", block.text)):
                said = "bash reads a curly quote or a long dash as a letter"
                warn(UsageError(said, line=block.line, fix="retype it as \", ' or --"))
            fenced = bool(re.search("```|~~~", rows[block.line - 1]))
            for problem in _syntax_errors(block, fenced):
                fail(problem)
    if playbook.workflow or not playbook.extra:
        load_task(os.path.abspath(path), workspace)


def _idle_blocks(path: Path) -> Iterator[UsageError]:
    """In a file that is only ever read to a model."""
    front = split_front_matter(read_text(path), path, lenient=True)
    for fence in Document(front.body, path, front.body_line, lenient=True).fences.values():
        if re.match(r"(?i)\w+ +(?:run|check|when)\b|confirm$|agent$", fence.info):
            fix = "put it in a workflow, or a check in verify.md"
            yield fence.error("this block never runs", fix)


def _is_file_name(command: str) -> bool:
    return bool(
        len(command) < 300 and _FILE_NAME.fullmatch(command) and not _SCRIPT.fullmatch(command)
    )


def _python_errors(fence: Node) -> Iterator[UsageError]:
    try:
        with catch_warnings(action="ignore"):
            ast.parse(fence.code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = fence.line + (getattr(error, "lineno", 0) or 0)
        problem = f"Python cannot read this: {getattr(error, 'msg', error)}"
        yield UsageError(problem, line=line, fix="correct the code")


def _syntax_errors(block: Block, fenced: bool) -> Iterator[UsageError]:
    """What `bash -n` says. It reads the commands and runs none of them."""
    try:
        checked = subprocess.run(
            ["bash", "-O", "extglob", "-n"],
            input=block.text.encode(errors="replace"),
            capture_output=True,
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
        )
    except OSError as error:
        raise UsageError(f"cannot start bash: {error.strerror}", fix="install bash") from None
    said = re.search(r"line (\d+): (?:warning: )?(.*)", checked.stderr.decode(errors="replace"))
    if said or checked.returncode:
        offset = min(int(said[1]), block.text.count("\n") + 1) if said and fenced else 0
        yield UsageError(
            f"bash cannot read this: {said[2] if said else 'it gave no reason'}",
            line=block.line + offset,
            fix="correct the command; look for an open quote, bracket or here-document",
        )
