"""Which sentences are standing rules: training examples, and the score on repositories that were left out."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ctxvet.checkpoint.rules import LISTED, OFFERED, described, rule_chance
from ctxvet.checkpoint.scoring import Features
from ctxvet.checkpoint.sentences import sentences
from ctxvet.session.items import Topic

from .regression import Example, fit
from .sessions import open_session, repository

STANDING, ONE_TASK, NO_RULE = "S", "T", "N"
_HERE = Path(__file__).parent
_PENALTY = 0.3
_STANDING_WEIGHT = 2  # to lose a rule is worse than to list a remark
_LOG = [f"10:{minute:02}:00 INFO job {minute} finished in {minute * 7} ms" for minute in range(30)]


class Sentence(NamedTuple):
    """A labelled sentence. It has no features if no cue makes it a candidate."""

    repository: str
    text: str
    label: str
    features: Features | None


def key(sentence: str) -> str:
    """Names a sentence in the file of labels without holding its words."""
    letters = "".join(filter(str.isalnum, sentence.lstrip("0123456789.) ")))
    return hashlib.blake2s(letters.encode(errors="replace"), digest_size=5).hexdigest()


def labelled(corpus: Path, pi_sessions: Path) -> list[Sentence]:
    """Every distinct candidate and every labelled rule. A sentence with no label is no rule."""
    rows = (line.split("\t") for line in (_HERE / "rule_labels.tsv").read_text(encoding="utf-8").splitlines())
    labels = {row[0]: row[1] for row in rows if len(row) == 2}
    found: dict[str, Sentence] = {}
    for source, message, is_plan in _messages(corpus, pi_sessions):
        for text, features in () if is_plan else described(message):
            found.setdefault(key(text), Sentence(source, text, labels.get(key(text), NO_RULE), features))
        for text in sentences(message):
            if key(text) in labels:
                found.setdefault(key(text), Sentence(source, text, labels[key(text)], None))
    return list(found.values())


def _messages(corpus: Path, pi_sessions: Path) -> Iterator[tuple[str, str, bool]]:
    for path in sorted(corpus.glob("c[lo]*/**/*.jsonl")):
        opened = open_session(path)
        for item in (item for context in opened.contexts(sized=False) for item in context.items if item.typed):
            yield repository(path, corpus), opened.body(item).words, item.topic is Topic.PLAN
    for path in sorted(pi_sessions.glob("*/*.jsonl")):
        for line in path.read_bytes().splitlines():
            if (message := json.loads(line).get("message") or {}).get("role") == "user":
                yield path.parent.name, "\n".join(block.get("text", "") for block in message["content"]), False


def _synthetic() -> Iterator[Example]:
    """Each rule also stands in a log, in one endless line and in a long brief, where it is a rule all the same."""
    for line in (_HERE / "synthetic_rules.txt").read_text(encoding="utf-8").splitlines():
        label, _, text = line.partition(" ")
        settings = [(text, 1.0)] if label != "#" else []
        if label == STANDING:
            settings += [(joint.join([*_LOG, text, *_LOG]), 0.3) for joint in "\n "]
            settings += [("\n".join(["# Task", *_LOG, "## Steps", *_LOG, "## Constraints", f"- {text}"]), 0.1)]
        for message, weight in settings:
            for _, features in described(message):
                yield Example(features, label == STANDING, weight * (_STANDING_WEIGHT if label == STANDING else 1))


def train(found: list[Sentence]) -> dict[str, float]:
    examples = [
        Example(one.features, one.label == STANDING, _STANDING_WEIGHT if one.label == STANDING else 1)
        for one in found
        if one.features
    ]
    return fit([*examples, *_synthetic()], _PENALTY)


def verdict(sentence: Sentence, weights: Mapping[str, float]) -> str:
    score = rule_chance(sentence.features, weights) if sentence.features else 0
    return "listed" if score >= LISTED else "offered" if score >= OFFERED else "neither"


def report(found: list[Sentence]) -> None:
    counts = Counter[tuple[str, str]]()
    for left_out in {one.repository for one in found}:
        weights = train([one for one in found if one.repository != left_out])
        counts.update((one.label, verdict(one, weights)) for one in found if one.repository == left_out)
    print("| Label | Listed | Offered | Neither |\n|---|---|---|---|")
    for label, name in {STANDING: "standing rule", ONE_TASK: "for one task", NO_RULE: "no rule"}.items():
        print(f"| {name} | {counts[label, 'listed']} | {counts[label, 'offered']} | {counts[label, 'neither']} |")
    listed = sum(count for (_, how), count in counts.items() if how == "listed")
    standing = sum(one.label == STANDING for one in found)
    print(f"\nListed and no rule: {counts[NO_RULE, 'listed'] / listed:.0%}.", end=" ")
    print(f"Standing rules listed: {counts[STANDING, 'listed'] / standing:.0%}.")
