"""Text in the user's name: what the person typed, and what the client or another agent sent."""

import re

from ctxvet.session.items import Author, Kind, Topic
from ctxvet.session.tools import CallDetails
from ctxvet.text import one_line
from ctxvet.transcripts.pieces import Piece

from .wording import element, job_ending, unwrapped

# A closed list: a prompt may well open with a tag of the person's own, such as <task-description>.
_CLIENT_TAG = re.compile(
    r"\s*<(local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)|command-(?:name|message|args)"
    r"|(?:task|bash|agent)-notification|(?:session-start|post-tool-use|pre-tool-use)-hook|session-memory"
    r"|fork-boilerplate|scheduled-task|tick|user-memory-input|(?:ci-monitor|side-sessions)-event|create-pr-command)[ >]"
)
_OTHER_AGENT = re.compile(
    r"\s*(?:Another Claude session sent a message[^\n]{0,80}\n\s*)?"
    r"<((?:teammate|agent|cross-session)-message|channel(?= source=))(?: [\w-]+=\"([^\"]{0,200})\")?[^>]{0,1000}>"
)
_CLIENT_SENTENCE = re.compile(
    r"\s*(?:(?P<interruption>\[Request interrupted by user[^\]\n]{0,40}\]\s*\Z)"
    r"|(?P<caveat>Caveat: The messages below were generated)"
    r"|(?P<hook>(?P<event>\w{1,30}) hook feedback:\n|Operation stopped by hook:)"
    r"|(?P<image>\[Image(?: source)?: (?:source: |original |/)[^\n]{0,1000}\]\s*\Z)"
    r"|(?P<restart>The app was quit while you were working\.[^\n]{0,60}\s*\Z)"
    r"|(?P<command>Unknown (?:skill|slash command): \S+\s*\Z))"
)
_PASTED_NOTICE = re.compile(r"\w{1,30} hook feedback:|Operation stopped by hook:|<\w{1,10}-notification>")
_PASTE_MARK = re.compile(r'^</?pasted_content(?: id="\w{1,20}")?>$', re.MULTILINE)
_SUMMARY_OPENING = "This session is being continued from a previous conversation that ran out of context."
_SUMMARY_FRAME = re.compile(
    rf"{_SUMMARY_OPENING}[^\n]*\s*(?:<system-reminder>(?s:.{{0,2000}}?)</system-reminder>\s*)?(?:Summary:)?"
)
_SUMMARY_FOOTER = re.compile(
    r"\n(?:If you need specific details from before|(?:Please c|C)ontinue the conversation from where)"
)
_FOOTER_REACH = 1500  # characters
# Their arguments go to the client, and say nothing to the agent.
_CLIENT_COMMAND = re.compile(
    r"/?(?:add-dir|advisor|agents|autocompact|branch|bug|cd|clear|color|config|context|copy|cost|ctxvet|effort|export"
    r"|fast|feedback|hooks|ide|login|mcp|memory|model|output-style|permissions|plugins?|remote-control|rename|resume"
    r"|rewind|sandbox|skills|status|tag|tasks|theme|usage)"
)
_PLAN_OPENING = "Implement the following plan:\n"
_PLAN_FOOTER = "\nIf you need specific details from before"
_PLAN_FEEDBACK = "\nUser feedback on this plan:"
_AGENT_SENDERS = frozenset({"peer", "teammate", "coordinator", "agent", "subagent"})


def sender_of(origin: object) -> str:
    """Older clients name no origin."""
    match origin:
        case {"name": "ctxvet", "asUser": True}:  # what the person typed into the gate's question
            return "human"
        case {"kind": str(kind)}:
            return kind
    return "human"


def from_sender(text: str, sender: str) -> Piece:
    # On approving a plan, the person may have the client start afresh with it.
    if sender == "human" or (sender == "auto-continuation" and text.startswith(_PLAN_OPENING)):
        return prompt(text)
    if (piece := _not_typed(text)) and not piece.words:
        return piece
    if sender in _AGENT_SENDERS:
        return _from_other_agent(text, sender, text)
    return notice(text, sender)


def prompt(text: str) -> Piece:
    """Text that no field marks as another's."""
    words = unwrapped(text).strip()
    if piece := _not_typed(words):
        piece.text = text
        return piece
    if words.startswith(_PLAN_OPENING):
        return _plan(text, words)
    if words:
        return _said(text, words)
    opening = re.match(r"\s*<([\w-]{1,40})>", text)
    return notice(text, opening[1] if opening else "client")


def typed_prompt(text: str) -> Piece:
    """The client marked it as typed, so a notice that it opens with was pasted."""
    words = unwrapped(text).strip()
    if _PASTED_NOTICE.match(words) or _OTHER_AGENT.match(words) or words.startswith(_SUMMARY_OPENING):
        return Piece(Kind.USER, "you", text, words=words)
    return prompt(text)


def native_summary(text: str) -> Piece:
    """Its content is what the model wrote, without what the client then told the agent to do."""
    opening = _SUMMARY_FRAME.match(text)
    summary = text[opening.end() if opening else 0 :]
    footer = _SUMMARY_FOOTER.search(summary, max(len(summary) - _FOOTER_REACH, 0))
    content = summary[: footer.start() if footer else None].strip()
    title = "the client's summary of what came before"
    return Piece(Kind.SUMMARY, "summary", text, title, details=CallDetails(content=content))


def notice(text: str, name: str, label: str = "client") -> Piece:
    topic = Topic.HOOK if name.endswith("hook") else Topic.NOTICE
    if name == "interruption":
        topic = Topic.INTERRUPT
    return Piece(Kind.REMINDER, label, text, untagged(text), topic=topic, name=one_line(name.replace("-", " "), 80))


def untagged(text: str) -> str:
    return re.sub(r"</?[\w-]+>", " ", text[:800])


def _said(text: str, words: str) -> Piece:
    """The client marks what was pasted. A paste with no word beside it is the person's own prompt."""
    parts = _PASTE_MARK.split(words)
    if len(parts) == 1:
        return Piece(Kind.USER, "you", text, words=words)
    typed, pasted = " ".join(parts[::2]).strip(), "\n".join(parts[1::2])
    return Piece(Kind.USER, "you", text, typed or pasted, words=words, pasted=pasted if typed else "")


def _not_typed(text: str) -> Piece | None:
    """Returns the piece for a text in one of the client's forms.

    A command among them may still hold the person's words.
    """
    if tag := _CLIENT_TAG.match(text):
        return _tagged(text, tag[1])
    if message := _OTHER_AGENT.match(text):
        content = text[message.end() :].rpartition(f"</{message[1]}>")[0]
        return _from_other_agent(text, message[2] or "another agent", content)
    if sentence := _CLIENT_SENTENCE.match(text):
        return notice(text, f"{sentence['event']} hook" if sentence["event"] else str(sentence.lastgroup))
    if text.startswith(_SUMMARY_OPENING):
        return native_summary(text)
    return None


def _tagged(text: str, tag: str) -> Piece:
    if tag.startswith("command-"):
        return _command(text, starts_turn=tag == "command-message")
    if tag.endswith("-notification"):
        return _job_news(text)
    if tag == "user-memory-input":
        return Piece(Kind.USER, "you", text, words=element(text, tag))
    if tag.startswith("bash-"):
        return notice(text, "shell command")
    if tag.startswith("local-command-"):
        return notice(text, "command output", "command")
    return notice(text, tag)


def _command(text: str, starts_turn: bool) -> Piece:
    """The client writes the name first for a command of its own, and the message first for one that prompts."""
    name = element(text[:1000], "command-name")
    arguments = element(text, "command-args")
    words = f"{name} {arguments}".strip()
    if name.lstrip("/") == "compact" and arguments:
        return Piece(Kind.REMINDER, "command", text, words=words, topic=Topic.FOCUS)
    is_request = arguments or (starts_turn and name.startswith("/"))
    if name and is_request and not _CLIENT_COMMAND.fullmatch(name) and words != "/goal clear":
        return Piece(Kind.USER, "you", text, words=words)
    return notice(text, "command", "command")


def _job_news(text: str) -> Piece:
    head, has_report, _ = text.partition("<result>")
    summary = element(head, "summary")
    return Piece(
        Kind.REMINDER,
        "report" if has_report else "client",
        text,
        title=summary or untagged(text),
        tool_use_id=element(head, "tool-use-id"),
        tool=job_ending(element(head, "status"), summary, element(head, "task-id") or element(head, "shell-id")),
        details=CallDetails(content=element(text, "result")),
        author=Author.OTHER_AGENT if has_report else Author.CLIENT,
        topic=Topic.REPORT if has_report else Topic.NOTICE,
        name=one_line(summary, 100) if has_report else "background job",
    )


def _from_other_agent(text: str, sender: str, content: str) -> Piece:
    return Piece(
        Kind.REMINDER,
        "channel" if text.startswith("<channel ") else "teammate",
        text,
        title=f"{sender}: {content[:800]}",
        details=CallDetails(content=content.strip()),
        author=Author.OTHER_AGENT,
        topic=Topic.REPORT,
        name=one_line(sender, 100),
    )


def _plan(text: str, words: str) -> Piece:
    """Returns the agent's plan, which the person made their request, and what they said on approving it."""
    request, _, feedback = words.partition(_PLAN_FEEDBACK)
    plan = request.partition(_PLAN_FOOTER)[0].strip()
    title = plan.removeprefix(_PLAN_OPENING).lstrip("#\n ").partition("\n")[0]
    words = f"{plan}\n\n{feedback.strip()}".strip()
    return Piece(Kind.USER, "you", text, title, words=words, pasted=plan, topic=Topic.PLAN)
