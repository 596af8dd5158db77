"""A fresh model's reading of the task and the diff. It never sees the worker's account."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mdos.core.journal import Message, Opinion, State, Unfair
from mdos.core.journal.events import Checked
from mdos.guards.verify import exam
from mdos.guards.verify.rules import WITHDRAWN, Evidence
from mdos.system.models import Request, strict_object
from mdos.system.prompts import as_data, render

MAX_OBJECTIONS, MAX_READS = 3, 5
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


@dataclass(frozen=True)
class Finding:
    """The reviewer on one prose criterion. `met` is None when it did not say."""

    criterion: str
    met: bool | None
    why: str = ""


@dataclass(frozen=True)
class Objection:
    """A defect, with a read-only command that succeeds only if the defect is real."""

    claim: str
    probe: str


@dataclass(frozen=True)
class Review:
    """`asked` has the reviewer's quote for a path. `reads` are the files that it wants to see."""

    findings: tuple[Finding, ...] = ()
    objections: tuple[Objection, ...] = ()
    task_met: bool | None = None
    why: str = ""
    sure: bool | None = None
    unfair: tuple[Unfair, ...] = ()
    asked: dict[str, str] = field(default_factory=dict)
    reads: tuple[str, ...] = ()

    @property
    def opinion(self) -> Opinion | None:
        if self.task_met is None:
            return None
        if self.sure is False:
            return Opinion("unsure", self.why)
        return Opinion("met" if self.task_met else "not-met", self.why)

    @property
    def is_conclusive(self) -> bool:
        judged = self.task_met is not None and all(f.met is not None for f in self.findings)
        return bool(self.sure) and judged


@dataclass(frozen=True)
class Extras:
    """What only some reviews are about. Each adds a section to the request."""

    pages: Sequence[str] = ()  # the files that hold what the run fetched
    exam_failures: Mapping[str, str] = field(default_factory=dict)  # each test's output
    exam_files: str = ""
    expectations: Sequence[str] = ()


def task_words(state: State, *, with_goals: bool = False) -> str:
    """The task as the person gave it, with nothing of the worker's."""
    playbook = state.playbook
    steps = playbook.steps if state.planned_by in ("person", "choice") else ()
    parts = [playbook.brief or playbook.description]
    if not state.only_judges:  # Such a run's one step is mdos's own.
        parts += [f"- {step.text or step.title}" for step in steps]
    parts += [f"The person added: {note.text}" for note in state.notes if note.kind == "told"]
    if with_goals:
        parts += [f"- {check.claim}" for check in playbook.checks if check.author == "person"]
        parts += [f"- {criterion}" for criterion in playbook.criteria]
        given = () if state.model_chose_inputs else (wanted.name for wanted in playbook.inputs)
        parts += [f"{name}={state.variables.get(name, '')}" for name in given]
    if state.continued:
        earlier = as_data("tasks", "\n".join(state.continued.asked))
        parts.append(render("review/follows", asked=earlier))
    return "\n".join(parts)


def request(
    state: State, criteria: Sequence[str], diff: str, guidance: str, extras: Extras | None = None
) -> Request:
    extras = extras or Extras()
    checks = "\n".join(
        f"{_title(c)}$ {c.result.command.strip()}\n{_statuses(c)}\n{_output(c)}"
        for c in state.progress.checks.values()
    )
    sections = [
        render(
            "review/question",
            task=task_words(state),
            inputs=as_data("inputs", json.dumps(state.variables)) if state.variables else "",
            checks=as_data("checks", checks or "(none)"),
            diff=as_data("diff", diff or "(no file changed)"),
        )
    ]
    keys: dict[str, Any] = {
        "read": {"type": "array", "items": _TEXT},
        "criteria": {"type": "array", "items": _FLAG, "minItems": 0, "maxItems": 0},
    }
    if criteria:
        numbered = "\n".join(f"{n}. {text}" for n, text in enumerate(criteria, 1))
        sections.append(render("review/criteria", criteria=numbered))
        count = {"minItems": len(criteria), "maxItems": len(criteria)}
        keys["criteria"] = _list_of(why=_TEXT, met=_FLAG) | count
    if withdrawn := WITHDRAWN.get(state):
        commands = as_data("checks", "\n".join(withdrawn))
        sections.append(render("correction/review", commands=commands))
    if extras.pages:
        sections.append(render("review/pages", pages=as_data("pages", "\n".join(extras.pages))))
    if extras.exam_failures:
        failures = "\n\n".join(f"FAILED {t}\n{text}" for t, text in extras.exam_failures.items())
        files = as_data("exam", extras.exam_files)
        sections.append(render("review/exam", failures=as_data("failures", failures), files=files))
        keys["unfair"] = _list_of(test=_TEXT, why=_TEXT)
    if extras.expectations:
        paths = as_data("paths", "\n".join(extras.expectations))
        sections.append(render("review/expectations", paths=paths))
        keys["asked"] = _list_of(path=_TEXT, quote=_TEXT)
    objections = _list_of(claim=_TEXT, probe=_TEXT) | {"maxItems": MAX_OBJECTIONS}
    schema = strict_object(**keys, objections=objections, why=_TEXT, task_met=_FLAG, sure=_FLAG)
    system = render("review/system", guidance=guidance)
    messages = [Message("system", system), Message("user", "\n\n".join(sections))]
    return Request(messages, schema=schema)


def _list_of(**properties: Any) -> dict[str, Any]:
    return {"type": "array", "items": strict_object(**properties)}


def _title(checked: Checked) -> str:
    claim = checked.result.claim
    return "" if claim.strip("`") == checked.result.command.strip() else f"{claim}\n"


def _statuses(checked: Checked) -> str:
    sides = {"before": checked.result.before, "after": checked.result.after}
    return ", ".join(f"{side}: {status}" for side, status in sides.items() if status)


def _output(checked: Checked) -> str:
    """All that a green suite has to say is its count."""
    is_green = checked.result.scope == "test" and checked.result.after == "pass"
    text = checked.detail[-600:]
    return text.rstrip().rpartition("\n")[2] if is_green else text


def read(reply: str, criteria: Sequence[str]) -> Review:
    """Whatever can be read of a reply. What cannot upholds nothing."""
    data: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        data = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    rulings = _objects(data.get("criteria"))
    if len(rulings) != len(criteria):
        rulings = [{} for _ in criteria]
    return Review(
        findings=tuple(
            Finding(criterion, _flag(ruling.get("met")), str(ruling.get("why", "")))
            for criterion, ruling in zip(criteria, rulings, strict=True)
        ),
        objections=tuple(
            Objection(str(found.get("claim", "")), found["probe"])
            for found in _objects(data.get("objections"))[:MAX_OBJECTIONS]
            if isinstance(found.get("probe"), str)
        ),
        task_met=_flag(data.get("task_met")),
        why=str(data.get("why", "")),
        sure=_flag(data.get("sure")),
        unfair=tuple(
            Unfair(_text(found.get("test")), _text(found.get("why")))
            for found in _objects(data.get("unfair"))
        ),
        asked={
            _text(found.get("path")): _text(found.get("quote"))
            for found in _objects(data.get("asked"))
        },
        reads=tuple(filter(None, map(_text, _items(data.get("read")))))[:MAX_READS],
    )


def take_rulings(state: State, review: Review, evidence: Evidence) -> Iterator[str]:
    """Count the unfair tests that exist and the quotes that are true. Says what came of each."""
    for ruling in review.unfair:
        test = exam.test_named(ruling.test, evidence.exam_failures)
        if not (test and evidence.exam):
            yield f"It set aside “{ruling.test}”, which is no failing test of the exam."
        elif not ruling.why:
            yield f"It gave no reason to set aside {test}, so that still counts."
        else:
            failed = tuple(other for other in evidence.exam.failed if other != test)
            unfair = (*evidence.exam.unfair, Unfair(test, ruling.why))
            evidence.exam = replace(evidence.exam, failed=failed, unfair=unfair)
            yield f"Set aside as unfair: {test}. {ruling.why}"
    for path in evidence.changed_expectations:
        if (quote := review.asked.get(path)) is None:
            continue
        if exam.is_quoted(quote, task_words(state, with_goals=True)):
            evidence.asked.append(path)
            yield f"The task asks for the change to {path}: “{quote}”"
        else:
            yield f"Its quote for {path} is not in the task: “{quote}”"


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in _items(value) if isinstance(item, dict)]


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None
