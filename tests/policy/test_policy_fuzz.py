"""Seeded nonsense never crashes or hangs the policy. Nothing here is run."""

import random
from pathlib import Path

import pytest

LINES = (Path(__file__).parent / "ordinary.txt").read_text().replace("⏎", " \n").splitlines()
PIECES = [*"'\"`\\$(){}[]<>|&;#*?~!=,\n\t\r é\udc80", "$(", "${", "<<E\n", "\nE\n", "((", "\\\n"]
PIECES += ["rm -r ", "git ", "push ", "eval ", "bash -c ", "xargs -I", "env -S ", "find ", "-exec "]
PIECES += ["f() ", "f ", "x=", "$x", "cd ", "sudo ", "psql ", "curl ", "python -m ", "''", " -C "]


def nonsense(chance):
    text = chance.choice(["; ", " | ", "\n"]).join(chance.sample(LINES, chance.randint(0, 3)))
    for _ in range(chance.randint(1, 8)):
        at = chance.choice([0, len(text), chance.randint(0, len(text))])
        text = text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 0, 1, 5]) :]
    return text


def test_nonsense_gets_a_ruling(judge):
    chance = random.Random(3)
    for _ in range(300):
        text = nonsense(chance)
        ruling = judge(text, rules={"make": "deny", "rm -r build": "allow"}, inputs={"x": "a 'b"})
        assert ruling.decision == "allow" or ruling.reason, text
        assert "\0" not in repr(ruling.reason) + "".join(ruling.rules), text


@pytest.mark.parametrize(
    "text",
    [
        "( " * 2000 + "rm notes.txt" + " )" * 2000,
        "echo " + "$(" * 500 + "rm notes.txt" + ")" * 500,
        "true && " * 2000 + "rm notes.txt",
        "env " * 2000 + "rm notes.txt",
        "eval " * 500 + "rm notes.txt",
        "find -exec " * 500 + "rm notes.txt",
        "x='eval $x; eval $x'; eval $x",
        "x=aa; " + "x=$x$x; " * 100 + "$x",
        "for a in 1 2 3 4 5 6 7 8 9; do " * 12 + "rm notes.txt" + "; done" * 12,
        "rm notes.txt " + "{a,b}" * 200,
        "f() { f; f; }; f; rm notes.txt",
    ],
    ids=lambda text: text[:16],
)
def test_what_is_too_deep_or_long_to_follow_asks(judge, text):
    assert judge(text).decision == "ask"
