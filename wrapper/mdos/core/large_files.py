"""Files over `snapshot_limit`: a command is kept from changing one until a person agrees."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass

from mdos.core.consent import Consent
from mdos.core.journal import Action, Approval, Store
from mdos.core.journal import events as ev
from mdos.guards.effects import Project
from mdos.system.common.phrases import first

Refusals = Mapping[str, tuple[int, int]]
"""For each file that a command could not write, its size and the error's number."""

_TOO_LARGE = Store("too_large", list[str], per_attempt=True)


@dataclass
class LargeFiles:
    project: Project
    consent: Consent

    def known(self, action: Action) -> list[str]:
        """Those that the action has been kept from writing so far."""
        return _store(action).get(self.project.journal.state) or []

    def found(self, action: Action, refused: Refusals) -> ev.Stored | None:
        """If a failed command met further ones, the event by which its next run asks first."""
        known = self.known(action)
        large = [path for path, (_, error) in refused.items() if error == errno.EFBIG]
        can_ask = action.tool == "shell" and action.actor in ("script", "model")
        if can_ask and not set(large).issubset(known):
            return _store(action).set([*known, *large])
        return None

    def require_consent(self, action: Action) -> None:
        """Let the action write the known ones. Raises Waiting or Refused."""
        if not (files := self.known(action)):
            return
        reason = (
            "it was kept from changing a file that is over `snapshot_limit`. A yes runs the "
            "command again, and `undo` will not bring the file back"
        )
        key = action.approval_key("large", *files)
        self.consent.require(Approval(key, "retry", action.label, reason, tuple(files)))
        self.project.snapshot.let_go(files)
        text = f"{', '.join(first(files, 8))} could be changed with no copy"
        self.project.journal.emit(ev.Noted("irreversible", text))

    def why_refused(self, refused: Refusals) -> str:
        path, (size, error) = next(iter(refused.items()))
        why, fix = os.strerror(error), f"Make room in {self.project.store.vault}"
        if error == errno.EFBIG:
            why, fix = "it is over `snapshot_limit`", "Raise that in TOOLS.md"
        return (
            f"{path} was left as it is, because its {size:,} bytes could not be copied first: "
            f"{why}. {fix}, or name the file under `disposable`"
        )


def _store(action: Action) -> Store[list[str]]:
    return _TOO_LARGE.at(action.approval_key("large"))
