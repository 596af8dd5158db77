"""The one way to commit a run's changes: those, and nothing of the person's.

Contents come from the store, never from the working tree, which is not touched. No hook runs,
since a hook would run the project's code outside the sandbox.
"""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from mdos.api import Change, MdosError, UsageError, git, one_line, snapshots

_SETTINGS = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_LINK, _PLAIN, _PROGRAM = "120000", "100644", "100755"

Entry = str | None
"""What git has at a path, as `MODE ID`."""


@dataclass(frozen=True)
class Prepared:
    """A commit that no branch has yet. `asdict` makes it JSON, for a journal to keep.

    `commit` is empty if there was nothing to commit. `index` has each path's entry in the index
    as it was and as it should be. `left_out` says why a changed file is not in the commit.
    """

    commit: str = ""
    parent: str = ""
    index: dict[str, Sequence[Entry]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


class _LeftOut(Exception):
    """A file's change cannot be committed apart from the person's."""


def commit(
    project: Path, store: snapshots.Store, changes: Iterable[Change], message: str
) -> Prepared:
    """Commit the changes on the project's branch. To outlast a kill, keep what `prepare` gives."""
    changes = list(changes)
    while not publish(project, prepared := prepare(project, store, changes, message)):
        pass
    return prepared


def require_ready(project: Path) -> None:
    """Raise UsageError unless git could commit in the project."""
    if git.git(project, "rev-parse", "--is-inside-work-tree") != ["true"]:
        raise UsageError("there is no git repository to commit to", path=project, fix="`git init`")
    try:
        for who in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            _Repository(project).ask("var", who)
    except MdosError as error:
        fix = "set `git config user.name` and `git config user.email`"
        raise UsageError("git does not know who commits", path=project, fix=fix) from error


def skipped_hooks(project: Path) -> str:
    """A sentence that names the hooks which `git commit` would have run, if there are any."""
    folder = _Repository(project).hooks_folder()
    names = [name for name in _HOOKS if os.access(folder / name, os.X_OK)]
    if not names:
        return ""
    hooks = f"{' and '.join(names)} hook{'s' if len(names) > 1 else ''}"
    return (
        f"The commit was made without the project's {hooks}, since a hook would run outside the "
        "sandbox. To hold the work to one, run it in a check."
    )


def prepare(
    project: Path, store: snapshots.Store, changes: Iterable[Change], message: str
) -> Prepared:
    """Write the commit, and move nothing. `changes` are in the order in which they were made.

    Where the person has uncommitted edits in a file, only the changes' own lines are committed,
    and what the person had staged stays staged. Files that git ignores are passed over.
    """
    repository = _Repository(project)
    if any(git.resolve(repository.top, name) for name in _UNDER_WAY):
        raise MdosError(f"git is in the middle of a merge in {project}. Finish it first.")
    by_path: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if (
            snapshots.is_file(change.before) or snapshots.is_file(change.after)
        ) and not snapshots.in_git(change.path):
            by_path[change.path].append(change)
    parent = git.resolve(repository.top, "HEAD")
    committed, staged = repository.tree(parent), repository.staged()
    left_out = {p: "it is in another repository" for p in by_path if _is_nested(project, p)}
    paths = by_path.keys() - left_out.keys()
    tree, index = dict[str, Entry](), dict[str, Sequence[Entry]]()
    for path in sorted(paths - git.ignored(project, paths)):
        name, file = repository.prefix + path, _File(repository, store, path, by_path[path])
        old, held = committed.get(name), staged.get(name)
        try:
            if (new := file.applied_to(old)) != old:
                index[name] = [held, new if held == old else file.applied_to(held)]
                tree[name] = new
        except _LeftOut as why:
            left_out[path] = str(why)
    if not tree:
        return Prepared(left_out=left_out)
    return Prepared(repository.write(parent, tree, message), parent, index, left_out)


def publish(project: Path, prepared: Prepared) -> bool:
    """Put the commit on the branch, once. False if the branch has moved, so prepare it again."""
    if not prepared.commit:
        return True
    repository = _Repository(project)
    if git.git(project, "merge-base", "--is-ancestor", prepared.commit, "HEAD") is None:
        if git.resolve(repository.top, "HEAD") != prepared.parent:
            return False
        repository.ask(
            "update-ref", "-m", "commit: by mdos", "HEAD", prepared.commit, prepared.parent
        )
    staged = repository.staged()
    behind = {name: new for name, (old, new) in prepared.index.items() if staged.get(name) == old}
    repository.stage(behind, prepared.commit)
    return True


def _is_nested(project: Path, path: str) -> bool:
    folders = PurePosixPath(path).parents[:-1]
    return any(os.path.lexists(project / folder / ".git") for folder in folders)


class _Repository:
    """The repository that holds a project, which may be one of its folders: the `prefix`."""

    def __init__(self, project: Path) -> None:
        self.top = project
        self.prefix = self.ask("rev-parse", "--show-prefix")
        self.top = project / self.ask("rev-parse", "--show-cdup")

    def hooks_folder(self) -> Path:
        path = self.run("rev-parse", "--git-path", "hooks", hooks=True)
        return self.top / os.fsdecode(path).removesuffix("\n")

    def run(
        self, *arguments: str, stdin: bytes = b"", index: str = "", hooks: bool = False
    ) -> bytes:
        """Git gets a session of its own, so that no kill of ours leaves one of its locks behind.

        With `hooks` it knows where those are, which is only for a command that runs none.
        """
        no_hooks = [] if hooks else ["-c", f"core.hooksPath={os.devnull}"]
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_SETTINGS)
        }
        finished = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *no_hooks, *arguments],
            cwd=self.top,
            env=environment | ({"GIT_INDEX_FILE": index} if index else {}),
            input=stdin,
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        if finished.returncode:
            said = one_line(finished.stderr.decode(errors="replace"))
            raise MdosError(f"`git {arguments[0]}` failed: {said}")
        return finished.stdout

    def ask(self, *arguments: str, stdin: bytes = b"", index: str = "") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, index=index)).removesuffix("\n")

    def tree(self, commit: str) -> dict[str, str]:
        rows = self._rows("ls-tree", "-r", "-z", commit) if commit else []
        return {path: f"{mode} {blob}" for (mode, _, blob), path in rows}

    def staged(self) -> dict[str, str]:
        return {path: f"{mode} {blob}" for (mode, blob, _), path in self._rows("ls-files", "-sz")}

    def stage(self, entries: dict[str, Entry], like: str, index: str = "") -> None:
        """`like` is any object's id, for the length of one that is null."""
        gone = f"0 {'0' * len(like)}"
        lines = (f"{entry or gone}\t{path}\0" for path, entry in entries.items())
        given = os.fsencode("".join(sorted(lines)))  # Removals first: a file may become a folder.
        self.run("update-index", "-z", "--index-info", stdin=given, index=index)

    def write(self, parent: str, entries: dict[str, Entry], message: str) -> str:
        with tempfile.TemporaryDirectory(prefix="mdos-commit-") as scratch:
            index = f"{scratch}/index"
            self.run("read-tree", parent or "--empty", index=index)
            self.stage(entries, parent or self.ask("hash-object", "--stdin"), index)
            tree = self.ask("write-tree", index=index)
        options = ["-p", parent] * bool(parent) + ["-S"] * self.is_on("commit.gpgSign", "false")
        text = f"{message.strip()}\n".encode(errors="replace")
        return self.ask("commit-tree", *options, tree, stdin=text)

    def is_on(self, setting: str, default: str) -> bool:
        return self.ask("config", "--type=bool", "--default", default, setting) == "true"

    def _rows(self, *arguments: str) -> list[tuple[list[str], str]]:
        rows = (row.partition("\t") for row in self.ask(*arguments).split("\0") if row)
        return [(about.split(), path) for about, _, path in rows]


class _File:
    """One path's changes, in git's terms: after its filters, and with its line ends."""

    def __init__(
        self, repository: _Repository, store: snapshots.Store, path: str, made: list[Change]
    ) -> None:
        self.repository, self.store, self.made = repository, store, made
        self.name = repository.prefix + path
        self._known: dict[str, str] = {}

    def applied_to(self, entry: Entry) -> Entry:
        """What the changes make of a version that may lack the person's edits."""
        spans: list[tuple[Entry, Entry]] = []
        for change in self.made:
            before, after = self._entry(change.before), self._entry(change.after)
            if _blob(after) == _blob(entry) and _blob(before) != _blob(after):
                spans = []  # It has been committed as far as this.
            elif spans and spans[-1][1] == before:
                spans[-1] = spans[-1][0], after
            else:
                spans.append((before, after))
        for before, after in spans:
            entry = self._moved(entry, before, after)
        return entry

    def _moved(self, entry: Entry, before: Entry, after: Entry) -> Entry:
        if before == after:
            return entry
        if before is None or after is None or entry == before:
            return after
        if entry is None:
            raise _LeftOut("it is a file of yours that was never committed")
        mode = (entry if before[:6] == after[:6] else after)[:6]
        if _blob(entry) == _blob(before):
            return f"{mode} {_blob(after)}"
        if _blob(before) == _blob(after):
            return f"{mode} {_blob(entry)}"
        texts = [self.repository.run("cat-file", "blob", _blob(e)) for e in (before, entry, after)]
        merged = None if _LINK in (mode, entry[:6]) else _merged(*texts)
        if merged is None:
            raise _LeftOut("your uncommitted edits are in the same lines")
        return f"{mode} {self._hash('--no-filters', '--stdin', stdin=merged)}"

    def _entry(self, entry: str | None) -> Entry:
        if entry is None or not snapshots.is_file(entry):
            return None
        if entry not in self._known:
            if entry.startswith("l:"):
                target = os.fsencode(entry[2:])
                self._known[entry] = f"{_LINK} {self._hash('--stdin', stdin=target)}"
            elif place := self.store.locate(entry):
                runs = snapshots.mode_of(entry) & 0o100 and self.repository.is_on(
                    "core.fileMode", "true"
                )
                blob = self._hash(f"--path={self.name}", "--", place)
                self._known[entry] = f"{_PROGRAM if runs else _PLAIN} {blob}"
            else:
                raise _LeftOut("the snapshot has no copy of it")
        return self._known[entry]

    def _hash(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.repository.ask("hash-object", "-w", *arguments, stdin=stdin)


def _blob(entry: Entry) -> str:
    return entry[7:] if entry else ""


def _merged(base: bytes, *versions: bytes) -> bytes | None:
    """Both versions' edits to `base`, unless they overlap.

    `git merge-file` also refuses edits that only touch, as two additions to a file's end do.
    """
    if any(b"\0" in text for text in (base, *versions)):
        return None
    lines, edits = base.splitlines(keepends=True), set[tuple[int, int, bytes]]()
    for version in (text.splitlines(keepends=True) for text in versions):
        for kind, start, end, first, last in SequenceMatcher(None, lines, version).get_opcodes():
            if kind != "equal":
                edits.add((start, end, b"".join(version[first:last])))
    if len({edit[:2] for edit in edits}) < len(edits):
        return None
    parts, at = list[bytes](), 0
    for start, end, text in sorted(edits):
        if start < at:
            return None
        parts += filter(None, [*lines[at:start], text])
        at = end
    parts += lines[at:]
    return b"".join(parts) if all(part.endswith((b"\n", b"\r")) for part in parts[:-1]) else None
