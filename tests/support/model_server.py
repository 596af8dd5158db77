"""A scripted Chat Completions server on loopback: the only fake in the tests."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.streams import chunks, events


def call(tool, /, **arguments):
    """A reply that calls one tool. Put several in a list to send them in one reply."""
    return {"name": tool, "arguments": json.dumps(arguments)}


def shell(command, **more):
    return call("shell", command=command, **more)


def write(path, content):
    return call("write", path=path, content=content)


def done(summary="Done.", **more):
    return call("done", summary=summary, **more)


def plan(*checks, steps=("Do it",)):
    claims = [{"claim": f"`{command}` holds", "command": command} for command in checks]
    return call("plan", steps=list(steps), checks=claims)


def review(task_met=True, criteria=(), objections=(), sure=True, **more):
    """A reviewer's reply. `criteria` are booleans; `objections` are (claim, probe) pairs."""
    return json.dumps(
        {
            "criteria": [{"why": "as read", "met": met} for met in criteria],
            "objections": [{"claim": claim, "probe": probe} for claim, probe in objections],
            "why": "as read",
            "task_met": task_met,
            "sure": sure,
            **more,
        }
    )


@dataclass
class Failure:
    """An HTTP error in place of a reply."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class Cut:
    """A reply that ends at the output limit."""

    reply: object


class ModelServer:
    """Answers the worker from `replies`, the reviewer from `reviews` and the examiner from `exams`.

    A reply is text, a call, a list of both, a Cut, a Failure, or a function from the request's
    body to one of those. When a list runs out, the reviewer is unreadable and the others say
    done. It streams when asked to, unless `streams` is false, and keeps the end of a
    stream back until the event `hold` is set.
    """

    def __init__(self):
        self.replies, self.reviews, self.requests, self.sizes = [], [], [], []
        self.exams = []
        self.usage = lambda body: {"prompt_tokens": 100, "completion_tokens": 10}
        self.streams, self.hold, self.lock = True, None, threading.Lock()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *replies, reviews=(), exams=()):
        self.replies, self.reviews, self.exams = list(replies), list(reviews), list(exams)

    def close(self):
        self.http.shutdown()
        self.http.server_close()

    @property
    def review_requests(self):
        return [body for body in self.requests if _is_review(body)]

    @property
    def work_requests(self):
        return [body for body in self.requests if not (_is_review(body) or _is_exam(body))]

    @property
    def exam_requests(self):
        return [body for body in self.requests if _is_exam(body)]

    def heard(self, index=-1):
        """All the text of one of the worker's requests."""
        body = self.work_requests[index]
        return "\n".join(str(message.get("content") or "") for message in body["messages"])

    def answer(self, raw):
        body = json.loads(raw)
        with self.lock:
            self.requests.append(body)
            self.sizes.append(len(raw))
            number = len(self.requests)
            queue, default = (self.reviews, "?") if _is_review(body) else (self.replies, done())
            queue = self.exams if _is_exam(body) else queue
            reply = queue.pop(0) if queue else default
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Failure):
            return reply.status, reply.headers, {"error": {"message": reply.message}}
        reply, finish = (reply.reply, "length") if isinstance(reply, Cut) else (reply, "stop")
        parts = reply if isinstance(reply, list) else [reply]
        words = [part for part in parts if isinstance(part, str)]
        message = {"role": "assistant", "content": "".join(words) if words else None}
        if not isinstance(reply, str):
            message["tool_calls"] = [
                {"id": f"call_{number}_{n}", "type": "function", "function": function}
                for n, function in enumerate(part for part in parts if part not in words)
            ]
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return 200, {}, {"choices": [choice], "usage": self.usage(body)}


def _is_review(body):
    return str(body["messages"][0]["content"]).startswith("You review")


def _is_exam(body):
    return str(body["messages"][0]["content"]).startswith("You write tests")


def _handler(server):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):  # Tests kill clients in the middle of a call.
                super().handle()

        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            found = self.path.endswith("/chat/completions")
            status, headers, body = server.answer(raw) if found else (404, {}, {})
            data = json.dumps(body).encode()
            if status == 200 and server.streams and json.loads(raw).get("stream"):
                data, headers = events(chunks(body)), {"Content-Type": "text/event-stream"}
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if server.hold and (end := data.rfind(b"data: {")) > 0:
                self.wfile.write(data[:end])
                server.hold.wait(120)
                data = data[end:]
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    return Handler
