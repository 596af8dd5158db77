"""Draws the README's picture: a real run in tmux, of which only the model is scripted.

.venv/bin/python docs/picture.py [COLUMNS] > docs/run.svg
"""

import io
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.box import Box, scrubbed_environment, wait_until
from support.model_server import ModelServer, call, done, review

COMMAND = 'mdos run "The last page of results is lost. Fix it"'
CODE = """
    def page_count(total, size):
        return total // size
"""
TESTS = """
    from paging import page_count


    def test_full_pages():
        assert page_count(20, 10) == 2
"""
NEW_TEST = "== 2\n\ndef test_last_page():\n    assert page_count(21, 10) == 3\n"
EXAM = (
    "from paging import page_count\n\n\ndef test_one_over():\n    assert page_count(11, 10) == 2\n"
)
PAGE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font: {char_height}px ui-monospace, Menlo, Consolas, monospace }}
{styles}</style><defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g></svg>
"""
RED, GREEN, YELLOW, CYAN = (255, 123, 114), (86, 211, 100), (227, 179, 65), (86, 212, 221)
INK, PAPER = (230, 237, 243), (13, 17, 23)
THEME = TerminalTheme(PAPER, INK, [PAPER, RED, GREEN, YELLOW, CYAN, CYAN, CYAN, INK])


def capture(folder, columns):
    box, model = Box(folder / "shop", scrubbed_environment(folder / "home")), ModelServer()
    box.env |= {"MDOS_MODEL": "openai/scripted", "MDOS_BASE_URL": model.url, "OPENAI_API_KEY": "x"}
    del box.env["MDOS_EXAM"]
    box.write("paging.py", CODE)
    box.write("test_paging.py", TESTS)
    box.write("TOOLS.md", "---\ntest: pytest -q --tb=no\n---\n")
    box.commit()
    model.script(
        [
            call("edit", path="paging.py", old="// size", new="// size + 1"),
            call("edit", path="test_paging.py", old="== 2\n", new=NEW_TEST),
            done("Fixed."),
        ],
        [
            "That added an empty page after a full one. It must round up.",
            call("edit", path="paging.py", old="total // size + 1", new="-(-total // size)"),
            done("page_count() now rounds up, with a new test."),
        ],
        exams=[[call("write", path="test_exam.py", content=EXAM), done()]],
        reviews=[json.dumps(json.loads(review()) | {"why": "It rounds up."})],
    )

    def tmux(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "tmux"), *words]
        return subprocess.check_output(command, cwd=box.root, env=box.env, text=True)

    script = f"echo {shlex.quote(f'$ {COMMAND}')}; python -m {COMMAND}; touch ../over; read -r _"
    tmux("new-session", "-d", "-x", str(columns), "-y", "80", "bash", "-c", script)
    try:
        wait_until((folder / "over").exists, 300)
        return tmux("capture-pane", "-p", "-e").rstrip()
    finally:
        tmux("kill-server")
        model.close()


def main(columns=92):
    with tempfile.TemporaryDirectory() as folder:
        screen = capture(Path(folder), int(columns))
    console = Console(record=True, width=int(columns), file=io.StringIO())
    console.print(Text.from_ansi(screen))
    print(screen, file=sys.stderr)
    print(console.export_svg(title="", theme=THEME, code_format=PAGE, unique_id="t"), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
