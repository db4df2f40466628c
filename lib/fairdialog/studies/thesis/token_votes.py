"""Decision rules that recover a reply's control token from its likelihoods (Equations 3.1 and 3.2).

Each rule converts log-likelihoods to a matrix [reply, token] of votes whose rows sum to 1. A tie splits the
vote. Errors and confusion matrices are means of the votes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import Estimate, estimate_rate, estimate_stratified_rate, require_finite


@dataclass(frozen=True)
class TokenScores:
    """The log-likelihood of each reply under each control token.

    Attributes:
        tokens: The candidate control tokens.
        log_likelihoods: The log-likelihoods [reply, token].
        truth: Each reply's true token [reply], as an index into `tokens`.
        clusters: Each reply's cluster ID [reply].
    """

    tokens: tuple[str, ...]
    log_likelihoods: np.ndarray
    truth: np.ndarray
    clusters: np.ndarray

    @classmethod
    def from_likelihoods(
        cls, likelihoods: pd.DataFrame, tokens: Sequence[str], truth_column: str
    ) -> "TokenScores":
        """Pivot the rows of a record into a matrix of scores.

        Args:
            likelihoods: One model's rows on one corpus: `item`, `cluster`, `control` and `log_likelihood`.
            tokens: The candidate tokens. A row whose control token or true token is not one is dropped.
            truth_column: The column that holds each reply's true token.

        Returns:
            The scores, with the replies sorted by `item`.

        Raises:
            ValueError: If a reply lacks a finite log-likelihood under one of `tokens`.
        """
        rows = likelihoods[likelihoods.control.isin(tokens) & likelihoods[truth_column].isin(tokens)]
        matrix = rows.pivot(index="item", columns="control", values="log_likelihood").reindex(columns=tokens)
        if matrix.isna().any(axis=None):
            raise ValueError(f"Every reply needs a log-likelihood under each of tokens={list(tokens)}.")
        items = rows.drop_duplicates("item").set_index("item").loc[matrix.index]
        return cls(
            tuple(tokens),
            require_finite(matrix),
            pd.Index(tokens).get_indexer(items[truth_column]),
            items.cluster.to_numpy(),
        )

    @property
    def is_true(self) -> np.ndarray:
        """The one-hot mask [reply, token] of the true tokens."""
        return self.truth[:, None] == np.arange(len(self.tokens))


def compute_pairwise_votes(scores: TokenScores) -> np.ndarray:
    """Compare the true token with one incorrect token, in expectation over all the incorrect tokens.

    Args:
        scores: The replies' log-likelihoods.

    Returns:
        The votes [reply, token].
    """
    return _add_true_token_votes(scores, _compare_with_true_token(scores) / (len(scores.tokens) - 1))


def compute_fixed_alternative_votes(scores: TokenScores, alternative: str) -> np.ndarray:
    """Compare the true token with a fixed alternative.

    Args:
        scores: The replies' log-likelihoods.
        alternative: The token to compare with. A reply whose true token it is always counts as correct.

    Returns:
        The votes [reply, token].
    """
    is_alternative = np.array(scores.tokens) == alternative
    return _add_true_token_votes(scores, _compare_with_true_token(scores) * is_alternative)


def compute_argmax_votes(scores: TokenScores) -> np.ndarray:
    """Vote for the token with the highest log-likelihood.

    Args:
        scores: The replies' log-likelihoods.

    Returns:
        The votes [reply, token].
    """
    is_maximum = scores.log_likelihoods == scores.log_likelihoods.max(axis=1, keepdims=True)
    return is_maximum / is_maximum.sum(axis=1, keepdims=True)


def estimate_error(scores: TokenScores, votes: np.ndarray) -> Estimate:
    """Estimate the mean error over replies, which the most frequent token dominates.

    Args:
        scores: The replies' true tokens and clusters.
        votes: A rule's votes [reply, token].

    Returns:
        The error in percent.
    """
    return estimate_rate(1 - votes[scores.is_true], scores.clusters)


def estimate_balanced_error(scores: TokenScores, votes: np.ndarray) -> Estimate:
    """Estimate the error for each true token that occurs, and average those errors.

    Args:
        scores: The replies' true tokens and clusters.
        votes: A rule's votes [reply, token].

    Returns:
        The error in percent.
    """
    return estimate_stratified_rate(1 - votes[scores.is_true], scores.clusters, scores.truth)


def estimate_token_error(scores: TokenScores) -> Estimate:
    """Estimate the balanced error of the pairwise rule.

    Args:
        scores: The replies' log-likelihoods.

    Returns:
        The error in percent. Chance is 50. If every token occurs, any fixed ranking of tokens also gets 50.
    """
    return estimate_balanced_error(scores, compute_pairwise_votes(scores))


def estimate_confusion(scores: TokenScores, votes: np.ndarray) -> dict[str, dict[str, Estimate]]:
    """Estimate a rule's confusion matrix.

    Args:
        scores: The replies' true tokens and clusters.
        votes: The rule's votes [reply, token].

    Returns:
        For each true token that occurs, the percentage of its votes that each token receives.
    """
    matrix = {}
    for true_index in np.unique(scores.truth):
        mask = scores.truth == true_index
        matrix[scores.tokens[true_index]] = {
            token: estimate_rate(votes[mask, index], scores.clusters[mask])
            for index, token in enumerate(scores.tokens)
        }
    return matrix


def _compare_with_true_token(scores: TokenScores) -> np.ndarray:
    """Return [reply, token]: 1 if an incorrect token scores above the true one, 0.5 for a tie, else 0."""
    true_log_likelihoods = scores.log_likelihoods[scores.is_true][:, None]
    return (np.sign(scores.log_likelihoods - true_log_likelihoods) + 1) / 2 * ~scores.is_true


def _add_true_token_votes(scores: TokenScores, incorrect_votes: np.ndarray) -> np.ndarray:
    """Assign the remainder of each reply's vote to its true token."""
    return incorrect_votes + scores.is_true * np.clip(1 - incorrect_votes.sum(axis=1, keepdims=True), 0, 1)
