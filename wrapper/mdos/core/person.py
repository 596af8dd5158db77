"""Whether the words that a run is given are a person's own, or another program's."""

import os

from mdos.core.journal import Store
from mdos.core.options import Options
from mdos.core.plugins.loading import plugins
from mdos.system.common import inside_worker

ONLY_PERSON = Store("only_person", bool)
"""A person started the run, and nobody else has taken it up since."""

# A program that passes on a model's words sets the first. Every command of a run has the second.
_VARIABLES = ("MDOS_RELAYED", "MDOS_RUN")


def is_relayed() -> bool:
    """Whether another program speaks through this process."""
    return bool(any(map(os.environ.get, _VARIABLES)) or inside_worker() or plugins().caller())


def speaks(options: Options) -> bool:
    """Whether a person gives the task or the answer with which this process drives a run."""
    return not (options.parent or options.scheduled or options.place.copy or is_relayed())
