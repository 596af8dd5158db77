import os
import shutil
from pathlib import Path

import pytest

from support.http_server import Answer, HttpServer


class Site(HttpServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.host = f"127.0.0.1:{self.port}"

    def page(self, path, body, kind="text/html; charset=utf-8", status=200, **headers):
        data = body.encode() if isinstance(body, str) else body
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.routes[path] = Answer(data, status, {"Content-Type": kind, **named})
        return self.root + path

    def redirect(self, path, to):
        return self.page(path, "", status=302, Location=to)


@pytest.fixture
def sites():
    """Makes loopback sites. Each has its own port, and so is a host of its own."""
    made = []

    def make(tls=None):
        made.append(Site(tls))
        return made[-1]

    yield make
    for site in made:
        site.close()


@pytest.fixture
def site(sites, box):
    """A site that the `network` setting opens."""
    made = sites()
    box.write("TOOLS.md", f"---\nnetwork: [localhost:{made.port}]\n---\n")
    return made


@pytest.fixture
def filesystem_server(machine):
    """The command line of the reference filesystem server, which .ci/run installs."""
    program = machine.get("MDOS_TEST_MCP_FILESYSTEM", "")
    node = shutil.which("node", path=machine.get("PATH"))
    if not (node and os.path.exists(program)):
        give_up = pytest.fail if machine.get("CI") else pytest.skip
        give_up("set MDOS_TEST_MCP_FILESYSTEM to npm's mcp-server-filesystem, as .ci/run does")
    return [node, str(Path(program).resolve())]
