"""Finding the steps of a runbook that has no Steps heading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mdos.system.common import program
from mdos.workspace.markdown import LABEL, Node, plain, words_of

BACKGROUND = (
    r"(?:notes?|background|context|constraints|references?|see also|overview|purpose"
    r"|scope|contents|examples?|usage|rules|guidelines|principles|practices|tips|reminders"
    r"|troubleshooting|error handling|edge cases|format|causes|symptoms|faq|to reproduce)"
)
"""The words of a heading over what is to be known, rather than done."""

_NAMES = r"(?:procedure|instructions|process|workflow|steps|how to .*|what this command does)"
_QUALIFIED = rf"(?:\w+ ){{0,3}}{_NAMES}|(?:your )?(?:task|mission)"
_STAGES = ("diagnosis", "triage", "mitigation", "remediation", "resolution")
# A list after one of these words, or of verbs such as "Reads", describes something.
_DESCRIBES = re.compile(
    r"(?:^| )(?:benefits|reasons|lessons|features|options|preference|either|works)(?: is| are)?$"
    r"| includes$|^(?:the|each|this) \w+ (?!steps|process)\w+s$"
)
_THIRD_PERSON = re.compile(r"\W*(?!Always)[A-Z][a-z]+[^\Wsuia]s ")
_NO_STEPS = re.compile(
    rf"(?:\w+ ){{0,2}}(?:{BACKGROUND}|pre ?(?:requisites|conditions)|requirements)"
)
_NUMBER = re.compile(
    r"\W*(?P<word>(?:step|phase|stage|task) *)?(?P<number>\d{1,2}(?:\.\d{1,2})*+)"
    r"(?P<letter>[a-z]\b)?(?(word)(?![^\W_])|(?:[.):\ufe0f]| +[-\u2013\u2014] |(?<=\.\d) ))",
    re.IGNORECASE,
)


@dataclass
class Series:
    """A numbered list, or numbered headings. `above` is the headings over it, outermost first."""

    starts: list[Node]
    above: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    @property
    def name(self) -> str:
        first = self.starts[0]
        what = "the list" if first.kind == "item" else "the headings"
        titles = [plain(node.text).rstrip(":") for node in self.above if len(node.text) < 80]
        under = f" under “{titles[-1]}”" if titles else ""
        return f"{what}{under} (line {first.line})"

    @property
    def size(self) -> int:
        return sum(len(node.lines) for node in self.nodes)

    def is_named(self, *, exactly: bool = False) -> bool:
        """Whether it, or a heading that it is under, says that it is a procedure."""
        worded = _NUMBER.match(self.starts[0].text)
        if self.starts[0].kind != "item" and worded and worded["word"]:
            return True
        return self._is_under(_NAMES if exactly else _QUALIFIED)

    def _is_under(self, names: str) -> bool:
        # A title such as "Release process" is over the whole page, so it singles nothing out.
        headings = [heading for heading in self.above if heading.level != 1]
        return any(re.fullmatch(names, words_of(heading.text)) for heading in headings)


def explicit_form() -> str:
    """What to do about a page whose steps can only be guessed."""
    rewrite = f"`{program()} run adopt -i file=PATH`"
    return f"put `## Steps` above what is to be followed, or have the page rewritten by {rewrite}"


def only_names_steps(node: Node) -> bool:
    """Whether a heading such as "Procedure" says nothing once its steps are taken out."""
    words = words_of(node.text) if node.kind == "heading" and node.level > 1 else ""
    return bool(re.fullmatch(_NAMES, words)) and not words.startswith("how to")


def numbered_series(nodes: list[Node]) -> list[Series]:
    """Those that might be steps. What is numbered within one of them is its detail."""
    found: list[Series] = []
    taken: set[int] = set()
    for series in sorted(_series(nodes), key=lambda series: series.starts[0].line):
        if series.starts[0].line not in taken and _may_be_steps(series):
            series.nodes = [node for step in cut(nodes, series.starts) for node in step]
            taken.update(node.line for node in series.nodes)
            found.append(series)
    return found


def choose(candidates: list[Series]) -> list[Series]:
    """The one that is the steps, or an alert's stages in turn. Raises UsageError if in doubt."""
    best = [series for series in candidates if series.is_named(exactly=True)]
    # "Follow-up steps" may be a postscript, so such a name counts only on the longest.
    longest = max(candidates, key=lambda series: series.size, default=None)
    if not best and longest and longest.is_named():
        best = [s for s in candidates if s.is_named() and 3 * s.size > longest.size]
    best = best or candidates
    stages = {words_of(series.above[-1].text) for series in best if series.above}
    if len(best) > max(1, len(stages.intersection(_STAGES))):
        names = [series.name for series in best[:6]] + ["others"] * (len(best) > 6)
        fix = explicit_form()
        if any("[ ] " in node.row for series in best for node in series.nodes):
            fix += ", or run the file with `--mission` if its boxes are the work"
        raise best[0].starts[0].error(f"the steps could be {', or '.join(names)}", fix)
    return best


def cut(nodes: list[Node], starts: list[Node]) -> Iterator[list[Node]]:
    """Each step's nodes: up to the next step, or to a heading that is not within it."""
    lines = {start.line for start in starts}
    step: list[Node] = []
    for node in nodes:
        if step and (node.line in lines or _ends(step[0], node, step[0] is starts[-1])):
            yield step
            step = []
        if step or node.line in lines:
            step.append(node)
    if step:
        yield step


def _ends(start: Node, node: Node, last: bool) -> bool:
    if node.depth or (node.indent and node.kind != "heading"):
        return False
    if start.kind == "heading":
        return node.kind == "heading" and node.level <= start.level
    if node.kind == "heading":
        return last or node.level < LABEL
    return last and start.kind == "item" and (node.kind == "paragraph" or node.ordered)


def _series(nodes: list[Node]) -> Iterator[Series]:
    """Each run of numbers that go up. A list may also repeat its number, as Markdown allows."""
    above: list[Node] = []
    latest: dict[int, tuple[Series, tuple[int, ...]]] = {}
    for index, node in enumerate(nodes):
        if node.depth:
            continue
        if node.kind == "heading":
            above = [heading for heading in above if heading.level < node.level]
        if number := _number(node):
            rank = node.level or (LABEL if node.kind == "paragraph" else LABEL + 1)
            series, last = latest.get(rank, (None, ()))
            label = _label(nodes[index - 1] if index else node)
            over = [*above, *label]
            headings = [one for one in series.above if one.kind == "heading"] if series else []
            repeats = node.kind == "item" and number == last and headings == above and not label
            if series and (repeats or (number > last and number[-1] > 1) or _next(last, number)):
                series.starts.append(node)
            else:
                yield (series := Series([node], over if node.kind == "item" else list(above)))
            latest[rank] = series, number
        if node.kind == "heading":
            above.append(node)


def _next(last: tuple[int, ...], number: tuple[int, ...]) -> bool:
    """From 0 to 1, or from 2 to 2.1."""
    return number[-1] == 1 and last in ((*number[:-1], 0), number[:-1])


def _number(node: Node) -> tuple[int, ...]:
    if node.kind == "item":
        return (int(re.findall(r"\d+", node.row)[0]),) if node.ordered else ()
    found = _NUMBER.match(node.text)
    if not found or (node.kind == "paragraph" and not node.row.startswith(("**", "__", "Step"))):
        return ()
    letter = [ord(found["letter"].lower()) - ord("a") + 2] if found["letter"] else []
    return (*map(int, found["number"].split(".")), *letter)


def _label(node: Node) -> list[Node]:
    """A line such as "Rules:" names the list below it, as a heading would."""
    return (
        [node]
        if node.kind == "paragraph" and not node.depth and node.text.endswith((":", "**", "__"))
        else []
    )


def _may_be_steps(series: Series) -> bool:
    first, titles = series.starts[0], [words_of(start.text) for start in series.starts]
    nearest = words_of(series.above[-1].text) if series.above else ""
    if _NO_STEPS.fullmatch(nearest) or _DESCRIBES.search(nearest):
        return series.above[-1].level == 1
    if re.match(r"(?:on failure|roll ?back)\b", nearest) and series.above[-1].kind == "paragraph":
        return False
    if first.kind == "item":
        links = sum(bool(re.match(r"\[[^]]*\]\(#", start.text)) for start in series.starts)
        told = sum(bool(_THIRD_PERSON.match(start.text)) for start in series.starts)
        return series.is_named() or 2 * max(links, told) <= len(titles)
    outline = {"overview", "purpose", "scope", "introduction", "summary", "background"}
    is_outline = titles[0] in outline or {"procedure", "instructions"} & set(titles)
    return len(titles) > 1 and not is_outline
