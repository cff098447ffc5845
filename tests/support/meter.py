"""The mock API with a prompt cache and a bill.

A request is read from the cache up to the end of the longest earlier request, or of the system prompt, that it repeats
block for block. The rest is written. The bill is in plain input tokens, with the multipliers of the five-minute cache.
"""

import hashlib
import json

from tests.support.rig import Rig, text

READ, WRITE, OUTPUT = 0.1, 1.25, 5
CHARACTERS_PER_TOKEN = 3.6


def without_cache_marks(value):
    if isinstance(value, dict):
        return {key: without_cache_marks(item) for key, item in value.items() if key != "cache_control"}
    return [without_cache_marks(item) for item in value] if isinstance(value, list) else value


def parts(body):
    """The tools and the system prompt as one part, then each block of each message."""
    system = [block for block in body.get("system", []) if "billing-header" not in block["text"]]
    yield [body["model"], body.get("tools", []), system]
    for message in body["messages"]:
        content = message["content"]
        for block in [text(content)] if isinstance(content, str) else content:
            yield [message["role"], block]


def prefixes(body):
    """A digest and the tokens of the request up to the end of each part."""
    digest, characters = hashlib.sha256(), 0
    for part in parts(body):
        encoded = json.dumps(without_cache_marks(part), sort_keys=True)
        digest.update(encoded.encode())
        characters += len(encoded)
        yield digest.hexdigest(), int(characters / CHARACTERS_PER_TOKEN)


class MeteredRig(Rig):
    """Summary requests are billed like any other. Nothing expires."""

    def __init__(self, root):
        super().__init__(root)
        self.cached, self.calls = set(), []

    def bill(self, read=READ):
        return sum(read * call["read"] + WRITE * call["written"] + OUTPUT * call["output"] for call in self.calls)

    def respond(self, kind, body):
        answer = super().respond(kind, body)
        if kind == "side":
            return answer
        ends = list(prefixes(body))
        read, total = max((tokens for digest, tokens in ends if digest in self.cached), default=0), ends[-1][1]
        self.cached |= {ends[0][0], ends[-1][0]}
        output = int(len(json.dumps(answer["content"])) / CHARACTERS_PER_TOKEN)
        self.calls.append({"kind": kind, "input": total, "read": read, "written": total - read, "output": output})
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": total - read}
        return answer | {"usage": usage | {"input_tokens": 0, "output_tokens": output}}
