"""An action's output: whole in the log, and its head and tail in the journal."""

import re
from collections import Counter
from dataclasses import dataclass

from mdos.core.journal import Journal, SavedJournal
from mdos.guards import MARKER
from mdos.system.common import Workspace, write_atomic

INLINE_CHARACTERS = 600
JOURNAL_CHARACTERS = 24_000
DIFF_CUT = "[cut]"
# All that mdos shows a model in place of text, here or elsewhere.
_MARKERS = (
    re.escape(MARKER),
    r"\[\d+ (?:characters|bytes of output) left out",
    r"\[more from offset \d+\]",
    r"\[Shortened\. The whole ",
    r"\[Earlier actions and their results are left out",
    r"\.\.\. [\d,]+ lines left out",
    r"\[\d+ more files changed\]",
    re.escape(DIFF_CUT),
)
_NUMBERED = re.compile(r"(?m)^(\d+)\t")
_GAP = re.compile(r"\n\[(\d{1,15}) (?:characters|bytes of output) left out[^\n]*\]\n")


def markers_in(text: str) -> Counter[str]:
    """The clip and redaction markers in `text`, each by its opening words."""
    return Counter(re.findall("|".join(_MARKERS), text))


def clip(text: str, limit: int, whole: str = "") -> str:
    """The head and tail of `text`, with where the `whole` is. It may have been clipped before."""
    if len(text) <= limit:
        return text
    middle = text[limit // 2 : -limit // 2]
    missing = len(middle) + sum(int(gap[1]) - len(gap[0]) for gap in _GAP.finditer(middle))
    where = f"; the whole is in {whole}" if whole else ""
    return f"{text[: limit // 2]}\n[{missing} characters left out{where}]\n{text[-limit // 2 :]}"


def first_lines(numbered: str, limit: int) -> str:
    """As many of the lines that `read` numbered as fit, and where to read on."""
    if len(numbered) <= limit:
        return numbered
    starts = list(_NUMBERED.finditer(numbered))[1:]
    if not starts:
        return numbered
    stop = next((line for line in reversed(starts) if line.start() < limit - 40), starts[0])
    return f"{numbered[: stop.start()]}[more from offset {stop[1]}]"


@dataclass
class Outputs:
    """Output above INLINE_CHARACTERS gets a file of its own, as does any that is not UTF-8."""

    workspace: Workspace
    journal: Journal

    def keep(self, raw: bytes) -> tuple[str, str]:
        """The text for the journal, and the log's path within the workspace if one was needed."""
        data = self.journal.scrub(raw.decode(errors="surrogateescape")).encode(
            errors="surrogateescape"
        )
        text = data.decode(errors="replace")
        if len(text) <= INLINE_CHARACTERS and "\ufffd" not in text:
            return text, ""
        if not isinstance(self.journal, SavedJournal):
            return clip(text, JOURNAL_CHARACTERS), ""
        log = f"LOGS/{self.journal.state.run}/output/{len(self.journal.events)}.txt"
        write_atomic(self.workspace.root / log, data)
        return clip(text, JOURNAL_CHARACTERS, log), log
