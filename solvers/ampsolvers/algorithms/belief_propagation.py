from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.iterative import Belief, Iterative, mean_square
from ampsolvers.algorithms.swamp import KEPT_NOISE
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, require
from ampsolvers.kernels import edges, formula
from ampsolvers.kernels.renewal import RESTING
from ampsolvers.matrix import Sparse
from ampsolvers.priors.base import Prior
from ampsolvers.problem import Problem


@dataclass
class EdgeState(Belief):
    #: (cells, edges, 4), changed in place.
    messages: Array
    noise: Array
    #: (cells,) Is the noise level still falling?
    cooling: Array


@dataclass(frozen=True, kw_only=True)
class BeliefPropagation(Iterative[EdgeState]):
    """Belief propagation with a Gaussian message on every edge, in random sequential order.

    This is the relaxed BP from which AMP is derived (Krzakala et al., J. Stat. Mech. 2012).
    The noise level is learned down from a high start, as in `SwAMP`.
    """

    name = "belief-propagation"
    bayesian = True
    sparse_only = True

    def check(self, prior: Prior, channel: Channel, sparse: bool, learn: Collection[str]) -> None:
        super().check(prior, channel, sparse, learn)
        require(sparse, f"solver {self.name} needs a sparse matrix; on a dense one use swamp")
        formula.check(prior)

    def start(self, problem: Problem) -> EdgeState:
        phi = problem.matrix
        assert isinstance(phi, Sparse)
        messages = np.zeros((len(problem), phi.csc.nnz, 4))
        messages[..., 0], messages[..., 1] = problem.prior_mean, problem.prior_variance
        mean, variance = problem.full(problem.prior_mean), problem.full(problem.prior_variance)
        misfit = mean_square(problem.y - problem.prior_mean * phi.row_sums)
        noise = np.maximum(problem.channel.delta, phi.row_power * problem.prior_variance)
        return EdgeState(mean, variance, misfit, mean, variance, messages, noise, misfit > 0)

    def step(self, problem: Problem, state: EdgeState, t: int) -> EdgeState:
        phi = problem.matrix
        assert isinstance(phi, Sparse)
        data, indices, starts = phi.arrays
        order = problem.rng.permutation(phi.n)
        code, fields = formula.address(problem.prior), formula.fields(problem.prior, len(problem))
        power, desk = problem.prior_power, formula.new_desk(fields)
        belief, rows = np.empty((len(problem), 4, phi.n)), np.empty((len(problem), phi.m, 2))
        for k, messages in enumerate(state.messages):
            rows[k, :, 0] = problem.y[k] - np.bincount(indices, data * messages[:, 0], phi.m)
            rows[k, :, 1] = np.bincount(indices, data**2 * messages[:, 1], phi.m)
            # Taking one message out of a sum leaves rounding errors, which the noise must cover.
            noise = state.noise[k, 0] + 1e-10 * rows[k, :, 1].mean()
            rest = order, code, fields[k], noise, 1e30 * power[k, 0], belief[k], desk
            edges.propagate(data, indices, starts, rows[k], messages, *rest)
        residual, h = rows[..., 0], (phi.row_norms > 0) / (state.noise + np.abs(rows[..., 1]))
        ratio = (np.sum((residual * h) ** 2, 1) / h.sum(1))[:, None]
        floor = 1e-24 * phi.row_power * power
        if "delta" not in problem.learn:
            floor = np.maximum(floor, problem.channel.delta)
        mean, variance, r, s = np.ascontiguousarray(belief.transpose(1, 0, 2))
        noise = np.maximum(
            state.noise * np.maximum(ratio, KEPT_NOISE * problem.prior.discrete), floor
        )
        fall = (state.noise - noise)[:, 0] / (noise[:, 0] + np.abs(rows[..., 1]).mean(1))
        misfit = np.mean(residual**2, 1)
        return EdgeState(mean, variance, misfit, r, s, state.messages, noise, fall > RESTING)

    def is_in_flux(self, state: EdgeState) -> Array:
        return state.cooling

    def noise(self, problem: Problem, state: EdgeState) -> Array:
        return state.noise
