"""What hooks give a host's model, in pieces that the host passes on whole."""

from collections.abc import Sequence

from mdos_plugins.hosts.threads import Thread

EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse")
# Both hosts put more than about 10,000 characters in a file, and show their model only a part.
PIECE_BYTES = 9500


def next_piece(thread: Thread, parts: Sequence[str]) -> str:
    """What is left from earlier hooks comes first. What does not fit is left for the next."""
    if not (any(parts) or thread.notes.untold):
        return ""
    with thread.noting() as notes:
        piece, notes.untold = split("\n\n".join(filter(None, [notes.untold, *parts])))
    return piece


def split(text: str) -> tuple[str, str]:
    """A piece, which ends with a line if it can, and the rest."""
    piece = text.encode(errors="replace")[:PIECE_BYTES].decode(errors="ignore")
    if len(piece) < len(text) and "\n" in piece[len(piece) // 2 :]:
        piece = piece[: piece.rindex("\n") + 1]
    return piece, text[len(piece) :]
