"""The statistical constants of the default model. docs/model.md uses the same names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    """Constants that affect the estimates. Users do not set them."""

    # Sampling
    #: Cells in the sample from which the encoder and the tree are estimated.
    sample_size: int = 20_000
    #: Cells for the principal components and the dispersions; the feature test uses half.
    subsample_size: int = 7000
    #: Cells below this fraction of the median library size are not sampled.
    min_relative_library_size: float = 0.05
    #: A count is winsorized at this multiple of the gene's fourth-largest count, plus a margin.
    winsorization_factor: float = 10

    # Rare populations
    #: The Poisson deviance above which a count is a high outlier.
    outlier_deviance: float = 8
    #: A marker of a rare population is an outlier in at most this fraction of the cells.
    max_rare_fraction: float = 0.02
    #: The minimum number of markers, and of cells in which two markers are both outliers.
    min_rare_support: int = 3
    #: The minimum cosine similarity of two markers' outlier indicators.
    min_marker_overlap: float = 0.25
    #: A rare population gets a leaf if its markers exceed their expected counts by this factor.
    min_rare_excess: float = 1.3
    #: The maximum number of rare populations, and of markers for each.
    max_rare_populations: int = 32

    # Encoder
    #: The most overdispersed genes, which are tested as input features.
    n_candidate_genes: int = 2000
    max_input_genes: int = 1500
    #: Strict, because a rejected gene is tested again on the latent representation.
    feature_p_value: float = 0.001
    max_components: int = 48
    n_hidden: int = 256
    max_latent_dimensions: int = 32
    batch_size: int = 96
    #: Training lasts ``n_epochs``, within ``step_range``.
    n_epochs: int = 5
    step_range: tuple[int, int] = (250, 750)
    #: The peak learning rates of the encoder and the decoder.
    learning_rates: tuple[float, float] = (6e-3, 2e-2)
    #: The precision of the normal prior on the decoder weights.
    decoder_ridge: float = 100
    #: No axis of the returned embedding has an SD above this multiple of the median SD.
    max_axis_ratio: float = 1.8

    # Population tree
    #: k-means gives one cluster per ``cells_per_cluster``, and each is split into two leaves.
    max_clusters: int = 24
    cells_per_cluster: int = 100
    #: The most abundant input genes, whose residuals define the splits.
    n_split_genes: int = 300
    n_em_iterations: int = 4
    #: The tree is cut into this many populations for the tests of variation.
    n_populations: int = 20
    #: For group effects it is cut into ``group_resolution / sqrt(n_groups)`` populations.
    group_resolution: float = 80

    # Tests
    #: The level at the root, which bounds the fraction of null genes that are smoothed.
    root_p_value: float = 0.007
    root_fdr: float = 0.2
    #: The one-sided level in a node, which bounds false markers within a lineage.
    node_p_value: float = 0.03
    #: Nodes with fewer sampled cells are not tested, since the test would have no power.
    min_node_size: int = 150
    #: A gene is pooled in a node only if its log-rate variance there is below this fraction
    #: of its variance over all cells.
    max_pooled_variance: float = 0.16
    #: The level of tests that are repeated for every node or pair of genes.
    strict_p_value: float = 1e-5
    #: The false discovery rate of group effects within a node, and their largest p-value.
    group_fdr: float = 0.05
    group_p_value: float = 0.001
    #: Siblings are tested as one population if Cramer's V between them and the groups exceeds this.
    max_group_separation: float = 0.4

    # Priors
    #: Landmarks that approximate the distribution of the cells in the Poisson regression.
    n_landmarks: int = 160
    #: The prior covariance of a gene's loadings, relative to that of the decoder weights.
    loading_prior_scale: float = 0.5
    #: The variances of the mixture prior on a node effect.
    effect_variances: tuple[float, ...] = (0, 0.01, 0.05, 0.3, 2, 50)
    #: The growth of that variance where a gene is far below its usual rate.
    low_rate_variance: float = 0.25
    #: Genes of similar abundance share a dispersion prior, in at most this many bins.
    n_dispersion_bins: int = 10
    #: A group's effect is estimated if its observed or expected count reaches this.
    min_effect_count: float = 5

    # Raking
    #: The minimum fraction of a leaf's counts in the genes that take the row factor.
    min_rescaled_fraction: float = 0.1
    #: Limits on the systematic deviation of the row factors from 1, and on their random SD.
    max_row_factor_bias: float = 0.15
    max_row_factor_sd: float = 0.04
    #: A cell that needs more than this fold change rescales all its genes.
    max_row_factor: float = 2
    #: Totals of at least ``min_raked_count`` are matched to within ``raking_tol``.
    min_raked_count: float = 50
    raking_tol: float = 0.012
    raking_max_iter: int = 100

    # Dropout
    #: Cells x genes for the dropout test and curve, and cells for the dispersions before dropout.
    dropout_test_shape: tuple[int, int] = (200, 256)
    n_dropout_cells: int = 600
    #: Observed over expected ones: at least 0.95 in UMI data, and about 0.3 under Splat dropout.
    max_ones_ratio: float = 0.75
    #: The minimum gain in log likelihood per entry from the dropout curve.
    min_dropout_gain: float = 0.005
    #: Positive counts are kept if the mean count of the expressed genes reaches this.
    deep_mean_count: float = 4
    #: A dropped count is estimated by its power mean, which suits log values better than the mean.
    dropout_power: float = 0.75


HYPERPARAMETERS = Hyperparameters()
