"""The real Claude Code, with an empty home and a scripted Messages provider on loopback."""

import json
import subprocess
import threading
from contextlib import contextmanager
from itertools import count

from support.http_server import Answer, HttpServer

MODEL = "claude-sonnet-4-6"
USAGE = {
    "input_tokens": 600,
    "cache_read_input_tokens": 400,
    "cache_creation_input_tokens": 0,
    "output_tokens": 50,
}
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}
MESSAGES = "/v1/messages?beta=true"
STREAM = ("--print", "--output-format=stream-json", "--verbose", "--include-hook-events")
ALLOWED = ("--permission-mode=acceptEdits", "--allowedTools=Bash")
SUBTASK = "This is a subagent's task."


def tool(name, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def sh(command, **more):
    return tool("Bash", command=command, **more)


def say(text):
    return {"type": "text", "text": text}


class Claude:
    """Makes `program` the box's `claude`. The provider answers with the items of `script`."""

    def __init__(self, program, box, scratch):
        self.box, self.server, self.items = box, HttpServer(), []
        self.subagent_items, self._numbers = [], count(1)
        self.server.routes[MESSAGES] = self._answer
        for name in ("bin", "home", "tmp"):
            (scratch / name).mkdir()
        (scratch / "bin/claude").symlink_to(program)
        self.bin, self.settings = scratch / "bin", scratch / "home/settings.json"
        # In its settings, and not among the box's variables, where mdos would take them as its own.
        provider = {"ANTHROPIC_BASE_URL": self.server.root, "ANTHROPIC_API_KEY": "dummy-for-tests"}
        self.settings.write_text(json.dumps({"model": MODEL, "env": provider | QUIET}))
        box.env |= QUIET | {
            "CLAUDE_CONFIG_DIR": str(self.settings.parent),
            "CLAUDE_CODE_TMPDIR": str(scratch / "tmp"),
            "PATH": f"{self.bin}:{box.env['PATH']}",
        }

    def script(self, *items):
        """An item is a reply's content block, an Answer, or a function that returns one."""
        self.items = list(items)

    def configure(self, **settings):
        """Set keys of the user's own settings."""
        self.settings.write_text(json.dumps(json.loads(self.settings.read_text()) | settings))

    def spawn(self, *arguments, cwd=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            ["claude", *arguments], cwd=cwd or self.box.root, env=self.box.env, text=True, **pipes
        )

    def cli(self, *arguments, stdin="", cwd=None):
        with self.spawn(*arguments, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=240)
            finally:
                process.terminate()
        assert process.returncode == 0, stdout + stderr
        return stdout

    def turn(self, *items, prompt="Do it.", flags=(), cwd=None):
        """One turn in which edits and commands are allowed. Returns every event that it printed."""
        self.script(*items)
        printed = self.cli(*STREAM, *ALLOWED, *flags, stdin=prompt, cwd=cwd)
        assert not self.items, printed
        return [json.loads(line) for line in printed.splitlines()]

    def work(self, *items, **options):
        """One turn. Returns the results of its tool calls, each with `content` and `is_error`."""
        told = [event for event in self.turn(*items, **options) if event["type"] == "user"]
        blocks = [block for event in told for block in event["message"]["content"]]
        return [block for block in blocks if block["type"] == "tool_result"]

    def spawn_agent(self, *items):
        """The item that starts a subagent in the background, which then gets these."""
        self.subagent_items = list(items)
        return tool("Agent", description="Help", prompt=SUBTASK, subagent_type="general-purpose")

    @contextmanager
    def session(self, *flags, cwd=None):
        """One process for many turns. It gives a function that plays items until they run out."""

        def turn(*items, prompt="Do it.", plan=None):
            self.script(*items)
            has_agent = bool(self.subagent_items)
            if plan is not None:
                mode = {"subtype": "set_permission_mode", "mode": "plan" if plan else "acceptEdits"}
                send(type="control_request", request_id=str(plan), request=mode)
            send(type="user", message={"role": "user", "content": prompt})
            printed = []
            for line in process.stdout:
                printed.append(line)
                if json.loads(line)["type"] == "result" and not self.items:
                    return "".join(printed)
                if json.loads(line)["type"] == "result" and not has_agent:
                    break
            raise AssertionError(f"{self.items} are left after {printed[-5:]}")

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        with self.spawn(
            *STREAM, *ALLOWED, "--input-format=stream-json", *flags, cwd=cwd
        ) as process:
            watchdog = threading.Timer(600, process.terminate)
            watchdog.start()
            try:
                yield turn
                process.communicate("")
            finally:
                watchdog.cancel()
                process.terminate()

    @property
    def requests(self):
        return [seen.body for seen in self.server.seen if seen.path == MESSAGES]

    def heard(self, number=-1):
        """All the text of a request."""
        return json.dumps(self.requests[number], ensure_ascii=False)

    def _answer(self, seen):
        is_subagent = SUBTASK in json.dumps(seen.body["messages"][0])
        items = self.subagent_items if is_subagent else self.items
        item = items.pop(0) if items else say("The script has ended.")
        item = item() if callable(item) else item
        if isinstance(item, Answer):
            return item
        name = f"n{next(self._numbers)}"
        if item["type"] == "tool_use":
            start, stop = item | {"id": f"toolu_{name}", "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(item["input"])}
        else:
            start, stop = say(""), "end_turn"
            delta = {"type": "text_delta", "text": item["text"]}
        message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": seen.body["model"], "usage": USAGE | {"output_tokens": 1}}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": USAGE},
            {"type": "message_stop"},
        ]
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return Answer(body.encode(), headers={"Content-Type": "text/event-stream"})
