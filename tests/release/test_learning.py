"""What a released version's `learn` left: a draft that waits for a yes, and its workflow."""

from support.model_server import done, shell


def test_its_draft_is_approved_and_the_task_then_needs_no_model(released, box, model):
    box.write("names.txt", "b\na\n")
    model.script(shell("sort names.txt > sorted.txt"), done())
    task = "Sort names.txt into sorted.txt.\n\n## Done when\n\n- `test -s sorted.txt`\n"
    assert released.run(task)["exit"] == 0
    assert released.json("learn", "--name", "sorter")["exit"] == 4
    assert box.json("approve")["exit"] == 0
    box.write("names.txt", "z\ny\n")
    assert (box.run(task)["model_calls"], box.read("sorted.txt")) == (0, "y\nz\n")
