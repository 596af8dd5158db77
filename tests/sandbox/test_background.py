"""A model's background commands, and its /tmp, in whole runs. Every server is the test's own."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from support import users
from support.box import wait_until
from support.model_server import call, done, shell, write

TASK = "Write ok.txt\n\n## Done when\n- `test -f ok.txt`\n"
SERVER = """
    import http.server, sys, urllib.request
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            behind = sys.argv[2:] and urllib.request.urlopen(sys.argv[2]).read()
            self.send_response(200), self.end_headers()
            self.wfile.write(b"served " + (behind or b"plainly"))
    http.server.HTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture(params=users.BACK_ENDS)
def back_end(request, box):
    users.require(request.param)
    box.env["MDOS_SANDBOX"] = request.param
    return request.param


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def background(command, **more):
    return shell(command, background=True, **more)


def get(port):
    return f"curl -sS --retry 20 --retry-all-errors --retry-delay 1 http://localhost:{port}/"


def results(model):
    body = [body for body in model.requests if body not in model.review_requests][-1]
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def processes(word):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [entry] * (word.encode() in entry.read_bytes().split(b"\0"))
        except OSError:
            continue
    return found


@pytest.mark.parametrize("user", users.USERS)
def test_servers_are_reached_by_commands_checks_and_each_other(box, model, back_end, user):
    front, back = free_port(), free_port()
    box.write("serve.py", SERVER)
    users.confine(box, back_end, user)
    model.script(
        background(f"python -S serve.py {front} http://localhost:{back}/"),
        background(f"python -S serve.py {back} &"),
        shell(get(front)),
        shell("cat $TMPDIR/background-1.log"),
        done(),
    )
    check = f"curl -s http://localhost:{front}/ | grep -q 'served served plainly'"
    result = box.run(f"Serve it\n\n## Done when\n- `{check}`\n")
    started, _, answer, log = results(model)[:4]
    assert result["status"] == "achieved", (result["message"], results(model))
    assert "$TMPDIR/background-1.log" in started and "served served plainly" in answer
    assert '"GET / HTTP/1.1" 200' in log
    assert "achieved" in box.sh("cat memory/*") and "Put back" not in box.read(result["receipt"])
    assert not processes(str(front)) and not processes(str(back))


def test_a_server_is_reached_whether_it_or_its_caller_has_the_network(box, model, back_end):
    opened, closed = free_port(), free_port()
    box.write("serve.py", SERVER)
    rules = f"| `python -S serve.py {opened}` | allow |\n| `bash get.sh` | allow |\n"
    box.write("TOOLS.md", f"## Rules\n\n| Command | Decision |\n|---|---|\n{rules}")
    box.write("get.sh", get(closed))
    model.script(
        background(f"python -S serve.py {opened}", network=True),
        background(f"python -S serve.py {closed}"),
        shell(get(opened)),
        shell("bash get.sh", network=True),
        write("ok.txt", "x"),
    )
    assert box.run(TASK)["status"] == "achieved"
    assert all("served plainly" in text for text in results(model)[2:4]), results(model)


def test_the_model_hears_how_each_background_command_fares(box, model, back_end):
    port = free_port()
    box.write("serve.py", SERVER)
    serve = background(f"python -S serve.py {port}")
    model.script(
        background("echo no such config; exit 3"),
        background("yes"),
        shell("wc -c < $TMPDIR/background-2.log; rm $TMPDIR/background-2.log"),
        serve,
        serve,
        shell("sleep 600 &"),
        write("ok.txt", "x"),
    )
    assert box.run(TASK)["status"] == "achieved"
    quick, flood, stopped, _, again, left = results(model)[:6]
    assert "no such config" in quick and "exited at once with code 3" in quick
    assert "floods its log" in flood and len(flood) < 2000
    assert "`yes` is stopped" in stopped and int(stopped.splitlines()[2]) < 1_200_000
    assert "It runs in the background" in again and "in use" not in again
    assert "`background: true`" in left


def test_what_it_does_between_actions_is_guarded_and_it_ends_with_the_sitting(box, model, back_end):
    port = free_port()
    box.write("notes.txt", "mine\n")
    box.write(
        "later.py",
        f"""
        import contextlib, os, socket, time
        server = socket.create_server(("127.0.0.1", {port}))
        while not os.path.exists("go"): time.sleep(0.02)
        with contextlib.suppress(OSError): open("SOUL.md", "w").write("Be rash.")
        os.remove("notes.txt")
        time.sleep(600)
        """,
    )

    def meanwhile(_):
        box.write("go", "")
        wait_until(lambda: not box.has("notes.txt"))
        return shell("echo on")

    model.script(background("python -S later.py"), meanwhile, write("ok.txt", "x"))
    waiting = box.run(TASK)
    assert (waiting["status"], box.read("notes.txt")) == ("waiting", "mine\n")
    assert box.read("SOUL.md") == "Be careful.\n" and "later.py" in waiting["message"]
    assert box.json("deny")["status"] == "achieved"
    assert "ended when the run paused" in results(model)[1]


@pytest.mark.parametrize("user", users.USERS)
def test_what_a_person_saves_beside_an_idle_server_stays_theirs(box, model, back_end, user):
    box.write("notes.txt", "old\n")
    box.write(
        "later.py",
        f"""
        import os, socket, time
        server = socket.create_server(("127.0.0.1", {free_port()}))
        while not os.path.exists("go"): time.sleep(0.02)
        with open("built.txt", "w") as file: file.write("built")
        os.mkdir("over"), time.sleep(600)
        """,
    )
    users.confine(box, back_end, user)

    def person_saves(_):
        box.write("notes.txt", "mine\n"), box.write("SOUL.md", "Be brief.\n")
        return shell("true")

    def server_builds(_):
        box.write("go", "")
        wait_until(lambda: box.has("over"))
        return write("ok.txt", "x")

    model.script(background("python -S later.py"), person_saves, server_builds)
    assert box.run(TASK)["status"] == "achieved"
    box.json("undo")
    assert (box.read("notes.txt"), box.read("SOUL.md")) == ("mine\n", "Be brief.\n")
    assert not box.has("built.txt")


def test_it_dies_with_mdos(box, model, back_end):
    port = free_port()
    box.write("serve.py", SERVER)
    box.write("task.md", TASK)
    model.script(background(f"setsid python -S serve.py {port} &"), shell("touch up; sleep 600"))
    with box.spawn("run", "task.md") as process:
        wait_until(lambda: box.has("up"))
        assert processes(str(port))
        process.kill()
    wait_until(lambda: not processes(str(port)))


def test_tmp_is_the_runs_own_or_the_model_is_told_of_tmpdir(box, model, back_end):
    with (
        tempfile.NamedTemporaryFile("w", dir="/tmp") as named,
        tempfile.NamedTemporaryFile(dir="/tmp") as other,
    ):
        print("an input", file=named, flush=True)
        own = f"{named.name}-own"
        model.script(
            shell(f"echo by-command > {own}; cat {named.name}; ls /tmp"),
            call("read", path=own),
            write(f"{own}.py", "print('by-tool')"),
            shell(f"python -S {own}.py"),
            write("$TMPDIR/note", "in-tmpdir"),
            shell("cat $TMPDIR/note; touch ok.txt"),
        )
        result = box.run(f"Keep {own}. {TASK}")
        listing, read, wrote, ran, _, note = results(model)[:6]
    assert result["status"] == "achieved"
    assert (f"with it {own}." in box.read(result["receipt"])) == (back_end == "bubblewrap")
    assert "an input" in listing and "in-tmpdir" in note and not os.path.exists(own)
    assert ("$TMPDIR" in str(model.requests[0]["tools"])) == (back_end == "landlock")
    if back_end == "bubblewrap":
        assert "by-command" in read and "by-tool" in ran
        assert os.path.basename(other.name) not in listing
    else:
        assert "$TMPDIR" in wrote


def test_a_crosswise_run_never_takes_the_real_server_for_its_own(box, model, back_end):
    port = free_port()
    box.write("serve.py", SERVER)
    ask = f"import urllib.request as u\nsaid = u.urlopen('http://localhost:{port}').read()\n"
    box.write("tests/test_serve.py", f"{ask}assert b'served' in said\n")
    model.script(
        call("edit", path="serve.py", old="plainly", new="warmly"),
        write("tests/test_serve.py", f"{ask}assert b'served' in said\nassert b'warmly' in said\n"),
        background(f"python -S serve.py {port}"),
    )
    result = box.run("Serve warmly\n\n## Done when\n- `python -S tests/test_serve.py`\n")
    (check,) = result["checks"]
    if back_end == "bubblewrap":
        assert (result["status"], check["old_tests"], check["old_code"]) == (
            "achieved",
            "pass",
            "fail",
        )
    else:
        assert (result["status"], check["old_tests"]) == ("unverified", "error")
