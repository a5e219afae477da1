"""A region as an R-function: positive inside, negative outside (docs/gates.md)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Bools, Floats
from polyverify.errors import InputError, refusing
from polyverify.model.expressions import checked_alpha, formula_text, parse_formula, parse_region, variables
from polyverify.model.formula import Formula, Step, Steps
from polyverify.model.frames import checked_rows
from polyverify.model.model import Model
from polyverify.model.names import find_name, identifiers, positional_names
from polyverify.model.polygons import polygon_text

DEFAULT_KAPPA = 200.0
MAX_SYMBOLIC_SIZE = 200_000  # operations of the closed form, written out


def checked_kappa(kappa: float) -> float:
    """A gate's sharpness κ as a float, if it is positive."""
    if not kappa > 0:
        raise InputError(f"κ is {kappa}; give a positive number, or inf for a hard gate.")
    return float(kappa)


def _numbers(values: ArrayLike, dimensions: int, what: str) -> Floats:
    """A caller's finite numbers, as an array of so many dimensions."""
    with refusing(f"Cannot read {what}; give finite numbers."):
        array = np.array(values, dtype=float)
        if array.ndim != dimensions or not array.size or not np.isfinite(array).all():
            raise ValueError
    return array


@dataclass(frozen=True, repr=False)
class Region:
    """A set of points as an R-function R, which is positive inside it and negative outside.

    Make one with `parse` or from a shape, and combine them with `&`, `|`, `-` and `~`. The conjunction of f and g
    is (f + g - sqrt(f² + g² - 2αfg)) / (1 + α), with the α of the left operand.

    Attributes
    ----------
    tree
        The formula of R.
    names
        The variables: `tree` reads `names[i]` as input i.
    alpha
        In (-1, 1]. With 1, the conjunction is the minimum.

    Examples
    --------
    >>> from polyverify import Region
    >>> ring = Region.ball([0, 0], 2) - Region.ball([0, 0], 1)
    >>> ring.contains([[0, 0], [1.5, 0]]).tolist()
    [False, True]
    """

    tree: Formula
    names: tuple[str, ...]
    alpha: float = 0.0

    def __post_init__(self) -> None:
        checked_alpha(self.alpha)
        if not self.names or len(set(self.names)) < len(self.names):
            raise InputError("A region needs at least one variable, each named once; check the names.")

    @staticmethod
    def parse(text: str, names: Sequence[str] | None = None, alpha: float = 0.0) -> "Region":
        """The region where constraints hold.

        Parameters
        ----------
        text
            Comparisons joined by and, or and not (docs/expressions.md). The text is never run.
        names
            The variables. By default those of the text, in order of first appearance.
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> Region.parse("y >= x**2 and y <= 1").names
        ('y', 'x')
        """
        names = variables(text) if names is None else tuple(names)
        return Region(parse_region(text, names, alpha), names, float(alpha))

    @staticmethod
    def implicit(text: str, names: Sequence[str] | None = None, alpha: float = 0.0) -> "Region":
        """The region where a formula is at least 0.

        Parameters
        ----------
        text
            The formula, which becomes R.
        names
            The variables. By default those of the text, in order of first appearance.
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> print(Region.implicit("1 - x**2"))
        1 - x**2 >= 0
        """
        names = variables(text) if names is None else tuple(names)
        steps = Steps()
        value = steps.add("ge", steps.include(parse_formula(text, names)), steps.add("const", 0.0))
        return Region(steps.formula(value), names, float(alpha))

    @staticmethod
    def box(
        sides: Mapping[str, Sequence[float]] | ArrayLike,
        names: Sequence[str] | None = None,
        alpha: float = 0.0,
    ) -> "Region":
        """A box whose sides are parallel to the axes.

        Parameters
        ----------
        sides
            {name: (low, high)}, or a list of such pairs.
        names
            The variables. By default x, y, z for up to three, and else x0, x1, ...
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> print(Region.box({"t": (0, 90)}))
        t >= 0 and t <= 90
        """
        if isinstance(sides, Mapping):
            names, sides = list(sides), list(sides.values())
        ends = _numbers(sides, 2, "the box's sides")
        if ends.shape[1] != 2 or (ends[:, 0] >= ends[:, 1]).any():
            raise InputError("The box is empty or flat; give each side as (low, high) with low < high.")
        text = " and ".join(f"{lo!r} <= x{i} <= {hi!r}" for i, (lo, hi) in enumerate(ends.tolist()))
        return _shape(text, len(ends), names, alpha)

    @staticmethod
    def ball(
        centre: ArrayLike, radius: float, names: Sequence[str] | None = None, alpha: float = 0.0
    ) -> "Region":
        """A ball, with R = radius² - |x - centre|².

        Parameters
        ----------
        centre
            One number for each variable.
        radius
            A positive number.
        names
            The variables. By default x, y, z for up to three, and else x0, x1, ...
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> print(Region.ball([1, 0], 2))
        2**2 >= (x - 1)**2 + y**2
        """
        point = _numbers(centre, 1, "the centre").tolist()
        if not 0 < radius < math.inf:
            raise InputError(f"The radius is {radius}; give a positive number.")
        squares = (f"(x{i} - {c!r})**2" if c else f"x{i}**2" for i, c in enumerate(point))
        text = f"{' + '.join(squares)} <= {float(radius)!r}**2".replace("- -", "+ ")
        return _shape(text, len(point), names, alpha)

    @staticmethod
    def half_space(
        normal: ArrayLike, offset: float, names: Sequence[str] | None = None, alpha: float = 0.0
    ) -> "Region":
        """The half-space where normal · x <= offset.

        Parameters
        ----------
        normal
            One number for each variable. It points outwards.
        offset
            The limit on the product.
        names
            The variables. By default x, y, z for up to three, and else x0, x1, ...
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> print(Region.half_space([2, 3], 6))
        2*x + 3*y <= 6
        """
        weights = _numbers(normal, 1, "the normal").tolist()
        if not any(weights):
            raise InputError("The normal is zero; give a direction.")
        total = " + ".join(f"{w!r}*x{i}" for i, w in enumerate(weights) if w).replace("+ -", "- ")
        return _shape(f"{total} <= {float(_numbers(offset, 0, 'the offset'))!r}", len(weights), names, alpha)

    @staticmethod
    def polygon(vertices: ArrayLike, names: Sequence[str] | None = None, alpha: float = 0.0) -> "Region":
        """A simple polygon, convex or not. R is zero on its edges only.

        Parameters
        ----------
        vertices
            The corners, of shape (n, 2), in either orientation.
        names
            The variables. By default x, y, z for up to three, and else x0, x1, ...
        alpha
            The α of the R-operations.

        Returns
        -------
        Region

        Examples
        --------
        >>> Region.polygon([[0, 0], [1, 0], [0, 1]]).contains([[0.2, 0.2], [1, 1]]).tolist()
        [True, False]
        """
        return _shape(polygon_text(_numbers(vertices, 2, "the vertices").tolist()), 2, names, alpha)

    def _join(self, operation: str, other: "Region") -> "Region":
        """The R-conjunction ("and") or R-disjunction ("or") of two regions, over the variables of both."""
        names = tuple(dict.fromkeys(self.names + other.names))
        steps = Steps()
        parts = [steps.include(region.formula(names)) for region in (self, other)]
        return Region(steps.formula(steps.add(operation, *parts, float(self.alpha))), names, self.alpha)

    def __and__(self, other: "Region") -> "Region":
        return self._join("and", other) if isinstance(other, Region) else NotImplemented

    def __or__(self, other: "Region") -> "Region":
        return self._join("or", other) if isinstance(other, Region) else NotImplemented

    def __sub__(self, other: "Region") -> "Region":
        return self & ~other if isinstance(other, Region) else NotImplemented

    def __invert__(self) -> "Region":
        return replace(self, tree=Formula((*self.tree.steps, ("not", len(self.tree.steps) - 1))))

    def __bool__(self) -> bool:
        # Python's `a and b` would silently give b.
        raise InputError("A region is neither true nor false; combine regions with &, | and ~.")

    def with_alpha(self, alpha: float) -> "Region":
        """The same region, with this α in every operation."""
        alpha = checked_alpha(alpha)
        steps = ((*step[:3], alpha) if step[0] in ("and", "or") else step for step in self.tree.steps)
        return Region(Formula(tuple(steps)), self.names, alpha)

    def formula(self, names: Sequence[str] | None = None) -> Formula:
        """The formula of R for a model whose inputs have these names, in this order."""
        names = list(self.names if names is None else names)
        steps = Steps()
        nodes: dict[int, int] = {}
        for i in sorted(self.tree.sources, key=lambda i: self.names[i] not in names):  # exact names first
            if (place := find_name(self.names[i], names)) is None or place in nodes.values():
                known = ", ".join(identifiers(names))
                raise InputError(
                    f"The region uses {self.names[i]!r}, which is no input of its own; use {known}."
                )
            nodes[i] = place
        return steps.formula(steps.include(self.tree.renumbered(nodes)))

    def gate(self, kappa: float = DEFAULT_KAPPA, names: Sequence[str] | None = None) -> Formula:
        """The formula of the gate σ(κR). For κ = inf it is the hard gate, which is 1 where R >= 0."""
        return gate_of(self.formula(names), kappa)

    @cached_property
    def model(self) -> Model:
        """R as a model of one output."""
        return Model(len(self.names), (self.tree,), (len(self.names),), input_names=self.names)

    def __call__(self, x: ArrayLike) -> Floats:
        """R at points of shape (n, variables): shape (n,)."""
        return self.model(x)[:, 0]

    def contains(self, x: ArrayLike) -> Bools:
        """Whether each point lies in the region or on its boundary: R >= 0."""
        return self(x) >= 0

    def gradient(self, x: ArrayLike) -> Floats:
        """The gradient of R at n points: shape (n, variables).

        At a corner it is the limit along the points where both operands are equal.
        """
        values = self.model.values(checked_rows(x, self.names, "point"))
        return self.model.adjoints(values, self.model.outputs[0])[: len(self.names)].T

    def sympy(self) -> Any:
        """R in closed form, over real symbols."""
        from polyverify.model.symbolic import symbols, to_sympy

        def written_size(step: Step, sizes: list[int]) -> int:
            """An R-operation names each operand twice, or with a cross term three times. min and max do once."""
            alpha = step[3] if step[0] in ("and", "or") else 1
            copies = {1: 1, 0: 2}.get(alpha, 3)
            return min(1 + copies * sum(sizes), MAX_SYMBOLIC_SIZE + 1)

        if max(self.tree.walk(written_size)) > MAX_SYMBOLIC_SIZE:
            raise InputError(
                f"Written out, R is past the limit of {MAX_SYMBOLIC_SIZE} operations; "
                "use with_alpha(1), or take the region in parts."
            )
        return to_sympy(self.tree, symbols(self.names))

    def latex(self) -> str:
        """R in closed form, as LaTeX."""
        import sympy

        return str(sympy.latex(self.sympy()))

    def __str__(self) -> str:
        return formula_text(self.tree, self.names)

    def __repr__(self) -> str:
        return f"Region({formula_text(self.tree, self.names, 200)!r}, names={self.names}, alpha={self.alpha})"


def gate_of(formula: Formula, kappa: float) -> Formula:
    """The gate of any formula G: σ(κG), or step(G) if κ is infinite."""
    steps = Steps()
    value = steps.include(formula)
    if checked_kappa(kappa) == math.inf:
        return steps.formula(steps.add("call", value, "step"))
    sharpened = steps.add("mul", steps.add("const", float(kappa)), value)
    return steps.formula(steps.add("call", sharpened, "sigmoid"))


def _shape(text: str, count: int, names: Sequence[str] | None, alpha: float) -> Region:
    """The region of a shape whose `text` calls its variables x0, x1, ... By default up to three become x, y, z."""
    numbered = positional_names(count)
    names = tuple(("xyz"[:count] if count <= 3 else numbered) if names is None else names)
    if len(names) != count:
        raise InputError(f"The shape has {count} dimensions and {len(names)} names; give one name each.")
    return Region(parse_region(text, numbered, alpha), names, float(alpha))
