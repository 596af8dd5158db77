"""Making a variant live on a person's word, and taking a promotion back."""

from datetime import date
from uuid import uuid4

from mdos.api import UsageError, Workspace, markdown, memory, program
from mdos_plugins.improve.archive import Archive, Variant, variant_id
from mdos_plugins.improve.evals import Subject
from mdos_plugins.improve.vetoes import loosened

PROVEN = "It won a sealed test."
UNPROVEN = "It is not proven on sealed cases: a person took it on less."


def take_it(variant: str) -> str:
    return f"To take it as it is: `{program()} variants promote {variant[:8]}`."


def remember_promotion(
    workspace: Workspace, subject: Subject, variant: str, standing: str, evidence: str
) -> str:
    """Returns what memory now says."""
    statement = f"Promoted variant {variant[:8]} of {subject.name}. {standing}"
    _remember(workspace, statement, evidence)
    return statement


def promote(workspace: Workspace, subject: Subject, variant: Variant) -> str:
    """Returns how it stands. Raises UsageError if a rule vetoes it."""
    archive, short = Archive(workspace), variant.id[:8]
    if variant.text == subject.text:
        raise UsageError(f"variant {short} is live already")
    # The playbook may have gained a check or a sign-off since the variant was tried.
    if veto := variant.veto or loosened(subject, variant.text):
        fix = f"to make such a change on purpose, edit {subject.name} yourself"
        raise UsageError(f"variant {short} is vetoed: {veto}", fix=fix)
    displaced, act = _replace(archive, subject, variant.text, ""), f"promote-{uuid4().hex[:8]}"
    standing = PROVEN if variant.has_beaten(displaced) else UNPROVEN
    archive.note(displaced, act, "replaced", against=variant.id)
    archive.note(variant.id, act, "promoted", standing, against=displaced)
    evidence = next((turn.note for turn in reversed(variant.history) if turn.note), "")
    remember_promotion(workspace, subject, variant.id, standing, evidence)
    return standing


def roll_back(workspace: Workspace, subject: Subject) -> tuple[str, str]:
    """Put back the text that the last promotion replaced. Returns its id, and the displaced one's.

    What is displaced is archived first, with any edits by hand.
    """
    archive, name = Archive(workspace), subject.name
    variants = archive.variants(name)
    standing = [pair for pair in _standing(variants) if pair[0] != variant_id(name, subject.text)]
    if not standing:
        fix = f"`variants list {name}` shows what the archive holds"
        raise UsageError(f"{name} has no promotion to roll back", fix=fix)
    restored, promoted = standing[-1]
    displaced = _replace(archive, subject, archive.find(restored).text, promoted)
    act = f"rollback-{uuid4().hex[:8]}"
    archive.note(displaced, act, "rolled back", against=restored)
    archive.note(restored, act, "restored", against=displaced)
    _remember(workspace, f"Rolled {name} back from variant {displaced[:8]} to {restored[:8]}.")
    return restored, displaced


def _replace(archive: Archive, subject: Subject, text: str, parent: str) -> str:
    """Write the playbook, once what it holds is in the archive. Returns the id of that."""
    displaced = ""

    def change(present: str) -> str:
        nonlocal displaced
        displaced = archive.add(subject.name, present, parent, "person")
        return text

    markdown.rewrite(subject.path, change)
    return displaced


def _remember(workspace: Workspace, statement: str, notes: str = "") -> None:
    entry = memory.Entry("Fact", statement, "decision", str(date.today()), notes)
    memory.add_entry(workspace, entry)


def _standing(variants: list[Variant]) -> list[tuple[str, str]]:
    """This workspace's own promotions that still stand, each as the replaced and the promoted."""
    turns = [(turn, v.id) for v in variants for turn in v.history if not turn.imported]
    standing: list[tuple[str, str]] = []
    for turn, variant in sorted(turns, key=lambda pair: pair[0].at):
        if turn.fate == "promoted":
            standing.append((turn.against, variant))
        while turn.fate == "restored" and standing and standing.pop()[0] != variant:
            pass
    return standing
