"""Judge several estimates of one signal by the data alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ampsolvers.algorithms import evidence, exact_fit
from ampsolvers.algorithms.ridge import INVERSE
from ampsolvers.algorithms.verifying import NEGLIGIBLE
from ampsolvers.matrix import SPARSE_DENSITY, Matrix
from ampsolvers.problem import Problem
from ampsolvers.result import Result, Status

#: A sparse matrix is made dense only if factorizing it takes at most this many operations.
MOST_DENSE_WORK = 1e10
#: With the prior and the noise known, a leave-one-out error within this factor of the noise
#: leaves nothing to look for.
NOISE_LIMITED = 5.0
#: An invertible system is taken as noiseless unless an estimate with at most this share of
#: non-zero entries has at most this share of the inverse's leave-one-out error.
FEWER_ENTRIES, LESS_ERROR = 0.8, 0.02
#: A squared relative error that leaves the first two digits right.
FEW_DIGITS = 1e-4
#: The solvers whose leave-one-out error allows for rows that depend on others.
COUNT_RANK = "vamp", "ridge", "lasso"


def may_be_dense(phi: Matrix) -> bool:
    work = min(phi.m, phi.n) * phi.m * phi.n
    return work <= MOST_DENSE_WORK or not phi.is_sparser_than(SPARSE_DENSITY)


class SparseFit(NamedTuple):
    """A fit of y that is exact or nearly so. The least of these tuples is the most believable."""

    #: How many entries explain nearly all of y.
    needed: int
    inexact: bool
    entries: int
    l1_norm: float
    result: Result


@dataclass
class Contest:
    """An estimate wins outright if the data leave no room for a better one:

    - it fits y exactly, on a support that no other of its size can replace; or
    - it is AMP's, and a step of ℓ1 from it clearly raises the leave-one-out error; or
    - the model was given, and it converged down to that model's noise (or, on a non-linear
      channel, to a fit that its variance explains); or
    - it converged, on a matrix too large for least squares to check it.

    Otherwise the sparsest exact fit is taken or, without one, the average of the estimates that
    converged, weighted by their leave-one-out errors. A sparse fit that is exact to the digits of y
    overrules those that disagree with it.
    """

    #: Of one cell.
    problem: Problem
    winner: Result | None = None
    #: The estimates that have a variance, and the best sparse fit that has not won.
    rivals: list[Result] = field(default_factory=list)
    sparsest: SparseFit | None = None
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
            return result if converged and not np.isnan(result.variance).all() else None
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
                suits_matrix = cavity is not None or not may_be_dense(phi)
                return result if converged and suits_matrix else None
            if (found := exact_fit.refit(phi, y, result)) is None:
                return None
            if not (found.exact or may_be_dense(phi)):
                return result if converged else None
            if (found.exact or cavity is None) and (exact := self._weigh(found, result)):
                return exact
            if found.exact:
                return None
            mean, cavity = found.mean, found.residual / (1 - found.squares.support.size / phi.m)
        outdone = self.sparsest and result.misfit > FEW_DIGITS * np.mean(y * y)
        from_amp = converged and result.cavity is not None and not outdone
        return result if from_amp and evidence.withstands_l1(phi, y, mean, cavity) else None

    def _weigh(self, found: exact_fit.Refit, guess: Result) -> Result | None:
        """The fit if it wins. Otherwise it is kept, if it is the sparsest so far."""
        phi, y = self.problem.matrix, self.problem.y[0]
        fit, unique = exact_fit.certified(phi, found, guess) if found.exact else (None, False)
        if unique and self.sparsest is None:
            return fit
        if found.residual @ found.residual > exact_fit.NEARLY * (y @ y):
            return None
        core, abrupt = exact_fit.core_of(phi, y, found)
        few = core.size < FEWER_ENTRIES * self._rank()
        if fit is None or not (unique or fit.inclusion.sum() < self._rank()):  # any basis fits
            if not few:
                return None
            fit = exact_fit.nearly_exact(phi, y, found, core, guess)
            found = replace(found, exact=False)
            if not abrupt:
                self.rivals += [fit] * (phi.m != phi.n)
                return None
        entries = int(fit.inclusion.sum())
        needed = core.size if few and abrupt else entries
        if unique and self.sparsest and needed <= self.sparsest.needed:
            return fit
        mine = SparseFit(needed, not found.exact, entries, float(np.abs(fit.mean).sum()), fit)
        self.sparsest = min(self.sparsest or mine, mine, key=lambda it: it[:-1])
        return None

    def _best(self) -> Result:
        rank, n = self._rank(), self.problem.matrix.n
        settled = [result for result in self.rivals if result.status == Status.CONVERGED]
        if rank < min(self.problem.matrix.m, n):  # dependent rows vouch for any fit of the others
            settled = [it for it in settled if it.solver in COUNT_RANK or it.inclusion.sum() < rank]
        if self.sparsest:
            fit = self.sparsest.result
            if not self.sparsest.inexact:
                return fit
            # Whatever disagrees with so sparse a fit has explained y with more entries.
            close = FEW_DIGITS * (fit.mean @ fit.mean)
            settled = [it for it in settled if np.sum((it.mean - fit.mean) ** 2) < close]
            settled.append(fit)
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
