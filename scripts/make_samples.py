"""Write the synthetic sessions in sample_sessions/. Run it again after changing the token estimator."""

import argparse
from pathlib import Path
from types import ModuleType

from samples import checkout, orders_zh, overnight, queues, ratelimit
from samples.transcript import Transcript

STORIES = (checkout, ratelimit, queues, orders_zh, overnight)


def fit(story: ModuleType) -> Transcript:
    """Tell a story twice, scaling its hidden thinking so that it meets its target under any estimator."""
    trial: Transcript = story.tell(1.0)
    tokens, thinking = trial.marked or (trial.tokens, trial.thinking)
    scale = 1 + (story.TARGET - tokens) / thinking
    if not 0.3 < scale < 3:
        raise SystemExit(f"{trial.name} holds {tokens:,} tokens, too far from {story.TARGET:,}")
    fitted: Transcript = story.tell(scale)
    return fitted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "sample_sessions")
    out = parser.parse_args().out
    for story in STORIES:
        transcript = fit(story)
        for name, text in {f"{transcript.name}.jsonl": transcript.dump(), **transcript.side_files}.items():
            path = out / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        print(
            f"{transcript.name}: {transcript.calls} calls, ends at {transcript.tokens:,} tokens, "
            f"{transcript.thinking:,} spent on thinking"
        )


if __name__ == "__main__":
    main()
