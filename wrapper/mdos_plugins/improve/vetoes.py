"""What rules a variant out by its text alone, whatever it would score."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from mdos.api import Playbook, UsageError, bash, markdown, one_line, playbooks
from mdos_plugins.improve.evals import Case, Subject

_PATH = re.compile(r"[\w./*-]*\.[A-Za-z]\w{0,4}|/dev/\w+")
_LIST_NUMBER = re.compile(r"(?m)^\s*\d+[.)] ")


def veto(
    subject: Subject, text: str, cases: Sequence[Case], cases_path: Path, told: str = ""
) -> str:
    """Why `text` may not replace the subject's, or nothing. What a person `told` is no secret."""
    if text.strip() == subject.text.strip():
        return "it is the same as the playbook"
    if why := loosened(subject, text):
        return why
    if _is_new(cases_path.name.lower(), text.lower(), subject.text.lower()):
        return f"it points at the cases, in {cases_path.name}"
    return _copied(f"{subject.text}\n{told}", text, cases)


def loosened(subject: Subject, text: str) -> str:
    try:
        change = _loosening(subject, text)
    except UsageError as error:
        return f"it does not parse ({error.problem})"
    return change and f"a variant cannot choose its grader or its rights, and it {change}"


def _loosening(subject: Subject, text: str) -> str:
    if subject.kind != "workflow":
        was, now = (
            markdown.split_front_matter(t, lenient=True).values for t in (subject.text, text)
        )
        return "changes the `name`" if "name" in was and was["name"] != now.get("name") else ""
    old, new = (playbooks.parse_playbook(t, name=subject.path.stem) for t in (subject.text, text))
    changes = [f"drops {what}" for what in _duties(old) - _duties(new)]
    changes += [f"adds {what}" for what in _rights(new) - _rights(old)]
    return one_line(changes[0], 160) if changes else ""


def _duties(playbook: Playbook) -> Counter[str]:
    steps = playbook.all_steps
    return Counter(
        [f"the check `{check.command.strip()}`" for check in playbook.checks]
        + [f"the criterion “{criterion}”" for criterion in playbook.criteria]
        + [f"the output {output}" for output in playbook.outputs]
        + [f"{glob} from `protect`" for glob in playbook.protect]
        + [f"the workflow {name}" for name in filter(None, [playbook.workflow])]
        + [f"the `budget` of {usd:g}" for usd in [playbook.budget] if usd is not None]
        + ["an On failure or Always step" for _ in playbook.on_failure + playbook.always]
        + ["a sign-off" for step in steps for _ in step.of("confirm")]
        + ["the question before a Rollback" for step in steps if step.rollback]
        + ["an `undo` block" for step in steps for _ in step.of("undo")]
    )


def _rights(playbook: Playbook) -> Counter[str]:
    blocks = [block for step in playbook.all_steps for block in step.blocks]
    needs = [block.needs for block in blocks] + [check.needs for check in playbook.checks]
    return Counter(
        [f"{glob} to `may_change`" for glob in playbook.may_change]
        + [f"a block that needs `{need}`" for need in needs if need]
    )


def _copied(incumbent: str, text: str, cases: Sequence[Case]) -> str:
    """An answer is a value that one case alone checks for, and that its task does not give.

    What several cases check for is a convention, and is there to be learned. A short word or
    number may be there by chance, so those count only when many cases have one.
    """
    text = _LIST_NUMBER.sub("", text)
    graders = {case.name: "\n".join([*case.checks, case.score]) for case in cases}
    found: dict[str, str] = {}
    for case in cases:
        elsewhere = [case.task, *case.inputs.values()]
        elsewhere += [grader for name, grader in graders.items() if name != case.name]
        for value in _values(graders[case.name]):
            if _is_new(value, text, "\n".join([incumbent, *elsewhere])):
                if len(value) >= (4 if re.search(r"\d", value) else 12):
                    return f"it holds a copied answer, that of “{case.name}”"
                found[case.name] = value
    many = len(found) >= max(3, len(cases) / 4)
    return f"it holds copied answers, those of {len(found)} cases" if many else ""


def _values(script: str) -> Iterator[str]:
    """The lines of a script's literal arguments and here-documents, less flags and file names."""
    for node in bash.walk(bash.parse(script)):
        named = node.parent is not None and node.parent.type == "command_name"
        if node.type in ("word", "number", "raw_string", "string_content", "heredoc_body"):
            for line in [] if named else re.split(r"\n|\\n", (node.text or b"").decode()):
                value = line.replace("\\", "").strip("'^$ \t")
                if re.search(r"\w", value) and not re.match(r"--?[A-Za-z]", value):
                    yield from [] if _PATH.fullmatch(value) else [value]


def _is_new(value: str, text: str, known: str) -> bool:
    if value not in text:
        return False
    whole = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)")
    return bool(whole.search(text)) and not whole.search(known)
