"""`skills`."""

from dataclasses import asdict

from mdos.cli.common import Cli, command
from mdos.system.common import announce
from mdos.system.common.phrases import count, name, one_line
from mdos.workspace.config import load_settings
from mdos.workspace.memory import Record, all_records
from mdos.workspace.skills import list_skills, with_project


@command()
def skills(cli: Cli) -> None:
    """List the skills, and the record of each skill and workflow that has run."""
    announce(cli.workspace)
    found = list_skills(cli.workspace, with_project(load_settings(cli.workspace), cli.project))
    records = all_records(cli.workspace)
    lines = [
        f"{one_line(skill.name)}  {name(skill.path)}\n  {one_line(skill.description)}"
        for skill in found
    ] or ["There are no skills. Add one as SKILLS/NAME/SKILL.md."]
    lines += ["", "Records", *map(_described, records)] if records else []
    listed = [{"name": s.name, "description": s.description, "path": s.path} for s in found]
    data = {"skills": listed} | ({"records": [*map(asdict, records)]} if records else {})
    cli.show(data, "\n".join(lines))


def _described(record: Record) -> str:
    cost = "cost unknown" if record.cost_usd is None else f"${record.cost_usd:,.4f}"
    line = (
        f"  {name(record.path)}: {record.achieved} of {count(record.runs, 'run')} achieved, {cost}"
    )
    if record.queued:
        return f"{line}. Out of automatic choice, and queued for `improve`"
    return f"{line}. Edited; two successes in a row restore it" if record.out else line
