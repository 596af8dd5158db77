"""Laying down a workspace, from the files at the root of the mdos repository."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from mdos.system.common import UsageError, Workspace, write_atomic
from mdos.workspace.config import find_tests

FILES = ("SOUL.md", "TOOLS.md", "MEMORY.md", "task.md")
EMPTY_FOLDERS = ("memory", "SCRATCH", "STATE", "LOGS")
LITTER = {".DS_Store", "__pycache__"}


@dataclass
class Report:
    """Paths are relative to `project`. `extended` files had ignore rules added at their
    end, and `updated` ones had mdos's part of them rewritten. `test` is the project's
    test command, if it can be told, or a list of those of its parts."""

    project: Path
    workspace: Path
    test: str | list[str] = ""
    created: list[str] = field(default_factory=list)
    extended: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return str(path.relative_to(self.project))


def test_command(project: Path) -> str | list[str]:
    """The value for `test`, or ""."""
    commands = find_tests(project)
    return commands if len(commands) > 1 else "".join(commands)


def source() -> Path:
    """A wheel carries the starter files inside the package; a checkout has them at its root."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "starter_files"
    return packed if packed.is_dir() else package.parents[1]


def workflow_path(workspace: Workspace, name: str) -> Path:
    """The workspace's own workflow of that name, or if it has none, the one that mdos ships."""
    own = workspace.workflows / f"{name}.md"
    return own if os.path.lexists(own) else source() / "WORKFLOWS" / own.name


def lay_down(folder: Path) -> Report:
    """Make or complete the workspace of `folder`. No file that is there is overwritten."""
    project = folder.expanduser().resolve()
    try:
        report = Report(project, _workspace_of(project), test_command(project))
        files = dict(_files(report))
        check_room(files)
        for path, (content, executable) in files.items():
            _create(report, path, content, executable)
        _ignore_run_time_files(report)
        # The launcher's way to find mdos when it is not on PATH.
        write_atomic(report.workspace / "STATE/python", os.fsencode(sys.executable) + b"\n")
    except OSError as error:
        raise UsageError(
            f"cannot make a workspace: {error.strerror}",
            path=error.filename or project,
            fix="name a folder that you can write to",
        ) from error
    return report


def _workspace_of(project: Path) -> Path:
    names = set(os.listdir(project)) if project.exists() else set()
    in_place = "SOUL.md" in names or names <= {".git", *LITTER}
    return project if in_place else project / ".mdos"


def _files(report: Report) -> Iterator[tuple[Path, tuple[bytes, bool]]]:
    """Each file to lay down, with its content and whether it is a program."""
    root, workspace = source(), report.workspace
    for name in FILES:
        content = (root / name).read_bytes()
        if name == "TOOLS.md" and report.test:
            line = test_setting(report.test).encode()
            content = line.join(re.split(rb"(?m)^# test: .*", content, maxsplit=1))
        yield workspace / name, (content, False)
    skills = Workspace(workspace).skills if workspace.is_dir() else workspace / "SKILLS"
    for name, tree in {"WORKFLOWS": workspace / "WORKFLOWS", "SKILLS": skills}.items():
        for path in sorted((root / name).rglob("*")):
            inside = path.relative_to(root / name)
            if path.is_file() and LITTER.isdisjoint(inside.parts):
                content = path.read_bytes()
                yield tree / inside, (content, content.startswith(b"#!"))
    for name in EMPTY_FOLDERS:
        yield workspace / name / ".gitkeep", (b"", False)
    yield report.project / "agent", ((root / "agent").read_bytes(), True)


def test_setting(command: str | list[str], *, one_line: bool = False) -> str:
    """The text for TOOLS.md's front matter."""
    style = None if one_line and isinstance(command, list) else False
    value = {"test": command}
    text = yaml.safe_dump(value, width=sys.maxsize, allow_unicode=True, default_flow_style=style)
    return text.strip()


def check_room(files: Iterable[Path]) -> None:
    for folder in sorted({parent for path in files for parent in path.parents}):
        if os.path.lexists(folder) and not folder.is_dir():
            raise UsageError("a folder is needed here", path=folder, fix="move this file away")


def _create(report: Report, path: Path, content: bytes, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(path, flags, 0o777 if executable else 0o666)
    except FileExistsError:
        report.kept.append(report.name(path))
        return
    with open(descriptor, "wb") as file:
        file.write(content)
    report.created.append(report.name(path))


def _ignore_run_time_files(report: Report) -> None:
    paragraph = (source() / ".gitignore").read_bytes().split(b"\n\n")[0] + b"\n"
    path = report.workspace / ".gitignore"
    if path.is_file() and not set(paragraph.splitlines()[1:]) <= {*path.read_bytes().splitlines()}:
        with path.open("ab") as file:
            file.write(b"\n" + paragraph)
        report.extended.append(report.name(path))
    else:
        _create(report, path, paragraph, executable=False)
