"""Boxes that hold the starter workspace."""

import shutil

from support.box import REPOSITORY


def add_workflow(box, name):
    (box.root / "WORKFLOWS").mkdir(exist_ok=True)
    shutil.copy(REPOSITORY / f"WORKFLOWS/{name}.md", box.root / "WORKFLOWS")


def run_workflow(box, name, **inputs):
    return box.json("run", name, *(f"-i{key}={value}" for key, value in inputs.items()))


def printed(box, result):
    """All that the run's commands printed, without the playbook's own text."""
    return "".join(event.get("outcome", {}).get("output", "") for event in box.events(result))
