"""Bills one long turn of the real Claude Code: without the gate, with it, and with the client's own early summary.

    python -m scripts.benchmark.folding [FOLDER]

The transcripts are left in FOLDER. It needs CTXVET_TEST_CLIENT, and a network of loopback alone.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

CALLS = 150
RESULT_CHARACTERS = 6_600  # with its call and the client's line numbers, a step of about 2,000 tokens
SENTENCE = "The quick review of this module found that each function returns early when its input is empty.\n"
SUMMARY_CHARACTERS = 12_000  # the median of real summaries is 3,300 tokens
# What a token read from the cache costs, as a share of a plain one, by each model's list prices.
MODELS = {"claude-opus-4-8": 0.1, "claude-opus-5-6": 0.05}
SLOW_MILLISECONDS = 100
TRIGGER_BELOW_WINDOW = 33_000
STOPWATCH = """
  const times = [];
  on("classic.PostToolBatch", async ($, e, next) => {
    const started = performance.now();
    const result = await next(e);
    times.push(performance.now() - started);
    await $.fs.write(STEPS, JSON.stringify(times));
    return result;
  });
"""

rigs: Any = import_module("tests.support.rig")
meter: Any = import_module("tests.support.meter")


def ctxvet(folder: Path, *arguments: str) -> str:
    places = {"CLAUDE_CONFIG_DIR": "cfg", "CTXVET_HOME": "data", "CTXVET_CONFIG": "config.toml"}
    environment = os.environ | {name: str(folder / place) for name, place in places.items()}
    command = [sys.executable, "-m", "ctxvet", *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def run(folder: Path, *options: str) -> Any:
    """Returns the rig, which has the bill."""
    with meter.MeteredRig(folder) as rig:
        rig.add_plugin("stopwatch", STOPWATCH.replace("STEPS", json.dumps(str(rig.root / "steps.json"))))
        rig.summary = f"<summary>{SENTENCE * (SUMMARY_CHARACTERS // len(SENTENCE))}</summary>"
        for number in range(CALLS):
            path = rig.cwd / f"module{number}.txt"
            path.write_text(f"Module {number}.\n" + SENTENCE * (RESULT_CHARACTERS // len(SENTENCE)))
            rig.script(rigs.reply(rigs.text(f"Module {number} is next."), rigs.tool("Read", file_path=str(path))))
        rig.script(rigs.reply(rigs.text("Done.")))
        done = rig.run("-p", "--permission-mode", "manual", *options, stdin="Audit all modules.", timeout=3000)
        if done.stdout.strip() != "Done.":
            raise SystemExit(f"the task did not finish: {done.stdout}{done.stderr}")
    return rig


def peaks(rig: Any) -> list[int]:
    """Returns the size of the last request before each compaction."""
    sizes = [call["input"] for call in rig.calls if call["kind"] == "main"]
    return [size for size, following in pairwise(sizes) if following < size]


def predicted_saving(folder: Path, rig: Any) -> float:
    """Returns the share that the replay says the gate saves. The scripted agent never fetches anything again."""
    (transcript,) = rig.sessions.glob("*.jsonl")
    none, folded = (
        json.loads(ctxvet(folder, "simulate", str(transcript), "--policy", policy, "--json"))
        for policy in ("none", "ctxvet")
    )
    return 1 - float(folded["cost_usd"]) / float(none["cost_usd"])


def compare(folder: Path, model: str) -> None:
    plain = run(folder / "plain", "--model", model)
    ctxvet(folder / "gated", "gate", "install", "--agent", "claude-code", "--fold", "always")
    gated = run(folder / "gated", "--model", model)
    size = round(median(peaks(gated)))
    native = run(folder / "native", "--model", model, "--autocompact", str(size + TRIGGER_BELOW_WINDOW))
    print("| Run | Bill | Saved | Largest request | Compactions | Summary requests |\n" + "|---" * 6 + "|")
    for name, rig in (("no gate", plain), ('`fold = "always"`', gated), (f"`/autocompact` at {size:,}", native)):
        summaries = sum(call["kind"] == "summary" for call in rig.calls)
        largest = max(call["input"] for call in rig.calls)
        cost = rig.bill(MODELS[model])
        bill = f"{cost:,.0f} | {1 - cost / plain.bill(MODELS[model]):.1%}"
        print(f"| {name} | {bill} | {largest:,} | {len(peaks(rig))} | {summaries} |")
    print(f"\nA step adds {(plain.calls[-1]['input'] - plain.calls[0]['input']) // CALLS:,} tokens.")
    bare, steps = (json.loads((rig.root / "steps.json").read_text()) for rig in (plain, gated))
    asked = sum(time > SLOW_MILLISECONDS for time in steps)
    print(f"The median step's hooks take {median(steps):.1f} ms, and {median(bare):.1f} ms without the gate.")
    print(f"{asked} of {len(steps)} steps took over {SLOW_MILLISECONDS} ms, as one that starts a process does.")
    print(f"The replay of the run without the gate predicts {predicted_saving(folder / 'plain', plain):.1%}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for model in MODELS:
            print(f"\n{model}\n")
            compare(Path(sys.argv[1] if sys.argv[1:] else scratch) / model, model)


if __name__ == "__main__":
    main()
