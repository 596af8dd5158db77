"""Scoring a playbook: cases, and trials of them in isolated copies."""

from mdos_plugins.improve.evals.bench import PROGRESS, Bench, Results, Wanted, admit, meet
from mdos_plugins.improve.evals.cases import Case
from mdos_plugins.improve.evals.subjects import Subject, find_subject
from mdos_plugins.improve.evals.trial import TrialResult

__all__ = [
    "PROGRESS",
    "Bench",
    "Case",
    "Results",
    "Subject",
    "TrialResult",
    "Wanted",
    "admit",
    "comparison",
    "evaluate",
    "find_subject",
    "from_run",
    "meet",
]
