"""Ranking texts by a task's words, for when they do not all fit."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing

MOST_WORDS = 200

# Chinese, Japanese and Korean do not mark words with spaces, so pairs of characters stand in.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{3,}")
_WORD = re.compile(r"[^\W_]{2,}")


def matching(texts: Sequence[str], query: str) -> list[int]:
    """The places of the texts that share a word's stem with the query: the best, then the last."""
    words = list(dict.fromkeys(_words(query)))[:MOST_WORDS]
    if not (words and texts):
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61')")
        rows = enumerate(" ".join(_words(text)) for text in texts)
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words)
        select = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid DESC"
        return [place for (place,) in db.execute(select, (any_word,))]


def ranked(texts: Sequence[str], query: str) -> list[int]:
    """The places of all the texts: those that match, then the rest from the last."""
    return list(dict.fromkeys([*matching(texts, query), *reversed(range(len(texts)))]))


def fitting(texts: Sequence[str], places: Iterable[int], room: int) -> list[int]:
    """Of the places, in their order, those whose texts fit in `room` characters as lines."""
    chosen = []
    for place in places:
        if len(texts[place]) < room:
            chosen.append(place)
            room -= len(texts[place]) + 1
    return chosen


def _words(text: str) -> list[str]:
    return _WORD.findall(_UNSPACED.sub(_pairs, text.lower()))


def _pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][at : at + 2] for at in range(len(run[0]) - 1)) + " "
