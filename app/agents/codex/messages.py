"""Tells the person's words from all that Codex sends in the roles `user` and `developer`."""

import re
from html import unescape

from ctxvet.session.items import Author, Kind, Layer, Topic
from ctxvet.session.tools import CallDetails, ToolFacts
from ctxvet.transcripts.blocks import Message, message_pieces
from ctxvet.transcripts.fields import Fields, at, parse, string
from ctxvet.transcripts.pieces import Piece, expanded_command, without_host_instructions

from .records import parts_of

PASSTHROUGH = "internal_chat_message_metadata_passthrough"  # its `content_item_kinds` says what each part is
GOAL = "goal"

_TYPED_KINDS = ("user.text", "user.answered_question", "unknown", "")
_TAG = re.compile(r"\s*<([a-z][a-z_ -]{0,60}?)(?: \w+=|>)")
# The wrappers of the clients that did not yet say what each part is. Any other tag is the person's own.
_CLIENT_TAG = re.compile(
    r"\s*<((?:environment|codex_internal|goal|startup)_context|[a-z]+(?:-[a-z]+)+-context|turn_aborted|hook_prompt"
    r"|(?:apps|developer|model|plugins|skills)_instructions|(?:subagent|agent_message_board)_notification"
    r"|user_(?:shell_command|action)|collaboration_mode|recommended_plugins|skill|heartbeat"
    r"|task-notification|local-command-stdout)[ >]"  # in a thread that it imported from Claude Code
)
_AMBIENT = re.compile(r'\s*<([\w-]+-context) source="[^"]*">.*?</\1>', re.DOTALL)
_CLIENT_TEXT = re.compile(
    r"</?image\b[^>]*>\s*$|Warning: (?:apply_patch was|The maximum number of unified|Your account was)"
)
_PROJECT_NOTES = re.compile(r"# AGENTS\.md instructions(?: for (.+))?|<user_instructions>")
# The editor and the app put their context first, and the person's words under this heading.
_REQUEST = re.compile(r"^## My request( for Codex)?:", re.MULTILINE)
_PREFACE = re.compile(r"\s*(?:<[\w-]+[_-]context[ >]|# [^\n]{1,60}:\s*\n)")
_COMMENT = re.compile(r"^Comment:\s*(.+?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
_OBJECTIVE = re.compile(r"(?>.*?<((?:untrusted_)?objective)>)(.*)</\1>", re.DOTALL)
_GOAL_SET = re.compile(r'^User set the goal: (".*")$', re.MULTILINE)
_INIT_OPENING = "Generate a file named AGENTS.md that serves as a contributor guide"
_PLAN_APPROVAL = "Implement the plan."
_PLAN_SENT_ON = "PLEASE IMPLEMENT THIS PLAN:"  # the app puts the agent's plan behind these words
_AUTOMATION = re.compile(r"Automation: .*\nAutomation ID: .*(?:\n.+)*")
_SPOKEN = re.compile(r"^user:(.*)", re.MULTILINE)
_REPLY = "send_user_message_question_reply"
_STANDING = ("instructions", "environment_context", "recommended_plugins")
# Developer messages that tell of one moment. Any other holds instructions that stay in force.
_PASSING = ("current_time", "token_budget", "images", "network_proxy", "guardian", "turn_aborted")


def message_item_pieces(item: Fields) -> list[Piece]:
    role = string(item, "role")
    kinds = at(item, PASSTHROUGH, "content_item_kinds")
    pieces = []
    for index, part in enumerate(parts_of(item.get("content"))):
        kind = string(kinds[index]) if isinstance(kinds, list) and index < len(kinds) else ""
        pieces.append(_part_piece(part, role, kind))
        pieces[-1].block = index
    return pieces


def as_block(part: Fields) -> Fields:
    """Returns one of OpenAI's content parts as the block that the other formats store."""
    if (url := string(part, "image_url")).startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        return {"type": "image", "source": {"type": "base64", "media_type": media_type[:100], "data": data}}
    return {"type": "text", "text": string(part, "text")} if "text" in part else part


def report(text: str, sender: str, is_final: bool = True) -> Piece:
    piece = Piece(Kind.REMINDER, "subagent", text, sender, author=Author.OTHER_AGENT, topic=Topic.REPORT, name=sender)
    piece.tool = ToolFacts(handle=sender) if is_final else piece.tool
    return piece


def brief(text: str, task: str) -> Piece:
    """Another thread or a schedule gave this task, and nobody typed it here."""
    return Piece(
        Kind.USER, "brief", text, task, details=CallDetails(content=task), author=Author.OTHER_AGENT, topic=Topic.BRIEF
    )


def delegation(text: str) -> Piece | None:
    if text.lstrip().startswith("<codex_delegation>"):
        return brief(text, unescape(_element(text, "input")))
    if header := _AUTOMATION.match(text):
        return brief(text, text[header.end() :].strip())
    return None


def notice(text: str, name: str, standing: bool = False) -> Piece:
    title = name.replace("_", " ")
    topic = Topic.INTERRUPT if name == "turn_aborted" else Topic.NOTICE
    return Piece(Kind.REMINDER, "client", text, title, topic=topic, name=name, standing=standing)


def _part_piece(part: Fields, role: str, kind: str) -> Piece:
    def text_piece(text: str) -> Piece:
        return _user_text(text, kind) if role == "user" else _developer_text(text, kind)

    piece = message_pieces(Message(content=[as_block(part)]), role, text_piece)[0]
    if piece.kind is Kind.ASSISTANT and (plan := _element(piece.text, "proposed_plan")):
        piece.topic, piece.details = Topic.PLAN, CallDetails(content=plan)
    return piece


def _element(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _user_text(text: str, kind: str) -> Piece:
    if kind == "compaction.summary":
        return Piece(Kind.SUMMARY, "summary", text)
    if piece := delegation(text) or (kind != "user.text" and _client_text(text)):
        return piece
    words = _typed_words(text) if kind in _TYPED_KINDS else ""
    if words.startswith(_INIT_OPENING):
        return expanded_command(text, "init", "/init")
    if words.startswith(_PLAN_SENT_ON):
        plan = CallDetails(content=words.removeprefix(_PLAN_SENT_ON).strip())
        return Piece(Kind.USER, "you", text, words=_PLAN_SENT_ON, details=plan, topic=Topic.PLAN)
    if words:
        return Piece(Kind.USER, "you", text, words=words, topic=Topic.PLAN if words == _PLAN_APPROVAL else Topic.NONE)
    return notice(text, _name(text, kind), standing=kind.endswith(_STANDING))


def _client_text(text: str) -> Piece | None:
    if notes := _PROJECT_NOTES.match(text):
        path = f"{notes[1]}/AGENTS.md" if notes[1] else "AGENTS.md"
        return Piece(Kind.MEMORY, "memory", text, "AGENTS.md", topic=Topic.MEMORY_FILE, name=path, standing=True)
    found = _CLIENT_TAG.match(text)
    if not found or not text.rstrip().endswith(f"</{found[1]}>"):
        return None
    tag = found[1]
    if tag == "skill":
        name = _element(text[:400], "name")
        return Piece(Kind.SKILL, "skill", text, name, topic=Topic.INVOKED_SKILL, name=name)
    if tag == "subagent_notification":
        sender = re.search(r'"agent_(?:path|id)": ?"([^"]*)"', text[:400])
        return report(text, sender[1] if sender else "")
    if tag == "user_action" and (findings := _element(text, "results")):
        piece = report(text, "review", is_final=False)
        piece.details = CallDetails(content=findings)
        return piece
    if tag in ("codex_internal_context", "goal_context"):
        return _goal(text)
    return notice(text, tag, standing=tag.endswith(_STANDING))


def _goal(text: str) -> Piece:
    """Reads the goal as the person set it, or the prompt with which Codex carries on towards it."""
    if found := _GOAL_SET.search(text):
        return Piece(Kind.USER, "you", text, words=string(parse(found[1])), name=GOAL)
    piece = notice(text, GOAL)
    piece.series = GOAL
    if found := _OBJECTIVE.match(text):
        piece.words = unescape(found[2].strip())
    return piece


def _typed_words(text: str) -> str:
    if _CLIENT_TEXT.match(text):
        return ""
    if text.startswith(f"<{_REPLY}>"):
        replies = parse(text.strip().removeprefix(f"<{_REPLY}>").removesuffix(f"</{_REPLY}>"))
        return "\n".join(string(reply, "answer") for reply in parts_of(replies)).strip() or text
    if text.startswith("<realtime_delegation>"):
        return _spoken_words(text)
    headings = [found for found in _REQUEST.finditer(text) if found[1] or _PREFACE.match(text)]
    if headings:
        comments = _COMMENT.findall(text[: headings[-1].start()])
        return "\n\n".join(words.strip() for words in (*comments, text[headings[-1].end() :])).strip()
    ambient = _AMBIENT.match(text)
    return without_host_instructions(text[ambient.end() if ambient else 0 :]).strip()


def _spoken_words(text: str) -> str:
    """In a voice call Codex is handed a request, and what both sides said since the last one."""
    said = [line.strip() for line in _SPOKEN.findall(_element(text, "transcript_delta"))]
    if "transcript_tail_flush" not in text:  # that marks the end of a call, where the request is Codex's own
        said.append(_element(text, "input"))
    return unescape("\n".join(dict.fromkeys(said))).strip()


def _developer_text(text: str, kind: str) -> Piece:
    name = _name(text, kind)
    if kind == "model.base_instructions":
        return system_prompt(text)
    if kind == "hooks.additional_context":
        return Piece(Kind.REMINDER, "hook", text, topic=Topic.HOOK, name="hook")
    if name == "command_sessions":
        return Piece(Kind.REMINDER, "client", text, "running commands", topic=Topic.LIVE_STATE, name=name, series=name)
    if name.startswith("skills"):
        return Piece(Kind.SKILL, "skills", text, "the list of skills", standing=True)
    piece = notice(text, name, standing=not (name.startswith(_PASSING) or kind.startswith(_PASSING)))
    piece.label = "developer"
    piece.series = "" if piece.standing else name
    return piece


def system_prompt(text: str) -> Piece:
    return Piece(Kind.PREFIX, "system", text, "system prompt", layer=Layer.SYSTEM)


def _name(text: str, kind: str) -> str:
    found = _TAG.match(text)
    return re.sub(r"[ .-]", "_", found[1] if found else kind)
