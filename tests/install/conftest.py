import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.box import REPOSITORY, Box

INDEX_SETTINGS = ("PIP_", "UV_INDEX", "UV_DEFAULT_INDEX", "SSL_CERT_", "REQUESTS_CA_BUNDLE")


@pytest.fixture
def user(tmp_path, tmp_path_factory, environment, machine):
    """Someone with Python, git, uv and a package index, but no mdos."""
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    (tools / "uv").symlink_to(find_uv_bin())
    index = {
        name: value
        for name, value in machine.items()
        if name.startswith(INDEX_SETTINGS) or name.upper().endswith("_PROXY")
    }
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    own = {"PATH": f"{tools}:/usr/bin:/bin", "UV_CACHE_DIR": str(shared / "uv-cache")}
    return Box(tmp_path / "desk", environment | index | own)


@pytest.fixture
def origin(user, tmp_path):
    """A git repository of the working tree as it stands, uncommitted changes included."""
    listing = ["git", "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0")
    copy = tmp_path / "origin"
    for name in names:
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)
    user.sh("cd ../origin && git init -q . && git add -A && git commit -qm 'Start the project'")
    return copy
