"""`undo`: put back what a run changed, and spare what anyone changed since."""

from mdos.guards.snapshots.reversal import reversal
from mdos.record import events as ev
from mdos.record.entries import in_git, is_file, is_folder
from mdos.record.result import VERDICTS
from mdos.record.state import State
from mdos.runtime import control
from mdos.runtime.cancel import end_parts
from mdos.runtime.options import Options

_UNDONE = "Undone before it ended."


def undo(run_id: str, options: Options) -> State:
    with control.taken_up(run_id, options) as run:
        run.gate.recover()
        current = run.project.tracker.manifest
        wanted, conflicts = reversal(run.journal.events, current)
        folders = {path for path in wanted if is_folder(current.get(path))}
        report, changes, saved = run.project.put_back(wanted)
        # A folder that the run made stays if it holds something of the user's.
        conflicts |= {p: why for p, why in report.failed.items() if wanted[p] or p not in folders}
        files = [c.path for c in changes if is_file(c.before) or is_file(c.after)]
        events: list[ev.Event] = [ev.Drifted(tuple(changes))]
        events += [ev.Noted("rollback", f"Undo displaced {saved}.")] if saved else []
        if run.state.status not in VERDICTS:
            end_parts(options.workspace, run.journal, _UNDONE)
            events.append(ev.Ended("not-achieved", _UNDONE, cancelled=True))
        run.emit(*events, ev.Undone(tuple(p for p in files if not in_git(p)), conflicts))
        return run.state
