"""Finds the sentences of a prompt that read like rules. It would rather keep one too many."""

import re
from collections.abc import Iterator

_ENGLISH = (
    r"(?<!was )(?<!were )(?<!\bI )(?<!has )(?<!had )(?:never(?! mind)|always)|must(?:n['’]t)?|shall|(?<!\bI )(?<!\bthey )(?<!that )(?:do not|don['’]?t)"
    r"(?! (?:know|think|see|understand|remember|worry|mind|seem|have|exist|match|work))"
    r"|should(?: not|n['’]t| only| stay| remain)|may not|cannot be|can['’]t be|make sure|be sure|ensure|avoid"
    r"|only (?:ever|use|run|edit|touch|change|modify|commit|write|push|deploy|if|when|after|with)|use only"
    r"|under no circumstances?|at all times|from now on|going forward|not allowed|forbidden|prohibited"
    r"|off[- ]limits|mandatory|(?:is|are) required|ha(?:ve|s) to (?:be|stay|remain)|needs? to (?:stay|remain)"
    r"|no need to|stick (?:to|with)|prefer|remember (?:to|that)|at most|no more than|refrain|stay (?:away|out|within)"
    r"|without (?:asking|changing|breaking|touching|modifying|my|permission|approval)|let['’]?s not"
    r"|(?:ask|check with|tell) me (?:first|before)|leave \S+(?: \S+){0,4} (?:alone|as is|untouched|unchanged)"
    r"|(?:use|using) \S+(?: \S+){0,3},? (?:instead|not|rather than)|read-only"
)
_OTHER_SPACED = (
    r"nunca|siempre|jamás|no (?:debes?|uses|toques|cambies|modifiques|borres)|debes?|prohibido|asegúrate"
    r"|sempre|não (?:deve|use|altere|mude|modifique)|deve|proibido|mai|non (?:devi|usare|modificare|toccare)|vietato"
    r"|jamais|toujours|ne \S+ pas|n['’]\S+ pas|doit|doivent|il faut|interdit"
    r"|nie(?:mals)?|immer|muss|müssen|musst|darf|dürfen|darfst|keinesfalls|verboten|bitte (?:nicht|keine?)"
    r"|nooit|altijd|никогда|всегда|нельзя|должн?\w+|обязательно|запрещено|не \w+(?:ай|яй|уй|йте)|asla"
)
_UNSPACED = (
    "不要|不得|不能|不准|不许|不允许|不可|不用|禁止|严禁|必须|必須|务必|務必|一定要|绝不|絕不|绝对|絕對|千万|切勿|请勿|請勿|别改|别动|别用|别删"
    "|只能|只用|只准|只允许|始终|永远|一律|确保|確保|记住|保持|避免|统一用"
    "|ないで|てはいけ|てはなら|なければ|必ず|絶対|常に|こと。|하지 ?마|지 마|반드시|절대|항상|금지|해야|안 ?됩니다|안 ?돼"
)
_OPENING = (
    r"^\W*(?:(?:please|and|but|also|just|then)\W+)*(?:keep|only|preserve|stop|no (?:new|more|changes|\w+ing)\b"
    r"|(?:hard |new )?(?:rule|constraint|requirement|important|critical|warning|policy)s?\b[^:\n]{0,20}:)"
)
_CUE = re.compile(rf"\b(?:{_ENGLISH}|{_OTHER_SPACED})\b|{_UNSPACED}|{_OPENING}", re.IGNORECASE)
_RULE_HEADING = re.compile(
    r"\W*(?:\w+ ){0,2}(?:rules|constraints|requirements|restrictions|non-goals|out of scope|规则|约束|要求|注意事项)\W*",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)、])\s*(?:\[.\] )?")
# A line that the next one continues: the text was wrapped, and the sentence goes on.
_BREAK = re.compile(
    r"(?<![\w,])\n|\n(?![a-z])|(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\d\.)[ \t]+|(?<=[。！？])"
)
_LONGEST, _REACH = 600, 250


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _BREAK.split(text) if part.strip()]


def rules_in(prompt: str) -> list[str]:
    """Each is a verbatim part of the prompt."""
    return list(dict.fromkeys(_rules(prompt)))


def _rules(prompt: str) -> Iterator[str]:
    listing = False  # the line before introduced a list of rules
    for sentence in sentences(prompt):
        marker = _LIST_ITEM.match(sentence)
        text = sentence[marker.end() :] if marker else sentence
        listed = listing and marker is not None
        if not marker:
            listing = _RULE_HEADING.fullmatch(text[:80]) is not None
            if listing:
                continue
        if len(text) > _LONGEST:
            yield from _around_cues(text)
        elif text and (listed or _CUE.search(text)) and not _is_question(text):
            listing |= text.endswith((":", "："))
            yield text.lstrip("#/> ") if text.startswith(("#", "// ", "> ")) else text


def _is_question(text: str) -> bool:
    return text.endswith(("?", "？")) and not re.search(
        r"\b(?:can|could|would) (?:you|we)\b|please", text, re.I
    )


def _around_cues(text: str) -> Iterator[str]:
    """An endless line, such as a pasted log, gives up the words around each cue."""
    position = 0
    while cue := _CUE.search(text, position):
        start, position = max(cue.start() - _REACH, position), cue.end() + _REACH
        yield text[start:position].strip()
