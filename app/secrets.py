"""Finds keys, tokens and passwords by their shape, or by the name that they are given.

It would rather hide a harmless value than show a secret. Every repeat is bounded, so a search is linear.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

MASK = "[secret masked]"

# Keys that say what they are: Anthropic's and OpenAI's, GitHub's, GitLab's, AWS's, Google's, Slack's and so on.
_KEY = re.compile(
    r"(?:sk-(?:ant|proj|svcacct|or)-[\w-]{16}|sk-[A-Za-z0-9]{32}|sk_live_\w{16}|rk_live_\w{16}|sq0csp-[\w-]{30}"
    r"|gh[pousr]_\w{36}|github_pat_\w{30}|gl[a-z]{2,5}-(?=[\w-]{0,19}[A-Z\d])[\w-]{20}|A[KS]IA[A-Z\d]{16}"
    r"|AIza[\w-]{35}|GOCSPX-[\w-]{20}|ya29\.[\w-]{30}|xox[a-z]-\d[\w-]{10}|xapp-\d[\w-]{10}|SG\.[\w-]{22}\.[\w-]{20}"
    r"|hf_[^\W_]{30}|npm_[^\W_]{30}|gsk_[^\W_]{30}|xai-[^\W_]{30}|whsec_[^\W_]{30}|dop_v1_\w{30}|pypi-Ag[\w-]{50}"
    r"|eyJ[\w-]{10,500}\.[\w-]{2}|M[\w-]{23,25}\.[\w-]{6}\.[\w-]{27}|AA(?<=\d{8}:AA)[\w-]{33})"
    r"(?:[\w+/=-]|\.(?=\w)){0,4000}",
    re.ASCII,
)
_LETTER_BEFORE = re.compile("(?<=[A-Za-z])")
# The last letter of an escaped line break, a colour code or a URL's escape would pass for the start of the next word.
_ESCAPE = re.compile(r"\\[nrt]|\x1b\[[0-9;]{0,60}[mK]|\\u001b\[[0-9;]{0,60}[mK]|%(?:20|22|3D)(?=sk-|gh|AIza)")

# The rest are sought in lower case. The last group that took part is the secret.
_GIVEN = r"[\\\"'\]]{0,3}[ \t]{0,40}(?::=|=>|[:=](?![:=]))[ \t]{0,40}"
_QUOTED = r"\\?[\"'`]([^\s\\\"'`,;:)+][^\n\\\"'`]{3,200})\\?[\"'`]"
_ARGUMENT = r"(?:\\?[\"']([^\n\\\"']{3,200})|([^\s\\\"'`]{3,200}))"
_RANDOM = r"[\\\"'`]{0,2}(?=[^\s\d]{0,60}\d)(?=[^\sa-z]{0,60}[a-z])([\w+/.~!@#%^&*-]{8,500}+={0,2})(?![\w(\[])"
_PASSWORD = (
    r"(?:pass(?:word|wd|phrase|(?<=\w[_.-]pass)|(?<![a-z]pass)(?==|\\?[\"']:|: [\"']))|pwd(?<=\wpwd)|pw(?<=_pw)|secret)"
)
_TOKEN = r"(?:token|apikey|key(?:(?<=[_-]key)|(?<=(?:ess|ret|ate|unt)key))(?:_base)?|credentials?|auth)"
_PROSE = r"(?:an?|the|not?|in|on|at|for|now|still|too|set|sent|wrong|(?:in)?valid|incorrect|empty|\w+(?:ed|ing|ly))"
_NAMED = re.compile(
    rf"{_PASSWORD}(?:{_GIVEN}(?:{_QUOTED}|{_RANDOM})|=(?!=)([^\s\\\"'`&,;()]{{4,200}}+)(?![,()])"
    rf"|(?:: | = )(?!{_PROSE} )([a-z][a-z !-]{{7,80}}+)(?=\.?$|\t)"
    rf"|(?: for [\w-]{{1,40}})? is:? (?:{_QUOTED}|{_RANDOM}|(?<!secret is )(?!{_PROSE}\b)(\w[\w !@#-]{{3,80}})))"
    rf"|{_TOKEN}{_GIVEN}{_RANDOM}"
    rf"|(?:token|key(?:(?<=(?:api|the|our) key)|(?<=my key)|(?<=this key)|(?<=access key)))"
    rf"(?: for [\w-]{{1,40}})?(?: is:?|:) {_RANDOM}"
    rf"|authorization{_GIVEN}[\\\"']{{0,2}}(?:(?:bearer|basic|token|bot|api-?key|key) ([\w+/.~=-]{{6,4000}})"
    rf"|(?:[\w-]{{1,30}} )?{_RANDOM})|bearer {_RANDOM}|cookie: ([\w.-]{{1,80}}=[^\n\"']{{8,4000}})"
    rf"|--(?:password|token|api-key)[ =](?!-){_ARGUMENT}|<password>([^<\n]{{3,200}})|login \S{{1,80}} password (\S+)"
    rf"|(?:(?:mysql|mariadb)[^\n|;&]{{0,200}}? -p|sshpass -p ?|docker login[^\n|;&]{{0,200}}? -p "
    rf"|redis-cli[^\n|;&]{{0,200}}? -a |curl [^\n|;]{{0,200}}?-(?:u|-user) [\"']?[\w.@-]{{0,80}}:){_ARGUMENT}"
    r"|://[\w.%+@-]{0,200}:(?!\d{1,5}[?#,])([^\s/\"'`]{1,500})@|hooks\.slack\.com/services/([\w/]{20,200})"
    r"|arn:aws[\w-]{0,20}:[\w-]{0,40}:[\w-]{0,30}:(\d{12})"
    r"|-----begin [a-z\d ]{0,20}private key[a-z ]{0,6}-----((?:[\w+/=\s\\:,→]|-(?!-)){40,20000})",
    re.MULTILINE,
)
# A variable, a field, a file, a type or a placeholder stands where the value would.
_NO_VALUE = re.compile(
    r"[$%*<{\[]|\.{0,2}/\w+/|(?:(?:\w+\.)+[a-z_]+|[a-z_]*(?:password|passwd|secret|token)|true|false|none|null|undefined"
    r"|required|optional|\d{1,5}|x+|\.+)$"
)


class Masked(Struct, frozen=True):
    """A text without its secrets, and how many places were masked."""

    text: str
    count: int


def mask_secrets(text: str) -> Masked:
    """Replaces each secret. Line breaks stay, so every line keeps its number."""
    pieces, position, count = [], 0, 0
    for start, end in sorted(_secret_spans(text)):
        if start >= position:
            pieces += [text[position:start], MASK, "\n" * text.count("\n", start, end)]
            count += 1
        position = max(position, end)
    return Masked("".join([*pieces, text[position:]]), count)


def find_secrets(text: str) -> list[str]:
    """Returns each secret once, less any that is short and plain enough to be an ordinary word elsewhere."""
    values = dict.fromkeys(text[start:end] for start, end in _secret_spans(text))
    return [value for value in values if len(value) >= 16 or re.search(r"\d\D|\D\d", value)]


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    text = _ESCAPE.sub(lambda found: "\t" * len(found[0]), text).replace("\r", "\t")
    for found in _KEY.finditer(text):
        if not _LETTER_BEFORE.match(text, found.start()):
            yield found.span()
    # Only this letter would change the text's length in lower case.
    for found in _NAMED.finditer(text.replace("İ", "I").lower()):
        group = found.lastindex or 0
        if not _NO_VALUE.match(found[group]):
            yield found.start(group), found.start(group) + len(found[group].rstrip(". "))
