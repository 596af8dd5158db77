import json
import os
import re
import signal
import subprocess
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.box import REPOSITORY, wait_until


def start(user, launcher):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([launcher, "--version"], env=user.env, start_new_session=True, **pipes)


@pytest.mark.parametrize("name", ["requirements.lock", "requirements-dev.lock"])
def test_a_lock_pins_every_declared_dependency_and_names_no_index(name):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    lock = (REPOSITORY / name).read_text()
    pins = dict(re.findall(r"^(\S+)==(\S+)", lock, re.MULTILINE))
    tools = project["dependency-groups"]["dev"] if "dev" in name else []
    for text in project["project"]["dependencies"] + tools:
        wanted = Requirement(text)
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"{wanted}: run `make lock`"
    assert "://" not in lock


def test_a_fresh_clone_sets_itself_up_and_runs_its_task(user, origin):
    user.sh(f"git clone -q {origin} 'my clone'")
    for _ in range(2):
        result = json.loads(user.sh("cd 'my clone' && ./agent run task.md --json"))
        assert (result["status"], result["model_calls"]) == ("achieved", 0)
        assert "Start the project" in user.read("my clone/mdos-out/DIGEST.md")
        assert user.sh("git -C 'my clone' status --short") == ""

    # Moved, linked, with no home or index, from a project whose files bear our imports' names.
    user.sh("mv 'my clone' ../moved && ln -s ../moved/agent ../bin/linked")
    for name in ("click.py", "mdos.py"):
        user.write(name, "raise SystemExit('shadowed')")
    user.write("path.md", '## Steps\n1. Look.\n   ```sh run\n   echo "$PATH" > path.txt\n   ```\n')
    user.env |= {"HOME": os.devnull, "UV_OFFLINE": "1", "PYTHONPATH": "."}
    user.sh("linked run path.md")
    assert user.read("path.txt") == user.env["PATH"] + "\n"


def test_set_up_by_pip_survives_a_kill_a_race_and_a_new_lock(user, origin, tmp_path):
    (tmp_path / "bin/uv").unlink()
    lock, launcher = origin / "requirements.lock", origin / "agent"
    lock.write_text(f"click=={version('click')}\n")
    with start(user, launcher) as killed:
        wait_until(lambda: any(origin.glob(".venv/lib/*/site-packages/pip")))
        os.killpg(killed.pid, signal.SIGKILL)

    racers = [start(user, launcher), start(user, launcher)]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0], outputs
    assert all(re.fullmatch(r".*, version \S+\n", stdout) for stdout, _ in outputs)
    assert sum("setting up" in stderr for _, stderr in outputs) == 1
    assert start(user, launcher).communicate()[1] == ""

    extra = next(origin.glob(".venv/lib/*/site-packages")) / "extra.py"
    extra.touch()
    lock.write_text(f"{lock.read_text()}mdurl=={version('mdurl')}\n")
    assert "setting up" in start(user, launcher).communicate()[1]
    user.sh("../origin/.venv/bin/python -c 'import mdurl, extra'")

    lock.write_text("not a requirement\n")
    broken = start(user, launcher)
    stdout, stderr = broken.communicate()
    assert (broken.returncode, stdout) == (5, "")
    assert "fix:" in stderr and "Traceback" not in stderr
