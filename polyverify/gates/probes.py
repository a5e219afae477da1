"""Plain floating-point looks at a gate, which propose points for the checker. Points are columns."""

import time
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.bounds.gradient import Gradient
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.network.formula import Arithmetic
from polyverify.gates.findings import Finding
from polyverify.model.functions import FUNCTIONS
from polyverify.model.rfunctions import conjunction, conjunction_slopes
from polyverify.search.cover import centres

_SAMPLES = 2048
_VALUES_AT_ONCE = 1 << 23
_FLANK_VALUES = 10**8  # tuned: steps times points beside the atoms' zeros
_NEWTON_STEPS = 64  # towards a pinhole each step only halves the distance
_OFFSETS = 2.0 ** -np.array([7, 14, 21, 28, 35, 42, 49])


def _apply(function: Any, x: Floats, order: int = 0) -> Floats:
    """A named function or a power in floats; for order 1, its derivative."""
    if isinstance(function, str):
        return FUNCTIONS[function][order](x)
    exponent = float(function) if isinstance(function, Fraction) else function
    return np.asarray(exponent * x ** (exponent - 1) if order else x**exponent)


def _conjoin(f: Floats, g: Floats, alpha: Fraction) -> Floats:
    """The R-conjunction in floats."""
    return np.minimum(f, g) if alpha == 1 else conjunction(f, g, float(alpha))


_Dual: Any = Gradient  # its rules for sums and products serve floats as they do intervals


def _apply_dual(function: Any, x: Any) -> Any:
    """The chain rule, with a slope of 0 where the function has none."""
    return _Dual(_apply(function, x.value), np.nan_to_num(_apply(function, x.value, 1)) * x.slopes)


def _conjoin_duals(f: Any, g: Any, alpha: Fraction) -> Any:
    """The R-conjunction with its gradient."""
    by_f, by_g = conjunction_slopes(f.value, g.value, float(alpha))
    return _Dual(_conjoin(f.value, g.value, alpha), by_f * f.slopes + by_g * g.slopes)


_FLOATS = Arithmetic[Any](lambda value: value.lo[None], _apply, _conjoin)
_DUALS = Arithmetic[Any](lambda value: _Dual(value.lo[None], np.zeros((1, 1))), _apply_dual, _conjoin_duals)


def unit(vectors: Floats) -> Floats:
    """The columns scaled to length 1, in two steps so that no square overflows. A zero column stays 0."""
    vectors = vectors / np.abs(vectors).max(axis=0)
    return np.asarray(np.nan_to_num(vectors / np.linalg.norm(vectors, axis=0)))


class Probe:
    """Evaluates a gate's steps in floats, and keeps sample points.

    `names` are those of all the inputs, and `box` has a row (lo, hi) for each axis. `pass_seconds` is the time
    of one enclosure of G, by which the searches tell whether a stage would end in time.
    """

    def __init__(self, gate: Gate, names: Sequence[str]) -> None:
        self.gate, self.widths = gate, gate.widths
        self.names = names
        self.box = np.column_stack([gate.full_box.lo, gate.full_box.hi])[gate.axes]
        self.lo, self.hi = np.hsplit(self.box, 2)
        # The spacing of floats, as a share of the box's sides. It is coarse for a box that is far from 0.
        self.resolution = float((np.spacing(gate.box.magnitude) / self.widths).max())
        self._steps = gate.cell_cost // (1 + len(gate.axes))
        self.random = np.random.default_rng(0)
        self.samples = self.lo + self.widths * self.random.random((len(self.lo), _SAMPLES))
        self.samples[:, :1] = 0.5 * self.lo + 0.5 * self.hi
        start = time.monotonic()
        gate.terms.values([gate.formula], gate.box)
        self.pass_seconds = 4 * (time.monotonic() - start)  # slopes cost about three times as much again

    def _rows(self, evaluate: Callable[[Floats], Any], out: Any, points: Floats, width: int = 1) -> Any:
        """Fill `out` with the rows that `evaluate` gives, which has `width` numbers for each step and point.

        An evaluation keeps the values of all steps, so many steps take few points at a time.
        """
        size = max(16, _VALUES_AT_ONCE // (width * self._steps))
        for start in range(0, points.shape[1], size):
            for row, values in zip(out, evaluate(points[:, start : start + size]), strict=True):
                row[start : start + size] = values
        return out

    def value(self, place: int, points: Floats) -> Floats:
        """The value of a step at each point."""
        run, out = self.gate.terms.run, np.empty((1, points.shape[1]))
        return np.asarray(self._rows(lambda some: run([place], some.__getitem__, _FLOATS), out, points)[0])

    def slope(self, place: int, points: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient of a step at each point."""
        axes = np.eye(len(points))[:, :, None]

        def evaluate(some: Floats) -> list[Floats]:
            """The value, and then the slope along each axis."""
            (dual,) = self.gate.terms.run([place], lambda i: _Dual(some[i], axes[i]), _DUALS)
            return [dual.value, *np.broadcast_to(dual.slopes, some.shape)]

        rows = self._rows(evaluate, np.empty((1 + len(points), points.shape[1])), points, 1 + len(points))
        return rows[0], rows[1:]

    def atom_signs(self, points: Floats) -> dict[int, Any]:
        """The sign of each atom of R and G, with 0 where it has no value."""
        atoms = self.gate.circuits.atoms(self.gate.roots)

        def evaluate(some: Floats) -> list[Any]:
            """A row of signs for each atom."""
            return [1 * (x > 0) - (x < 0) for x in self.gate.terms.run(atoms, some.__getitem__, _FLOATS)]

        signs = self._rows(evaluate, np.empty((len(atoms), points.shape[1]), np.int8), points)
        return dict(zip(atoms, signs, strict=True))

    def clip(self, points: Floats) -> Floats:
        """One point, or columns of them, moved into the box."""
        return np.asarray(np.clip(points.T, *self.box.T).T)

    def within(self, points: Floats) -> Bools:
        """Whether each point is in the box, rounding aside."""
        return np.asarray((np.abs(self.clip(points) - points).T / self.widths[:, 0] <= 2.0**-46).all(axis=-1))

    def kept(self, points: Floats) -> Floats:
        """Those of the points that are in the box, rounding aside, and moved into it if they were not."""
        return self.clip(points[:, self.within(points)])

    def inputs(self, points: Floats) -> Floats:
        """The points with a row for every input. Those that the gate does not read stand at their middles."""
        values = np.tile(centres(self.gate.full_box)[:, None], points.shape[1])
        values[self.gate.axes] = points
        return values

    def full(self, point: Floats) -> list[float]:
        """A point as a certificate states it: with all the inputs, within the box, and with no negative zero."""
        box = self.gate.full_box
        return list(map(float, np.clip(self.inputs(point[:, None])[:, 0], box.lo, box.hi) + 0.0))

    def finding(self, kind: str, point: Floats, message: str, remedy: str, **more: Any) -> Finding:
        """A finding at a point, which is stated with all the inputs. `more` are its further fields."""
        return Finding(kind, tuple(self.full(point)), message, remedy, **more)

    def normal(self, place: int, points: Floats) -> Floats:
        """The direction in which a step rises at each point, with a length of about one side of the box."""
        return unit(self.slope(place, points)[1] * self.widths) * self.widths

    def solve(self, places: Sequence[int], starts: Floats, units: Floats | None = None) -> Floats:
        """Common zeros of some steps, by Newton's method from each start. They may lie outside the box.

        Steps are shortest in the given `units`, which by default are the box's sides.
        """
        shares = np.ones(1) if units is None else units / self.widths
        metric = (shares / shares.max()) ** 2
        points = starts
        found = []
        for _ in range(_NEWTON_STEPS):
            values, slopes = (np.array(x) for x in zip(*(self.slope(p, points) for p in places), strict=True))
            sizes = np.abs(slopes * self.widths).max(axis=1)
            gaps = np.where(values == 0, 0, values / sizes)
            normals = np.nan_to_num(slopes * self.widths / sizes[:, None])
            done = np.abs(gaps).max(axis=0) <= 2.0**-47 * (1 + np.abs(points / self.widths).max(axis=0))
            found.append(points[:, done])
            going = ~done & np.isfinite(gaps).all(axis=0)
            if not going.any():
                break
            if len(places) == 1:
                step = (metric * normals[0] * gaps / (metric * normals[0] ** 2).sum(axis=0))[:, going]
            else:
                inverses = np.linalg.pinv(normals[..., going].transpose(2, 0, 1))
                step = np.einsum("cak,kc->ac", inverses, gaps[:, going])
            points = points[:, going] - self.widths * step / np.maximum(1, np.abs(step).max(axis=0))
        return np.hstack(found)

    def beside(self, place: int, zeros: Floats) -> Floats:
        """Points on both sides of a step's zeros, at many distances: shape (axes, 2, distances, zeros)."""
        offsets = np.array([_OFFSETS, -_OFFSETS])[:, :, None]
        return np.asarray(zeros[:, None, None] + offsets * self.normal(place, zeros)[:, None, None])

    @cached_property
    def _zeros(self) -> dict[int, Floats]:
        """Points on each atom's zero set."""
        atoms = self.gate.circuits.atoms(self.gate.roots)
        values_per_zero = 2 * len(_OFFSETS) * self._steps
        count = int(np.clip(_FLANK_VALUES // (values_per_zero * max(1, len(atoms))), 2, 256))
        starts = (self.samples[:, self.random.choice(_SAMPLES, count, replace=False)] for _ in atoms)
        return {atom: self.solve([atom], x) for atom, x in zip(atoms, starts, strict=True)}

    @cached_property
    def flanks(self) -> Floats:
        """The points `beside` the zeros of all atoms: shape (axes, 2, distances, zeros)."""
        parts = [self.beside(atom, zeros) for atom, zeros in self._zeros.items()]
        return np.concatenate([np.zeros((len(self.lo), 2, len(_OFFSETS), 0)), *parts], axis=-1)

    @cached_property
    def zeros(self) -> tuple[Ints, Floats]:
        """The atom that vanishes at each of the points that `flanks` lie beside, and those points."""
        atoms = np.repeat(np.array(list(self._zeros), dtype=int), [x.shape[1] for x in self._zeros.values()])
        return atoms, np.hstack([np.zeros((len(self.lo), 0)), *self._zeros.values()])

    @cached_property
    def points(self) -> Floats:
        """Points of the box to look at: spread evenly, and then ever nearer to the atoms' zero sets."""
        near = self.flanks.transpose(0, 2, 1, 3).reshape(len(self.lo), -1)
        return np.hstack([self.clip(self.samples), self.kept(near)])

    def roundings(self, point: Floats) -> list[Floats]:
        """The point rounded to ever more digits, and at last as it is, so that a finding can take the shortest."""
        places = -np.floor(np.log10(self.widths[:, 0])).astype(int)
        pairs = list(zip(point.tolist(), places.tolist(), strict=True))
        rounded = (np.array([round(x, place + digits) for x, place in pairs]) for digits in (2, 4, 7, 11))
        return [*(x + 0.0 for x in rounded), point]  # adding 0 removes the sign of a zero
