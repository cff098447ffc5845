"""Trains and measures what a local checkpoint selects. `python -m scripts.corpus.fetch` gets the transcripts.

usage: python -m scripts.checkpoints COMMAND

  train CORPUS PI_SESSIONS     fit every scorer, and write app/checkpoint/weights.py
  hindsight CORPUS             how much of what the agent used next a checkpoint holds, on repositories left out
  rules CORPUS PI_SESSIONS     how many listed constraints are rules, on repositories left out
  retention CORPUS             what the native summary and ours keep, at each real compaction
  probe CORPUS FOLDER          write the texts and questions of the blind probe
"""

import sys
from pathlib import Path

from ctxvet.checkpoint import weights

from . import hindsight, probe, retention, rules


def train(corpus: Path, pi_sessions: Path) -> None:
    for_names, for_lines = hindsight.Trainer(list(hindsight.cuts(corpus))).train()
    fitted = {"RULE": rules.train(rules.labelled(corpus, pi_sessions)), "NAME": for_names, "LINE": for_lines}
    lines = ['"""The weights of the scorers. `python -m scripts.checkpoints train` writes this file."""', ""]
    for name, table in fitted.items():
        lines += [f"{name} = {{", *(f'    "{feature}": {weight},' for feature, weight in table.items()), "}"]
    Path(weights.__file__).write_text("\n".join([*lines, ""]), encoding="utf-8")


def main() -> None:
    command, paths = sys.argv[1:2], [Path(argument) for argument in sys.argv[2:]]
    match command, paths:
        case ["train"], [corpus, pi_sessions]:
            train(corpus, pi_sessions)
        case ["hindsight"], [corpus]:
            cuts = list(hindsight.cuts(corpus))
            hindsight.report(cuts, hindsight.left_out_scores(cuts))
        case ["rules"], [corpus, pi_sessions]:
            rules.report(rules.labelled(corpus, pi_sessions))
        case ["retention"], [corpus]:
            retention.report(corpus)
        case ["probe"], [corpus, folder]:
            probe.write(corpus, folder)
        case _:
            sys.exit(__doc__)


main()
