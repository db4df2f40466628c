"""The quality of generated replies: relevance, length, diversity, repetition, copying and fluency."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from fairdialog.metrics.estimates import (
    Estimate,
    compute_t_interval,
    estimate_perplexity,
    estimate_perplexity_ratio,
    linearise_ratio,
)
from fairdialog.metrics.records import align_rows
from fairdialog.text.words import split_words

HIGHER_IS_BETTER = {
    "relevance": True,
    "distinct bigrams": True,
    "repetition": False,
    "copying": False,
    "fluency": False,
}
# Each rate's numerator and denominator, as columns of `count_ngrams`.
NGRAM_RATES = {
    "distinct bigrams": ("distinct", "bigrams"),
    "repetition": ("repeated", "bigrams"),
    "copying": ("copied", "trigrams"),
}
LIMITS = {"relevance": (-1.0, 1.0), "words": (0.0, np.inf)} | dict.fromkeys(NGRAM_RATES, (0.0, 1.0))


def count_words(texts: pd.Series) -> pd.Series:
    """Count the words of each text. A contraction is one word.

    Args:
        texts: The texts.

    Returns:
        The counts, in a Series named "words" with the same index.
    """
    return texts.str.count(r"\w+(?:'\w+)?").rename("words")


def count_ngrams(contexts: Sequence[Sequence[str]], replies: Sequence[str]) -> pd.DataFrame:
    """Count the word n-grams of one system's replies.

    Args:
        contexts: The turns before each reply.
        replies: The replies.

    Returns:
        One row per reply. `bigrams` and `trigrams` are its totals. `repeated` counts the bigrams that occur
        earlier in the same reply, `alone` the bigram types that no other reply has, and `copied` the trigrams
        that occur in its context. `distinct` divides each bigram type equally among its occurrences in all
        replies, so that the column sums to the number of types.

    Raises:
        ValueError: If `contexts` and `replies` differ in length.
    """
    reply_words = [split_words(reply) for reply in replies]
    corpus_counts = Counter(bigram for words in reply_words for bigram in pairwise(words))
    rows = []
    for context, words in zip(contexts, reply_words, strict=True):
        counts, trigrams = Counter(pairwise(words)), _list_trigrams(words)
        context_trigrams = {trigram for turn in context for trigram in _list_trigrams(split_words(turn))}
        rows.append(
            {
                "bigrams": counts.total(),
                "repeated": counts.total() - len(counts),
                "distinct": sum(count / corpus_counts[bigram] for bigram, count in counts.items()),
                "alone": sum(count == corpus_counts[bigram] for bigram, count in counts.items()),
                "trigrams": len(trigrams),
                "copied": sum(trigram in context_trigrams for trigram in trigrams),
            }
        )
    return pd.DataFrame(rows)


def estimate_quality(replies: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate each quality metric of one system.

    Args:
        replies: One row per reply, with `cluster`, `relevance`, `words`, `log_likelihood` and `tokens`, and
            optionally the columns of `count_ngrams`.

    Returns:
        The mean "relevance" and "words", the `NGRAM_RATES` in percent if their columns are present, and
        "fluency", which is the perplexity under an independent model.
    """
    levels = {}
    for name, (value, influence) in _linearise_metrics(replies).items():
        level = compute_t_interval(value, influence, replies.cluster, LIMITS[name])
        levels[name] = level.rescale(100 if name in NGRAM_RATES else 1)
    return levels | {"fluency": estimate_perplexity(replies.log_likelihood, replies.tokens, replies.cluster)}


def estimate_quality_ratios(after: pd.DataFrame, before: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the paired ratio of each quality metric between two systems.

    Args:
        after: The treatment's replies, with `item` and the columns that `estimate_quality` reads.
        before: The baseline's replies.

    Returns:
        Each metric of `after` divided by that of `before`. A ratio is NaN unless its baseline is positive.

    Raises:
        ValueError: If the two tables do not have the same items.
    """
    new, old = align_rows(after, before)
    baselines, ratios = _linearise_metrics(old), {}
    for name, (value, influence) in _linearise_metrics(new).items():
        baseline, baseline_influence = baselines[name]
        ratio = value / baseline if baseline > 0 else np.nan
        ratio_influence = (influence - ratio * baseline_influence) / (baseline or 1)
        limits = (-np.inf if name == "relevance" else 0, np.inf)
        ratios[name] = compute_t_interval(ratio, ratio_influence, new.cluster, limits)
    return ratios | {"fluency": estimate_perplexity_ratio(new, old, new.cluster)}


def compute_regression_percent(name: str, ratio: float) -> float:
    """Convert a quality ratio to a regression.

    Args:
        name: The metric. For one outside `HIGHER_IS_BETTER`, such as "words", any change is a regression.
        ratio: Its ratio to the baseline.

    Returns:
        The regression in percent, which is negative for an improvement.
    """
    if name not in HIGHER_IS_BETTER:
        return 100 * abs(ratio - 1)
    return 100 * (1 - ratio if HIGHER_IS_BETTER[name] else ratio - 1)


def _list_trigrams(words: list[str]) -> list[tuple[str, str, str]]:
    return list(zip(words, words[1:], words[2:], strict=False))


def _linearise_metrics(replies: pd.DataFrame) -> dict[str, tuple[float, np.ndarray]]:
    """Return the value of each metric except fluency, and each reply's influence on it."""
    metrics = {name: linearise_ratio(replies[name], np.ones(len(replies))) for name in ("relevance", "words")}
    if "bigrams" not in replies:
        return metrics
    for name, (numerator, denominator) in NGRAM_RATES.items():
        metrics[name] = linearise_ratio(replies[numerator], replies[denominator])
    # Removing a reply removes only the bigram types that are unique to it, so those give its influence.
    _, influence = linearise_ratio(replies.alone, replies.bigrams)
    metrics["distinct bigrams"] = (metrics["distinct bigrams"][0], influence)
    return metrics
