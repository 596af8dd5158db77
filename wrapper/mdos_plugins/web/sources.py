"""The pages that a run fetched: each text in LOGS/, vouched for by its digest in the journal."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdos.api import Store, Workspace, digest, write_atomic
from mdos.api import events as ev


@dataclass(frozen=True)
class _Page:
    urls: list[str]
    sha256: str


_PAGES = Store("fetched", _Page)


def _path(workspace: Workspace, run: str, sha256: str) -> Path:
    return workspace.logs / run / "fetched" / f"{sha256}.md"


def keep(workspace: Workspace, run: str, urls: Sequence[str], text: str) -> ev.Stored:
    """Save a page's text. `urls` lead from the one that was asked for to the one that answered."""
    data = text.encode(errors="replace")
    sha256 = hashlib.sha256(data).hexdigest()
    write_atomic(_path(workspace, run, sha256), data)
    return _PAGES.at(digest(*urls, sha256)).set(_Page(list(urls), sha256))
