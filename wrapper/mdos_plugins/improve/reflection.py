"""Asking a model to edit a playbook, in the light of its failed trials."""

import json
from contextlib import suppress
from typing import Any

from mdos.api import Run, as_data, markdown, models, render, tools
from mdos_plugins.improve.search import Failures

MOST_EDITS = 4

_TEXT = {"type": "string"}
_EDITS = {
    "type": "array",
    "items": models.strict_object(old=_TEXT, new=_TEXT),
    "maxItems": MOST_EDITS,
}
_SCHEMA = models.strict_object(why=_TEXT, edits=_EDITS | {"minItems": 1})


def reflect(run: Run, guidance: str, parent: str, failures: Failures) -> tuple[str, str]:
    """The edited text, and the model's reason. A reply that cannot be read changes nothing."""
    limit = 2 * models.window.observation_limit(run.team.models()[0].window) // len(failures)
    trials = [
        render(
            "improve/trial",
            task=" ".join([case.task, *(f"({k}={v})" for k, v in case.inputs.items())]),
            transcript=result.transcript,
            result=result.feedback or f"It scored {result.score:g}. Higher is better.",
        )
        for case, result in failures
    ]
    question = render(
        "improve/question",
        playbook=as_data("playbook", parent),
        trials="\n".join(as_data("trial", tools.clip(trial, limit)) for trial in trials),
    )
    messages = [models.Message("system", render("improve/system", guidance=guidance))]
    reply = run.call_model(
        "reflect", models.Request([*messages, models.Message("user", question)], (), _SCHEMA)
    )
    return edited(parent, reply.message.content)


def object_in(reply: str) -> dict[str, Any]:
    """The JSON object among a model's words, or an empty one."""
    with suppress(ValueError, RecursionError):
        return dict(json.loads(reply[reply.index("{") : reply.rindex("}") + 1], strict=False))
    return {}


def edited(text: str, reply: str) -> tuple[str, str]:
    """Small models misquote, so what has no place in the text goes at its end."""
    data = object_in(reply)
    edits = data.get("edits")
    for edit in edits if isinstance(edits, list) else ():
        match edit:
            case {"old": str(old), "new": str(new)} if old.strip() and old in text:
                text = text.replace(old, new, 1)
            case {"new": str(new)} if new.strip() not in text:
                text = f"{text.rstrip()}\n\n{new.strip()}\n"
    text = text.replace("\0", "").encode(errors="replace").decode()
    return markdown.normalise(text), str(data.get("why", ""))
