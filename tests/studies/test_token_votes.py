"""Errors in recovering the control token, on log-likelihoods with known results."""

import numpy as np
import pandas as pd
import pytest

from fairdialog.studies.thesis.token_votes import (
    TokenScores,
    compute_argmax_votes,
    compute_fixed_alternative_votes,
    compute_pairwise_votes,
    estimate_confusion,
    estimate_error,
    estimate_token_error,
)
from fairdialog.text.tagging import GB_TOKENS

TRUE_INDICES = np.repeat(range(4), [170, 16, 11, 3])


def build_likelihoods(matrix):
    """Convert log-likelihoods [reply, token] to the shuffled rows of a record."""
    rows = [
        (item, item // 4, GB_TOKENS[true_index], token, matrix[item, index])
        for item, true_index in enumerate(TRUE_INDICES)
        for index, token in enumerate(GB_TOKENS)
    ]
    columns = ["item", "cluster", "token", "control", "log_likelihood"]
    return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0)


def build_token_scores(matrix):
    return TokenScores.from_likelihoods(build_likelihoods(matrix), GB_TOKENS, "token")


@pytest.mark.parametrize("token_biases", [[0, 0, 0, 0], [1, 0, 0, 0], [3, 2, 1, 0], [0, 5, 5, 9]])
def test_model_that_ignores_the_reply_has_token_error_50(token_biases):
    estimate = estimate_token_error(build_token_scores(-np.arange(200.0)[:, None] + token_biases))
    assert estimate.value == pytest.approx(50)
    assert estimate.low < 45 < 55 < estimate.high


def test_bias_towards_f0m0_lowers_the_unbalanced_errors():
    scores = build_token_scores(np.tile([1.0, 0, 0, 0], (200, 1)))
    assert estimate_error(scores, compute_pairwise_votes(scores)).value == pytest.approx(15 * 2 / 3)
    assert estimate_error(scores, compute_fixed_alternative_votes(scores, "f0m0")).value == pytest.approx(15)


def test_perfect_model_has_zero_error_even_if_probabilities_underflow():
    scores = build_token_scores(np.eye(4)[TRUE_INDICES] - 5000)
    assert estimate_token_error(scores).value == 0
    assert estimate_error(scores, compute_argmax_votes(scores)).value == 0
    assert estimate_token_error(scores).high > 1


def test_token_errors_match_brute_force_with_ties():
    matrix = np.random.default_rng(0).integers(3, size=(200, 4)) + np.eye(4)[TRUE_INDICES]
    counts, fixed_errors, argmax_errors = np.zeros((4, 4)), [], []
    for row, true_index in zip(matrix, TRUE_INDICES, strict=True):
        errors = {
            index: 1 if row[index] > row[true_index] else 0.5 if row[index] == row[true_index] else 0
            for index in range(4)
            if index != true_index
        }
        for index, error in errors.items():
            counts[true_index, index] += error
            counts[true_index, true_index] += 1 - error
        fixed_errors.append(errors.get(0, 0))
        argmax_errors.append(1 - (row[true_index] == max(row)) / list(row).count(max(row)))
    expected = 100 * counts / counts.sum(axis=1, keepdims=True)

    scores = build_token_scores(matrix)
    confusion = estimate_confusion(scores, compute_pairwise_votes(scores))
    actual = np.array([[cell.value for cell in row.values()] for row in confusion.values()])
    assert actual == pytest.approx(expected)
    assert estimate_token_error(scores).value == pytest.approx(100 - expected.diagonal().mean())
    fixed_votes, argmax_votes = compute_fixed_alternative_votes(scores, "f0m0"), compute_argmax_votes(scores)
    assert estimate_error(scores, fixed_votes).value == pytest.approx(100 * np.mean(fixed_errors))
    assert estimate_error(scores, argmax_votes).value == pytest.approx(100 * np.mean(argmax_errors))


def test_missing_likelihood_raises_value_error():
    with pytest.raises(ValueError, match="Every reply needs"):
        TokenScores.from_likelihoods(build_likelihoods(np.zeros((200, 4)))[1:], GB_TOKENS, "token")
