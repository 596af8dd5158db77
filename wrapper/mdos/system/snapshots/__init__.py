"""A project's files by content: tracking, storing, comparing, restoring and copying them."""

from typing import TYPE_CHECKING

from mdos.core.journal.entries import (
    LEFT_OUT,
    Manifest,
    accumulate,
    backwards,
    content_of,
    in_git,
    is_cache,
    is_file,
    is_folder,
    mode_of,
    size_of,
)
from mdos.system.common.lazy import submodules
from mdos.system.snapshots.copies import Copy, editable_paths, holds_dependencies, remove_tree
from mdos.system.snapshots.diff import diff, name_changes, text_diff
from mdos.system.snapshots.past import applied, changes_in, open_store
from mdos.system.snapshots.restore import RESTORING, Restored, restore
from mdos.system.snapshots.store import LINKED, MAX_TEXT_BYTES, Store, is_copied
from mdos.system.snapshots.tracker import LEFT_OUT_MARKERS, LEFT_OUT_NAMES, Tracker, differences

if TYPE_CHECKING:
    from mdos.system.snapshots import prune, repository
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "LEFT_OUT",
    "LEFT_OUT_MARKERS",
    "LEFT_OUT_NAMES",
    "LINKED",
    "MAX_TEXT_BYTES",
    "RESTORING",
    "Copy",
    "Manifest",
    "Restored",
    "Store",
    "Tracker",
    "accumulate",
    "applied",
    "backwards",
    "changes_in",
    "content_of",
    "diff",
    "differences",
    "editable_paths",
    "git",
    "holds_dependencies",
    "in_git",
    "index",
    "is_cache",
    "is_copied",
    "is_file",
    "is_folder",
    "merge",
    "mode_of",
    "name_changes",
    "open_store",
    "patch",
    "prune",
    "remove_tree",
    "repository",
    "restore",
    "size_of",
    "store",
    "text_diff",
    "watcher",
]
