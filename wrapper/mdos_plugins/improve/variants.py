"""`variants list`, `show`, `promote`, `rollback`, `export` and `import`."""

import json
import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from mdos.api import (
    Cli,
    UsageError,
    command,
    common,
    count,
    markdown,
    one_line,
    phrases,
    program,
    snapshots,
    terminal,
    write_atomic,
)
from mdos_plugins.hosts.caller import host_thread
from mdos_plugins.improve import live
from mdos_plugins.improve.archive import Archive, Variant
from mdos_plugins.improve.evals import Subject, find_subject
from mdos_plugins.improve.evals.subjects import GUIDES
from mdos_plugins.improve.search import ROLES


def _subject(cli: Cli, playbook: str) -> Subject:
    return find_subject(cli.workspace, cli.project, cli.runs().team().settings, playbook)


def _is_live(cli: Cli, variant: Variant) -> bool:
    home = cli.project if variant.playbook in GUIDES else cli.workspace.root
    try:
        return not variant.imported and markdown.read_text(home / variant.playbook) == variant.text
    except UsageError:
        return False


def _summary(cli: Cli, variant: Variant) -> dict[str, Any]:
    names = ("id", "playbook", "parent", "origin", "fate", "scores", "imported", "proven")
    return {name: getattr(variant, name) for name in names} | {"live": _is_live(cli, variant)}


def _standing(summary: dict[str, Any]) -> str:
    words = [summary["fate"], *(key for key in ("live", "imported") if summary[key])]
    if summary["proven"] is False:
        words.append("not proven")
    return ", ".join(words)


@command("list")
@click.argument("playbook", required=False)
def list_variants(cli: Cli, playbook: str | None) -> None:
    """List the variants of PLAYBOOK, or all, with their mean scores."""
    archive = Archive(cli.workspace)
    found = archive.variants(playbook)
    if playbook is not None and not found:
        found = archive.variants(_subject(cli, playbook).name)
    summaries = [_summary(cli, variant) for variant in found]
    rows = [["ID", "PARENT", "BY", *map(str.upper, ROLES), "FATE", "PLAYBOOK"]]
    for one in summaries:
        scores = [f"{one['scores'][p]:.3g}" if p in one["scores"] else "-" for p in ROLES]
        cells = [one["id"][:8], one["parent"][:8] or "-", one["origin"], *scores, _standing(one)]
        rows.append([one_line(cell) for cell in (*cells, one["playbook"])])
    empty = f"No variants yet. `{program()} improve PLAYBOOK` makes some."
    cli.show({"format": 1, "variants": summaries}, terminal.table(rows) if found else empty)


@command()
@click.argument("variant", metavar="ID")
@click.option("--text", "only_text", is_flag=True, help="Print only its text, to save as a file.")
def show(cli: Cli, variant: str, only_text: bool) -> None:
    """Show a variant's history, and its diff from its parent."""
    found, *ancestors = Archive(cli.workspace).lineage(variant)
    if only_text and not cli.as_json:
        return click.echo(
            phrases.visible(found.text) if os.isatty(1) else found.text, nl=False, color=True
        )
    summary = _summary(cli, found)
    diff = snapshots.text_diff(found.playbook, ancestors[0].text if ancestors else "", found.text)
    lines = [f"{found.id[:8]} of {found.playbook}, by a {found.origin}: {_standing(summary)}"]
    lines += [f"From {', from '.join(v.id[:8] for v in ancestors)}"] if ancestors else []
    for turn in found.history:
        facts = [turn.fate, *(f"{part} {score:.3g}" for part, score in turn.scores.items())]
        lines.append(f"{datetime.fromtimestamp(turn.at):%F %R}  {turn.run}  {', '.join(facts)}")
        lines += [f"    {one_line(turn.note, 600)}"] if turn.note else []
    data = asdict(found) | summary | {"lineage": [v.id for v in ancestors], "diff": diff}
    return cli.show({"format": 1, **data}, phrases.visible("\n".join([*lines, "", diff.rstrip()])))


_yes_option = click.option(
    "--yes", is_flag=True, help="A person agrees. It is needed only inside a host."
)


def _require_person(cli: Cli, yes: bool, words: str) -> None:
    if host_thread() and not yes:
        fix = f"if the person agrees, run `{program()} variants --yes {words}`"
        raise UsageError("inside a host, only a person's yes changes a playbook", fix=fix)
    common.announce(cli.workspace)


@command()
@click.argument("variant", metavar="ID")
@_yes_option
def promote(cli: Cli, variant: str, yes: bool) -> None:
    """Make a variant live, whether or not it won a sealed test."""
    _require_person(cli, yes, "promote ID")
    found = Archive(cli.workspace).find(variant)
    subject = _subject(cli, found.playbook)
    if subject.name != found.playbook:
        raise UsageError(f"there is no playbook {found.playbook} here")
    standing = live.promote(cli.workspace, subject, found)
    diff = snapshots.text_diff(subject.name, subject.text, found.text)
    data = {"playbook": subject.name, "promoted": found.id, "proven": standing == live.PROVEN}
    said = (
        f"{diff}\n\n{subject.name} is now variant {found.id[:8]}. {standing}\n"
        f"`{program()} variants rollback {subject.name}` takes it back."
    )
    cli.show({"format": 1, **data}, phrases.visible(said))


@command()
@click.argument("playbook")
@_yes_option
def rollback(cli: Cli, playbook: str, yes: bool) -> None:
    """Put back the text that PLAYBOOK had before its last promotion."""
    _require_person(cli, yes, "rollback PLAYBOOK")
    subject = _subject(cli, playbook)
    restored, displaced = live.roll_back(cli.workspace, subject)
    cli.show(
        {"format": 1, "playbook": subject.name, "restored": restored, "displaced": displaced},
        f"{phrases.visible(subject.name)} is variant {restored[:8]} again. What it held is kept: "
        f"`{program()} variants show {displaced[:8]} --text`.",
    )


@command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
def export(cli: Cli, file: Path | None) -> None:
    """Write the archive as JSON, to a new FILE or to standard output."""
    data = Archive(cli.workspace).export()
    if file is None or str(file) == "-":
        return cli.show(data, json.dumps(data, indent=1))
    if os.path.lexists(file):
        raise UsageError("this file exists", path=file, fix="name a new one, or redirect with >")
    write_atomic(file, json.dumps(data, indent=1) + "\n")
    number = len(data["variants"])
    said = f"Wrote {count(number, 'variant')} to {phrases.visible(str(file))}."
    return cli.show({"format": 1, "path": str(file), "variants": number}, said)


@command("import")
@click.argument("file", type=click.File("rb"))
def import_variants(cli: Cli, file: Any) -> None:
    """Merge an export into the archive. No playbook changes."""
    try:
        data = json.load(file)
    except (ValueError, RecursionError) as error:
        fix = "give a file from `variants export`"
        raise UsageError(f"this is not JSON: {error}", path=file.name, fix=fix) from error
    common.announce(cli.workspace)
    added = Archive(cli.workspace).merge(data, file.name)
    cli.show({"format": 1, "added": added}, f"Added {count(added, 'variant')}. None is live.")


@click.group(commands=[list_variants, show, promote, rollback, export, import_variants])
@click.option("--yes", is_flag=True, help="The subcommand's --yes, where Codex's rules can see it.")
@click.pass_context
def variants(context: click.Context, yes: bool) -> None:
    """Look through the archive of playbook variants."""
    context.default_map = {"promote": {"yes": yes}, "rollback": {"yes": yes}}
