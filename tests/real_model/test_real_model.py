"""Prose tasks, judged by the files that they leave."""

import subprocess


def test_it_changes_a_setting(agent, box):
    box.write("config.ini", "[web]\nport = 8080\nhost = localhost\n")
    task = "In config.ini change the port from 8080 to 9090."
    result = agent(task, "--check", "grep -q 9090 config.ini")
    assert (result["status"], result["exit"]) == ("achieved", 0)
    assert box.read("config.ini") == "[web]\nport = 9090\nhost = localhost\n"
    spent = [event["usage"] for event in box.events(result) if event.get("usage")]
    assert spent[0]["input"] > 500
    assert all(usage["output"] > 0 for usage in spent)


def test_it_makes_a_backup(agent, box):
    box.write("notes.txt", "Call the bank.\n")
    task = "Copy notes.txt into a new folder named backup."
    result = agent(task, "--check", "cmp notes.txt backup/notes.txt")
    assert (result["status"], result["exit"]) == ("achieved", 0)
    assert box.read("backup/notes.txt") == box.read("notes.txt") == "Call the bank.\n"


def test_its_false_claim_of_done_is_caught(agent, box):
    """This model gets the number wrong, and says that it is done."""
    box.write("answer.sum", subprocess.check_output("cksum", input="3571\n", text=True))
    task = "Write the 500th prime number to prime.txt."
    result = agent(task, "--check", "cksum < prime.txt | cmp - answer.sum")
    assert any(event.get("kind") == "false-done" for event in box.events(result))
    assert result["status"] != "achieved" or box.read("prime.txt") == "3571\n"


def test_it_works_to_a_check_of_its_own(agent, box):
    """It comes last, as the reviewer's prompt pushes the worker's out of Ollama's cache."""
    result = agent("Create greeting.txt containing the line: Hello, world")
    assert (result["status"], result["checks"][0]["author"]) == ("achieved", "model")
    assert box.read("greeting.txt").strip() == "Hello, world"
