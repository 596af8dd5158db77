"""A live project's dependencies, lent to a trial without any installed copy of the project."""

import base64
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mdos.api import common, git, is_code, snapshots

# Where tools unpack packages, from the home folder.
_LIBRARIES = (
    ".local/lib/python*/site-packages",
    ".cache/pypoetry/virtualenvs",
    ".cargo/registry/src",
    "go/pkg/mod",
)


@dataclass(frozen=True)
class Lent:
    """`folders` of the `project` hold its dependencies.

    `twins` are installed copies of its own code, each with the path of what it is a copy of.
    """

    project: Path
    folders: tuple[str, ...]
    twins: Mapping[Path, str]

    def put_in(self, root: Path) -> None:
        """Make the folders anew, out of links. Imports of a twin lead to the trial's own code."""
        copy = snapshots.Copy(self.project, root)
        for folder in self.folders:
            place = root / folder
            if place.parent.is_dir() and place.parent.resolve() == place.parent:
                remove(place)
                copy.borrow_dependencies(folder)
        for twin, path in self.twins.items():
            if twin.is_relative_to(self.project):
                link = root / twin.relative_to(self.project)
                if link.is_symlink() and link.parent.resolve() == link.parent:
                    link.unlink()
                    link.symlink_to(root / path)

    def hidden(self, places: Iterable[Path]) -> tuple[Path, ...]:
        """All of the `places` but the dependencies, and the twins with their bytecode."""
        kept = [self.project / folder for folder in self.folders]
        found = [path for place in places for path in _around(place, kept)]
        for twin in self.twins:
            found += [twin, *twin.parent.glob(f"__pycache__/{twin.stem}.*.pyc")]
        found.append(common.user_cache().parent / "uv/archive-v0")
        return tuple(dict.fromkeys(found))


def find(project: Path, fix: Mapping[str, str], fresh_for: str) -> Lent:
    """`fix` has the files that a trial must not find. Listings are kept for one `fresh_for`."""
    folders = _folders(project, fresh_for)
    twins = {}
    for path, value in fix.items():
        if not (value and is_code(path)):
            continue
        lines = _lines(base64.b64decode(value.partition(":")[2]))
        for other in _installed(project, folders, fresh_for).get(os.path.basename(path), ()):
            with suppress(OSError):
                if _is_version(lines, _lines(Path(other).read_bytes()), Path(other), path):
                    twin, original = _roots(Path(other), Path(path))
                    twins[twin] = str(original)
    return Lent(project, folders, twins)


def _is_version(ours: set[bytes], theirs: set[bytes], other: Path, path: str) -> bool:
    """Whether two files of one name are one file's versions. A few lines may agree by chance."""
    shared = len(ours & theirs)
    same_folder = other.parent.name == Path(path).parent.name
    return shared * 3 > len(ours) and (same_folder or shared >= 10 or ours == theirs)


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines() if len(line.strip()) > 8}


def _roots(twin: Path, original: Path) -> tuple[Path, Path]:
    """The highest folders of the same name that hold the two, or else the files themselves."""
    while original.parent.name and twin.parent.name == original.parent.name:
        twin, original = twin.parent, original.parent
    return twin, original


@lru_cache(1)
def _folders(project: Path, fresh_for: str) -> tuple[str, ...]:
    """None where the project is on another machine, whose own programs then have to do."""
    if not project.is_dir():
        return ()
    untracked = git.git(project, "ls-files", "-z", "--others", "--directory")
    names = os.listdir(project) if untracked is None else [n.rstrip("/") for n in untracked]
    return tuple(name for name in names if snapshots.holds_dependencies(project / name))


@lru_cache(1)
def _installed(project: Path, folders: tuple[str, ...], fresh_for: str) -> dict[str, list[str]]:
    """The paths of all installed files, by their names."""
    pythons = filter(None, (sys.executable, shutil.which("python"), shutil.which("python3")))
    roots = {project / folder for folder in folders}
    for python in pythons:
        for program in (Path(python), Path(python).resolve()):
            roots.update(program.parents[1].glob("lib*/python*/*-packages"))
    roots.update(path for pattern in _LIBRARIES for path in Path.home().glob(pattern))
    found = defaultdict(list)
    for root in {root.resolve() for root in roots}:
        for folder, _, names in os.walk(root):
            for name in names:
                found[name].append(f"{folder}/{name}")
    return found


def _around(place: Path, kept: list[Path]) -> Iterator[Path]:
    """A link is passed over: to hide it would hide what it leads to."""
    if not any(path.is_relative_to(place) for path in kept):
        yield place
    elif place not in kept:
        for inner in place.iterdir():
            if not inner.is_symlink():
                yield from _around(inner, kept)


def remove(path: Path) -> None:
    """Whatever is there, following no link."""
    if path.is_dir() and not path.is_symlink():
        snapshots.remove_tree(path)
    else:
        path.unlink(missing_ok=True)
