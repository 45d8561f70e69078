"""An empirical Bayes prior on the log changes, which shrinks them and weights the hypotheses."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from scmend._differential.cell_test import GeneTests
from scmend._differential.moderation import compute_memberships
from scmend._utils.types import FloatArray

#: The standard deviations of the mixture components. The wide ones leave a clear change intact.
_COMPONENT_SDS = 0.02 * 2.0 ** np.arange(9)
#: With fewer genes for each predictor, a gene's own estimate would affect its prior.
_MIN_GENES_PER_PREDICTOR = 50
#: The false discovery rate for which the weights are optimized. They are valid at any other.
_TARGET_FDR = 0.05
#: The smallest weight, so that a gene that contradicts its prediction can still be found.
_MIN_WEIGHT = 0.1
#: The candidates for a gene's one-sided rejection threshold, as z scores. No gene is
#: rejected unless its own p-value is below the FDR.
_THRESHOLDS = np.linspace(1.96, 5.5, 16)


@dataclass(frozen=True, eq=False)
class ChangePrior:
    """For each gene, a scale mixture of normal distributions around its predicted log change."""

    #: Of shapes (n_genes,), (n_components, n_genes) and (n_components,).
    means: FloatArray
    variances: FloatArray
    proportions: FloatArray

    @classmethod
    def from_tests(cls, tests: GeneTests, predictors: FloatArray) -> ChangePrior:
        """Fit the coefficients of ``predictors`` (n_genes, n_predictors) and the proportions."""
        estimates = tests.log_changes
        noise = tests.standard_errors**2
        means = np.zeros_like(estimates)
        variances = np.outer(_COMPONENT_SDS**2, np.ones_like(estimates))
        if len(estimates) >= _MIN_GENES_PER_PREDICTOR * predictors.shape[1] > 0:
            scales = 1 / np.sqrt(tests.null_errors**2 + _COMPONENT_SDS[4] ** 2)
            means = (
                predictors @ np.linalg.lstsq(predictors * scales[:, None], estimates * scales)[0]
            )
            # The error of a prediction grows with its size.
            variances *= 0.5 + 0.5 * means**2 / max(np.mean(means**2), 1e-12)
        log_densities = _compute_log_densities(estimates - means, variances + noise)
        proportions = compute_memberships(log_densities)[1]
        return cls(means, variances, proportions)

    def shrink_changes(self, tests: GeneTests) -> tuple[FloatArray, FloatArray]:
        """Return the posterior means and standard deviations of the log changes."""
        residuals = tests.log_changes - self.means
        noise = tests.standard_errors**2
        log_densities = _compute_log_densities(residuals, self.variances + noise)
        memberships = special.softmax(log_densities + np.log(self.proportions)[:, None], 0)
        fractions = self.variances / (self.variances + noise)
        fraction = (memberships * fractions).sum(0)
        between = (memberships * (fractions - fraction) ** 2).sum(0) * residuals**2
        return self.means + fraction * residuals, np.sqrt(fraction * noise + between)

    def adjust_p_values(self, tests: GeneTests) -> FloatArray:
        """Apply the Benjamini-Hochberg procedure with a weight for each gene and direction.

        Without an unweighted discovery there are no weights, so under the complete null hypothesis
        they cannot raise the error rate, whatever the dependence between genes.
        """
        unweighted = adjust_by_fdr(tests.p_values)
        if not (n_discoveries := int(np.sum(unweighted <= _TARGET_FDR))):
            return unweighted
        up_weights, down_weights = self._compute_weights(tests.null_errors, n_discoveries)
        weights = np.where(tests.scores > 0, up_weights, down_weights)
        return np.maximum(adjust_by_fdr(tests.p_values / weights), tests.p_values)

    def _compute_weights(self, null_errors: FloatArray, n_discoveries: int) -> FloatArray:
        """Return weights of shape (2, n_genes) and mean 1, for increases and decreases.

        For a given total size of the rejection regions, power is highest if all of them end at the
        same ratio of the marginal density to the null density.
        """
        shifts = (np.array([self.means, -self.means]) / null_errors).astype(np.float32)
        variances = (1 + self.variances / null_errors**2).astype(np.float32)[:, None]
        heights = self.proportions.astype(np.float32)[:, None, None] / np.sqrt(variances)
        log_ratios = np.empty((len(_THRESHOLDS), *shifts.shape), np.float32)
        for out, threshold in zip(log_ratios, _THRESHOLDS.tolist(), strict=True):
            exponents = np.maximum(-0.5 * (threshold - shifts) ** 2 / variances, -50)
            out[:] = np.log((heights * np.exp(exponents)).sum(0)) + threshold**2 / 2
        # Each interval between thresholds joins the region in the order of its smallest ratio.
        log_ratios = np.minimum.accumulate(log_ratios[::-1])[::-1]
        masses = -np.diff(special.ndtr(-_THRESHOLDS), append=0)
        lower = float(log_ratios.min()) - 1
        upper = float(log_ratios.max())
        for _ in range(20):
            cutoff = (lower + upper) / 2
            size = np.count_nonzero(log_ratios > cutoff, axis=(1, 2)) @ masses
            if size > _TARGET_FDR * n_discoveries:
                lower = cutoff
            else:
                upper = cutoff
        sizes = np.tensordot(masses, log_ratios > lower, 1)
        return _MIN_WEIGHT + (1 - _MIN_WEIGHT) * sizes / sizes.mean()


def _compute_log_densities(residuals: FloatArray, variances: FloatArray) -> FloatArray:
    return -0.5 * (residuals**2 / variances + np.log(variances))


def adjust_by_fdr(p_values: FloatArray) -> FloatArray:
    """Return Benjamini-Hochberg adjusted p-values. Weighted ``p_values`` may exceed 1."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty_like(p_values)
    ranks = np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / ranks)
    return np.minimum(adjusted, 1)
