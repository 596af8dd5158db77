"""A workspace's own prompts, and prose in verify.md."""

from support.model_server import done, write

TASK = "Make a.txt.\n## Done when\n- `test -f a.txt`\n"


def test_own_prompts_and_prose_in_verify_reach_the_models(box, model):
    box.write("WORKFLOWS/prompts/work.md", "Speak like a sailor, for $5.\n$instructions\n")
    box.write("WORKFLOWS/prompts/tools.md", "<!-- shell -->\nThe ship's own shell.\n")
    box.write("WORKFLOWS/verify.md", "## Steps\n1. Object to any TODO left behind.\n")
    model.script(write("a.txt", "a"), done())
    assert box.run(TASK)["status"] == "achieved"
    first = model.requests[0]
    assert first["messages"][0]["content"] == "Speak like a sailor, for $5.\nBe careful."
    assert "The ship's own shell." in [tool["function"]["description"] for tool in first["tools"]]
    assert "Object to any TODO" in model.review_requests[0]["messages"][0]["content"]


def test_a_workflow_with_no_steps_says_so_and_a_numbered_list_is_followed(box, model):
    box.write("WORKFLOWS/loose.md", f"---\nmodel: sonnet\nnetwork: defaults\n---\n{TASK}")
    model.script(write("a.txt", "a"), done(), done("One."), done("Two."))
    said = box.cli("run", "loose").stderr
    assert said.count("`model`, `network` do nothing here") == said.count("has no steps") == 1
    box.write("WORKFLOWS/listed.md", "# Title\n\n1. Look around.\n2. Report back.\n")
    said = box.cli("run", "listed").stderr
    assert "[1/2] Look around." in said and "[2/2] Report back." in said
