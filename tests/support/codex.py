"""The real Codex CLI, with an empty home and a scripted provider on loopback."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from itertools import count

from support.http_server import Answer, HttpServer

USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 50,
    "total_tokens": 1050,
}
SUBTASK = "This is a subagent's task."
CONFIG = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
allow_login_shell = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false }}
# The tests' home folder is under /tmp, and must be as read-only as a user's.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def tool(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def sh(command, **more):
    return tool("exec_command", cmd=command, **more)


def say(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


class Codex:
    """Makes `program` the box's `codex`. The provider answers with the items of `script`."""

    def __init__(self, program, node, box, scratch):
        self.box, self.server, self.items = box, HttpServer(), []
        self.subagent_items, self.polls, self._numbers = [], True, count(1)
        self.server.routes["/v1/responses"] = self._answer
        for name in ("bin", "home", "tmp"):
            (scratch / name).mkdir()
        (scratch / "bin/codex").symlink_to(program)
        (scratch / "bin/node").symlink_to(node)
        self.bin, self.config = scratch / "bin", scratch / "home/config.toml"
        self.config.write_text(CONFIG.format(url=self.server.url))
        box.env |= {
            "CODEX_HOME": str(self.config.parent),
            "TMPDIR": str(scratch / "tmp"),
            "PATH": f"{self.bin}:{box.env['PATH']}",
        }

    def script(self, *items):
        """An item is a reply's output item, an Answer, or a function that returns one."""
        self.items = list(items)

    def configure(self, text):
        self.config.write_text(f"{self.config.read_text()}\n{text}\n")

    def spawn(self, *arguments, cwd=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            ["codex", *arguments], cwd=cwd or self.box.root, env=self.box.env, text=True, **pipes
        )

    def cli(self, *arguments, cwd=None):
        with self.spawn(*arguments, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate("", timeout=240)
            finally:
                process.terminate()
        assert process.returncode == 0, stdout + stderr
        return stdout

    def work(self, *items, cwd=None):
        """One turn in the workspace sandbox. Returns the commands that ran, as Codex tells them."""
        self.script(*items)
        printed = self.cli("exec", "--json", "--sandbox", "workspace-write", "Do it.", cwd=cwd)
        assert not self.items, printed
        events = map(json.loads, printed.splitlines())
        ended = [event["item"] for event in events if event["type"] == "item.completed"]
        return [item for item in ended if item["type"] == "command_execution"]

    def attend(self, *items):
        """One turn as in an editor, where a person says yes. Returns what they were asked about."""
        self.script(*items)
        asked = []
        with self._app_server() as (send, call, messages):
            thread = call("thread/start", sandbox="workspace-write", approvalPolicy="on-request")
            prompt = [{"type": "text", "text": "Do it."}]
            call("turn/start", threadId=thread["thread"]["id"], input=prompt)
            while (message := next(messages)).get("method") != "turn/completed":
                if message.get("method") == "item/commandExecution/requestApproval":
                    asked.append(message["params"]["command"])
                    send(id=message["id"], result={"decision": "accept"})
        return asked

    def spawn_agent(self, *items):
        """The item that starts a subagent in the background, which then gets these."""
        self.subagent_items = list(items)
        return tool("spawn_agent", message=SUBTASK) | {"namespace": "multi_agent_v1"}

    @contextmanager
    def session(self, cwd=None):
        """One process for many turns. It gives a function that plays items until they run out."""

        def turn(*items, prompt="Do it.", plan=None):
            self.script(*items)
            given = {"threadId": thread, "input": [{"type": "text", "text": prompt}]}
            if plan is not None:
                mode = "plan" if plan else "default"
                given["collaborationMode"] = {"mode": mode, "settings": {"model": "scripted"}}
            call("thread/compact/start" if prompt == "/compact" else "turn/start", **given)
            printed = []
            for message in messages:
                printed.append(message)
                is_over = message.get("method") == "turn/completed"
                if is_over and not (self.items or self.subagent_items):
                    return json.dumps(printed)
                if is_over and message["params"]["threadId"] == thread and self.items:
                    break
            raise AssertionError(f"{self.items} are left after {printed[-5:]}")

        with self._app_server() as (_, call, messages):
            place = {"cwd": str(cwd or self.box.root), "sandbox": "workspace-write"}
            thread = call("thread/start", **place, approvalPolicy="never")["thread"]["id"]
            yield turn

    def trust(self):
        """Record what a user's yes to the project, and to its hooks in /hooks, does."""
        self.configure(f'[projects."{self.box.root}"]\ntrust_level = "trusted"')
        with self._app_server() as (_, call, _):
            hooks = call("hooks/list", cwds=[str(self.box.root)])["data"][0]["hooks"]
        for hook in hooks:
            own, _, folder = hook["currentHash"].partition("/")
            self.configure(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{own}"')
            if folder:  # A plug-in is trusted with all of its files.
                self.configure(f'trusted_content_hash = "{folder}"')

    @contextmanager
    def _app_server(self):
        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        def call(method, **params):
            send(id=method, method=method, params=params)
            return next(reply for reply in messages if reply.get("id") == method)["result"]

        with self.spawn("app-server") as process:
            messages = map(json.loads, process.stdout)
            watchdog = threading.Timer(600, process.terminate)
            watchdog.start()
            try:
                about = {"name": "tests", "version": "1"}
                call("initialize", clientInfo=about, capabilities={"experimentalApi": True})
                yield send, call, messages
                process.communicate("", timeout=60)
            finally:
                watchdog.cancel()
                process.terminate()

    @property
    def requests(self):
        return [seen.body for seen in self.server.seen if seen.path == "/v1/responses"]

    def heard(self, number=-1):
        """All the text of a request."""
        return json.dumps(self.requests[number], ensure_ascii=False)

    def _answer(self, seen):
        # A command yields after some seconds. A model then polls it, and so does this one.
        output = str(seen.body["input"][-1].get("output", ""))
        running = re.search(r"^Process running with session ID (\d+)", output, re.MULTILINE)
        prompts = [item for item in seen.body["input"] if item.get("role") == "user"]
        items = self.subagent_items if SUBTASK in json.dumps(prompts) else self.items
        if running and self.polls:
            item = tool("write_stdin", session_id=int(running[1]), chars="")
        else:
            item = items.pop(0) if items else say("The script has ended.")
        item = item() if callable(item) else item
        if isinstance(item, Answer):
            return item
        name = f"n{next(self._numbers)}"
        item = item | {"call_id": name} if item["type"] == "function_call" else item
        events = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": name, "usage": USAGE}},
        ]
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return Answer(body.encode(), headers={"Content-Type": "text/event-stream"})
