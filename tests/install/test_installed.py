import json
import shutil
import tarfile
import zipfile

import pytest

PRIVATE = ["STATE/private", "LOGS/r/private", "SCRATCH/private", "memory/2030-01-02.md"]


def build_wheel(user, origin):
    """By way of the sdist, so that both must hold the starter files."""
    for name in PRIVATE:
        user.write(origin / name, "private")
    user.sh(f"uv build -q {origin} --out-dir dist")
    (wheel,), (sdist,) = user.root.glob("dist/*.whl"), user.root.glob("dist/*.tar.gz")
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as tarred:
        shipped = zipped.namelist() + tarred.getnames()
    assert not [name for name in shipped if name.endswith(tuple(PRIVATE))]
    return wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(user, origin, source):
    user.write(origin / "SKILLS/later/scripts/go.sh", "#!/bin/sh\necho later\n")
    user.sh(f"cd {origin} && git add -A && git commit -qm 'Add a skill'")
    package = build_wheel(user, origin) if source == "wheel" else f"git+{origin.as_uri()}"
    user.sh(f"uv venv -q env && uv pip install -q -p env -c {origin}/requirements.lock {package}")
    shutil.rmtree(origin)

    user.sh("env/bin/mdos init new")
    assert user.sh("new/SKILLS/later/scripts/go.sh") == "later\n"
    user.sh("cd new && git init -q . && git add -A && git commit -qm 'Adopt mdos'")
    for program in ("../env/bin/mdos", "./agent"):
        result = json.loads(user.sh(f"cd new && {program} run task.md --json"))
        assert result["status"] == "achieved"
        assert "Adopt mdos" in user.read("new/mdos-out/DIGEST.md")
        assert user.sh("git -C new status --short") == ""
