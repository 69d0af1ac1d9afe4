from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ampsolvers.algorithms.iterative import Iterative, State
from ampsolvers.channels.base import Channel
from ampsolvers.component import Array, require
from ampsolvers.priors.base import Prior
from ampsolvers.problem import Problem


@dataclass
class BIHTState(State):
    #: The iterate, whose norm grows, and y − sign(Φx).
    x: Array
    wrong: Array


@dataclass(frozen=True, kw_only=True)
class BIHT(Iterative[BIHTState]):
    """Binary iterative hard thresholding (Jacques, Laska, Boufounos and Baraniuk, 2013).

        x' = the K largest entries of x + Φᵀ(y − sign(Φx)),    K = round(ρN)

    From x = 0 the step size does not matter. The estimate is x scaled to the prior's norm.
    """

    name = "biht"
    linear_only = False
    reads_noise = False

    max_iter: int = 3000
    patience: int | None = 300

    def check(self, prior: Prior, channel: Channel, sparse: bool, learn: Collection[str]) -> None:
        super().check(prior, channel, sparse, learn)
        require(channel.name == "sign", f"solver biht needs the sign channel, not {channel.name}")

    def start(self, problem: Problem) -> BIHTState:
        zero = problem.full(0.0)
        return BIHTState(zero, zero, np.ones(len(problem)), zero, problem.y)

    def step(self, problem: Problem, state: BIHTState, t: int) -> BIHTState:
        phi = problem.matrix
        x = state.x + phi.adjoint(state.wrong)
        kept = np.rint(problem.prior.density() * np.full((len(x), 1), phi.n)).astype(int)
        cut = np.take_along_axis(np.sort(np.abs(x)), phi.n - np.maximum(kept, 1), axis=1)
        x[np.abs(x) < cut] = 0
        wrong = problem.y - problem.channel.output(phi.forward(x))
        mean = x * np.sqrt(phi.n * problem.prior_power / np.vecdot(x, x)[:, None])
        return BIHTState(mean, state.variance, np.mean(wrong != 0, 1), x, wrong)
