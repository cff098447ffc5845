"""A scripted mock of the providers' APIs, and what the rigs of Codex, pi and OpenCode share.

A client gets a scratch HOME, a dummy key and no inherited environment, and is started only where
loopback is the only network.
"""

import json
import os
import re
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.provider_streams import api_at, stream
from tests.support.tmux import PATIENCE, Window

KEY = "dummy-key-00000000000000000000"
SUMMARY = "MOCK-SUMMARY"
MODELS = {"responses": "gpt-5-mock", "messages": "claude-sonnet-4-5", "chat": "kimi-mock", "gemini": "gemini-3-mock"}


def text(words):
    return {"type": "text", "text": words}


def thinking(words, secret="bW9jay1zZWNyZXQ="):
    """Reasoning; `secret` is its encrypted content."""
    return {"type": "thinking", "text": words, "secret": secret}


def tool(name, /, **arguments):
    return {"type": "tool", "name": name, "arguments": arguments}


def shell(command):
    """A call of whichever tool this client runs commands with."""
    return {"type": "shell", "command": command}


def reply(*blocks, tokens=None, cached=0, output=10):
    """One API response. `tokens` is the whole input; by default, `AgentRig.count` of the request."""
    return {"blocks": list(blocks), "tokens": tokens, "cached": cached, "output": output}


def error(status, message, code="invalid_request_error"):
    return {"status": status, "error": {"code": code, "type": code, "message": message}}


def conversation(body):
    """The messages of a request, on any API."""
    return next(body[key] for key in ("input", "messages", "contents") if key in body)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def send(self, status, payload, content_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(payload.encode())))
        self.end_headers()
        self.wfile.write(payload.encode())

    def do_GET(self):
        # 426 makes a client fall back from WebSockets to HTTP at once.
        self.send(426 if self.headers.get("upgrade") else 404, "{}")

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if not (api := api_at(self.path)):
            self.send(404, "{}")
            return
        body = json.loads(raw)
        answer = self.server.rig.answer(api, body)
        if "error" in answer:
            self.send(answer["status"], json.dumps({"type": "error", "error": answer["error"]}))
        else:
            self.send(200, stream(api, answer, body.get("model", MODELS[api])), "text/event-stream")


class AgentRig:
    """A mock server, with a scratch `home` and project folder `cwd` under `root`. It speaks each API of `MODELS`.

    A client's rig supplies `program`, `ready`, and these methods: `configure(settings)` returns its variables,
    `classify(body)` names a request "main", "summary" or "side", `shell(command, body)` is the block that runs
    a command, and `turn(prompt, session, extra)` gives the arguments of one turn without a terminal.
    """

    program = ""
    ready = ""  # what the interactive client shows once it takes input

    def __init__(self, root, settings=None, env=None):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("a real client is started only where loopback is the only network")
        self.root = Path(root).resolve()
        self.home, self.cwd = self.root / "home", self.root / "proj"
        for folder in (self.home, self.root / "tmp", self.cwd):
            folder.mkdir(parents=True, exist_ok=True)
        self.requests, self.queue = [], []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.rig = self
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.programs = Path(os.environ["CTXVET_TEST_AGENTS"]).absolute()  # the clients, and the node that they need
        self.env = {"PATH": f"{self.programs}:/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(self.root / "tmp")}
        self.env |= self.configure(settings) | (env or {})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()

    def script(self, *replies):
        """Queue replies for the coming main requests; an empty queue answers "ok"."""
        self.queue.extend(replies)

    def answer(self, api, body):
        kind = self.classify(body)
        answer = self.respond(kind, body)
        if "blocks" in answer:
            blocks = [self.shell(b["command"], body) if b["type"] == "shell" else b for b in answer["blocks"]]
            answer = answer | {"blocks": blocks, "tokens": answer["tokens"] or self.count(body)}
        self.requests.append({"kind": kind, "api": api, "tokens": answer.get("tokens"), "body": body})
        return answer

    def respond(self, kind, body):
        if kind == "summary":
            return reply(text(SUMMARY))
        return self.queue.pop(0) if kind == "main" and self.queue else reply(text("ok"))

    def count(self, body):
        return len(json.dumps(body)) // 4

    def kinds(self):
        """Of the requests so far, less those for titles and the like."""
        return [request["kind"] for request in self.requests if request["kind"] != "side"]

    def last(self, kind="main"):
        return next(request for request in reversed(self.requests) if request["kind"] == kind)

    def command(self, *arguments, env=None):
        variables = (f"{name}={value}" for name, value in (self.env | (env or {})).items())
        return ["/usr/bin/env", "-i", *variables, str(self.programs / self.program), *map(str, arguments)]

    def run(self, *arguments, env=None, timeout=PATIENCE):
        command = self.command(*arguments, env=env)
        return subprocess.run(
            command, cwd=self.cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
        )

    def ask(self, prompt, session=None, *extra):
        """One turn, in a new session or the one of that id. Returns the requests that it sent."""
        first = len(self.requests)
        done = self.run(*self.turn(prompt, session, extra))
        assert done.returncode == 0, done.stdout + done.stderr
        return self.requests[first:]


class Terminal(Window):
    """The interactive client."""

    def __init__(self, rig, *arguments, env=None, ready=None):
        command = rig.command(*arguments, env={"TERM": "xterm-256color"} | (env or {}))
        super().__init__(rig, command, rows=50, ready=ready or rig.ready)

    def say(self, words):
        self.press("-l", words)
        self.wait_for(re.escape(words[-20:]))
        time.sleep(0.5)  # an Enter that follows at once is taken for part of a paste
        self.press("Enter")
