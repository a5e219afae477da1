"""The GRS-KAN while it is trained, in scaled units, with its analytic derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.fitting.levenberg import FIRST_DAMPING
from polyverify.fitting.spline_network import LinearisedEdges, SplineNetwork, jacobian
from polyverify.model.functions import sigmoid
from polyverify.training.losses import class_residuals, class_slopes, each_output

FIRST_NOISE = 1e-3
_CHUNK = 4096  # tuned: rows evaluated at once
_MOST_DESIGN_ENTRIES = 20_000_000
CLEAR = 3  # standard errors
_LOG_KAPPA_LIMIT = 300.0  # keeps κ finite


@dataclass(frozen=True, eq=False)
class Rows:
    """Scaled inputs and targets, and each region's R-function: one column per row of the table.

    `designs` may hold each branch's first-layer bases at these rows, for as long as its knots stay.
    """

    x: Floats
    y: Floats
    r: Floats
    designs: tuple[Floats, ...] = ()

    def __len__(self) -> int:
        return len(self.x.T)

    def __getitem__(self, which: slice | Ints | Bools) -> "Rows":
        x, y, r = (np.ascontiguousarray(part[:, which]) for part in (self.x, self.y, self.r))
        return Rows(x, y, r, tuple(design[which] for design in self.designs))

    def design(self, branch: int) -> Floats | None:
        """A branch's first-layer bases at these rows, if they have been evaluated ahead."""
        return self.designs[branch] if self.designs else None

    def chunks(self) -> Iterator["Rows"]:
        """The rows in batches that are small enough to evaluate at once."""
        return (self[start : start + _CHUNK] for start in range(0, len(self), _CHUNK))


@dataclass(frozen=True, eq=False)
class GatedBranch:
    """A KAN that is multiplied by the gate of `region`, or by 1."""

    kan: SplineNetwork
    region: int | None = None

    def weight(self, gates: Floats) -> Floats:
        """What multiplies the KAN at each row, given all the gates' values."""
        return np.ones(gates.shape[1]) if self.region is None else gates[self.region]


@dataclass(frozen=True, eq=False)
class GatedNetwork:
    """The sum of the branches and of `jumps[r] * gate[r]`; `jumps` is (regions, outputs) or has no rows.

    The parameters are the branches', the jumps and, with `learns_kappa`, log κ of each soft gate.
    A network that `classifies` gives scaled logits. `trends` are those of `fitting.monotone`, if there are any.
    """

    branches: tuple[GatedBranch, ...]
    jumps: Floats
    kappas: Floats
    learns_kappa: bool = False
    noise: float = FIRST_NOISE  # the variance of the errors that no fit removes, as last estimated
    damping: float = FIRST_DAMPING  # where Levenberg-Marquardt left off
    classifies: bool = False
    trends: Floats | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the edges are straight, as those of the linear model are."""
        return self.branches[0].kan.layers[0].bases[0].degree == 1

    @property
    def _learned(self) -> Bools:
        """Which gates have their κ among the parameters."""
        return np.isfinite(self.kappas) & self.learns_kappa

    @property
    def smoothing(self) -> float:
        """The typical weight of an edge's roughness in the loss: the geometric mean over all edges."""
        weights = [layer.smoothing[layer.present] for branch in self.branches for layer in branch.kan.layers]
        return float(np.exp(np.log(np.concatenate(weights)).mean()))

    @cached_property
    def parameters(self) -> Floats:
        """All that is trained, as one vector: the branches' coefficients, the jumps, and each learned log κ."""
        splines = (branch.kan.parameters for branch in self.branches)
        return np.concatenate([*splines, self.jumps.ravel(), np.log(self.kappas[self._learned])])

    def with_parameters(self, parameters: Floats) -> "GatedNetwork":
        """The same network with other values for its `parameters`."""
        sizes = [*(len(branch.kan.parameters) for branch in self.branches), self.jumps.size]
        *splines, jumps, logs = np.split(parameters, np.cumsum(sizes))
        kappas = self.kappas.copy()
        kappas[self._learned] = np.exp(np.clip(logs, -_LOG_KAPPA_LIMIT, _LOG_KAPPA_LIMIT))
        branches = (
            GatedBranch(branch.kan.with_parameters(part), branch.region)
            for branch, part in zip(self.branches, splines, strict=True)
        )
        return replace(self, branches=tuple(branches), jumps=jumps.reshape(self.jumps.shape), kappas=kappas)

    def with_kan(self, place: int, kan: SplineNetwork) -> "GatedNetwork":
        """The same network with another KAN in the branch at this place."""
        branches = list(self.branches)
        branches[place] = GatedBranch(kan, branches[place].region)
        return replace(self, branches=tuple(branches))

    def with_kappa(self, region: int, kappa: float) -> "GatedNetwork":
        """The same network with another sharpness for one region's gate."""
        return replace(self, kappas=np.where(np.arange(len(self.kappas)) == region, kappa, self.kappas))

    def seen(self, branch: GatedBranch, rows: Rows) -> Floats:
        """The inputs of the rows on which a branch matters, since its gate is not nearly closed there."""
        weight = branch.weight(self.gates(rows.r))
        return rows.x[:, weight >= 0.01 * weight.max()]

    def gates(self, r: Floats) -> Floats:
        """σ(κR) for each region and row. For an infinite κ it is 1 where R >= 0, and else 0."""
        gates = (r >= 0).astype(float)
        soft = np.isfinite(self.kappas)
        gates[soft] = sigmoid(self.kappas[soft, None] * r[soft])
        return gates

    def jump(self, region: int, x: Floats) -> Floats:
        """What a region's gate multiplies: shape (outputs, n)."""
        total = np.zeros((self.jumps.shape[1], x.shape[1]))
        if len(self.jumps):
            total += self.jumps[region, :, None]
        return sum((b.kan.trace(x)[-1] for b in self.branches if b.region == region), total)

    def with_designs(self, rows: Rows) -> Rows:
        """The rows with this network's first-layer bases evaluated once for all steps, if memory allows."""
        firsts = [branch.kan.layers[0] for branch in self.branches]
        if rows.x.size * sum(layer.size for layer in firsts) > _MOST_DESIGN_ENTRIES:
            return rows
        return replace(rows, designs=tuple(layer.design(rows.x) for layer in firsts))

    def scores(self, rows: Rows) -> Floats:
        """The network's outputs: shape (outputs, n)."""
        if len(rows) > _CHUNK:
            return np.hstack([self.scores(chunk) for chunk in rows.chunks()])
        gates = self.gates(rows.r)
        scores: Floats = self.jumps.T @ gates[: len(self.jumps)]
        for place, branch in enumerate(self.branches):
            scores += branch.weight(gates) * branch.kan.trace(rows.x, rows.design(place))[-1]
        return scores

    def _residuals(self, scores: Floats, rows: Rows) -> Floats:
        """The residuals of any scores against the rows' targets. Their squares add up to the loss."""
        return class_residuals(scores, rows.y) if self.classifies else scores - rows.y

    def errors(self, rows: Rows) -> Floats:
        """Prediction minus target, or each class's deviance residual: shape (outputs or classes, n)."""
        return self._residuals(self.scores(rows), rows)

    def error_slopes(self, rows: Rows) -> Floats:
        """The derivatives of the errors by the outputs: shape (outputs, errors, n)."""
        return class_slopes(self.scores(rows), rows.y) if self.classifies else each_output(*rows.y.shape)

    def mean_square_of(self, scores: Floats, rows: Rows) -> float:
        """This network's loss for any scores; infinite if one of them is undefined."""
        return float(np.nan_to_num(np.mean(self._residuals(scores, rows) ** 2), nan=np.inf, posinf=np.inf))

    def mean_square(self, rows: Rows) -> float:
        """The loss on these rows, without the penalty."""
        return self.mean_square_of(self.scores(rows), rows)

    def is_clearly_better(self, scores: Floats, others: Floats, rows: Rows, margin: float = CLEAR) -> bool:
        """Whether `scores` beat the `others` by `margin` standard errors, which a few lucky rows cannot do."""
        gains = np.sum(self._residuals(others, rows) ** 2 - self._residuals(scores, rows) ** 2, axis=0)
        return bool(gains.mean() > margin * gains.std() / np.sqrt(len(rows)))

    def fans(self, rows: Rows, last: Floats) -> Iterator[LinearisedEdges]:
        """Linearise k quantities whose derivatives by the outputs are `last`, (outputs, k, n).

        A jump or a log κ counts as an edge with one basis function.
        """
        gates = self.gates(rows.r)
        for place, branch in enumerate(self.branches):
            design = rows.design(place)
            yield from branch.kan.fans(branch.kan.trace(rows.x, design), last * branch.weight(gates), design)
        for gate in gates[: len(self.jumps)]:
            yield LinearisedEdges(gate[:, None], last)
        for region in np.flatnonzero(self._learned):
            # The slope of σ(κR) by log κ is σ (1 - σ) κR.
            slope = gates[region] * (1 - gates[region]) * self.kappas[region] * rows.r[region]
            pulls = np.einsum("okn,on->kn", last, self.jump(int(region), rows.x))
            yield LinearisedEdges(slope[:, None], pulls[None])

    def jacobian(self, rows: Rows) -> Floats:
        """The derivatives of the flattened errors by the parameters."""
        last = self.error_slopes(rows)
        return jacobian(self.fans(rows, last), len(self.parameters), last.shape[1:])

    def squares(self, rows: Rows) -> tuple[float, Floats]:
        """The sum of squared errors and its gradient, in memory that does not grow with the rows."""
        total = 0.0
        gradient = np.zeros(len(self.parameters))
        for chunk in rows.chunks():
            errors = self.errors(chunk)
            total += float(np.sum(errors**2))
            fans = self.fans(chunk, 2 * np.einsum("okn,kn->on", self.error_slopes(chunk), errors)[:, None])
            gradient += np.concatenate([(fan.pulls[:, 0] @ fan.matrix).ravel() for fan in fans])
        return total, gradient
