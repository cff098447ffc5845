"""What the agent used next: training examples, and the share of it that a checkpoint's context holds."""

import json
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from msgspec import json as fast_json

from ctxvet.checkpoint import weights
from ctxvet.checkpoint.needs import History
from ctxvet.checkpoint.scoring import chance
from ctxvet.checkpoint.showings import showings
from ctxvet.session.items import Kind
from ctxvet.workflow.compact.drafting import Drafter
from scripts import needed_names as raw

from .regression import Example, fit
from .sessions import open_session, repository

_SMALLEST_CONTEXT, _CALLS_APART, _MOST_IN_A_FILE = 50_000, 10, 14
_FEWEST_LINES = 3
_UNNEEDED_SAMPLED = 150  # for each cut; their weight makes up for the rest
_PENALTY = 0.05

Weights = dict[str, float]


class Cut(NamedTuple):
    """A moment at which the agent had its whole history, and what it took from that in the next calls."""

    path: Path
    repository: str
    position: int
    history: str
    names: set[str]
    lines: set[str]
    standard: bool  # at 80k, 120k or 160k tokens

    def drafter(self) -> Drafter:
        opened = open_session(self.path, self.position)
        return Drafter(opened, opened.snapshot)


def cuts(corpus: Path) -> Iterator[Cut]:
    """The standard cuts, and more between them to train on."""
    for path in sorted(corpus.glob("claude-code/**/*.jsonl")):
        lines = path.read_bytes().split(b"\n")
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        events = raw.events_of(lines)
        standard = [index for index, _ in raw.cuts(events)]
        for index in sorted({*standard, *_further_cuts(events)}):
            before, after = events[:index], events[index:]
            if len(names := raw.needed(before, after)) >= raw.FEWEST_NEEDED:
                repeated = _code_lines(raw.needed(before, after, raw.whole_lines), lines[events[index].line :])
                position = starts[events[index].line]
                yield Cut(
                    path, repository(path, corpus), position, raw.rendered(before), names, repeated, index in standard
                )


def _further_cuts(events: Sequence[raw.Event]) -> list[int]:
    found, due = [], 0
    for index, (previous, event) in enumerate(pairwise(events), 1):
        if event.kind == "boundary" or events[-1].call - event.call < _CALLS_APART:
            break
        if event.call > previous.call >= due and event.context >= _SMALLEST_CONTEXT and previous.kind == "result":
            found.append(index)
            due = event.call + _CALLS_APART
    return found[:_MOST_IN_A_FILE]


def _code_lines(repeated: set[str], later: list[bytes]) -> set[str]:
    """A path or a description is an argument by itself, and no line of code or command."""
    text = b"".join(later).decode(errors="replace").replace('": "', '":"')
    keys = ("file_path", "path", "description")
    return {
        line for line in repeated if not any(f'"{key}":{json.dumps(line, ensure_ascii=False)}' in text for key in keys)
    }


class Trainer:
    """Holds each cut's history, so that weights can be fitted many times."""

    def __init__(self, found: list[Cut]) -> None:
        self._histories = []
        for cut in found:
            drafter = cut.drafter()
            self._histories.append(
                (cut, History(showings(drafter.recall.items, drafter.recall.read, drafter.evidence)))
            )
        self._names = [
            _sampled([Example(features, name in cut.names) for name, features in history.name_features()])
            for cut, history in self._histories
        ]

    def train(self, without: str = "") -> tuple[Weights, Weights]:
        """The weights for names and for lines, from every repository but one."""
        used = [number for number, (cut, _) in enumerate(self._histories) if cut.repository != without]
        for_names = fit([example for number in used for example in self._names[number]], _PENALTY)
        examples = []
        for cut, history in (self._histories[number] for number in used):
            if len(cut.lines) >= _FEWEST_LINES:
                needs = {name: chance(features, for_names) for name, features in history.name_features()}
                lines = history.line_features(needs)
                examples += _sampled([Example(features, line.key in cut.lines) for line, features in lines])
        return for_names, fit(examples, _PENALTY)


def _sampled(examples: list[Example]) -> list[Example]:
    """Each cut counts alike, as it does in the score."""
    needed = [example for example in examples if example.label]
    others = [example for example in examples if not example.label]
    if not needed:
        return []
    sample = random.Random(0).sample(others, min(len(others), _UNNEEDED_SAMPLED))
    share = 1 / len(needed) ** 0.5
    rest = [example._replace(weight=share * len(others) / len(sample)) for example in sample]
    return [*(example._replace(weight=share) for example in needed), *rest]


class Score(NamedTuple):
    """Shares of what was needed: in the checkpoint's context, and in a plain tail of its size."""

    tokens: int
    names: float
    tail_names: float
    lines: float | None
    tail_lines: float | None


def score(cut: Cut) -> Score:
    context = _context_after(cut.drafter())
    size = len(context.encode())
    texts = (context, cut.history.encode(errors="replace")[-size:].decode(errors="ignore"))
    names = [len(cut.names & raw.names(text)) / len(cut.names) for text in texts]
    flat = [" ".join(text.split()) for text in texts]
    lines = [mean(line in text for line in cut.lines) if len(cut.lines) >= _FEWEST_LINES else None for text in flat]
    return Score(size // 4, names[0], names[1], lines[0], lines[1])


def _context_after(drafter: Drafter) -> str:
    result = drafter.review(drafter.local()).result
    texts = []
    for item in (entry.item for entry in result.entries):
        if item.id in result.texts:
            texts.append(result.texts[item.id])
        elif item.kind is Kind.TOOL_USE:
            texts.append(raw.rendered(raw.events_of([_as_record(drafter.opened.body(item).text)])))
        elif item.recorded and not item.standing and item.kind is not Kind.THINKING:
            texts.append(drafter.opened.body(item).text)
    return "\n".join(texts)


def _as_record(arguments: str) -> bytes:
    call = {"type": "tool_use", "name": "", "input": json.loads(arguments)}
    return fast_json.encode({"type": "assistant", "message": {"content": [call]}})


def left_out_scores(found: list[Cut]) -> list[Score]:
    """Each cut is scored with weights that never saw its repository."""
    trainer, scores = Trainer(found), {}
    for name in {cut.repository for cut in found}:
        weights.NAME, weights.LINE = trainer.train(without=name)
        scores |= {number: score(cut) for number, cut in enumerate(found) if cut.repository == name}
    return [scores[number] for number in range(len(found))]


def report(found: list[Cut], scores: list[Score]) -> None:
    print(
        "| Cuts | Names | in a plain tail | Lines | in a plain tail | Median tokens | Mean tokens |\n"
        + "|---" * 7
        + "|"
    )
    standard = [one for cut, one in zip(found, scores, strict=True) if cut.standard]
    for title, rows in (("standard", standard), ("in all", scores)):
        tokens, *columns = zip(*rows, strict=True)
        shares = [f"{mean(value for value in column if value is not None):.1%}" for column in columns]
        print(f"| {len(rows)} {title} | {' | '.join(shares)} | {median(tokens):,.0f} | {mean(tokens):,.0f} |")
