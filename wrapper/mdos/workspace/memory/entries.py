"""Changing MEMORY.md. All else in the file keeps its bytes."""

import re
from collections.abc import Mapping
from datetime import date, timedelta

from mdos.system.common import UsageError, Workspace
from mdos.system.common.phrases import first
from mdos.workspace.markdown import append, read_notes, rewrite
from mdos.workspace.memory.reading import Entry, Memory, Passage, parse_memory

LIFE_DAYS = 30


def read_memory(workspace: Workspace) -> Memory:
    return parse_memory(read_notes(workspace.memory))


def is_stale(entry: Entry) -> bool:
    """Whether it is a run's lesson that no run has observed again for a month."""
    oldest = str(date.today() - timedelta(days=LIFE_DAYS))
    return entry.type == "Lesson" and entry.is_from_run and "" < entry.date < oldest


def add_entry(workspace: Workspace, entry: Entry) -> bool:
    """Append the entry unless MEMORY.md already says the same. Returns whether the file changed.

    An observation that says the same gives way to a person's entry, or to a later observation.
    """
    if not entry.key:
        raise UsageError("an entry needs a statement", fix="give one sentence to remember")
    outdated = False

    def addition(text: str) -> str:
        nonlocal outdated
        memory = parse_memory(text)
        if entry.key in memory.known():
            outdated = any(_supersedes(entry, old) for old in memory.plain().values())
            same = [old for old in memory.entries if old.key == entry.key]
            if outdated or not _says_more(entry, same):
                return ""
        opening = "# Memory\n\n" if not text else "" if text.endswith("\n\n") else "\n"
        return opening + entry.markdown()

    def renewal(text: str) -> str:
        plain = parse_memory(text).plain()
        places = [rows for rows, old in plain.items() if _supersedes(entry, old)]
        return spliced(text, dict.fromkeys(places[:1], entry.markdown()))

    added = append(workspace.memory, addition, vouched=True)
    if outdated:
        rewrite(workspace.memory, renewal)
    return added or outdated


def _says_more(new: Entry, same: list[Entry]) -> bool:
    """Whether a person adds a type, notes or their own word to what the file says."""
    if new.source == "observation" or not (same or new.notes or new.type != "Fact"):
        return False
    own = (old for old in same if old.source != "observation")
    return not any(new.type in ("Fact", old.type) and new.notes in old.notes for old in own)


def _supersedes(new: Entry, old: Entry) -> bool:
    if old.source != "observation" or old.key != new.key:
        return False
    return new.source != "observation" or (old.is_from_run and new.date > old.date)


def find(memory: Memory, words: str, *, other_than: str = "") -> list[Passage]:
    """The entry that has these words, once for each copy of it. Raises UsageError.

    `other_than` is the key of an entry that is not meant.
    """
    wanted = Entry("", words).key.removeprefix("- ")
    if not wanted:
        raise UsageError("no entry is named", fix="give some of its words")
    passages = [passage for passage in memory.passages if passage.key != other_than]
    found = (
        [p for p in passages if wanted in (p.key, Entry("", p.text).key)]
        or [p for p in passages if _has(p.statement, wanted)]
        or [p for p in passages if all(_has(p.text, word) for word in wanted.split())]
    )
    if not found:
        raise UsageError(f"no entry in MEMORY.md has “{words}”", fix="give words as it has them")
    if len({passage.key for passage in found}) > 1:
        listed = "\n".join(first([f"  {passage.text}" for passage in found], 10))
        raise UsageError(f"{len(found)} entries have “{words}”. Give more words of one:\n{listed}")
    for passage in found:
        if not passage.is_alone:
            problem = (
                f"“{words}” is among other text, on line {passage.rows.start + 1} of MEMORY.md"
            )
            raise UsageError(problem, fix="edit it there")
    return found


def _has(text: str, words: str) -> bool:
    """Whole words only: "port" is not in "report"."""
    text, words = (part.casefold().replace("\u2019", "'") for part in (text, words))
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", text))


def forget(workspace: Workspace, words: str, *, other_than: str = "") -> Passage:
    """Remove the entry that `find` finds, and return it."""
    found = find(read_memory(workspace), words, other_than=other_than)

    def without(text: str) -> str:
        copies = find(parse_memory(text), found[0].text, other_than=other_than)
        return spliced(text, {passage.rows: "" for passage in copies})

    rewrite(workspace.memory, without)
    return found[0]


def spliced(text: str, changes: Mapping[range, str]) -> str:
    """The text with those lines replaced. An entry that goes takes one blank line with it."""
    lines = [f"{line}\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    for rows, new in changes.items():
        lines[rows.start : rows.stop] = [new] + [""] * (len(rows) - 1)
        parted = "".join(lines[rows.stop : rows.stop + 1]) in ("", "\n")
        if not new and parted and lines[rows.start - 1] == "\n":
            lines[rows.start - 1] = ""
    return "".join(lines)
