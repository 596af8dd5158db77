import json
import os

import pytest

MY_HOOK = {"hooks": [{"type": "command", "command": "echo mine"}]}


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_it_says_what_is_left_to_do_and_is_safe_to_repeat(box):
    printed = box.cli("init", "--codex").stdout
    assert all(words in printed for words in ("trust the project", "/hooks", "socket"))
    before = contents(box.root)
    again = box.json("init", "--codex")
    assert (again["created"], again["updated"]) == ([], [])
    assert contents(box.root) == before


def test_the_users_text_and_hooks_stay(box):
    mine = b"\xef\xbb\xbf# Mine\r\ncaf\xe9, with no final newline"
    (box.root / "CLAUDE.md").write_bytes(mine)
    (box.root / "AGENTS.md").symlink_to("CLAUDE.md")
    box.write(".codex/hooks.json", json.dumps({"description": "x", "hooks": {"Stop": [MY_HOOK]}}))
    box.write(".agents/skills/own/SKILL.md", "Mine.")
    assert box.json("init", "--codex")["updated"] == ["AGENTS.md", ".codex/hooks.json"]
    text = (box.root / "CLAUDE.md").read_bytes()
    assert text.startswith(mine + b"\r\n\r\n") and b"./agent resume" in text
    assert text.count(b"\n") == text.count(b"\r\n")
    settings = json.loads(box.read(".codex/hooks.json"))
    assert settings["description"] == "x" and settings["hooks"]["Stop"][0] == MY_HOOK
    assert sorted(os.listdir(box.root / ".agents/skills")) == ["mdos", "own"]


def test_an_outdated_section_and_hook_are_rewritten_where_they_stand(box):
    box.cli("init", "--codex")
    section, settings = box.read("AGENTS.md"), json.loads(box.read(".codex/hooks.json"))
    settings["hooks"]["Stop"].append(MY_HOOK)
    box.write("AGENTS.md", f"Above\n{section.replace('resume', 'old')}Below\n")
    box.write(".codex/hooks.json", json.dumps(settings).replace("export ", "/old/python "))
    box.cli("init", "--codex")
    assert box.read("AGENTS.md") == f"Above\n{section}Below\n"
    assert json.loads(box.read(".codex/hooks.json")) == settings


def test_an_override_file_and_another_program_called_agent_are_respected(box):
    box.write("AGENTS.override.md", "Mine.\n")
    box.write("agent", "something else")
    box.cli("init", "--codex")
    assert "`mdos resume" in box.read("AGENTS.override.md")
    assert not box.has("AGENTS.md")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".codex/hooks.json", '{"hooks": '),
        (".codex/hooks.json", "[]"),
        (".codex/hooks.json", '{"hooks": {"Stop": {}}}'),
        (".codex", "a file"),
        (".agents", "a file"),
        ("AGENTS.md", "<!-- mdos: begin -->\nMy text, after I deleted the end mark.\n"),
    ],
)
def test_a_file_that_cannot_be_merged_is_refused_and_kept(box, name, text):
    box.cli("init")
    box.write(name, text)
    before = contents(box.root)
    finished = box.cli("init", "--codex")
    assert finished.returncode == 2
    assert name in finished.stderr and "fix:" in finished.stderr
    assert contents(box.root) == before
