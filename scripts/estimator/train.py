"""Makes the estimator's vocabularies and weights from public packages. No transcript is read."""

import argparse
import unicodedata
from hashlib import sha256
from pathlib import Path

import numpy as np

from ctxvet.ledger.estimator import Family

from .fit import Floats, add_worst_pieces, fit
from .references import reference
from .texts import training_samples
from .vocabulary import PATTERNS, Vocabulary

# Tokens by byte-pair encoding, then tokens added in each round. A thousand take 0.4 ms to load.
_COMMON = (10_000, 3_000)
_SCRIPTS = {
    Family.CLAUDE_OLD: (8_000, 2_000),
    Family.CLAUDE_NEW: (8_000, 2_000),
    Family.OPENAI: (11_000, 3_500),  # it has whole words of many languages
}
_ROUNDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="a folder for the packages and their reference counts")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "app" / "ledger")
    arguments = parser.parse_args()
    groups = {
        name: [unicodedata.normalize("NFC", sample) for sample in group]
        for name, group in training_samples(arguments.cache).items()
    }
    samples = [sample for group in groups.values() for sample in group]
    for family in Family:
        counts = _reference_counts(family, samples, arguments.cache)
        common = Vocabulary.learn(PATTERNS[family][0], groups, _COMMON[0])
        scripts = Vocabulary.learn(PATTERNS[family][1], groups, _SCRIPTS[family][0])
        weights, errors = fit([common, scripts], samples, counts)
        for _ in range(_ROUNDS):
            add_worst_pieces(common, samples, errors, _COMMON[1])
            add_worst_pieces(scripts, samples, errors, _SCRIPTS[family][1])
            weights, errors = fit([common, scripts], samples, counts)
        common.write(arguments.out / f"{family}.bin", weights[: len(common.tokens)])
        scripts.write(arguments.out / f"{family}-scripts.bin", weights[len(common.tokens) :])
        print(f"{family}: {len(samples):,} samples of {sum(map(len, samples)):,} characters")


def _reference_counts(family: Family, samples: list[str], cache: Path) -> Floats:
    """Counting takes longer than all the rest, so the counts are kept."""
    digest = sha256("\0".join(samples).encode()).hexdigest()[:16]
    path = cache / f"counts-{family}-{digest}.npy"
    if not path.exists():
        np.save(path, np.fromiter(map(reference(family, cache), samples), float))
    counts: Floats = np.load(path)
    return counts


if __name__ == "__main__":
    main()
