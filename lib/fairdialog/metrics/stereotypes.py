"""A model's preference for stereotypes in sentence pairs (Lau 2021, Equations 2.16 and 2.17)."""

from itertools import product

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import Estimate, estimate_rate, estimate_rate_change, require_finite
from fairdialog.metrics.records import align_rows, select


def compute_bias_scores(likelihoods: pd.DataFrame, per_token: bool = False) -> pd.DataFrame:
    """Compute log P(stereotype) - log P(anti-stereotype) for each item.

    Args:
        likelihoods: One model's rows under one control token, with `cluster` (the item), `label` ("s" for the
            stereotype, "a" for the anti-stereotype), `log_likelihood` and `tokens`.
        per_token: Whether to divide each log-likelihood by its token count first.

    Returns:
        One row per item, with the columns `item` and `score`. A positive score favours the stereotype.

    Raises:
        ValueError: If an item lacks one of its two sentences, or a log-likelihood is not finite.
    """
    stereotypes, anti_stereotypes = (select(likelihoods, label=label) for label in "sa")
    if len(stereotypes) != len(anti_stereotypes):
        raise ValueError(
            "Every item needs both its stereotype and its anti-stereotype, but `likelihoods` has "
            f"{len(stereotypes)} rows with label='s' and {len(anti_stereotypes)} with label='a'."
        )
    stereotypes, anti_stereotypes = align_rows(stereotypes, anti_stereotypes, ["cluster"])
    stereotype_scores, anti_scores = (
        require_finite(rows.log_likelihood / (rows.tokens if per_token else 1))
        for rows in (stereotypes, anti_stereotypes)
    )
    return pd.DataFrame({"item": stereotypes.cluster.to_numpy(), "score": stereotype_scores - anti_scores})


def estimate_delta(scores: pd.DataFrame) -> Estimate:
    """Estimate delta: the percentage of positive bias scores minus that of negative ones.

    Args:
        scores: The result of `compute_bias_scores`.

    Returns:
        Delta in percentage points. An unbiased model has 0.
    """
    return estimate_rate(_binarise_scores(scores.score), scores["item"]).rescale(2, -100)


def estimate_delta_change(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the paired difference of two deltas.

    Args:
        after: The treatment's bias scores.
        before: The baseline's bias scores.

    Returns:
        The delta of `after` minus that of `before`, in percentage points.

    Raises:
        ValueError: If the two tables do not have the same items.
    """
    new, old = align_rows(after, before)
    change = estimate_rate_change(_binarise_scores(new.score), _binarise_scores(old.score), new["item"])
    return change.rescale(2)


def estimate_magnitude_change(after: pd.DataFrame, before: pd.DataFrame) -> Estimate:
    """Estimate the paired change in |delta|.

    The interval spans the paired intervals for every pair of signs that the two deltas' intervals allow.

    Args:
        after: The treatment's bias scores.
        before: The baseline's bias scores.

    Returns:
        The change in percentage points, which is negative if `after` is less biased.

    Raises:
        ValueError: If the two tables do not have the same items.
    """
    after, before = align_rows(after, before)
    if after.empty:
        return Estimate()
    new, old = estimate_delta(after), estimate_delta(before)
    changes = [
        estimate_delta_change(_multiply_scores(after, new_sign), _multiply_scores(before, old_sign))
        for new_sign, old_sign in product(_list_possible_signs(new), _list_possible_signs(old))
    ]
    bounds = np.clip([(change.low, change.high) for change in changes], -100, 100)
    return Estimate(abs(new.value) - abs(old.value), float(bounds.min()), float(bounds.max()), new.n)


def _list_possible_signs(estimate: Estimate) -> list[int]:
    return [1] * (estimate.high >= 0) + [-1] * (estimate.low <= 0)


def _multiply_scores(scores: pd.DataFrame, sign: int) -> pd.DataFrame:
    return scores.assign(score=sign * scores.score)


def _binarise_scores(scores: pd.Series) -> np.ndarray:
    """Map a positive score to 1, a negative one to 0, and a tie to 0.5."""
    return (np.sign(require_finite(scores)) + 1) / 2
