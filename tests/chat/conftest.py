"""Loopback stand-ins for Telegram and Slack, which keep the services' limits and errors."""

import asyncio
import itertools
import json
import threading
import time
from contextlib import suppress

import pytest
from aiohttp import WSMsgType, web

from support.box import wait_until

OWNER, STRANGER = "1001", "2002"


class Server:
    """`sent` holds each message as its `text`, `buttons`, `place` and request `body`.

    `edits` are the texts of edits, and `refused` the requests that broke a limit. `throttle` is
    how many writes to answer with 429; a write during the wait that it asks for is refused.
    """

    def __init__(self):
        self.sent, self.edits, self.refused = [], [], []
        self.throttle, self._not_before, self._read = 0, 0.0, 0
        self.ids, self.listening = itertools.count(1), threading.Event()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        app = web.Application()
        app.add_routes(self.routes())
        self.runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        self.do(self.runner.setup())
        self.do(web.TCPSite(self.runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def close(self):
        self.do(self.runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)

    def throttled(self, body):
        if time.monotonic() < self._not_before:
            self.refused.append(body)
        elif self.throttle:
            self.throttle, self._not_before = self.throttle - 1, time.monotonic() + 1
        return time.monotonic() < self._not_before

    def expect(self, words):
        """The next message that holds these words."""

        def found():
            return [n for n, m in enumerate(self.sent) if n >= self._read and words in m["text"]]

        try:
            wait_until(found, 40)
        except AssertionError:
            pytest.fail(f"{words!r} is not in {[message['text'] for message in self.sent]}")
        self._read = found()[0] + 1
        return self.sent[self._read - 1]


class Telegram(Server):
    name = "telegram"

    def __init__(self):
        self.tokens = {"TELEGRAM_BOT_TOKEN": "777:dummy-Telegram-token"}
        self.updates, self.answered, self.faults = [], [], []
        super().__init__()

    def routes(self):
        return [web.post("/bot{token}/{method}", self.handle)]

    def error(self, code, description, **more):
        body = {"ok": False, "error_code": code, "description": description, **more}
        return web.json_response(body, status=code)

    async def handle(self, request):
        body, method = dict(await request.post()), request.match_info["method"]
        if request.match_info["token"] != self.tokens["TELEGRAM_BOT_TOKEN"]:
            return self.error(401, "Unauthorized")
        if method == "getMe":
            result = {"id": 777, "is_bot": True, "first_name": "mdos", "username": "mdos_bot"}
        elif method == "getUpdates":
            self.listening.set()
            while self.updates and self.updates[0]["update_id"] < int(body.get("offset", 0)):
                self.updates.pop(0)
            deadline = time.monotonic() + float(body["timeout"])
            while not self.updates and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            if self.faults and (code := self.faults.pop(0)):
                return self.error(code, "Conflict" if code == 409 else "Bad Gateway")
            result = list(self.updates)
        elif method == "answerCallbackQuery":
            result = not self.answered.append(body["callback_query_id"])
        elif self.throttled(body):
            return self.error(429, "Too Many Requests", parameters={"retry_after": 1})
        else:
            (row,) = json.loads(body.get("reply_markup", "{}")).get("inline_keyboard", [[]])
            buttons = {button["text"]: button["callback_data"] for button in row}
            text, too_big = body["text"], any(len(v.encode()) > 64 for v in buttons.values())
            if too_big or not text.strip() or len(text.encode("utf-16-le")) > 2 * 4096:
                self.refused.append(body)
                return self.error(400, "Bad Request: message is too long")
            if method == "sendMessage":
                place = body["chat_id"]
                self.sent.append({"text": text, "buttons": buttons, "place": place, "body": body})
            else:
                self.edits.append(text)
            result = self.message(text, "777")
        return web.json_response({"ok": True, "result": result})

    def message(self, text, user=OWNER, **more):
        sender = {"id": int(user), "is_bot": False, "first_name": "Test"}
        known = {"from": sender, "chat": {"id": 5, "type": "private"}, "text": text}
        return {"message_id": next(self.ids), "date": int(time.time()), **known, **more}

    def push(self, **update):
        self.updates.append({"update_id": next(self.ids), **update})

    def say(self, text, user=OWNER, **more):
        self.push(message=self.message(text, user, **more))

    def press(self, value, user=OWNER):
        known = {"from": self.message("", user)["from"], "message": self.message("?", "777")}
        self.push(callback_query={"id": "q", "chat_instance": "c", "data": value, **known})

    def say_what_is_not_heard(self, text):
        self.push(edited_message=self.message(text))
        self.say(text, **{"from": {"id": int(OWNER), "is_bot": True, "first_name": "Bot"}})
        self.say(text, forward_origin={"type": "hidden_user", "date": 1, "sender_user_name": "X"})
        self.say(text, chat={"id": -9, "type": "group"})
        self.say(f"/{text}@other_bot", chat={"id": -9, "type": "group"})


class Slack(Server):
    name = "slack"

    def __init__(self):
        self.tokens = {"SLACK_BOT_TOKEN": "xoxb-dummy-bot-1", "SLACK_APP_TOKEN": "xapp-dummy-app-1"}
        self.sockets, self.unacknowledged, self.hung_up = [], set(), threading.Event()
        super().__init__()

    def routes(self):
        return [web.post("/{method}", self.handle), web.get("/link", self.link)]

    async def handle(self, request):
        method = request.match_info["method"]
        token = self.tokens["SLACK_APP_TOKEN" if method.startswith("apps.") else "SLACK_BOT_TOKEN"]
        if request.headers.get("Authorization") != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if not method.startswith("chat."):
            link = f"{self.url.replace('http', 'ws')}/link?ticket={next(self.ids)}"
            return web.json_response({"ok": True, "user_id": "UBOT", "url": link})
        body = await request.json()
        if self.throttled(body):
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": "1"})
        shown, *rows = body["blocks"]
        text = shown["elements"][0]["elements"][0]["text"]
        if not 0 < len(text) <= 3000 or len(body["text"]) > 4000:
            self.refused.append(body)
            return web.json_response({"ok": False, "error": "msg_too_long"})
        if method == "chat.postMessage":
            buttons = {b["text"]["text"]: b["value"] for row in rows for b in row["elements"]}
            place = (body["channel"], body.get("thread_ts"))
            self.sent.append({"text": text, "buttons": buttons, "place": place, "body": body})
        else:
            self.edits.append(text)
        return web.json_response({"ok": True, "ts": f"{next(self.ids)}.0"})

    async def link(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        self.listening.set()
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    self.unacknowledged.discard(frame.json()["envelope_id"])
        finally:
            self.hung_up.set()
        return socket

    def push(self, kind, payload, **more):
        self.unacknowledged.add(envelope := f"e{next(self.ids)}")
        frame = {"type": kind, "envelope_id": envelope, "payload": payload, **more}
        self.do(self.sockets[-1].send_json(frame))
        return payload

    def say(self, text, user=OWNER, **more):
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        event = {"type": "message", "channel_type": "im", "channel": "D1", "user": user}
        event |= {"text": more.pop("raw", text), "ts": f"{next(self.ids)}.0", **more}
        return self.push("events_api", {"type": "event_callback", "event": event})

    def press(self, value, user=OWNER):
        action = {"type": "button", "value": value, "action_ts": f"{next(self.ids)}.0"}
        known = {"user": {"id": user}, "channel": {"id": "D1"}, "message": {"ts": "1.0"}}
        self.push("interactive", {"type": "block_actions", "actions": [action], **known})

    def say_what_is_not_heard(self, text):
        self.say(text, subtype="message_changed")
        self.say(text, type="app_mention", edited={"user": OWNER, "ts": "2.0"})
        self.say(text, bot_id="B1")
        self.say(text, channel_type="channel", channel="C1")


class Bot:
    """`mdos chat`, pointed at a server."""

    def __init__(self, box, server):
        self.box, self.server, self.process = box, server, None
        self.words = ["chat", server.name, f"--api-url={server.url}"]
        box.env |= server.tokens

    def start(self, flags=(f"--allow={OWNER}",)):
        self.server.listening.clear()
        self.process = self.box.spawn(*self.words, *flags)
        wait_until(lambda: self.server.listening.is_set() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.communicate()
        return self.server

    def stop(self):
        """All that it printed."""
        process, self.process = self.process, None
        process.terminate()
        try:
            printed = "".join(process.communicate(timeout=60))
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        assert "Traceback" not in printed and "internal error" not in printed, printed
        assert not any(token in printed for token in self.server.tokens.values())
        return printed


@pytest.fixture(params=["telegram", "slack"])
def bot(request, box, model):
    server = {"telegram": Telegram, "slack": Slack}[request.param]()
    bot = Bot(box, server)
    try:
        yield bot
        if bot.process:
            bot.stop()
    finally:
        server.close()
    assert server.refused == []
