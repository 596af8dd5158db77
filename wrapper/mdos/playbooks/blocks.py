"""What a fence's first line means. A near miss is an error, never an example."""

import re
import shlex
from typing import cast

from mdos.playbooks.scan import CODE_SPAN, Fence, Source
from mdos.playbooks.spelling import nearest, suggest
from mdos.playbooks.text import plain_spaces
from mdos.record.playbook import Block, BlockKind, Needs

_SHELLS = ("sh", "bash", "shell")
_SHELL_KINDS = ("run", "check", "when")
_OTHER_KINDS = ("confirm", "agent")
_SPELLINGS = (*(f"sh {kind}" for kind in _SHELL_KINDS), *_OTHER_KINDS)
# Words that site generators put after a language.
_DISPLAY_WORDS = ("example", "copy", "linenums", "showlinenumbers", "nowrap", "script")
_INFO = r"(?:(?:sh|bash|shell) +(?:run|check|when)|confirm|agent)\b"
_BROKEN_FENCE = re.compile(
    rf"^\s*+(?:``?|~~|['\u00b4\u2018\u2019]{{3}}) ?{_INFO}[^`]*$|(?<!`)``` ?{_INFO}", re.IGNORECASE
)


def read_blocks(source: Source) -> dict[int, Block]:
    """The fences on which the wrapper acts, by row."""
    for row in source.prose():
        text = CODE_SPAN.sub(lambda span: span[0] if span[1] == "```" else "''", source.rows[row])
        if _BROKEN_FENCE.search(text):
            fix = "put ``` and the kind on a line of their own, then the commands, then ```"
            raise source.error(row, "this is not a fenced block, so it would never run", fix)
    blocks = {row: _read_block(source, fence) for row, fence in source.fences.items()}
    return {row: block for row, block in blocks.items() if block}


def is_shell(fence: Fence) -> bool:
    return fence.info.lower().partition(" ")[0] in _SHELLS


def commands_of(source: Source, fence: Fence) -> str:
    """A shell fence's text. Pasted no-break spaces become plain ones, except within quotes."""
    if not re.search(r"(?m)^[ \t]*+[^#\s]", fence.text):
        fix = "write a command in it, or remove it"
        raise source.error(fence.start, f"this `{fence.info}` block is empty", fix)
    pieces = r"""('[^'\n]*'|"[^"\n]*")|[^\x00-\x7f]"""
    return re.sub(pieces, lambda m: m[1] or plain_spaces(m[0]), fence.text).rstrip()


def _read_block(source: Source, fence: Fence) -> Block | None:
    language, word = [*fence.info.lower().split(), "", ""][:2]
    if language in _OTHER_KINDS and not word:
        kind = language
    elif language in _SHELLS and word in _SHELL_KINDS:
        kind = word
    else:
        if meant := _near_miss(fence):
            problem = f"`{fence.info[:80]}` is not a kind of block"
            raise source.error(fence.start, problem, meant)
        return None
    if ">" in fence.prefix:
        fix = "remove the > marks to make it count, or its kind to make it an example"
        raise source.error(fence.start, f"a `{fence.info}` block cannot be in a quotation", fix)
    text = fence.text.strip() if kind == "confirm" else commands_of(source, fence)
    return Block(cast(BlockKind, kind), text, source.first + fence.start, _needs(source, fence))


def _near_miss(fence: Fence) -> str:
    """The fix, if this fence was meant to be acted on."""
    words = re.findall(r"[^\s:,{}()\[\]._-]+", fence.info.lower())
    language, word = [*words, "", ""][:2]
    if (not words or is_shell(fence)) and re.fullmatch(
        rf"{_INFO}|check", fence.text.partition("\n")[0].strip()
    ):
        return "put the kind on the same line as the opening ```"
    if kinds := nearest(language, _OTHER_KINDS) or nearest(word, _OTHER_KINDS):
        return f"write `{kinds[0]}` alone after the ```, and its text on the lines below"
    if language in _SHELLS:
        if word.startswith(("env=", "read=", "network")):
            return "put `run`, `check` or `when` before what it needs"
        if word.isalpha() and word not in _DISPLAY_WORDS and f"{word}=" not in fence.info.lower():
            return suggest(f"sh {word}", _SPELLINGS[:3])
        return ""
    joined = re.sub("^(sh|bash|shell)", "", language)
    if kinds := nearest(joined, _SHELL_KINDS, 0.85) or nearest(word, _SHELL_KINDS):
        return f"did you mean `sh {kinds[0]}`? Blocks run in bash"
    return ""


def _needs(source: Source, fence: Fence) -> Needs:
    fix = "a block may declare `network`, `env=NAME` and `read=PATH`; commands go on the next line"
    try:
        words = [word.rstrip(",") for word in shlex.split(fence.info[:4000])[2:]]
    except ValueError:
        raise source.error(fence.start, "a quote is never closed", fix) from None
    network, env, read = False, list[str](), list[str]()
    for word in words:
        name, _, value = word.partition("=")
        if word.lower() == "network":
            network = True
        elif name.lower() == "env" and re.fullmatch(r"(?a)(?!\d)\w+(,(?!\d)\w+)*", value):
            env += value.split(",")
        elif name.lower() == "read" and value:
            read.append(value)
        else:
            raise source.error(fence.start, f"`{word}` is not something a block can need", fix)
    return Needs(network, tuple(env), tuple(read))
