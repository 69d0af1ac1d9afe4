"""Judge several estimates of one signal by the data alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from ampsolvers.algorithms import evidence, exact_fit
from ampsolvers.algorithms.ridge import INVERSE
from ampsolvers.algorithms.verifying import NEGLIGIBLE
from ampsolvers.matrix import SPARSE_DENSITY
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status

#: With the prior and the noise known, a leave-one-out error within this factor of the noise
#: leaves nothing to look for.
NOISE_LIMITED = 5.0
#: An invertible system is taken as noiseless unless an estimate with at most this share of
#: non-zero entries has at most this share of the inverse's leave-one-out error.
FEWER_ENTRIES, LESS_ERROR = 0.8, 0.02


@dataclass
class Contest:
    """An estimate wins outright if the data leave no room for a better one:

    - it fits y exactly, on a support that no other of its size can replace; or
    - it is AMP's, and a step of ℓ1 from it clearly raises the leave-one-out error; or
    - the model was given, and it converged down to that model's noise (or, on a non-linear
      channel, to a fit that its variance explains); or
    - it converged, on a matrix too large for least squares to check it.

    Otherwise the sparsest exact fit is taken or, without one, the average of the estimates that
    converged, weighted by their leave-one-out errors.
    """

    #: Of one cell.
    problem: Problem
    winner: Result | None = None
    #: The estimates that have a variance, and the exact fits whose support is not the only one.
    rivals: list[Result] = field(default_factory=list)
    ambiguous: list[Result] = field(default_factory=list)
    seconds: float = 0.0

    def enter(self, results: Iterable[Result]) -> None:
        """Take estimates until one wins."""
        for result in results:
            self.seconds += result.seconds
            self.winner = self._decisive(result)
            if self.winner:
                return
            if result.status == Status.DIVERGED or not np.isnan(result.variance).all():
                self.rivals.append(result)

    def outcome(self) -> Result:
        best = self.winner or self._best()
        learned = {key: best.learned[key] for key in sorted(self.problem.learn & {*best.learned})}
        return replace(best, seconds=self.seconds, learned=learned)

    def _decisive(self, result: Result) -> Result | None:
        problem, phi, y = self.problem, self.problem.matrix, self.problem.y[0]
        converged, negligible = result.status == Status.CONVERGED, NEGLIGIBLE**2 * np.mean(y * y)
        if not (problem.channel.linear and y.any()):
            return result if converged else None
        if result.status == Status.DIVERGED:
            return None
        from_given_model = not (problem.learn or result.learned)
        noise = np.asarray(problem.channel.delta).item()
        if converged and from_given_model and result.misfit <= NOISE_LIMITED * noise + negligible:
            return result

        mean, cavity = result.mean, result.cavity
        # Least squares has nothing to add to an AMP that its noise stopped, and not its tolerance.
        if cavity is None or result.misfit <= 100 * negligible:
            if not (phi.is_factorized or exact_fit.is_affordable(phi, result)):
                return (
                    result
                    if converged and (cavity is not None or phi.is_sparser_than(SPARSE_DENSITY))
                    else None
                )
            if (found := exact_fit.refit(phi, y, result)) is None:
                return None
            if found.exact:
                exact, unique = exact_fit.certified(phi, found, result)
                self.ambiguous.append(exact)
                return exact if unique else None
            mean, cavity = found.mean, found.residual / (1 - found.squares.support.size / phi.m)
        from_amp = converged and result.cavity is not None
        return result if from_amp and evidence.withstands_l1(phi, y, mean, cavity) else None

    def _best(self) -> Result:
        settled = [result for result in self.rivals if result.status == Status.CONVERGED]
        if sparse := [result for result in self.ambiguous if result.inclusion.sum() < self._rank()]:
            return min(sparse, key=lambda it: (it.inclusion.sum(), np.abs(it.mean).sum()))
        if not settled:
            return self._nearest()
        if inverse := next((result for result in settled if result.solver == INVERSE), None):
            settled = [
                result
                for result in settled
                if result.misfit < LESS_ERROR * inverse.misfit
                and result.inclusion.mean() < FEWER_ENTRIES
            ] or [inverse]
        if len(settled) == 1:
            return settled[0]
        return evidence.average(settled, self.problem.matrix.m, self._evident_noise())

    def _rank(self) -> int:
        phi = self.problem.matrix
        return phi.stored.factors.spectrum.size if phi.is_factorized else phi.m

    def _evident_noise(self) -> float:
        """The noise that dependent rows reveal. Every estimate's error has it, whatever its x."""
        phi, rank = self.problem.matrix, self._rank()
        if rank > 0.9 * min(phi.m, phi.n):
            return 0.0
        return float(phi.stored.unexplained(self.problem.y)[0][0] / (phi.m - rank))

    def _nearest(self) -> Result:
        """Of estimates none of which converged, the one whose output is nearest to y."""
        problem = self.problem

        def distance(result: Result) -> tuple[bool, float]:
            predicted = problem.channel.output(problem.matrix.forward(result.mean[None]))
            return result.status == Status.DIVERGED, float(np.sum((problem.y - predicted) ** 2))

        with np.errstate(all="ignore"):
            return min(self.rivals, key=distance)
