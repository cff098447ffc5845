"""OpenCode stores the prompt that one of its own commands stands for as if the person had typed it."""

from ctxvet.session.items import Kind
from ctxvet.transcripts.pieces import Piece, expanded_command

# How each command's prompt opens, and what stands before and after the person's arguments in it.
_COMMANDS = {
    "init": ("Create or update `AGENTS.md` for this repository.\n\nThe goal", "(honor these):\n", "\n\n## How to"),
    "review": ("You are a code reviewer. Your job is to review code", "\nInput: ", "\n\n---\n\n## Determining"),
}


def prompt_piece(text: str) -> Piece:
    for name, (opening, before, after) in _COMMANDS.items():
        arguments, is_whole, _ = text.partition(before)[2].partition(after)
        if text.startswith(opening) and is_whole:
            return expanded_command(text, name, f"/{name} {arguments}")
    return Piece(Kind.USER, "you", text, words=text)
