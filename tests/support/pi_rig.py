"""The real pi against the mock API."""

import json
from itertools import pairwise

from tests.support import strict
from tests.support.agent_rig import KEY, MODELS, AgentRig, error, tool, write

MODEL = MODELS["responses"]
_MID_CONVERSATION = ("supportsMidConvoSystemMessages", "supportsMidConvoToolChanges")
# For each API, pi's name for it and the path that it is served under.
_APIS = {
    "responses": ("openai-responses", "/v1"),
    "messages": ("anthropic-messages", ""),
    "chat": ("openai-completions", "/v1"),
    "gemini": ("google-generative-ai", "/v1beta"),
}


def sent_texts(body):
    """The text of each block of a request, in order, less the system prompt."""
    texts = []
    for item in body["input"]:
        if item.get("role") in ("system", "developer"):
            continue
        content = next(item[key] for key in ("arguments", "output", "summary", "content") if key in item)
        if item.get("role") and not isinstance(content, str):
            texts += [part["text"] for part in content]
        else:
            texts.append(content if isinstance(content, str) else "\n\n".join(part["text"] for part in content))
    return texts


def assert_sends(body, texts):
    """pi wraps a summary in a sentence and tags, and a checkpoint shares that wrapper with what follows it."""
    expected = list(texts)
    for sent in sent_texts(body):
        if sent.endswith("</summary>"):
            inside = sent.partition("<summary>\n")[2].removesuffix("</summary>")
            joined = expected.pop(0)
            while expected and len(joined) < len(inside) - 1:
                joined += f"\n\n{expected.pop(0)}"
            assert inside in (joined, f"{joined}\n")
        elif sent != "No result provided":  # for a call that was never answered
            assert sent == (shown := expected.pop(0)), (sent[:200], sent[-200:], shown[:200], shown[-200:])
    assert not expected


class PiRig(AgentRig):
    """`settings` go into pi's settings.json. There is a provider for each API, and a session starts on `api`."""

    program = "pi"

    def __init__(self, root, settings=None, window=200_000, api="responses"):
        self.window, self.api, self.ready, self.strict = window, api, MODELS[api], True
        self._led_to = {}  # by the id of each reasoning item, that of the item which followed it
        super().__init__(root, settings)

    def configure(self, settings):
        self.folder = self.home / ".pi/agent"
        self.store = self.folder / "sessions" / f"--{str(self.cwd)[1:].replace('/', '-')}--"
        model = {"reasoning": True, "contextWindow": self.window, "maxTokens": 8000}
        model["compat"] = dict.fromkeys(_MID_CONVERSATION, self.api == "messages")
        providers = {
            name: {"baseUrl": self.url + path, "api": api, "apiKey": KEY, "models": [model | {"id": MODELS[name]}]}
            for name, (api, path) in _APIS.items()
        }
        write(self.folder / "models.json", {"providers": providers})
        chosen = {"defaultProvider": self.api, "defaultModel": MODELS[self.api]}
        write(self.folder / "settings.json", chosen | (settings or {}))
        return {"PI_OFFLINE": "1"}

    def classify(self, body):
        return "main" if body.get("tools") else "summary"

    def answer(self, api, body):
        """A request that a real provider would refuse is refused."""
        options = {"led_to": self._led_to} if api == "responses" else {}
        for before, item in pairwise(body.get("input", ())):
            if before.get("type") == "reasoning" and item.get("id"):
                self._led_to.setdefault(before["id"], item["id"])
        if self.strict and (faults := strict.faults(api, body, **options)):
            self.queue.insert(0, error(400, "; ".join(faults)))
        for block in self.queue[0].get("blocks", ()) if self.queue and api == "messages" else ():
            block["secret"] = strict.signature(body)
        return super().answer(api, body)

    def shell(self, command, body):
        return tool("bash", command=command)

    def turn(self, prompt, session, extra):
        return [*(["--session", session] if session else []), *extra, "-p", prompt]

    def newest(self):
        return max(self.store.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)

    def install(self, file):
        """Copies a session from elsewhere into this project."""
        head, _, rest = file.read_text("utf-8").partition("\n")
        header = json.loads(head) | {"cwd": str(self.cwd)}
        path = self.store / f"2026-03-01T10-00-00-000Z_{header['id']}.jsonl"
        write(path, f"{json.dumps(header)}\n{rest}")
        return path
