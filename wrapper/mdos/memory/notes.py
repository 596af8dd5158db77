"""Files that both people and runs add to. Nothing is rewritten, so no edit is lost.

They grow with use, so the size limit on playbooks does not apply.
"""

import re
from collections.abc import Callable
from pathlib import Path

from mdos.playbooks.text import STRAY_BYTE, encoding_of, normalise
from mdos.record.errors import UsageError
from mdos.record.files import locked

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
# How `append` spells a character that the file's encoding lacks.
_REFERENCE = re.compile(r"&#([1-9][0-9]{2,5});")


def one_line(text: str) -> str:
    """Text that cannot start another line, or open or close a comment."""
    text = _REFERENCE.sub(lambda found: chr(int(found[1])), text)
    line = " ".join(_UNPRINTABLE.sub(" ", text).split())
    return line.replace("<!--", "<! --").replace("-->", "-- >")


def without_comments(text: str) -> str:
    head, close, tail = text.rpartition("-->")
    return re.sub(r"<!--.*?-->", "", head + close, flags=re.DOTALL) + tail


def read_notes(path: Path) -> str:
    """The file's text with LF line ends, or nothing if there is no such file."""
    try:
        return normalise(_decoded(path.read_bytes())[0])
    except FileNotFoundError:
        return ""
    except OSError as error:
        fix = "make it a text file that you can read"
        raise UsageError(f"cannot read it: {error.strerror}", path=path, fix=fix) from None


def append(path: Path, addition: Callable[[str], str]) -> bool:
    """Under a lock, add what `addition` makes of the present text. False if that is nothing.

    It starts on a new line, and takes the file's encoding and line ends.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file, locked(path):
        text, encoding = _decoded(path.read_bytes())
        added = addition(normalise(text))
        if added and text.lstrip("\ufeff") and not text.endswith(("\n", "\r")):
            added = "\n" + added
        line_end = re.search(r"\r\n|\r|\n", text)
        added = added.replace("\n", line_end[0] if line_end else "\n")
        file.write(added.encode(encoding, "xmlcharrefreplace"))
        file.flush()
    return bool(added)


def _decoded(data: bytes) -> tuple[str, str]:
    """The text, and the encoding in which to add to it."""
    encoding = encoding_of(data)
    if encoding != "utf-8":
        return data.decode(encoding, "replace"), encoding
    text = data.decode(encoding, "surrogateescape")
    legacy = not text.isascii() and STRAY_BYTE.sub("", text).isascii()
    return text, "cp1252" if legacy else encoding
