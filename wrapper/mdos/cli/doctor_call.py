"""`doctor --call`: one small request, made as a run's are, to see that a model works."""

from contextlib import closing

from mdos.core import intake, opening
from mdos.core.journal import Journal, Message, Playbook, Usage
from mdos.core.journal import events as ev
from mdos.core.options import Options
from mdos.guards.budget import Meter
from mdos.guards.effects import require_decided_settings
from mdos.system.common import UsageError
from mdos.system.models import ProviderError, Reply, Request
from mdos.system.prompts import render
from mdos.system.tools import DONE

OUTPUT_TOKENS = 2048


def try_model(options: Options) -> tuple[Reply | ProviderError, ev.Spent]:
    """It is metered, but is not a run, and has no retry or fallback. Raises Waiting at a cap."""
    require_decided_settings(options.workspace)
    team = opening.configure(options)
    first = intake.admit("doctor", Playbook("doctor", "Try the model."), {}, team)
    journal = Journal([*first, ev.Opened(team.model, budget_usd=options.budget_usd)])
    request = Request(
        [Message("user", render("transcript/trial"))],
        [DONE],
        max_tokens=OUTPUT_TOKENS,
        on_words=lambda _: None,
        effort=team.settings.effort,
    )
    answer: Reply | ProviderError
    with closing(team):
        if not (models := team.models()):
            raise UsageError("a host is not a model that mdos can call", fix="pass --model")
        try:
            answer = Meter(journal, options.workspace, options.watcher.say).attempt(
                models[0], request
            )
        except ProviderError as error:
            answer = error
    nothing = ev.Spent(team.model, Usage(), 0.0)
    return answer, next((e for e in journal.events if isinstance(e, ev.Spent)), nothing)
