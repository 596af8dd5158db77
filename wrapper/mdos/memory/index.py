"""A full-text index of files, cached under STATE/ and brought up to date whenever it is used."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from mdos.memory.words import spaced
from mdos.record.files import locked
from mdos.record.paths import Workspace

# Raise this when the schema changes, or what any reader makes of a file.
FORMAT = 1
MOST_TERMS = 32
TITLE_WEIGHT = 2.0

Shelf = Literal["memory", "log", "skill", "workflow"]
T = TypeVar("T")


class Item(NamedTuple):
    """`title` and `body` are searched; `value` is JSON, and is what a search returns."""

    value: Any
    body: str
    title: str = ""
    tag: str = ""


class Hit(NamedTuple):
    """`matched` and `in_title` are the query's terms that the item, and its title, hold."""

    value: Any
    score: float
    matched: frozenset[str]
    in_title: frozenset[str]


class Index:
    """Each shelf has its own word statistics, so that a busy log cannot devalue a skill's name."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def sync(
        self, shelf: Shelf, files: Mapping[str, str], read: Callable[[str], Iterable[Item]]
    ) -> None:
        """Make the shelf hold `files` (path to `stamp`), reading only those that have changed."""
        run = self._db.execute
        known = dict(run("SELECT path, stamp FROM files WHERE shelf = ?", (shelf,)))
        for path, _ in known.items() - files.items():
            owned, key = "FROM items WHERE shelf = ? AND path = ?", (shelf, path)
            run(f"DELETE FROM {shelf} WHERE rowid IN (SELECT id {owned})", key)
            run(f"DELETE {owned}", key)
            run("DELETE FROM files WHERE shelf = ? AND path = ?", key)
        for path, now in sorted(files.items() - known.items()):
            run("INSERT INTO files VALUES (?, ?, ?)", (shelf, path, now))
            for item in read(path):
                row = (shelf, path, item.tag, json.dumps(item.value))
                added = run("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                words = (added, spaced(item.title), spaced(item.body))
                run(f"INSERT INTO {shelf} (rowid, title, body) VALUES (?, ?, ?)", words)

    def tagged(self, shelf: Shelf, tag: str = "") -> list[Any]:
        """The values with this tag, by path and then in their file's order."""
        query = "SELECT value FROM items WHERE shelf = ? AND tag = ? ORDER BY path, id"
        rows = self._db.execute(query, (shelf, tag))
        return list(json.loads("[" + ",".join(value for (value,) in rows) + "]"))

    def search(self, shelf: Shelf, terms: list[str], limit: int) -> list[Hit]:
        """The items that hold any of the terms, best first by BM25, then newest first."""
        holders = {term: found for term in terms if (found := self._holders(shelf, _quoted(term)))}
        rarest = sorted(holders, key=lambda term: len(holders[term]))[:MOST_TERMS]
        if not rarest:
            return []
        titled = {term: self._holders(shelf, f"title: {_quoted(term)}") for term in rarest}
        rows = self._db.execute(
            f"SELECT id, value, score FROM (SELECT rowid AS id, -bm25({shelf}, ?, 1) AS score"
            f" FROM {shelf} WHERE {shelf} MATCH ? ORDER BY score DESC, id DESC LIMIT ?)"
            " JOIN items USING (id) ORDER BY score DESC, id DESC",
            (TITLE_WEIGHT, " OR ".join(map(_quoted, rarest)), limit),
        )
        return [
            Hit(
                json.loads(value),
                score,
                frozenset(term for term in rarest if row in holders[term]),
                frozenset(term for term in rarest if row in titled[term]),
            )
            for row, value, score in rows
        ]

    def _holders(self, shelf: Shelf, query: str) -> set[int]:
        rows = self._db.execute(f"SELECT rowid FROM {shelf} WHERE {shelf} MATCH ?", (query,))
        return {row for (row,) in rows}


def stamps(paths: Iterable[str | Path]) -> dict[str, str]:
    """For each path that exists, a text that changes whenever its content does."""
    found = {}
    for path in map(str, paths):
        try:
            path.encode()
            stat = os.stat(path)
        except (OSError, UnicodeEncodeError):
            continue
        found[path] = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
    return found


def with_index(workspace: Workspace, use: Callable[[Index], T]) -> T:
    """Call `use` with the cached index, else with a rebuilt one, else with one in memory."""
    path = workspace.state / "recall.sqlite"
    with suppress(OSError, sqlite3.Error), locked(path.with_suffix(".lock")):
        with suppress(sqlite3.Error, ValueError):
            return _use(str(path), use)
        path.unlink(missing_ok=True)
        path.with_suffix(".sqlite-journal").unlink(missing_ok=True)
        return _use(str(path), use)
    return _use(":memory:", use)


def _use(path: str, use: Callable[[Index], T]) -> T:
    with closing(sqlite3.connect(path, isolation_level=None)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("BEGIN")
        if db.execute("PRAGMA user_version").fetchone() != (FORMAT,):
            # This fails on an index of another format, which is then replaced.
            db.execute("CREATE TABLE files (shelf, path, stamp, PRIMARY KEY (shelf, path))")
            db.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, shelf, path, tag, value)")
            db.execute("CREATE INDEX by_path ON items (shelf, path)")
            db.execute("CREATE INDEX by_tag ON items (shelf, tag, path)")
            for shelf in get_args(Shelf):
                columns = "title, body, tokenize = 'porter unicode61'"
                db.execute(f"CREATE VIRTUAL TABLE {shelf} USING fts5({columns})")
            db.execute(f"PRAGMA user_version = {FORMAT}")
        return use(Index(db))


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'
