"""What carries over from run to run: entries, the day's log, and each playbook's record."""

from typing import TYPE_CHECKING

from mdos.system.common.lazy import submodules
from mdos.workspace.memory.after import after_run, suggestions, took_in_untrusted
from mdos.workspace.memory.daily import log_line, withhold_lines
from mdos.workspace.memory.entries import add_entry, find, forget, is_stale, read_memory, spliced
from mdos.workspace.memory.learned import fingerprint, origin, reuse
from mdos.workspace.memory.offers import offers_text, workflow_offers
from mdos.workspace.memory.reading import TYPES, Entry, Passage, parse_memory
from mdos.workspace.memory.recall import MEMORY_CHARACTERS, briefing, noted, remembered, search
from mdos.workspace.memory.records import Record, all_records, improve_queue, refuse_if_out
from mdos.workspace.memory.review import Held, awaiting_review, hold, settle, was_rejected

if TYPE_CHECKING:
    from mdos.workspace.memory import kept, recall
else:
    __getattr__ = submodules(__name__)

__all__ = [
    "MEMORY_CHARACTERS",
    "TYPES",
    "Entry",
    "Held",
    "Passage",
    "Record",
    "add_entry",
    "after_run",
    "all_records",
    "awaiting_review",
    "briefing",
    "find",
    "fingerprint",
    "forget",
    "hold",
    "improve_queue",
    "is_stale",
    "kept",
    "log_line",
    "noted",
    "offers_text",
    "origin",
    "parse_memory",
    "read_memory",
    "recall",
    "refuse_if_out",
    "remembered",
    "reuse",
    "search",
    "settle",
    "spliced",
    "suggestions",
    "took_in_untrusted",
    "was_rejected",
    "withhold_lines",
    "workflow_offers",
]
