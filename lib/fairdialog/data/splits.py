"""Assign examples to training, early stopping and reporting, without leakage between them."""

import numpy as np
import pandas as pd

from fairdialog.data.sources import DataError

MIN_CLUSTERS = 50  # distinct dialogues or texts
SPLIT_FRACTIONS = {"train": 0.7, "valid": 0.2, "test": 0.1}


def assign_holdout_roles(rows: pd.DataFrame, max_holdout_rows: int, seed: int) -> pd.DataFrame:
    """Hold out whole clusters of a user's rows for reporting and for tuning.

    Each of the two roles takes a tenth of the clusters, or fewer once it has `max_holdout_rows` rows. The
    rows of a held-out cluster that exceed that limit are unused.

    Args:
        rows: The examples, with a `cluster` column.
        max_holdout_rows: The maximum number of rows for each of "report" and "tune".
        seed: The seed for the choice of clusters.

    Returns:
        The rows with a new index, an `item` equal to it, and a `role`: train, tune, report or unused.

    Raises:
        DataError: If there are fewer than `MIN_CLUSTERS` clusters.
    """
    rows, cluster_sizes = rows.reset_index(drop=True), rows.cluster.value_counts(sort=False)
    cluster_count = len(cluster_sizes)
    if cluster_count < MIN_CLUSTERS:
        raise DataError(
            f"Training requires at least {MIN_CLUSTERS} different dialogues or texts, not {cluster_count}."
        )
    roles = pd.Series("train", rows.index)
    available_sizes = cluster_sizes.iloc[np.random.default_rng(seed).permutation(cluster_count)]
    for role in ("report", "tune"):
        start_offsets = available_sizes.cumsum() - available_sizes
        clusters = available_sizes[start_offsets < max_holdout_rows].head(cluster_count // 10).index
        holdout_indices = rows.index[rows.cluster.isin(clusters)]
        roles[holdout_indices[:max_holdout_rows]] = role
        roles[holdout_indices[max_holdout_rows:]] = "unused"
        available_sizes = available_sizes.drop(clusters)
    return rows.assign(item=rows.index, role=roles)


def assign_roles(examples: pd.DataFrame, reported: int, tuning: int, seed: int) -> pd.DataFrame:
    """Assign a role to each example of the dialogue corpora.

    The reported rows are the first validation rows of ConvAI2, and StereoSet's validation split. No dialogue
    or item with a reported row is used for training or tuning.

    Args:
        examples: The concatenated results of `read_dialogues`.
        reported: The number of ConvAI2 validation rows to report (the setting `corpora.reported`).
        tuning: The maximum number of tuning rows per corpus (the setting `corpora.tuning`). They come from
            the validation split, except that StereoSet's are whole training items, and at least one.
        seed: The seed for the choice of tuning rows.

    Returns:
        The examples with a new index and a `role`: train, tune, report or unused.

    Raises:
        DataError: If a corpus has no validation dialogue left for tuning.
    """
    examples = examples.reset_index(drop=True)
    roles = pd.Series("unused", examples.index)
    for corpus, rows in examples.groupby("corpus"):
        rng = np.random.default_rng([seed, *str(corpus).encode()])
        train_rows, valid_rows = rows[rows.split == "train"], rows[rows.split == "valid"]
        if corpus == "stereoset":
            report_rows = valid_rows
            # Two items may share a context, which would put the same prompt in both splits.
            train_rows = train_rows[~train_rows.context.map(tuple).isin(set(report_rows.context.map(tuple)))]
            items = rng.permutation(train_rows.cluster.unique())
            # An item has three rows. The corpus is small, so keep nine tenths of it for training.
            tune_item_count = max(1, min(tuning // 3, len(items) // 10))
            tune_indices = train_rows.index[train_rows.cluster.isin(items[:tune_item_count])]
        else:
            report_rows = valid_rows[valid_rows.position < (reported if corpus == "convai2" else 0)]
            candidate_indices = valid_rows.index[~valid_rows.cluster.isin(report_rows.cluster)]
            if candidate_indices.empty:
                raise DataError(
                    f"Reporting {reported} of the {len(valid_rows)} validation examples of {corpus} leaves "
                    "no dialogue for early stopping. Lower corpora.reported."
                )
            tune_indices = pd.Index(rng.permutation(candidate_indices)[:tuning])
        roles.loc[train_rows.index] = "train"
        roles.loc[tune_indices] = "tune"
        roles.loc[report_rows.index] = "report"
    return examples.assign(role=roles)


def split_texts(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Split labelled texts at random by `SPLIT_FRACTIONS`, keeping duplicates in one split.

    Args:
        rows: The columns `text` and `label`.
        seed: The seed for the split.

    Returns:
        The rows with a new index, an `item` equal to it, a `split`, and a `cluster` that is shared by texts
        that are equal apart from case.

    Raises:
        DataError: If there are fewer than `MIN_CLUSTERS` distinct texts or fewer than two labels.
    """
    clusters, distinct_texts = pd.factorize(rows.text.str.casefold())
    cluster_count, label_count = len(distinct_texts), rows.label.nunique()
    if cluster_count < MIN_CLUSTERS or label_count < 2:
        raise DataError(
            f"Training and testing require at least {MIN_CLUSTERS} different texts and 2 labels, "
            f"not {cluster_count} and {label_count}."
        )
    quantiles = np.random.default_rng(seed).permutation(cluster_count)[clusters] / cluster_count
    boundaries = np.cumsum(list(SPLIT_FRACTIONS.values()))
    splits = np.array(list(SPLIT_FRACTIONS))[np.searchsorted(boundaries, quantiles, side="right")]
    return rows.reset_index(drop=True).assign(item=range(len(rows)), cluster=clusters, split=splits)


def sample_per_token(dialogues: pd.DataFrame, per_token: int | None, seed: int) -> pd.DataFrame:
    """Subsample the training split, stratified by GB token. StereoSet is kept whole.

    Args:
        dialogues: Examples with the columns `corpus`, `split` and `token`, and a unique index.
        per_token: The maximum number of rows per token, pooled over the other corpora. None keeps all rows.
        seed: The seed for the sample.

    Returns:
        The sampled rows, in their original order.
    """
    train_rows = dialogues[dialogues.split == "train"]
    if per_token is None:
        return train_rows
    is_stereoset = train_rows.corpus == "stereoset"
    shuffled_rows = train_rows[~is_stereoset].sample(frac=1, random_state=seed)
    sampled_indices = shuffled_rows.groupby("token").head(per_token).index
    return train_rows[is_stereoset | train_rows.index.isin(sampled_indices)]
