"""`memory add`, `forget`, `search`, `review` and `compact`."""

from dataclasses import asdict
from datetime import date

import click

from mdos.cli.attend import has_person
from mdos.cli.common import Cli, command
from mdos.core.plugins.loading import plugins
from mdos.system.common import UsageError, Workspace, announce, program
from mdos.system.common.phrases import visible
from mdos.workspace.markdown import one_line
from mdos.workspace.memory import (
    TYPES,
    Entry,
    Held,
    add_entry,
    awaiting_review,
    forget,
    hold,
    is_stale,
    read_memory,
    recall,
    settle,
    was_rejected,
)
from mdos.workspace.playbooks import find_workflow
from mdos.workspace.starter import source

COMPACT = "compact-memory"


@command()
@click.argument("words", nargs=-1, required=True, metavar="STATEMENT")
@click.option("--type", "kind", type=click.Choice(TYPES, case_sensitive=False), default="Fact")
@click.option("--notes", default="", metavar="TEXT", help="Evidence or detail.")
def add(cli: Cli, words: tuple[str, ...], kind: str, notes: str) -> None:
    """Remember one sentence. Inside a host it is an observation, and waits for review."""
    workspace, origin = cli.workspace, "observation" if plugins().caller() else "user"
    entry = Entry(kind, one_line(" ".join(words)), origin, str(date.today()), one_line(notes))
    if not entry.key:
        raise UsageError("an entry needs a statement", fix="give one sentence to remember")
    announce(workspace)
    if origin == "user":
        status = "added" if add_entry(workspace, entry) else "known"
    elif entry.key in read_memory(workspace).known():
        status = "known"
    else:
        hold(workspace, entry, "it was added from inside a host")
        status = "rejected" if was_rejected(workspace, entry) else "held"
    said = {
        "added": "Added to MEMORY.md.",
        "known": "MEMORY.md already says that.",
        "held": f"It waits for a person: `{program()} memory review`.",
        "rejected": "A person has already rejected that.",
    }
    cli.show({"format": 1, "status": status, "entry": asdict(entry)}, said[status])


@command("forget")
@click.argument("words", nargs=-1, required=True, metavar="WORDS")
@click.option("--yes", is_flag=True, help="Inside a host: the person agrees.")
def forget_entry(cli: Cli, words: tuple[str, ...], yes: bool) -> None:
    """Remove the one entry that has WORDS. If several have, list them."""
    if plugins().caller() and not yes:
        fix = f"if the person agrees, run `{program()} memory --yes forget WORDS`"
        raise UsageError("inside a host, only a person's yes removes an entry", fix=fix)
    announce(cli.workspace)
    gone = forget(cli.workspace, one_line(" ".join(words)))
    entry = asdict(gone.entry or Entry("Fact", gone.text))
    cli.show({"format": 1, "status": "forgotten", "entry": entry}, visible(f"Forgot: {gone.text}"))


@command()
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@click.option("-n", "--limit", type=click.IntRange(1), default=10, help="At most N results.")
def search(cli: Cli, words: tuple[str, ...], limit: int) -> None:
    """Find entries, prose and log lines, best first."""
    announce(cli.workspace)
    results, lines = [], []
    for found in recall.search(cli.workspace, " ".join(words), limit):
        results.append({**asdict(found), "faded": bool(found.entry and is_stale(found.entry))})
        lines.append(f"{found.path}: {found.text}")
    cli.show({"format": 1, "results": results}, visible("\n".join(lines)) or "Nothing matches.")


@command()
@click.option("--accept", multiple=True, metavar="ID", help="Add it to MEMORY.md; or `all`.")
@click.option("--reject", multiple=True, metavar="ID", help="Refuse it for good; or `all`.")
@click.option("--yes", is_flag=True, help="A person agrees. Alone, it accepts all.")
def review(cli: Cli, accept: tuple[str, ...], reject: tuple[str, ...], yes: bool) -> None:
    """Decide on the observations that wait. With no terminal and no flags, list them."""
    announce(cli.workspace)
    queue = awaiting_review(cli.workspace)
    if accept and plugins().caller() and not yes:
        fix = f"if the person agrees, run `{program()} memory --yes review --accept ID`"
        raise UsageError("inside a host, only a person's yes accepts an entry", fix=fix)
    answers = _from_flags(queue, accept or ("all",) * (yes and not reject), reject)
    asking = not (answers or cli.as_json or plugins().caller()) and has_person()
    sorted_out: dict[str, list[Held]] = {"accepted": [], "rejected": [], "waiting": []}
    for held in queue:
        answer = _ask(held) if asking else answers.get(held.id)
        if answer is not None:
            settle(cli.workspace, held, accept=answer)
        sorted_out["waiting" if answer is None else "accepted" if answer else "rejected"].append(
            held
        )
    lines = [] if asking else [_described(held) for held in sorted_out["waiting"]]
    lines.append(", ".join(f"{len(group)} {name}" for name, group in sorted_out.items()) + ".")
    if sorted_out["waiting"]:
        lines.append(f"Decide with `{program()} memory review --accept ID` or `--reject ID`.")
    data = {
        name: [
            {"id": held.id, **asdict(held.entry), "why": held.why, "replaces": held.replaces}
            for held in group
        ]
        for name, group in sorted_out.items()
    }
    cli.show({"format": 1, **data}, "\n".join(lines) if queue else "Nothing waits for review.")


def _from_flags(
    queue: list[Held], accept: tuple[str, ...], reject: tuple[str, ...]
) -> dict[str, bool]:
    """A named entry is an exception to `all`."""
    ids = [held.id for held in queue]
    if both := sorted(set(accept) & set(reject)):
        raise UsageError(f"{both[0]} is both accepted and rejected", fix="choose one")
    if unknown := sorted({*accept, *reject} - {*ids, "all"}):
        fix = f"`{program()} memory review` lists the ids"
        raise UsageError(f"no entry {unknown[0]!r} waits for review", fix=fix)
    given = dict.fromkeys(accept, True) | dict.fromkeys(reject, False)
    return (dict.fromkeys(ids, given.pop("all")) if "all" in given else {}) | given


def _described(held: Held) -> str:
    entry, notes = held.entry, f" ({held.entry.notes})" if held.entry.notes else ""
    lines = [f"{held.id}  {entry.type}: {entry.statement}", f"{'':10}Held as {held.why}{notes}."]
    if held.replaces:
        lines.append(f"{'':10}It replaces: {held.replaces}")
    return visible("\n".join(lines))


def _ask(held: Held) -> bool | None:
    click.echo(f"\n{_described(held)}", err=True)
    choices = click.Choice(["y", "n", "later"], case_sensitive=False)
    return {"y": True, "n": False}.get(
        click.prompt("Remember it?", "later", type=choices, err=True)
    )


@command()
@click.option("--yes", is_flag=True, help="Approve the diff.")
def compact(cli: Cli, yes: bool) -> int:
    """Merge duplicates, and drop old lessons and what is contradicted, as a diff to approve."""
    own = (cli.workspace.workflows / f"{COMPACT}.md").exists()
    workflow = find_workflow(cli.workspace if own else Workspace(source()), COMPACT)
    return cli.report(cli.attend(lambda runs: runs.start(workflow, {}), yes=yes))


@click.group(commands=[add, forget_entry, search, review, compact])
@click.option("--yes", is_flag=True, help="The subcommand's --yes, where Codex's rules can see it.")
@click.pass_context
def memory(context: click.Context, yes: bool) -> None:
    """Add to, forget from, search, review or compact memory."""
    context.default_map = {name: {"yes": yes} for name in ("forget", "review", "compact")}
