"""OpenCode stores the prompts of its commands and its plugins as if the person had typed them."""

import re

from ctxvet.session.items import Kind, Topic
from ctxvet.transcripts.blocks import inserted_piece
from ctxvet.transcripts.pieces import Piece, expanded_command, without_host_instructions

# How each command's prompt opens, and what stands before and after the person's arguments in it.
_COMMANDS = {
    "init": ("Create or update `AGENTS.md` for this repository.\n\nThe goal", "(honor these):\n", "\n\n## How to"),
    "review": ("You are a code reviewer. Your job is to review code", "\nInput: ", "\n\n---\n\n## Determining"),
}
# Plugins of the oh-my-opencode family set their directives off with a rule, before the prompt or after it.
_MODE = r"(?:\[(?:search|analyze|team|hyperplan)-mode\]\n|<ultrawork-mode>.*?(?:</ultrawork-mode>|\Z))"
_RULE = r"\n\n---\n\n"
_DIRECTIVES = re.compile(rf"\A(?:\s*(?>{_MODE}).*?{_RULE}(?:\s*---\n\n)?)+|{_RULE}{_MODE}.*", re.DOTALL)
PLUGIN_PROMPT = "plugin prompt"
_PLUGIN_COMMANDS = ("<auto-slash-command>", "<command-instruction>")
_PLUGIN_REQUEST = re.compile(r"<user-(?:request|task)>(.*?)</user-|\*\*User Arguments\*\*: ([^\n]*)", re.DOTALL)
_PLUGIN_MESSAGE = re.compile(
    r"\[SYSTEM (?:DIRECTIVE:|REMINDER -) |<system-reminder>.*</system-reminder>\s*(?:<!--[^>]*>)?\Z", re.DOTALL
)
_PLUGIN_MARK = re.compile(r"<!-- \w+_INTERNAL_\w+ -->\s*\Z")


def prompt_piece(text: str) -> Piece:
    for name, (opening, before, after) in _COMMANDS.items():
        arguments, is_whole, _ = text.partition(before)[2].partition(after)
        if text.startswith(opening) and is_whole:
            return expanded_command(text, name, f"/{name} {arguments}")
    words = _DIRECTIVES.sub("", without_host_instructions(text))
    if words.lstrip().startswith(_PLUGIN_COMMANDS):
        request = _PLUGIN_REQUEST.search(words)
        return expanded_command(text, "command", "".join(request.groups("")) if request else "")
    if _PLUGIN_MESSAGE.match(words.strip()) or not words.strip():
        return notice(text, "plugin")
    if _PLUGIN_MARK.search(words[-100:]):
        return notice(text, PLUGIN_PROMPT)
    return Piece(Kind.USER, "you", text, words=words)


def unprompted_piece(text: str, name: str, title: str = "") -> Piece:
    """Returns the piece for a text that the client, a plugin or ctxvet put in the person's role."""
    return inserted_piece(text) or notice(text, name, title)


def notice(text: str, name: str, title: str = "") -> Piece:
    return Piece(Kind.REMINDER, "client", text, title, topic=Topic.NOTICE, name=name)
