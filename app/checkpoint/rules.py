"""Finds the person's standing rules by their form alone. A false rule is sent for ever, so few are listed."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .evidence import Excerpt

_LONGEST, _LONG_MESSAGE = 400, 1500  # characters
_MOST_OFFERED = 8
_READ_WHOLE, _REACH = 50_000, 250  # characters at each end of a message, and on each side of a cue

_OPENING = re.compile(
    r"(?:(?:please|and|but|also|important|remember|rule)\W{1,3}){0,2}"
    r"(?:(?:never|always)[ ,](?!mind|heard|seen|been|had\b|got\b|the\b|a\b|\w+(?:[^e\W]ed|[^su\W]s|[^r\W]ing)\b)"
    r"|do(?: not|n['’]?t) ever |you must (?:never|always|not) |from now on\b|under no circumstances\b)"
    r"|请?(?:永远|永遠|始终|始終|严禁|嚴禁|切勿|绝对不要|絕對不要)",
    re.IGNORECASE,
)
# In running talk this mostly steers one step. As an item of a list, it was set down as a rule.
_PROHIBITION = re.compile(r"do(?: not|n['’]?t) (?!worry|forget|know|need)", re.IGNORECASE)
# These tie a sentence to its moment, or to something that it does not name.
_PASSING = re.compile(
    r"\b(?:yet|for now|right now|this time|today)\b|^(?:\w+ ){2,4}(?:it|this|that|them)\W*$", re.IGNORECASE
)
_RULE_HEADING = re.compile(
    r"(?:#+ )?\W{0,2}(?:(?:hard|ground|standing|general|important|my) )?"
    r"(?:rules|constraints|规则|規則|约束|約束)\W{0,4}",
    re.IGNORECASE,
)
# The look-ahead has the first letter of each cue, and makes a search of a log several times as fast.
_CUE = re.compile(
    r"(?=[adfgijlmnostuwвн\u3040-\ud7af])(?:"
    r"\b(?:never(?! mind)|always|(?<!\bwe )(?<!they )(?:do not|don['’]?t(?! (?:know|think|see|understand|worry|have)))"
    r"|must(?!-| have been)|should(?: not|n['’]t)"
    r"|avoid|only (?:use|edit|touch|change)|make sure|from now on|under no|going forward"
    r"|not allowed|forbidden|off.limits"
    r"|leave \S+ (?:\S+ ){0,3}alone|ask (?:me )?(?:first|before)|without (?:asking|my)"
    r"|nunca|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда|нельзя)\b"
    r"|不要|不得|禁止|严禁|嚴禁|必须|必須|务必|務必|永远|永遠|ないで|必ず|絶対|반드시|절대|지 ?마)",
    re.IGNORECASE,
)

_LIST_ITEM = re.compile(r"\s*(?:[-*+•]\s+|\d{1,3}(?:[.)]\s+|、))(?:\[.\] )?")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\betc\.)(?<!\.\.)\s+|(?<=[。！？])")
_UNFINISHED = re.compile(r"(?:,|\b(?:an?|the|and|or|of|to|in|on|at|by|for|from|with|under|against|than))$")
_WRAPPED_WIDTH = 50


class Sentence(NamedTuple):
    """A whole sentence of a message, on one line."""

    text: str
    in_list: bool
    under_heading: bool  # it is in a list under a heading such as Constraints


def rules_in(message: str) -> list[str]:
    """Returns the sentences that are unmistakably rules."""
    return [sentence.text for sentence in sentences(message) if _is_rule(sentence)]


def offers(messages: Iterable[Excerpt]) -> list[Excerpt]:
    """Returns the latest sentences that have a rule's cue, but are not plain enough to be listed unasked."""
    found = {
        sentence.text: Excerpt(sentence.text, message.source)
        for message in messages
        if _CUE.search(message.text)
        for sentence in sentences(message.text)
        if _is_offered(sentence, message.text)
    }
    return list(found.values())[-_MOST_OFFERED:]


def typed_sentences(proposals: Iterable[str], messages: Iterable[Excerpt]) -> list[Excerpt]:
    """Returns those of a model's proposals that are whole sentences of the person's, as the person typed them."""
    typed = {
        _bare(sentence.text): Excerpt(sentence.text, message.source)
        for message in messages
        for sentence in sentences(message.text)
    }
    proposed = (_bare(sentence.text) for proposal in proposals for sentence in sentences(proposal))
    return [typed[text] for text in dict.fromkeys(proposed) if text and text in typed]


def cued_lines(text: str, start: int, stop: int) -> Iterator[str]:
    """Yields each line between two places that has a cue. Of an endless line, it yields the cue's surroundings."""
    while cue := _CUE.search(text, start, stop):
        earliest, latest = max(cue.start() - _REACH, 0), cue.end() + _REACH
        first = text.rfind("\n", earliest, cue.start()) + 1 or earliest
        line = text[first:latest].partition("\n")[0]
        start = max(first + len(line), cue.end())
        yield line


def worth_reading(message: str) -> str:
    """Returns the message, or only the ends and the lines with a cue of a huge paste."""
    start, stop = message.find("\n", _READ_WHOLE), message.rfind("\n", 0, -_READ_WHOLE)
    if not 0 < start < stop:
        return message
    return "\n\n".join([message[:start], *cued_lines(message, start, stop), message[stop:]])


def _bare(sentence: str) -> str:
    return sentence.strip("\"'“”「」*. 。")


def _is_rule(sentence: Sentence) -> bool:
    text = sentence.text.replace("*", "")
    opens_like_one = _OPENING.match(text) or (sentence.in_list and _PROHIBITION.match(text))
    is_plain = bool(opens_like_one) and not _PASSING.search(text)
    return _is_statement(text) and (sentence.under_heading or is_plain)


def _is_offered(sentence: Sentence, message: str) -> bool:
    """A long message is mostly a paste, in which a cue counts only where it opens a sentence."""
    find = _CUE.match if len(message) > _LONG_MESSAGE else _CUE.search
    return _is_statement(sentence.text) and bool(find(sentence.text)) and not _is_rule(sentence)


def _is_statement(text: str) -> bool:
    """A question is no rule, and a sentence that ends in a colon lacks its object."""
    return len(text) <= _LONGEST and not text.endswith(("?", "？", ":", "："))


def sentences(message: str) -> Iterator[Sentence]:
    """Yields the sentences of a message's prose. Fenced blocks and quoted lines are someone else's text."""
    under_heading = False
    for paragraph in _paragraphs(message):
        marker = _LIST_ITEM.match(paragraph)
        if marker:
            paragraph = paragraph[marker.end() :]
        elif under_heading := bool(_RULE_HEADING.fullmatch(paragraph.strip())):
            continue
        for text in _SENTENCE_END.split(paragraph):
            if text.strip():
                yield Sentence(text.strip(), bool(marker), under_heading)


def _paragraphs(message: str) -> list[str]:
    """Returns the lines, with each wrapped one joined to the line that it continues."""
    paragraphs: list[list[str]] = []
    before, is_fenced = "", False
    for line in map(str.rstrip, message.split("\n")):
        if line.lstrip().startswith("```"):
            is_fenced, line = not is_fenced, ""
        if is_fenced or line.lstrip().startswith(">"):
            line = ""
        if line and _continues(before, line):
            paragraphs[-1].append(line)
        elif line:
            paragraphs.append([line])
        before = line
    return [" ".join(map(str.strip, lines)) for lines in paragraphs]


def _continues(before: str, line: str) -> bool:
    if not before or before.startswith("#") or _LIST_ITEM.match(line) or _CUE.match(line.lstrip()):
        return False
    is_indented = len(line.lstrip()) - len(line) < len(before.lstrip()) - len(before)
    is_wrapped = len(before) >= _WRAPPED_WIDTH and (line.lstrip()[0].islower() or line.lstrip()[0] == "`")
    return is_indented or is_wrapped or bool(_UNFINISHED.search(before[-10:]))
