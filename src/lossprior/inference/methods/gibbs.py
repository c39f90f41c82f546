"""Brown and Walker's Gibbs sampler, on every group and many chains at once.

A sweep draws the effects given the rest, then φ given the groups' own levels, then θ given those.
Each is a Metropolis-Hastings step, which for normal effects on normal rows is the exact draw. Those
steps alone crawl where the groups are nearly alike, so each sweep ends by moving all the parameters
with the effects' scores held fixed (Yu and Meng's interweaving).
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from lossprior.inference.hierarchy.hamiltonian import N_KEPT, check_effects, joint_draws
from lossprior.inference.hierarchy.noncentred import NonCentredHierarchy
from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.methods.approximation import Sampled
from lossprior.models.hierarchy.integral import has_normal_rows
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.chains import N_CHAINS, until_mixed
from lossprior.numerics.sampling.proposals import Proposal

_N_TUNING, _FIRST_LENGTH, _MOST_SWEEPS = 120, 300, 20_000


class _Chains:
    """The state of every chain, and the steps that move it."""

    def __init__(self, noncentred: NonCentredHierarchy) -> None:
        self.marginal = marginal = noncentred.marginal
        self.kernel, self.noncentred = noncentred.kernel, noncentred
        self.space, self.rows = marginal.space, marginal.kernel.rows
        self.rng = np.random.default_rng(0)
        self.proposal = Proposal(noncentred.centre, noncentred.root, 5.0)
        self.is_tuning, self._log_steps = True, defaultdict[object, float](float)
        # The chains start spread out, so that R-hat can show a failure to meet.
        moves = 1.5 * self._normal(N_CHAINS, self.space.dimension) @ self.proposal.root.T
        points = self.noncentred.centred_points(self.proposal.centre + moves)[0]
        self.points = np.where(
            np.isfinite(self.kernel.log_prior(points))[:, None], points, marginal.peak
        )
        scores = [self._normal(len(each.z), len(each), 1, N_CHAINS) for each in self.rows.members]
        self.effects = self.noncentred.effects(self.points, scores)[0]
        self.height = self._log_joint(self.points, self.effects)

    def _normal(self, *shape: int) -> Floats:
        return self.rng.standard_normal(shape)

    def _log_joint(self, points: Floats, effects: Sequence[Floats]) -> Floats:
        values = self.kernel.log_joint(points, effects) + self.space.log_jacobian(points)
        return np.where(self.marginal.is_near(points), np.fmax(values, -np.inf), -np.inf)

    def _move(
        self, points: Floats, effects: Sequence[Floats], bonus: Floats | float, step: object
    ) -> None:
        """Accept or refuse a proposal in each chain, and tune the step that made it."""
        height = self._log_joint(points, effects)
        is_taken = height + bonus + self.rng.standard_exponential(N_CHAINS) > self.height
        self.points = np.where(is_taken[:, None], points, self.points)
        self.effects = [
            np.where(is_taken, *pair) for pair in zip(effects, self.effects, strict=True)
        ]
        self.height = np.where(is_taken, height, self.height)
        self._log_steps[step] += self.is_tuning * (is_taken.mean() - 0.35)

    def _step(self, key: object, root: Floats) -> Floats:
        return np.exp(self._log_steps[key]) * self._normal(N_CHAINS, root.shape[1]) @ root.T

    def draw_effects(self, j: int) -> None:
        """Propose from the normal that a Newton step gives, then from a wider random walk."""
        parts, now = self.space.split(self.points), self.effects[j]
        others = [each * (k != j) for k, each in enumerate(self.effects)]
        given, second = (
            self.rows.given(j, self.rows.predictor(parts.gamma, others), parts.v),
            parts.effects[j],
        )

        def newton(effects: Floats) -> tuple[Floats, Floats, Floats]:
            value, gradient, curvature = map(np.add, given.slopes(effects), second.slopes(effects))
            root = stacks.cholesky(curvature)
            return (
                value,
                effects + stacks.solve_upper(root, stacks.solve_lower(root, gradient)),
                root,
            )

        def is_taken(gain: Floats) -> Floats:
            return gain + self.rng.standard_exponential(gain.shape) > 0  # type: ignore[return-value]

        (value, mean, root), forth = newton(now), self._normal(*now.shape)
        trial = mean + stacks.solve_upper(root, forth)
        if not (has_normal_rows(self.rows) and self.space.levels[j].is_normal):
            reached, return_mean, return_root = newton(trial)
            back = stacks.times(return_root.swapaxes(0, 1), now - return_mean)
            gain = reached - value + (stacks.inner(forth, forth) - stacks.inner(back, back)) / 2
            taken = is_taken(
                gain + stacks.log_determinant(return_root) - stacks.log_determinant(root)
            )
            now, value = np.where(taken, trial, now), np.where(taken, reached, value)
            wide = self.noncentred.guides[j].conditional(parts)[1]
            trial = now + stacks.solve_upper(
                wide, self._normal(*now.shape) * np.exp(self._normal(*value.shape))
            )
            trial = np.where(
                is_taken(given.values(trial) + second.log_density(trial) - value), trial, now
            )
        self.effects[j] = trial

    def draw_second_level(self, j: int) -> None:
        """Move φ's spreads, then its centres, with each group's own level held fixed."""
        level, space = self.space.levels[j], self.space
        scale = len(self.rows.members[j]) ** -0.5
        places = np.eye(space.dimension)[:, level.slots[0].places.start : level.places.stop]
        self._move(
            self.points + self._step(("spread", j), scale * places),
            self.effects,
            0.0,
            ("spread", j),
        )
        centred = [
            (k, slot.coefficient)
            for k, slot in enumerate(level.slots)
            if slot.coefficient is not None
        ]
        if centred:
            precision = space.split(self.points).effects[j].precision
            shifts = self._step(("centre", j), scale * np.eye(len(level.slots)))
            coefficients, effects = (
                np.zeros((N_CHAINS, space.size)),
                [each.copy() for each in self.effects],
            )
            for k, place in centred:
                # Beta effects' spread moves with their centre, so their step has a fixed size.
                spread = 1.0 if level.slots[k].margin.replaces else precision[k, k].ravel() ** -0.5
                coefficients[:, place] = shifts[:, k] * spread
                effects[j][k] -= coefficients[:, place]
            points = self.points.copy()
            points[:, : space.size] += space.layout.from_stated(coefficients)
            self._move(points, effects, 0.0, ("centre", j))

    def draw_first_level(self) -> None:
        """Move θ, with the effects held fixed."""
        space, guide = self.space, self.noncentred.guides[0]
        root = np.eye(space.dimension)[:, : space.own_places.stop] / self.rows.records.total**0.5
        root[: space.layout.main.size] *= guide.precisions.mean() ** -0.5
        self._move(self.points + self._step("first", root), self.effects, 0.0, "first")

    def interweave(self, is_local: bool) -> Floats:
        """Move all the parameters with the effects' scores held fixed; return the folded points."""
        noncentred, proposal = self.noncentred, self.proposal
        (scores, log_scale), z_points = (
            noncentred.scores(self.points, self.effects),
            noncentred.inverse(self.points),
        )
        bonus = -log_scale - noncentred.centred_points(z_points)[1]
        if is_local:
            trial = z_points + self._step("all", proposal.root)
        else:
            trial, log_proposal = proposal.points(self._normal(N_CHAINS, z_points.shape[1] + 1))
            bonus += proposal.at_radius(proposal.squared_radius(z_points)) - log_proposal
        points, log_stretch = noncentred.centred_points(trial)
        effects, log_scale = noncentred.effects(points, scores)
        self._move(points, effects, bonus + log_stretch + log_scale, "all" if is_local else None)
        return z_points

    def sweep(self) -> Floats:
        """Update everything once; return folded points, from which to fit the proposal."""
        for j in range(len(self.effects)):
            self.draw_effects(j)
        self.height = self._log_joint(self.points, self.effects)
        for j in range(len(self.effects)):
            self.draw_second_level(j)
        self.draw_first_level()
        self.interweave(True)
        return self.interweave(False)


def by_gibbs(target: HierarchyTarget, asked: str | None, most: int = _MOST_SWEEPS) -> Sampled:
    """Run until every parameter's draws are worth 4,000 independent ones."""
    check_effects(target.prior.kernel, "The Gibbs sampler")
    chains, kept = _Chains(target.noncentred), list[tuple[Floats, list[Floats]]]()
    tuning = np.vstack([chains.sweep() for _ in range(_N_TUNING)][_N_TUNING // 3 :])
    chains.proposal = importance.matched(
        tuning, np.full(len(tuning), 1 / len(tuning)), chains.proposal
    )
    chains.is_tuning = False
    counter, gap = count(), 1

    def move() -> Floats:
        nonlocal gap
        chains.sweep()
        if next(counter) % gap == 0:
            kept.append((chains.points, [each[:, :, 0] for each in chains.effects]))
        if len(kept) * N_CHAINS > 2 * N_KEPT:
            kept[:], gap = kept[::2], 2 * gap
        return chains.points

    found = until_mixed(
        move, "Gibbs sampling", importance.LEAST_ESS, min(_FIRST_LENGTH, most), most
    )
    points, (at, effects) = np.vstack(list(found.points.swapaxes(0, 1))), zip(*kept, strict=True)
    together = [np.concatenate(each, -1) for each in zip(*effects, strict=True)]
    weights = np.full(len(points), 1 / len(points))
    return Sampled(
        target, joint_draws(points, weights, found.diagnostics, (np.vstack(at), together))
    )
