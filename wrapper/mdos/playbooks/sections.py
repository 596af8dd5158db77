"""Finding Steps, Done when and After among a playbook's headings."""

import re
from dataclasses import dataclass, field

from mdos.playbooks.outline import LABEL, Node, words_of
from mdos.playbooks.scan import CODE_SPAN, Source
from mdos.playbooks.spelling import nearest
from mdos.record.playbook import Block

STEPS, DONE, AFTER = "Steps", "Done when", "After"
# `lead` is a sentence before the label, as in "Fix it. You are done when: the tests pass".
DONE_LABEL = re.compile(
    r"(?P<lead>.{1,4000}?[.!?] +(?=.{0,40}when[*_ ]*+:))??[#*_ ]*+"
    r"(?:[\w ]{1,20}(?: is| are|['\u2019]s|['\u2019]re) (?=done when[*_ ]*+(?::|$)))?"
    r"done[ _-]?when(?![^\W_])[*_ ]*+(?P<colon>:?)[*_ ]*+(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)

_LOOK_AHEAD = 100
_NAMES = {"steps": STEPS, "done when": DONE, "donewhen": DONE, "after": AFTER}
_REAL_WORDS = ("alter", "stops", "stems", "steeps")
_ASIDES = ("note", "notes", "background", "context", "constraints", "references", "see also")


@dataclass
class Section:
    """`name` is empty for prose. `heading` is None where the section is only implied."""

    name: str
    heading: Node | None = None
    nodes: list[Node] = field(default_factory=list)
    level: int = 0


def is_label(text: str) -> bool:
    """Whether a row names a section, or nearly, whether or not it is written as a heading."""
    done = DONE_LABEL.match(text)
    if done and (done["colon"] or text.endswith(":") or text.startswith(("#", "**", "__"))):
        return True
    if ":" in text[:20] and _misspelt(words_of(text.partition(":")[0])) == DONE:
        return True
    if len(text) > 40 or "`" in text:
        return False
    words, marked = words_of(text), text.endswith((":", "**", "__")) or text.startswith("#")
    if not marked:
        return words in _NAMES and text[0].isupper() and not text.endswith((".", ")"))
    if text[0].islower() and words == "after":
        return False
    return words in _NAMES or words == "before" or _misspelt(words) in (DONE, STEPS)


def is_done(node: Node) -> bool:
    """Whether this heading says Done when."""
    return bool(DONE_LABEL.match(node.text)) or _NAMES.get(words_of(node.text)) == DONE


def find_sections(source: Source, nodes: list[Node], blocks: dict[int, Block]) -> list[Section]:
    """Every node, in order, under its section."""
    sections = [Section("")]
    for index, node in enumerate(nodes):
        current = sections[-1]
        name = _name_of(source, node) if node.kind == "heading" else ""
        if node.kind != "heading" or (name and _within_step(source, nodes, index, current)):
            current.nodes.append(node)
        elif name:
            sections.append(Section(name, node, level=node.level))
        elif current.name and _belongs(node, current):
            current.nodes.append(node)
        elif re.match(r"step \d", words_of(node.text)):
            sections.append(Section(STEPS, None, [node], node.level - 1))
        else:
            sections.append(Section("", None, [node]))
    _demote_after(sections, blocks)
    if all(section.name != STEPS for section in sections):
        return _implied_steps(sections, blocks)
    return sections


def _within_step(source: Source, nodes: list[Node], index: int, section: Section) -> bool:
    """Whether a section's name is part of one step: indented under it, or with more to come."""
    label = nodes[index]
    if section.name not in (STEPS, AFTER) or (label.level != LABEL and not is_done(label)):
        return False
    if label.depth and label.level == LABEL:
        return True
    first = next((node for node in section.nodes if node.kind in ("heading", "item")), label)
    headed = first.kind == "heading"
    if headed and label.level <= first.level:
        return False
    for node in nodes[index + 1 : index + _LOOK_AHEAD]:
        if node.kind == "heading" and node.level <= min(label.level, LABEL - 1):
            return headed and _belongs(node, section) and not _name_of(source, node)
        if not headed and node.ordered and not node.depth:
            return not re.match(r"\s*0*[01]\D", source.rows[node.row])
    return False


def _belongs(heading: Node, section: Section) -> bool:
    """Whether `heading` is a subheading within `section`, rather than the end of it."""
    if heading.depth:
        return True
    if words_of(heading.text) in _ASIDES:
        return False
    if section.level == LABEL:
        first = section.nodes[0] if section.nodes else heading
        return first.kind == "heading" and heading.level >= first.level
    return heading.level > section.level


def _name_of(source: Source, heading: Node) -> str:
    words = words_of(heading.text)
    if words in _NAMES:
        return _NAMES[words]
    if words.startswith("done when ") or is_done(heading):
        return DONE
    written = heading.text.partition(":")[0].strip("#*_ ")
    meant = _misspelt(words_of(written))
    if meant == DONE or (meant and words == words_of(written)):
        problem = f"`{written}` is not a section"
        raise source.error(heading.row, problem, f"did you mean `{meant}`? If not, reword it")
    return ""


def _misspelt(words: str) -> str:
    close = [name for name in nearest(words, _NAMES) if name[0] == words[0]]
    if not close or words in _REAL_WORDS or re.search(r"\d", words):
        return ""
    return _NAMES[close[0]] if abs(len(close[0]) - len(words)) < 2 else ""


def _demote_after(sections: list[Section], blocks: dict[int, Block]) -> None:
    """The After of a before-and-after comparison is prose."""
    compared = False
    for section in sections:
        if section.name == AFTER and section.heading:
            listed = any(node.kind == "item" for node in section.nodes)
            acts = any(node.row in blocks for node in section.nodes)
            if not acts and (compared or (section.level == LABEL and not listed)):
                section.name = ""
        compared |= any(words_of(node.text) == "before" for node in section.nodes)


def _implied_steps(sections: list[Section], blocks: dict[int, Block]) -> list[Section]:
    """With no Steps heading, a numbered list that holds blocks is the steps."""
    found = []
    for section in sections:
        nodes = section.nodes
        start = next((i for i, node in enumerate(nodes) if node.ordered), len(nodes))
        last = max((node.row for node in nodes if node.ordered), default=0)
        held = [
            node
            for node in nodes[start:]
            if node.row in blocks
            and (node.depth or node.row < last or blocks[node.row].kind != "check")
        ]
        if section.name or not held:
            found.append(section)
        else:
            found += [Section("", None, nodes[:start]), Section(STEPS, None, nodes[start:])]
    return found


def span_command(text: str) -> str:
    """The command, if `text` is one code span and nothing else."""
    text = " ".join(part.strip() for part in text.split("\n")).strip("*_ ").rstrip(".,;")
    span = CODE_SPAN.match(text)
    return span[2].strip().removeprefix("$ ") if span and span.end() == len(text) else ""
