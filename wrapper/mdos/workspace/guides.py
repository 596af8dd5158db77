"""A project's guides for agents: AGENTS.md as Codex finds it, and CLAUDE.md as Claude Code does."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mdos.system.common import UsageError, matches
from mdos.workspace.markdown import encoding_of, normalise, split_front_matter

# In each folder Codex takes the first of its names that has text, and Claude Code all of its own.
CODEX_NAMES = ("AGENTS.override.md", "AGENTS.md")
CLAUDE_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
RULES = ".claude/rules"
MOST_BYTES = 128 * 1024
MOST_HOPS = 5

# The section that `init` writes tells other agents to call mdos, which its own model must not.
_FOR_OTHERS = re.compile(r"(?s)<!-- mdos: begin.*?<!-- mdos: end -->")
_FENCE = r"^ *(?P<fence>```|~~~).*?^ *(?P=fence)"
_CODE = re.compile(rf"(?ms){_FENCE}|`[^`\n]*`")
_FENCE_OR_COMMENT = re.compile(rf"(?ms)(?P<code>{_FENCE})|^ *<!--.*?-->\n?")
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")
_BRACES = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class Guide:
    """`path` has its links resolved. `text` is of the file's first MOST_BYTES."""

    path: Path
    text: str


@dataclass(frozen=True)
class Guides:
    """Nothing outside `top` is read, by a link or an import, nor what is not `allowed`."""

    top: Path
    allowed: Callable[[Path], bool]

    def of(self, folders: Iterable[Path]) -> list[Guide]:
        """Those that hold for all work in these folders, in the folders' order, each text once."""
        found: list[Guide] = []
        for folder in folders:
            codex = filter(None, (self._read(folder / name) for name in CODEX_NAMES))
            found += [*codex][:1]
            for name in CLAUDE_NAMES:
                found += self._with_imports([self._read(folder / name)])
            found += self._with_imports(rule for rule, paths in self._rules(folder) if not paths)
        return _distinct(found)

    def rules_for(self, folder: Path, files: Sequence[str]) -> list[Guide]:
        """The folder's rules whose `paths` cover one of the files, which are relative to it."""
        rules = [
            rule
            for rule, paths in self._rules(folder)
            if any(matches(paths, file) for file in files)
        ]
        return _distinct(self._with_imports(rules))

    def _rules(self, folder: Path) -> Iterator[tuple[Guide, list[str]]]:
        for path in sorted((folder / RULES).rglob("*.md")):
            if rule := self._read(path):
                with suppress(UsageError):
                    front = split_front_matter(f"{rule.text}\n", path, lenient=True)
                    yield Guide(rule.path, front.body), _globs(front.values.get("paths"))

    def _with_imports(self, guides: Iterable[Guide | None]) -> list[Guide]:
        """The guides without their comments, and then what they import, nearest first."""
        found: dict[Path, Guide] = {}
        for _ in range(MOST_HOPS + 1):
            imported: dict[Path, None] = {}
            for guide in guides:
                if guide and guide.path not in found:
                    text = _FENCE_OR_COMMENT.sub(lambda part: part["code"] or "", guide.text)
                    found[guide.path] = Guide(guide.path, text.strip())
                    imported |= dict.fromkeys(_imports(guide.path.parent, text))
            guides = map(self._read, imported)
        return [guide for guide in found.values() if guide.text]

    def _read(self, path: Path) -> Guide | None:
        if not os.path.isfile(path):
            return None
        path = Path(os.path.realpath(path))
        if not (path.is_relative_to(self.top) and self.allowed(path)):
            return None
        try:
            with path.open("rb") as file:
                data = file.read(MOST_BYTES)
        except OSError:
            return None
        text = _FOR_OTHERS.sub("", normalise(data.decode(encoding_of(data), "replace"))).strip()
        return Guide(path, text) if text and "\0" not in text else None


def _imports(folder: Path, text: str) -> Iterator[Path]:
    """An import may end a sentence, so a name that is no file is tried without its stop."""
    for written in _IMPORT.findall(_CODE.sub("", text)):
        name = written.replace("\\ ", " ")
        yield folder / (name if os.path.isfile(folder / name) else name.rstrip(".,;:)"))


def _globs(paths: object) -> list[str]:
    """A rule's `paths`: a list, or one text with commas. `{a,b}` stands for each of them."""
    if isinstance(paths, str):
        paths = re.split(r",(?![^{]*\})", paths)
    waiting = [str(path).strip() for path in paths] if isinstance(paths, list) else []
    found: list[str] = []
    while waiting and len(found) < 1000:
        glob = waiting.pop()
        if braces := _BRACES.search(glob):
            head, tail = glob[: braces.start()], glob[braces.end() :]
            waiting += [head + choice + tail for choice in braces[1].split(",")]
        elif glob:
            found.append(glob)
    return found


def _distinct(guides: list[Guide]) -> list[Guide]:
    """CLAUDE.md is often a link to AGENTS.md, a copy of it, or an import of it."""
    kept: list[Guide] = []
    for guide in guides:
        if not any(guide.path == old.path or guide.text == old.text for old in kept):
            kept.append(guide)
    return kept
