"""What a person said was wrong with a run, and asking a model for a check that shows it."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mdos.api import (
    History,
    Run,
    State,
    as_data,
    bash,
    first,
    models,
    render,
    snapshots,
    tools,
)
from mdos_plugins.improve.evals import Subject
from mdos_plugins.improve.evals.frozen import Files
from mdos_plugins.improve.evals.trial import transcript
from mdos_plugins.improve.reflection import object_in

MOST_NAMES, MOST_SHOWN = 100, 8
_TEXT = {"type": "string"}
_SCHEMA = models.strict_object(title=_TEXT, check=_TEXT)


@dataclass
class Complaint:
    run: Run
    wrong: State
    text: str

    @cached_property
    def transcript(self) -> str:
        events = History(self.run.workspace).events(self.wrong.run)
        return transcript(events).replace(self.wrong.started.project, ".")

    def write_check(
        self, guidance: str, subject: Subject, files: Files, refused: Sequence[tuple[str, str]]
    ) -> list[str]:
        """A title and a check. `refused` has the earlier checks, each with why."""
        run, wrong = self.run, self.wrong
        limit = models.window.observation_limit(run.team.models()[0].window)
        values = (f"{i.name}={wrong.variables.get(i.name, '')}" for i in wrong.playbook.inputs)
        task = "\n".join([wrong.started.task.brief, *values])
        changes = snapshots.diff(run.files.store, wrong.footprint.work.values(), limit)
        named = "\n".join([self.text, task, subject.text, self.transcript])
        question = render(
            "correct/question",
            text=self.text,
            task=as_data("task", tools.clip(task, limit)),
            playbook=as_data("playbook", tools.clip(subject.text, limit)),
            files=_shown(files, named, limit),
            transcript=as_data("run", self.transcript),
            diff=as_data("changes", changes or "nothing"),
        )
        again = (render("correct/again", check=as_data("check", c), why=why) for c, why in refused)
        messages = [
            models.Message("system", render("correct/system", guidance=guidance)),
            models.Message("user", "\n\n".join([question, *again])),
        ]
        run.meter.check()
        reply = run.call_model("case", models.Request(messages, (), _SCHEMA))
        data = object_in(reply.message.content)
        title, check = (data.get(key) for key in ("title", "check"))
        return [str(title or self.text), check if isinstance(check, str) else ""]

    def flaw(self, check: str) -> str:
        """Why a check would fail on any result at all."""
        if not check.strip():
            return "the reply held no check"
        problem = bash.syntax_error(bash.encode(check))
        return f"it is not valid bash ({problem})" if problem else ""


def _shown(files: Files, named: str, limit: int) -> str:
    """The files' names, and the text of those that are `named`, themselves or by their folder."""
    contents = {name: value.partition(":")[2] for name, value in sorted(files.items())}
    names = [name for name, content in contents.items() if content]
    wanted = [name for name in names if os.path.basename(name) in named]
    wanted += [name for name in names if "/" in name and f"{os.path.dirname(name)}/" in named]
    wanted = list(dict.fromkeys(wanted))[:MOST_SHOWN]
    parts = [as_data("names", "\n".join(first(names, MOST_NAMES)))]
    for name in wanted:
        if b"\0" not in (data := base64.b64decode(contents[name])):
            text = tools.clip(data.decode(errors="replace"), limit // len(wanted))
            parts.append(as_data("file", f"{name}:\n{text}"))
    return "\n".join(parts)
