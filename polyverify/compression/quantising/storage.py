"""What edges cost in each of the two layouts of integer code."""

from dataclasses import dataclass

from polyverify.checker.claims.export.integer.program import MOST_STREAM_SHIFT, WORD_BITS

HALF_WORD = WORD_BITS // 2  # two fans can share a column
FAN_COST = 4.0 + 20.0  # the bytes of its description, and a price on its time in each call
_EDGE_TIME = 6.0  # tuned: the bytes that an edge's time in each call is worth


@dataclass(frozen=True)
class Storage:
    """An edge costs `edge_cost` bytes besides its coefficients, and a fan's bits come in multiples of `granule`.

    The code's shifts let an edge's step be its target's largest, halved up to `halvings` times.
    """

    streamed: bool
    edge_cost: float
    granule: int
    halvings: int


COLUMNS = Storage(streamed=False, edge_cost=4.0 + _EDGE_TIME, granule=HALF_WORD, halvings=16)
STREAM = Storage(streamed=True, edge_cost=_EDGE_TIME, granule=1, halvings=MOST_STREAM_SHIFT)
