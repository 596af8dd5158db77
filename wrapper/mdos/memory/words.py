"""Text to search terms."""

import re
from functools import cache

from mdos.prompts import render

MOST_WORDS = 300

# Chinese, Japanese and Korean do not mark words with spaces, so pairs of characters stand in.
_UNSPACED = "[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}"


def spaced(text: str) -> str:
    """The text as it is indexed."""
    if text.isascii():
        return text
    return re.sub(_UNSPACED, _pairs, text.encode(errors="replace").decode())


def terms_of(text: str) -> list[str]:
    """The distinct words that say what a text is about, in order."""
    words = dict.fromkeys(re.findall(r"[^\W_]{2,}", spaced(text).lower()))
    return [word for word in words if word not in listed("stop-words")][:MOST_WORDS]


@cache
def listed(name: str) -> frozenset[str]:
    return frozenset(render(f"memory/{name}").split())


def _pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][at : at + 2] for at in range(len(run[0]) - 1)) + " "
