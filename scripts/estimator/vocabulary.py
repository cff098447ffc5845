"""A vocabulary: how text is cut into pieces, which tokens it learns, and its file."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import regex
import tiktoken
from tokenizers import Tokenizer, models, trainers

from ctxvet.ledger.estimator import WEIGHT_UNIT, Family

# Plain ranges compile in microseconds, where \p{L} takes milliseconds, and without lookaround
# tiktoken matches with a DFA. Bounded repeats keep its merging, quadratic in a piece, cheap.
_UPPER = r"A-Z\u00c0-\u00de"
_LOWER = r"a-z\u00df-\u033f\u1e00-\u1eff"
_ALPHABETS = r"\u0340-\u1dff\u1f00-\u1fff"
_CJK = r"\u3000-\ud7ff"
_KANA = r"\u3041-\u30ff"
_WORD = rf"(?:[{_UPPER}]?[{_LOWER}]{{1,24}}|[{_UPPER}]{{1,24}})"
_PUNCTUATION = r"[!-/:-@\[-`{-~]{1,32}"
# An emoji stands alone, so that it can earn a token.
_SIGNS = rf"[\U00010000-\U0010ffff]|[^ \t\r\n0-9{_UPPER}{_LOWER}{_ALPHABETS}{_CJK}\U00010000-\U0010ffff]{{1,16}}"
_SPACE = r"[ \t\r\n]{2,64}|[\t\r\n]"

# The common pattern and that of other scripts. tiktoken skips what a pattern does not match.
# Claude prices a word alike with or without a space before it, but not so digits, signs or CJK.
_CLAUDE = (
    rf"{_WORD}| ?(?:[0-9]{{1,3}}|{_PUNCTUATION}|{_SIGNS}) ?|{_SPACE}",
    rf"[{_ALPHABETS}]{{1,24}}| ?(?:[{_KANA}]{{1,16}}|[{_CJK}]) ?",
)
# OpenAI joins a space or a sign to the word after it, and newlines to the sign before them.
_OPENAI = (
    rf"[ ._/(-]?{_WORD}| ?[0-9]{{1,3}}| ?(?:{_PUNCTUATION}|{_SIGNS})\n?\n?|{_SPACE}",
    rf" ?[{_ALPHABETS}{_CJK}]{{1,24}}",
)
PATTERNS = {Family.CLAUDE_OLD: _CLAUDE, Family.CLAUDE_NEW: _CLAUDE, Family.OPENAI: _OPENAI}


@dataclass
class Vocabulary:
    pattern: str
    tokens: list[bytes]  # in merge order
    popularity: dict[str, float]  # of the pieces that may become tokens

    @classmethod
    def learn(cls, pattern: str, groups: dict[str, list[str]], size: int) -> "Vocabulary":
        """Byte-pair encoding, on counts damped so that many groups outvote one loud one."""
        scores: dict[str, float] = {}
        sources: dict[str, set[str]] = defaultdict(set)
        for name, samples in groups.items():
            for piece, count in Counter(regex.findall(pattern, "".join(samples))).items():
                scores[piece] = scores.get(piece, 0) + count**0.6
                sources[_bare(piece)].add(name.partition(":")[0])
        popularity = {piece: score for piece, score in scores.items() if _is_neutral(_bare(piece), sources)}
        # Latin-1 shows the trainer one character per byte. 0xFF never occurs in UTF-8.
        words = ([p.encode().decode("latin-1")] * round(score) for p, score in popularity.items())
        alphabet = [chr(byte) for byte in range(0xFF)]
        tokenizer = Tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator(words, trainer)
        order = tokenizer.get_vocab()
        return cls(pattern, [token.encode("latin-1") for token in sorted(order, key=order.get)], popularity)

    def encoding(self) -> tiktoken.Encoding:
        ranks = {token: rank for rank, token in enumerate(self.tokens)}
        return tiktoken.Encoding("training", pat_str=self.pattern, mergeable_ranks=ranks, special_tokens={})

    def write(self, path: Path, weights: Iterable[float]) -> None:
        ranks = [order << 16 | min(0xFFFF, round(w * WEIGHT_UNIT)) for order, w in enumerate(weights)]
        header = self.pattern.encode() + b"\n" + struct.pack(f"<{len(ranks) + 1}I", len(ranks), *ranks)
        path.write_bytes(header + b"\xff".join(self.tokens))


def _bare(piece: str) -> str:
    word = piece.lstrip(" ._/(-")
    return word if word.isalpha() else piece


def _is_neutral(piece: str, sources: dict[str, set[str]]) -> bool:
    """Keeps out jargon and people's names: a word must occur in lower case in two sources."""
    if len(piece) > 3 and piece.isalpha() and (piece != piece.lower() or min(piece).isascii()):
        return len(sources.get(piece.lower(), ())) > 1
    return len(sources[piece]) > 1 or not piece.isascii()
