"""Writes the blind probe: for each real compaction in mid-task, the native summary and ours under random names."""

import json
import secrets
import tomllib
from pathlib import Path

from ctxvet.checkpoint import document as doc
from ctxvet.workflow.compact.drafting import Drafter

from .sessions import compactions

QUESTIONS = {
    "task": "What is the agent working on now, and at whose request?",
    "next": "What should the agent do next?",
    "decision": "What was decided about {}, and why?",
    "failed": "What was tried or believed about {}, and why was it given up?",
    "artifact": "Name exactly: {}.",
}


def write(corpus: Path, folder: Path) -> None:
    """`texts/` is for the model that answers, `references/` for the one that grades, and `key.json` for neither."""
    probes = tomllib.loads(Path(__file__).with_name("probes.toml").read_text(encoding="utf-8"))
    key = {}
    for found in (found for found in compactions(corpus) if found.name in probes):
        draft = Drafter(found.before, found.before.snapshot).local()
        # Without its excerpts, tail and restored files, ours is about the size of the native summary.
        ours = doc.with_section(draft.text, doc.EXCERPTS, [])
        asked = [(QUESTIONS[kind].format(*probe[:-1]), probe[-1]) for kind, probe in probes[found.name].items()]
        questions = "\n".join(f"{number}. {question}" for number, (question, _) in enumerate(asked, 1))
        answers = "\n".join(f"{number}. {question}\n   {answer}" for number, (question, answer) in enumerate(asked, 1))
        for author, text in (("native", found.summary), ("ctxvet", ours)):
            name = secrets.token_hex(4)
            key[name] = {"compaction": found.name, "author": author, "probes": list(probes[found.name])}
            _save(
                folder / "texts" / f"{name}.md", f"<text>\n{text}\n</text>\n\nAnswer from that text alone:\n{questions}"
            )
            _save(folder / "references" / f"{name}.md", answers)
    _save(folder / "key.json", json.dumps(key, indent=1))


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")
