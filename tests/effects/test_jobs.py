"""Everyday jobs from start to finish, each with no needless prompt."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.box import REPOSITORY, steps
from support.model_server import call, review, shell


@pytest.fixture(scope="module")
def postgres():
    """The port of a PostgreSQL server of our own, whose user `app` has a password."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if programs is None:
        pytest.skip("needs Debian's postgresql package, which .ci/run installs")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder = Path(tempfile.mkdtemp())
    (folder / "password").write_text("dummy-db-password")
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [programs.with_name(program), "-D", folder / "data", *arguments]
        subprocess.run(
            command, user=user, cwd=folder, env={}, check=True, stdout=subprocess.DEVNULL
        )

    run("initdb", "-U", "app", "-A", "password", "--pwfile", "password", "--no-sync")
    run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
    yield port
    run("pg_ctl", "-m", "immediate", "stop")
    shutil.rmtree(folder)


def test_fixing_database_tests_from_a_subfolder_of_a_monorepo(fenced, model, postgres):
    url = f"postgresql://app:dummy-db-password@127.0.0.1:{postgres}/postgres"
    fenced.write("services/api/.env", f"DATABASE_URL={url}\n")
    fenced.write("services/api/query.sql", "select 6 * 9")
    fenced.write(
        "services/api/test_query.py",
        """
        import pathlib, subprocess

        def test_query():
            here = pathlib.Path(__file__).parent
            url = (here / ".env").read_text().strip().split("=", 1)[1]
            command = ["psql", url, "-Atf", here / "query.sql"]
            assert subprocess.run(command, stdout=subprocess.PIPE).stdout == b"42\\n", url
        """,
    )
    fenced.commit()
    check = "python -m pytest -q services/api"
    arguments = ("run", "Fix the query.", "--check", check)
    blocked = fenced.json(*arguments, cwd=fenced.root / "services/api")
    assert blocked["status"] == "unverified"
    assert f"localhost:{postgres}" in blocked["message"]

    fenced.write("TOOLS.md", f"---\nnetwork: [localhost:{postgres}]\n---\n")
    model.script(shell(check), call("edit", path="services/api/query.sql", old="9", new="7"))
    result = fenced.json(*arguments, cwd=fenced.root / "services/api")
    assert (result["status"], result["changed"]["modified"]) == (
        "achieved",
        ["services/api/query.sql"],
    )
    assert "b'54" in model.heard() and "dummy-db-password" not in model.heard()
    assert not fenced.sh("grep -rl dummy-db-password LOGS STATE memory || true")


def test_a_digest_is_posted_after_one_approval(fenced):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.headers["Authorization"], body.decode()))
            self.send_response(204)
            self.end_headers()

    post = 'curl -fsSv -H "Authorization: $HOOK_TOKEN" --data-binary @DIGEST.md "$WEBHOOK"'
    after = f"## After\n1. Post\n   ```sh run network env=WEBHOOK env=HOOK_TOKEN\n   {post}\n   ```"
    fenced.commit()
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        fenced.env |= {
            "WEBHOOK": f"http://127.0.0.1:{server.server_port}",
            "HOOK_TOKEN": "dummy-hook-token",
        }
        first = fenced.run(steps("git log --format=%s > DIGEST.md", more=after))
        assert (first["waiting_for"], posts) == ("approval", [])
        assert fenced.json("approve")["status"] == "achieved"
        assert fenced.json("run", "task.md")["status"] == "achieved"
        assert fenced.json("replay")["copied"] == [post]
        server.shutdown()
    assert posts == [("dummy-hook-token", "start\n")] * 2
    assert not fenced.sh("grep -rl dummy-hook-token . ~/.local || true")


def test_a_release_waits_once_and_pushes_to_a_local_remote(fenced):
    fenced.write("WORKFLOWS/release.md", (REPOSITORY / "WORKFLOWS/release.md").read_text())
    fenced.commit()
    fenced.sh("git init -q --bare ../remote.git; git remote add origin ../remote.git")
    assert fenced.json("run", "release", "-i", "version=v1")["waiting_for"] == "approval"
    assert fenced.sh("git -C ../remote.git tag") == ""
    assert fenced.json("approve")["status"] == "achieved"
    assert fenced.sh("git -C ../remote.git tag") == "v1\n"


def test_a_refactor_deletes_thirty_files_under_may_change(fenced, model):
    for n in range(30):
        fenced.write(f"old/m{n}.py", f"V{n} = {n}\n")
        fenced.write(
            f"tests/test_m{n}.py", f"from old.m{n} import V{n}\ndef test(): assert V{n} == {n}\n"
        )
    fenced.commit()
    work = r"cat old/*.py > merged.py; rm -r old; sed -i -E 's/old\.m[0-9]+/merged/' tests/*.py"
    model.script(shell(work), reviews=[review()])
    task = "---\nmay_change: [old/, tests/]\n---\nMerge the modules.\n"
    task += "## Done when\n- `python -m pytest -q`"
    result = fenced.run(task)
    assert result["status"] == "achieved"
    assert [len(paths) for paths in result["changed"].values()] == [1, 30, 30]


def test_a_clean_build_runs_twice(fenced):
    fenced.write("Makefile", "all:\n\tmkdir dist\n\tcp SOUL.md dist/app\n")
    fenced.write("task.md", steps("rm -rf dist", "make", more="## Done when\n- `test -s dist/app`"))
    fenced.commit()
    assert [fenced.json("run", "task.md")["status"] for _ in range(2)] == ["achieved"] * 2
