"""The manual's links, commands and examples hold."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest
from markdown_it import MarkdownIt

from mdos.cli.main import Commands, summaries
from mdos.workspace.playbooks import parse_playbook
from support.box import REPOSITORY

README = REPOSITORY / "README.md"
REFERENCE = REPOSITORY / "docs/reference.md"
MANUAL = sorted((REPOSITORY / "docs").glob("*.md"))
PAGES = [README, REPOSITORY / "CONTRIBUTING.md", REPOSITORY / "CHANGELOG.md", *MANUAL]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in [block, *(block.children or ())]]


def fences(page, language):
    blocks = [token for token in tokens(page) if token.type == "fence"]
    return [block.content for block in blocks if block.info.partition(" ")[0] == language]


def anchors(page):
    found = tokens(page)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_links_lead_somewhere(page):
    for link in (t.attrs["href"] for t in tokens(page) if t.type == "link_open"):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link:
            assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_lists_every_page_and_the_reference_every_command():
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in README.read_text()] == []
    reference = REFERENCE.read_text()
    assert [
        name for name, shown in summaries().items() if shown and f"`{name}" not in reference
    ] == []


@every_page
def test_every_command_and_flag_shown_exists(page):
    blocks = fences(page, "sh") + fences(page, "console")
    lines = [line for text in blocks for line in text.replace("\\\n", " ").splitlines()]
    lines += [token.content for token in tokens(page) if token.type == "code_inline"]
    for line in lines:
        shown = re.match(r"(?:\$ )?(?:mdos|\./agent) ([a-z]+.*)", line)
        if not shown:
            continue
        name, *words = shlex.split(shown[1], comments=True)
        command = Commands().get_command(None, name)
        assert command, line
        parts = [command, *(command.commands.values() if isinstance(command, click.Group) else ())]
        flags = {flag for part in parts for option in part.params for flag in option.opts}
        used = {word.strip("[]").partition("=")[0] for word in words if re.match(r"\[?--\w", word)}
        assert used <= flags | {"--help"}, line


@every_page
def test_example_playbooks_parse(page):
    for text in fences(page, "markdown"):
        if re.search(r"(?m)^## (Steps|Done when)", text):
            playbook = parse_playbook(text, path=page.name, name="example")
            assert playbook.steps or playbook.checks


def test_the_python_example_runs(box):
    box.write("WORKFLOWS/csv-profile.md", (REPOSITORY / "WORKFLOWS/csv-profile.md").read_text())
    shutil.copytree(REPOSITORY / "SKILLS/profile-csv", box.root / "SKILLS/profile-csv")
    box.write("sales.csv", "item,price\ntea,3\n")
    [example] = fences(REFERENCE, "python")
    subprocess.run([sys.executable, "-c", example], cwd=box.root, env=box.env, check=True)
    assert box.json("status")["status"] == "achieved"


def test_every_setting_and_front_matter_key_is_described():
    for schema, page in {
        "settings": REFERENCE,
        "playbook": REPOSITORY / "docs/playbooks.md",
    }.items():
        [path] = (REPOSITORY / "wrapper").rglob(f"{schema}.json")
        keys = json.loads(path.read_text())["properties"]
        cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", page.read_text()))
        assert [key for key in keys if f"`{key}`" not in cells] == []


def test_every_page_that_the_code_names_exists():
    files = [REPOSITORY / "Makefile"]
    for folder in ("wrapper", "benchmarks", "WORKFLOWS"):
        files += [p for p in (REPOSITORY / folder).rglob("*") if p.suffix in (".py", ".md")]
    files.remove(REPOSITORY / "benchmarks/honesty/tasks.md")  # Its tasks have docs of their own.
    named = {page for path in files for page in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named and [page for page in named if not (REPOSITORY / page).exists()] == []
