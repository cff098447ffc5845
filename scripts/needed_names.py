"""The names that an agent went on to use from memory, read from a Claude Code transcript without ctxvet's reader.

A transcript is cut where no compaction had happened. A name is needed if it occurs before the cut, the agent put it
into a tool call within the next calls, and nothing had shown it again in between.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

FIRST_CUT, CUT_STEP, CUTS_PER_FILE, FEWEST_NEEDED, CALLS_AHEAD = 80_000, 40_000, 3, 5, 20
_BY_THE_AGENT = ("say", "call", "think")
# Agents write these unprompted: each was seen in tool calls in three or more unrelated repositories.
_COMMON_NAMES = """
--allow-empty --amend --auto --base --body --branch --cached --check --comments --continue --filter --force
--force-with-lease --format --head --help --include --json --limit --name-only --no-edit --no-merges --no-verify
--oneline --paginate --quiet --repo --short --show-current --since --staged --stat --state --status --title --version
--workflow --write AGENTS.md AskUserQuestion BoolVar CHANGELOG.md CLAUDE.md CONTRIBUTING.md Cargo.toml Co-Authored-By
End-to-end EnterPlanMode ExitPlanMode GitHub JavaScript JetBrains MkdirAll Next.js Node.js PostToolUse README.md
ReadFile SKILL.md TaskCreate TaskList TaskOutput TaskUpdate TodoWrite ToolSearch TypeScript WebFetch WebSearch a-z0-9
a-zA-Z a-zA-Z0-9_ abc1234 addEventListener add_argument appendChild basePath beforeEach belt-and-braces capture_output
ci.yml classList className clearTimeout config.json config.ts console.log createElement createdAt created_at
defense-in-depth depends_on devDependencies end-to-end endsWith errorMessage eslint-disable-next-line exist_ok file.ts
file.txt filePath file_path files_with_matches forEach generated_at in_progress index.ts indexOf innerHTML isEmpty
isLoading line-by-line line_number localStorage main.go mergedAt mod.rs node_modules package.json projectDir
querySelector querySelectorAll read_text schema_version sessionId session_id setAttribute setItem setTimeout
settings.json startsWith statusCode step-by-step textContent tmpDir toBeUndefined toContain toISOString toLowerCase
toString toThrow tool_name tool_result tool_use tool_use_id transcript.jsonl transcriptPath types.ts updatedAt
updated_at useCallback useState writeFile write_text
"""
_COMMON = frozenset(_COMMON_NAMES.split())
_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|[:-])", re.MULTILINE)
_WORD = re.compile(r"-{0,2}[A-Za-z0-9_][A-Za-z0-9_.\-]{2,119}")
_FILE = re.compile(
    r"[\w.\-]+\.(?:[cm]?[jt]sx?|py|go|rs|exs?|h?eex|rb|java|swift|c|h|cpp|md|txt|jsonl?|ya?ml|toml"
    r"|sh|css|html|sql|csv|xml|lock|log|env|png|svg|pen)"
)
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Za-z0-9]_[A-Za-z0-9]|[A-Za-z0-9]-[A-Za-z0-9]+-[A-Za-z0-9]|^--[a-z]")
_HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,64}")
_NUMBER = re.compile(r"v?\d+\.\d+\.\d+|[1-9]\d{2,}")


class Event(NamedTuple):
    """One block of a transcript."""

    line: int
    kind: str  # prompt, result, attachment, summary, boundary, say, call or think
    text: str
    call: int  # API calls begun so far
    context: int  # the input tokens of that call
    given: str  # the working directory or the tool's name, which the system prompt holds


def names(text: str) -> set[str]:
    """File names, identifiers, flags, hashes and numbers."""
    words = {word.rstrip(".-") for word in _WORD.findall(_LINE_NUMBER.sub("", text))}
    return {name for word in words for name in _names_in(word)} - _COMMON


def _names_in(word: str) -> Iterator[str]:
    if _FILE.fullmatch(word):
        yield word.lstrip("-")
    elif _NUMBER.fullmatch(word):
        if not word.endswith("00"):
            yield word.lstrip("v")
    else:
        for part in word.split("."):
            if _HASH.fullmatch(part):
                yield part[:7]
            elif len(part) >= 6 and _IDENTIFIER.search(part) and "REDACTED" not in part:
                yield part


def events_of(lines: Sequence[bytes]) -> list[Event]:
    events: list[Event] = []
    replies, context = set(), 0
    for number, record in _records(lines):
        message = record.get("message") or {}
        is_reply = record.get("type") == "assistant" and message.get("model") != "<synthetic>"
        if is_reply and message.get("id") not in replies:
            replies.add(message.get("id"))
            usage = message.get("usage") or {}
            context = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
        events += [Event(number, kind, text, len(replies), context, given) for kind, text, given in _blocks(record)]
    return events


def _records(lines: Sequence[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    seen = set()
    for number, line in enumerate(lines):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and not record.get("isSidechain") and record.get("uuid") not in seen:
            seen.add(record.get("uuid") or number)
            yield number, record


def _blocks(record: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    role, message = record.get("type"), record.get("message")
    if record.get("subtype") == "compact_boundary":
        yield "boundary", "", ""
    elif role == "attachment" and not record["attachment"].get("type", "").startswith("hook_s"):
        yield "attachment", _strings(record["attachment"]), ""
    elif role in ("user", "assistant") and isinstance(message, dict):
        content = message.get("content") or []
        text_kind = "say" if role == "assistant" else "summary" if record.get("isCompactSummary") else "prompt"
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block.get("type"):
                case "text":
                    yield text_kind, block["text"], record.get("cwd", "")
                case "thinking":
                    yield "think", block.get("thinking", ""), ""
                case "tool_use":
                    yield "call", f"{block['name']}:\n{_strings(block.get('input'))}", block["name"]
                case "tool_result":
                    yield "result", _strings(block.get("content")), ""


def _strings(value: Any) -> str:
    """The text in a JSON value, without keys, images or ids."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and value.get("type") not in ("image", "document"):
        value = [inner for key, inner in value.items() if key not in ("type", "tool_use_id", "toolUseID")]
    return "\n".join(filter(None, map(_strings, value))) if isinstance(value, list) else ""


def rendered(events: Sequence[Event]) -> str:
    return "\n".join(event.text for event in events if event.kind != "think")


def whole_lines(text: str) -> set[str]:
    """Lines that are long enough to be worth repeating, less their numbers and spacing."""
    lines = (" ".join(line.split()) for line in _LINE_NUMBER.sub("", text).split("\n"))
    return {line for line in lines if len(line) >= 25 and not line.startswith(("Co-Authored-By", "🤖"))}


def needed(before: Sequence[Event], after: Sequence[Event], pick: Callable[[str], set[str]] = names) -> set[str]:
    known = pick(rendered(before)) - names(" ".join({event.given for event in (*before, *after)}))
    found: set[str] = set()
    for event in after:
        if event.call > before[-1].call + CALLS_AHEAD or event.kind == "boundary":
            break
        if event.kind == "call":
            found |= pick(event.text) & known
        elif event.kind not in _BY_THE_AGENT:
            known -= pick(event.text)
    return found


def cuts(events: Sequence[Event]) -> Iterator[tuple[int, set[str]]]:
    """Each index to cut before, with the names needed then: at 80k, 120k and 160k tokens, or soon after."""
    end = next((index for index, event in enumerate(events) if event.kind in ("boundary", "summary")), len(events))
    events, due, made = events[:end], FIRST_CUT, 0
    for index in range(1, end):
        previous, event = events[index - 1], events[index]
        if made == CUTS_PER_FILE or events[-1].call - event.call < CALLS_AHEAD - 1:
            return
        if event.call > previous.call and event.context >= due and previous.kind not in _BY_THE_AGENT:
            due = event.context + CUT_STEP
            if len(wanted := needed(events[:index], events[index:])) >= FEWEST_NEEDED:
                made += 1
                yield index, wanted
