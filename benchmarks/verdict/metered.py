"""`mdos ARGS`, which also appends to the file $METER what its commands and copies cost in CPU.

It only watches. Each line is {"what", "cpu", "own"}, where `own` is mdos's own time so far. The
exam's lines lie between two whose `what` is `exam`.
"""

import json
import os
import time
from contextlib import suppress

import psutil

from mdos.__main__ import main
from mdos.core import copies
from mdos.core.verdict import exam
from mdos.system.sandbox.process import Helper

METER = os.environ.pop("METER")


def note(what: str, cpu: float) -> None:
    with open(METER, "a") as meter:
        print(json.dumps({"what": what, "cpu": cpu, "own": time.process_time()}), file=meter)


def watch_commands() -> None:
    """A sandbox's processes are not all waited for, so their time is read while they live."""
    run = Helper.run

    def watched(helper, request):
        finished, total = run(helper, request), 0.0
        with suppress(psutil.Error):
            top = psutil.Process(helper._process.pid)
            total = sum(sum(p.cpu_times()[:4]) for p in (top, *top.children(recursive=True)))
        note(os.fsdecode(request["script"]), max(0.0, total - getattr(helper, "charged", 0.0)))
        helper.charged = total
        return finished

    Helper.run = watched


def as_copying(function):
    def watched(*arguments, **options):
        began = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            note("copy", time.thread_time() - began)

    return watched


def as_exam(function):
    def watched(*arguments):
        note("exam", 0.0)
        function(*arguments)
        note("exam", 0.0)

    return watched


watch_commands()
copies.Copy.lay_out = as_copying(copies.Copy.lay_out)
copies.remove_tree = as_copying(copies.remove_tree)
exam.examine = as_exam(exam.examine)
try:
    main()
finally:
    note("end", 0.0)
