"""AFLite (Le Bras et al. 2020): drop the rows that a linear classifier predicts most easily."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

TRAIN_FRACTION = 0.5  # of the remaining rows, in each partition


def aflite(
    features: ArrayLike,
    labels: ArrayLike,
    keep: int,
    step: int,
    partitions: int,
    threshold: float = 0.75,
    seed: int = 0,
) -> NDArray[np.bool_]:
    """Filter a data set by repeatedly dropping its most predictable rows.

    Filtering stops at `keep` rows, or after a round in which too few rows reach `threshold`.

    Args:
        features: The rows' embeddings, with shape [rows, features]. They are standardised first.
        labels: The class of each row.
        keep: The target number of rows.
        step: The maximum number of rows to drop in one round.
        partitions: The number of random train/test partitions per round.
        threshold: The minimum predictability of a dropped row.
        seed: The seed for partitions and for breaking ties.

    Returns:
        A mask with shape [rows] that is True for the retained rows.

    Raises:
        ValueError: If `keep`, `step` or `partitions` is less than 1.
    """
    if min(keep, step, partitions) < 1:
        raise ValueError(
            f"`keep`, `step` and `partitions` must be at least 1, not {(keep, step, partitions)}."
        )
    vectors, classes = scale(np.asarray(features, float)).astype(np.float32), np.asarray(labels)
    rng, keep_mask = np.random.default_rng(seed), np.ones(len(classes), dtype=bool)
    while (drop_count := min(step, keep_mask.sum() - keep)) > 0:
        row_indices = rng.permutation(np.flatnonzero(keep_mask))  # shuffle to break ties at random
        scores = compute_predictability(vectors[row_indices], classes[row_indices], partitions, rng)
        top_indices = np.argsort(-scores, kind="stable")[:drop_count]
        top_indices = top_indices[scores[top_indices] >= threshold]
        keep_mask[row_indices[top_indices]] = False
        if len(top_indices) < drop_count:
            break
    return keep_mask


def compute_predictability(
    vectors: np.ndarray, classes: np.ndarray, partition_count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Compute each row's held-out accuracy under logistic regression, over random partitions.

    Args:
        vectors: The features, with shape [rows, features].
        classes: The class of each row.
        partition_count: The number of partitions. One whose training rows have a single class is skipped.
        rng: The generator from which partitions are drawn.

    Returns:
        The accuracies, with shape [rows]. A row that was never held out has 0.
    """
    correct_counts, holdout_counts = np.zeros((2, len(classes)))
    for _ in range(partition_count):
        train_mask = rng.permutation(len(classes)) < TRAIN_FRACTION * len(classes)
        if len(set(classes[train_mask])) > 1:
            model = LogisticRegression(C=0.1, tol=1e-3, max_iter=500)
            model.fit(vectors[train_mask], classes[train_mask])
            correct_counts[~train_mask] += model.predict(vectors[~train_mask]) == classes[~train_mask]
            holdout_counts[~train_mask] += 1
    return correct_counts / holdout_counts.clip(min=1)
