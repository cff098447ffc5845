"""Cuts the agent's prose into passages that stand by themselves, and tells what kind each is."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from ctxvet.checkpoint.phrasing import code
from ctxvet.checkpoint.sentences import sentences
from ctxvet.text import one_line

DIAGNOSIS = re.compile(
    r"\b(?:root cause|the (?:real |actual |fundamental )?(?:problem|issue|bug|cause|culprit|reason)(?: is| was|:)"
    r"|I (?:see|found) the (?:\w+ )?(?:problem|issue|bug)|found (?:it|the (?:\w+ )?(?:problem|issue|bug))"
    r"|there['’]s the (?:issue|problem|bug)|smoking gun|caused by|that explains"
    r"|blocking issue|is failing because|fails because)"
    r"|原因|根因|问题[在是出]|問題[在是出]",
    re.IGNORECASE,
)
FINDING = re.compile(
    rf"{DIAGNOSIS.pattern}|\b(?:turns out|because|confirm(?:s|ed)|I found|which means|this means|the fix)\b|因[为為]",
    re.IGNORECASE,
)
ADMISSION = re.compile(
    r"\b(?:I was wrong|my mistake|no, I['’]m not sure|I (?:incorrectly|wrongly"
    r"|assumed)|scratch that|I take that back)\b"
    r"|我[错錯]了|搞[错錯]",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    rf"{ADMISSION.pattern}|\b(?:(?:was|is) (?:\w+ly )?a (?:misdiagnosis"
    r"|red herring|dead end)|(?:rules|ruled) (?:\w+ )?out"
    r"|(?:is|was)(?: not|n['’]t) the (?:\w+ )?(?:problem|issue|cause|culprit)|(?:does|did)(?: not|n['’]t) (?:help|fix)"
    r"|(?:does|did)(?: not|n['’]t) work|was(?: not|n['’]t) (?:sufficient|enough)"
    r"|won['’]t work|made (?:it worse|no difference))\b"
    r"|[并並]?不是.{0,12}原因|行不通|[没沒]有效果",
    re.IGNORECASE,
)
DECISION = re.compile(
    r"\b(?:decided|I chose|going with|I['’]ll (?:keep|use|leave|go with|skip)|I(?:['’]d)? recommend|the fix(?: is|:)"
    r"|(?:is|approach is|seems) (?:cleaner|cleanest|simpler|simplest|safer)|take (?:theirs|ours)"
    r"|(?:I|we|let me|use|switch)\b.{0,200}(?:instead|rather than))|[决決]定|改用|改成|而不是|[暂暫]不|不需要",
    re.IGNORECASE,
)
GUESS = re.compile(r"\b(?:might|maybe|probably|likely|perhaps|I suspect|I think|could be)\b|可能|也[许許]|大概", re.I)
INTENT = re.compile(
    r"\b(?:let me|let['’]s|I['’]ll|I will|I need to|we need to|I['’]m (?:going to|\w+ing)|next|the fix)\b|^now\b"
    r"|[让讓]|接下[来來]|[现現]在",
    re.IGNORECASE,
)
PROMISE = re.compile(
    r"\b(?:next,? I|I['’]ll (?:now|next|then)|next steps?|remaining|remains?|still (?:to|need)|left to)\b|下一步", re.I
)
CONCESSION = re.compile(
    r"\W*(?:you['’]re (?:\w+ )?right|good catch|got it|my (?:mistake|bad)|sorry|你[说說]得[对對])", re.I
)
_OUTCOME = re.compile(
    r"\b(?:fix(?:ed|es)?|added|removed|changed|renamed|now|pass(?:es|ed)?|fail(?:s|ed)?|not|never|only|bug)\b",
    re.IGNORECASE,
)
_SPECIFIC = re.compile(r"`[^`]+`|https?://|\w\.\w{1,4}\b|\d+")
_PLEASANTRY = re.compile(
    r"^(?:(?:you['’]re (?:absolutely )?right|(?:good|great|excellent"
    r"|nice)(?: (?:point|catch|question|call|observation))?"
    r"|perfect|ok(?:ay)?|ah|ha|hmm|yeah|yep|right|done|understood|got it|interesting|exactly"
    r"|sure|there it is|wait)(?:[!.,:]+| ?[-—–]) *)+",
    re.IGNORECASE,
)
_FILLER = re.compile(
    r"(?:(?:Now|Next|First|But),? )?(?:let me|let['’]s|I['’]ll) (?:also |now |first )?"
    r"(?:check|look|read|run|see|verify|trace|find|confirm|re-read|search|explain|know|start"
    r"|compile|summari[sz]e|provide|review|take stock)\b"
    r"|here['’]s (?:the|my|a|what)[^.`]{0,40}$|(?:now I|I now) (?:see|have|understand)[^`]{0,50}$|I have (?:enough|all)"
    r"|I['’]m (?:check|look|read|runn|pull|inspect|review|verify)ing\b|if you want"
    r"|would you like|you['’]re (?:absolutely )?right\b"
    r"|I see the \w+(?: clearly)?(?: now)?\W*$|based on my [^`]{0,60}$|no response requested",
    re.IGNORECASE,
)
_SUMMARY_HEADING = re.compile(
    r"^#+ .{0,20}(?:summary|conclusion|verdict|findings|总结|總結|结论|結論)", re.IGNORECASE | re.MULTILINE
)
_LINK = re.compile(r"\[`?([^\]`\n]{1,200})`?\]\(/[^)\s]{1,400}\)")  # to a local file
_READ, _PASSAGE, _SHORTEST = 8000, 480, 24  # characters


def passages(text: str) -> list[str]:
    """Paragraphs without their chatter. A list stays with its lead-in: alone, an option would read like a fact."""
    return list(dict.fromkeys(_passages(text)))


def _passages(text: str) -> Iterator[str]:
    lead = ""
    for paragraph in _prose(text).split("\n\n"):
        lines = [line for line in paragraph.split("\n") if not line.lstrip().startswith(("|", "---"))]
        parts = _without_chatter(sentences("\n".join(lines)))
        joined = " ".join(parts).removeprefix("- ").lstrip("# ")
        if not parts:
            lead = ""
        elif parts[-1].endswith((":", "：")) or parts[-1].startswith("#") or len(lead + joined) <= _SHORTEST:
            lead += joined + (": " if parts[-1].startswith("#") and not joined.endswith(":") else " ")
        else:
            yield clipped(lead + joined, _PASSAGE)
            lead = ""
    if len(lead.encode()) > 2 * _SHORTEST:
        yield clipped(lead.rstrip(": "), _PASSAGE)


def clipped(text: str, limit: int) -> str:
    """One line, cut at the end of a sentence where one is near."""
    line = one_line(text, limit)
    end = line.rfind(". ", limit * 2 // 3) if len(line) == limit else -1
    return line if end < 0 else f"{line[: end + 1]} …"


def digest(text: str, room: int) -> list[str]:
    """The most telling passages that fit in `room` characters, in their own order."""
    found = passages(text)

    def worth(part: str) -> float:
        cues: float = 3 * bool(FINDING.search(part)) + 2 * bool(DECISION.search(part))
        cues += bool(_OUTCOME.search(part)) + min(len(_SPECIFIC.findall(part)), 4) / 2
        return cues + 3 * (part == found[0]) + bool(PROMISE.search(part)) - len(part) / _PASSAGE

    chosen: dict[str, str] = {}
    for part in sorted(found, key=worth, reverse=True):
        if len(part) <= room or not chosen:
            chosen[part] = clipped(part, room + 1)
            room -= len(part)
    return [chosen[part] for part in found if part in chosen]


def gist(text: str, limit: int) -> str:
    """The opening of a message, less its pleasantries."""
    return clipped(_PLEASANTRY.sub("", _prose(text).strip()), limit)


def closing(text: str, limit: int) -> str:
    """The end of a message, where it says what comes next or asks what should."""
    parts = sentences(_prose(text[-_READ:]))
    kept = parts[-1:]
    while len(kept) < len(parts) and len(" ".join(parts[-len(kept) - 1 :])) <= limit:
        kept = parts[-len(kept) - 1 :]
    return one_line(_PLEASANTRY.sub("", " ".join(kept)), limit)


def asks(text: str) -> bool:
    return any(part.endswith(("?", "？")) for part in sentences(text[-600:].replace("**", ""))[-2:])


def report_body(report: str) -> str:
    """A subagent's report from its own summary on, or else from where its chatter ends."""
    if found := _SUMMARY_HEADING.search(report):
        return report[found.start() :]
    opening, gap, rest = report.strip().partition("\n\n")
    is_chatter = len(opening) < 300 and "`" not in opening and any(map(_is_chatter, sentences(opening)))
    return rest.lstrip("-\n") if gap and is_chatter else report


def _prose(text: str) -> str:
    """A short code block stays, since the sentence before it needs it."""
    pieces = _LINK.sub(r"`\1`", text[:_READ].replace("**", "")).split("```")
    for index in range(1, len(pieces), 2):
        block = pieces[index].partition("\n")[2]
        pieces[index] = code(one_line(block, 140)) if block.strip() else ""
    return "".join(pieces)


def _without_chatter(parts: list[str]) -> list[str]:
    parts = list(dropwhile(_is_chatter, parts))
    while parts and _is_chatter(parts[-1]):
        parts.pop()
    return [_PLEASANTRY.sub("", part) for part in parts[:1]] + parts[1:]


def _is_chatter(sentence: str) -> bool:
    rest = _PLEASANTRY.sub("", sentence)
    return not rest or rest.endswith(("?", "？")) or bool(_FILLER.match(rest))
