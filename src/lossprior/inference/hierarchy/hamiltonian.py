"""Hamiltonian chains on a hierarchy's parameters and effects together."""

from typing import Any

import numpy as np

from lossprior.errors import Declined, InputError
from lossprior.inference.hierarchy.noncentred import NonCentredHierarchy
from lossprior.inference.target import Parameterisation
from lossprior.models.hierarchy.integral import in_blocks
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.sampling.draws import Draws
from lossprior.priors.hierarchy.kernel import HierarchyKernel

_STEP = 1e-4
_MOST_FOR_HMC = 1000  # Its metric is a full matrix.
MAX_JOINT_EFFECTS = 20_000
N_KEPT = 8192


def check_effects(kernel: HierarchyKernel, method: str) -> None:
    """Refuse more effects than a sampler can keep draws of."""
    count = sum(len(each) * len(each.z) for each in kernel.rows.members)
    if count > MAX_JOINT_EFFECTS:
        raise InputError(
            f"{method} keeps draws of every effect, and takes up to {MAX_JOINT_EFFECTS:,}, not "
            f"{count:,}. One grouping has no such limit with the default method."
        )


def joint_draws(
    points: Floats,
    weights: Floats,
    diagnostics: dict[str, Any],
    effects: tuple[Floats, list[Floats]],
    log_normaliser: float | None = None,
) -> Draws:
    """Return draws whose `effects`, as (effect, group, draw), were sampled with the parameters."""
    found = diagnostics | {"effects": "sampled"}
    return Draws(points, weights, found, None, None, log_normaliser, effects=effects)


class Whole(Parameterisation):
    """The density of states: the folded point in sds from its centre, then the effects' scores."""

    def __init__(self, noncentred: NonCentredHierarchy) -> None:
        check_effects(noncentred.kernel, "A Hamiltonian chain")
        self._kernel, self._noncentred = noncentred.kernel, noncentred
        self._centre, self._root, self._size = (
            noncentred.centre,
            noncentred.root,
            len(noncentred.centre),
        )
        self._shapes = [(len(each.z), len(each)) for each in self._kernel.rows.members]
        self._ends = np.cumsum([self._size, *map(np.prod, self._shapes)]).astype(int)
        self.centre, self.root = np.zeros(self._ends[-1]), None  # type: ignore[assignment]

    def _true(self, states: Floats) -> tuple[Floats, list[Floats], Floats]:
        """Return the points, the effects, and the log determinant of the map to them."""
        _, *parts, _ = np.split(states.T, self._ends)
        scores = [p.reshape(*shape, 1, -1) for p, shape in zip(parts, self._shapes, strict=True)]
        z_points = self._centre + states[:, : self._size] @ self._root.T
        points, log_stretch = self._noncentred.centred_points(z_points)
        effects, log_scale = self._noncentred.effects(points, scores)
        return points, effects, log_stretch + log_scale

    def _of_block(self, states: Floats) -> Floats:
        """Take the scores' gradient from the rows' slopes, and the point's by differences."""
        kernel, size, count = self._kernel, self._size, len(states)
        moves = _STEP * np.eye(size, states.shape[1])
        around = np.vstack([0 * moves[:1], moves, -moves])[:, None] + states
        points, effects, log_volume = self._true(around.reshape(-1, states.shape[1]))
        values = kernel.log_joint(points, effects) + kernel.space.log_jacobian(points) + log_volume
        value, ahead, behind = np.split(values.reshape(-1, count), [1, size + 1])
        pieces = [np.where(np.isfinite(value), value, -np.inf), (ahead - behind) / (2 * _STEP)]
        rows, parts = kernel.rows, kernel.space.split(points[:count])
        effects = [each[..., :count] for each in effects]
        slopes = rows.terms.eta_slopes(rows.predictor(parts.gamma, effects), parts.v)[1]
        for j, guide in enumerate(self._noncentred.guides):
            pull = rows.by_group(j, slopes, 1) + parts.effects[j].slopes(effects[j])[1]
            pieces.append(stacks.solve_lower(guide.conditional(parts)[1], pull).reshape(-1, count))
        return np.vstack(pieces)

    def with_gradients(self, z: Floats) -> tuple[Floats, Floats]:
        found = in_blocks(self._of_block, z, len(self._kernel.rows) * self._size // 2)
        return found[0], found[1:].T

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        return self.with_gradients(z)[0]

    def points(self, z: Floats) -> Floats:
        return self._noncentred.points(self._centre + z[:, : self._size] @ self._root.T)

    def inverse(self, points: Floats) -> Floats:
        scores = np.linalg.solve(self._root, (self._noncentred.inverse(points) - self._centre).T).T
        return np.pad(scores, ((0, 0), (0, len(self.centre) - self._size)))

    def draws(self, found: Draws) -> Draws:
        states = found.sampled
        chosen = np.linspace(0, len(states) - 1, min(len(states), 2 * N_KEPT)).astype(int)
        kept, effects, _ = self._true(states[chosen])
        stored = kept, [each[:, :, 0] for each in effects]
        return joint_draws(self.points(states), found.weights, found.diagnostics, stored)

    @property
    def suits_hmc(self) -> bool:
        """Whether there are few enough effects for `metric`."""
        return len(self.centre) <= _MOST_FOR_HMC

    def metric(self) -> tuple[Floats, Floats]:
        if not self.suits_hmc:
            raise Declined(f"There are over {_MOST_FOR_HMC:,} effects.")
        # Each grouping's scores are standard given the others, with which they may be tightly tied.
        size, root, gradients = self._size, np.eye(len(self.centre)), self.with_gradients
        bends = (gradients(0 * root[:1])[1] - gradients(1e-3 * root[size:])[1])[:, size:] / 1e-3
        covariance = positive_inverse((bends + bends.T) / 2)
        root[size:, size:] = np.linalg.cholesky((covariance + covariance.T) / 2)
        return self.centre, root
