"""The real Claude Code client against a scripted mock of the Messages API.

The client gets a scratch HOME, a dummy key and no inherited environment, and is started only where
loopback is the only network. The mock alone needs neither.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.tmux import Window

KEY = "dummy-key-00000000000000000000"
SUMMARY = "<analysis>MOCK-ANALYSIS</analysis>\n<summary>MOCK-SUMMARY</summary>"


def text(s):
    return {"type": "text", "text": s}


def thinking(s, signature="bW9jay1zaWduYXR1cmU="):
    return {"type": "thinking", "thinking": s, "signature": signature}


def tool(name, /, **tool_input):
    return {"type": "tool_use", "id": "toolu_" + uuid.uuid4().hex[:24], "name": name, "input": tool_input}


def reply(*blocks, tokens=None, **usage):
    """One API response. `tokens` is input_tokens, by default the request's size; other usage fields go by name."""
    given = {} if tokens is None else {"input_tokens": tokens}
    return {"content": list(blocks), "usage": given | usage}


def size_of(value):
    """Tokens, as the mock counts them."""
    return len(json.dumps(value, ensure_ascii=False)) // 4


def request_size(body):
    tools = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
    return size_of([body.get("system"), tools, body.get("messages")])


def full_usage(given, body):
    """Usage in the real API's shape: the totals, and the same again as the one entry of `iterations`."""
    counts = {"input_tokens": request_size(body), "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    counts = {name: given.get(name, count) for name, count in (counts | {"output_tokens": 10}).items()}
    return counts | {"iterations": [counts | {"type": "message"}], "service_tier": "standard"} | given


def error(status, message, kind="invalid_request_error"):
    return {"status": status, "error": {"type": kind, "message": message}}


def classify(path, body):
    """Name a request: count, summary (compaction), side (no tools: titles...) or main."""
    if "count_tokens" in path:
        return "count"
    if "<summary> block" in json.dumps(body.get("messages", [])[-2:]):
        return "summary"
    return "main" if body.get("tools") else "side"


def sse_events(message):
    yield (
        "message_start",
        {
            "message": {
                **message,
                "content": [],
                "stop_reason": None,
                "usage": {**message["usage"], "output_tokens": 1, "iterations": None},
            }
        },
    )
    for index, block in enumerate(message["content"]):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = text(""), [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "thinking":
            start = thinking("", "")
            deltas = [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        elif block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield "content_block_start", {"index": index, "content_block": start}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield (
        "message_delta",
        {"delta": {"stop_reason": message["stop_reason"], "stop_sequence": None}, "usage": message["usage"]},
    )
    yield "message_stop", {}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def send(self, status, payload, content_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("request-id", "req_" + uuid.uuid4().hex[:24])
        self.end_headers()
        self.wfile.write(payload.encode())

    def do_GET(self):
        self.send(404, "{}")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.startswith("/v1/messages"):
            return self.send(404, "{}")
        rig, kind = self.server.rig, classify(self.path, body)
        rig.requests.append({"kind": kind, "path": self.path, "beta": self.headers.get("anthropic-beta"), "body": body})
        if kind == "count":
            return self.send(200, json.dumps({"input_tokens": request_size(body)}))
        answer = rig.respond(kind, body)
        if "error" in answer:
            return self.send(answer["status"], json.dumps({"type": "error", "error": answer["error"]}))
        calls = any(block["type"] == "tool_use" for block in answer["content"])
        message = {
            "id": "msg_" + uuid.uuid4().hex[:24],
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            **answer,
            "usage": full_usage(answer.get("usage", {}), body),
        }
        if not body.get("stream"):
            return self.send(200, json.dumps(message))
        return self.send(
            200,
            "".join(
                f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in sse_events(message)
            ),
            "text/event-stream",
        )


class Rig:
    """A mock server plus scratch home/, cfg/ and proj/ under `root`."""

    def __init__(self, root, env=None):
        self.root = Path(root).resolve()
        self.cfg, self.cwd = self.root / "cfg", self.root / "proj"
        self.sessions = self.cfg / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(self.cwd))
        for folder in (self.root / "home", self.root / "tmp", self.cwd, self.sessions):
            folder.mkdir(parents=True, exist_ok=True)
        self.requests, self.queue, self.summary = [], [], SUMMARY
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.rig = self
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        self.env = {
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "HOME": str(self.root / "home"),
            "TMPDIR": str(self.root / "tmp"),
            "CLAUDE_CONFIG_DIR": str(self.cfg),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            **(env or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.server.shutdown()
        self.server.server_close()

    def add_plugin(self, name, source):
        """Installs a plugin whose hooks enclose those of any other."""
        files = {
            f"skills/{name}/.claude-plugin/plugin.json": json.dumps({"name": name, "version": "1.0.0"}),
            f"skills/{name}/hooks/hooks.json": json.dumps({"modules": ["./register.js"]}),
            f"skills/{name}/hooks/register.js": f"export const register = (on) => {{ {source} }};",
        }
        settings = self.cfg / "settings.json"
        known = json.loads(settings.read_text()) if settings.exists() else {}
        files["settings.json"] = json.dumps(known | {"prependPlugins": [f"{name}@skills-dir"]})
        for path, content in files.items():
            (self.cfg / path).parent.mkdir(parents=True, exist_ok=True)
            (self.cfg / path).write_text(content)

    def script(self, *replies):
        """Queue replies for the coming `main` requests; an empty queue answers "ok"."""
        self.queue.extend(replies)

    def respond(self, kind, body):
        if kind == "summary":
            return reply(text(self.summary))
        return self.queue.pop(0) if kind == "main" and self.queue else reply(text("ok"))

    def command(self, *args, env=None):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("the client is run only in a loopback-only network namespace; see .ci/run")
        return [
            "/usr/bin/env",
            "-i",
            *(f"{k}={v}" for k, v in {**self.env, **(env or {})}.items()),
            os.environ["CTXVET_TEST_CLIENT"],
            *map(str, args),
        ]

    def run(self, *args, stdin="", env=None, timeout=120):
        return subprocess.run(
            self.command(*args, env=env),
            cwd=self.cwd,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def resume(self, transcript, prompt="PROBE", *args, env=None):
        """Resume a copy of `transcript`; return (requests sent, finished process)."""
        transcript = Path(transcript)
        found = re.search(rb'"sessionId": ?"([0-9a-f-]{36})"', transcript.read_bytes())
        session = found[1].decode() if found else str(uuid.uuid4())
        shutil.copyfile(transcript, self.sessions / f"{session}.jsonl")
        first = len(self.requests)
        done = self.run("-p", "--resume", session, *args, stdin=prompt, env=env)
        return self.requests[first:], done


class Terminal(Window):
    """The interactive client, past the first-run questions."""

    def __init__(self, rig, *args, env=None, mode="manual"):
        """Without a `mode`, the client chooses its own."""
        state = rig.cfg / ".claude.json"
        known = json.loads(state.read_text()) if state.exists() else {}
        project = known.setdefault("projects", {}).setdefault(str(rig.cwd), {})
        project["hasTrustDialogAccepted"] = True
        answers = {"hasCompletedOnboarding": True, "theme": "dark"}
        answers["customApiKeyResponses"] = {"approved": [KEY[-20:]], "rejected": []}
        state.write_text(json.dumps(known | answers))
        options = ("--permission-mode", mode) if mode else ()
        command = rig.command(*options, *args, env={"TERM": "xterm-256color", **(env or {})})
        super().__init__(rig, command, rows=60, ready="manual mode" if mode == "manual" else "❯")

    def say(self, words, settle=1.5):
        self.press("-l", words)
        time.sleep(0.5)
        self.press("Enter")
        time.sleep(settle)
