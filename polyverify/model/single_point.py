"""A layer's edges at one point, in a few array operations for each kind of term and not for each term.

With one point, NumPy's cost for a call outweighs the arithmetic. The operations on each number and their order
are those of `Term`, so a point gives the same result alone as in a batch.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.model.bases import Basis, Function, Piecewise
from polyverify.model.functions import FUNCTIONS
from polyverify.model.terms import Term

Shares = Callable[[Floats], Floats]  # from every node's value to the value of each edge of some terms


def _kind(basis: Basis) -> Hashable:
    """A key that is the same for bases whose terms can be evaluated together."""
    if isinstance(basis, Piecewise):
        return basis.degree, len(basis.breaks)
    return basis.name if isinstance(basis, Function) else None


def _owners(terms: Sequence[Term]) -> Ints:
    """For each edge, the place of its term."""
    return np.repeat(np.arange(len(terms)), [len(term.targets) for term in terms])


def _piecewise_shares(terms: Sequence[Term], bases: Sequence[Piecewise]) -> Shares:
    """Horner's rule on all the terms at once. They have the same degree and number of pieces."""
    sources = np.array([term.source for term in terms])
    breaks = np.array([basis.breaks for basis in bases])
    origins = np.array([basis.local.origins for basis in bases])
    powers = np.concatenate([term.powers for term in terms], axis=2)[::-1]
    owners = _owners(terms)
    each_term = np.arange(len(terms))
    each_edge = np.arange(len(owners))

    def shares(nodes: Floats) -> Floats:
        x = nodes[sources]
        pieces = breaks.shape[1] - (x[:, None] < breaks).sum(axis=1)
        offsets = (x - origins[each_term, pieces])[owners]
        value, *lower = powers[:, pieces[owners], each_edge]
        for coefficients in lower:
            value = value * offsets + coefficients
        return np.asarray(value)

    return shares


def _function_shares(terms: Sequence[Term], bases: Sequence[Function]) -> Shares:
    """The evaluation of terms that all apply the same named function, in one call of it."""
    sources = np.array([term.source for term in terms])
    scales = np.array([basis.a for basis in bases])
    shifts = np.array([basis.b for basis in bases])
    weights = np.concatenate([term.weights[:, 0] for term in terms])
    owners = _owners(terms)
    function = FUNCTIONS[bases[0].name][0]
    return lambda nodes: function(scales * nodes[sources] + shifts)[owners] * weights


def _shares(terms: Sequence[Term]) -> Shares:
    """The evaluation of terms of one kind."""
    if piecewise := [term.basis for term in terms if isinstance(term.basis, Piecewise)]:
        return _piecewise_shares(terms, piecewise)
    if functions := [term.basis for term in terms if isinstance(term.basis, Function)]:
        return _function_shares(terms, functions)
    return lambda nodes: np.concatenate([term(nodes[term.source, None])[0] for term in terms])


class SinglePointSum:
    """The sums of a layer's terms, from the values of the nodes at one point."""

    def __init__(self, terms: Sequence[Term], width: int) -> None:
        self._arguments = terms, width
        self._width = width
        self._targets = np.array([target for term in terms for target in term.targets], dtype=int)
        kinds: dict[Hashable, list[int]] = {}
        for place, term in enumerate(terms):
            kinds.setdefault(_kind(term.basis), []).append(place)
        owners = _owners(terms)
        self._groups = [
            (np.flatnonzero(np.isin(owners, places)), _shares([terms[place] for place in places]))
            for places in kinds.values()
        ]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Models travel to worker processes, and closures do not pickle."""
        return SinglePointSum, self._arguments

    def __call__(self, nodes: Floats) -> Floats:
        values = np.empty(len(self._targets))
        for edges, shares in self._groups:
            values[edges] = shares(nodes)
        return np.asarray(np.bincount(self._targets, values, self._width), dtype=float)
