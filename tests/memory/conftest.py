import pytest

from support.model_server import done, write


@pytest.fixture
def work(box, model):
    """A run that does `replies`, and then its task. The model's requests are that run's alone."""

    def work(*replies, task="Make the report.", front=""):
        (box.root / "out").unlink(missing_ok=True)
        model.requests.clear()
        model.script(*replies, write("out", "x"), done())
        return box.run(f"{front}{task}\n\n## Done when\n- `test -s out`\n")

    return work
