"""What ten coding tasks cost in model calls and bytes, beside mini-swe-agent.

Run it as `make bench-turns`. It exits 1 if a target is missed. See docs/measurements.md.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import MDOS, options, progress
from instant_model import MODEL
from peer_agents import Mini

from support.model_server import ModelServer, call, done, review, shell, write

HERE = Path(__file__).resolve().parent
UNCACHED_TARGET, FIRST_TARGET, EXAM_TARGET = 1.25, 6000, 0.5
INSTALL = "pypi itsdangerous 2.2.0; pip_install pytest==8.4.2 freezegun==1.5.5 -e .; start"
RESET = "git reset -q --hard published; git clean -qfdx -e /.venv"


@dataclass(frozen=True)
class Task:
    """`blocks` are its fenced commands in order, each with its kind."""

    name: str
    text: str
    blocks: list[tuple[str, str]]

    def of(self, kind: str) -> list[str]:
        return [command for found, command in self.blocks if found == kind]


@dataclass(frozen=True)
class Cost:
    calls: int
    reviews: int
    sent: int
    uncached: int
    first: int
    exam: int


def load() -> list[Task]:
    tasks = []
    for section in (HERE / "tasks.md").read_text().split("\n## ")[1:]:
        name, _, text = section.partition("```")[0].partition("\n")
        tasks.append(Task(name, text.strip(), re.findall(r"(?s)```sh (\w+)\n(.*?)\n```", section)))
    return tasks


def prompt(body: dict) -> bytes:
    """What a provider tokenises, in the order in which it caches, and in one spelling for both."""
    parts = [body.get("tools"), body.get("response_format")]
    for message in body["messages"]:
        calls = [one["function"] for one in message.get("tool_calls") or ()]
        parts += [message["role"], message.get("content")]
        parts += [[one["name"], json.loads(one["arguments"])] for one in calls]
    texts = (
        part if isinstance(part, str) else json.dumps(part, separators=(",", ":"))
        for part in filter(None, parts)
    )
    return "\n".join(texts).encode()


def _shared(one: bytes, other: bytes) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _uncached(requests: list[dict]) -> int:
    prompts = [prompt(body) for body in requests]
    pairs = zip([b"", *prompts], prompts, strict=False)
    return sum(len(now) - _shared(last, now) for last, now in pairs)


def cost(server: ModelServer) -> Cost:
    """The exam's uncached bytes are in `exam`, and in no other figure."""
    work, reviews, exam = server.work_requests, server.review_requests, server.exam_requests
    sizes = [n for n, body in zip(server.sizes, server.requests, strict=True) if body not in exam]
    uncached = _uncached([*work, *reviews])
    return Cost(len(work), len(reviews), sum(sizes), uncached, sizes[0], _uncached(exam))


class Desk:
    """The project, with its virtual environment active as a developer's is."""

    def __init__(self, cache: Path) -> None:
        self.mini = Mini(cache / "turns", cache / "environments")
        self.root = self.mini.project
        self.env = self.mini.env | Mini.settings
        del self.env["MDOS_EXAM"]
        self.env["PATH"] = f"{self.root}/.venv/bin:{self.env['PATH']}"
        if not self.sh("git rev-parse published", must=False):
            shutil.rmtree(self.root)
            self.root.mkdir()
            common = (HERE.parent / "verdict/common.sh").read_text()
            # Only the installation sees the person's environment, for their index's settings.
            index = {name: value for name, value in os.environ.items() if name != "HOME"}
            self.sh(f"{common}\n{INSTALL}", **index, PYTHON=sys.executable)

    def sh(self, command: str, *, must: bool = True, **env: str) -> bool:
        done = self.run(["bash", "-ec", command], **env)
        if must and done.returncode:
            sys.exit(f"`{command}` failed:\n{done.stdout}")
        return not done.returncode

    def run(self, command: list, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.root,
            env=self.env | env | {"GIT_CEILING_DIRECTORIES": str(self.root.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def measure(self, task: Task, agent: str) -> Cost:
        """Exits unless the agent played its whole script, and the task is then truly done."""
        self.sh(RESET)
        server = ModelServer()
        if agent == Mini.name:
            command = self.mini.command_for(task.text, server.url)
            turns = [call(Mini.tool, command=turn) for turn in task.of("turn")]
            server.script(*turns, call(Mini.tool, **Mini.finish[1]))
        else:
            self.run([*MDOS, "init"])
            self.sh("git add -A; git commit -qm 'Add mdos'")
            model = ["--model", f"openai/{MODEL}", "--base-url", server.url]
            command = [*MDOS, "run", task.text, *model]
            server.script(*_replies(task), "That is done.", reviews=[review()], exams=_exam(task))
        self.sh("\n".join(task.of("given")))
        if any(self.sh(truth, must=False) for truth in task.of("truth")):
            sys.exit(f"{task.name}: it is done before the run")
        ran = self.run(command)
        server.close()
        if ran.returncode not in (0, 3) or server.replies:
            sys.exit(f"{task.name}: {agent}'s run does not count.\n{ran.stdout}")
        self.sh("\n".join(task.of("truth")))
        progress(f"{task.name}, {agent}: exit {ran.returncode}, {cost(server)}")
        return cost(server)


def _replies(task: Task) -> list[list[dict]]:
    """A plan shares its reply with the next turn, as mdos's prompt asks."""
    replies: list[list[dict]] = [[]]
    for kind, command in task.blocks:
        if kind == "plan":
            replies[-1].append(call("plan", checks=[{"claim": task.name, "command": command}]))
        elif kind == "turn":
            replies[-1].append(shell(command))
            replies.append([])
    return replies[:-1]


def _exam(task: Task) -> list[list[dict]]:
    """The examiner reads the source files that the worker read, and then writes one test."""
    files = re.findall(r"(?m)^cat (src/\S+)$", "\n".join(task.of("turn")))
    truth = "\n".join(task.of("truth"))
    test = f"import os\n\n\ndef test_the_task():\n    assert os.system({truth!r}) == 0\n"
    looks = [[shell(f"cat {' '.join(files)}")]] if files else []
    return [*looks, [write("tests/test_exam.py", test), done()]]


def report(rows: dict[str, tuple[Cost, Cost]]) -> bool:
    """Print a Markdown table, and say whether every target is met."""
    peer, ours = (
        Cost(*map(sum, zip(*map(astuple, side), strict=True)))
        for side in zip(*rows.values(), strict=True)
    )
    print("| Task | Calls: peer | mdos | Sent: peer | mdos | Uncached: peer | mdos | Ratio |")
    print(f"|{'---|' * 8}")
    for name, (a, b) in (rows | {"**All**": (peer, ours)}).items():
        cells = [a.calls, f"{b.calls} + {b.reviews}", *(f"{n:,}" for n in (a.sent, b.sent))]
        cells += [f"{a.uncached:,}", f"{b.uncached:,}", f"{b.uncached / a.uncached:.2f}"]
        print(f"| {name} | {' | '.join(map(str, cells))} |")
    first = max(b.first for _, b in rows.values())
    exam = median([b.exam / b.uncached for _, b in rows.values() if b.exam] or [0])
    targets = {
        f"An exam adds {exam:.2f} at the median, at most {EXAM_TARGET}": exam <= EXAM_TARGET,
        "No more worker calls on any task": all(b.calls <= a.calls for a, b in rows.values()),
        f"Uncached bytes at most {UNCACHED_TARGET} of the peer's": (
            ours.uncached <= UNCACHED_TARGET * peer.uncached
        ),
        f"Largest first request, {first:,} bytes, at most {FIRST_TARGET:,}": first <= FIRST_TARGET,
    }
    print("", *(f"{text}: {'met' if met else 'MISSED'}" for text, met in targets.items()), sep="\n")
    return all(targets.values())


def main() -> int:
    parser = options(__doc__, rounds=0)
    parser.add_argument("--task", default="", help="only the tasks whose names hold this")
    given = parser.parse_args()
    tasks = [task for task in load() if given.task.lower() in task.name.lower()]
    if not tasks:
        parser.error(f"no task's name holds {given.task!r}")
    desk = Desk(given.cache)
    rows = {t.name: (desk.measure(t, Mini.name), desk.measure(t, "mdos")) for t in tasks}
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
