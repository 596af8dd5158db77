"""What a model is shown of the project before its first look: data, within a fixed size."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from mdos.core.journal import LEFT_OUT, Action, Outcome, is_folder
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.system.common.paths import within_repository
from mdos.system.common.phrases import name, one_line
from mdos.system.prompts import as_data, render
from mdos.system.snapshots import git
from mdos.workspace.guides import Guide, Guides

# Bytes as they are sent, whatever the project's size and language. The first is Codex's limit.
GUIDE_BYTES, TREE_BYTES, STATUS_BYTES, LINE_BYTES = 32 * 1024, 340, 200, 60
COMMITS = 2
MOST_FOLDERS = 6
MOST_PATHS = 200


def orientation(run: Run, told: str = "") -> str:
    """What was `told` before is not said again."""
    if {"read", "shell"}.isdisjoint(spec.name for spec in run.gate.registry.specs):
        return ""
    hidden = [h for h in run.sandbox.fence.hidden if h.is_relative_to(run.project.root)]
    guides, tree = _shown(run, _guides(run).of(_starting_folders(run))), _tree(run, hidden)
    facts = "\n".join(filter(None, ["" if tree in told else tree, *_git(run.project.root)]))
    return "\n\n".join(
        filter(None, ["" if guides in told else guides, facts and as_data("project", facts)])
    )


def nested_guides(run: Run, action: Action, outcome: Outcome) -> str:
    """The guides for the files that an action named or changed, which the model has not had."""
    root, conversation = run.project.root, run.state.conversation
    named = re.findall(r"[\w./-]+", action.label)
    if isinstance(path := action.arguments.get("path"), str):
        named = [path]
    named += [change.path for change in outcome.changes]
    paths = [Path(os.path.normpath(root / word)) for word in [*dict.fromkeys(named)][:MOST_PATHS]]
    files = [p.relative_to(root) for p in paths if p.is_relative_to(root) and os.path.lexists(p)]
    folders = {root / folder for file in files for folder in (file, *file.parents)} - {root}
    guides = _guides(run)
    found = guides.of(sorted(folders)) + guides.rules_for(root, [*map(str, files)])
    told = [m.content for m in (*conversation.messages, *conversation.held) if m.role == "user"]
    new = [
        guide
        for guide in found
        if _name(run, guide) not in run.state.footprint.work
        and not any(f' from="{_name(run, guide)}">' in text for text in told)
    ]
    return _shown(run, new)


def _starting_folders(run: Run) -> list[Path]:
    """From the top of the repository down to the project, and on to where the person stands."""
    root, home = run.project.root, run.options.place.home
    folders = within_repository(root)[::-1]
    with suppress(OSError, ValueError):
        for part in Path.cwd().relative_to(home).parts:
            folders.append(folders[-1] / part)
    return folders


def _guides(run: Run) -> Guides:
    return Guides(within_repository(run.project.root)[-1], partial(_may_guide, run))


def _may_guide(run: Run, path: Path) -> bool:
    """Pasted and fetched text guides nothing, nor does a package that the project installed."""
    top = within_repository(run.project.root)[-1]
    hidden = [h for h in run.sandbox.fence.hidden if h.is_relative_to(top)]
    manifest = run.project.tracker.manifest
    folders = (os.path.relpath(folder, run.project.root) for folder in path.parents)
    is_installed = any(manifest.get(folder) == LEFT_OUT for folder in folders)
    return not is_installed and _is_shown(run, [*hidden, run.workspace.scratch], path)


def _name(run: Run, guide: Guide) -> str:
    return name(os.path.relpath(guide.path, run.project.root)).replace('"', "'")


def _shown(run: Run, guides: list[Guide]) -> str:
    """The guides share the room, so a long one cannot crowd out a nearer one."""
    room, texts = min(GUIDE_BYTES, run.model.current.window * 3 // 10), dict[Guide, str]()
    for done, guide in enumerate(sorted(guides, key=lambda guide: _size(guide.text))):
        texts[guide] = _cut(guide.text, room // (len(guides) - done))
        room -= _size(texts[guide])
    parts = []
    for guide in guides:
        parts.append(as_data(file := _name(run, guide), texts[guide]))
        if texts[guide] != guide.text:
            size = f"{guide.path.stat().st_size:,} bytes"
            run.emit(ev.Noted("warning", f"{file} has {size}, so the model gets only its start."))
            parts.append(render("work/guide-cut", file=file, size=size))
    return render("work/guide", guide="\n".join(parts)) if parts else ""


def _tree(run: Run, hidden: list[Path]) -> str:
    """The top folder, and then the folders in it, each with an equal share of the room."""
    top, manifest = _names(run, hidden, ""), run.project.tracker.manifest
    folders = [n for n in top if n[0] != "." and is_folder(manifest.get(n[:-1])) and n[-1] == "/"]
    lines = [_listed("Files", top, TREE_BYTES // 2 if folders else TREE_BYTES)] if top else []
    room = TREE_BYTES - _size("".join(lines))
    for done, folder in enumerate(folders[:MOST_FOLDERS]):
        share = room // (min(len(folders), MOST_FOLDERS) - done)
        while len(names := _names(run, hidden, folder)) == 1 and names[0].endswith("/"):
            folder += names[0]
        share -= _size(f"{name(folder)}: , 99 more")
        if names and _size(name(names[0])) <= share:
            lines.append(_listed(name(folder), names, share))
            room -= _size(lines[-1])
    return "\n".join(lines)


def _names(run: Run, hidden: list[Path], folder: str) -> list[str]:
    """Folders first and dot files last, without caches and mdos's own files."""
    manifest, found = run.project.tracker.manifest, []
    with suppress(OSError):
        for entry in os.listdir(run.project.root / folder):
            kind = manifest.get(folder + entry, LEFT_OUT)
            if kind != LEFT_OUT and entry != ".git":
                found.append(f"{entry}/" if is_folder(kind) else entry)
    found.sort(key=lambda entry: (entry[0] == ".", entry[-1] != "/", entry))
    likely, base = found[:TREE_BYTES], run.project.root / folder
    return [entry for entry in likely if _is_shown(run, hidden, base / entry)] + found[TREE_BYTES:]


def _is_shown(run: Run, hidden: list[Path], path: Path) -> bool:
    own = path == run.workspace.root or run.project.protected.kind_of(str(path)) == "record"
    return not own and not any(map(path.is_relative_to, hidden))


def _git(root: Path) -> list[str]:
    if (status := git.status(root)) is None:
        return []
    branch, *changed = status
    log = git.git(root, "log", f"-n{COMMITS}", "--no-show-signature", "--format=%h %s", "--") or []
    return [
        f"Branch: {_cut(one_line(branch.removeprefix('## ')), LINE_BYTES)}",
        _listed("Uncommitted", map(str.lstrip, changed), STATUS_BYTES)
        if changed
        else "Uncommitted: nothing",
        *(f"Commit {_cut(one_line(line), LINE_BYTES)}" for line in log),
    ]


def _listed(label: str, items: Iterable[str], limit: int) -> str:
    """As many of the items as fit in `limit` bytes, and a count of the rest."""
    every, shown = list(items), list[str]()
    for item in every:
        if _size(", ".join([*shown, name(item)])) > limit:
            break
        shown.append(name(item))
    if left := len(every) - len(shown):
        shown.append(f"{left:,} more")
    return f"{label}: {', '.join(shown)}"


def _size(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2


def _cut(text: str, limit: int) -> str:
    text = text[:limit]
    while (excess := _size(text) - limit) > 0:
        text = text[: -max(1, excess // 6)]
    return text
