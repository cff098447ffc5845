"""Judges which of the person's sentences are standing rules, and which later sentence takes one back."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from . import weights
from .candidates import Candidate, candidates
from .cues import cues_in, is_english
from .scoring import Features, chance
from .sentences import sentences, shape, stems

LISTED, OFFERED = 0.5, 0.08  # the chance of being a standing rule from which a sentence is one or the other

_CLAUSE = (
    r"(?:^|[,;:.—–\]] ?| - |\n|\\n|\d )\W{0,3}"
    r"(?:(?:and|but|please|just|also|so|then|oh|btw|ok|no|omfg|can you|make sure|be sure|you|we)\W{1,3}){0,3}"
)
# Each is searched for in the sentence, in lower case and without emphasis.
_SIGNS = {
    "forbids": rf"{_CLAUSE}(?:never|do not|don['’]?t|avoid|refrain|under no|on no account|stop \w+ing)\b",
    "always": (
        rf"{_CLAUSE}(?:always|only (?:ever|use|run|edit|touch|change|modify|commit|write"
        r"|the)|prefer|stick|stay)\b(?! \w+[^s\W]s\b)"
    ),
    "absolute": rf"{_CLAUSE}(?:never|always)\b(?! \w+(?:[^s\W]s|[^e\W]ed)\b)",
    "bare_no": r"(?:^|\n|\d )no (?!\w+ (?:\w+ed|\w+s \w+|at all)\b)\w",
    "preserves": (
        r"\b(?:leave|keep|preserve|remain|stay)s?\b.{0,80}\b(?:alone|as(?: it)? is|as they are|same|un\w+ed)\b"
    ),
    "keeps": (
        r"(?:^|\d |\n)(?:please )?(?:keep(?! \w+ing\b)|use|treat|follow|write|put"
        r"|reply in|respond in|answer in|work (?:on|in))\b"
    ),
    "chooses": r"\bus(?:e|ing) [^\n,.]{1,60}(?:, not?| instead of| rather than) ",
    "must": r"\b(?:must|mustn['’]t|shall|has to|have to)\b",
    "must_not": (
        r"\b(?:(?:must|should|may|can) ?(?:n['’]?o?t|never|only|always|stay|remain|keep)|can['’]t (?:be|change))"
    ),
    "banned": r"\b(?:forbidden|prohibited|banned|off.limits|frozen|not allowed|not permitted|mandatory|hands off)\b",
    "wish": (
        r"\b(?:i|we)(?: would|['’]d)? (?:(?:do not|don['’]?t|never|only) (?:ever )?want"
        r"|rather|insist|prefer|(?:like|want) to keep)"
    ),
    "consent": (
        r"\b(?:(?:ask|check with|tell|warn)(?: me)? (?:first|before)|unless i|without (?:asking"
        r"|my)|for my|my \w*(?:ok|approval|permission))"
    ),
    "lasting": (
        r"\b(?:from (?:now|here|this)|going forward|in future|for the rest|at all times|whenever|as you go"
        r"|on the go|(?:every|each) time|(?:before|after) (?:every|each|any|you"
        r"|committing|pushing)|everywhere|anywhere)"
    ),
    "general": r"\b(?:any(?:thing)?|all|every|new|ever)\b",
    "labelled": r"(?:^|\d |\n)(?:important|rule|constraint|requirement|policy|convention|remember|reminder)\b",
    "universal": r"(?:^|\d |\n)(?:all|every|any|each)\b.{1,60}\b(?:should|must|needs?|requires?|go(?:es)?)\b",
    "should": r"\bshould\b",
    "ensures": r"\b(?:ensure|make sure)\b",
    "ensures_all": r"\b(?:ensure|make sure)\b.{0,80}\b(?:all|every|each|any|always|never)\b",
    "one_task": r"\b(?:for now|yet|this time|right now|today|just this)\b|\bnow\W*$|这次|暂时",
    "points_back": r"\b(?:accordingly|this (?:plan|step|task|change))\b|^no,",
    "waives": r"\b(?:you|we) (?:do not|don['’]?t) (?:need|have) to\b",
    "pronoun": r"\b(?:don['’]?t|do not|keep|leave) (?:\w+ )?(?:it|that|this|them)\b",
    "about_reply": (
        r"\b(?:\d+ words(?!.*from now)|reply (?:with|to)|your (?:reply|turn)"
        r"|findings|other text|question mark|pass this)\b"
    ),
    "asks": r"\?$|^(?:can|could) you",
    "lets": r"\blet['’]?s\b",
    "narrates": (
        r"\b(?:i(?:['’]m| think| thought| saw| see| have a| did| was| got| actually| also)|was|were|didn['’]t|that['’]s"
        r"|it['’]s|seems?|because|probably|maybe|that should)\b"
    ),
    "describes": (
        r"\b(?:is|are|it|they|which|that|this|\w+s) (?:always|never|don['’]t)\b|\b(?:always|never) \w+(?:s|ed)\b"
    ),
    "code": r"[{};]$|\w=\w(?!.*\.$)|=>|\):|\]\(|\.\w+:\d+|^`(?![^`]+` \w)|\\\"|</|\"\w+\":",
}
_COMMANDING = ("forbids", "always", "other_language", "consent", "wish", "labelled")
_TELLING = (
    *_COMMANDING,
    "bare_no",
    "preserves",
    "keeps",
    "must",
    "must_not",
    "banned",
    "lasting",
    "universal",
    "ensures_all",
    "chooses",
)
_DOUBTS = ("one_task", "points_back", "pronoun", "about_reply", "lets", "narrates", "describes", "code", "long")
_SENTENCE_START = re.compile(r"\\n| (?=[A-Z][a-z]|IMPORTANT|never |always |do not |don.?t )")
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_STRUCTURE = re.compile(r"^(?:#{1,4} |\W{0,5}\d{0,2}\W{0,3}\*\*)", re.MULTILINE)
_LONG_MESSAGE, _OPENING, _SAMPLE = 1500, 300, 4000

_PERMITS = re.compile(
    r"\b(?:you (?:can|may)(?!['’]t| not| only)|it['’]?s (?:ok|okay|fine)|is (?:ok|okay|fine|allowed)|feel free|go ahead"
    r"|ignore (?:what|my|the|that)|forget (?:what|about|my|the|that)|never ?mind|scratch that|no longer|any ?more"
    r"|changed my mind|(?:drop|lift|cancel|remove)\w* (?:the|that|my) (?:\w+ ){0,3}(?:rule|ban|restriction)|instead)\b"
    r"|可以.{0,30}了|现在可以|不用再|不再|取消|作废|改用",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:never|not|no|avoid|stop)\b|n['’]t|dont|不要|不得|禁止|别|勿", re.IGNORECASE)
_ANY_RULE = stems("never always must don dont only any anything make sure keep use touch edit change modify under")


def rules_in(message: str) -> list[str]:
    return [text for text, score in judged(message) if score >= LISTED]


@lru_cache(maxsize=256)  # an audit meets a message again at each later compaction
def judged(message: str) -> list[tuple[str, float]]:
    """Each verbatim sentence that may be a rule, with the chance that it is a standing one."""
    return [(text, rule_chance(features, weights.RULE)) for text, features in described(message)]


def rule_chance(features: Features, learnt: Mapping[str, float]) -> float:
    """A rule stays for good, so a doubtful sentence is at most offered. Any other is at least offered."""
    score = chance(features, learnt)
    is_doubtful = any(features[name] for name in ("weak_cue", "stated_in_paste", "about_reply", "code"))
    return min(score, OFFERED) if is_doubtful else max(score, OFFERED)


def described(message: str) -> Iterator[tuple[str, Features]]:
    if not (found := candidates(message)):
        return
    fences = [fence.start() for fence in _FENCE.finditer(message)]
    is_document = len(message) > _LONG_MESSAGE and len(_STRUCTURE.findall(message)) > 2
    is_log = _is_log(message)
    for candidate in found:
        features = _wording(candidate, is_log)
        commands = candidate.under_heading or any(map(features.get, _COMMANDING))
        line_start = message.rfind("\n", max(candidate.position - 2000, 0), candidate.position) + 1
        quoted = bisect(fences, candidate.position) % 2 or message.startswith(">", line_start)
        far_in = len(message) > _LONG_MESSAGE and _OPENING < candidate.position < len(message) - _OPENING
        in_paste = is_document or (far_in and not is_log)
        features |= {
            "under_heading": candidate.under_heading,
            "clipped": candidate.clipped,
            "in_document": is_document,
            "stated_in_paste": (in_paste and not commands) or (is_document and bool(quoted)),
        }
        yield candidate.text, features


def _is_log(message: str) -> bool:
    """Prose stands out in a log, and so is the person's own. In pasted prose it is more of the same."""
    words = shape(message[:_SAMPLE]).split()
    return len(message) > _LONG_MESSAGE and len(set(words)) < len(words) / 6


def _wording(candidate: Candidate, in_log: bool) -> Features:
    text = _SENTENCE_START.sub("\n", candidate.text) if candidate.clipped or in_log else candidate.text
    text = text.replace("*", "").lower()
    features: Features = {name: bool(re.search(sign, text)) for name, sign in _SIGNS.items()}
    features["other_language"] = not all(map(is_english, cues_in(candidate.text)))
    features["weak_cue"] = not (candidate.under_heading or any(map(features.get, _TELLING)))
    features["long"] = len(text) > 160 and not (candidate.clipped or in_log)
    if candidate.clipped:  # the rest of the line is the paste around it
        features["code"] = bool(re.search(r"</|\"\w+\":|\\\"|\]\(", text))
    if features["absolute"] and not (candidate.clipped and features["code"]):
        features |= dict.fromkeys(_DOUBTS, False)
    return features


def opens_with_cue(sentence: str) -> bool:
    """It is a rule and nothing else, unlike "Fix the cart, but don't touch the API"."""
    return any(cue.start() < 12 for cue in cues_in(sentence[:200]))


def revocations(message: str, rules: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each earlier rule that a sentence of `message` seems to take back, with that sentence."""
    if not (later := _second_thoughts(message[:_LONG_MESSAGE])):
        return
    for rule in rules:
        subject = stems(rule) - _ANY_RULE
        for sentence, words in later:
            if subject and rule not in message and _takes_back(sentence, rule, len(subject & words) / len(subject)):
                yield rule, sentence


@lru_cache(maxsize=512)
def _second_thoughts(message: str) -> list[tuple[str, frozenset[str]]]:
    """The sentences that permit something or give a rule, with their stems."""
    told = (sentence for sentence in sentences(message) if not sentence.endswith(("?", "？")))
    return [(one, stems(one)) for one in told if _PERMITS.search(one) or opens_with_cue(one[:60])]


def _takes_back(sentence: str, rule: str, shared: float) -> bool:
    if shared < 0.4:
        return False
    forbids, forbade = bool(_NEGATION.search(sentence)), bool(_NEGATION.search(rule))
    if _PERMITS.search(sentence):
        return not (forbids and forbade) or "rule" in sentence.lower()
    return shared > 0.9 and forbids != forbade and opens_with_cue(sentence)
