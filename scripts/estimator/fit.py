"""Fits a weight to each token, and adds the words that the weights get most wrong."""

from collections.abc import Iterable, Sequence

import numpy as np
import regex
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .vocabulary import Vocabulary

Floats = NDArray[np.float64]

_RIDGE = 1.0
_DOUBT = 4  # a piece seen this often is credited with half of the error around it


def fit(vocabularies: Sequence[Vocabulary], samples: list[str], counts: Floats) -> tuple[Floats, Floats]:
    """Weights, none negative, for the vocabularies end to end; and each sample's remaining error."""
    uses = sparse.hstack(
        [_tally(map(v.encoding().encode_ordinary, samples), len(v.tokens)) for v in vocabularies]
    ).tocsr()
    trust = np.sqrt(30 / (counts + 5))  # the variance of a count grows with the count
    design, target = sparse.diags(trust) @ uses, trust * counts

    # A rare token is drawn toward what others of its kind and length cost.
    tokens = [token for vocabulary in vocabularies for token in vocabulary.tokens]
    traits = np.array([[1, t.isascii(), len(t) * t.isascii(), len(t) * (not t.isascii())] for t in tokens])
    prior = traits @ np.linalg.lstsq(design @ traits, target)[0]
    design = sparse.vstack([design, _RIDGE * sparse.eye(len(tokens))]).tocsr()
    target = np.concatenate([target, _RIDGE * prior])

    scale = 1 / sparse.linalg.norm(design, axis=0)  # equal columns converge in few iterations
    weights = prior
    for _ in range(3):
        step = lsqr(design @ sparse.diags(scale), target - design @ weights, iter_lim=40)[0]
        weights = np.maximum(0, weights + scale * step)
        scale[weights == 0] = 0
    return weights, counts - uses @ weights


def add_worst_pieces(vocabulary: Vocabulary, samples: list[str], errors: Floats, number: int) -> None:
    """Gives a token, and so a weight of their own, to popular pieces whose parts add up wrongly."""
    known = set(vocabulary.tokens)
    pieces = [piece for piece in vocabulary.popularity if piece.encode() not in known]
    index = {piece: at for at, piece in enumerate(pieces)}
    split = regex.compile(vocabulary.pattern).findall
    uses = _tally(([index[p] for p in split(sample) if p in index] for sample in samples), len(pieces))
    error = (uses.T @ errors) / (np.ravel(uses.power(2).sum(axis=0)) + _DOUBT)
    harm = error**2 * np.array([vocabulary.popularity[piece] for piece in pieces])
    vocabulary.tokens += [pieces[at].encode() for at in np.argsort(-harm, kind="stable")[:number]]


def _tally(rows: Iterable[list[int]], width: int) -> sparse.csr_matrix:
    columns: list[int] = []
    ends = [0]
    for row in rows:
        columns += row
        ends.append(len(columns))
    matrix = sparse.csr_matrix((np.ones(len(columns)), columns, ends), shape=(len(ends) - 1, width))
    matrix.sum_duplicates()
    return matrix
