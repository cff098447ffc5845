"""The words that mark a sentence as a rule, in lower case. Every repeat is bounded, so a search is linear."""

import re
from collections.abc import Iterator
from functools import cache

_WORDS = r"\S{1,80}(?: \S{1,80}){0,5}"
_STATES = "know|think|see|understand|remember|worry|mind|seem|have|exist|match|work|care|appear|believe"
_ENGLISH = (
    r"never(?<!was never)(?<!were never)(?<!\bi never)(?<!has never)(?<!had never)(?! mind)",
    r"always(?<!was always)(?<!were always)(?! fails| errors| crashes| seems)",
    rf"do(?<!\bi do)(?<!\bthey do)(?:\W{{1,3}}not|n['’]?t)(?! (?:{_STATES})\b)",
    r"i (?:do not|don['’]?t|never) (?:ever )?want|i (?:insist|forbid|require|expect you)|i['’]d rather",
    r"must(?:n['’]t)?(?! have been)|shall(?! i\b| we\b)|should(?: not|n['’]t| only| stay| remain| keep)",
    r"may(?<!that may)(?<!it may) (?:not|only)|can only|can(?:not|['’]t) (?:be|change)",
    r"you (?:cannot|can['’]t|should|have to)|make sure|be sure|be careful|ensure|avoid|refrain|prefer",
    r"stick (?:to|with)|remember(?:(?= ?[:,])| to| that)|only (?:if|when|after|with|through|via)",
    r"only (?:ever|use|run|edit|touch|change|modify|commit|write|read|push|deploy)",
    r"under no|on no account|at no (?:point|time)|at all (?:times|costs)|whatever you do|nowhere else",
    r"(?:essential|critical|crucial|vital|important|imperative) (?:that|to)|not ok(?:ay)?",
    r"prior to (?:each|any)",
    r"(?:you|to) (?:need to )?keep (?:the|all|every|it)|you need to|can(?:not|['’]t) (?:break|exceed|touch)",
    r"no matter what|from (?:now|here) on|going forward|for the rest of th(?:is|e)|non-negotiable",
    r"not (?:allowed|permitted|acceptable|negotiable|to be|to touch|to change)|no exceptions",
    r"forbidden(?<!403 forbidden)|prohibited|banned|disallowed|off[- ]limits|hands off",
    r"out of (?:scope|bounds)|mandatory|(?:is|are) (?:required|frozen|a must|not to|read-only)",
    r"ha(?:ve|s) to (?:be|stay|remain|go|use|pass|keep)|needs? to (?:stay|remain)|no need to",
    r"let['’]?s not(?! worry)|remains? un\w{1,12}ed|at most|no (?:more|longer) than",
    r"stays? (?:away|out|within|under|below|as|the same|unchanged|untouched|compatible)",
    r"no(?:body| one|thing) (?:may|should|is to)|unless i|whenever you|every time you|(?:need|require)s? my",
    r"without (?:asking|changing|breaking|touching|modifying|my|permission|approval)",
    r"(?:ask|check with|tell|warn)(?: me)? (?:first|before)|after (?:every|each) (?:change|edit|commit)",
    r"my (?:approval|permission|consent|sign-off|go-ahead)|only(?=\.?$)|belongs? in",
    r"before (?:every|each|any|you|committing|pushing|merging)",
    r"(?:as you go|on the go|along the way|in (?:the )?future|each time|every time|next time|from this point)",
    r"after (?:every|each) \w{1,20}|(?:i|we)(?: would|['’]d)? only want|wait for my|stay (?:in|on)",
    r"use [^\n,.]{1,60}, no \w{2,20}",
    rf"leave {_WORDS} (?:alone|as(?: it)? is|as they are|untouched|unchanged|intact)",
    rf"us(?:e|ing) (?:only|{_WORDS} (?:instead|not|rather than|only|exclusively|everywhere))",
)
_OTHER_SPACED = (
    "nunca|siempre|jamás|no (?:uses|toques|cambies|modifiques|borres|hagas|elimines|subas)|debe[ns]?",
    "prohibido|asegúrate|evit[ae]|mantén|sempre|não (?:use|altere|mude|modifique|faça|toque|apague)",
    "devem?|proibido|mai|non (?:devi|usare|modificare|toccare|cambiare|fare)|vietato|devono",
    r"jamais|toujours|ne (?:\S{1,30} ){0,2}pas|n['’]\S{1,30} (?:pas|que)",
    "doi[st]|doivent|il faut|interdite?|évitez?",
    "nie(?:mals)?|immer|muss|müssen|musst|darf|dürfen|darfst|keinesfalls|verboten|auf keinen fall",
    r"bitte (?:\S{1,40} ){0,4}(?:nicht|keine?n?|nur)|nicht (?:ändern|anfassen|löschen|verwenden)",
    "ausschließlich|(?:verwende|benutze|lösche|ändere) (?:nur|keine?n?)|nooit|altijd|moet|mag niet",
    "aldrig?|all?tid|måste|älä|nigdy|zawsze|musi|nikdy|vždy|nesmí|soha|ніколи|завжди",
    r"никогда|всегда|нельзя|долж\w{1,3}|обязательно|запрещено|не \w{1,20}(?:ай|яй|уй|йте|ите)|только",
    "asla|her zaman|mutlaka|sakın|jangan|selalu|harus|đừng|không (?:được|bao giờ)|luôn|phải",
    "ποτέ|πάντα|μην|أبدا|يجب|دائما|ممنوع|لا ت\\w{1,12}|هرگز|همیشه|باید|אסור|תמיד|לעולם|חובה",
)
_UNSPACED = (
    "不要|不得|不能|不[准準]|不[许許]|不允[许許]|不可|不用|不[应應该該]|禁止|禁用|[严嚴]禁|[须須]",
    "[务務]必|一定要|[绝絕决決]不|[绝絕][对對]|千[万萬]|勿|只允[许許]|[仅僅][限能用]|只使用",
    "[别別](?<![区區分特类類级級识識性个個差告][别別])(?![人的名处處])|只[能用准许許可在改]",
    "始[终終]|永[远遠]|一律|[确確]保|[记記][住得]|保持|避免|[统統]一(?:使?用|采用)|[总總]是",
    "每次|不[变變]|以[后後]都|都要|[请請]使?用|先[问問]我",
    "都需要|不需要|[应應][该該当當]|最多|至少|不超[过過]|前先|先[跟和向]我|用[中英]文|保留|以[内內]|我的?(?:同意|批准|[确確][认認])",
    "ないで|ては(?:いけ|なら|だめ|ダメ)|なければ|必ず|絶対|常に|こと。|禁じ|のみ|(?:で書いて|を使って|にして)ください",
    "지 ?마|지 말|반드시|절대|항상|금지|[해어아]야|안 ?됩니다|안 ?돼",
    "ห้าม|ต้อง|อย่า(?!ง)|कभी|हमेशा|मत |चाहिए",
)
_OPENING = (
    r"\W{0,10}(?:(?:please|and|but|also|just|then|oh|btw|ok)\W{1,4}){0,3}"
    r"(?:(?:keep(?! going)|only|preserve|stop \w{1,20}ing|limit|restrict)\b"
    r"|no (?!such|module|worries|problem|idea|luck|errors?|i\b|it\b|that|the|this|we\b)\w{1,20}(?<!ed)\b"
    r"(?![^\n]{0,80}\b(?:found|was|were|yet|available|exists?|needed|expected|added|involved)\b)"
    r"|(?:use(?! the | your | for )|treat|follow|stop and|max(?:imum)?|nothing (?:in|under)) "
    r"|(?:reply|respond|answer) in |target \w{1,20} \d|make no |hold off"
    r"|(?:write|put|name|run|log) (?:all|every|new) |work (?:on|in) (?:one|this|a single) "
    r"|(?:all|every|any)(?:thing)? [^\n]{1,80} "
    r"(?:should|needs?|requires?|gets?|go(?:es)? (?:through|in|to))\b"
    r"|(?:\w{1,12} ){0,2}(?:rule|constraint|requirement|important|policy|convention|reminder)s?"
    r"\b[^:\n]{0,20}(?::| [-—] )|(?:规则|規則|约束|約束|要求|注意|重要)[^：:\n]{0,8}[：:])"
)
# Where a sentence may begin although none has ended, as in a log.
_FRESH_START = re.compile(r"\n|\\n| (?=[A-Z][a-z]|IMPORTANT|RULE)")


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """Compiled on first use, since most commands look for no rule."""
    spaced = rf"(?<![\w-])(?:{'|'.join((*_ENGLISH, *_OTHER_SPACED))})(?![\w-])"
    return re.compile(_OPENING), re.compile(spaced), re.compile("|".join(_UNSPACED))


@cache
def _other_languages() -> re.Pattern[str]:
    return re.compile(rf"{'|'.join((*_OTHER_SPACED, *_UNSPACED))}")


def is_english(cue: re.Match[str]) -> bool:
    return cue[0].isascii() and _other_languages().fullmatch(cue[0]) is None


def cues_in(text: str) -> Iterator[re.Match[str]]:
    """Not in order. Their positions hold for `text`."""
    opening, spaced, unspaced = _patterns()
    # İ is the one letter whose lower case is longer. An escaped line break parts words as a real one does.
    lower = text.replace("İ", "I").lower().replace("\\n", " \n")
    starts = (0, *(found.end() for found in _FRESH_START.finditer(text)))
    yield from filter(None, (opening.match(lower, start) for start in starts))
    yield from spaced.finditer(lower)
    if not text.isascii():
        yield from unspaced.finditer(lower)
