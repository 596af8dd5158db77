"""Protected files that changed with no record of who did it.

They stay as they are until a person decides, and meanwhile no run in the workspace goes on. The
question is kept outside any journal, so that a no is acted on before settings are read again.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mdos.core.journal import Approval, Change, backwards, decode, encode, runs
from mdos.system.common import UsageError, Workspace, digest, program, write_atomic
from mdos.system.common.phrases import first, one_line
from mdos.system.snapshots import Tracker, diff, open_store, restore

FORMAT = 1
_DIFF_CHARACTERS = 4000


def hold(workspace: Workspace, run: str, root: Path, label: str, changes: Sequence[Change]) -> None:
    """`label` is the action during which they changed."""
    files = tuple(dict.fromkeys(change.path for change in changes))
    reason = (
        "protected files changed meanwhile, and mdos can't tell whether that was you. "
        "A yes keeps them as they are, and a no puts them back"
    )
    shown = diff(open_store(workspace), changes, _DIFF_CHARACTERS)
    approval = Approval(digest(run, repr(changes)), "protected", label, reason, files, shown)
    kept = {"format": FORMAT, "run": run, "root": str(root), "approval": approval}
    text = json.dumps(kept | {"changes": changes}, default=encode)
    write_atomic(_folder(workspace) / digest(*files), text, sync=True)


def question(workspace: Workspace) -> Approval | None:
    return next((approval for _, approval in _open_questions(workspace)), None)


def require_decided_settings(workspace: Workspace) -> None:
    """For what uses a command or an address of TOOLS.md's outside any run. Raises UsageError."""
    names = (name for _, asked in _open_questions(workspace) for name in asked.files)
    if any(Path(name).name == workspace.tools.name for name in names):
        require_none(workspace)


def require_none(workspace: Workspace) -> None:
    """A new run would take its instructions from those files. Raises UsageError."""
    for run, approval in _open_questions(workspace):
        raise UsageError(
            f"{', '.join(first(approval.files, 8))} changed during "
            f"`{one_line(approval.subject, 60)}` of run {run}, and mdos can't tell by whom",
            fix=f"keep that with `{program()} approve`, or put it back with `{program()} deny`",
        )


def answer(workspace: Workspace, approval: Approval, *, keep: bool) -> str:
    """Act on a person's answer. Says what was put back, and where that is saved."""
    file, said = _folder(workspace) / digest(*approval.files), ""
    if not keep and file.exists():
        kept, store = json.loads(file.read_text()), open_store(workspace)
        root, changes = Path(kept["root"]), [decode(Change, one) for one in kept["changes"]]
        shelf = workspace.vault / "displaced" / kept["run"] / str(time.time_ns())
        look = Tracker(root, store, watch=False).peek
        report = restore(root, store, backwards(changes), shelf, look)
        said = f"{report.account('Put back')} {report.saved}".strip()
    file.unlink(missing_ok=True)
    return said


def _open_questions(workspace: Workspace) -> Iterator[tuple[str, Approval]]:
    """One goes with its run, if that is cancelled, undone or deleted."""
    for file in _folder(workspace).glob("[!.]*") if _folder(workspace).is_dir() else ():
        with suppress(FileNotFoundError, UsageError):
            kept = json.loads(file.read_text())
            if not runs.load(workspace, kept["run"]).withdrawn:
                yield kept["run"], decode(Approval, kept["approval"])


def _folder(workspace: Workspace) -> Path:
    return workspace.vault / "undecided" / workspace.key
