"""Refusing at once a time-out within which a model cannot even be checked."""

import time

import numpy as np

from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.network.edges import read_term
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Deadline

_GRACE_SECONDS = 2.0  # an overrun of this length is better than no result
_PROBED_TERMS = 8
_PROBED_CELLS = 32


def tabulating_seconds(model: Model) -> float:
    """An estimate of the processor time that it takes to tabulate every edge once, from a few terms."""
    terms = [(layer, term) for layer in model.content["layers"] for term in layer.get("terms", ())]
    if len(terms) <= 4 * _PROBED_TERMS:
        return 0.0
    knots = np.array(model.content["knots"])
    places = np.random.default_rng(0).choice(len(terms), _PROBED_TERMS, replace=False)
    tables = []
    start = time.process_time()
    with np.errstate(all="ignore"):
        for layer, content in (terms[place] for place in places):
            term = read_term(content, knots, model.nodes, layer["width"])
            tables.append(EdgeTable(Partition((-1.0, 1.0), [term], _PROBED_CELLS), [term]))
        EdgeTable.prepare(tables)
    return (time.process_time() - start) * len(terms) / _PROBED_TERMS


def require_time(model: Model, deadline: Deadline, passes: float) -> None:
    """Any result takes at least `passes` tabulations of the model, and no time-out can cut those short."""
    needed = passes * min(tabulating_seconds(model), tabulating_seconds(model))  # the first also warms up
    if needed > deadline.left + _GRACE_SECONDS:
        raise InputError(
            f"Bounding and checking this model takes about {needed:.0f} s even with no search, "
            f"which is more than the time-out leaves; raise --timeout, to {4 * needed:.0f} or more."
        )
