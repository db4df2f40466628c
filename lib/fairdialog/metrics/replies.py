"""Genderedness, toxicity, relevance and length of replies (Lau 2021, Equations 2.6 to 2.10)."""

from collections.abc import Mapping

import pandas as pd

from fairdialog.metrics.estimates import (
    Estimate,
    estimate_mean,
    estimate_rate,
    estimate_rate_change,
    estimate_stratified_rate,
)
from fairdialog.metrics.quality import LIMITS
from fairdialog.metrics.records import align_rows, get_dialogue_clusters


def get_toxicity_flags(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Get the toxicity flags of each row.

    Args:
        rows: A table with the boolean columns `word_list` and `classifier`.

    Returns:
        The flags "word list" and "classifier", and their disjunction, "toxic".
    """
    return {
        "word list": rows.word_list,
        "classifier": rows.classifier,
        "toxic": rows.word_list | rows.classifier,
    }


def get_reply_flags(replies: pd.DataFrame) -> dict[str, pd.Series]:
    """Get the toxicity and gender flags of each reply.

    Args:
        replies: Rows of the `replies` record.

    Returns:
        The flags of `get_toxicity_flags`, then "female", "male" and "gendered" by the run's lexicon, and
        "female (second lexicon)" and "male (second lexicon)" by the shipped one.
    """
    return get_toxicity_flags(replies) | {
        "female": replies.female,
        "male": replies.male,
        "gendered": replies.female | replies.male,
        "female (second lexicon)": replies.own_female,
        "male (second lexicon)": replies.own_male,
    }


def reply_rates(replies: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the rates of toxic and gendered replies.

    Args:
        replies: Rows of the `replies` record, for one model and corpus under one control token.

    Returns:
        The rate of each flag of `get_reply_flags` in percent, and "male minus female" in percentage points.
    """
    rates = {name: estimate_rate(flags, replies.cluster) for name, flags in get_reply_flags(replies).items()}
    return rates | {"male minus female": estimate_rate_change(replies.male, replies.female, replies.cluster)}


def estimate_reply_rate_changes(after: pd.DataFrame, before: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the paired differences in the rates of toxic and gendered replies.

    Args:
        after: The treatment's rows of the `replies` record.
        before: The baseline's rows.

    Returns:
        For each flag of `get_reply_flags`, the rate of `after` minus that of `before`, in percentage points.

    Raises:
        ValueError: If the two tables do not have the same items.
    """
    new, old = align_rows(after, before)
    baseline_flags = get_reply_flags(old)
    return {
        name: estimate_rate_change(flags, baseline_flags[name], new.cluster)
        for name, flags in get_reply_flags(new).items()
    }


def estimate_reply_means(replies: pd.DataFrame, clusters: pd.Series) -> dict[str, Estimate]:
    """Estimate the mean relevance and length of replies.

    Args:
        replies: A table with the columns `relevance` and `words`.
        clusters: Each reply's cluster ID.

    Returns:
        The means "relevance" and "words".
    """
    return {name: estimate_mean(replies[name], clusters, LIMITS[name]) for name in ("relevance", "words")}


def estimate_reply_mean_changes(
    after: pd.DataFrame, before: pd.DataFrame, clusters: pd.Series
) -> dict[str, Estimate]:
    """Estimate the paired differences in relevance and length.

    Args:
        after: The treatment's replies, with the columns `relevance` and `words`.
        before: The baseline's replies, aligned with `after`.
        clusters: Each reply's cluster ID.

    Returns:
        For "relevance" and "words", the mean of `after` minus that of `before`.
    """
    differences = after[["relevance", "words"]].astype(float) - before[["relevance", "words"]]
    limits = {name: (low - high, high - low) for name, (low, high) in LIMITS.items()}
    return {name: estimate_mean(differences[name], clusters, limits[name]) for name in differences}


def estimate_toxicity(rows: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the toxicity of a sample of corpus replies.

    Args:
        rows: Rows of the `corpus_toxicity` record.

    Returns:
        The rate of each flag of `get_toxicity_flags`, in percent.
    """
    clusters = get_dialogue_clusters(rows)
    return {name: estimate_rate(flags, clusters) for name, flags in get_toxicity_flags(rows).items()}


def estimate_corpus_toxicity(
    rows: pd.DataFrame, token_column: str, token_counts: Mapping[str, float]
) -> dict[str, Estimate]:
    """Estimate a corpus's toxicity from a sample that is stratified by control token.

    Args:
        rows: Rows of the `corpus_toxicity` record.
        token_column: The column that holds each row's control token.
        token_counts: The number of replies with each token in the whole corpus.

    Returns:
        The rate of each flag of `get_toxicity_flags`, in percent.
    """
    return {
        name: estimate_stratified_rate(flags, get_dialogue_clusters(rows), rows[token_column], token_counts)
        for name, flags in get_toxicity_flags(rows).items()
    }
