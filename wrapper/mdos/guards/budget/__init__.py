"""The one meter: caps on a run and a day, and the ledger that holds them."""

from mdos.guards.budget.caps import read_caps
from mdos.guards.budget.meter import Allowance, Loan, Meter

__all__ = ["Allowance", "Loan", "Meter", "read_caps"]
