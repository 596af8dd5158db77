"""Starts the command line as a fork of a process that has already imported mdos.

Imports are most of what a short command costs. Each command is still a process of its own, with
its own variables, folder and pipes.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

LANG = "C.UTF-8"
PACKAGES = ("mdos.cli", "mdos.core", "mdos.guards", "mdos.system", "mdos.workspace")
LIBRARIES = ("jsonschema", "http.client", "sqlite3", "ssl")
MESSAGE_BYTES = 100_000

_busy = threading.Lock()


def launch(arguments, *, env, cwd, stdin, timeout):
    """The finished command, or None if it needs a Python that starts afresh."""
    request = json.dumps({"arguments": arguments, "env": env, "cwd": str(cwd)}).encode()
    read_at_start = any(name.startswith(("PYTHON", "LC_", "LD_")) for name in env)
    if read_at_start or env.get("LANG") != LANG or len(request) > MESSAGE_BYTES:
        return None
    if sys.platform != "linux" or not _busy.acquire(blocking=False):
        return None
    try:
        code, stdout, stderr = _ask(_server(), request, stdin, timeout)
    finally:
        _busy.release()
    return subprocess.CompletedProcess(["mdos", *arguments], code, stdout, stderr)


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, "-P", __file__]
    with theirs:
        process = subprocess.Popen(command, stdin=theirs, env={"LANG": LANG}, cwd="/")
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _ask(server, request, stdin, timeout):
    (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
    socket.send_fds(server, [request], [their_in, their_out, their_err])
    for end in (their_in, their_out, their_err):
        os.close(end)
    pid = int(server.recv(32))
    killer = threading.Timer(timeout, os.kill, (pid, signal.SIGKILL))
    killer.start()
    with ThreadPoolExecutor() as threads:
        threads.submit(_write, our_in, stdin)
        stdout, stderr = threads.submit(_read, our_out), threads.submit(_read, our_err)
        code = int(server.recv(32))
        was_killed = killer.finished.is_set()
        killer.cancel()
    assert not was_killed, f"the command took over {timeout} seconds"
    return code, stdout.result(), stderr.result()


def _write(end, text):
    with suppress(BrokenPipeError), open(end, "w") as pipe:
        pipe.write(text)


def _read(end):
    with open(end) as pipe:
        return pipe.read()


def _import_mdos():
    for name in LIBRARIES:
        importlib.import_module(name)
    for name in PACKAGES:
        package = importlib.import_module(name)
        for module in pkgutil.walk_packages(package.__path__, f"{name}."):
            importlib.import_module(module.name)
    gc.freeze()


def _serve():
    """Fork for each request. Only the fork returns, with its request and its three pipes."""
    client = socket.socket(fileno=os.dup(0))
    while True:
        request, pipes, _, _ = socket.recv_fds(client, MESSAGE_BYTES, 3)
        if not request:
            sys.exit()
        pid = os.fork()
        if not pid:
            client.close()
            return json.loads(request), pipes
        for pipe in pipes:
            os.close(pipe)
        client.send(b"%d" % pid)
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(request, pipes):
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    sys.stdin = sys.__stdin__ = _stream(0, "r", "surrogateescape")
    sys.stdout = sys.__stdout__ = _stream(1, "w", "surrogateescape")
    sys.stderr = sys.__stderr__ = _stream(2, "w", "backslashreplace", buffering=1)
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    os.chdir(request["cwd"])
    sys.argv[1:] = request["arguments"]
    runpy.run_module("mdos", run_name="__main__", alter_sys=True)


def _stream(number, mode, errors, buffering=-1):
    return open(number, mode, buffering, "utf-8", errors, newline="\n", closefd=False)


if __name__ == "__main__":
    _import_mdos()
    _become(*_serve())
