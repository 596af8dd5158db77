"""A small model may prove no script, but what it learns must still be right on other data."""

import pytest

# Learning is the same on each route, and a server need not read the prompt again for each run.
pytestmark = pytest.mark.parametrize("agent", ["ollama"], indirect=True)


def learn_and_rerun(agent, box, task, check, change):
    first = agent(task, "--check", check)
    assert first["status"] == "achieved" and first["model_calls"] > 0
    assert box.json("learn", "--name", "learnt", "--yes")["exit"] == 0
    box.sh(change)
    again = agent(task, "--check", check)
    assert again["status"] == "achieved"
    assert (again["model_calls"] == 0) == ("A model step" not in box.read("WORKFLOWS/learnt.md"))


def test_a_changed_setting_is_learned(agent, box):
    box.write("config.ini", "[web]\nport = 8080\nhost = localhost\n")
    task = "In config.ini change the port from 8080 to 9090."
    change = r"printf '[db]\nuser = app\n[web]\nport = 8080\n' > config.ini"
    learn_and_rerun(agent, box, task, "grep -q 9090 config.ini", change)
    assert box.read("config.ini") == "[db]\nuser = app\n[web]\nport = 9090\n"


def test_a_sort_is_learned(agent, box):
    box.write("names.txt", "carol\nalice\nbob\n")
    task = "Sort the lines of names.txt alphabetically into sorted.txt."
    change = r"printf 'zoe\nyan\n' > names.txt"
    learn_and_rerun(agent, box, task, "sort names.txt | cmp - sorted.txt", change)
    assert box.read("sorted.txt") == "yan\nzoe\n"
