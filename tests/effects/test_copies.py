"""A copy of a project runs its own code, however the project is installed."""

import shutil
import sys

import pytest

from support import users
from support.box import steps

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
FINDER = """
import importlib.util, sys
MAPPING = {{'shapes': '{root}/src/shapes'}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""


@pytest.fixture(params=users.BACK_ENDS)
def project(box, request):
    users.require(request.param)
    box.env["MDOS_SANDBOX"] = request.param
    return box


def replays_the_old(box, command, source):
    """A replay lays the snapshot out in a copy, so it must not see what changed afterwards."""
    result = box.run(steps(f"{command} > seen"))
    assert (result["status"], box.read("seen")) == ("achieved", "old\n")
    box.sh(f"sed -i s/old/newer/ {source}")
    assert box.sh(f"PATH=$PWD/.venv/bin:$PATH; {command}") == "newer\n"
    replay = box.json("replay")
    assert (replay["difference"], replay["copied"]) == (None, [])


@pytest.mark.parametrize("how", ["path", "finder"])
@pytest.mark.parametrize("venv", [".venv", "../elsewhere"])
def test_an_editable_install_imports_the_copy(project, venv, how):
    project.write("src/shapes/__init__.py", "AGE = 'old'\n")
    project.sh(f"python -m venv --without-pip {venv}")
    python = (project.root / venv).resolve() / "bin/python"
    if how == "path":
        project.write(f"{venv}/{SITE}/_shapes.pth", f"{project.root}/src\n")
    else:
        project.write(f"{venv}/{SITE}/__editable___shapes.py", FINDER.format(root=project.root))
        project.write(f"{venv}/{SITE}/__editable__.shapes.pth", "import __editable___shapes\n")
    project.write(f"{venv}/{SITE}/dependency.py", "from shapes import AGE\n")
    script = f"#!{python}\nimport dependency\nprint(dependency.AGE)\n"
    project.write(f"{venv}/bin/age", script).chmod(0o755)
    if venv != ".venv":
        project.env["PATH"] = f"{python.parent}:{project.env['PATH']}"
    replays_the_old(project, "age", "src/shapes/__init__.py")


@pytest.mark.parametrize("target", ["../../packages/shapes", "$PWD/packages/shapes"])
def test_a_workspace_link_leads_into_the_copy(project, target):
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    project.write("packages/shapes/index.js", "module.exports = 'old'\n")
    project.write("node_modules/same/index.js", "module.exports = x => x\n")
    project.sh(f"mkdir node_modules/@my; ln -s {target} node_modules/@my/shapes")
    command = """node -p "require('same')(require('@my/shapes'))" """
    replays_the_old(project, command, "packages/shapes/index.js")


def test_the_projects_own_path_leads_into_the_copy(project):
    project.write("data", "old\n")
    project.sh('ln -s "$PWD/data" alias')
    replays_the_old(project, f"cat alias {project.root}/data | uniq", "data")


def test_a_copy_uses_the_projects_go_builds(box):
    box.run(steps('mkdir -p "$GOCACHE"; touch "$GOCACHE/built"; echo "$GOCACHE" > where'))
    assert box.json("replay")["difference"] is None
