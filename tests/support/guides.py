"""Follows a page of the manual as a reader would, and compares what is printed with the page."""

import re
import shlex
import subprocess
import sys

from markdown_it import MarkdownIt

# A command, with the lines that continue it, and then the output that the page shows for it.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# What differs from one run to the next: run ids, dates, times of day, durations and commit ids.
VARYING = re.compile(
    r"\d{8}-\d{6}-\w{7}|\d{4}-\d\d-\d\d|\b\d\d:\d\d(?::\d\d)?\b|\b\d+(?:\.\d+)?s\b|\b[0-9a-f]{7,40}\b"
)
PROJECT, HOME = "/home/you/shop", "/home/you"


def fences(page):
    return [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def follow(page, box):
    """Save the page's `file=PATH` blocks and run its `console` blocks, in order.

    Returns the commands that printed something other than what the page shows.
    """
    wrong, status = [], 0
    for fence in fences(page):
        language, _, path = fence.info.partition(" file=")
        if path:
            box.write(path, fence.content)
        elif language == "console":
            for command, shown in COMMAND.findall(fence.content):
                printed, status = run(box, command, status)
                print(f"$ {command}\n{printed}", end="")
                if not matches(shown, printed):
                    wrong.append(command)
    return wrong


def run(box, command, last_status):
    mdos = f'mdos() {{ {shlex.quote(sys.executable)} -m mdos "$@"; }}'
    finished = subprocess.run(
        ["bash", "-c", f"{mdos}; (exit {last_status}); {command}"],
        cwd=box.root,
        env=box.env,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
        check=False,
    )
    printed = finished.stdout.replace(str(box.root), PROJECT).replace(box.env["HOME"], HOME)
    assert "Traceback (most" not in printed and "internal error" not in printed, printed
    return printed, finished.returncode


def matches(shown, printed):
    """A line of `...` stands for any lines, and `...` within a line for any words."""
    pattern = ""
    for line in VARYING.sub("*", shown).splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split("..."))) + r"\n"
    lines = VARYING.sub("*", printed).splitlines()
    return re.fullmatch(pattern, "".join(f"{line.rstrip()}\n" for line in lines)) is not None
