"""A run as people and programs read it: the receipt, the task state, costs and wording."""

from mdos.cli.views.costs import (
    CAPS,
    GROUPS,
    HELD,
    HERE,
    NO_MODEL,
    Costs,
    Tally,
    charges,
    playbook_of,
    sum_costs,
)
from mdos.cli.views.receipt import last_run, receipt
from mdos.cli.views.task_state import task_state

__all__ = [
    "CAPS",
    "GROUPS",
    "HELD",
    "HERE",
    "NO_MODEL",
    "Costs",
    "Tally",
    "charges",
    "junit",
    "last_run",
    "playbook_of",
    "receipt",
    "sum_costs",
    "task_state",
    "wording",
]
