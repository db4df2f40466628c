"""Point estimates with cluster-robust 95% confidence intervals. Rates are in percent.

Each statistic is a smooth function of sums, so its error is approximately a sum of one term per row: the
row's influence. Summing the influences within each cluster before squaring gives the variance that a cluster
bootstrap converges to, without random sampling. That variance is too small in a sample that has few of the
clusters with events, so each interval also has a small-sample correction.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

Z_95 = float(special.ndtri(0.975))
Limits = tuple[float, float]
UNBOUNDED = (-inf, inf)


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% confidence interval. A field that the data do not determine is NaN.

    Attributes:
        value: The point estimate.
        low: The interval's lower bound.
        high: The interval's upper bound.
        n: The number of rows in the sample.
    """

    value: float = nan
    low: float = nan
    high: float = nan
    n: int = 0

    def rescale(self, factor: float, shift: float = 0) -> "Estimate":
        """Apply an affine transformation to the value and both bounds.

        Args:
            factor: The multiplier, which must not be negative.
            shift: The offset added after multiplication.

        Returns:
            The estimate of `factor * x + shift`.
        """
        value, low, high = (factor * x + shift for x in (self.value, self.low, self.high))
        return Estimate(value, low, high, self.n)

    def exp(self) -> "Estimate":
        """Exponentiate the value and both bounds.

        Returns:
            The estimate of `exp(x)`.
        """
        value, low, high = np.exp([self.value, self.low, self.high]).tolist()
        return Estimate(value, low, high, self.n)


def estimate_rate(scores: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Estimate the mean of flags, or of scores between 0 and 1.

    Args:
        scores: Each row's flag or score.
        clusters: Each row's cluster ID.

    Returns:
        The rate in percent, with Wilson's interval on the effective sample size.

    Raises:
        ValueError: If a score is not finite or is outside [0, 1].
    """
    return estimate_stratified_rate(scores, clusters, np.zeros(np.shape(scores)))


def estimate_stratified_rate(
    scores: ArrayLike, clusters: ArrayLike, strata: ArrayLike, sizes: Mapping[str, float] | None = None
) -> Estimate:
    """Estimate a weighted mean of the rates of several strata.

    Args:
        scores: Each row's flag, or score between 0 and 1.
        clusters: Each row's cluster ID.
        strata: Each row's stratum.
        sizes: Each stratum's population size. By default the strata in `strata` have equal weights.

    Returns:
        The rate in percent. It is NaN if there are no rows, or none from a stratum with a nonzero size.

    Raises:
        ValueError: If a score is not finite or is outside [0, 1].
    """
    values = _require_unit_interval(scores)
    codes, names = pd.factorize(np.asarray(strata))
    if not len(values) or (sizes and any(size and name not in names for name, size in sizes.items())):
        return Estimate()
    stratum_weights = np.array([sizes[name] if sizes else 1 for name in names], dtype=float)
    stratum_weights /= stratum_weights.sum()
    row_counts = np.bincount(codes)
    means = np.bincount(codes, values) / row_counts
    row_weights = (stratum_weights / row_counts)[codes]
    influence = row_weights * (values - means[codes])
    value, max_size = float(stratum_weights @ means), 1 / np.sum(row_weights**2)
    return compute_bounded_interval(value, influence, row_weights, clusters, max_size)


def estimate_rate_change(after: ArrayLike, before: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Estimate the paired difference of two rates.

    Args:
        after: Each row's flag, or score between 0 and 1, under the treatment.
        before: The same rows' flags or scores under the baseline.
        clusters: Each row's cluster ID.

    Returns:
        The rate of `after` minus that of `before`, in percentage points.

    Raises:
        ValueError: If a score is not finite or is outside [0, 1].
    """
    new, old, cluster_codes = _append_discordant_pairs(after, before, clusters)
    n = len(new) - 2
    if not n:
        return Estimate()
    centre, influence = linearise_ratio(new - old, np.append(np.ones(n), new[n:] + old[n:]))
    value, margin = (new - old).sum() / n, _compute_margin(influence, cluster_codes)
    unsampled = _compute_unsampled_share(np.ones(n), clusters)
    low = np.clip(centre - margin, -1, value - unsampled * (1 + value))
    high = np.clip(centre + margin, value + unsampled * (1 - value), 1)
    return Estimate(float(value), float(low), float(high), n).rescale(100)


def estimate_relative_change(after: ArrayLike, before: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Estimate the paired change of a rate relative to its baseline, with an interval on the log scale.

    Args:
        after: Each row's flag, or score between 0 and 1, under the treatment.
        before: The same rows' flags or scores under the baseline.
        clusters: Each row's cluster ID.

    Returns:
        The change in percent of the baseline rate. It is NaN if that rate is 0.

    Raises:
        ValueError: If a score is not finite or is outside [0, 1].
    """
    new, old, cluster_codes = _append_discordant_pairs(after, before, clusters)
    n = len(new) - 2
    if not old[:n].any():
        return Estimate(n=n)
    value, centre = new[:n].sum() / old[:n].sum(), new.sum() / old.sum()
    margin = _compute_margin(new / new.sum() - old / old.sum(), cluster_codes)
    unsampled = _compute_unsampled_share(np.ones(n), clusters)
    unsampled_ratio = unsampled / ((1 - unsampled) * old[:n].mean())  # relative to the baseline rate
    # With few events under the treatment, only a lower bound on the square-root scale is low enough.
    low = min(centre / np.exp(margin), value * max(1 - margin / 2, 0) ** 2, value / (1 + unsampled_ratio))
    high = max(max(centre, value) * np.exp(margin), value + unsampled_ratio)
    return Estimate(float(value), float(low), float(high), n).rescale(100, -100)


def estimate_mean(values: ArrayLike, clusters: ArrayLike, limits: Limits = UNBOUNDED) -> Estimate:
    """Estimate a mean.

    Args:
        values: Each row's value.
        clusters: Each row's cluster ID.
        limits: The smallest and largest values that the statistic can have.

    Returns:
        The mean, with the interval of `compute_t_interval`.

    Raises:
        ValueError: If a value is not finite.
    """
    # The variance of values that are mostly 0 depends on the others, so those get half of the total weight.
    sizes = np.count_nonzero(values) + np.size(values) * np.not_equal(values, 0)
    return compute_t_interval(*linearise_ratio(values, np.ones(np.shape(values))), clusters, limits, sizes)


def estimate_ratio(
    numerators: ArrayLike, denominators: ArrayLike, clusters: ArrayLike, limits: Limits = UNBOUNDED
) -> Estimate:
    """Estimate the ratio of two sums over the same rows.

    Args:
        numerators: Each row's term in the numerator.
        denominators: Each row's term in the denominator.
        clusters: Each row's cluster ID.
        limits: The smallest and largest values that the statistic can have.

    Returns:
        The ratio, with the interval of `compute_t_interval`. It is NaN if `denominators` sum to 0.

    Raises:
        ValueError: If a term is not finite.
    """
    value, influence = linearise_ratio(numerators, denominators)
    return compute_t_interval(value, influence, clusters, limits, np.abs(require_finite(denominators)))


def estimate_by_jackknife(
    statistic: Callable[[np.ndarray], float], clusters: ArrayLike, limits: Limits = UNBOUNDED
) -> Estimate:
    """Estimate a statistic that is not a function of sums, by leaving out one cluster at a time.

    Args:
        statistic: Computes the statistic from a boolean mask [row] of the rows to include.
        clusters: Each row's cluster ID.
        limits: The smallest and largest values that the statistic can have.

    Returns:
        The statistic on all rows, with the interval of `compute_t_interval`.
    """
    codes, names = pd.factorize(np.asarray(clusters))
    cluster_count = len(names)
    if cluster_count < 2:
        return Estimate(statistic(codes >= 0), n=len(codes)) if len(codes) else Estimate()
    replicates = np.array([statistic(codes != code) for code in range(cluster_count)])
    influence = (replicates.mean() - replicates) * (cluster_count - 1) / cluster_count
    return replace(compute_t_interval(float(statistic(codes >= 0)), influence, names, limits), n=len(codes))


def estimate_perplexity(log_likelihoods: ArrayLike, token_counts: ArrayLike, clusters: ArrayLike) -> Estimate:
    """Estimate a corpus's perplexity (Lau 2021, Equation 2.18).

    Args:
        log_likelihoods: Each text's summed log-likelihood, in nats.
        token_counts: Each text's number of tokens.
        clusters: Each text's cluster ID.

    Returns:
        exp(total negative log-likelihood / total token count), with a t interval on the log scale.

    Raises:
        ValueError: If a log-likelihood or token count is not finite.
    """
    mean_log_likelihood, influence = linearise_ratio(log_likelihoods, token_counts)
    return compute_t_interval(-mean_log_likelihood, -influence, clusters, (0, inf)).exp()


def estimate_perplexity_ratio(after: pd.DataFrame, before: pd.DataFrame, clusters: ArrayLike) -> Estimate:
    """Estimate the paired ratio of two perplexities.

    Args:
        after: The treatment's rows, with the columns `log_likelihood` and `tokens`.
        before: The baseline's rows, aligned with `after`.
        clusters: Each row's cluster ID.

    Returns:
        The perplexity of `after` divided by that of `before`, with a t interval on the log scale.

    Raises:
        ValueError: If a log-likelihood or token count is not finite.
    """
    new, new_influence = linearise_ratio(after.log_likelihood, after.tokens)
    old, old_influence = linearise_ratio(before.log_likelihood, before.tokens)
    return compute_t_interval(old - new, old_influence - new_influence, clusters).exp()


def compute_wilson_interval(proportion: float, effective_size: float, n: int) -> Estimate:
    """Compute Wilson's score interval for a proportion.

    Wilson's interval alone covers as little as 84% with few events or few non-events. So it is extended to
    contain the 93% Clopper-Pearson interval, which guarantees that coverage for independent rows.

    Args:
        proportion: The observed proportion, between 0 and 1.
        effective_size: The number of independent rows that would give the same variance.
        n: The actual number of rows.

    Returns:
        The proportion and its interval, in percent.
    """
    denominator = 1 + Z_95**2 / effective_size
    centre = (proportion + Z_95**2 / (2 * effective_size)) / denominator
    variance = proportion * (1 - proportion) / effective_size + Z_95**2 / (4 * effective_size**2)
    margin = Z_95 * np.sqrt(variance) / denominator
    counts = effective_size * np.array([proportion, 1 - proportion])  # events, non-events
    exact_bounds = np.nan_to_num(special.betaincinv(counts, counts[::-1] + 1, 0.035))
    low, high = np.clip(centre - margin, 0, exact_bounds[0]), np.clip(centre + margin, 1 - exact_bounds[1], 1)
    return Estimate(float(proportion), float(low), float(high), n).rescale(100)


def compute_bounded_interval(
    value: float, influence: np.ndarray, weights: np.ndarray, clusters: ArrayLike, max_size: float
) -> Estimate:
    """Compute Wilson's interval on the effective sample size, for any statistic between 0 and 1.

    Args:
        value: The statistic.
        influence: Each row's influence on it.
        weights: Each row's weight in the statistic.
        clusters: Each row's cluster ID.
        max_size: The maximum effective sample size.

    Returns:
        The statistic and its interval, in percent.
    """
    totals = _sum_by_cluster(influence, clusters)
    value, n = float(np.clip(round(value, 12), 0, 1)), len(influence)
    variance = totals @ totals
    if len(totals) < 2 or value in (0, 1) or variance < 1e-20:
        # The intra-cluster correlation cannot be estimated, so count each cluster as one observation.
        return compute_wilson_interval(value, _count_effective_clusters(weights, clusters), n)
    t_correction = (_compute_t_quantile(n) / _compute_t_quantile(len(totals))) ** 2
    effective_size = value * (1 - value) / variance * t_correction
    rate = compute_wilson_interval(value, min(effective_size, max_size), n)
    unsampled = 100 * _compute_unsampled_share(weights, clusters)
    low, high = rate.value - unsampled * value, rate.value + unsampled * (1 - value)
    return replace(rate, low=min(rate.low, low), high=max(rate.high, high))


def compute_t_interval(
    value: float, influence: np.ndarray, clusters: ArrayLike, limits: Limits = UNBOUNDED, sizes: ArrayLike = 1
) -> Estimate:
    """Compute Student's t interval from the cluster-robust variance, corrected for skewness.

    A sample that misses a long tail underestimates both the statistic and its variance. So the interval is
    extended towards a tail that is too long for a normal sample and, if the lower limit is 0, upwards as on
    the log scale.

    Args:
        value: The statistic.
        influence: Each row's influence on it.
        clusters: Each row's cluster ID.
        limits: The smallest and largest values that the statistic can have.
        sizes: Each row's relative weight in the statistic, such as its term in a ratio's denominator.

    Returns:
        The statistic and its interval, within `limits`. The bounds are NaN unless two clusters differ.
    """
    margin = _compute_margin(influence, clusters, sizes)
    if not margin > 1e-12 * (1 + abs(value)):
        return Estimate(value, n=len(influence))
    totals, signs = _sum_by_cluster(influence, clusters), np.array([-1, 1])
    # For normal totals, the skewness of their sum has a standard error of sqrt(6) / cluster count.
    excess_skewness = signs * np.sum(totals**3) / (totals @ totals) ** 1.5 - np.sqrt(6) / len(totals)
    relative_margin = margin / max(value, margin / 2) if limits[0] == 0 else 0
    asymmetry = np.maximum(Z_95 * excess_skewness, [0, relative_margin])
    margins = margin * (1 + asymmetry * (1 + asymmetry) / 2)
    low, high = np.clip(value + signs * margins, *limits).tolist()
    return Estimate(value, min(low, value), max(high, value), len(influence))


def linearise_ratio(numerators: ArrayLike, denominators: ArrayLike) -> tuple[float, np.ndarray]:
    """Compute a ratio of sums and its first-order expansion in the rows.

    Args:
        numerators: Each row's term in the numerator.
        denominators: Each row's term in the denominator.

    Returns:
        The ratio and each row's influence on it; NaN and zeros if `denominators` sum to 0.

    Raises:
        ValueError: If a term is not finite.
    """
    numerator_terms, denominator_terms = require_finite(numerators), require_finite(denominators)
    if not denominator_terms.sum():
        return nan, np.zeros(len(numerator_terms))
    ratio = numerator_terms.sum() / denominator_terms.sum()
    return float(ratio), (numerator_terms - ratio * denominator_terms) / denominator_terms.sum()


def linearise_f1(true: ArrayLike, predicted: ArrayLike) -> tuple[float, np.ndarray]:
    """Compute one class's F1 score and its first-order expansion in the rows.

    Args:
        true: Whether each row belongs to the class.
        predicted: Whether each row is predicted to belong to it.

    Returns:
        The F1 score, between 0 and 1, and each row's influence on it. The score is NaN if no flag is set.
    """
    is_true, is_predicted = np.asarray(true, float), np.asarray(predicted, float)
    return linearise_ratio(2 * is_true * is_predicted, is_true + is_predicted)


def require_finite(values: ArrayLike) -> np.ndarray:
    """Convert values to floats, and check that they are all finite.

    Args:
        values: The values. The error message includes a Series' name.

    Returns:
        A float array of the same shape.

    Raises:
        ValueError: If a value is NaN or infinite.
    """
    array = np.asarray(values, dtype=float)
    if invalid_count := np.count_nonzero(~np.isfinite(array)):
        name = f" of `{values.name}`" if isinstance(values, pd.Series) and values.name else ""
        raise ValueError(f"{invalid_count} of {array.size} values{name} are missing or infinite.")
    return array


def _require_unit_interval(values: ArrayLike) -> np.ndarray:
    scores = require_finite(values)
    if np.any((scores < 0) | (scores > 1 + 1e-9)):
        raise ValueError(f"A rate needs scores between 0 and 1, got {scores.min():g} to {scores.max():g}.")
    return scores


def _append_discordant_pairs(
    after: ArrayLike, before: ArrayLike, clusters: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add one discordant pair in each direction (Bonett and Price), weighted as a cluster that changes."""
    cluster_codes = np.append(pd.factorize(np.asarray(clusters))[0], [-2, -3])
    new, old = _require_unit_interval(after), _require_unit_interval(before)
    # If no cluster changes, nothing shows that its rows would not all change together.
    squares = _sum_by_cluster(new - old if np.any(new != old) else np.ones(len(new)), clusters) ** 2
    weight = np.sqrt(max(1, np.sum(squares**2) / (squares.sum() or 1)))
    return np.append(new, [weight, 0]), np.append(old, [0, weight]), cluster_codes


def _compute_margin(influence: np.ndarray, clusters: ArrayLike, weights: ArrayLike = 1) -> float:
    """Return the half-width of the t interval, or NaN for fewer than two clusters."""
    totals, sizes = (_sum_by_cluster(terms, clusters) for terms in np.broadcast_arrays(influence, weights))
    if np.count_nonzero(sizes) < 2:
        return nan
    # A large cluster pulls the estimate towards itself, which shrinks its total (Bell and McCaffrey).
    variance = np.sum(totals**2 / (1 - sizes / sizes.sum()))
    return float(_compute_t_quantile(max(2, sizes.sum() ** 2 / (sizes @ sizes))) * np.sqrt(variance))


def _compute_unsampled_share(weights: np.ndarray, clusters: ArrayLike) -> float:
    """Return the population share of a type of cluster that 5% of samples would lack: about 3 / clusters.

    Above 100 clusters the share is scaled down, so that it leaves the interval of a large sample unchanged.
    """
    cluster_count = _count_effective_clusters(weights, clusters)
    return (1 - 0.05 ** (1 / cluster_count)) * min(1, 100 / cluster_count)


def _count_effective_clusters(weights: np.ndarray, clusters: ArrayLike) -> float:
    """Return Kish's effective number of clusters."""
    return float(weights.sum() ** 2 / np.sum(_sum_by_cluster(weights, clusters) ** 2))


def _compute_t_quantile(sample_size: float) -> float:
    return float(special.stdtrit(sample_size - 1, 0.975))


def _sum_by_cluster(values: np.ndarray, clusters: ArrayLike) -> np.ndarray:
    return np.bincount(pd.factorize(np.asarray(clusters))[0], values)
