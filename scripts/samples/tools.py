"""Tool calls that need no project files."""

import base64
import struct
import zlib

from .transcript import Call, Record

# Readers recognise an answer and a refusal by these markers.
ANSWERED = "User has answered your questions: "
REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


def bash(command: str, description: str, output: str = "", code: int = 0, seconds: float = 0.4) -> Call:
    output = output.rstrip("\n")
    details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
    result = f"Exit code {code}\n{output}" if code else output or "(no output)"
    return Call("Bash", {"command": command, "description": description}, result, details, bool(code), seconds)


def background(command: str, description: str, job: str) -> Call:
    arguments = {"command": command, "description": description, "run_in_background": True}
    details = {"stdout": "", "stderr": "", "interrupted": False, "isImage": False, "backgroundTaskId": job}
    return Call("Bash", arguments, f"Command running in background with ID: {job}", details)


def todos(items: list[str], done: int) -> Call:
    """The list with its first `done` items completed and the next one under way."""
    states = ["completed"] * done + ["in_progress"] + ["pending"] * len(items)
    entries = [
        {"content": item, "status": state, "activeForm": item} for item, state in zip(items, states, strict=False)
    ]
    return Call("TodoWrite", {"todos": entries}, "Todo list updated.", {"newTodos": entries})


def ask(header: str, question: str, options: dict[str, str], answer: str) -> Call:
    choices = [{"label": label, "description": text} for label, text in options.items()]
    questions = [{"question": question, "header": header, "options": choices, "multiSelect": False}]
    details = {"questions": questions, "answers": {question: answer}}
    result = f'{ANSWERED}"{question}"="{answer}".'
    return Call("AskUserQuestion", {"questions": questions}, result, details, seconds=45)


def refused(name: str, arguments: Record, feedback: str) -> Call:
    return Call(name, arguments, REFUSED + feedback, error=True, seconds=70)


def skill(name: str, cwd: str, body: str) -> Call:
    companion = f"Base directory for this skill: {cwd}/.claude/skills/{name}\n\n{body}"
    details = {"success": True, "commandName": name}
    return Call("Skill", {"skill": name}, f"Launching skill: {name}", details, companion=companion)


def mcp(server: str, tool: str, result: str, **arguments: object) -> Call:
    return Call(f"mcp__{server}__{tool}", arguments, [{"type": "text", "text": result}], seconds=1.5)


def web_search(query: str, hits: list[Record]) -> Call:
    result = f'Results for "{query}":\n\n' + "\n".join(f"- {hit['title']}: {hit['url']}" for hit in hits)
    return Call("WebSearch", {"query": query}, result, {"query": query, "results": hits}, seconds=4)


def web_fetch(url: str, prompt: str, page: str) -> Call:
    details = {"bytes": len(page), "code": 200, "codeText": "OK", "url": url}
    return Call("WebFetch", {"url": url, "prompt": prompt}, page, details, seconds=3)


def read_chart(path: str, bars: list[int]) -> Call:
    """A Read of a two-colour bar chart."""
    width, height = 24 * len(bars), 160
    rows = b"".join(
        b"\0" + b"".join(b"\x0f\xff\xf0" if height - y <= 10 * bar + 2 else b"\0\0\0" for bar in bars)
        for y in range(height)
    )
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 1, 3, 0, 0, 0),
        b"PLTE": bytes.fromhex("ffffff cf3b3b"),
        b"IDAT": zlib.compress(rows, 0),  # Stored, because compressors differ between platforms.
        b"IEND": b"",
    }
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))
        for tag, data in chunks.items()
    )
    data = base64.b64encode(png).decode()
    block = {"type": "image", "source": {"type": "base64", "data": data, "media_type": "image/png"}}
    details = {"type": "image", "file": {"base64": data, "type": "image/png", "originalSize": len(png)}}
    return Call("Read", {"file_path": path}, [block], details, image_size=(width, height))
