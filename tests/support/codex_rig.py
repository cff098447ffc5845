"""The real Codex against the mock API."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

from tests.support.agent_rig import KEY, SUMMARY, AgentRig, reply, tool, write
from tests.support.provider_streams import fresh
from tests.support.tmux import wait_until


def javascript(source):
    """A call in code mode."""
    return {"type": "custom_tool_call", "id": fresh("ctc"), "call_id": fresh("call"), "name": "exec", "input": source}


def sent_texts(body):
    """The text of each block of a request, in order."""
    texts = [body["instructions"]] if body.get("instructions") else []
    for item in body["input"]:
        if item["type"] == "message":
            texts += [part["text"] for part in item["content"]]
        elif item["type"] == "additional_tools":
            texts.append(json.dumps(item["tools"], ensure_ascii=False, separators=(",", ":")))
        elif item["type"] == "configuration_update":
            continue
        else:
            content = next((item[key] for key in ("input", "arguments", "output", "summary") if key in item), "")
            texts.append(content if isinstance(content, str) else "\n".join(part["text"] for part in content))
    return texts


class CodexRig(AgentRig):
    """`settings` is TOML. With `built_in`, the provider is Codex's own, whose summaries are encrypted."""

    program, ready = "codex", "Ask Codex"

    def __init__(self, root, settings="", built_in=False):
        self.built_in = built_in
        super().__init__(root, settings)

    def configure(self, settings):
        self.store = self.home / ".codex"
        mock = f'{{ name = "mock", base_url = "{self.url}/v1", env_key = "CODEX_API_KEY", wire_api = "responses" }}'
        custom = f'model_provider = "mock"\nmodel_providers.mock = {mock}'
        lines = [
            f'openai_base_url = "{self.url}/v1"' if self.built_in else custom,
            "" if "approval_policy" in settings else 'approval_policy = "never"',
            'sandbox_mode = "danger-full-access"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "features.plugins = false",
            "features.daemon_auto_start = false",
            f'projects."{self.cwd}".trust_level = "trusted"',
            settings,
        ]
        write(self.store / "config.toml", "\n".join(lines) + "\n")
        write(self.store / "auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
        return {"CODEX_HOME": str(self.store), "CODEX_API_KEY": KEY}

    def classify(self, body):
        if "format" in (body.get("text") or {}):  # the thread's title, which also calls itself a turn
            return "side"
        about = json.loads(body.get("client_metadata", {}).get("x-codex-turn-metadata", "{}"))
        return {"turn": "main", "compaction": "summary"}.get(about.get("request_kind", "turn"), "side")

    def respond(self, kind, body):
        if body["input"][-1].get("type") == "compaction_trigger":
            return reply({"type": "compaction", "id": fresh("cmp"), "encrypted_content": SUMMARY})
        return super().respond(kind, body)

    def shell(self, command, body):
        if any(offered.get("name") == "exec_command" for offered in body.get("tools") or []):
            return tool("exec_command", cmd=command, login=False)
        return javascript(f"text((await tools.exec_command({json.dumps({'cmd': command, 'login': False})})).output)")

    def turn(self, prompt, session, extra):
        return ["exec", "--skip-git-repo-check", *extra, *(["resume", session] if session else []), prompt]

    def newest(self):
        return max(self.store.glob("sessions/**/rollout-*.jsonl"), key=lambda path: path.stat().st_mtime_ns)

    def latest(self):
        with self.newest().open("rb") as file:
            return json.loads(file.readline())["payload"]["id"]

    @contextmanager
    def app_server(self):
        """Yields a function that calls one method of the server that Codex's own apps use."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(self.command("app-server"), cwd=self.cwd, text=True, **pipes) as server:

            def call(method, **params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                answer = next(found for found in map(json.loads, server.stdout) if found.get("id") == method)
                assert "result" in answer, answer
                return answer["result"]

            call("initialize", clientInfo={"name": "test", "version": "1"})
            yield call

    @contextmanager
    def daemon(self):
        """Runs the server that the app attaches to. The app's own start would first copy 400 MB."""
        command = self.command("app-server", "--listen", "unix://")
        with subprocess.Popen(command, cwd=self.cwd, stderr=subprocess.DEVNULL, start_new_session=True) as server:
            try:
                wait_until((self.store / "app-server-control/app-server-control.sock").exists)
                yield
            finally:
                os.killpg(server.pid, signal.SIGKILL)

    def trust_hooks(self):
        with self.app_server() as call:
            hooks = call("hooks/list", cwds=[str(self.cwd)])["data"][0]["hooks"]
        with (self.store / "config.toml").open("a") as file:
            file.writelines(f'hooks.state."{one["key"]}".trusted_hash = "{one["currentHash"]}"\n' for one in hooks)
