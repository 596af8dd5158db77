import pytest

from mdos.workspace.playbooks import load_playbook
from support.model_server import done


class Desk:
    """Runs tasks and learns them, with a scripted model."""

    def __init__(self, box, model):
        self.box, self.model = box, model

    def lay(self, files):
        for name, text in files.items():
            self.box.write(name, text)

    def run(self, task, *replies, checks=(), reviews=(), **inputs):
        self.model.script(*replies, reviews=reviews)
        flags = [f"--check={check}" for check in checks]
        flags += [f"--input={name}={value}" for name, value in inputs.items()]
        return self.box.json("run", task, *flags)

    def solve(self, task, *replies, **more):
        result = self.run(task, *replies, done(), **more)
        assert result["status"] == "achieved", result["message"]
        return result

    def attempt(self, *replies, flags=("--name", "learnt")):
        """`learn --yes`, with all that it printed under `said`."""
        self.model.script(*replies)
        result = self.box.json("learn", "--yes", *flags)
        receipt = self.box.read(result["receipt"]) if result.get("receipt") else ""
        return result | {"said": f"{result['message']}\n{receipt}"}

    def learn(self, *replies):
        result = self.attempt(*replies)
        assert result["status"] == "achieved", result["message"]
        return load_playbook(self.box.root / "WORKFLOWS/learnt.md")


@pytest.fixture
def desk(box, model):
    return Desk(box, model)
