"""Checks local drafts against what the person typed, at many cuts of each Claude Code transcript.

The typed text is taken straight from the raw records. Of ctxvet, only the `draft` command is used.

usage: python scripts/typed_words.py FOLDER [CUTS_PER_FILE]
"""

import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from click.testing import CliRunner

from ctxvet.cli import commands

Record = dict[str, Any]

ADDED_BY_CLIENT = re.compile(r"<(system-reminder|ide_opened_file|ide_selection)>.*?</\1>", re.DOTALL)
NOT_TYPED = (
    *("<local-command-", "<bash-", "<task-notification", "<teammate-message", '{"task_id"'),
    *("[Request interrupted", "Another Claude session sent", "Tool loaded."),
)
FOR_THE_CLIENT = ("/model", "/effort", "/resume", "/rename")
# What follows these is the client's.
FOOTERS = ("\nIf you need specific details from before", "\n\nNote: The user's next message", ". You can now continue")
# Whatever follows a colon in the first line of a rejection, however the client words that line.
REJECTION = re.compile(r"(?:The user doesn't want|Permission for this tool)[^:\n]*:(.*)", re.DOTALL)
USER_BLOCK = re.compile(r"^(`{3,})user\b[^\n]*\n(.*?)\n\1$", re.DOTALL | re.MULTILINE)
OPENING = 60  # characters by which a shortened text is known


@dataclass
class Tally:
    """Counts over all cuts, and the texts at fault."""

    counts: Counter[str] = field(default_factory=Counter)
    distinct: set[tuple[Path, str]] = field(default_factory=set)
    shortened: set[tuple[Path, str]] = field(default_factory=set)
    lost: set[tuple[Path, str]] = field(default_factory=set)
    foreign: set[tuple[Path, str]] = field(default_factory=set)


def blocks(content: Any) -> list[Record]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def without_footer(text: str) -> str:
    for footer in FOOTERS:
        text = text.split(footer)[0]
    return text.strip()


def in_text(text: str) -> str:
    text = ADDED_BY_CLIENT.sub("", text).strip()
    if not text.startswith("<command-"):
        return "" if text.startswith(NOT_TYPED) else without_footer(text)
    name = re.findall(r"<command-name>(.*?)<", text)[0]
    arguments = "".join(re.findall(r"<command-args>(.*)</command-args>", text, re.DOTALL)).strip()
    prompts_the_agent = text.startswith("<command-message>")
    return "" if name in FOR_THE_CLIENT else arguments or (name if prompts_the_agent else "")


def in_result(block: Record, record: Record) -> Iterator[str]:
    """Answers come from the client's structured copy, which ctxvet does not read."""
    copy = record.get("toolUseResult")
    if isinstance(copy, dict):
        yield from copy.get("answers", {}).values()
    text = block.get("content")
    if block.get("is_error") and isinstance(text, str) and (said := REJECTION.match(text)):
        feedback = ADDED_BY_CLIENT.sub("", said[1]).strip()
        yield "" if feedback.startswith("The user wants to clarify") else without_footer(feedback)


def in_record(record: Record) -> Iterator[str]:
    attachment = record.get("attachment", {})
    if attachment.get("type") == "queued_command":
        yield from (in_text(block.get("text", "")) for block in blocks(attachment["prompt"]))
    if record.get("type") != "user" or record.get("isMeta") or record.get("isCompactSummary"):
        return
    for block in blocks(record["message"].get("content")):
        yield from in_result(block, record) if block["type"] == "tool_result" else [in_text(block.get("text", ""))]


def rewound(records: list[Record]) -> set[str]:
    """The records below a prompt that a later prompt took the place of, or from before a fresh start."""
    prompts: dict[str, str] = {}
    gone = set()
    for record in records:
        is_result = "toolUseResult" in record
        if record.get("type") == "user" and record.get("parentUuid") and not is_result and not record.get("isMeta"):
            gone.add(prompts.get(record["parentUuid"], ""))
            prompts[record["parentUuid"]] = record["uuid"]
            gone.discard(record["uuid"])
    roots = [record for record in records if "uuid" in record and not record.get("parentUuid")]
    starts = [root["uuid"] for root in roots if "logicalParentUuid" not in root]
    gone |= set(starts) - set(starts[-1:])
    for record in records:
        if (record.get("parentUuid") or record.get("logicalParentUuid")) in gone:
            gone.add(record["uuid"])
    return gone


def queued(records: list[Record]) -> Iterator[str]:
    """Whatever was put in the queue, not taken back, and answered since, the agent was told."""
    waiting: list[str] = []
    taken: list[str] = []
    for record in records:
        operation = record.get("operation")
        if operation == "enqueue" and isinstance(text := record.get("content"), str) and not text.startswith("/"):
            waiting.append(in_text(text))
        elif operation == "popAll":
            waiting = []
        elif operation == "remove":
            taken, waiting = taken + waiting, []
        elif record.get("type") == "assistant":
            yield from taken
            taken = []


def typed(records: list[Record]) -> set[str]:
    main = [record for record in records if not record.get("isSidechain")]
    gone = rewound(main)
    texts = [text for record in main if record.get("uuid") not in gone for text in in_record(record)]
    return {text.replace("\r\n", "\n") for text in [*texts, *queued(main)] if text}


def cuts(records: list[Record], most: int) -> list[int]:
    """Numbers of lines after which a reply begins, evenly spread; and the whole file."""
    replies = [index for index, record in enumerate(records) if record.get("type") == "assistant"]
    starts = [index for index in replies[1:] if records[index - 1].get("type") == "user"]
    step = len(starts) // most + 1
    return [*starts[step - 1 :: step], len(records)] if replies else []


def draft(path: Path) -> str | None:
    """None where ctxvet finds nothing to summarise."""
    done = CliRunner().invoke(commands, ["draft", str(path), "--keep-rounds", "0"], catch_exceptions=False)
    if done.exit_code and "internal error" in done.stderr:
        raise RuntimeError(f"{path}: {done.stderr}")
    return None if done.exit_code else done.stdout


def grade(path: Path, said: set[str], text: str, tally: Tally) -> None:
    quoted = [block for _, block in USER_BLOCK.findall(text)]
    for words in said:
        tally.distinct.add((path, words))
        as_entry = re.search(rf'(?:- |: |"){re.escape(words)}(?:"|$)', text, re.MULTILINE)  # a rule, or an answer
        if as_entry or any(words in block for block in quoted):
            tally.counts["verbatim"] += 1
        elif any(words[:OPENING] in block for block in quoted):
            tally.counts["shortened"] += 1
            tally.shortened.add((path, words))
        else:
            tally.counts["lost"] += 1
            tally.lost.add((path, words))
    for block in quoted:
        tally.counts["quoted"] += 1
        if not any(words[:OPENING] in block for words in said):
            tally.foreign.add((path, block))


def check(path: Path, scratch: Path, most: int, tally: Tally) -> None:
    lines = [line for line in path.read_bytes().split(b"\n") if line.strip()]
    records = [json.loads(line) for line in lines]
    for cut in cuts(records, most):
        copy = scratch / f"{tally.counts['cuts']}.jsonl"
        copy.write_bytes(b"\n".join([*lines[:cut], b""]))
        tally.counts["cuts"] += 1
        if (text := draft(copy)) is not None:
            tally.counts["drafts"] += 1
            grade(path, typed(records[:cut]), text, tally)
        copy.unlink()


def main(folder: Path, most: int) -> int:
    tally, paths = Tally(), sorted(folder.rglob("*.jsonl"))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"CTXVET_HOME": scratch, "CTXVET_CONFIG": f"{scratch}/none.toml", "CLAUDE_CONFIG_DIR": scratch}
        for path in paths:
            check(path, Path(scratch), most, tally)
    print(f"{len(paths)} files;", ", ".join(f"{name} {count:,}" for name, count in tally.counts.items()))
    print(f"{len(tally.distinct):,} distinct texts, {len(tally.shortened)} shortened in some draft")
    for fault, found in (("lost", tally.lost), ("not typed", tally.foreign)):
        print(f"{fault}: {len(found)}")
        for path, text in sorted(found):
            print(f"  {path.relative_to(folder)}: {text[:100]!r}")
    return bool(tally.lost or tally.foreign)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10))
