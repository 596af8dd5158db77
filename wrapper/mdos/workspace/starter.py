"""Laying down a workspace, from the files at the root of the mdos repository."""

import hashlib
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
RELEASED = Path(__file__).with_name("released.txt")

_TEST_COMMENT = re.compile(rb"(?m)^# test: .*")
_TEST_SETTING = re.compile(rb"(?m)^test:.*(?:\n- .*)*")


@dataclass
class Report:
    """Paths are relative to `project`.

    `extended` files had ignore rules added at their end, and `updated` ones had mdos's part of
    them rewritten. The `edited` are those of the `kept` that differ from the starter's.
    `test` is the project's test command, if it can be told, or a list of those of its parts.
    """

    project: Path
    workspace: Path
    test: str | list[str] = ""
    created: list[str] = field(default_factory=list)
    extended: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)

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
    """Make or complete the workspace of `folder`. No file that a person edited is overwritten."""
    project = folder.expanduser().resolve()
    try:
        report = Report(project, _workspace_of(project), test_command(project))
        files = dict(_files(report))
        check_room([*files, *(report.workspace / name / ".gitkeep" for name in EMPTY_FOLDERS)])
        for path, name in files.items():
            if os.path.lexists(path):
                _update(report, path, name)
            else:
                _create(report, path, _content(name, report.test))
        for name in EMPTY_FOLDERS:
            _create(report, report.workspace / name / ".gitkeep", b"")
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


def _files(report: Report) -> Iterator[tuple[Path, str]]:
    """Where each starter file goes, with its name in the source."""
    root, workspace = source(), report.workspace
    for name in FILES:
        yield workspace / name, name
    skills = Workspace(workspace).skills if workspace.is_dir() else workspace / "SKILLS"
    for name, tree in {"WORKFLOWS": workspace / "WORKFLOWS", "SKILLS": skills}.items():
        for path in sorted((root / name).rglob("*")):
            inside = path.relative_to(root / name)
            if path.is_file() and LITTER.isdisjoint(inside.parts):
                yield tree / inside, f"{name}/{inside}"
    yield report.project / "agent", "agent"


def _content(name: str, test: str | list[str] = "") -> bytes:
    content = (source() / name).read_bytes()
    if name == "TOOLS.md" and test:
        return _with_line(content, _TEST_COMMENT, test_setting(test).encode())
    return content


def _with_line(content: bytes, old: re.Pattern[bytes], line: bytes) -> bytes:
    return line.join(old.split(content, maxsplit=1))


def _update(report: Report, path: Path, name: str) -> None:
    """Replace a file that is as some release laid it down. Its `test` setting is no edit."""
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        report.kept.append(report.name(path))
        return
    present = as_released = path.read_bytes().replace(b"\r\n", b"\n")  # as git may check it out
    wanted = _content(name)
    if name == "TOOLS.md" and (test := _TEST_SETTING.search(present)):
        as_released = _with_line(present, _TEST_SETTING, _TEST_COMMENT.findall(wanted)[0])
        wanted = _with_line(wanted, _TEST_COMMENT, test[0])
    if present == wanted:
        report.kept.append(report.name(path))
    elif f"{_blob_id(as_released)} {name}" in RELEASED.read_text().splitlines():
        write_atomic(path, wanted)
        report.updated.append(report.name(path))
    else:
        report.kept.append(report.name(path))
        report.edited.append(report.name(path))


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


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


def _create(report: Report, path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(path, flags, 0o777 if content.startswith(b"#!") else 0o666)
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
        _create(report, path, paragraph)
