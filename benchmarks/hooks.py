"""What a host's hooks cost in CPU time, against one launch of `mdos run` up to its first request.

Exits 1 unless, where nothing changes, the two hooks around a tool cost under half of a launch,
and each of the others under one launch. It takes about a minute.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
from harness import MDOS, Mdos, machine, options, positive
from instant_model import LAST_FILE, InstantModel, Script

TOOL = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "1"}
EVENTS = {
    "SessionStart": {"source": "startup"},
    "UserPromptSubmit": {"prompt": "What does this project do?"},
    "PreToolUse": TOOL,
    "PostToolUse": TOOL | {"tool_response": "README.md\n" * 100},
    "Stop": {"last_assistant_message": "It holds notes."},
}
# Each row, with the hooks that it adds up and the share of a launch that they may cost.
ROWS = {
    **{event: ([event], 1.0) for event in EVENTS},
    "around a tool": (["PreToolUse", "PostToolUse"], 0.5),
    "around a turn": (["UserPromptSubmit", "Stop"], None),
    "a whole turn": (list(EVENTS)[1:], None),
    "after an edit": (["edit"], None),
}


def launch(agent: Mdos, model: InstantModel) -> float:
    seconds = []

    def measure() -> None:
        (process,) = psutil.Process().children()
        tree = [process, *process.children(recursive=True)]
        seconds.append(sum(sum(one.cpu_times()[:4]) for one in tree))

    script = model.script = Script(agent.tool, agent.finish, 1, False)
    script.on_request = measure
    agent.call(*agent.command(model.url, script))
    (agent.project / LAST_FILE).unlink(missing_ok=True)
    return seconds[0]


def hook(agent: Mdos, thread: str, event: str) -> float:
    """The hook's command as `init` wrote it, shell included."""
    hooks = json.loads((agent.project / ".codex/hooks.json").read_text())["hooks"]
    given = {"hook_event_name": event, "session_id": thread, "cwd": str(agent.project)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        ["sh", "-c", hooks[event][0]["hooks"][0]["command"]],
        input=json.dumps(given | EVENTS[event]).encode(),
        cwd=agent.project,
        env=agent.env,
        capture_output=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    under_way = any(agent.home.glob(".local/state/mdos/turns/*"))
    if done.stderr or under_way != (event not in ("SessionStart", "Stop")):
        sys.exit(f"{event} did not do its work: {done.stderr.decode()}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def session(agent: Mdos, thread: str) -> dict[str, float]:
    """A turn whose command touches a file, then one in which nothing changes."""
    runs = agent.runs()
    hook(agent, thread, "UserPromptSubmit")
    os.utime(agent.project / "README.md")
    seconds = {"edit": hook(agent, thread, "PostToolUse")}
    hook(agent, thread, "Stop")
    seconds |= {event: hook(agent, thread, event) for event in EVENTS}
    if agent.runs() != runs:
        sys.exit("A turn that changed nothing left a run.")
    return seconds


def main() -> int:
    parser = options(__doc__, rounds=5)
    parser.add_argument("--files", type=positive, default=10_000, help="default: %(default)s")
    given, model = parser.parse_args(), InstantModel()
    given.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=given.cache) as scratch:
        agent = Mdos(Path(scratch))
        for number in range(given.files):
            path = agent.project / f"src/{number // 100}/{number}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"Note {number}\n")
        agent.set_up()
        agent.call(*MDOS, "init", "--codex")
        launch(agent, model)  # The first snapshot reads every file.
        rounds = [
            {"launch": launch(agent, model), **session(agent, f"thread-{number}")}
            for number in range(given.rounds)
        ]
    whole, missed = median(taken["launch"] for taken in rounds), False
    print(f"{machine()}; {given.files:,} files; medians of {given.rounds} rounds")
    print(f"{'launch':17}{whole * 1000:6.0f} ms")
    for name, (events, target) in ROWS.items():
        seconds = median(sum(taken[event] for event in events) for taken in rounds)
        goal = f", target {target:.2f}" if target else ""
        print(f"{name:17}{seconds * 1000:6.0f} ms {seconds / whole:5.2f} of it{goal}")
        missed |= bool(target and seconds >= target * whole)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
