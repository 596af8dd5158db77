import pytest

import mdos


class Driver:
    """Runs and resumes in this process, with the scripted model if the test has one."""

    def __init__(self, box):
        self.box = box

    def _flags(self):
        env = self.box.env
        places = {"workspace": self.box.root, "project": self.box.root}
        return places | {"model": env.get("MDOS_MODEL"), "base_url": env.get("MDOS_BASE_URL")}

    def run(self, text, **more):
        return mdos.run(self.box.write("task.md", text), **self._flags() | more)

    def resume(self, **more):
        return mdos.resume(workspace=self.box.root, project=self.box.root, **more)


@pytest.fixture
def here(box):
    return Driver(box)
