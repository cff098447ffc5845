"""The real OpenCode 2 against the mock API."""

import json
import sqlite3
from contextlib import closing, contextmanager

from tests.support.agent_rig import KEY, SUMMARY, AgentRig, reply, text, tool, write

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class OpenCodeRig(AgentRig):
    """`settings` go into its opencode.json."""

    program, ready = "opencode2", r"ctrl\+p"

    def __init__(self, root, settings=None, window=200_000):
        self.window = window
        super().__init__(root, settings)

    def configure(self, settings):
        self.store = self.home / ".local/share/opencode/opencode.db"
        self.config = self.home / ".config/opencode"
        model = {"reasoning": True, "tool_call": True, "limit": {"context": self.window, "output": 32_000}}
        options = {"baseURL": f"{self.url}/v1", "apiKey": KEY}
        provider = {
            "npm": "@ai-sdk/openai",
            "models": dict.fromkeys(("gpt-5-mock", "gpt-5-other"), model),
            "options": options,
        }
        config = {"model": "mock/gpt-5-mock", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
        config |= {"permission": "allow", "autoupdate": False, "share": "disabled", "snapshot": False}
        write(self.config / "opencode.json", config | (settings or {}))
        # OpenCode installs its plugin package here at start, unless it seems to be there already.
        (self.config / "node_modules").mkdir(exist_ok=True)
        write(self.config / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
        return {f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "LSP_DOWNLOAD", "CLAUDE_CODE")}

    def classify(self, body):
        if "<template>" in json.dumps(body["input"][-2:]):
            return "summary"
        return "main" if body.get("tools") else "side"

    def respond(self, kind, body):
        if kind == "summary":  # one without a heading of the template is refused
            return reply(text(f"## Objective\n{SUMMARY}"))
        return super().respond(kind, body)

    def shell(self, command, body):
        return tool("shell", command=command)

    def turn(self, prompt, session, extra):
        return ["run", "--standalone", *(["--session", session] if session else []), *extra, *prompt.split()]

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.store)) as database:
            return database.execute(query, values).fetchall()

    def latest(self):
        return self.rows("select id from session_v2 where parent_id is null order by time_updated desc")[0][0]

    @contextmanager
    def service(self):
        """Stops the background service that a client started in this HOME."""
        try:
            yield
        finally:
            self.run("service", "stop")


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
