"""Assembles the page. Every value is escaped by the templates, and none becomes an address."""

import base64
import hashlib
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from mdos.api import (
    OUTSIDE,
    History,
    UsageError,
    Workspace,
    digest,
    phrases,
    program,
    views,
    wording,
)
from mdos_plugins.report import charts, timeline
from mdos_plugins.report.files import RunFiles
from mdos_plugins.report.lineage import families
from mdos_plugins.report.savings import savings
from mdos_plugins.report.survey import OUTCOMES, Sum, Survey, read

MOST_LISTED = 2000
MOST_DETAIL_CHARACTERS = 20_000_000
_HERE = Path(__file__).parent


def render(workspace: Workspace, most_detailed: int) -> tuple[str, dict[str, Any]]:
    """The page, and what it covers."""
    scrub = History(workspace).scrubber()
    survey, templates = Survey(workspace, scrub), _templates()
    listed = survey.rows[: max(MOST_LISTED, most_detailed)]
    details, room = {}, MOST_DETAIL_CHARACTERS
    for row in listed[:most_detailed]:
        if room > 0:
            details[row.run] = _detail(templates, workspace, row.folder)
            room -= len(details[row.run])
    try:
        variants, archive_problem = families(workspace, scrub), ""
    except UsageError as error:
        variants, archive_problem = [], str(error)
    models: dict[str, Sum] = defaultdict(Sum)
    for spent in survey.total.charges:
        if spent.model not in (views.NO_MODEL, OUTSIDE):
            models[spent.model].charges.append(spent)
    style = (_HERE / "page.css").read_text(encoding="utf-8")
    page = templates.get_template("page.html").render(
        name=(workspace.root.parent if workspace.root.name == ".mdos" else workspace.root).name,
        root=str(workspace.root),
        now=time.time(),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        survey=survey,
        waiting=[row for row in survey.whole if row.waits],
        periods=charts.periods(survey.total) if survey.rows else None,
        playbooks=survey.grouped(lambda row: row.playbook),
        origins=survey.grouped(lambda row: row.origin or views.HERE),
        models=sorted(models.items(), key=lambda model: -model[1].usd),
        savings=savings(workspace, survey),
        listed=listed,
        shown={row.run for row in listed},
        details=details,
        families=variants,
        archive_problem=archive_problem,
        scrub=scrub,
    )
    covered = {"runs": len(survey.rows), "listed": len(listed), "detailed": len(details)}
    return page, {**covered, "unreadable": survey.unreadable}


def _detail(templates: Environment, workspace: Workspace, folder: str) -> Markup:
    try:
        files = RunFiles(workspace, folder)
        state, events = read(workspace, folder, files.scrub)
        diffs = files.diffs(state)
    except (UsageError, OSError) as error:
        return Markup('<p class="empty">{}</p>').format(phrases.visible(str(error)))
    return Markup(
        templates.get_template("run.html").render(
            state=state,
            moments=timeline.timeline(events),
            diffs=diffs,
            outputs={checked.result: checked.detail for checked in state.progress.checks.values()},
        )
    )


def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: phrases.visible(value) if type(value) is str else value,
    )
    templates.globals |= {
        "w": wording,
        "say": phrases,
        "OUTCOMES": OUTCOMES,
        "program": program(),
        "stack": charts.stack,
        "command_of": timeline.command_of,
        "output_of": timeline.output_of,
    }
    templates.filters |= {
        "when": _when,
        "anchor": lambda run: f"run-{digest(run)}",
        "percent": lambda value: f"{value:.2f}%",
        "number": lambda value: "unknown" if value is None else f"{value:,}",
        "money": _money,
    }
    return templates


def _when(at: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(form, time.localtime(at))


def _money(usd: float | None) -> str:
    return "unknown" if usd is None else "\u2212" * (usd < 0) + phrases.dollars(abs(usd))
