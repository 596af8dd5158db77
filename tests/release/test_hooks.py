"""The hooks that a released `init --codex` wrote."""

import json

from support.codex import say, sh

MINE = {"hooks": [{"type": "command", "command": "echo mine >> ~/mine.log"}]}


def test_they_keep_working_and_init_upgrades_them_beside_the_persons_own(released, box, codex):
    box.sh("git init -q .")
    box.write(".codex/hooks.json", json.dumps({"hooks": {"Stop": [MINE]}}))
    assert released.cli("init", "--codex").returncode == 0
    del box.env["MDOS_MODEL"]
    box.write("WORKFLOWS/greet.md", "## Steps\n1. Write a.\n## Done when\n- `test -s a`\n")
    old, config = json.loads(box.read(".codex/hooks.json"))["hooks"], codex.config.read_text()
    codex.trust()
    finish = sh("echo hi > a && ./agent resume")
    codex.work(sh("./agent run greet"), say("Done."), sh("./agent approve 2>&1"), finish)
    assert "has a step open" in codex.heard() and "Run it alone" in codex.heard()
    assert box.json("status")["status"] == "achieved"

    assert box.json("init", "--codex")["exit"] == 0
    new = json.loads(box.read(".codex/hooks.json"))["hooks"]
    assert (new["Stop"][0], len(new["Stop"]), len(new["PreToolUse"])) == (MINE, 2, 1)
    assert new["PreToolUse"] != old["PreToolUse"]
    assert box.read("AGENTS.md").count("Verified work") == 1
    codex.config.write_text(config)
    codex.trust()
    codex.work(sh("rm a"), say("Gone."))
    assert box.json("undo")["restored"] == ["a"]
    assert box.sh("cat ~/mine.log") == "mine\n" * 3
