"""Compare a drafted workflow with the page that it came from, and print what is wrong with it."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

# A command with one of these words needs a sign-off. Add your own.
DESTRUCTIVE = """
    alter apply cordon create dd deactivate defrag del delete destroy detach disable drain drop
    failover flush flushall flushdb insert kill killall mkfs mv patch pkill prune purge put reboot
    remove replace reset restart restore revoke rm rmdir rollback scale shutdown stop switchover
    terminate truncate undo uninstall update upgrade
"""
USUAL_VARIABLES = {"HOME", "PATH", "PWD", "TMPDIR", "USER", "RANDOM"}

PROMPT = re.compile(r"^(?:\S*[$#>%] +|!(?=\S))")
COMMENT = re.compile(r"(?:^|\s)#[^'\"]*$|^#.*")
INPUT = re.compile(r"\$\{?([a-z_][a-z0-9_]*)\b\}?")
PLACEHOLDER = re.compile(r"(?<!<)<[A-Za-z][\w .|/-]*(?<! )>|\{\{ *\$labels")
VALUE = r"(?:<[^<>]*>|\{\{[^{}]*\}\}|\S){1,200}?"
PYTHON = re.compile(r"\"\$MDOS_PYTHON\" - <<'(\w+)'\n(.*)\n\1", re.DOTALL)

# What a draft may put around the page's commands. None of it can run or write anything.
WORDS = r"""(?:'[^']*'|"[^"`]*"|[^;&|<>`()'"])*"""
GLUE = re.compile(
    rf"(?:test|\[|echo) {WORDS}|(?:export )?\w+=\"?\$\w+\"?|true"
    r"""|import os|\w+ ?= ?os\.environ\[['"]\w+['"]\]|print\([\w.]+\)"""
    r'|echo "\w+=\$\w+" >> ?"?\$MDOS_VARS"?'
)
# Behind `ssh`, the rest of a pipeline would run on this machine, and a value would be read as code.
REMOTE = rf"""ssh "\$\w+" ([^;&|<>`$'"\\]*(?:\| ?grep {WORDS})?)"""
WRAPPED = re.compile(
    rf"{REMOTE}|! (.*)|(.*) \|\| true|(.*) (?:\|\||&&) test {WORDS}|(.*\S) ?\| ?grep {WORDS}"
)


def lines_of(code: str) -> list[str]:
    """Each line with its continuations, and without its comment."""
    joined = re.sub(r"\\ *\n", " ", code)
    lines = (COMMENT.sub("", line.strip()).strip() for line in joined.splitlines())
    return [line for line in lines if line]


def plain(line: str) -> str:
    """The line as it is compared: quotes and spacing make no difference."""
    line = re.sub(r"os\.environ\[['\"](\w+)['\"]\]", r"${\1}", line)
    return " ".join(re.sub("['\"]", "", line).split())


def forms_of(line: str) -> Iterator[str]:
    """What of a page's line may stand for it in the draft."""
    yield line
    yield (line := PROMPT.sub("", line))
    if assigned := re.fullmatch(r'(?:export )?\w+="?\$\((.*)\)"?', line):
        yield assigned[1]
    for phrase in re.findall(r"""'[^'|;&$]{1,200}'|"[^"|;&$]{1,200}\"""", line)[:10]:
        yield line.replace(phrase, "<value>")  # as for 'ENTER NAME HERE'


def blocks_of(text: str) -> list[tuple[str, str]]:
    """Each block of code, with the words after its fence."""
    tokens = MarkdownIt("commonmark", {"html": False}).parse(text)
    return [(t.info.strip(), t.content) for t in tokens if t.type in ("fence", "code_block")]


def quotations_of(text: str) -> Iterator[str]:
    """What the prose has between quotation marks, which may hold others."""
    for token in MarkdownIt("commonmark", {"html": False}).parse(text):
        if token.type == "inline":
            yield from re.findall(r'"([^"\n]+)"', token.content)
            yield from re.findall(r'"(.+)"', token.content)


class Page:
    """The original, and which of its lines the draft has used."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.blocks = [code for _, code in blocks_of(text)]
        spans = [span[1] for span in re.findall(r"(`+)([^`\n]+)\1", text)]
        spans += quotations_of(text)
        as_root = [line.strip()[1:] for line in text.splitlines() if line.strip()[:2] == "# "]
        lines = [line for code in (text, *self.blocks, *spans, *as_root) for line in lines_of(code)]
        self.commands: dict[str, set[str]] = {}  # from each form to the lines that have it
        for line in lines:
            for form in forms_of(line):
                self.commands.setdefault(plain(form), set()).add(PROMPT.sub("", line))
        self.used: set[str] = set()

    def sources_of(self, line: str) -> list[str] | None:
        """The page's commands that a line of the draft runs, or None if it runs anything else."""
        if matches := self._matches(plain(line)):
            self.used.update(*(self.commands[match] for match in matches))
            return [line]
        if inner := re.search(r"\$\((.*)\)", line):
            outer = self.sources_of(line.replace(inner[0], "$output"))
            sources = self.sources_of(inner[1])
            return None if outer is None or sources is None else outer + sources
        if wrapped := WRAPPED.fullmatch(line):
            return self.sources_of(next(filter(None, wrapped.groups()), ""))
        return [] if GLUE.fullmatch(line) else None

    def _matches(self, line: str) -> set[str]:
        """An input stands for one word or placeholder, but never for the program."""
        if INPUT.match(line):
            return self.commands.keys() & {line}
        pattern = re.compile(VALUE.join(map(re.escape, INPUT.split(line)[::2])))
        return set(filter(pattern.fullmatch, self.commands))

    def dropped(self, draft: str) -> Iterator[str]:
        quoted = plain(re.sub(r"\\ *\n", " ", draft))
        for code in self.blocks:
            lines = lines_of(code)
            if any(line.startswith("$ ") for line in lines):  # The other lines are output.
                lines = [line for line in lines if line.startswith("$ ")]
            lines = [PROMPT.sub("", line) for line in lines if re.search(r"\w", line)]
            unused = [line for line in lines if line not in self.used]
            for line in unused if unused != lines else unused[:1]:
                if plain(line)[:80] not in quoted:
                    yield f"Neither used nor quoted under `## Left out`: {line}"


def lint(draft: Path) -> dict:
    """How mdos reads the draft. It is asked in an empty workspace, where it may keep its state."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "SOUL.md").touch()
        command = [sys.executable, "-EPm", "mdos", "lint", "--json", str(draft.resolve())]
        variables = {"HOME": folder, "TMPDIR": folder, "PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    return json.loads(done.stdout)


def defaults_of(draft: str) -> dict[str, str | None]:
    """Each input, with its default if it has one."""
    front = re.match(r"---\n(.*?)\n---\n", draft, re.DOTALL)
    inputs = yaml.load(front[1], yaml.BaseLoader).get("inputs") if front else None
    if not isinstance(inputs, dict):
        return dict.fromkeys(inputs or ())
    return {k: v.get("default") if isinstance(v, dict) else v or None for k, v in inputs.items()}


def is_signed_off(step: dict, draft: str) -> bool:
    rest = "\n".join(draft.split("\n")[step["line"] - 1 :])
    first = re.search(r"(?:```|~~~) *(confirm|\w+ +run)\b", rest)
    return step["section"] in ("Undo", "Rollback") or bool(first and first[1] == "confirm")


def live_blocks(reading: dict, draft: str) -> Iterator[tuple[str, bool]]:
    """The code of each block that mdos would run, and whether a sign-off comes before it."""
    for step in reading["steps"]:
        yield from ((code, is_signed_off(step, draft)) for code in step["commands"])
        yield from ((code, False) for code in step["conditions"] + step["checks"])
    yield from ((check["command"], False) for check in reading["checks"])


def command_problems(code: str, signed_off: bool, page: Page, defaults: dict) -> Iterator[str]:
    for line in lines_of(code):
        sources = page.sources_of(line)
        if sources is None:
            yield f"Not a command of the page: {line}"
            continue
        words = set(re.findall("[a-z]+", " ".join(sources).lower()))
        if not signed_off and words & set(DESTRUCTIVE.split()):
            yield f"Needs a `run` block, after a `confirm` in its step: {line}"
        for name in INPUT.findall(plain(" ".join(sources))):
            default = defaults.get(name)
            if default is not None and (not default or default not in page.text):
                yield f"The page does not give the default of `{name}`, so it must have none."


def unfilled(code: str, draft: str, defaults: dict) -> Iterator[str]:
    """The placeholders in a shell block, and the variables that nothing sets."""
    code = "\n".join(lines_of(code))
    for placeholder in PLACEHOLDER.findall(code):
        yield f"Make an input of the placeholder {placeholder}"
    expanded = re.sub(r"""("(?:\\.|[^"\\])*")|'[^']*'""", r"\1", code)
    for name in re.findall(r"(?<!\\)\$\{?([A-Za-z_]\w*)\b(?!:?[-=])", expanded):
        is_set = re.search(rf"\b{name}=|\b(?:for|read|read -r) {name}\b", code)
        is_given = re.search(rf"env=[\w,]*\b{name}\b|\b{name}=.*MDOS_VARS", draft)
        is_usual = name in USUAL_VARIABLES or name.startswith("MDOS_")
        if not (is_set or is_given or is_usual or name in defaults):
            yield f"Nothing sets ${name} in its block. Make it an input, or pass it with `env=`."


def problems(page: Page, path: Path) -> Iterator[str]:
    report, draft = lint(path), path.read_text(errors="replace")
    for finding in report["findings"]:
        yield f"Line {finding['line']}: {finding['message']}. Fix: {finding['fix']}"
    reading = next(iter(report["playbooks"]), {})
    if "steps" not in reading or not re.search(r"(?m)^## Steps$", draft):
        yield "The draft must be a workflow that mdos can read, with a `## Steps` heading."
        return
    defaults = defaults_of(draft)
    for code, signed_off in live_blocks(reading, draft):
        if python := PYTHON.fullmatch(code):
            code = python[2]
            for name in defaults:  # An f-string's field stands for a placeholder too.
                code = code.replace(f"{{{name}}}", f"${{{name}}}")
        else:
            yield from unfilled(code, draft, defaults)
        yield from command_problems(code, signed_off, page, defaults)
    for words, code in blocks_of(draft):
        if words in ("sh", "bash", "shell"):
            yield "Nobody is shown a plain `sh` block. Put its commands in the text of a `confirm`."
        elif words == "confirm":  # A person runs these by hand.
            for span in re.findall(r"`([^`\n]+)`", code):
                if page.sources_of(span) is None and span not in page.text:
                    yield f"Not a command of the page: {span}"
    yield from page.dropped(draft)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original", type=Path)
    parser.add_argument("draft", type=Path)
    parser.add_argument("digest", help="the original's SHA-256, from before the draft was written")
    given = parser.parse_args()
    data = given.original.read_bytes()
    if hashlib.sha256(data).hexdigest() != given.digest:
        sys.exit(f"{given.original} was changed. Put it back as it was.")
    if not given.draft.is_file():
        sys.exit(f"{given.draft} is not written yet.")
    try:
        found = dict.fromkeys(problems(Page(data.decode()), given.draft))
    except yaml.YAMLError as error:
        sys.exit(f"The draft's front matter is not strict YAML, so quote its text: {error}")
    if found:
        sys.exit("\n".join(found))
    print("No command was invented, and none was dropped unnoticed.")


if __name__ == "__main__":
    main()
