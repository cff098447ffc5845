"""Writes the texts of a blind probe: for each compaction that a client made, what came before and four ways on."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxvet.compaction.apply import Result
from ctxvet.errors import CtxvetError
from ctxvet.session.items import Item, Kind, ReadBody, Topic
from ctxvet.workflow.compact.drafting import Drafter
from ctxvet.workflow.compact.propose import preview
from ctxvet.workflow.sessions.open_session import OpenSession

from .sessions import open_session

_UNREAD = (Kind.PREFIX, Kind.THINKING, Kind.UNEXPLAINED, Kind.IMAGE)


def write(folder: Path, transcripts: Iterable[Path]) -> None:
    """Each compaction gets a folder with history.md, native.md, record.md, fold.md and their sizes."""
    for path in transcripts:
        for number, before, native in _compactions(path):
            try:
                texts = {"native": native, **_ours(before)}
            except CtxvetError as error:
                print(f"{path.name} #{number}: {error}")
                continue
            case = folder / f"{path.stem}-{number}"
            case.mkdir(parents=True, exist_ok=True)
            for name, text in texts.items():
                (case / f"{name}.md").write_text(text, encoding="utf-8", errors="replace")
            print(case.name, json.dumps({name: len(text) for name, text in texts.items()}))


def _compactions(path: Path) -> Iterator[tuple[int, OpenSession, str]]:
    """Yields the session just before each compaction, and all that the client put before its next call."""
    opened = open_session(path)
    for number, after in enumerate(list(opened.contexts(sized=False))[-2::-1], 1):
        first_call = after.calls[0].id if after.calls else None
        end = next((index for index, item in enumerate(after.items) if item.reply == first_call), None)
        opening = after.items[:end]
        if after.compaction and not any(item.topic in (Topic.CHECKPOINT, Topic.FOLD) for item in opening):
            yield number, open_session(path, after.compaction.position), _readable(opening, opened.body, {})


def _ours(before: OpenSession) -> dict[str, str]:
    snapshot = before.snapshot
    drafter = Drafter(before, snapshot)
    folded = preview(before, snapshot).result

    def context(result: Result) -> str:
        return _readable([entry.item for entry in result.entries], before.body, result.texts)

    return {
        "history": _readable(drafter.lineage.items, drafter.lineage.read, {}),
        "record": context(drafter.review(drafter.local()).result),
        "fold": context(folded),
    }


def _readable(items: Iterable[Item], read: ReadBody, replaced: dict[str, str]) -> str:
    parts = []
    for item in items:
        if item.kind not in _UNREAD and not item.standing and (item.recorded or item.id in replaced):
            text = replaced.get(item.id) or read(item).text
            parts.append(f"=== {item.kind.value} {item.tool.name} (by: {item.author.value})\n{text}\n")
    return "\n".join(parts)
