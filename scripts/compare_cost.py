"""Compares the cost of each Claude Code transcript's own calls with ccusage's figure.

usage: python scripts/compare_cost.py FOLDER CCUSAGE    (run it through scripts/sandbox)
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ctxvet.agents.registry import open_transcript
from ctxvet.store.prices import cost_of

CENT = 0.01


def ours(path: Path) -> float:
    calls = open_transcript(path).history().every_call
    return sum(cost.total for call in calls if (cost := cost_of(call)))


def theirs(ccusage: str, client_folder: Path) -> float:
    command = [ccusage, "claude", "daily", "--offline", "--json", "--mode", "calculate"]
    printed = subprocess.check_output(command, env=os.environ | {"CLAUDE_CONFIG_DIR": str(client_folder)})
    return float((json.loads(printed).get("totals") or {}).get("totalCost", 0))


def main(folder: Path, ccusage: str) -> None:
    costs = {}
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "projects", "one", "session.jsonl")
        copy.parent.mkdir(parents=True)
        for path in sorted(folder.rglob("*.jsonl")):
            shutil.copyfile(path, copy)  # alone, so that neither finds a subagent's file beside it
            costs[path] = ours(copy), theirs(ccusage, Path(scratch))
    differing = {path: pair for path, pair in costs.items() if abs(pair[0] - pair[1]) >= CENT}
    for path, (own, other) in differing.items():
        print(f"{path.relative_to(folder)}: ctxvet ${own:.2f}, ccusage ${other:.2f}")
    own, other = map(sum, zip(*costs.values(), strict=True))
    print(f"{len(costs) - len(differing)} of {len(costs)} agree to the cent; ctxvet ${own:.2f}, ccusage ${other:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
