"""Splits a shell command into its simple commands, in one pass."""

import re
from collections.abc import Iterator

# Every repeat is possessive, and an open quote runs to the end, so that no input makes the scan go back.
_TOKEN = re.compile(
    r"""
    (?P<comment>\#[^\n]*+)
    | (?<!<)<<-?[ \t]*+['"\\]?(?P<heredoc>[A-Za-z_][\w.-]*+)['"]?
    | (?P<redirect>\d?(?:&>|[<>])[<>&]*+[ \t]*+[^\s;&|()<>'"]*+)
    | (?P<separator>[;&|()`\n]|\$\()
    | \\\n
    | (?P<word>(?:[^\s;&|()<>`'"\\$]++|\$(?!\()|\\[^\n]|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++)
    """,
    re.VERBOSE | re.DOTALL,
)
# A message given as "$(cat <<'EOF' ... EOF)" may hold quotes of its own.
_QUOTED_HEREDOC = re.compile(r"""\"\$\(cat <<-?[ \t]*+['"]?(\w++)""")


def simple_commands(command: str) -> Iterator[list[str]]:
    """Each as its words. Quoted text stays in one word, and what a here-document feeds to a command is left out."""
    words: list[str] = []
    heredocs: list[str] = []
    position = 0
    while token := _TOKEN.search(command, position):
        position = token.end()
        if word := token["word"]:
            words.append(word.strip("'\""))
            if "<<" in word and (message := _QUOTED_HEREDOC.search(word, 0, 60)):
                position = _past_message(command, token.start(), message[1])
        elif token["heredoc"]:
            heredocs.append(token["heredoc"])
        elif token["separator"]:
            yield from [words] if words else []
            words = []
        while heredocs and token["separator"] == "\n":
            position = _past_heredoc(command, position, heredocs.pop(0))
    yield from [words] if words else []


def _past_heredoc(command: str, start: int, delimiter: str) -> int:
    closing = re.compile(rf"^[ \t]*+{re.escape(delimiter[:100])}\b", re.MULTILINE).search(command, start)
    return closing.end() if closing else len(command)


def _past_message(command: str, start: int, delimiter: str) -> int:
    closing_quote = command.find('"', _past_heredoc(command, start + 1, delimiter))
    return closing_quote + 1 if closing_quote >= 0 else len(command)
