"""Hamiltonian chains on a hierarchy's parameters and effects together."""

import numpy as np

from lossprior.inference.hierarchy.joint import N_KEPT, JointDraws, check_size
from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.models.hierarchy.integral import in_blocks
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import positive_inverse
from lossprior.numerics.chains import Chains
from lossprior.numerics.hmc import hmc
from lossprior.numerics.importance import LEAST_ESS
from lossprior.numerics.nuts import nuts

_STEP = 1e-4
_MOST_FOR_HMC = 1000  # Its metric is a full matrix.


class Whole:
    """The density of states: the folded point in sds from its centre, then the effects' scores."""

    def __init__(self, marginal: Marginal) -> None:
        check_size(marginal, "A Hamiltonian chain")
        self._kernel, self._folding = marginal.kernel, marginal.folding
        (self._centre, self._root), self._size = marginal.folded_normal, marginal.space.dimension
        self._shapes = [(len(each.z), len(each)) for each in self._kernel.rows.members]
        self._ends = np.cumsum([self._size, *map(np.prod, self._shapes)]).astype(int)

    def _true(self, states: Floats) -> tuple[Floats, list[Floats], Floats]:
        """Return the points, the effects, and the log determinant of the map to them."""
        _, *parts, _ = np.split(states.T, self._ends)
        scores = [p.reshape(*shape, 1, -1) for p, shape in zip(parts, self._shapes, strict=True)]
        folded = self._centre + states[:, : self._size] @ self._root.T
        points, log_stretch = self._folding.unfolded(folded)
        effects, log_scale = self._folding.effects(points, scores)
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
        for j, guide in enumerate(self._folding.guides):
            pull = rows.by_group(j, slopes, 1) + parts.effects[j].slopes(effects[j])[1]
            pieces.append(stacks.solve_lower(guide.conditional(parts)[1], pull).reshape(-1, count))
        return np.vstack(pieces)

    def __call__(self, states: Floats) -> tuple[Floats, Floats]:
        """Return the log-density and its gradient at each state."""
        found = in_blocks(self._of_block, states, len(self._kernel.rows) * self._size // 2)
        return found[0], found[1:].T

    def _draws(self, chains: Chains) -> JointDraws:
        states = chains.points.reshape(-1, self._ends[-1])
        points = self._folding.unfolded(self._centre + states[:, : self._size] @ self._root.T)[0]
        chosen = np.linspace(0, len(points) - 1, min(len(points), 2 * N_KEPT)).astype(int)
        kept, effects, _ = self._true(states[chosen])
        weights = np.full(len(points), 1 / len(points))
        return JointDraws(points, weights, kept, [e[:, :, 0] for e in effects], chains.diagnostics)

    @property
    def suits_hmc(self) -> bool:
        """Whether there are few enough effects for `by_hmc`."""
        return bool(self._ends[-1] <= _MOST_FOR_HMC)

    def by_hmc(self) -> JointDraws | None:
        """Return the draws of chains that move in step, or None if they fail their checks."""
        if not self.suits_hmc:
            return None
        # Each grouping's scores are standard given the others, with which they may be tightly tied.
        size, root = self._size, np.eye(count := self._ends[-1])
        bends = (self(0 * root[:1])[1] - self(1e-3 * root[size:])[1])[:, size:] / 1e-3
        covariance = positive_inverse((bends + bends.T) / 2)
        root[size:, size:] = np.linalg.cholesky((covariance + covariance.T) / 2)
        chains = hmc(self, np.zeros(count), root, LEAST_ESS)
        return chains and self._draws(chains)

    def by_nuts(self) -> JointDraws:
        """Return NUTS's draws, or raise `ConvergenceError`."""

        def at_one(state: Floats) -> tuple[float, Floats]:
            (value,), (gradient,) = self(state[None])
            return value, gradient

        return self._draws(nuts(at_one, np.zeros(self._ends[-1]), None))
