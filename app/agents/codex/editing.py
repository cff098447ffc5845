"""Changes one item of the Responses API as a plan asks."""

import json
from collections.abc import Mapping

from ctxvet.transcripts.fields import Fields, string
from ctxvet.transcripts.pieces import CLEARED_INPUT

from .messages import PASSTHROUGH
from .records import parts_of, user_message

_PER_PART = ("content_item_kinds", "content_item_metadata")


def edited(item: Fields, texts: Mapping[int, str | None]) -> Fields:
    """`texts` names the parts that stay, each with its placeholder or None."""
    kind = string(item, "type")
    if kind == "message":
        return _edited_message(item, texts)
    if (text := texts.get(0)) is None:
        return item
    if kind.endswith("_output"):
        return item | {"tools": []} if "tools" in item else item | {"output": text}
    if kind.endswith("_call") and item.get("call_id"):
        return item | _cleared_input(item, text)
    if kind == "agent_message":
        return item | {"content": user_message(text)["content"]}
    return user_message(text)


def _edited_message(item: Fields, texts: Mapping[int, str | None]) -> Fields:
    parts = parts_of(item.get("content"))
    if len(texts) == len(parts) and all(text is None for text in texts.values()):
        return item
    kind = "output_text" if item.get("role") == "assistant" else "input_text"
    kept = sorted(texts)
    content = [parts[index] if texts[index] is None else {"type": kind, "text": texts[index]} for index in kept]
    if not isinstance(passthrough := item.get(PASSTHROUGH), dict):
        return item | {"content": content}
    aligned = {
        key: [listed[index] for index in kept if index < len(listed)]
        for key in _PER_PART
        if isinstance(listed := passthrough.get(key), list)
    }
    return item | {"content": content, PASSTHROUGH: passthrough | aligned}


def _cleared_input(call: Fields, text: str) -> Fields:
    if isinstance(action := call.get("action"), dict):
        return {"action": action | {"command": [text]}}
    field = "input" if "input" in call else "arguments"
    cleared = {CLEARED_INPUT: text}
    return {field: cleared if isinstance(call.get(field), dict) else json.dumps(cleared, ensure_ascii=False)}
