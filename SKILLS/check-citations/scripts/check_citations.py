"""Check that a run fetched every URL in a report, and that each quotation is in its source."""

import argparse
import hashlib
import html
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

# A citation within a block's plain text: OPEN its label BAR its URL CLOSE.
_OPEN, _BAR, _CLOSE = "\ue000", "\ue001", "\ue002"
_CITED = re.compile(f"{_OPEN}([^{_BAR}]*){_BAR}([^{_CLOSE}]*){_CLOSE}")
_WIDE_MARKS = r"\u3001\u3002\u300c-\u3011\uff08\uff09\uff0c\uff1a\uff1b"  # No space follows them.
_URL = rf"(?i:https?)://(?:[^\s<>()\"\u201d\[\]{_WIDE_MARKS}]|\([^\s()]*\))+(?<![.,;:!?'\u2019*])"
_SOURCE_LINE = re.compile(rf"(?m)^[-* ]*(?:\[\^?(\w+)\]|(\d+)[.)] ).*?({_URL})")
_QUOTED = re.compile(
    r"""(?x) (?<![A-Za-z0-9]) " ([^"\u201d]+) .? | \u201c ([^\u201d]+) .?
    | \u201e ([^\u201c\u201d]+) .? | \u00ab ([^\u00bb]+) .? | \u300c ([^\u300d]+) .?
    | \u300e ([^\u300f]+) .? | \u00bb (\S[^\u00ab\u00bb]*) \u00ab | (?<!\S) \u201d (.+?) \u201d
    | (?<!\w) ['\u2018] ([^\W\d] [^"\u201c]*?) ['\u2019] (?!\w)"""
)
_ATTRIBUTION = re.compile(
    rf"(\n|(?<=[.!?]) )(\u2014|\u2013|--? |(?i:source:)).*$"
    # A last link that carries the sentence on in lower case is part of the quotation.
    rf"|((?>(?<=[.!?])\s*|\s*[\n(]|\s*(?!{_OPEN}(?!http)[a-z])){_CITED.pattern}[).,]*)+$"
)
_MARKUP = re.compile(r"(?<=\])\((?:[^\s()]|\([^\s()]*\))*\)|</?(?:sup|sub|u)>")
_WORD = re.compile(
    r"(?<!\w)-(?=\d)|\d+(?:[.,]\d+)*|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+|[%+=<\u2264\u2265$£€¥]"
    r"|(?<=\w )>|[\u0300-\u036f\u0900-\u0e7f]"
)


@dataclass(frozen=True)
class Audit:
    problems: list[str]
    urls: int
    quotations: int


def audit(report: str, fetched: Iterable[tuple[str, str]]) -> Audit:
    """A quotation's source is the citation before or after it, in its paragraph if that has any."""
    pages: dict[str, list[str]] = {}
    for url, text in fetched:
        plain = _MARKUP.sub("", html.unescape(text))
        pages.setdefault(_same(url), []).extend([_words(text), _words(plain)])
    listed, blocks = _read(report)
    citations = [
        ((number, found.start()), found[2])
        for number, (text, _) in enumerate(blocks)
        for found in _CITED.finditer(text)
    ]
    urls = list(dict.fromkeys([*(url for _, url in citations), *listed]))
    problems = [f"Not fetched in this run: {url}" for url in urls if _same(url) not in pages]
    problems += [] if urls else ["The report cites no URL."]
    quotations = [
        ((number, start), quotation)
        for number, block in enumerate(blocks)
        for start, quotation in _quotations(*block)
        if _words(quotation).strip()
    ]
    for place, quotation in quotations:
        near = [cited for cited in citations if cited[0][0] == place[0]] or citations
        sources = [url for at, url in near if at >= place][:1]
        sources += [url for at, url in near if at < place][-1:]
        wanted = _words(quotation)
        if not any(wanted in page for url in sources for page in pages.get(_same(url), ())):
            where = " or ".join(dict.fromkeys(sources)) or "any cited page"
            shown = " ".join(quotation.split())[:200]
            problems.append(f'Not word for word in {where}: "{shown}"')
    return Audit(problems, len(set(map(_same, urls))), len(quotations))


def _same(url: str) -> str:
    """One spelling for the URLs that ask for the same page."""
    origin, path = re.split(r"(?<![:/])(?=[/?])|$", url.partition("#")[0], maxsplit=1)
    origin = re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", unquote(origin).lower())
    name = re.sub(
        r"xn--([a-z0-9-]+)", lambda m: m[1].encode().decode("punycode", "replace"), origin
    )
    return f"{name}/{unquote(path).strip('/')}"


def _words(text: str) -> str:
    """Words, numbers and signs, without case, spacing, emphasis or other punctuation."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
    text = re.sub("[*`\\\\\u00ad\u200b]", "", text)
    return f" {' '.join(_WORD.findall(text))} "


def _read(report: str) -> tuple[list[str], list[tuple[str, bool]]]:
    """The URLs of link definitions, and each block's text with whether it is a block quote."""
    report = re.sub(f"[{_OPEN}-{_CLOSE}]", "", report)
    report = re.sub(r"(?i)<(/?)(?:q|blockquote)(?:\s[^<>]*)?>", _quotation_mark, report)
    numbered = {found[1] or found[2]: found[3] for found in _SOURCE_LINE.finditer(report)}
    env: dict[str, Any] = {}
    blocks, depth = [], 0
    for token in MarkdownIt("commonmark", {"html": False}).enable("table").parse(report, env):
        depth += token.nesting if token.tag == "blockquote" else 0
        if token.type == "inline":
            blocks.append(("".join(_plain(token, numbered)), depth > 0))
    defined = (reference["href"] for reference in env.get("references", {}).values())
    return [url for url in defined if re.match(_URL, url)], blocks


def _quotation_mark(tag: re.Match[str]) -> str:
    return "\u201d" if tag[1] else "\u201c"


def _plain(inline: Token, numbered: dict[str, str]) -> Iterator[str]:
    def cite(found: re.Match[str]) -> str:
        url = found[1] or numbered.get(found[2])
        return f"{_OPEN}{found[1] or ''}{_BAR}{url}{_CLOSE}" if url else found[0]

    link = ""
    for token in inline.children or ():
        if token.type == "link_open" and re.match(_URL, href := str(token.attrs["href"])):
            link = href
            yield _OPEN
        elif token.type == "link_close" and link:
            yield f"{_BAR}{link}{_CLOSE}"
            link = ""
        elif token.type.endswith("break"):
            yield "\n"
        elif link or (token.type == "code_inline" and not re.fullmatch(_URL, token.content)):
            yield re.sub("[\"']", " ", token.content) if token.tag == "code" else token.content
        else:
            yield re.sub(rf"({_URL})|\[\^?(\w+)\]", cite, token.content)


def _quotations(text: str, is_block_quote: bool) -> Iterator[tuple[int, str]]:
    """Each quotation with its place. One that is never closed runs to the end of its block."""
    if is_block_quote and not _QUOTED.match(text):
        yield 0, _CITED.sub(r"\1", _ATTRIBUTION.sub("", text))
        return
    # Blanking the URLs keeps every place, and keeps their words out of the quotations.
    blanked = _CITED.sub(lambda found: f" {found[1]}".ljust(len(found[0])), text)
    for found in _QUOTED.finditer(blanked.replace("\n", " ")):
        yield found.start(), next(filter(None, found.groups()))


def fetched(logs: Path) -> Iterator[tuple[str, str]]:
    """Each URL with the text that it gave, unless that no longer has the journal's digest."""
    for line in (logs / "events.jsonl").read_bytes().split(b"\n")[:-1]:
        event = json.loads(line)
        if event["type"] != "stored" or not event["key"].startswith("fetched."):
            continue
        page = event["value"]
        path = logs / "fetched" / f"{page['sha256']}.md"
        data = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(data).hexdigest() == page["sha256"]:
            yield from ((url, data.decode()) for url in page["urls"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("logs", type=Path, help="the run's folder in LOGS/")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    try:
        found = audit(given.report.read_text("utf-8-sig"), fetched(given.logs))
    except FileNotFoundError as error:
        found = Audit([f"There is no {error.filename}."], 0, 0)
    except UnicodeDecodeError:
        found = Audit([f"{given.report} is not UTF-8."], 0, 0)
    fine = f"All hold. Cited pages: {found.urls}. Quotations: {found.quotations}."
    if given.json:
        print(json.dumps({"format": 1, **asdict(found)}))
    else:
        print("\n".join(found.problems) or fine)
    return 1 if found.problems else 0


if __name__ == "__main__":
    sys.exit(main())
