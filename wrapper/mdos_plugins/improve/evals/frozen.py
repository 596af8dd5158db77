"""Isolated copies: a workspace frozen into a plain value, and laid down again on any machine."""

import base64
import json
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdos.api import (
    MdosError,
    Place,
    Runs,
    UsageError,
    Workspace,
    common,
    config,
    markdown,
    sandbox,
    skills,
    snapshots,
    write_atomic,
)
from mdos_plugins.improve.evals.dependencies import Lent, remove
from mdos_plugins.improve.evals.executors import IN_COPY
from mdos_plugins.improve.evals.subjects import GUIDES, IN_PROJECT, linked_guide, place_of

Files = dict[str, str]
"""Contents by relative path, each as `MODE:BASE64`, or empty for a file that is not to be there."""

LINK, FOLDER = stat.S_IFLNK, stat.S_IFDIR
MAX_BYTES, MAX_START_BYTES = 64 << 20, 256 << 20
# The settings that a copy keeps. The others reach beyond it, or are decided by its coordinator.
_KEPT = ("review_model", "fallback", "search", "sandbox", "env", "network", "tools", "disposable")
_PASSED_OVER = {".git", ".venv", "node_modules", "__pycache__"}


def packed(data: bytes, mode: int = 0o644) -> str:
    return f"{mode:o}:{base64.b64encode(data).decode()}"


def unpack(files: Mapping[str, str], root: Path) -> None:
    """Whatever is in the way goes. A trial may have left a link there, so none is followed."""
    for name, value in sorted(files.items()):
        path = root / name
        for folder in (root / part for part in reversed(Path(name).parents[:-1])):
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir()
        remove(path)
        if not value:
            continue
        digits, _, encoded = value.partition(":")
        mode, data = int(digits, 8), base64.b64decode(encoded)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(data))
        elif stat.S_ISDIR(mode):
            path.mkdir()
        else:
            path.write_bytes(data)
            path.chmod(mode & 0o777 | 0o600)


def freeze(
    workspace: Workspace, project: Path, settings: config.Settings, without: Sequence[Path] = ()
) -> Files:
    """The instructions, the settings and MEMORY.md as they stand, with no cases and no logs."""
    found = {"SOUL.md": workspace.soul, "MEMORY.md": workspace.memory}
    found |= {IN_PROJECT + name: project / name for name in GUIDES}
    found |= {f"WORKFLOWS/{path.name}": path for path in workspace.workflows.glob("*")}
    for skill in skills.list_skills(workspace, settings):
        path = Path(os.path.normpath(workspace.root / skill.path))
        folder = os.path.dirname(place_of(workspace, path))
        found |= {f"{folder}/{file.relative_to(path.parent)}": file for file in _walk(path.parent)}
    files, size = {"TOOLS.md": _tools(workspace, settings)}, 0
    for name, path in found.items():
        is_cases = "examples.md" in f"{path.name}/{path.resolve().name}".lower()
        if path.is_file() and not is_cases and not any(map(path.samefile, without)):
            if (size := size + path.stat().st_size) > MAX_BYTES:
                problem = f"the skills and workflows hold over {MAX_BYTES >> 20} MB"
                raise UsageError(problem, path=path, fix="move large files out of them")
            files[name] = packed(path.read_bytes(), path.stat().st_mode)
    for name in GUIDES:
        if other := linked_guide(project / name):
            files[IN_PROJECT + name] = packed(other.name.encode(), LINK)
    return files


def _walk(root: Path) -> Iterator[Path]:
    """A skill's files. A link that leads out of it could bring in anything, so it is left."""
    for folder, folders, names in os.walk(root):
        folders[:] = set(folders) - _PASSED_OVER
        for path in (Path(folder, name) for name in names):
            if path.name.lower() == "skill.md" or path.resolve().is_relative_to(root.resolve()):
                yield path


def _tools(workspace: Workspace, settings: config.Settings) -> str:
    text = markdown.read_text(workspace.tools) if workspace.tools.is_file() else ""
    values = {name: getattr(settings, name) for name in _KEPT}
    lines = [
        f"{k}: {json.dumps(v)}" for k, v in values.items() if v != getattr(config.Settings(), k)
    ]
    body = markdown.split_front_matter(text, workspace.tools).body
    return packed("\n".join(["---", *lines, "---", body]).encode())


def live_paths(places: Iterable[Path]) -> tuple[str, ...]:
    """The `places`, with the git storage that holds their history, wherever that is."""
    found = []
    for place in places:
        folder = place if place.is_dir() else place.parent
        found.append(str(place.resolve()))
        with suppress(OSError, subprocess.CalledProcessError):
            ask = ["git", "-c", "safe.directory=*", "rev-parse", "--git-common-dir"]
            said = subprocess.run(ask, cwd=folder, check=True, capture_output=True).stdout
            found.append(str((folder / os.fsdecode(said).rstrip("\n")).resolve()))
    return tuple(dict.fromkeys(found))


@dataclass(frozen=True)
class Copy:
    """An empty `project`. `hidden` covers the user's own records, and every other copy."""

    project: Path
    hidden: tuple[Path, ...]
    lent: Lent | None = None

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.project / ".mdos")

    @property
    def place(self) -> Place:
        return Place(self.project, self.lent.project if self.lent else None, hidden=self.hidden)

    def runs(self, **options: Any) -> Runs:
        """Nobody reviews them, since the case grades them."""
        return Runs.at(self.workspace, self.project, graded=True, **options).using(place=self.place)

    def lay_down(self, files: Mapping[str, str], test: Sequence[str] = ()) -> None:
        """Put a frozen workspace in the project, where git takes no notice of it."""
        own = {f".mdos/{k}": v for k, v in files.items() if not k.startswith(IN_PROJECT)}
        unpack(own | {".mdos/.gitignore": packed(b"*\n")}, self.project)
        if test:
            tools = self.workspace.tools
            setting = f"---\ntest: {json.dumps(list(test), ensure_ascii=False)}"
            write_atomic(tools, markdown.read_text(tools).replace("---", setting, 1))


@contextmanager
def fresh_copy(hidden: Iterable[str] = (), caches: str = "") -> Iterator[Copy]:
    """A place for one run, with its own temp folder and vault, removed afterwards.

    It changes the process's environment meanwhile, so it belongs in an executor's worker.
    With `caches`, it takes over the build cache that this process last left in that folder.
    """
    root = Path(tempfile.gettempdir()).resolve() / f"mdos-copies-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid() or not stat.S_ISDIR(root.lstat().st_mode):
        raise MdosError(f"{root} is not your own folder: remove it, or set TMPDIR")
    unseen = (*map(Path, hidden), common.user_state(), sandbox.project_cache(root).parent, root)
    folder, environment = Path(tempfile.mkdtemp(dir=root)), dict(os.environ)
    own = {"TMPDIR": str(folder), "XDG_STATE_HOME": str(folder / "state"), IN_COPY: "1"}
    cache, spare = sandbox.project_cache(folder / "project"), Path(caches, str(os.getpid()))
    try:
        if caches:
            spare.mkdir(parents=True, exist_ok=True)
            spare.rename(cache)
        for name in environment:
            if name.startswith("MDOS_") and name[5:].lower() in vars(config.Settings()):
                del os.environ[name]
        os.environ.update(own)
        (folder / "project").mkdir()
        yield Copy(folder / "project", unseen)
    finally:
        for name in own:
            os.environ.pop(name, None)
        os.environ.update(environment)
        snapshots.remove_tree(folder)
        if caches and cache.exists():
            cache.rename(spare)
        snapshots.remove_tree(cache)
