"""Logistic regression by Newton's method, on few features and with no dependency."""

from collections.abc import Sequence
from math import exp
from operator import mul
from typing import NamedTuple

from ctxvet.checkpoint.scoring import BIAS, Features

_STEPS = 9


class Example(NamedTuple):
    """One thing to score, and the truth about it."""

    features: Features
    label: bool
    weight: float = 1


def fit(examples: Sequence[Example], penalty: float) -> dict[str, float]:
    names = [BIAS, *sorted({name for example in examples for name in example.features})]
    columns = [[float(example.features.get(name, name == BIAS)) for example in examples] for name in names]
    rows = list(zip(*columns, strict=True))
    weights = [0.0] * len(names)
    for _ in range(_STEPS):
        chances = [1 / (1 + exp(-max(_dot(row, weights), -30))) for row in rows]
        errors = [(chance - one.label) * one.weight for chance, one in zip(chances, examples, strict=True)]
        slopes = [chance * (1 - chance) * one.weight for chance, one in zip(chances, examples, strict=True)]
        gradient = [_dot(column, errors) + penalty * weight for column, weight in zip(columns, weights, strict=True)]
        step = _solve(_hessian(columns, slopes, penalty), gradient)
        weights = [weight - change for weight, change in zip(weights, step, strict=True)]
    return {name: round(weight, 2) for name, weight in zip(names, weights, strict=True)}


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    total: float = sum(map(mul, left, right))
    return total


def _hessian(columns: list[list[float]], slopes: list[float], penalty: float) -> list[list[float]]:
    matrix = [[0.0] * len(columns) for _ in columns]
    for row, column in enumerate(columns):
        scaled = list(map(mul, column, slopes))
        for other in range(row + 1):
            matrix[row][other] = matrix[other][row] = _dot(scaled, columns[other])
        matrix[row][row] += penalty
    return matrix


def _solve(matrix: list[list[float]], targets: list[float]) -> list[float]:
    """Gauss-Jordan elimination. The matrix is positive definite, so no pivot is zero."""
    rows = [[*row, target] for row, target in zip(matrix, targets, strict=True)]
    for index in range(len(rows)):
        pivot = [value / rows[index][index] for value in rows[index]]
        rows = [[value - row[index] * step for value, step in zip(row, pivot, strict=True)] for row in rows]
        rows[index] = pivot
    return [row[-1] for row in rows]
