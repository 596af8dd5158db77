"""What a worker is offered is reserved under the day's cap, which all processes share."""

import json
import signal
from contextlib import ExitStack

import pytest

from support.box import Box, wait_until

TASK = "Write a.\n## Done when\n- `test -s a`\n"
NO_WAIT = "## Steps\n1. Stop.\n   ```agent\n   wait 0s\n   ```\n"
OFFER = 'echo "$MDOS_BUDGET_USD" > a'


def reports(usd):
    return f"echo '{json.dumps({'type': 'usage', 'cost_usd': usd})}'"


def project(box, name, daily_usd):
    """Another workspace of the same person's."""
    other = Box(box.root.parent / name, box.env)
    other.write("WORKFLOWS/budget.md", f"---\ndaily_usd: {daily_usd}\n---\n{NO_WAIT}")
    other.write("task.md", TASK)
    return other


def is_working(box):
    return box.has("a") and box.read("a")


def test_workers_at_once_are_offered_no_more_than_the_day_has(box):
    first, second, third = (project(box, name, daily_usd=7) for name in "xyz")
    slow = f"{OFFER}; until [ -e ../go ]; do sleep 0.1; done; {reports(1.5)}"
    with ExitStack() as running:
        for place in (first, second):
            running.enter_context(place.spawn("run", "task.md", "--worker", slow))
            running.callback(box.write, "../go", "")
            wait_until(lambda place=place: is_working(place))
        stopped = third.json("run", "task.md", "--worker", OFFER)
    assert (stopped["waiting_for"], third.has("a")) == ("budget", False)
    assert "wait for other runs to end" in stopped["message"]
    assert third.json("resume")["status"] == "achieved"
    assert [float(place.read("a")) for place in (first, second, third)] == [5, 2, 4]


def test_a_killed_run_counts_what_its_worker_reported_and_frees_the_rest(box):
    killed, other = (project(box, name, daily_usd=6) for name in "xy")
    # `seq` fills the pipe several times, so it ends only once the report has been read.
    hangs = f"{reports(1.5)}; seq 99999; echo began > a; sleep 600"
    with killed.spawn("run", "task.md", "--worker", hangs) as process:
        wait_until(lambda: is_working(killed))
        process.kill()
    assert other.json("run", "task.md", "--worker", OFFER)["status"] == "achieved"
    assert float(other.read("a")) == 4.5
    result = killed.json("resume", "--worker", f"{OFFER}; {reports(0.25)}")
    assert (result["status"], result["cost_usd"]) == ("achieved", 1.75)
    assert float(killed.read("a")) == 3.5


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_worker_that_is_killed_before_it_reports_counts_as_its_offer_for_the_day(box, how):
    killed = project(box, "x", daily_usd=6)
    with killed.spawn("run", "task.md", "--worker", "echo began > a; sleep 600") as process:
        wait_until(lambda: is_working(killed))
        process.send_signal(how)
    result = killed.json("resume", "--worker", OFFER)
    assert (result["status"], result["cost_usd"], float(killed.read("a"))) == ("achieved", None, 1)
