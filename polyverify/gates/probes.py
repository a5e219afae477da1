"""Plain floating-point looks at a gate, which propose points for the checker. Points are columns."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.claims.audit.subject import Subject
from polyverify.checker.network.formula import Arithmetic
from polyverify.model.functions import FUNCTIONS
from polyverify.model.rfunctions import conjunction, conjunction_slopes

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
    return np.minimum(f, g) if alpha == 1 else conjunction(f, g, float(alpha))


@dataclass(frozen=True)
class _Dual:
    """Values with their gradients, for forward differentiation."""

    value: Floats
    slopes: Floats

    def __neg__(self) -> "_Dual":
        return _Dual(-self.value, -self.slopes)

    def __add__(self, other: "_Dual") -> "_Dual":
        return _Dual(self.value + other.value, self.slopes + other.slopes)

    def __mul__(self, other: "_Dual") -> "_Dual":
        return _Dual(self.value * other.value, self.value * other.slopes + other.value * self.slopes)


def _conjoin_duals(f: _Dual, g: _Dual, alpha: Fraction) -> _Dual:
    by_f, by_g = conjunction_slopes(f.value, g.value, float(alpha))
    return _Dual(_conjoin(f.value, g.value, alpha), by_f * f.slopes + by_g * g.slopes)


_FLOATS = Arithmetic[Any](lambda value: value.lo[None], _apply, _conjoin)
_DUALS = Arithmetic[_Dual](
    lambda value: _Dual(_FLOATS.constant(value), np.zeros((1, 1))),
    lambda function, x: _Dual(
        _apply(function, x.value), np.nan_to_num(_apply(function, x.value, 1)) * x.slopes
    ),
    _conjoin_duals,
)


def unit(vectors: Floats) -> Floats:
    vectors = vectors / np.abs(vectors).max(axis=0)
    return np.asarray(np.nan_to_num(vectors / np.linalg.norm(vectors, axis=0)))


class Probe:
    """Evaluates a subject in floats, and keeps sample points. `pass_seconds` is the time of one enclosure of G."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.widths = subject, subject.widths
        self.lo, self.hi = (end[subject.axes, None] for end in (subject.full_box.lo, subject.full_box.hi))
        # The spacing of floats, as a share of the box's sides. It is coarse for a box that is far from 0.
        self.resolution = float((np.spacing(subject.box.magnitude) / self.widths).max())
        self._steps = subject.cell_cost // (1 + len(subject.axes))
        self.random = np.random.default_rng(0)
        self.samples = self.lo + self.widths * self.random.random((len(self.lo), _SAMPLES))
        self.samples[:, :1] = 0.5 * self.lo + 0.5 * self.hi
        start = time.monotonic()
        subject.terms.values([subject.gate], subject.box)
        self.pass_seconds = 4 * (time.monotonic() - start)  # slopes cost about three times as much again

    def _in_batches(self, evaluate: Callable[[Floats], Any], points: Floats, width: int = 1) -> Any:
        """An evaluation keeps the values of all steps, so many steps take few points at a time."""
        size = max(16, _VALUES_AT_ONCE // (width * self._steps))
        parts = [evaluate(points[:, i : i + size]) for i in range(0, max(1, points.shape[1]), size)]
        return np.concatenate(parts, axis=-1)

    def _values(self, places: Sequence[int], points: Floats) -> Floats:
        values = self.subject.terms.run(places, points.__getitem__, _FLOATS)
        return np.reshape(
            [np.broadcast_to(v, points.shape[1]) for v in values], (len(places), points.shape[1])
        )

    def value(self, place: int, points: Floats) -> Floats:
        return np.asarray(self._in_batches(lambda some: self._values([place], some)[0], points))

    def slope(self, place: int, points: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient."""
        axes = np.eye(len(points))[:, :, None]

        def evaluate(some: Floats) -> Floats:
            (dual,) = self.subject.terms.run([place], lambda i: _Dual(some[i], axes[i]), _DUALS)
            rows = np.empty((1 + len(some), some.shape[1]))
            rows[0], rows[1:] = dual.value, dual.slopes
            return rows

        rows = self._in_batches(evaluate, points, 1 + len(points))
        return rows[0], rows[1:]

    def atom_signs(self, points: Floats) -> dict[int, Any]:
        """The sign of each atom of R and G, with 0 where it has no value."""
        atoms = self.subject.circuits.atoms(self.subject.roots)

        def evaluate(some: Floats) -> Any:
            return np.nan_to_num(np.sign(self._values(atoms, some))).astype(np.int8)

        return dict(zip(atoms, self._in_batches(evaluate, points), strict=True))

    def clip(self, points: Floats) -> Floats:
        return np.clip(points, self.lo, self.hi)

    def within(self, points: Floats) -> Bools:
        """In the box, rounding aside."""
        return np.asarray((np.abs(self.clip(points) - points) <= 2.0**-46 * self.widths).all(axis=0))

    def full(self, point: Floats | Sequence[Fraction]) -> list[float]:
        """A point of the whole box: inputs that the gate does not read stand at their middles."""
        box = self.subject.full_box
        values = 0.5 * box.lo + 0.5 * box.hi
        values[self.subject.axes] = [float(x) for x in point]
        return [float(x) for x in np.clip(values, box.lo, box.hi) + 0.0]

    def normal(self, place: int, points: Floats) -> Floats:
        """Uphill, with a length of about one side of the box."""
        return unit(self.slope(place, points)[1] * self.widths) * self.widths

    def solve(self, places: Sequence[int], starts: Floats, units: Floats | None = None) -> Floats:
        """Common zeros of some steps, by Newton's method from each start. They may lie outside the box.

        Steps are shortest in the given `units`, which by default are the box's sides.
        """
        shares = np.ones(1) if units is None else units / self.widths
        metric = (shares / shares.max()) ** 2
        points, found = starts, []
        for _ in range(_NEWTON_STEPS):
            values, slopes = (np.array(x) for x in zip(*(self.slope(p, points) for p in places), strict=True))
            sizes = np.abs(slopes := slopes * self.widths).max(axis=1)
            gaps, normals = np.where(values == 0, 0, values / sizes), np.nan_to_num(slopes / sizes[:, None])
            done = np.abs(gaps).max(axis=0) <= 2.0**-47 * (1 + np.abs(points / self.widths).max(axis=0))
            found.append(points[:, done])
            going = ~done & np.isfinite(gaps).all(axis=0)
            if not going.any():
                break
            if len(places) == 1:
                step = (metric * normals[0] * gaps / (metric * normals[0] ** 2).sum(axis=0))[:, going]
            else:
                step = np.einsum(
                    "cak,kc->ac", np.linalg.pinv(normals[..., going].transpose(2, 0, 1)), gaps[:, going]
                )
            points = points[:, going] - self.widths * step / np.maximum(1, np.abs(step).max(axis=0))
        return np.hstack(found)

    def beside(self, place: int, zeros: Floats) -> Floats:
        """Points on both sides of a step's zeros, at many distances: shape (axes, 2, distances, zeros)."""
        offsets = np.array([_OFFSETS, -_OFFSETS])[:, :, None]
        return np.asarray(zeros[:, None, None] + offsets * self.normal(place, zeros)[:, None, None])

    @cached_property
    def zeros(self) -> dict[int, Floats]:
        """Points on each atom's zero set."""
        atoms = self.subject.circuits.atoms(self.subject.roots)
        values_per_zero = 2 * len(_OFFSETS) * self._steps
        count = int(np.clip(_FLANK_VALUES // (values_per_zero * max(1, len(atoms))), 2, 256))
        starts = (self.samples[:, self.random.choice(_SAMPLES, count, replace=False)] for _ in atoms)
        return {atom: self.solve([atom], x) for atom, x in zip(atoms, starts, strict=True)}

    @cached_property
    def flanks(self) -> Floats:
        """`beside` for the zeros of all atoms."""
        parts = [self.beside(atom, zeros) for atom, zeros in self.zeros.items()]
        return np.concatenate([np.zeros((len(self.lo), 2, len(_OFFSETS), 0)), *parts], axis=-1)

    @cached_property
    def owners(self) -> Ints:
        """The atom that each zero belongs to, in the order of `flanks`."""
        return np.repeat(np.array(list(self.zeros), dtype=int), [x.shape[1] for x in self.zeros.values()])

    @cached_property
    def all_zeros(self) -> Floats:
        """The zeros of all atoms, in the order of `flanks`."""
        return np.hstack([np.zeros((len(self.lo), 0)), *self.zeros.values()])

    @cached_property
    def points(self) -> Floats:
        """In the box: spread evenly, and then ever nearer to the atoms' zero sets."""
        near = self.flanks.transpose(0, 2, 1, 3).reshape(len(self.lo), -1)
        return self.clip(np.hstack([self.samples, near[:, self.within(near)]]))


def tidied(point: Floats, widths: Floats) -> list[Floats]:
    """The point with ever more digits, and at last as it is."""
    places = -np.floor(np.log10(widths[:, 0])).astype(int)
    rounded = (
        [round(x, p + digits) for x, p in zip(point.tolist(), places.tolist(), strict=True)]
        for digits in (2, 4, 7, 11)
    )
    return [*(np.array(x) + 0.0 for x in rounded), point]
