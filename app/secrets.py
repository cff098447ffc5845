"""Masks keys, tokens and passwords in text that leaves the machine.

The shapes of keys are those of detect-secrets. Only its patterns are used, so nothing is ever verified online.
"""

import importlib
import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

MASK = "[secret masked]"

# Its other detectors match any hash or identifier of the right length.
_DETECTORS = (
    *("aws.AWSKeyDetector", "azure_storage_key.AzureStorageKeyDetector", "basic_auth.BasicAuthDetector"),
    *("discord.DiscordBotTokenDetector", "github_token.GitHubTokenDetector", "gitlab_token.GitLabTokenDetector"),
    *("jwt.JwtTokenDetector", "mailchimp.MailchimpDetector", "npm.NpmDetector", "openai.OpenAIDetector"),
    *("pypi_token.PypiTokenDetector", "sendgrid.SendGridDetector", "slack.SlackDetector"),
    *("square_oauth.SquareOAuthDetector", "stripe.StripeDetector", "telegram_token.TelegramBotTokenDetector"),
)
_NEWER_KEYS = re.compile(
    r"\b(?:sk-(?:ant|proj|svcacct|or)-[\w-]{16,}|sk-[A-Za-z0-9]{32,}|github_pat_\w{30,}|AIza[\w-]{35}"
    r"|(?:hf|npm|gsk|whsec)_[A-Za-z0-9]{30,})",
    re.ASCII,
)
# The patterns see one bounded word at a time, which keeps the search linear.
_WORD = re.compile(r"[\w.:/@+=%~!$^&*-]{16,4000}", re.ASCII)
_NAME = re.compile(r"(?:[./_-]*+[a-z]{1,12}+(?![a-z]))++[./_-]*+")  # a path or a slug, too regular to be a key
_KEY_CHARACTERS = re.compile(r"[\w.+/=-]*", re.ASCII)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----((?:[\w+/=\s\\:,→]|-(?!-)){40,20000})")
_VALUE = r"([\w+/.~!@#%^&*-]{8,500}={0,2})(?![\w(\[])"
_RUN = re.compile(r"\S{8,}")
_REFERENCE = re.compile(r"[$%*<]|(?:\w+\.)+[A-Za-z_]\w*$|\.{0,2}/\w+/")  # to a variable, a field or a file
# The last letter of an escaped line break, a colour code or a URL's escape would pass for the start of the next word.
_ESCAPE = re.compile(r"\\[nrt]|(?:\x1b|\\u001b)\[[0-9;]{0,60}[mK]|%(?:20|22|3D)(?=sk-|gh|AIza)")


class Masked(Struct, frozen=True):
    """A text without its secrets, and how many places were masked."""

    text: str
    count: int


def mask_secrets(text: str) -> Masked:
    pieces, position, count = [], 0, 0
    for start, end in sorted(_secret_spans(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
            count += 1
        position = max(position, end)
    return Masked("".join([*pieces, text[position:]]), count)


def find_secrets(text: str) -> list[str]:
    """The values themselves, each once."""
    return list(dict.fromkeys(text[start:end] for start, end in _secret_spans(text)))


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    text = _ESCAPE.sub(lambda found: " " * len(found[0]), text)
    yield from (found.span(1) for found in _PRIVATE_KEY.finditer(text))
    # Loading the patterns takes a fifth of a second, which a title seldom needs.
    for found in _named_values().finditer(text) if _may_hold_value(text) else ():
        if _looks_random(found[1]):
            yield found.span(1)
    known: dict[str, list[tuple[int, int]]] = {}
    for word in _WORD.finditer(text):
        if word[0] not in known:
            known[word[0]] = list(_keys_in(word[0]))
        yield from ((word.start() + start, word.start() + end) for start, end in known[word[0]])


def _keys_in(word: str) -> Iterator[tuple[int, int]]:
    for pattern in [_NEWER_KEYS] if _NAME.fullmatch(word) else _key_patterns():
        for found in pattern.finditer(word):
            if not found[0].startswith("://"):
                rest = _KEY_CHARACTERS.match(word, found.end())  # some patterns stop short of the key's end
                yield found.start(), rest.end() if rest else found.end()
            elif not _REFERENCE.match(found[1]):  # of a URL, only the password
                yield found.span(1)


def _may_hold_value(text: str) -> bool:
    return any(any(map(str.isdigit, run)) for run in _RUN.findall(text))


def _looks_random(value: str) -> bool:
    """Unlike `password = new_password` or `max_tokens = 10000000`."""
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value)) and not _REFERENCE.match(value)


@cache
def _key_patterns() -> list[re.Pattern[str]]:
    patterns = [_NEWER_KEYS]
    for detector in _DETECTORS:
        module, _, name = detector.partition(".")
        patterns += getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name).denylist
    return patterns


@cache
def _named_values() -> re.Pattern[str]:
    """A value that is assigned to a name such as `password`, or that follows `Bearer`."""
    from detect_secrets.plugins.keyword import DENYLIST

    names = "|".join((*DENYLIST, "api-key", "token", "key_base", "(?-i:_KEY)")).replace("|pwd|", "|")
    assigned = (
        rf"(?:{names})(?:[_-]?(?:access[_-]?)?key)?[\\\"'\]]{{0,3}} {{0,40}}(?::=|=>|[:=]) {{0,40}}[\\\"'`]{{0,2}}"
    )
    # As people write it in a prompt, or pass it to a program.
    kinds = r"\b(?:password|passphrase|secret|token|(?:api|access|the|my|this|our) key)"
    told = rf"(?:{kinds}(?: for [\w-]{{1,40}})?(?: is:?|:)|--(?:password|token|api-key))"
    marked = r"bearer |authorization: basic |<password>|\blogin \S{1,80} password |\bcurl .{0,200}-u [\w.@-]{1,80}:"
    return re.compile(rf"(?:{assigned}|{told} [\"'`]?|{marked}){_VALUE}", re.IGNORECASE)
