"""Several protected files as one diff, which one yes covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mdos.api import Approval, NotAchieved, Refused, Run, digest, snapshots

DENIED = "The proposal was denied, and nothing was written."
READ_CLOSELY = "The run may have read pasted or fetched text, so read it closely."


@dataclass(frozen=True)
class Proposed:
    """`path` is within the workspace. `base` is the text that it replaces, or None if it is new."""

    path: str
    text: str
    base: str | None = None


def offer(run: Run, kind: str, name: str, files: Sequence[Proposed], reason: str) -> None:
    diffs = (snapshots.text_diff(file.path, file.base or "", file.text) for file in files)
    diff = "".join(one.rstrip("\n") + "\n" for one in diffs)
    subject = f"{'create' if files[0].base is None else 'change'} the {kind} {name}"
    paths = tuple(file.path for file in files)
    key = f"{run.key}#{kind}-{digest(diff)}"
    try:
        run.require(Approval(key, "proposal", subject, reason.rstrip("."), paths, diff))
    except Refused as refusal:
        raise NotAchieved(DENIED) from refusal
    for file in files:
        path = run.workspace.root / file.path
        run.propose(path, file.text, base=file.base, reason=reason, agreed=True)
