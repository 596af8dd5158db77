"""`read`, `write` and `edit`. They run in the wrapper, so they keep to the fence themselves."""

import os
import re
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from mdos.core.journal import Action, content_of, in_git
from mdos.guards import MARKER, Ruling
from mdos.guards.effects import Project
from mdos.system.common import UsageError, overwrite
from mdos.system.models import images
from mdos.system.prompts import as_data, render
from mdos.system.sandbox import Finished, Grants, Sandbox
from mdos.system.snapshots import LINKED, text_diff
from mdos.system.tools import in_place
from mdos.system.tools.document import Document, with_lf
from mdos.system.tools.output import DIFF_CUT, clip, markers_in
from mdos.system.tools.registry import FLAG, NUMBER, TEXT, Refused, finished, spec
from mdos.system.tools.sightings import Sightings
from mdos.workspace.markdown import decode_text, encoding_of, errors_for, legible

PAGE_CHARACTERS = 20_000  # With its numbers, a page must fit in the journal uncut.
LINES_AROUND, MOST_EDITED_LINES = 2, 16
MAX_EDIT_BYTES = 16 << 20


class FileTool:
    def __init__(self, sandbox: Sandbox, project: Project) -> None:
        self.fence, self.project = sandbox.fence, project
        self._temp, self._tmp = sandbox.temp.resolve(), sandbox.tmp
        own = (self._temp, self._tmp.folder) if self._tmp else (self._temp,)
        self.writable = (self.fence.project, *own, *self.fence.writable)

    def locate(self, action: Action, within: tuple[Path, ...]) -> Path:
        """The action's path with links followed. Raises Refused unless it is `within`."""
        given = action.arguments["path"]
        named = re.sub(r"^\$(TMPDIR|\{TMPDIR\})(?=/|$)", lambda _: str(self._temp), given)
        try:
            named = str(self.fence.project / os.path.expanduser(named))
            path = Path(os.path.realpath(self._tmp.outside(named) if self._tmp else named))
        except ValueError as error:
            raise Refused(f"{given!r} is not a path") from error
        path = _as_on_disk(path, _depth(path, within))
        # The deepest folder decides: a hidden one may hold the project, or a folder of skills.
        hidden = (*self.fence.hidden, *self.fence.workspace.vaults)
        if _depth(path, within) <= _depth(path, hidden):
            hint = ". For a scratch file, use $TMPDIR/NAME" * given.startswith("/tmp/")
            raise Refused(f"{given} is outside the project, {self.fence.project}{hint}")
        if os.path.exists(path) and not (path.is_file() or path.is_dir()):
            raise Refused(f"{given} is not a regular file")
        return path

    def scrubbed(self, text: str) -> list[str]:
        """The lines without their secrets, which numbers in front of them would disguise."""
        return self.project.journal.scrub(text).removesuffix("\n").split("\n")


def _as_on_disk(path: Path, kept: int) -> Path:
    """Where a disk ignores case, as a Mac's does, `soul.md` must count as SOUL.md.

    The first `kept` parts stay as they are.
    """
    found = Path(*path.parts[:kept])
    for name in path.parts[kept:]:
        with suppress(OSError):
            if os.path.lexists(found / name) and name not in (names := os.listdir(found)):
                name = next((n for n in names if _folded(n) == _folded(name)), name)
        found /= name
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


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
            names = sorted(child.name + "/" * child.is_dir() for child in path.iterdir())
            return self._page(action, (f"{name}\n" for name in names))
        start = _start_of(path)
        if kind := images.media_type(start):
            return _image(start, kind, path.stat().st_size)
        encoding = encoding_of(start)
        if "\0" in start[:4096].decode(encoding, "replace"):
            return finished(f"This is a binary file of {path.stat().st_size} bytes.", ok=False)
        errors = "surrogateescape" if errors_for(encoding) == "surrogateescape" else "replace"
        with path.open(encoding=encoding, errors=errors) as text:
            return self._page(action, _lines_of(text))

    def _page(self, action: Action, lines: Iterable[str]) -> Finished:
        first = min(max(1, action.arguments.get("offset", 1)), sys.maxsize)
        limit = max(0, action.arguments.get("limit", 0)) or None
        page: list[str] = []
        size, more = 0, ""
        for line in islice(lines, first - 1, None):
            size += len(f"{first + len(page)}\t{line}")
            if len(page) == limit or (page and size > PAGE_CHARACTERS):
                more = f"[more from offset {first + len(page)}]"
                break
            page.append(line)
        if not page:
            return finished(f"There is no line {first}.")
        text = "".join(page)
        shown = legible(text.removeprefix("\ufeff") if first == 1 else text)
        return finished(f"{_numbered(self.scrubbed(shown), first)}\n{more}".rstrip("\n"))


def _lines_of(file: TextIO) -> Iterator[str]:
    """Of a line that is longer than a page, only the start is held."""
    while line := file.readline(PAGE_CHARACTERS):
        last, skipped = line, 0
        while not last.endswith("\n") and (last := file.readline(PAGE_CHARACTERS)):
            skipped += len(last.removesuffix("\n"))
        if skipped:
            line += f"[{skipped} characters left out]"
        yield line.removesuffix("\n") + "\n"


def _numbered(lines: list[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def _image(data: bytes, kind: str, size: int) -> Finished:
    if size > images.MOST_BYTES:
        return finished(render("images/too-large", size=size, most=images.MOST_BYTES), ok=False)
    return replace(finished(render("images/read", kind=kind, size=size)), image=data)


class Changing(FileTool, ABC):
    """What `write` and `edit` share: who may change a file, and what a change may hold."""

    @abstractmethod
    def revise(self, action: Action, path: Path) -> tuple[Document, bytes]:
        """The file as it is, and what it is to hold."""

    def rule(self, action: Action) -> Ruling:
        path = self.locate(action, (*self.writable, *self.fence.read_only))
        if path.is_dir():
            raise Refused(f"{action.arguments['path']} is a folder")
        kind = self.project.protected.kind_of(str(path))
        if kind == "instructions":
            before = _text(path.read_bytes(), path) if path.is_file() else ""
            name = os.path.relpath(path, self.fence.project)
            diff = text_diff(name, before, _text(self._checked(action, path)[1], path))
            reason = "it changes an instruction file"
            return Ruling(
                "ask", reason, (name,), diff, may_delete=True, edits=str(path), writes=str(path)
            )
        if kind or in_git(str(path).removeprefix(str(self.fence.project))):
            hint = " Use `remember`." if kind == "memory" else ""
            raise Refused(f"no action may change {action.arguments['path']}.{hint}")
        self.locate(action, self.writable)
        return Ruling(writes=str(path))

    def run(self, action: Action, grants: Grants) -> Finished:
        path = self.locate(action, (*self.writable, *self.fence.read_only))
        if path.exists() and not os.access(path, os.W_OK):
            raise Refused(f"{action.arguments['path']} is read-only")
        old, content = self._checked(action, path)
        entry = self.project.tracker.manifest.get(os.path.relpath(path, self.project.root))
        spare_links = int((content_of(entry) or "").startswith(LINKED))
        prepare = partial(in_place.prepare, self.project, path, content)
        try:
            overwrite(path, content, spare_links=spare_links, before_in_place=prepare)
        except KeyboardInterrupt:
            in_place.roll_back(self.project)
            raise
        kept = f" It keeps its form ({old.form}), which a command can convert." if old.form else ""
        return finished(f"Wrote {len(content)} bytes.{kept}{self.result(action, old, content)}")

    def result(self, action: Action, old: Document, content: bytes) -> str:
        """What more the model is told of the change."""
        return ""

    def _checked(self, action: Action, path: Path) -> tuple[Document, bytes]:
        try:
            old, content = self.revise(action, path)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise Refused(
                f"{action.arguments['path']} is in {_encoding(path)}, which cannot hold "
                f"{character!r} (U+{ord(character):04X}). Nothing was written. "
                "Spell it another way, or convert the file with a command first"
            ) from error
        new = content.decode(old.encoding, "replace")
        for marker in markers_in(new) - markers_in(old.text):
            if marker == MARKER:
                raise Refused(f"{MARKER} stands for a secret, and would replace it. Edit around it")
            if marker != DIFF_CUT or self._was_shown(marker):  # that one is also plain TOML
                raise Refused(
                    f"`{marker.strip()}` marks text that mdos left out of what you saw, and would "
                    "replace it. Read that part with offset and limit, or edit around it"
                )
        return old, content

    def _was_shown(self, text: str) -> bool:
        messages = self.project.journal.state.conversation.messages
        return any(text in message.content for message in messages if message.role == "tool")


class Write(Changing):
    spec = spec("write", {"path": TEXT, "content": TEXT})

    def __init__(self, sandbox: Sandbox, project: Project) -> None:
        super().__init__(sandbox, project)
        self._sightings = Sightings(project)

    def rule(self, action: Action) -> Ruling:
        ruling = super().rule(action)
        if self._sightings.is_stale(self.locate(action, (*self.writable, *self.fence.read_only))):
            raise Refused(
                f"{action.arguments['path']} has changed since you read it, and not by your doing. "
                "Nothing was written. `read` it again, and keep what changed"
            )
        return ruling

    def revise(self, action: Action, path: Path) -> tuple[Document, bytes]:
        old = Document(b"")  # A file that is new, binary or damaged has no form to keep.
        with suppress(FileNotFoundError, UnicodeDecodeError):
            found = Document(_start_of(path))
            old = old if "\0" in found.text[:4096] else found
        return old, old.rewritten(action.arguments["content"])


class Edit(Changing):
    spec = spec("edit", {"path": TEXT, "old": TEXT, "new": TEXT}, replace_all=FLAG)

    def revise(self, action: Action, path: Path) -> tuple[Document, bytes]:
        if not path.exists():
            raise Refused(f"{action.arguments['path']} does not exist. Use `write` to create it")
        if path.stat().st_size > MAX_EDIT_BYTES:
            raise Refused("the file is too large to edit. Use a command")
        try:
            document = Document(path.read_bytes())
        except UnicodeDecodeError as error:
            raise Refused(f"the file is damaged {_encoding(path)}. Use a command") from error
        given, new = action.arguments["old"], action.arguments["new"]
        old = with_lf(given)
        found = document.text.count(old) if old else 0
        if not found:
            fix = "Read the file, and copy it without the line numbers"
            if MARKER in old:
                fix = f"{MARKER} stands for a secret: give only the text before it or after it"
            raise Refused(f"`old` occurs 0 times. {fix}")
        if found > 1 and not action.arguments.get("replace_all"):
            raise Refused(f"`old` occurs {found} times. Give more of its line, or set replace_all")
        if given == new:
            raise Refused("`old` and `new` are the same, so nothing would change")
        start = document.text.index(old)
        if found == 1:
            return document, document.replaced(start, start + len(old), new, verbatim=old != given)
        rest = document.text[start:].replace(old, with_lf(new))
        return document, document.replaced(start, len(document.text), rest)

    def result(self, action: Action, old: Document, content: bytes) -> str:
        """The lines at the first change as they now are, and how many changes there were."""
        replaced, new = with_lf(action.arguments["old"]), with_lf(action.arguments["new"])
        line = old.text.count("\n", 0, old.text.index(replaced))
        start = max(0, line - LINES_AROUND)
        stop = line + min(new.count("\n") + 1, MOST_EDITED_LINES) + LINES_AROUND
        text = content.decode(old.encoding, "replace").removeprefix("\ufeff")
        lines = [clip(row, 300) for row in self.scrubbed(with_lf(text))[start:stop]]
        times = old.text.count(replaced)
        said = f" Replaced {times} matches. The first:" if times > 1 else ""
        return f"{said}\n{as_data('file', _numbered(lines, start + 1))}"


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(MAX_EDIT_BYTES, os.fstat(file.fileno()).st_size))


def _encoding(path: Path) -> str:
    return encoding_of(_start_of(path)) if path.exists() else "utf-8"


def _text(data: bytes, path: Path) -> str:
    try:
        return decode_text(data, path)
    except UsageError as error:
        raise Refused(error.problem) from error
