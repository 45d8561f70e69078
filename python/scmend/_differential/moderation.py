"""Empirical Bayes moderation of variances, with a nonparametric prior.

With an inverse gamma prior, this is the moderated t test of Smyth (2004). That prior cannot fit
both the many stable genes and the few that differ widely between donors, which then appear
significant. A mixture on a grid can.
"""

import numpy as np
from scipy import special

from scmend._utils.types import FloatArray

_N_ITERATIONS = 40
#: The prior number of genes in each component, so that no tail is ever ruled out.
_COMPONENT_PSEUDOCOUNT = 0.5


def compute_memberships(log_likelihoods: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit a mixture by EM to ``log_likelihoods`` (n_components, n_genes).

    Return the posterior probabilities, of the same shape, and the proportions (n_components,).
    """
    likelihoods = special.softmax(log_likelihoods, 0)
    proportions = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(_N_ITERATIONS):
        proportions *= likelihoods @ (1 / (proportions @ likelihoods))
        proportions += _COMPONENT_PSEUDOCOUNT
        proportions /= proportions.sum()
    memberships = likelihoods * proportions[:, None]
    return memberships / memberships.sum(0), proportions


def moderate_variances(squares: FloatArray, df: FloatArray, variances: FloatArray) -> FloatArray:
    """Return the posterior probability of each of ``variances`` (n_components, n_genes).

    Each gene's residual sum of ``squares`` is its variance times a chi-square with ``df``.
    """
    return compute_memberships(-0.5 * (squares / variances + df * np.log(variances)))[0]


def compute_moderated_scores(
    statistics: FloatArray, variances: FloatArray, memberships: FloatArray
) -> FloatArray:
    """Average the normal tail of ``statistics`` over ``variances``; return it as a z score >= 0."""
    log_tails = special.log_ndtr(-np.abs(statistics) / np.sqrt(variances))
    log_tails += np.log(np.maximum(memberships, 1e-300))
    largest = log_tails.max(0)
    return np.abs(special.ndtri_exp(largest + np.log(np.exp(log_tails - largest).sum(0))))
