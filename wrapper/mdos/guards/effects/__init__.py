"""Whose each change is, what it cost the person, and what keeps their git history."""

from mdos.guards.effects.attribution import Seen
from mdos.guards.effects.harm import Effects, Harm, is_live
from mdos.guards.effects.project import Project
from mdos.guards.effects.protected import Protected
from mdos.guards.effects.undecided import require_decided_settings

__all__ = [
    "Effects",
    "Harm",
    "Project",
    "Protected",
    "Seen",
    "edits",
    "history",
    "is_live",
    "require_decided_settings",
    "reversal",
    "undecided",
    "writes",
]
