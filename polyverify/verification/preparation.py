"""Making the choices from which the checker builds its program, and recording them for the certificate."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Choices, Link, lower
from polyverify.checker.bounds.program import Program
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Rejected
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.verification.sampling import edge_count

MOST_VARIABLES = 12  # tuned: beyond it boxes stay too wide for finer tables to pay
_CELL_WORK = 1 << 17  # tuned: cells times edges
_FINEST_WORK = 1 << 20


@dataclass(frozen=True)
class Prepared:
    program: Program
    networks: Sequence[Network]
    choices: Json
    importance: Floats  # of each input, for the choice of splits
    batch: int
    seconds: float  # to build, which the checker will need again


@dataclass
class Preparation:
    """One model, or two with links, on a box. `points` is a sample of the box."""

    models: Sequence[Model]
    box: Floats
    points: Floats
    links: Mapping[int, Link] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._networks = [Network(model.content) for model in self.models]
        values = [model.values(self.points) for model in self.models]
        self.edges = max(1, sum(map(edge_count, self.models)))
        self._importance = np.zeros(len(self.box))
        for model, own in zip(self.models, values, strict=True):
            for output in model.outputs:
                slopes = np.abs(model.adjoints(own[:, :128], output)[: model.inputs])
                self._importance += np.nan_to_num(slopes, posinf=0).mean(axis=1)
        self._seen = np.vstack([np.column_stack([own.min(axis=1), own.max(axis=1)]) for own in values])
        for node, link in self.links.items():
            row = self._seen[self.models[0].nodes + node]
            row[:] = np.sort((row - link.shift) / link.scale)

    def sharp_enough(
        self, prepared: Prepared, enclose: Callable[[Program, Interval], Interval], margins: Floats
    ) -> tuple[Prepared, Floats]:
        """Refine the tables until a point's enclosures are well within `margins`; give their widths too."""
        while True:
            with np.errstate(all="ignore"):
                at_points = enclose(prepared.program, Interval(self.points[:33].T))
                blur = np.nan_to_num(np.median(at_points.hi - at_points.lo, axis=1), posinf=0)
            finer = 4 * prepared.choices["resolution"]
            if (
                (8 * blur <= margins).all()
                or finer * max(self.edges, 32) > _FINEST_WORK
                or not 0 < len(prepared.choices["variables"]) <= MOST_VARIABLES
            ):
                return prepared, blur
            prepared = self.build(finer)

    def build(self, resolution: int | None = None) -> Prepared:
        start, resolution = time.perf_counter(), resolution or int(np.clip(_CELL_WORK // self.edges, 16, 256))
        ranges: dict[str, list[float]] = {}

        def domain(node: int, proved: Interval) -> list[float]:
            return ranges.setdefault(
                str(node), _domain(self._seen[node], float(proved.lo[0]), float(proved.hi[0]))
            )

        free = np.flatnonzero(self.box[:, 0] < self.box[:, 1]).tolist()
        choices = Choices(resolution, free, self.links, domain)
        try:
            with np.errstate(all="ignore"):
                program = lower(self._networks, Interval(*self.box.T), choices)
        except Rejected as error:
            raise InputError(
                f"The checker cannot take this model ({error}); use a smaller model or box."
            ) from error
        links = [[node, link.partner, link.scale, link.shift] for node, link in self.links.items()]
        content = {"resolution": resolution, "variables": choices.variables, "links": links, "ranges": ranges}
        batch = program.batch_size
        return Prepared(
            program, self._networks, content, self._importance, batch, time.perf_counter() - start
        )


def _domain(seen: Floats, lo: float, hi: float) -> list[float]:
    """The proved range, with finer cells on the sampled one if that is much narrower."""
    seen_lo, seen_hi = seen.tolist() if np.isfinite(np.ptp(seen)) else (0.0, 0.0)

    width = seen_hi - seen_lo
    if not np.isfinite(hi - lo):
        # The whole box at once gives no range. Small boxes may, and the checker believes none of this.
        lo, hi = seen_lo - 4 * width - 1, seen_hi + 4 * width + 1
    # Enclosures on small boxes round differently. An end at exactly 0 stays, for the sake of roots.
    lo, hi = (end + sign * 1e-11 * (hi - lo + abs(end)) * (end != 0) for end, sign in ((lo, -1), (hi, 1)))
    focus = np.clip([seen_lo - width / 8, seen_hi + width / 8], lo, hi).tolist()
    return [lo, *focus, hi] if 2 * width < hi - lo else [lo, hi]
