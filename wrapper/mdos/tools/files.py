"""`read`, `write` and `edit`. They run in the wrapper, so they keep to the fence themselves."""

import os
import sys
from itertools import islice
from pathlib import Path

from mdos.guards.protected import Protected
from mdos.guards.ruling import Ruling
from mdos.guards.sandbox import Fence, Finished, Grants
from mdos.guards.secrets import MARKER
from mdos.guards.snapshots.diff import text_diff
from mdos.playbooks.text import decode_text
from mdos.record.actions import Action
from mdos.record.entries import in_git
from mdos.record.errors import UsageError
from mdos.record.files import write_atomic
from mdos.tools.registry import NUMBER, TEXT, Refused, finished, spec

MAX_READ_CHARACTERS = 200_000
MAX_EDIT_BYTES = 16 << 20


class FileTool:
    def __init__(self, fence: Fence, protected: Protected, temp: Path) -> None:
        self.fence, self.protected = fence, protected
        self.writable = (fence.project, temp.resolve(), *fence.writable)

    def locate(self, action: Action, within: tuple[Path, ...]) -> Path:
        """The action's path with links followed. Raises Refused unless it is `within`."""
        given = action.arguments["path"]
        try:
            path = Path(os.path.realpath(self.fence.project / os.path.expanduser(given)))
        except ValueError as error:
            raise Refused(f"{given!r} is not a path") from error
        # The deepest folder decides: a hidden one may hold the project, or a folder of skills.
        hidden = (*self.fence.hidden, *self.fence.workspace.vaults)
        if _depth(path, within) <= _depth(path, hidden):
            raise Refused(f"{given} is outside the project, {self.fence.project}")
        if os.path.exists(path) and not (path.is_file() or path.is_dir()):
            raise Refused(f"{given} is not a regular file")
        return path


def _depth(path: Path, folders: tuple[Path, ...]) -> int:
    """How deep the deepest of `folders` that holds `path` is; 0 if none does."""
    return max((len(f.parts) for f in folders if path.is_relative_to(f)), default=0)


class Read(FileTool):
    spec = spec("read", {"path": TEXT}, offset=NUMBER, limit=NUMBER)

    def rule(self, action: Action) -> Ruling:
        self._path(action)
        return Ruling()

    def _path(self, action: Action) -> Path:
        return self.locate(
            action, (*self.writable, self.fence.workspace.root, *self.fence.read_only)
        )

    def run(self, action: Action, grants: Grants) -> Finished:
        path = self._path(action)
        if not path.exists():
            return finished(f"No such file: {action.arguments['path']}", ok=False)
        if path.is_dir():
            return finished("\n".join(sorted(c.name + "/" * c.is_dir() for c in path.iterdir())))
        with path.open("rb") as file:
            start = file.read(4096)
        wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
        if b"\0" in start and not wide:
            return finished(f"This is a binary file of {path.stat().st_size} bytes.", ok=False)
        first = min(max(1, action.arguments.get("offset", 1)), sys.maxsize)
        limit = max(0, action.arguments.get("limit", 0)) or None
        lines: list[str] = []
        size = 0
        with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as text:
            every = iter(lambda: text.readline(MAX_READ_CHARACTERS), "")
            for line in islice(every, first - 1, None):
                if len(lines) == limit or size > MAX_READ_CHARACTERS:
                    lines.append(f"[more from offset {first + len(lines)}]")
                    break
                lines.append(line)
                size += len(line)
        return finished("".join(lines))


class Write(FileTool):
    spec = spec("write", {"path": TEXT, "content": TEXT})

    def content(self, action: Action, path: Path) -> bytes:
        """What the file is to hold."""
        return str(action.arguments["content"]).encode(errors="replace")

    def rule(self, action: Action) -> Ruling:
        path = self.locate(action, (*self.writable, *self.fence.read_only))
        if path.is_dir():
            raise Refused(f"{action.arguments['path']} is a folder")
        kind = self.protected.kind_of(str(path))
        if kind == "instructions":
            before = _text(path.read_bytes(), path) if path.is_file() else ""
            name = os.path.relpath(path, self.fence.project)
            diff = text_diff(name, before, _text(self.content(action, path), path))
            reason = "it changes an instruction file"
            return Ruling("ask", reason, (name,), diff, may_delete=True, edits=str(path))
        if kind or in_git(str(path).removeprefix(str(self.fence.project))):
            hint = " Use `remember`." if kind == "memory" else ""
            raise Refused(f"no action may change {action.arguments['path']}.{hint}")
        self.locate(action, self.writable)
        return Ruling()

    def run(self, action: Action, grants: Grants) -> Finished:
        path = self.locate(action, (*self.writable, *self.fence.read_only))
        if path.exists() and not os.access(path, os.W_OK):
            raise Refused(f"{action.arguments['path']} is read-only")
        content = self.content(action, path)
        marks = content.count(MARKER.encode())
        if marks and marks > (path.read_bytes().count(MARKER.encode()) if path.is_file() else 0):
            raise Refused(f"{MARKER} stands for a secret, and would replace it. Edit around it")
        write_atomic(path, content)
        return finished(f"Wrote {len(content)} bytes.")


class Edit(Write):
    spec = spec("edit", {"path": TEXT, "old": TEXT, "new": TEXT})

    def content(self, action: Action, path: Path) -> bytes:
        """The file with one passage replaced, and every other byte as it was."""
        if not path.exists():
            raise Refused(f"{action.arguments['path']} does not exist. Use `write` to create it")
        if path.stat().st_size > MAX_EDIT_BYTES:
            raise Refused("the file is too large to edit. Use a command")
        data = path.read_bytes()
        encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")
        errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
        text = data.decode(encoding, errors)
        old, new = action.arguments["old"], action.arguments["new"]
        if "\r\n" in text and "\r" not in old + new and (old not in text or "\n" not in old):
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not old or text.count(old) != 1:
            found = text.count(old) if old else 0
            fix = "Give more of its line, or use `sed`" if found else "Read the file, and copy it"
            raise Refused(f"`old` must occur exactly once, and occurs {found} times. {fix}")
        if old == new:
            raise Refused("`old` and `new` are the same, so nothing would change")
        return text.replace(old, new).encode(encoding, errors)


def _text(data: bytes, path: Path) -> str:
    try:
        return decode_text(data, path)
    except UsageError as error:
        raise Refused(error.problem) from error
