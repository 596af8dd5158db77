"""`ask`: one answer, with the workspace's instructions and memory but no tools."""

from datetime import date

from mdos.core import opening
from mdos.core.journal import Message, Playbook, State
from mdos.core.options import Options
from mdos.system.common import UsageError
from mdos.system.models import Request
from mdos.system.prompts import as_data, render
from mdos.workspace.memory import briefing
from mdos.workspace.skills import instructions


def ask(question: str, options: Options) -> tuple[str, State]:
    """The answer, and a state that holds what it cost. It is metered, but is not a run."""
    if not question.strip():
        raise UsageError("the question is empty", fix="say what you want to know")
    workspace, team = options.workspace, opening.configure(options)
    if not team.models():
        raise UsageError("`ask` needs a model of its own", fix="name one with --model")
    memory = briefing(workspace, question)
    text = instructions(workspace, team.settings)
    with opening.unsaved_run(Playbook("ask", question), team, "ask") as run:
        messages = [
            Message("system", render("work/ask", today=date.today(), instructions=text)),
            Message("user", f"{as_data('memory', memory)}\n\n{question}" if memory else question),
        ]
        return run.call_model("ask", Request(messages)).message.content, run.state
