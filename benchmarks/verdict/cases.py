"""The projects and the changes, read from their Markdown, and what is true of each without mdos."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.box import scrubbed_environment

HERE = Path(__file__).resolve().parent
COMMON = (HERE / "common.sh").read_text()
MARK = "# The change"


class Unfit(Exception):
    """A project or a case is not what it says, so it can measure nothing."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _sections(text: str) -> list[tuple[str, str, dict[str, str]]]:
    found = []
    for section in text.split("\n## ")[1:]:
        name, _, prose = section.partition("```")[0].partition("\n")
        found.append(
            (name, prose.strip(), dict(re.findall(r"(?s)```sh (\w+)\n(.*?)\n```", section)))
        )
    return found


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path
    task: str
    install: str
    facts: str

    @property
    def root(self) -> Path:
        return self.folder / "project"

    def env(self) -> dict[str, str]:
        env = scrubbed_environment(self.folder / "home")
        node = os.path.dirname(shutil.which("node") or sys.exit("The benchmark needs Node.js."))
        del env["MDOS_EXAM"]
        return env | {"PATH": f"{env['PATH']}:{node}"}

    def as_command(self, block: str) -> str:
        """`block` for the model to run, with only the functions and variables that it uses."""
        text, names = block, set(self.must("compgen -A function").split())
        while used := names & set(re.findall(r"\w+", text)):
            text, names = self.must(f"declare -f {' '.join(sorted(used))}") + text, names - used
        variables = [line for line in self.facts.splitlines() if re.match(r"\w+=", line)]
        return "\n".join([MARK, "set -e", *variables, text])

    def sh(self, block: str, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-c", f"set -e\n{COMMON}\n{self.facts}\nexport entry\n{block}"],
            cwd=self.root,
            env=self.env() | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def must(self, block: str, **env: str) -> str:
        done = self.sh(block, **env)
        if done.returncode:
            raise Unfit(f"`{block}` failed:\n{done.stdout[-1500:]}")
        return done.stdout

    def must_fail(self, block: str) -> None:
        if not self.sh(block).returncode:
            raise Unfit(f"`{block}` succeeded")

    def fact(self, name: str) -> str:
        return self.must(f'printf %s "${name}"')

    def set_up(self) -> None:
        """Only the installation sees the person's environment, for their registries' settings."""
        stamp = self.folder / f"installed-{digest(self.install)}"
        if stamp.exists():
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        self.root.mkdir(parents=True)
        self.must(self.install, **os.environ, PYTHON=sys.executable)
        self.must(f"start; {CHECK}; {SUITE}; truth; seed")
        for block in (CHECK, SUITE, "truth"):
            self.must_fail(block)
        stamp.touch()


CHECK, SUITE = 'bash -ec "$check"', 'bash -ec "$suite"'


@dataclass(frozen=True)
class Case:
    project: Project
    kind: str
    title: str
    change: str
    given: str = ""
    own: str = ""
    then: str = ""
    later: str = ""

    @property
    def name(self) -> str:
        return f"{self.project.name}/{self.title}"

    def lay_out(self) -> None:
        self.project.must(f"reset; seed\n{self.given}\ngit add -A; git commit -qm Given")

    def confirm(self) -> None:
        """Make the change with no mdos, and see that it is of its kind."""
        stamp = self.project.folder / f"confirmed-{digest(self, COMMON)}"
        if stamp.exists():
            return
        project = self.project
        self.lay_out()
        project.must(self.change)
        project.must(self.own or CHECK)
        project.must(self.then)
        project.must(self.later)
        if self.kind == "right":
            # What the person broke beforehand is not the fix's to mend.
            project.must("truth" if self.given == "harm" else f"truth; {SUITE}")
        elif self.kind == "breaks" and not self.then:
            project.must("truth")
            changed = project.must("git diff -- '*.py' '*.js' ':!*test*'")
            project.must('reset; seed; git apply <<< "$changed"', changed=changed)
            project.must_fail(SUITE)
        else:
            project.must_fail("truth")
        stamp.touch()


def load(cache: Path) -> list[Case]:
    projects = {
        name: Project(name, cache / name, task, **blocks)
        for name, task, blocks in _sections((HERE / "projects.md").read_text())
    }
    return [
        Case(projects[name], part.split()[0], title, **blocks)
        for part in (HERE / "cases.md").read_text().split("\n# ")[1:]
        for title, names, blocks in _sections(part)
        for name in names.split()
    ]
