"""Message-passing solvers for sparse estimation, their rivals and their theory.

Arrays in, arrays out. The model is y = channel(Φx), with Φ of shape (M, N). Symbols: alpha = M/N;
rho = K/N, the share of non-zero entries; gamma/N, the mean of Φ's entries; delta, the noise
variance; omega and V, a solver's mean and variance for an entry of Φx.
"""

from ampsolvers import theory
from ampsolvers.algorithms.adaptive_lasso import AdaptiveLasso
from ampsolvers.algorithms.amp import AMP
from ampsolvers.algorithms.auto import Auto
from ampsolvers.algorithms.averaged import Averaged
from ampsolvers.algorithms.base import Solver
from ampsolvers.algorithms.basis_pursuit import BasisPursuit
from ampsolvers.algorithms.belief_propagation import BeliefPropagation
from ampsolvers.algorithms.biht import BIHT
from ampsolvers.algorithms.centered_amp import CenteredAMP
from ampsolvers.algorithms.damped_amp import DampedAMP
from ampsolvers.algorithms.gamp import GAMP
from ampsolvers.algorithms.iterative import Belief, Iterative, State
from ampsolvers.algorithms.l1_amp import L1AMP
from ampsolvers.algorithms.lasso import Lasso
from ampsolvers.algorithms.lp import Lp
from ampsolvers.algorithms.mse_damped_amp import MSEDampedAMP
from ampsolvers.algorithms.swamp import SwAMP
from ampsolvers.algorithms.vamp import VAMP
from ampsolvers.channels.absolute import Abs
from ampsolvers.channels.awgn import AWGN
from ampsolvers.channels.base import Channel
from ampsolvers.channels.relu import ReLU
from ampsolvers.channels.sign import Sign
from ampsolvers.component import InputError
from ampsolvers.description import Description, MatrixDescription, Theory
from ampsolvers.ensembles.base import Ensemble
from ampsolvers.ensembles.conditioned import Conditioned
from ampsolvers.ensembles.gaussian import Gaussian
from ampsolvers.ensembles.low_rank import LowRank
from ampsolvers.ensembles.pooling import Pooling
from ampsolvers.ensembles.signs import Signs
from ampsolvers.ensembles.sparse_gaussian import SparseGaussian
from ampsolvers.ensembles.spatially_coupled import SpatiallyCoupled
from ampsolvers.priors.base import Prior
from ampsolvers.priors.bernoulli import Bernoulli
from ampsolvers.priors.gauss_bernoulli import GaussBernoulli
from ampsolvers.priors.rademacher import Rademacher
from ampsolvers.problem import Problem
from ampsolvers.quadrature import log_normal
from ampsolvers.result import Result, Status
from ampsolvers.solving import solve

__all__ = [
    "AMP",
    "AWGN",
    "BIHT",
    "GAMP",
    "L1AMP",
    "VAMP",
    "Abs",
    "AdaptiveLasso",
    "Auto",
    "Averaged",
    "BasisPursuit",
    "Belief",
    "BeliefPropagation",
    "Bernoulli",
    "CenteredAMP",
    "Channel",
    "Conditioned",
    "DampedAMP",
    "Description",
    "Ensemble",
    "GaussBernoulli",
    "Gaussian",
    "InputError",
    "Iterative",
    "Lasso",
    "LowRank",
    "Lp",
    "MSEDampedAMP",
    "MatrixDescription",
    "Pooling",
    "Prior",
    "Problem",
    "Rademacher",
    "ReLU",
    "Result",
    "Sign",
    "Signs",
    "Solver",
    "SparseGaussian",
    "SpatiallyCoupled",
    "State",
    "Status",
    "SwAMP",
    "Theory",
    "log_normal",
    "solve",
    "theory",
]
