"""The one place where tests hand a made-up run to a view without going through a command.

No command shows half a run again, or writes the receipt of a journal that it did not make.
"""

import json
from pathlib import Path

from mdos.cli import view, views
from mdos.core.journal import State, fold
from mdos.system.common import Workspace

SCHEMA = json.loads(Path(views.__file__).with_name("task_state.schema.json").read_text())


def receipt(events):
    return views.receipt(fold(events))


def last_run(events):
    return views.last_run(fold(events))


def task_state(events):
    return views.task_state(fold(events))


def replay(events, shown):
    state = State(events[0], events[0].task)
    for event in events:
        state.apply(event)
        shown.on_event(event, state)


def show_ending(events):
    """What `status` and `runs` print."""
    view.show_result(fold(events), Workspace(Path.cwd()))
    view.show_runs([fold(events)])
