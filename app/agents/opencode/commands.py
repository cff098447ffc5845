"""OpenCode stores the prompts of its commands and its plugins as if the person had typed them."""

import re

from ctxvet.session.items import Kind, Topic
from ctxvet.transcripts.pieces import Piece, expanded_command, without_host_instructions

# How each command's prompt opens, and what stands before and after the person's arguments in it.
_COMMANDS = {
    "init": ("Create or update `AGENTS.md` for this repository.\n\nThe goal", "(honor these):\n", "\n\n## How to"),
    "review": ("You are a code reviewer. Your job is to review code", "\nInput: ", "\n\n---\n\n## Determining"),
}
_PLUGIN_COMMANDS = ("<auto-slash-command>", "<command-instruction>")
_PLUGIN_REQUEST = re.compile(r"<user-(?:request|task)>(.*?)</user-|\*\*User Arguments\*\*: ([^\n]*)", re.DOTALL)
_PLUGIN_MESSAGE = re.compile(
    r"\A\[SYSTEM (?:DIRECTIVE:|REMINDER -) |\A<system-reminder>.*</system-reminder>\Z"
    r"|<!-- \w{1,30}_INTERNAL_\w{1,30} -->\Z",
    re.DOTALL,
)


def prompt_piece(text: str) -> Piece:
    for name, (opening, before, after) in _COMMANDS.items():
        arguments, is_whole, _ = text.partition(before)[2].partition(after)
        if text.startswith(opening) and is_whole:
            return expanded_command(text, name, f"/{name} {arguments}")
    words = without_host_instructions(text)
    if words.lstrip().startswith(_PLUGIN_COMMANDS):
        request = _PLUGIN_REQUEST.search(words)
        return expanded_command(text, "command", "".join(request.groups("")) if request else "")
    if _PLUGIN_MESSAGE.search(words.strip()) or not words.strip():
        return Piece(Kind.REMINDER, "plugin", text, topic=Topic.NOTICE, name="plugin")
    return Piece(Kind.USER, "you", text, words=words)
