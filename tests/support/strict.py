"""Says why a real provider would refuse a request, since a mock accepts anything.

The rules come from the providers' documentation, their chat templates and public bug reports. No real server was
asked. Some of a client's own requests break a rule too, so check the client alone first.
"""

import base64
import hashlib
import json
from itertools import pairwise

BOUND = "BOUND"
MOST_CACHE_MARKS = 4


def faults(api, body, **options):
    """Returns the faults of a request to "messages", "chat", "responses" or "gemini"; none if it would pass."""
    check = {"messages": _messages, "chat": _chat, "responses": _responses, "gemini": _gemini}[api]
    return list(check(body, **options))


def signature(body):
    """Returns a signature for thinking in the reply to `body`, which holds only while all before it is unchanged."""
    system = [block["text"] for block in _blocks(body.get("system")) if "billing-header" not in block["text"]]
    tools = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
    messages = [
        [message["role"], [block for block in _blocks(message["content"]) if block["type"] != "thinking"]]
        for message in body["messages"]
    ]
    prefix = json.dumps(_bare([system, tools, messages]), sort_keys=True)
    return BOUND + base64.b64encode(hashlib.sha256(prefix.encode()).digest()).decode()


def _bare(value):
    if isinstance(value, dict):
        return {key: _bare(inner) for key, inner in value.items() if key not in ("cache_control", "caller")}
    return [_bare(inner) for inner in value] if isinstance(value, list) else value


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _of_type(kind, message):
    return [block for block in _blocks(message["content"]) if block["type"] == kind]


def _messages(body):
    """Anthropic's Messages API. Only the signatures that `signature` made are checked."""
    messages = body["messages"]
    if messages[0]["role"] != "user":
        yield f"the first message is from the {messages[0]['role']}"
    if messages[-1]["role"] == "assistant":
        yield "the last message is from the assistant"
    if json.dumps(body).count('"cache_control": {') > MOST_CACHE_MARKS:
        yield f"more than {MOST_CACHE_MARKS} blocks have cache_control"
    calls = [block["id"] for message in messages for block in _of_type("tool_use", message)]
    if len(calls) != len(set(calls)):
        yield "two tool_use blocks have the same id"
    padded = [None, *messages, None]
    for index, message in enumerate(messages):
        before, after = padded[index], padded[index + 2]
        found = [*_placement(before, message, after), *_pairing(before, message), *_content(body, index)]
        yield from (f"message {index}: {fault}" for fault in found)


def _placement(before, message, after):
    if message["role"] == "system" and message["content"]:
        if not before or before["role"] == "assistant":
            yield "a system message does not follow a user's turn"
        if after and after["role"] == "user":
            yield "a system message comes before a user's turn"


def _pairing(before, message):
    calls = [block["id"] for block in _of_type("tool_use", before)] if before else []
    results = _of_type("tool_result", message)
    if sorted(calls) != sorted(result["tool_use_id"] for result in results):
        yield "its results are not those of the calls just before it"
    if _blocks(message["content"])[: len(results)] != results:
        yield "its results do not come first"
    served = {block["id"] for block in _of_type("server_tool_use", message)}
    for block in _blocks(message["content"]):
        if block["type"].endswith("_tool_result") and block["tool_use_id"] not in served:
            yield f"a {block['type']} has no server_tool_use"


def _content(body, index):
    message = body["messages"][index]
    content = _blocks(message["content"])
    if not content and message["role"] != "system":
        yield "no content"
    if content and content[-1]["type"] == "thinking":
        yield "it ends in thinking"
    for block in content:
        if block["type"] == "text" and not block["text"].strip():
            yield "empty text"
        elif block["type"] == "tool_use" and not isinstance(block["input"], dict):
            yield "a call's input is not an object"
        elif block["type"] == "tool_result":
            yield from _result(block, {tool["name"] for tool in body.get("tools", [])})
        elif block["type"] == "thinking" and not _signature_holds(block, body, index):
            yield "what came before its thinking has changed"


def _signature_holds(thinking, body, index):
    given = thinking.get("signature", "")
    return not given.startswith(BOUND) or given == signature(body | {"messages": body["messages"][:index]})


def _result(result, tools):
    content = result.get("content")
    if result.get("is_error") and not content:
        yield "an error result is empty"
    for part in content if isinstance(content, list) else []:
        if part["type"] == "text" and not part["text"].strip():
            yield "empty text in a result"
        if part["type"] == "tool_reference" and part["tool_name"] not in tools:
            yield f"a result refers to {part['tool_name']}, which is not among the tools"


def _chat(body, reasoning=True, alternating=True):
    """Chat Completions.

    Kimi and DeepSeek, when they think, want a reply with calls back with its `reasoning`. The templates of Mistral and
    Devstral want the user and the assistant `alternating`, calls and results aside.
    """
    previous, open_calls = "assistant", set()
    for index, message in enumerate(body["messages"]):
        role = message["role"]
        if role == "tool":
            if message["tool_call_id"] not in open_calls:
                yield f"message {index}: a result of no open call"
            open_calls.discard(message["tool_call_id"])
            continue
        if open_calls:
            yield f"message {index}: a call before it has no result"
        open_calls = {call["id"] for call in message.get("tool_calls") or ()}
        if open_calls and reasoning and not message.get("reasoning_content"):
            yield f"message {index}: tool calls without reasoning_content"
        if not open_calls and role in ("user", "assistant"):
            if alternating and role == previous:
                yield f"message {index}: roles do not alternate ({role} after {previous})"
            previous = role


def _responses(body, led_to=None):
    """OpenAI's Responses API. `led_to` has, for each reasoning id that the mock gave out, the id of the next item."""
    items = body["input"]
    calls = [item["call_id"] for item in items if item.get("type", "").endswith("_call") and item.get("call_id")]
    outputs = [item for item in items if item.get("type", "").endswith("_output") and "call_id" in item]
    answered = [item["call_id"] for item in outputs]
    yield from (f"no output for the call {id}" for id in calls if id not in answered)
    yield from (f"no call for the output {id}" for id in answered if id not in calls)
    ids = [item["id"] for item in items if item.get("id")]
    if len(ids) != len(set(ids)):
        yield "two items have the same id"
    for index, (item, following) in enumerate(pairwise([*items, {"role": "user"}])):
        is_models = following.get("role", "assistant") == "assistant" and following not in outputs
        if item.get("type") == "reasoning" and not is_models:
            yield f"item {index}: reasoning without its following item"
        if item.get("type") == "function_call_output" and "output" not in item:
            yield f"item {index}: no output"
    for reasoning, followed in (led_to or {}).items():
        if followed in ids and reasoning not in ids:
            yield f"{followed} comes without its reasoning item"


def _gemini(body, signatures=True):
    """Gemini's generateContent. Gemini 3 wants the `signatures` of the current turn: one on each step's first call."""
    contents = body["contents"]
    prompts = [index for index, one in enumerate(contents) if one["role"] == "user" and _parts("text", one)]
    if contents[-1]["role"] != "user":
        yield "the last turn is not the user's"
    for index, (before, turn) in enumerate(pairwise([{"role": "none", "parts": []}, *contents])):
        calls, responses = _parts("functionCall", turn), _parts("functionResponse", turn)
        if not turn["parts"]:
            yield f"turn {index}: no parts"
        if calls and before["role"] != "user":
            yield f"turn {index}: a function call follows neither a user's turn nor a function response"
        if len(responses) != len(_parts("functionCall", before)):
            yield f"turn {index}: its responses are not as many as the calls just before it"
        if signatures and calls and index > max(prompts, default=-1) and not calls[0].get("thoughtSignature"):
            yield f"turn {index}: the first function call has no thought signature"


def _parts(kind, turn):
    return [part for part in turn["parts"] if kind in part]
