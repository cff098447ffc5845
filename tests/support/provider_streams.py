"""A scripted reply as each provider streams it: OpenAI's Responses and Chat Completions, Anthropic, and Gemini."""

import json
import time
import uuid

_ENDPOINTS = {
    "/responses": "responses",
    "/messages": "messages",
    "/chat/completions": "chat",
    ":streamGenerateContent": "gemini",
}


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def api_at(path):
    return next((api for ending, api in _ENDPOINTS.items() if path.partition("?")[0].endswith(ending)), None)


def stream(api, answer, model):
    if api == "messages":
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _messages(answer, model))
    events = {"responses": _responses, "chat": _chat, "gemini": _gemini}[api](answer, model)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + ("data: [DONE]\n\n" if api == "chat" else "")


def _item(block):
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        return {"type": "message", "id": fresh("msg"), "role": "assistant", "status": "completed", "content": content}
    if block["type"] == "thinking":
        summary = [{"type": "summary_text", "text": block["text"]}]
        return {"type": "reasoning", "id": fresh("rs"), "encrypted_content": block["secret"], "summary": summary}
    if block["type"] == "tool":
        call = {"type": "function_call", "id": fresh("fc"), "call_id": fresh("call"), "status": "completed"}
        return call | {"name": block["name"], "arguments": json.dumps(block["arguments"])}
    return block  # already an item of the Responses API


def _item_events(index, item):
    at = {"output_index": index, "item_id": item.get("id")}
    empty = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
    yield {"type": "response.output_item.added", **at, "item": item | empty}
    for part in item.get("content", []):
        yield {"type": "response.content_part.added", **at, "content_index": 0, "part": part | {"text": ""}}
        yield {"type": "response.output_text.delta", **at, "content_index": 0, "delta": part["text"]}
    for part in item.get("summary", []):
        yield {"type": "response.reasoning_summary_part.added", **at, "summary_index": 0, "part": part | {"text": ""}}
        yield {"type": "response.reasoning_summary_text.delta", **at, "summary_index": 0, "delta": part["text"]}
    if "arguments" in item:
        yield {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
    yield {"type": "response.output_item.done", **at, "item": item}


def _responses(answer, model):
    head = {"id": fresh("resp"), "object": "response", "model": model, "created_at": int(time.time())}
    items = [_item(block) for block in answer["blocks"]]
    yield {"type": "response.created", "response": head}
    for index, item in enumerate(items):
        yield from _item_events(index, item)
    usage = {
        "input_tokens": answer["tokens"],
        "output_tokens": answer["output"],
        "total_tokens": answer["tokens"] + answer["output"],
        "input_tokens_details": {"cached_tokens": answer["cached"]},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    yield {"type": "response.completed", "response": head | {"status": "completed", "output": items, "usage": usage}}


def _block_events(block):
    """How a block of the Messages API starts, and its deltas."""
    if block["type"] == "text":
        return {"type": "text", "text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "thinking":
        words = {"type": "thinking_delta", "thinking": block["text"]}
        signature = {"type": "signature_delta", "signature": block["secret"]}
        return {"type": "thinking", "thinking": "", "signature": ""}, [words, signature]
    start = {"type": "tool_use", "id": fresh("toolu"), "name": block["name"], "input": {}}
    return start, [{"type": "input_json_delta", "partial_json": json.dumps(block["arguments"])}]


def _calls_a_tool(answer):
    return any(block["type"] == "tool" for block in answer["blocks"])


def _messages(answer, model):
    usage = {
        "input_tokens": answer["tokens"] - answer["cached"],
        "output_tokens": 1,
        "cache_read_input_tokens": answer["cached"],
        "cache_creation_input_tokens": 0,
    }
    message = {"id": fresh("msg"), "type": "message", "model": model, "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    for index, block in enumerate(answer["blocks"]):
        start, deltas = _block_events(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if _calls_a_tool(answer) else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": answer["output"]}}
    yield {"type": "message_stop"}


def _chat(answer, model):
    """Thinking is `reasoning_content`, as from Kimi or DeepSeek."""
    head = {"id": fresh("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": model}
    calls = 0
    for block in answer["blocks"]:
        if block["type"] == "tool":
            function = {"name": block["name"], "arguments": json.dumps(block["arguments"])}
            delta = {"tool_calls": [{"index": calls, "id": fresh("call"), "type": "function", "function": function}]}
            calls += 1
        else:
            delta = {"content" if block["type"] == "text" else "reasoning_content": block["text"]}
        yield head | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]}
    usage = {
        "prompt_tokens": answer["tokens"],
        "completion_tokens": answer["output"],
        "total_tokens": answer["tokens"] + answer["output"],
        "prompt_tokens_details": {"cached_tokens": answer["cached"]},
    }
    yield head | {"choices": [], "usage": usage}


def _gemini(answer, model):
    """The signature of a reply's thinking comes with its first call."""
    parts, signature = [], {}
    for block in answer["blocks"]:
        if block["type"] == "tool":
            parts.append({"functionCall": {"name": block["name"], "args": block["arguments"]}} | signature)
            signature = {}
        elif block["type"] == "thinking":
            parts.append({"text": block["text"], "thought": True})
            signature = {"thoughtSignature": block["secret"]}
        else:
            parts.append({"text": block["text"]})
    usage = {
        "promptTokenCount": answer["tokens"],
        "cachedContentTokenCount": answer["cached"],
        "candidatesTokenCount": answer["output"],
        "totalTokenCount": answer["tokens"] + answer["output"],
    }
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
    yield {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": fresh("resp")}
