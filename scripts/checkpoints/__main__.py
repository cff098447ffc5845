"""Writes what the measurements of checkpoints are made from. `python -m scripts.corpus.fetch` gets transcripts.

usage: python -m scripts.checkpoints COMMAND

  probe FOLDER TRANSCRIPT...   at each native compaction: the history, the native summary, our record and our fold
  rules TRANSCRIPT...          each distinct sentence that code lists as a rule or offers as one, to be labelled
"""

import sys
from pathlib import Path

from ctxvet.checkpoint.rules import offers
from ctxvet.workflow.compact.drafting import Drafter

from . import probe
from .sessions import open_session


def print_rules(transcripts: list[Path]) -> None:
    found = {}
    for opened in map(open_session, transcripts):
        evidence = Drafter(opened, opened.snapshot).evidence
        found |= {offer.text: "offered" for offer in offers(evidence.unreviewed)}
        found |= dict.fromkeys(evidence.rules, "listed")
    for text, status in sorted(found.items(), key=lambda pair: pair[1]):
        print(status, text, sep="\t")


match sys.argv[1:]:
    case ["probe", folder, *names] if names:
        probe.write(Path(folder), map(Path, names))
    case ["rules", *names] if names:
        print_rules(list(map(Path, names)))
    case _:
        sys.exit(__doc__)
