"""Cases: tasks in Markdown, each with the checks by which a trial of it is graded."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdos.api import MdosError, UsageError, digest, markdown, playbooks

KINDS = ("sh setup", "sh check", "sh score", "rubric", "inputs", "from")
_EVALUATORS = {
    "type": "object",
    "description": "workflows with their weights, such as {style: 2, speed: 1}",
    "additionalProperties": {
        "type": "string",
        "pattern": r"^(?=.*[1-9])\d{0,9}\.?\d{1,9}$",
        "description": "a weight above 0",
    },
}
# Under these labels, what was meant for the grader would reach the trial as part of its task.
_FOR_THE_GRADER = {"done when": "sh check", "rubric": "rubric"}
_BROKEN_FENCE = re.compile(r"(?i)^\s*(?:``?|~~|''') ?(?:(?:ba)?sh +(?:setup|score)|rubric)\s*$")


class Unusable(MdosError):
    """Why a case cannot be tried here. That is no failure of the playbook's."""


@dataclass(frozen=True)
class Case:
    """A trial is told `task` and `inputs`, finds what `setup` made, and sees nothing else.

    The setup starts in an empty folder, or with the files of a `snapshot`, or of the parent of a
    `commit`, whose tests then grade it too.
    """

    name: str
    task: str
    setup: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    score: str = ""
    rubric: tuple[str, ...] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    may_change: tuple[str, ...] = ()
    line: int = 0
    commit: str = ""
    snapshot: str = ""
    evaluators: dict[str, float] = field(default_factory=dict)

    @property
    def is_scored(self) -> bool:
        """Whether one pass can be better than another."""
        return bool(self.score or self.evaluators)

    @property
    def id(self) -> str:
        """A fingerprint of what the case asks and checks, wherever it stands in its file."""
        parts = (self.task, self.setup, self.checks, self.score, self.rubric, self.may_change)
        start = filter(None, [self.commit, self.snapshot])
        return digest(ascii(parts), ascii(sorted(self.inputs.items())), *start)


def load_cases(path: Path) -> list[Case]:
    return parse_cases(markdown.read_text(path), path)


def parse_cases(text: str, path: Path | str) -> list[Case]:
    """At least one case, with no two alike. Raises UsageError."""
    front = markdown.split_front_matter(text, path)
    values = markdown.typed(front, "playbook", untyped=["evaluators"])
    given = markdown.typed_value("evaluators", values.get("evaluators") or {}, _EVALUATORS, front)
    weights = {name: float(weight) for name, weight in given.items()}
    may_change = tuple(values.get("may_change", ()))
    source = markdown.Document(front.body, path, front.body_line)
    kinds = _kinds(source)
    headings = [n for n in source.nodes(_is_tight_heading) if n.kind == "heading"]
    level = _level_of_cases(headings)
    ends = [*(node.line for node in headings if node.level <= level), len(source.rows)]
    spans = [(n, ends[ends.index(n.line) + 1]) for n in headings if n.level == level]
    if not spans:
        fix = "give each case a `##` heading, a task in prose and a `sh check` block"
        raise UsageError("there are no cases here", path=path, fix=fix)
    shared = []
    for row, kind in kinds.items():
        if kind == "sh setup" and row < spans[0][0].line:
            shared.append(playbooks.commands_of(source.fences[row]))
        elif not any(heading.line < row < end for heading, end in spans):
            fix = f"put it under a `{'#' * level}` heading"
            raise source.error(row, f"this `{kind}` block is outside any case", fix)
    cases: list[Case] = []
    for heading, end in spans:
        own = {row: kind for row, kind in kinds.items() if heading.line < row < end}
        _refuse_nested_cases(source, own, headings, level)
        case = _read_case(source, heading, end, own, shared)
        case = replace(case, may_change=may_change, evaluators=weights)
        if not (case.checks or case.is_scored or case.commit):
            raise heading.error(f"the case `{case.name}` has no check", "add a `sh check` block")
        if twin := next((c for c in cases if c.name == case.name or c.id == case.id), None):
            fix = "rename it" if twin.id != case.id else "remove it: a copy is no new evidence"
            raise source.error(heading.line, f"this repeats the case on line {twin.line}", fix)
        cases.append(case)
    return cases


def _is_tight_heading(row: str) -> bool:
    return bool(re.match(r"#{2,6}[^#\s]", row))


def _level_of_cases(headings: list[markdown.Node]) -> int:
    """Two, where it is used; else the highest level that is not just the file's title."""
    counts = Counter(node.level for node in headings)
    repeated = [level for level, count in counts.items() if count > 1]
    return 2 if 2 in counts else min(repeated, default=max(counts, default=2))


def _kinds(source: markdown.Document) -> dict[int, str]:
    """The kind of each fence that is acted on, by row. A near miss is an error."""
    kinds = {}
    for row, fence in source.fences.items():
        info = re.sub(r"^(bash|shell)\b", "sh", " ".join(fence.info.lower().split()))
        if info in KINDS and not fence.quoted:
            kinds[row] = info
        elif fix := _near_miss(fence, info):
            raise source.error(row, f"a case cannot hold this `{fence.info[:80]}` block", fix)
    for row, text in source.prose.items():
        if _BROKEN_FENCE.match(text):
            raise source.error(row, "this is not a fenced block", "open and close it with ```")
    playbooks.read_blocks(
        source, (fence for row, fence in source.fences.items() if row not in kinds)
    )
    for fence in source.fences.values():
        if fence.block:
            fix = "use one of: " + ", ".join(KINDS)
            raise fence.error(f"a case cannot hold a `{fence.block.kind}` block", fix)
    return kinds


def _near_miss(fence: markdown.Node, info: str) -> str:
    if info in KINDS:
        return "remove the > marks"
    if (playbooks.is_shell(fence) or not info) and markdown.nearest(
        fence.code.partition("\n")[0], KINDS, 0.95
    ):
        return "put the kind on the same line as the opening ```"
    if " ".join(info.split()[:2]) in KINDS:
        return "remove the words after its kind: a case gets nothing beyond the sandbox"
    close = markdown.nearest(info, KINDS) or markdown.nearest(
        f"sh {info.rpartition(' ')[2]}", KINDS, 0.85
    )
    return f"did you mean `{close[0]}`?" if close and info != "input" and close[0] != "from" else ""


def _refuse_nested_cases(
    source: markdown.Document, kinds: dict[int, str], headings: list[markdown.Node], level: int
) -> None:
    """Checks under two subheadings are two cases, which would be graded as one."""
    checks = (row for row, kind in kinds.items() if kind == "sh check")
    above = sorted({max(node.line for node in headings if node.line < row) for row in checks})
    if len(above) > 1:
        fix = f"make it a `{'#' * level}` heading, or remove it"
        raise source.error(above[1], "this heading looks like a case within a case", fix)


def _read_case(
    source: markdown.Document,
    heading: markdown.Node,
    end: int,
    kinds: dict[int, str],
    shared: list[str],
) -> Case:
    def fences(kind: str) -> list[markdown.Node]:
        return [source.fences[row] for row in kinds if kinds[row] == kind]

    def commands(kind: str) -> tuple[str, ...]:
        return tuple(playbooks.commands_of(fence) for fence in fences(kind))

    name = markdown.plain(heading.text.lstrip("#")).rstrip(":")
    hidden = {line for row in kinds for line in source.fences[row].lines}
    rows = ["" if line in hidden else text for line, text in enumerate(source.rows)]
    for row, text in source.prose.items():
        label = markdown.words_of(text.partition(":")[0]) if heading.end <= row < end else ""
        if label in _FOR_THE_GRADER:
            fix = f"remove the label, and put what follows in a `{_FOR_THE_GRADER[label]}` block"
            raise source.error(row, "the trial would read this as part of its task", fix)
    commit, snapshot = _start(fences("from"))
    for extra in fences("sh score")[1:]:
        raise extra.error("a case has one score", "join the `sh score` blocks")
    lines = [line for fence in fences("rubric") for line in fence.code.split("\n")]
    return Case(
        name=name,
        task=markdown.tidy(rows[heading.end : end]) or ("" if commit else name),
        setup=(*shared, *commands("sh setup")),
        checks=commands("sh check"),
        score="".join(commands("sh score")),
        rubric=tuple(re.sub(r"^[-*] +", "", line.strip()) for line in lines if line.strip()),
        inputs=dict(pair for fence in fences("inputs") for pair in _inputs(source, fence)),
        line=heading.line,
        commit=commit,
        snapshot=snapshot,
    )


def _start(fences: list[markdown.Node]) -> tuple[str, str]:
    """The commit and the snapshot that a case's `from` block names. One of them is empty."""
    for extra in fences[1:]:
        raise extra.error("a case has one start", "keep one `from` block")
    for fence in fences:
        named = re.fullmatch(r"(commit|snapshot):? +([0-9a-f]{7,64})", fence.code.strip().lower())
        if not named:
            raise fence.error("this names no commit", "write `commit`, then the commit's id")
        return (named[2], "") if named[1] == "commit" else ("", named[2])
    return "", ""


def _inputs(source: markdown.Document, fence: markdown.Node) -> list[tuple[str, str]]:
    pairs = []
    for row, line in enumerate(fence.code.split("\n"), fence.line + 1):
        if pair := re.fullmatch(r"\s*([a-z_][a-z0-9_]*) *[=:] *(.*?)\s*", line):
            pairs.append((pair[1], pair[2]))
        elif line.strip():
            raise source.error(row, "this is not an input", "write name=value, in lower case")
    return pairs


def appended(path: Path, section: str) -> str:
    """The text of a file of cases with more at its end. Raises UsageError if it would not load."""
    text = markdown.read_text(path).rstrip() + "\n\n" + section if path.exists() else section
    parse_cases(text, path)
    return text


def append(path: Path, section: str) -> None:
    """Add cases to a file, which may be new, unless it would then not load."""
    text = appended(path, section)
    markdown.rewrite(path, lambda _: text)
