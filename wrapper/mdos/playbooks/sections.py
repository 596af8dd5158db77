"""Finding Steps, Done when and After among a playbook's headings."""

import re
from dataclasses import dataclass, field

from mdos.playbooks.outline import LABEL, Node, words_of
from mdos.playbooks.scan import CODE_SPAN, Source
from mdos.playbooks.spelling import nearest
from mdos.record.playbook import Block

STEPS, DONE, AFTER = "Steps", "Done when", "After"
DONE_LABEL = re.compile(r"[#*_ ]*+done[ _-]?when[*_ ]*+(:?)[*_ ]*+(.*)", re.IGNORECASE | re.DOTALL)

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
    if (done := DONE_LABEL.match(text)) and (done[1] or text.startswith(("#", "**", "__"))):
        return True
    if len(text) > 40 or "`" in text:
        return False
    words, marked = words_of(text), text.endswith((":", "**", "__")) or text.startswith("#")
    if not marked:
        return words in _NAMES and text[0].isupper() and not text.endswith((".", ")"))
    if text[0].islower() and words == "after":
        return False
    return words in _NAMES or words == "before" or _misspelt(words) in (DONE, STEPS)


def find_sections(source: Source, nodes: list[Node], blocks: dict[int, Block]) -> list[Section]:
    """Every node, in order, under its section."""
    sections = [Section("")]
    outer = None  # Steps written as subheadings go on after one step's own `Done when`.
    for node in nodes:
        current = sections[-1]
        if node.kind != "heading" or (node.depth and node.level == LABEL and current.name):
            current.nodes.append(node)
        elif name := _name_of(source, node):
            if name != DONE or (current.name in (STEPS, AFTER) and current.level >= node.level):
                outer = None
            elif current.name in (STEPS, AFTER) and any(n.kind == "heading" for n in current.nodes):
                outer = current
            sections.append(Section(name, node, level=node.level))
        elif outer and current.name == DONE and outer.level < node.level <= current.level:
            sections.append(Section(outer.name, None, [node], outer.level))
        elif current.name and _belongs(node, current):
            current.nodes.append(node)
        elif re.match(r"step \d", words_of(node.text)):
            sections.append(Section(STEPS, None, [node], node.level - 1))
        else:
            outer = None
            sections.append(Section("", None, [node]))
    _demote_after(sections, blocks)
    if all(section.name != STEPS for section in sections):
        return _implied_steps(sections, blocks)
    return sections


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
    if words.startswith("done when "):
        return DONE
    if meant := _misspelt(words):
        problem = f"`{heading.text.strip('#*_: ')}` is not a section"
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
