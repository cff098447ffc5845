"""The real OpenCode 2 and 1 against the mock API."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support import strict
from tests.support.agent_rig import (
    KEY,
    MODELS,
    PATIENCE,
    SUMMARY,
    AgentRig,
    conversation,
    reply,
    text,
    thinking,
    tool,
    write,
)
from tests.support.builder import filler

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
READS = 16
RULE = "Never change the public API."
TASK = f"Read the parts. {RULE}"
# For each API, the package that speaks it and the path that it is served under.
_APIS = {
    "responses": ("@ai-sdk/openai", "/v1"),
    "messages": ("@ai-sdk/anthropic", "/v1"),
    "chat": ("@ai-sdk/openai-compatible", "/v1"),
    "gemini": ("@ai-sdk/google", "/v1beta"),
}


def model_on(api):
    return f"{api}/{MODELS[api]}"


class OpenCodeRig(AgentRig):
    """`settings` go into its opencode.json. There is a provider for each API, and a session starts on `api`."""

    program, ready = "opencode2", r"ctrl\+p"
    table, path_argument = "session_v2", "path"

    def __init__(self, root, settings=None, window=200_000, api="responses"):
        self.window, self.api = window, api
        super().__init__(root, settings)

    def configure(self, settings):
        self.store = self.home / ".local/share/opencode/opencode.db"
        self.config = self.home / ".config/opencode"
        model = {"reasoning": True, "tool_call": True, "limit": {"context": self.window, "output": 32_000}}
        model |= {"cost": {"input": 5, "output": 25}, "modalities": {"input": ["text", "image"], "output": ["text"]}}
        providers = {}
        for api, (package, path) in _APIS.items():
            own = {"interleaved": {"field": "reasoning_content"}} if api == "chat" else {}
            options = {"baseURL": self.url + path, "apiKey": KEY}
            providers[api] = {"npm": package, "models": {MODELS[api]: model | own}, "options": options}
        config = {"model": model_on(self.api), "provider": providers, "enabled_providers": list(providers)}
        config |= {"permission": "allow", "autoupdate": False, "share": "disabled", "snapshot": False}
        write(self.config / "opencode.json", config | (settings or {}))
        # OpenCode installs its plugin package here at start, unless it seems to be there already.
        (self.config / "node_modules").mkdir(exist_ok=True)
        write(self.config / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
        return {f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "LSP_DOWNLOAD", "CLAUDE_CODE")}

    def classify(self, body):
        if "<template>" in json.dumps(conversation(body)[-2:]):
            return "summary"
        return "main" if body.get("tools") else "side"

    def respond(self, kind, body):
        if kind == "summary":  # one without a heading of the template is refused
            return reply(text(f"## Objective\n{SUMMARY}"))
        answer = super().respond(kind, body)
        for block in answer.get("blocks", ()):
            if block["type"] == "thinking" and body.get("model") == MODELS["messages"]:
                block["secret"] = strict.signature(body)
        return answer

    def script_reads(self, count, lines=250, name="part"):
        for number in range(count):
            (self.cwd / f"{name}{number}.py").write_text(filler(lines, f"{name}{number}"))
            read = tool("read", **{self.path_argument: f"{name}{number}.py"})
            self.script(reply(thinking(f"Step {number}."), read, cached=100))
        self.script(reply(thinking("Done."), text(f"All {name}s read.")))

    def faults(self):
        """Returns why a real provider would have refused any of the agent's requests so far."""
        sent = (request for request in self.requests if request["kind"] == "main")
        return [fault for request in sent for fault in strict.faults(request["api"], request["body"])]

    def shell(self, command, body):
        return tool("shell", command=command)

    def turn(self, prompt, session, extra):
        return ["run", "--standalone", *(["--session", session] if session else []), *extra, *prompt.split()]

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.store)) as database:
            return database.execute(query, values).fetchall()

    def latest(self):
        return self.rows(f"select id from {self.table} where parent_id is null order by time_updated desc")[0][0]

    @contextmanager
    def service(self):
        """Stops the background service that a client started in this HOME."""
        try:
            yield
        finally:
            self.run("service", "stop")


class OpenCode1Rig(OpenCodeRig):
    """Both versions claim the command `opencode`, so this one is installed in a folder beside the other clients."""

    program, table, path_argument = "opencode", "session", "filePath"

    def configure(self, settings):
        beside = self.programs.parents[2] / "opencode1/node_modules/.bin"
        self.second = self.programs / "opencode2"
        self.programs = Path(os.environ.get("CTXVET_TEST_OPENCODE1") or beside)
        variables = {"PATH": f"{self.programs}:/usr/bin:/bin", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        return super().configure(settings) | variables

    def run_second_version(self, *arguments):
        command = [*self.command()[:-1], self.second, *arguments]
        subprocess.run(
            command, cwd=self.cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, check=True
        )

    def classify(self, body):
        if body.get("tools"):
            return "main"
        return "side" if "title generator" in json.dumps(body) else "summary"

    def shell(self, command, body):
        return tool("bash", command=command, description="Run it")

    def turn(self, prompt, session, extra):
        return [word for word in super().turn(prompt, session, extra) if word != "--standalone"]


def sent_texts(body):
    """The text of each block of a request's messages, in order."""
    texts = []
    for item in body["input"]:
        content = next((item[key] for key in ("arguments", "output", "summary", "content") if key in item), "")
        if isinstance(content, str):
            texts.append(content)
        elif "role" in item:
            texts += [part.get("text", "") for part in content]
        else:
            texts.append("\n".join(part["text"] for part in content if "text" in part))
    return texts
