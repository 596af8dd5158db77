"""The archive: every variant with its parent, scores and fate, and what each case was used for.

Rows are only ever added, and each names itself, so two archives merge as a union.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from mdos.api import UsageError, Workspace, digest
from mdos_plugins.improve.evals import Case

FORMAT = 1
MOST_USES = 500
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS variants (
    id TEXT PRIMARY KEY, playbook TEXT, text TEXT, parent TEXT, origin TEXT);
CREATE TABLE IF NOT EXISTS history (
    variant TEXT, at REAL, run TEXT, fate TEXT, note TEXT, scores TEXT, against TEXT, imported INT,
    PRIMARY KEY (variant, run, fate));
CREATE TABLE IF NOT EXISTS roles (mark TEXT, role TEXT, PRIMARY KEY (mark, role));
CREATE TABLE IF NOT EXISTS uses (mark TEXT, test TEXT, use INT, PRIMARY KEY (mark, test));
PRAGMA user_version = {FORMAT};
"""
_TEXT = {"type": "string"}
# What an export holds: each table's columns, in order, less `imported`.
_COLUMNS: dict[str, dict[str, Any]] = {
    "variants": dict.fromkeys(("id", "playbook", "text", "parent", "origin"), _TEXT),
    "history": {
        "variant": _TEXT,
        "at": {"type": "number", "minimum": 0, "maximum": 1e11},
        **dict.fromkeys(("run", "fate", "note"), _TEXT),
        "scores": {"type": "object", "additionalProperties": {"type": "number"}},
        "against": _TEXT,
    },
    "roles": {"mark": _TEXT, "role": {"enum": ["reflection", "selection", "sealed"]}},
    "uses": {
        "mark": _TEXT,
        "test": _TEXT,
        "use": {"type": "integer", "minimum": 1, "maximum": MOST_USES},
    },
}


@dataclass(frozen=True)
class Turn:
    """Something that befell a variant. `against` is the variant that it met or changed places with.

    `scores` are means, by the part of the cases on which they were taken.
    """

    at: float
    run: str
    fate: str
    note: str
    scores: dict[str, float]
    against: str
    imported: bool


@dataclass(frozen=True)
class Variant:
    """One text of a playbook. `origin` is `person` or `model`; `history` is oldest first."""

    id: str
    playbook: str
    text: str
    parent: str
    origin: str
    history: tuple[Turn, ...]

    @property
    def imported(self) -> bool:
        return {turn.imported for turn in self.history} == {True}

    @property
    def fate(self) -> str:
        """What last befell it here, or if it is only imported, elsewhere."""
        own = [turn for turn in self.history if not turn.imported] or self.history
        return own[-1].fate if own else "untried"

    @property
    def veto(self) -> str:
        """The rule that ruled it out, if one did."""
        return next((turn.note or "a rule" for turn in self.history if turn.fate == "vetoed"), "")

    def has_beaten(self, other: str) -> bool:
        """Whether it won a sealed test, in this workspace, against that variant."""
        own = (turn for turn in self.history if not turn.imported)
        return any((turn.fate, turn.against) == ("offered", other) for turn in own)

    @property
    def proven(self) -> bool | None:
        """Whether its last promotion followed such a win. None if it has had none."""
        promotions = [turn for turn in self.history if turn.fate == "promoted"]
        return self.has_beaten(promotions[-1].against) if promotions else None

    @property
    def scores(self) -> dict[str, float]:
        return {part: score for turn in self.history for part, score in turn.scores.items()}


def variant_id(playbook: str, text: str) -> str:
    return digest(playbook, text)


def _marks(case: Case) -> tuple[str, str]:
    """A case is still known after a new name, and after a change to its setup or checks."""
    return case.id, digest(case.name, case.task, ascii(sorted(case.inputs.items())))


class Archive:
    """Its methods raise UsageError if the file is damaged, or of a later format."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.state / "variants.sqlite"

    def variants(self, playbook: str | None = None) -> list[Variant]:
        """Those of one playbook, by its path from the workspace, or all. Oldest first."""
        with self._open() as db:
            history: dict[str, list[Turn]] = {}
            for id_, at, run, fate, note, scores, against, imported in db.execute(
                "SELECT * FROM history ORDER BY at"
            ):
                turn = Turn(at, run, fate, note, json.loads(scores), against, bool(imported))
                history.setdefault(id_, []).append(turn)
            rows = db.execute("SELECT * FROM variants ORDER BY rowid")
            return [
                Variant(id_, name, text, parent, origin, tuple(history.get(id_, ())))
                for id_, name, text, parent, origin in rows
                if playbook in (None, name)
            ]

    def find(self, prefix: str) -> Variant:
        found = [variant for variant in self.variants() if variant.id.startswith(prefix)]
        if len(found) != 1:
            problem = f"{len(found) or 'no'} variants have an id that starts with `{prefix}`"
            raise UsageError(problem, fix="`variants list` gives the ids")
        return found[0]

    def lineage(self, prefix: str) -> list[Variant]:
        """A variant, then its parent, and so on."""
        line = [self.find(prefix)]
        others = {v.id: v for v in self.variants(line[0].playbook) if v.id != line[0].id}
        while line[-1].parent in others:
            line.append(others.pop(line[-1].parent))
        return line

    def add(self, playbook: str, text: str, parent: str, origin: str) -> str:
        """Returns its id. A text that is known keeps its first parent."""
        row = variant_id(playbook, text), playbook, text, parent, origin
        with self._open(write=True) as db:
            _insert(db, "variants", [row])
        return row[0]

    def note(
        self,
        variant: str,
        run: str,
        fate: str,
        note: str = "",
        scores: Mapping[str, float] | None = None,
        against: str = "",
    ) -> None:
        """Add to a variant's history. A resumed run adds nothing twice."""
        row = variant, time.time(), run, fate, note, json.dumps(scores or {}), against, False
        with self._open(write=True) as db:
            _insert(db, "history", [row])

    def roles(self, cases: Sequence[Case]) -> dict[str, str]:
        """By id, for those that have one. Once a search has seen a case, it is never sealed."""
        with self._open() as db:
            known = set(db.execute("SELECT * FROM roles"))
        return {
            case.id: role
            for role in ("sealed", "selection", "reflection")
            for case in cases
            if any((mark, role) in known for mark in _marks(case))
        }

    def assign(self, parts: Mapping[str, Sequence[Case]]) -> None:
        rows = [(m, role) for role, cases in parts.items() for c in cases for m in _marks(c)]
        with self._open(write=True) as db:
            _insert(db, "roles", rows)

    def use(self, cases: Sequence[Case], test: str = "", *, spend: bool = False) -> int:
        """Which use of these sealed cases `test` is: one more than the most used of them has had.

        A test that has been spent keeps its number.
        """
        marks = {mark for case in cases for mark in _marks(case)}
        with self._open(write=spend) as db:
            if own := db.execute("SELECT use FROM uses WHERE test = ?", [test]).fetchone():
                return int(own[0])
            counts = db.execute("SELECT mark, max(count(*), max(use)) FROM uses GROUP BY mark")
            use = min(MOST_USES, 1 + max((n for mark, n in counts if mark in marks), default=0))
            _insert(db, "uses", [(mark, test, use) for mark in marks if spend])
        return int(use)

    def export(self) -> dict[str, Any]:
        """All of it, as a JSON value. It holds no case, only their fingerprints."""
        data: dict[str, Any] = {"format": FORMAT}
        with self._open() as db:
            for table, columns in _COLUMNS.items():
                rows = db.execute(f"SELECT * FROM {table} ORDER BY rowid")
                data[table] = [dict(zip(columns, row, strict=False)) for row in rows]
        for turn in data["history"]:
            turn["scores"] = json.loads(turn["scores"])
        return data

    def merge(self, data: Any, source: str = "") -> int:
        """Add an export, all or nothing, and count the new variants. No playbook changes."""
        _validate(data, source)
        with self._open(write=True) as db:
            added = {}
            for table, columns in _COLUMNS.items():
                rows = [[row[name] for name in columns] for row in data[table]]
                if table == "history":
                    rows = [[*row[:5], json.dumps(row[5]), row[6], True] for row in rows]
                added[table] = _insert(db, table, rows)
        return added["variants"]

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Reading makes no file."""
        if write:
            self.path.parent.mkdir(exist_ok=True)
        place = self.path if write or self.path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(place, timeout=60)) as db, db:
                version = db.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise UsageError("a later mdos wrote this", path=self.path, fix="upgrade mdos")
                if not version:
                    db.executescript(_SCHEMA)
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sqlite3.DatabaseError as error:
            fix = "restore it, or move it away and `variants import` an export"
            raise UsageError(f"cannot use the archive: {error}", path=self.path, fix=fix) from error


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> int:
    if not rows:
        return 0
    holes = ", ".join("?" * len(rows[0]))
    return db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({holes})", rows).rowcount


def _validate(data: Any, source: str) -> None:
    from jsonschema import Draft202012Validator

    def record(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties)}

    tables = {name: {"type": "array", "items": record(row)} for name, row in _COLUMNS.items()}
    errors = Draft202012Validator(record({"format": {"const": FORMAT}} | tables)).iter_errors(data)
    problem = next((f"{error.message[-120:]}, at {error.json_path}" for error in errors), "")
    if not problem:
        try:
            json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            problem = "it holds a value that is not text or a number"
        if any(v["id"] != variant_id(v["playbook"], v["text"]) for v in data["variants"]):
            problem = "a variant's text is not the one that was scored"
    if problem:
        fix = "make it again with `variants export`, on the same version of mdos"
        raise UsageError(f"this is not an export of variants: {problem}", path=source, fix=fix)
