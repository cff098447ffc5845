"""Logistic scores. `python -m scripts.checkpoints train` fits the weights."""

from collections.abc import Mapping
from math import exp

Features = dict[str, float]
BIAS = "bias"


def chance(features: Features, weights: Mapping[str, float]) -> float:
    total = weights.get(BIAS, 0) + sum(value * weights.get(name, 0) for name, value in features.items())
    return 1 / (1 + exp(-max(total, -30)))
