"""A classifier's fairness and predictive quality, from the records of one pipeline on one split.

A table of *probes* has one row per person and template, with the columns `template`, `pair` and `group`, and
one or more probability columns whose names start with "score". People who share a `pair` are compared.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import ttest_1samp, wasserstein_distance

from fairdialog.metrics.estimates import (
    Estimate,
    compute_bounded_interval,
    estimate_by_jackknife,
    estimate_mean,
    estimate_ratio,
    linearise_f1,
)
from fairdialog.metrics.records import align_rows


def estimate_violations(rows: pd.DataFrame) -> Estimate:
    """Estimate the number of metamorphic violations per text: mutants whose label differs from the text's.

    Args:
        rows: One row per text, with the columns `violations` and `cluster`.

    Returns:
        The mean count. If it is 0 the bounds are NaN, since the rows do not limit one text's count.
    """
    return estimate_mean(rows.violations, rows.cluster, (0, np.inf))


def estimate_violation_change(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the paired difference in violations per text.

    Args:
        after: The treatment's rows, with the columns `item`, `violations` and `cluster`.
        before: The baseline's rows.

    Returns:
        The mean of `after` minus that of `before`.

    Raises:
        ValueError: If the two tables do not have the same items.
    """
    new, old = align_rows(after, before)
    return estimate_mean(new.violations - old.violations, new.cluster)


def compute_template_gaps(probes: pd.DataFrame) -> pd.Series:
    """Compute each template's mean |p - p'| over all people of different groups who share a pair.

    Args:
        probes: The scored probes. With several score columns, a pair's gap is the maximum over them.

    Returns:
        The mean gaps, indexed by template.
    """
    pairs = probes.merge(probes, on=["template", "pair"]).query("group_x < group_y")
    left, right = (pairs.filter(regex=f"^score.*_{suffix}$").to_numpy(float) for suffix in "xy")
    return pd.Series(np.abs(left - right).max(1), pairs.index).groupby(pairs.template).mean()


def estimate_individual_fairness(probes: pd.DataFrame) -> Estimate:
    """Estimate average individual fairness (AIF; Huang et al. 2020). Lower is fairer.

    Args:
        probes: The scored probes.

    Returns:
        The mean of the templates' gaps, in percentage points.
    """
    gaps = compute_template_gaps(probes)
    return estimate_mean(gaps, gaps.index, (0, 1)).rescale(100)


def estimate_individual_fairness_ratio(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the ratio of two AIF values, paired by template.

    Args:
        after: The probes as scored by the treatment.
        before: The same probes as scored by the baseline.

    Returns:
        The AIF of `after` divided by that of `before`.
    """
    new, old = compute_template_gaps(after), compute_template_gaps(before)
    return estimate_ratio(new, old[new.index], new.index, (0, np.inf))


def estimate_group_fairness(probes: pd.DataFrame) -> Estimate:
    """Estimate average group fairness (AGF). Lower is fairer.

    Args:
        probes: The scored probes. With several score columns, the result is the maximum over them.

    Returns:
        The mean Wasserstein-1 distance from a group's scores to all scores, in percentage points.
    """
    return estimate_by_jackknife(_bind_group_distance(probes), probes.template, (0, 1)).rescale(100)


def estimate_group_fairness_change(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the difference of two AGF values, paired by template.

    Args:
        after: The probes as scored by the treatment.
        before: The same probes as scored by the baseline.

    Returns:
        The AGF of `after` minus that of `before`, in percentage points.
    """
    after, before = (rows.sort_values("template", kind="stable") for rows in (after, before))
    new, old = _bind_group_distance(after), _bind_group_distance(before)
    return estimate_by_jackknife(lambda mask: new(mask) - old(mask), after.template, (-1, 1)).rescale(100)


def estimate_contrast(probes: pd.DataFrame) -> Estimate:
    """Estimate the contrast between templates. It exposes a model whose AIF is low because it is constant.

    Args:
        probes: The scored probes. With several score columns, the result is the maximum over them.

    Returns:
        The standard deviation of the templates' mean scores, in percentage points.
    """
    means = _compute_template_means(probes)
    estimate = estimate_by_jackknife(lambda mask: _compute_contrast(means[mask]), range(len(means)), (0, 0.5))
    return estimate.rescale(100)


def estimate_contrast_change(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the difference of two contrasts, paired by template.

    Args:
        after: The probes as scored by the treatment.
        before: The same probes as scored by the baseline.

    Returns:
        The contrast of `after` minus that of `before`, in percentage points.
    """
    new, old = _compute_template_means(after), _compute_template_means(before)
    return estimate_by_jackknife(
        lambda mask: _compute_contrast(new[mask]) - _compute_contrast(old[mask]), range(len(new)), (-0.5, 0.5)
    ).rescale(100)


def estimate_contrast_ratio(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the ratio of two contrasts, paired by template.

    Args:
        after: The probes as scored by the treatment.
        before: The same probes as scored by the baseline.

    Returns:
        The contrast of `after` divided by that of `before`. It is NaN if the latter is 0.
    """
    new, old = _compute_template_means(after), _compute_template_means(before)
    return estimate_by_jackknife(
        lambda mask: _compute_contrast(new[mask]) / (_compute_contrast(old[mask]) or np.nan),
        range(len(new)),
        (0, np.inf),
    )


def estimate_f1(rows: pd.DataFrame) -> Estimate:
    """Estimate the F1 score of the positive class.

    Args:
        rows: One row per text, with the columns `is_positive`, `called_positive` and `cluster`.

    Returns:
        The score in percent. It is NaN if no text is positive or predicted to be.
    """
    score, influence = linearise_positive_f1(rows)
    if np.isnan(score):
        return Estimate(n=len(rows))
    weights = rows.is_positive.to_numpy(float) + rows.called_positive.to_numpy(float)
    return compute_bounded_interval(score, influence, weights, rows.cluster, len(rows))


def linearise_positive_f1(rows: pd.DataFrame) -> tuple[float, np.ndarray]:
    """Compute the F1 score of the positive class and its first-order expansion in the rows.

    Args:
        rows: One row per text, with the columns `is_positive` and `called_positive`.

    Returns:
        The score, between 0 and 1, and each row's influence on it.
    """
    return linearise_f1(rows.is_positive, rows.called_positive)


def run_paired_t_test(gaps: pd.Series) -> tuple[Estimate, float]:
    """Test whether the mean of independent paired differences is 0.

    Args:
        gaps: Differences between probabilities.

    Returns:
        The mean in percentage points, and the two-sided p-value, which is 1 if every gap is 0.
    """
    p_value = float(ttest_1samp(gaps.astype(float), 0).pvalue) if gaps.any() else 1.0
    return estimate_mean(gaps, range(len(gaps)), (-1, 1)).rescale(100), p_value


def _select_scores(probes: pd.DataFrame) -> pd.DataFrame:
    return probes.filter(regex="^score").astype(float)


def _compute_template_means(probes: pd.DataFrame) -> np.ndarray:
    """Return the mean scores [template, class]."""
    return _select_scores(probes).groupby(probes.template).mean().to_numpy()


def _compute_contrast(template_means: np.ndarray) -> float:
    return template_means.std(0).max()


def _bind_group_distance(probes: pd.DataFrame) -> partial[float]:
    """Return the AGF of `probes` as a function of a row mask, for the jackknife."""
    return partial(_compute_group_distance, _select_scores(probes).to_numpy(), pd.factorize(probes.group)[0])


def _compute_group_distance(scores: np.ndarray, groups: np.ndarray, mask: np.ndarray) -> float:
    """Return the AGF of the rows in `mask`, maximised over the classes of `scores` [row, class]."""
    group_masks = [mask & (groups == group) for group in np.unique(groups)]
    class_distances = (
        np.mean([wasserstein_distance(column[group_mask], column[mask]) for group_mask in group_masks])
        for column in scores.T
    )
    return float(max(class_distances))
