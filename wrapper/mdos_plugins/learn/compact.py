"""The `memory` operation, with which WORKFLOWS/compact-memory.md tidies MEMORY.md.

`memory merge`, `memory drop` and `memory flag` each add a pass, and `memory propose` offers what
those passes make of the file as it then stands.
"""

import json
from collections import defaultdict
from dataclasses import replace

from mdos.api import (
    MdosError,
    NotAchieved,
    Run,
    Store,
    as_data,
    count,
    markdown,
    memory,
    models,
    render,
)

PASSES = Store("memory.passes", list[str])
CONTRADICTED = Store("memory.contradicted", dict[str, str])
"""What a model found outdated, each with the entry that stands in its place."""
MOST_CHARACTERS = 40_000


def operate(run: Run, words: list[str]) -> None:
    name, chosen = " ".join(words), PASSES.get(run.state) or []
    if name == "propose":
        return _propose(run, chosen)
    if name not in _PASSES:
        fix = markdown.suggest(name, [*_PASSES, "propose"])
        raise NotAchieved(f"There is no operation `memory {name}`: {fix}")
    if name == "flag":
        run.emit(CONTRADICTED.set(_contradictions(run)))
    return run.emit(PASSES.set([*dict.fromkeys([*chosen, name])]))


def _propose(run: Run, passes: list[str]) -> None:
    base = text = markdown.read_notes(run.workspace.memory)
    findings = []
    for name in passes:
        changes, finding = _PASSES[name](run, text)
        if changes:
            text = memory.spliced(text, changes)
            findings.append(finding)
    if text == base:
        run.note("MEMORY.md has nothing to compact.")
    elif not run.propose(run.workspace.memory, text, base=base, reason=", ".join(findings)):
        raise NotAchieved("The proposal was denied, and MEMORY.md is as it was.")


def _merge(run: Run, text: str) -> tuple[dict[range, str], str]:
    """Of entries that say the same, a person's and then a constraint stays, with all the notes."""
    entries = memory.parse_memory(text).plain()
    groups = defaultdict(list)
    for rows, entry in entries.items():
        groups[entry.key].append(rows)
    changes: dict[range, str] = {}
    for alike in groups.values():
        kept = min(alike, key=lambda rows: _precedence(entries[rows]))
        best = entries[kept]
        group = {rows: entries[rows] for rows in alike if _gives_way(entries[rows], best)}
        notes = "; ".join(dict.fromkeys(entry.notes for entry in group.values() if entry.notes))
        latest = max(entry.date for entry in group.values() if entry.source == best.source)
        changes |= {rows: "" for rows in group if rows != kept}
        if (merged := replace(best, date=latest, notes=notes)) != best:
            changes[kept] = merged.markdown()
    return changes, f"{count(list(changes.values()).count(''), 'duplicate')} merged"


def _precedence(entry: memory.Entry) -> tuple[bool, ...]:
    kind = entry.type != "Constraint", entry.type != "Preference"
    return entry.source == "observation", *kind, entry.source != "user"


def _gives_way(entry: memory.Entry, best: memory.Entry) -> bool:
    """In a person's words case counts: `-r` is not `-R`."""
    this, that = (e.statement[:1].lower() + e.statement[1:].rstrip(".") for e in (entry, best))
    return entry.source == "observation" or this == that


def _drop(run: Run, text: str) -> tuple[dict[range, str], str]:
    entries = memory.parse_memory(text).plain()
    gone = {rows: "" for rows, entry in entries.items() if memory.is_stale(entry)}
    return gone, f"{count(len(gone), 'old lesson')} dropped"


def _flag(run: Run, text: str) -> tuple[dict[range, str], str]:
    """An entry goes only while the one that contradicts it stays."""
    passages = memory.parse_memory(text).passages
    standing = {passage.text for passage in passages}
    changes: dict[range, str] = {}
    findings = []
    for outdated, current in (CONTRADICTED.get(run.state) or {}).items():
        copies = [passage for passage in passages if passage.text == outdated]
        if copies and current in standing:
            standing.discard(outdated)
            changes |= {passage.rows: "" for passage in copies}
            findings.append(f"“{outdated}” gives way to “{current}”")
    return changes, ", ".join(findings)


def _contradictions(run: Run) -> dict[str, str]:
    """Ask the model, with the step's prose. Without an answer, the other passes still count."""
    passages = memory.read_memory(run.workspace).passages
    if len(passages) < 2:
        return {}
    try:
        if not (run.team.is_ready() and run.team.models()):
            run.note("There is no model, so contradictions were not looked for.")
            return {}
        pairs = _ask_model(run, passages)
    except (MdosError, ValueError, LookupError, TypeError) as error:
        run.note(
            f"Contradictions were not looked into: the model gave no usable answer ({error}).",
            "warning",
        )
        return {}
    found = {}
    for outdated, current in pairs:
        if _may_give_way(outdated, current):
            found[outdated.text] = current.text
        else:
            run.note(f"These may disagree, for you to settle: “{outdated.text}”, “{current.text}”")
    return found


def _ask_model(
    run: Run, passages: list[memory.Passage]
) -> list[tuple[memory.Passage, memory.Passage]]:
    numbered = dict(enumerate(passages, 1))
    listed = "\n".join(f"{number}. {passage.text}" for number, passage in numbered.items())
    if len(listed) > MOST_CHARACTERS:
        listed = listed[-MOST_CHARACTERS:].partition("\n")[2]
        run.note(f"Only the last {MOST_CHARACTERS:,} characters were read for contradictions.")
    system = render("memory/contradictions", guidance=run.state.step.text or run.state.step.title)
    messages = [models.Message("system", system), models.Message("user", as_data("memory", listed))]
    reply = run.call_model("memory", models.Request(messages)).message.content
    pairs = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])["pairs"]
    return [(numbered[pair["outdated"]], numbered[pair["current"]]) for pair in pairs]


def _may_give_way(outdated: memory.Passage, current: memory.Passage) -> bool:
    """Never a person's words to an observation, nor the later to the earlier of the same source."""
    if not outdated.is_alone or outdated.key == current.key:
        return False
    old, new = (p.entry or memory.Entry("Fact", p.text) for p in (outdated, current))
    if (old.source == "observation") != (new.source == "observation"):
        return old.source == "observation"
    return not (old.date and new.date and old.date > new.date)


_PASSES = {"merge": _merge, "drop": _drop, "flag": _flag}
