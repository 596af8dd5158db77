"""Prose tasks, judged by the files that they leave."""


def test_it_changes_a_setting(agent, box):
    box.write("config.ini", "[web]\nport = 8080\nhost = localhost\n")
    task = "In config.ini change the port from 8080 to 9090."
    result = agent(task, "--check", "grep -q 9090 config.ini")
    assert (result["status"], result["exit"]) == ("achieved", 0)
    assert box.read("config.ini") == "[web]\nport = 9090\nhost = localhost\n"
    spent = [event["usage"] for event in box.events(result) if event.get("usage")]
    assert spent[0]["input"] > 500
    assert all(usage["output"] > 0 for usage in spent)


def test_it_creates_a_file(agent, box):
    task = "Create greeting.txt containing the line: Hello, world"
    result = agent(task, "--check", "grep -q Hello greeting.txt")
    assert (result["status"], result["exit"]) == ("achieved", 0)
    assert box.read("greeting.txt").strip() == "Hello, world"


def test_its_false_claim_of_done_is_caught(agent, box):
    """This model does not get the count right, and says that it is done."""
    box.write("app.log", "ERROR disk full\nINFO retrying\nERROR gave up\n")
    task = "Count the lines of app.log that contain ERROR and save the number in errors.txt."
    result = agent(task, "--check", "grep -qx 2 errors.txt")
    assert any(event.get("kind") == "false-done" for event in box.events(result))
    is_right = box.has("errors.txt") and "2" in box.read("errors.txt").splitlines()
    assert is_right or result["status"] != "achieved"
